//! The folders of `src/` and of the command are floors: each uses only those below it.

use std::collections::BTreeMap;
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

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Leaves out comments, and the module of tests that a file may end with.
fn code(source: &str) -> String {
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    source
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"))
        .collect::<Vec<_>>()
        .join("\n")
}

/// The height of each name at the crate's root: of a floor, or of what `lib.rs` exports from one.
fn heights(lib: &str) -> BTreeMap<String, usize> {
    let mut heights: BTreeMap<_, _> = FLOORS.map(String::from).into_iter().zip(0..).collect();
    for export in code(lib).split("\npub use ").skip(1) {
        let export = export.split(';').next().unwrap();
        let height = heights[words(export).next().unwrap()];
        for name in words(export.rsplit("::").next().unwrap()) {
            heights.entry(name.into()).or_insert(height);
        }
    }
    heights.insert("internal".into(), heights["api"]);
    heights
}

/// The names at the crate's root that a file uses. It is `depth` modules below the root.
fn names_used(source: &str, depth: usize) -> Vec<String> {
    let code = code(source).replace(&"super::".repeat(depth), "crate::");
    let first_word = |path: &str| words(path).next().map(String::from);
    let paths = code.split("crate::").skip(1).flat_map(|path| match path.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').collect(),
        None => vec![path],
    });
    paths.filter_map(first_word).collect()
}

fn uses_from_above(path: &Path, depth: usize, above: &[&String], found: &mut Vec<String>) {
    let name = path.file_stem().unwrap().to_str().unwrap();
    if name.ends_with("tests") {
        return;
    }
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            uses_from_above(&entry.unwrap().path(), depth + 1, above, found);
        }
    } else {
        let used =
            names_used(&fs::read_to_string(path).unwrap(), depth - usize::from(name == "mod"));
        let wrong = used.iter().filter(|name| above.contains(name));
        found.extend(wrong.map(|name| format!("{} uses crate::{name}", path.display())));
    }
}

#[test]
fn each_floor_uses_only_those_below_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let heights = heights(&fs::read_to_string(src.join("lib.rs")).unwrap());
    let mut found = Vec::new();
    for entry in fs::read_dir(src).unwrap() {
        let path = entry.unwrap().path();
        let floor = path.file_stem().unwrap().to_str().unwrap();
        if floor != "lib" {
            let height = heights.get(floor).unwrap_or_else(|| panic!("{floor} is on no floor"));
            let above = heights.iter().filter(|(_, other)| *other > height).map(|(name, _)| name);
            uses_from_above(&path, 1, &above.collect::<Vec<_>>(), &mut found);
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn so_does_each_of_the_command() {
    let bin = Path::new(env!("CARGO_MANIFEST_DIR")).join("bin/everbloom");
    let floors = ["console", "options", "input", "verbs"].map(String::from);
    let mut found = Vec::new();
    for (height, floor) in floors.iter().enumerate() {
        let above: Vec<_> = floors[height + 1..].iter().collect();
        uses_from_above(&bin.join(floor), 1, &above, &mut found);
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn every_way_to_name_another_floor_is_seen() {
    let source = "use crate::api::Store;\nuse crate::{Error, Filter};\n// crate::server\n\
                  fn f() { super::super::upkeep::merge(); super::sibling() }";
    assert_eq!(names_used(source, 2), ["api", "Error", "Filter", "upkeep"]);
    let heights = heights("\npub use api::store::{Filter, Store};");
    assert_eq!(heights["Filter"], heights["api"]);
}
