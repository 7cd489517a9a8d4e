//! The folders of `src/` and of the command are floors: each uses only those below it. Inside a
//! floor, no folder is in a circle with the folders and files beside it.
//!
//! A use is a path in code outside tests, and is followed through every re-export. A method call
//! names no path, and so is not seen.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// From the ground up. The first few are single files that any floor may use.
const FLOORS: [&str; 14] = [
    "setters",
    "sync",
    "stray_files",
    "error",
    "health",
    "threads",
    "filter",
    "storage",
    "engine",
    "upkeep",
    "transfer",
    "api",
    "server",
    "simulation",
];

const COMMAND_FLOORS: [&str; 5] = ["console", "options", "input", "verbs", "help"];

/// The parts of a path. That of a module starts below the crate's root.
type Parts = Vec<String>;

/// What one file names.
#[derive(Default)]
struct Module {
    paths: Vec<Parts>,
    /// Those of the paths that a `use` gives a name, with that name.
    imports: Vec<(String, Parts)>,
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Words, `::` and single signs. It leaves out comments, and the tests that a file may end with.
fn tokens(source: &str) -> Vec<&str> {
    let code = source.split("\nmod tests {").next().unwrap();
    let mut tokens = Vec::new();
    for mut line in code.lines().map(str::trim).filter(|line| !line.starts_with("//")) {
        while let Some(first) = line.chars().next() {
            let word = line.find(|c| !is_word(c)).unwrap_or(line.len());
            let len = if line.starts_with("::") { 2 } else { word.max(first.len_utf8()) };
            tokens.push(&line[..len]);
            line = line[len..].trim_start();
        }
    }
    tokens
}

impl Module {
    fn parse(source: &str) -> Self {
        let (mut module, tokens) = (Self::default(), tokens(source));
        let mut rest = tokens.as_slice();
        while !rest.is_empty() {
            rest = match rest {
                ["use", tree @ ..] => module.read(tree, Vec::new(), true),
                [word, "::", ..] if word.starts_with(is_word) => {
                    module.read(rest, Vec::new(), false)
                }
                _ => &rest[1..],
            };
        }
        module
    }

    /// Notes a path, or each of a group's, and gives the tokens that follow.
    fn read<'a>(&mut self, tokens: &'a [&'a str], mut path: Parts, is_use: bool) -> &'a [&'a str] {
        let [first, rest @ ..] = tokens else { return tokens };
        if *first == "{" {
            let mut rest = self.read(rest, path.clone(), is_use);
            while let [",", next @ ..] = rest {
                rest = if next[0] == "}" { next } else { self.read(next, path.clone(), is_use) };
            }
            return &rest[1..];
        }
        if *first != "self" {
            path.push(first.to_string());
        }
        let (name, rest) = match rest {
            ["::", rest @ ..] => return self.read(rest, path, is_use),
            ["as", name, rest @ ..] if is_use => (Some(name.to_string()), rest),
            _ => (path.last().filter(|_| is_use).cloned(), rest),
        };
        self.imports.extend(name.map(|name| (name, path.clone())));
        self.paths.push(path);
        rest
    }
}

#[derive(Default)]
struct Crate(BTreeMap<Parts, Module>);

impl Crate {
    fn load(root: &str) -> Self {
        let (root, mut all) = (Path::new(env!("CARGO_MANIFEST_DIR")).join(root), Self::default());
        let mut paths = vec![root.clone()];
        while let Some(path) = paths.pop() {
            if path.file_stem().unwrap().to_str().unwrap().ends_with("tests") {
                continue;
            } else if path.is_dir() {
                paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else if let Some(file) = path.strip_prefix(&root).unwrap().to_str()
                && let Some(file) = file.strip_suffix(".rs")
            {
                all.add(file, &fs::read_to_string(&path).unwrap());
            }
        }
        all
    }

    fn add(&mut self, file: &str, source: &str) {
        let file = if ["lib", "main"].contains(&file) { "mod" } else { file };
        let parts = file.split('/').filter(|&part| part != "mod").map(String::from);
        self.0.insert(parts.collect(), Module::parse(source));
    }

    /// The modules that a path leads to from `at`: where it is defined, and each that re-exports it.
    fn follow(&self, mut at: Parts, path: &[String]) -> Vec<Parts> {
        for (index, part) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(part)].concat();
            match part.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "*" => panic!("a glob hides what is used of {}", at.join("/")),
                // The only module that has no file. Its names count as the root's.
                "internal" if at.is_empty() => {}
                _ if self.0.contains_key(&child) => at = child,
                _ => {
                    let imports = self.0[&at].imports.iter();
                    let sources = imports.filter(|(name, from)| name == part && from[0] != *part);
                    let paths = sources.map(|(_, from)| [from, &path[index + 1..]].concat());
                    let further = paths.flat_map(|path| self.follow(at.clone(), &path));
                    return further.chain([at.clone()]).collect();
                }
            }
        }
        vec![at]
    }

