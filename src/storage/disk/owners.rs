//! Keeping a new file usable by those who own its directory, whoever made it and with any umask.
//!
//! All of it is best effort: many file systems have no owners, and a container may map none.

use std::fs::{File, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

const GROUP_READ_WRITE: u32 = 0o060;
const GROUP_ALL: u32 = 0o070;
const GROUP_READ: u32 = 0o040;
const GROUP_WRITE: u32 = 0o020;
const OTHERS_READ: u32 = 0o004;
const OTHERS_WRITE: u32 = 0o002;
const OTHERS_ENTER: u32 = 0o001;
const PERMISSION_BITS: u32 = 0o7777;

/// Gives the file or directory at `path` the owner and group of its parent, as far as this process
/// may, and lets them use it.
pub(super) fn match_parent(file: &File, path: &Path) {
    let parent = path.parent().and_then(|parent| parent.metadata().ok());
    let (Some(parent), Ok(mut own)) = (parent, file.metadata()) else { return };
    // A second name may be anyone's file.
    if own.is_file() && own.nlink() != 1 {
        return;
    }
    if (own.uid(), own.gid()) != (parent.uid(), parent.gid()) {
        // Only root may give a file away, but any member may give it to a group.
        let _ = fchown(file, Some(parent.uid()), Some(parent.gid()))
            .or_else(|_| fchown(file, None, Some(parent.gid())));
        own = file.metadata().unwrap_or(own);
    }
    let wanted = if own.is_dir() { for_directory(&own, &parent) } else { for_file(&own, &parent) };
    if own.mode() & wanted != wanted {
        let _ = file.set_permissions(Permissions::from_mode(own.mode() & PERMISSION_BITS | wanted));
    }
}

fn for_file(own: &Metadata, parent: &Metadata) -> u32 {
    let has_group = own.gid() == parent.gid();
    let for_group = if has_group { parent.mode() & GROUP_READ_WRITE } else { 0 };
    // An owner or a group that the file could not be given to counts among its "others". That
    // shows the file to nobody new if the directory keeps others out, and is the owner's only way
    // in if it lets them read.
    let is_closed = parent.mode() & OTHERS_ENTER == 0;
    let lacks_owner = own.uid() != parent.uid() && parent.uid() != 0;
    let lacks_group = !has_group && parent.mode() & GROUP_READ != 0;
    let needs_others = (lacks_owner && (is_closed || parent.mode() & OTHERS_READ != 0))
        || (lacks_group && is_closed);
    for_group | if needs_others { OTHERS_READ } else { 0 }
}

/// A directory follows the umask, unless it is made in one that a group shares.
fn for_directory(own: &Metadata, parent: &Metadata) -> u32 {
    let is_shared = parent.mode() & (GROUP_WRITE | OTHERS_WRITE) == GROUP_WRITE;
    if is_shared && own.gid() == parent.gid() { parent.mode() & GROUP_ALL } else { 0 }
}
