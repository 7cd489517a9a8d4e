//! Following: a local copy of a backup's newest version, which is an ordinary store.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::RemoteStatus;
use super::rounds::{RoundThreads, Rounds, Work, check_interval};
use crate::api::store::{Options, Store};
use crate::engine::{catch_up, holds_store};
use crate::error::{Error, Result};
use crate::storage::context::{Context, Findings};
use crate::storage::log::run_in_name;
use crate::storage::pages::{LogStart, Manifest, PageFile, Stamp};
use crate::transfer::backup::{
    BackupVersion, Destination, LocalCopy, Location, Prepared, Transfer,
};

/// A read-only copy of a published store, which keeps itself up to date until it is dropped.
///
/// Lookups go on while it downloads, and from the last good version if the backup is out of reach
/// or damaged. **It may lack keys newer than its version**; [`status`](Self::status) tells its age.
///
/// ```
/// use std::time::Duration;
/// use everbloom::{BackupOptions, FilterConfig, Follower, Store};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let [path, url, cache] = ["a", "b", "c"].map(|name| dir.path().join(name));
/// let every = Duration::from_secs(10);
/// let store = Store::open(path)?;
/// store.filter("blocked", FilterConfig::default())?.insert("spam.example")?;
/// let publisher = store.publish(&url, every, &BackupOptions::new())?;
/// publisher.publish_now()?;
///
/// // On any number of other machines:
/// let follower = Follower::open(&url, cache, every)?;
/// assert!(follower.store().open_filter("blocked")?.contains("spam.example")?);
/// # Ok::<(), everbloom::Error>(())
/// ```
#[must_use = "following stops when this is dropped"]
pub struct Follower {
    rounds: Rounds,
    store: Store,
}

impl Follower {
    /// Follows the backup at `from` with a copy in the directory `path`, and looks for a newer
    /// version at every interval. A copy that is already there answers at once, even if the backup
    /// is out of reach. Otherwise this waits for the first download.
    pub fn open(
        from: impl Into<Location>,
        path: impl AsRef<Path>,
        every: Duration,
    ) -> Result<Self> {
        Store::options().follow(from, path, every)
    }

    /// The copy. Its handles follow each new version, and its writes fail with
    /// [`Error::ReadOnly`].
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Moves on to the newest version without waiting for the interval.
    pub fn poll_now(&self) -> Result<RemoteStatus> {
        self.rounds.run_now()
    }

    /// The version that lookups answer from, its age, and the last failure. It never blocks.
    pub fn status(&self) -> RemoteStatus {
        self.rounds.status()
    }
}

impl std::fmt::Debug for Follower {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Follower").field(&self.store).field(&self.status()).finish()
    }
}

impl Options {
    /// Opens a [`Follower`] with these settings.
    pub fn follow(
        mut self,
        from: impl Into<Location>,
        path: impl AsRef<Path>,
        every: Duration,
    ) -> Result<Follower> {
        check_interval(every)?;
        self.follows = true;
        let (path, context) = (path.as_ref(), self.context(path.as_ref())?);
        let from = from.into().connect(&context)?;
        let threads = RoundThreads::start(&context, "follower")?;
        // Both before the lock, so that a slip leaves nothing behind.
        if copied_from(&context)?.is_none() && BackupVersion::newest(&*from, 0)?.is_none() {
            return Err(Error::BackupNotFound(from.location()));
        }
        let copy = LocalCopy::open(&context, self.lock_wait)?;
        let stamp = copied_from(&context)?;
        let mut work = Following { context, from, copy, stamp, held: None, store: None };
        let store = match self.clone().open_read_only(path) {
            Err(Error::StoreNotFound(_) | Error::Corrupt(_) | Error::OutOfMemory(_)) => {
                work.round(Transfer::default())?;
                self.open_read_only(path)?
            }
            opened => opened?,
        };
        work.store = Some(store.clone());
        Ok(Follower { rounds: Rounds::start(threads, Box::new(work), every)?, store })
    }
}

/// The version that the directory is a copy of. `None` if it has no store, and an error if it has
/// one with a life of its own.
fn copied_from(context: &Context) -> Result<Option<Stamp>> {
    if !holds_store(&context.dir)? {
        return Ok(None);
    }
    let manifest = Manifest::read(&context.dir)?.map(|(manifest, _)| manifest).unwrap_or_default();
    let untouched = manifest.origin.filter(|origin| origin.serial == manifest.serial);
    untouched.map(|origin| Some(origin.source)).ok_or_else(|| {
        Error::Conflict(format!(
            "{} holds a store that has been written to, which following would overwrite; give the \
             follower a directory of its own",
            context.dir.path().display()
        ))
    })
}

