//! All that a backup needs of the place that holds it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::error::{Error, Result};
use crate::storage::disk::File;
use crate::storage::header::Unreadable;

/// The one name in a backup that is part of no version.
pub(super) const LOCK: &str = "LOCK";

/// Takes an object's bytes in order, in pieces of any size.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// Objects' lengths by name.
pub(crate) type Listing = BTreeMap<String, u64>;

/// A flat set of named objects.
pub(crate) trait Destination: Send + Sync {
    /// The path or URL, for messages.
    fn location(&self) -> String;

    /// Once the flag is set, a call that is waiting out an outage fails with [`Error::Closed`].
    fn stop_when(&mut self, _cancelled: Arc<AtomicBool>) {}

    /// The objects whose names sort after `after`. None, if the place has yet to be made.
    fn list(&self, after: &str) -> Result<Listing>;

    /// Gives an object to `sink`. `false` if there is no such object.
    fn get(&self, name: &str, sink: Sink) -> Result<bool>;

    /// Makes the place ready for writing, and makes sure that [`Destination::commit`] holds for
    /// as long as the result lives.
    fn claim(&self) -> Result<Option<File>>;

    /// Stores what `fill` gives, which is about `bytes` long, whole or not at all.
    fn put(&self, name: &str, bytes: u64, fill: &mut dyn FnMut(Sink) -> Result<()>) -> Result<()>;

    /// Stores an object durably, after all that were put before. `false` if the name is taken.
    fn commit(&self, name: &str, bytes: &[u8]) -> Result<bool>;

    /// Deletes objects for good, if they are there.
    fn remove(&self, names: &[&str]) -> Result<()>;

    fn damaged(&self, name: &str, problem: &'static str) -> Error {
        self.unreadable(name, Unreadable::Damaged(problem))
    }

    fn unreadable(&self, name: &str, why: Unreadable) -> Error {
        why.into_error(&Path::new(&self.location()).join(name), 0, Error::BackupDamaged)
    }
}
