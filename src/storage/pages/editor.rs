//! Making a page map's next version, which shares every page and leaf that did not change.

use std::sync::Arc;

use super::page_map::{LEAF_PAGES, Leaf};
use super::{BlockRef, Files, PageMap, PageMapSpec, PageWriter};
use crate::error::{Error, Result};
use crate::filter::{PAGE_WORDS, Page};

/// Takes pages in ascending order, and holds one leaf at a time.
pub(crate) struct PageMapEditor {
    base: Arc<PageMap>,
    spec: PageMapSpec,
    /// Files that [`PageMapEditor::point`] brought in.
    borrowed: Files,
    /// The leaves, last first, that may point into a file that is being emptied.
    unvisited: Vec<u32>,
    open: Option<OpenLeaf>,
}

struct OpenLeaf {
    number: u32,
    entries: Box<Leaf>,
    edited: bool,
}

impl PageMapEditor {
    pub fn new(base: &Arc<PageMap>, out: &PageWriter) -> Self {
        let moving = base.spec.uses.keys().any(|&file| must_leave(base, file, out));
        Self {
            base: base.clone(),
            spec: base.spec.clone(),
            borrowed: Files::new(),
            unvisited: base.spec.root.keys().rev().filter(|_| moving).copied().collect(),
            open: None,
        }
    }

    /// For a page map that shares nothing with another.
    pub fn empty(out: &PageWriter) -> Self {
        Self::new(&PageMap::empty(out.context()), out)
    }

    /// Stores a page. A saturated page stays saturated.
    pub fn put(&mut self, number: u32, page: &Page, out: &mut PageWriter) -> Result<()> {
        if *self.slot(number, out)? == BlockRef::SATURATED {
            return Ok(());
        }
        let at = out.put(page)?;
        self.set(number, at, out)
    }

    /// Stores a page that may stand for other digests than the last of its number. It is saturated
    /// only if it is all ones.
    pub fn replace(&mut self, number: u32, page: &Page, out: &mut PageWriter) -> Result<()> {
        let is_saturated = page.iter().all(|&word| word == u64::MAX);
        let at = if is_saturated { BlockRef::SATURATED } else { out.put(page)? };
        self.set(number, at, out)
    }

    /// Makes a page saturated, or the same block as an entry of `source`.
    pub fn point(
        &mut self,
        number: u32,
        at: BlockRef,
        source: &PageMap,
        out: &mut PageWriter,
    ) -> Result<()> {
        self.borrowed.extend(source.files.get(&at.file).map(|file| (at.file, file.clone())));
        self.set(number, at, out)
    }

    fn set(&mut self, number: u32, at: BlockRef, out: &mut PageWriter) -> Result<()> {
        let old = std::mem::replace(self.slot(number, out)?, at);
        self.recount(old, at);
        Ok(())
    }

    fn slot(&mut self, page: u32, out: &mut PageWriter) -> Result<&mut BlockRef> {
        let number = page / LEAF_PAGES;
        let leaf = match self.open.take() {
            Some(leaf) if leaf.number == number => leaf,
            earlier => {
                earlier.map(|leaf| self.close(leaf, out)).transpose()?;
                self.visit_before(number, out)?;
                self.unvisited.pop_if(|next| *next == number);
                OpenLeaf { number, entries: Box::new(self.base.read_leaf(number)?), edited: true }
            }
        };
        Ok(&mut self.open.insert(leaf).entries[(page % LEAF_PAGES) as usize])
    }

    fn visit_before(&mut self, end: u32, out: &mut PageWriter) -> Result<()> {
        while let Some(number) = self.unvisited.pop_if(|next| *next < end) {
            match self.base.read_leaf(number) {
                Ok(leaf) => {
                    self.close(OpenLeaf { number, entries: Box::new(leaf), edited: false }, out)?;
                }
                // It stays where it is, for `recover`.
                Err(Error::Corrupt(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn close(&mut self, mut leaf: OpenLeaf, out: &mut PageWriter) -> Result<()> {
        let mut any_moved = false;
        for entry in leaf.entries.iter_mut() {
            if entry.is_stored() && must_leave(&self.base, entry.file, out) {
                let to = self.move_page(*entry, out)?;
                self.recount(std::mem::replace(entry, to), to);
                any_moved = true;
            }
        }
        let old = self.spec.root.get(&leaf.number).copied().unwrap_or(BlockRef::ZERO);
        let page: &Page = bytemuck::cast_ref(&*leaf.entries);
        let new = if leaf.edited {
            out.put(page)?
        } else if any_moved || must_leave(&self.base, old.file, out) {
            move_once(old, out, |out| out.put(page))?
        } else {
            return Ok(());
        };
        self.recount(old, new);
        if new.is_stored() {
            self.spec.root.insert(leaf.number, new);
        } else {
            self.spec.root.remove(&leaf.number);
        }
        Ok(())
    }

    fn move_page(&self, from: BlockRef, out: &mut PageWriter) -> Result<BlockRef> {
        move_once(from, out, |out| {
            let mut page = [0; PAGE_WORDS];
            match self.base.read_at(from, &mut page) {
                Ok(()) => out.put(&page),
                // It stays where it is, for `recover`.
                Err(Error::Corrupt(_)) => Ok(from),
                Err(error) => Err(error),
            }
        })
    }

    fn recount(&mut self, old: BlockRef, new: BlockRef) {
        if new.is_stored() {
            let blocks = self.spec.uses.entry(new.file).or_default();
            *blocks = blocks.saturating_add(1);
        }
        match self.spec.uses.get_mut(&old.file) {
            Some(blocks) if *blocks > 1 => *blocks -= 1,
            _ => drop(self.spec.uses.remove(&old.file)),
        }
        let saturated = |at| i32::from(at == BlockRef::SATURATED);
        let change = saturated(new) - saturated(old);
        self.spec.saturated_pages = self.spec.saturated_pages.saturating_add_signed(change);
    }

    /// The new page map. It may be read once `out` is finished.
    pub fn finish(mut self, out: &mut PageWriter) -> Result<Arc<PageMap>> {
        self.open.take().map(|leaf| self.close(leaf, out)).transpose()?;
        self.visit_before(u32::MAX, out)?;
        if self.spec == self.base.spec {
            return Ok(self.base);
        }
        let mut files = self.borrowed;
        files.extend(self.base.files.clone());
        files.extend(out.file().map(|file| (file.id, file.clone())));
        Ok(PageMap::open(&self.base.context, self.spec, &files))
    }
}

fn must_leave(base: &PageMap, file: u64, out: &PageWriter) -> bool {
    out.emptying.contains(&file) || base.files.get(&file).is_some_and(|it| it.logged().is_some())
}

fn move_once(
    from: BlockRef,
    out: &mut PageWriter,
    write: impl FnOnce(&mut PageWriter) -> Result<BlockRef>,
) -> Result<BlockRef> {
    let key = (from.file, from.block);
    if let Some(&to) = out.moved.as_ref().and_then(|moved| moved.get(&key)) {
        return Ok(to);
    }
    let to = write(out)?;
    if let Some(moved) = &mut out.moved {
        moved.insert(key, to);
    }
    Ok(to)
}