struct Following {
    context: Arc<Context>,
    from: Box<dyn Destination>,
    copy: LocalCopy,
    /// What lookups answer from.
    stamp: Option<Stamp>,
    /// The same in full. `None` after a start or a failure, when the whole copy is checked.
    held: Option<Prepared>,
    store: Option<Store>,
}

impl Work for Following {
    fn round(&mut self, transfer: Transfer) -> Result<()> {
        self.store.iter().try_for_each(|store| store.check_open())?;
        self.context.dir.check_held()?;
        // Damage in the copy is put right by fetching again whatever fails its checksum.
        let is_damaged = self.findings().any(|findings| !findings.list().is_empty());
        if is_damaged {
            self.held = None;
            self.copy.trust_only(&BTreeSet::new());
        }
        let Some(source) = self.next_version()? else { return Ok(()) };
        let (mut prepared, appended) = match self.held.take().filter(|held| held.leads_to(&source))
        {
            Some(mut held) => {
                let appended = self.copy.extend(&mut held, &*self.from, source, &transfer)?;
                (held, appended)
            }
            None => {
                self.make_room(&source)?;
                (self.copy.prepare(&*self.from, source, &transfer)?, None)
            }
        };
        // It changes when the publisher's does, and differs from it: a copy that becomes a writer
        // has gone back to an earlier state.
        prepared.manifest.epoch = !prepared.source.manifest.epoch | 2;
        let branch = self.copy.manifest()?.and_then(|local| local.branch());
        self.copy.commit(&mut prepared, branch.map_or_else(|| self.context.new_id(), Ok)?)?;
        self.show(appended)?;
        self.findings().filter(|_| is_damaged).for_each(Findings::clear);
        (self.stamp, self.held) = (Some(prepared.source.stamp), Some(prepared));
        Ok(())
    }

    fn stamp(&self) -> Option<Stamp> {
        self.stamp
    }

    fn stop_when(&mut self, cancelled: Arc<AtomicBool>) {
        self.from.stop_when(cancelled);
    }
}

impl Following {
    /// What lookups have found wrong with the copy.
    fn findings(&self) -> impl Iterator<Item = &Findings> {
        let contexts = self.store.iter().map(|store| store.context());
        contexts.flat_map(|context| [&context.damage, &context.repairs])
    }

    /// `None` if the copy is the newest version.
    fn next_version(&self) -> Result<Option<BackupVersion>> {
        let (from, number) = (&*self.from, self.stamp.map_or(0, |stamp| stamp.number));
        let newest = match BackupVersion::newest(from, number)? {
            Some(newest) if newest == number && self.held.is_some() => return Ok(None),
            // The backup may have been emptied, and begun again.
            None => BackupVersion::newest(from, 0)?,
            newest => newest,
        };
        let newest = newest.ok_or_else(|| Error::BackupNotFound(from.location()))?;
        let source = BackupVersion::read(from, newest)?;
        if self.copy.manifest()?.is_some_and(|local| local.store != source.manifest.store) {
            return Err(Error::Conflict(format!(
                "{} is a copy of another store than the one in {}; check both, or delete the copy",
                self.context.dir.path().display(),
                from.location()
            )));
        }
        // Going back because versions have vanished would make keys read as absent.
        let is_later = |held: Stamp| source.stamp.taken_micros > held.taken_micros;
        if self.stamp.is_some_and(|held| newest < held.number && !is_later(held)) {
            return Err(from.damaged(&BackupVersion::name(number), "the object is missing"));
        }
        Ok(Some(source))
    }

    /// Deletes what earlier attempts left, but for the files that this one wants.
    fn make_room(&mut self, source: &BackupVersion) -> Result<()> {
        let local = self.copy.manifest()?.unwrap_or_default();
        let files = local.files.iter().chain(&source.manifest.files);
        let ids: BTreeSet<u64> = files.map(|file| file.id).collect();
        self.copy.trust_only(&ids);
        self.copy.discard(|name| {
            PageFile::id_in(name).is_some_and(|id| ids.contains(&id))
                || run_in_name(name).zip(local.log).is_some_and(|(run, at)| run == at.run)
        })
    }

    /// Lets lookups see the copy. `appended` says that only its log has grown, and from where.
    fn show(&self, appended: Option<LogStart>) -> Result<()> {
        match (&self.store, appended) {
            (Some(store), Some(from)) => catch_up(store.engine(), from),
            (Some(store), None) => store.refresh(),
            (None, _) => Ok(()),
        }
    }
}