    /// Each module with each that it uses, and how many parts they share. A module and one inside
    /// it may use each other, so those are left out.
    fn uses(&self) -> BTreeSet<(Parts, Parts, usize)> {
        let mut uses = BTreeSet::new();
        for (user, module) in &self.0 {
            for used in module.paths.iter().flat_map(|path| self.follow(user.clone(), path)) {
                if let Some(shared) = user.iter().zip(&used).position(|(a, b)| a != b) {
                    uses.insert((user.clone(), used, shared));
                }
            }
        }
        uses
    }

    fn uses_from_above(&self, floors: &[&str]) -> Vec<String> {
        let height = |module: &Parts| {
            let found = floors.iter().position(|&floor| floor == module[0]);
            found.unwrap_or_else(|| panic!("{} is on no floor", module[0]))
        };
        self.0.keys().filter(|module| !module.is_empty()).for_each(|module| _ = height(module));
        let wrong = self.uses().into_iter().filter(|(user, used, _)| height(used) > height(user));
        wrong.map(|(user, used, _)| describe(&user, &used)).collect()
    }

    /// The uses that are part of a circle of siblings, of which at least one is a folder.
    fn uses_in_circles(&self) -> Vec<String> {
        let uses = self.uses();
        let mut siblings = BTreeMap::<&[String], BTreeSet<&[String]>>::new();
        for (user, used, shared) in &uses {
            siblings.entry(&user[..=*shared]).or_default().insert(&used[..=*shared]);
        }
        let reaches = |from: &[String], to: &[String]| {
            let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
            while let Some(module) = next.pop() {
                next.extend(
                    siblings.get(module).into_iter().flatten().filter(|&&it| seen.insert(it)),
                );
            }
            seen.contains(to)
        };
        let folders: BTreeSet<_> =
            self.0.keys().filter_map(|module| Some(module.split_last()?.1)).collect();
        let in_circle = |(user, used, shared): &&(Parts, Parts, usize)| {
            let (user, used) = (&user[..=*shared], &used[..=*shared]);
            let joins = |folder: &&[String]| reaches(used, folder) && reaches(folder, user);
            reaches(used, user) && folders.iter().any(joins)
        };
        uses.iter().filter(in_circle).map(|(user, used, _)| describe(user, used)).collect()
    }
}

fn describe(user: &[String], used: &[String]) -> String {
    format!("{} uses {}", user.join("/"), used.join("/"))
}

fn assert_none(found: &[String]) {
    assert!(found.is_empty(), "{found:#?}");
}

fn sample(files: &[(&str, &str)]) -> Crate {
    let mut all = Crate::default();
    files.iter().for_each(|(file, source)| all.add(file, source));
    all
}

#[test]
fn each_floor_uses_only_those_below_it() {
    assert_none(&Crate::load("src").uses_from_above(&FLOORS));
}

#[test]
fn so_does_each_of_the_command() {
    assert_none(&Crate::load("bin/everbloom").uses_from_above(&COMMAND_FLOORS));
}

#[test]
fn no_folder_is_in_a_circle() {
    assert_none(&Crate::load("src").uses_in_circles());
}

#[test]
fn nor_is_any_of_the_command() {
    assert_none(&Crate::load("bin/everbloom").uses_in_circles());
}

#[test]
fn every_way_to_name_another_floor_is_seen() {
    let found = |source| {
        let lib = "pub use high::Store;\npub mod internal { pub use crate::high::Edit; }";
        let files = [("lib", lib), ("high", ""), ("low/mod", ""), ("low/file", source)];
        sample(&files).uses_from_above(&["low", "high"])
    };
    for source in [
        "use crate::high::Store;",
        "use crate::{Error, Store};",
        "use crate::{low::{self, Own}, high::{Store as Other},};",
        "use crate::internal::Edit;",
        "use crate as root; fn f() { root::Store::open() }",
        "fn f() { super::super::high::merge::<u8>() }",
    ] {
        assert_eq!(found(source), ["low/file uses high"], "{source}");
    }
    assert_none(&found("// crate::high\nfn f() { super::sibling(); std::high::merge() }"));
    assert_none(&found("#[cfg(test)]\nmod tests { use crate::Store; }"));
}

#[test]
fn a_circle_is_seen_at_any_depth_and_through_re_exports() {
    let found = |source| {
        let files = [
            ("lib", "pub use floor::Outer;"),
            ("floor/mod", "pub use room::Renamed as Outer;"),
            ("floor/room/mod", "pub use desk::Desk as Renamed; use shelf::Book;"),
            ("floor/room/desk", "use super::lamp::Lamp;"),
            ("floor/room/lamp", "use super::{Book, desk::Desk};"),
            ("floor/room/shelf/mod", "pub use book::Book;"),
            ("floor/room/shelf/book", source),
        ];
        sample(&files).uses_in_circles()
    };
    // Two files may use each other, and a file may use the module that it is in.
    assert_none(&found("use crate::floor::room::Room;"));
    for source in ["use crate::floor::room::desk::Desk;", "fn f(_: crate::Outer) {}"] {
        let found = found(source);
        assert!(found.contains(&"floor/room/shelf/book uses floor/room/desk".into()), "{found:?}");
    }
}
