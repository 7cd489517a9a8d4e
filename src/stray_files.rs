//! The files that other programs leave in any directory, which do not make it someone else's.

use std::path::Path;

/// What file systems, file managers and network storage make, apart from hidden files.
const NAMES: [&str; 8] = [
    "lost+found",
    "Thumbs.db",
    "desktop.ini",
    "$RECYCLE.BIN",
    "System Volume Information",
    "@eaDir",
    "#recycle",
    "#snapshot",
];

pub(crate) fn is_litter(name: &str) -> bool {
    name.starts_with('.') || NAMES.contains(&name)
}

/// Says what keeps a path from becoming a store. The error that needs this holds only the path, so
/// it looks again.
pub(crate) fn what_is_in_the_way(path: &Path) -> String {
    let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
    let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
    match names.filter(|name| !is_litter(name) && name != "LOCK").min() {
        Some(name) => format!(" (it holds {name:?})"),
        None if path.is_file() => " (it is a file)".into(),
        None => String::new(),
    }
}
