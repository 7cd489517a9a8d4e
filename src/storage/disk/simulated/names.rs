//! The simulated directory tree, and the changes to it that a power cut can still undo.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Component, Path};

use super::Fate;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Node {
    Dir(usize),
    File(usize),
}

/// A directory and a name in it.
pub(super) type Entry = (usize, String);

const ROOT: usize = 0;

/// A create has no `from`, and a remove no `to`. A rename has both, and is atomic.
#[derive(Clone)]
struct Change {
    node: Node,
    from: Option<Entry>,
    to: Option<Entry>,
}

#[derive(Clone, Default)]
pub(super) struct Names {
    cached: BTreeMap<Entry, Node>,
    durable: BTreeMap<Entry, Node>,
    unsynced: Vec<Change>,
    dirs_made: usize,
}

impl Change {
    fn apply(&self, entries: &mut BTreeMap<Entry, Node>) {
        if let Some(from) = self.from.as_ref().filter(|e| entries.get(e) == Some(&self.node)) {
            entries.remove(from);
        }
        entries.extend(self.to.clone().map(|to| (to, self.node)));
    }
}

impl Names {
    /// Relative and absolute paths both start at the root.
    pub fn find(&self, path: &Path) -> io::Result<Node> {
        path.components().try_fold(Node::Dir(ROOT), |node, part| match (node, part) {
            (Node::Dir(dir), Component::Normal(name)) => {
                let entry = (dir, name.to_string_lossy().into());
                self.cached.get(&entry).copied().ok_or(ErrorKind::NotFound.into())
            }
            (Node::Dir(_), _) => Ok(node),
            (Node::File(_), _) => Err(ErrorKind::NotADirectory.into()),
        })
    }

    pub fn dir(&self, path: &Path) -> io::Result<usize> {
        match self.find(path)? {
            Node::Dir(dir) => Ok(dir),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    pub fn file(&self, path: &Path) -> io::Result<usize> {
        match self.find(path)? {
            Node::File(file) => Ok(file),
            Node::Dir(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    fn entry(&self, path: &Path) -> io::Result<Entry> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::AlreadyExists)?;
        Ok((self.dir(parent)?, name.to_string_lossy().into()))
    }

    pub fn list(&self, dir: usize) -> impl Iterator<Item = (&str, Node)> {
        let entries = self.cached.range((dir, String::new())..(dir + 1, String::new()));
        entries.map(|((_, name), &node)| (name.as_str(), node))
    }

    /// Every file that has a name.
    pub fn files(&self) -> impl Iterator<Item = usize> {
        self.cached.values().filter_map(|node| match node {
            Node::File(file) => Some(*file),
            Node::Dir(_) => None,
        })
    }

    fn change(&mut self, change: Change) {
        change.apply(&mut self.cached);
        self.unsynced.push(change);
    }

    pub fn link(&mut self, path: &Path, node: Node) -> io::Result<()> {
        let entry = self.entry(path)?;
        if self.cached.contains_key(&entry) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.change(Change { node, from: None, to: Some(entry) });
        Ok(())
    }

    pub fn make_dir(&mut self, path: &Path) -> io::Result<()> {
        self.dirs_made += 1;
        self.link(path, Node::Dir(self.dirs_made))
    }

    /// Gives a file or directory a new name, or none.
    pub fn rename(&mut self, from: &Path, to: Option<&Path>) -> io::Result<()> {
        let (node, to) = (self.find(from)?, to.map(|to| self.entry(to)).transpose()?);
        self.change(Change { node, from: Some(self.entry(from)?), to });
        Ok(())
    }

    pub fn sync(&mut self, dir: usize) {
        let touches = |c: &mut Change| c.from.iter().chain(&c.to).any(|entry| entry.0 == dir);
        for change in self.unsynced.extract_if(.., touches) {
            change.apply(&mut self.durable);
        }
    }

    /// Each unsynced change survives or not, whatever became of those before it.
    pub fn cut_power(&mut self, fate: &mut Fate) {
        for change in std::mem::take(&mut self.unsynced) {
            if fate.pick(&[()]).is_some() {
                change.apply(&mut self.durable);
            }
        }
        self.cached = self.durable.clone();
    }
}
