//! Whether a store may add to a backup.

use super::destination::{Destination, LOCK, Listing};
use super::version::{BackupVersion, number_in};
use crate::error::{Error, Result};
use crate::storage::pages::Manifest;
use crate::stray_files::is_litter;

/// Lists a destination, which must hold nothing but a backup.
pub(super) fn survey(at: &dyn Destination) -> Result<Listing> {
    let mut listing = at.list("")?;
    listing.retain(|name, _| name != LOCK && !is_litter(name));
    match listing.keys().find(|name| number_in(name).is_none()) {
        None => Ok(listing),
        Some(name) => Err(Error::Conflict(format!(
            "{} holds {name:?}, which is no part of a backup; use an empty or missing directory or prefix",
            at.location()
        ))),
    }
}

/// Fails unless the store, at `manifest`, has come from the state that `newest` holds.
pub(super) fn check_descent(
    at: &dyn Destination,
    newest: &BackupVersion,
    manifest: &Manifest,
    take_over: bool,
) -> Result<()> {
    let was = &newest.manifest;
    if was.store != manifest.store {
        return Err(Error::Conflict(format!(
            "{} holds the backup of another store; use another directory or prefix",
            at.location()
        )));
    }
    // Opening a stale copy again and again raises its serial, but not its version.
    let is_later = was.serial < manifest.serial && was.version <= manifest.version;
    let same_branch = was.branch() == manifest.branch() && (is_later || was == manifest);
    let restored_from_it = manifest.origin.is_some_and(|origin| origin.source == newest.stamp);
    if same_branch || restored_from_it || take_over { Ok(()) } else { Err(diverged(at, newest)) }
}

pub(super) fn diverged(at: &dyn Destination, newest: &BackupVersion) -> Error {
    Error::Conflict(format!(
        "version {} in {} comes from another copy of this store, and may have keys that this one \
         lacks; restore from it, or stop that copy and run `everbloom backup --take-over`",
        newest.stamp.number,
        at.location()
    ))
}
