//! Backups: versions of a store, copied to a directory or to object storage, and back.
//!
//! - Every object is put whole, under a name that never stands for other bytes.
//! - A version's own object goes last, and only if no other has taken its number.
//! - A new version builds only on objects that the one before it names, or that carry its own
//!   number. So what a version has pruned, no later one can want.

mod capture;
mod chunks;
mod destination;
mod directory;
mod history;
mod local_copy;
mod location;
mod options;
mod restore;
#[cfg(feature = "s3")]
mod s3;
mod send;
#[cfg(test)]
mod tests;
mod transfer;
mod version;

pub(crate) use destination::Destination;
pub(crate) use local_copy::{LocalCopy, Prepared};
pub use location::Location;
pub use options::{BackupOptions, BackupReport, RestoreOptions, RestoreReport};
pub(crate) use restore::restore;
pub(crate) use send::{KEEP_DEFAULT, Sender};
pub(crate) use transfer::Transfer;
pub(crate) use version::BackupVersion;
