//! The handle to one filter.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use super::{Batch, Store};
use crate::api::requests::{FilterSummary, summary};
use crate::engine::report::{FilterStats, filter_stats, measured_stats};
use crate::engine::{BATCH_KEYS_MAX, JobRun, Reach, Slot, Ticket, Write};
use crate::error::{Error, Result};
use crate::filter::{
    Digest, DocumentKeys, Documents, FilterConfig, Hasher, KeyForm, Makeup, with_overlap,
};
use crate::storage::context::{YEAR_9999, micros, system_time};
use crate::upkeep::merge::merge;

/// Event time that is further ahead than any time zone is more likely one bad timestamp.
const EVENT_TIME_SLACK_MICROS: u64 = 24 * 3600 * 1_000_000;

/// A filter in a [`Store`]. Clones are cheap, and keep the store open.
///
/// A key is any bytes, to which the filter's [`KeyForm`] applies if they are text. A batch may hold
/// up to 16,777,216 keys.
///
/// With [`similar`](FilterConfig::similar) or [`ngrams`](FilterConfig::ngrams), each key is a
/// document. It is compared with all before it, in its batch too, and is recorded even if it was
/// seen. The limit on a batch of inserts then counts the documents' bands or n-grams.
#[derive(Clone)]
pub struct Filter {
    store: Store,
    slot: Arc<Slot>,
    /// The filter's, unless the handle is [`Filter::verbatim`].
    form: KeyForm,
    /// The filter's, but for the overlap after [`Filter::with_overlap`].
    documents: Option<Documents>,
}

impl std::fmt::Debug for Filter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Filter").field("name", &self.name()).finish_non_exhaustive()
    }
}

impl AsRef<Self> for Filter {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// Hashes a batch. One that is too long is cut just past the limit, to be refused.
pub(crate) fn digests(hasher: Hasher, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<Digest> {
    let keys = keys.into_iter().take(BATCH_KEYS_MAX + 1);
    match hasher.form.is_plain() {
        true => keys.map(|key| hasher.digest(key.as_ref())).collect(),
        false => keys.map(|key| hasher.digest_formed(key.as_ref(), Makeup::of(&key))).collect(),
    }
}

/// Hashes a batch of keys or documents to be inserted, as far as [`digests`] does.
pub(crate) fn hashed(hasher: Hasher, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Write {
    match hasher.documents {
        None => Write { digests: digests(hasher, keys), ..Write::default() },
        Some(how) => DocumentKeys::new(how, hasher, keys.into_iter(), BATCH_KEYS_MAX).into(),
    }
}

impl Filter {
    pub(super) fn new(store: Store, slot: Arc<Slot>) -> Self {
        let Hasher { form, documents, .. } = slot.hasher();
        Self { store, slot, form, documents }
    }

    pub(super) fn slot(&self) -> &Arc<Slot> {
        &self.slot
    }

    /// The filter's name.
    pub fn name(&self) -> &str {
        self.slot.name()
    }

    /// Records a key. `true` means that it is certainly new, `false` that it was probably seen.
    ///
    /// Of many inserts of one key, however they overlap, at most one gives `true`.
    pub fn insert(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        if self.documents.is_some() {
            return Ok(self.insert_many([key])? == [true]);
        }
        self.insert_digest(self.hasher().digest_of(key))
    }

    /// Like [`insert`](Self::insert), but `None`, with nothing recorded, if it might have to wait
    /// for the disk or another writer. Under [`Durability::Sync`](crate::Durability::Sync) that is
    /// always so, as for a document. It is for a thread that must not block, and hands the rest to
    /// one that may.
    #[inline]
    pub fn try_insert(&self, key: impl AsRef<[u8]>) -> Result<Option<bool>> {
        if self.documents.is_some() {
            return Ok(None);
        }
        let digest = self.hasher().digest_of(key);
        self.store.engine().try_insert_one(&self.slot, digest)
    }

    /// Records keys in one atomic commit, and answers for each as [`insert`](Self::insert) does.
    /// A lookup beside it may see some of the keys before the others.
    ///
    /// A batch that would overfill a fixed filter fails whole, with [`Error::Full`](crate::Error::Full).
    /// If keys were removed from it, the filter is first rebuilt to free their room.
    pub fn insert_many(&self, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Vec<bool>> {
        self.write(None, hashed(self.hasher(), keys))
    }

    /// Stores a batch's keys and cursors, all or none, and answers for each key as
    /// [`insert`](Self::insert) does.
    ///
    /// ```
    /// use everbloom::{Batch, FilterConfig, Store};
    ///
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let store = Store::open(dir.path().join("seen.db"))?;
    /// let orders = store.filter("orders", FilterConfig::default())?;
    /// orders.commit(Batch::new().keys(["order-41", "order-42"]).cursor("offset", "42"))?;
    /// assert_eq!(orders.cursor("offset")?, Some(b"42".to_vec()));
    /// # Ok::<(), everbloom::Error>(())
    /// ```
    pub fn commit(&self, batch: Batch) -> Result<Vec<bool>> {
        let (write, job) = batch.hashed(self.hasher());
        self.write(job.as_deref(), write)
    }

    /// The value that was last committed for a cursor.
    pub fn cursor(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.slot.view()?.head().cursor(name))
    }

    /// `false` means that the key is certainly absent, `true` that it is probably present.
    ///
    /// It never waits for a sync, a checkpoint or a compaction. If the answer depends on a page
    /// that is past repair, it is an error, never `false`.
    #[inline(always)]
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.look_up(key, Reach::Disk)? != Some(false))
    }

    /// Like [`contains`](Self::contains), but `None` if the answer needs the disk, or the key is a
    /// document. It is for a thread that must not block, such as an event loop's.
    #[inline(always)]
    pub fn try_contains(&self, key: impl AsRef<[u8]>) -> Result<Option<bool>> {
        self.look_up(key, Reach::Memory)
    }

    /// Answers for each key as [`contains`](Self::contains) does, several times as fast.
    pub fn contains_many(&self, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Vec<bool>> {
        Ok(self.look_up_many(keys.into_iter(), Reach::Disk)?.unwrap_or_default())
    }

    /// Takes a key out of a filter that keeps digests or has a window, and tells whether it was
    /// there. No other key is affected, and the next insert finds this one new.
    ///
    /// Kept digests show that a false positive was never inserted, and it is left as it is.
    pub fn remove(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.remove_many([key])? == [true])
    }

    /// Removes keys in one atomic commit, and answers for each as [`remove`](Self::remove) does.
    pub fn remove_many(&self, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Vec<bool>> {
        let (found, ticket) = self.submit_removal(&digests(self.hasher(), keys))?;
        self.store.wait(ticket).map(|()| found)
    }

    /// Adds the keys of `other`, which may be in another store, atomically.
    ///
    /// Both need the same seed, layout and key form. If `other` keeps digests, they are inserted like any
    /// keys. Otherwise the bits are united, which needs two filters without digests or windows,
    /// holds up the store's writers, and is refused if the result would miss this filter's rate.
    pub fn merge(&self, other: &Filter) -> Result<()> {
        self.store.making_room(|| merge(self.store.engine(), &self.slot, &*other.slot.view()?))
    }

    /// Sets the clock of a filter whose window runs on event time. It is durable, and never moves
    /// back: an earlier time changes nothing. Call it before the first insert.
    ///
    /// A time past the year 9999 is refused. So is a step of over one window, which would forget
    /// the filter's keys, if it is the first to end more than a day ahead of the store's clock.
    pub fn advance_time(&self, time: SystemTime) -> Result<()> {
        self.store.wait(self.submit_time(time)?)
    }

    /// Takes out every key, cursor and job, atomically. Settings, expiry and event time stay, and so
    /// do the handles. A rebuild or a replacement that is under way fails with [`Error::Busy`](crate::Error::Busy).
    pub fn clear(&self) -> Result<()> {
        self.store.wait(self.submit_clear()?)
    }

    /// Sets the time at which the whole filter is dropped, or with `None` takes that away. From
    /// then on its handles fail with [`Error::FilterNotFound`](crate::Error::FilterNotFound), and its name is free.
    ///
    /// It goes by the store's clock, even with event time, and also while the store is closed. It
    /// stays through a rename, a clear and a compaction, but a replacement has none. A time that
    /// has passed is refused.
    pub fn set_expiry(&self, time: Option<SystemTime>) -> Result<()> {
        self.store.wait(self.submit_expiry(time)?)
    }

    /// The time at which the whole filter is dropped, if it has one.
    pub fn expiry(&self) -> Result<Option<SystemTime>> {
        Ok(self.slot.view()?.head().expiry_micros().map(system_time))
    }

    /// The filter's settings, all of them given. A filter created from them can be merged with it.
    pub fn config(&self) -> FilterConfig {
        self.slot.last_view().head().settings().into()
    }

    /// What this handle does to a key that is text.
    #[inline]
    pub fn key_form(&self) -> KeyForm {
        self.form
    }

    /// The same filter of [`ngrams`](FilterConfig::ngrams), to which a document is seen if more
    /// than this share of its n-grams are: from 0, for any, to 1, for all. Nothing is stored.
    ///
    /// ```
    /// use everbloom::{FilterConfig, Store};
    ///
    /// let store = Store::temporary()?;
    /// let tests = store.filter("tests", FilterConfig::default().ngrams(3))?;
    /// tests.insert("What is the capital of Peru?")?;
    ///
    /// let text = "Lima, the capital of Peru, lies on the coast.";
    /// assert!(!tests.contains(text)? && tests.with_overlap(0.0)?.contains(text)?);
    /// # Ok::<(), everbloom::Error>(())
    /// ```
    pub fn with_overlap(&self, share: f64) -> Result<Self> {
        Ok(Self { documents: Some(with_overlap(self.documents, share)?), ..self.clone() })
    }

    /// Whether each key is a document.
    #[doc(hidden)]
    #[inline]
    pub fn takes_documents(&self) -> bool {
        self.documents.is_some()
    }

    /// The same filter, for a caller that puts keys in its form itself. It takes all as they are.
    #[doc(hidden)]
    pub fn verbatim(&self) -> Self {
        Self { form: KeyForm::default(), ..self.clone() }
    }

    /// The filter's figures, at once. Fill and rate are worked out from the counts. A filter that
    /// was dropped, or whose store is closed, shows as empty.
    pub fn stats(&self) -> FilterStats {
        filter_stats(&self.slot.last_view())
    }

    /// For the command line, which gets the same from an [`Editor`](crate::internal::Editor).
    #[doc(hidden)]
    pub fn summary(&self) -> FilterSummary {
        summary(&self.slot)
    }

    /// Like [`stats`](Self::stats), but reads every page, to give fill and rate from the set bits.
    pub fn measure(&self) -> Result<FilterStats> {
        measured_stats(&*self.slot.view()?)
    }

    #[inline(always)]
    fn look_up(&self, key: impl AsRef<[u8]>, reach: Reach) -> Result<Option<bool>> {
        if self.form.is_plain() && self.documents.is_none() {
            return self.slot.contains(key.as_ref(), reach);
        }
        self.look_up_formed(key.as_ref(), Makeup::of(&key), reach)
    }

    #[cold]
    #[inline(never)]
    fn look_up_formed(&self, key: &[u8], makeup: Makeup, reach: Reach) -> Result<Option<bool>> {
        if self.documents.is_some() {
            let answers = self.look_up_many([makeup.text(key)].into_iter(), reach)?;
            return Ok(answers.map(|answers| answers == [true]));
        }
        self.slot.contains(&makeup.formed(key, self.form), reach)
    }

    #[inline(always)]
    fn look_up_many(
        &self,
        keys: impl Iterator<Item: AsRef<[u8]>>,
        reach: Reach,
    ) -> Result<Option<Vec<bool>>> {
        if let Some(documents) = self.documents {
            // To hash a long one takes as long as to read a page, so it is left to the same threads.
            let may_wait = reach == Reach::Disk;
            return may_wait.then(|| self.look_up_documents(documents, keys)).transpose();
        }
        if self.form.is_plain() {
            return self.slot.contains_many(keys, reach);
        }
        let mut formed = keys.map(|key| Makeup::of(&key).formed(key.as_ref(), self.form));
        // Erased, so that the lookup is not compiled twice for each caller's type.
        self.slot.contains_many(&mut formed as &mut dyn Iterator<Item = Vec<u8>>, reach)
    }

    fn insert_digest(&self, digest: Digest) -> Result<bool> {
        self.store.making_room(|| self.store.engine().insert_one(&self.slot, digest))
    }

    fn write(&self, job: Option<&str>, write: Write) -> Result<Vec<bool>> {
        let (new, ticket) = self.submit_as(job, write)?;
        self.store.engine().acknowledge_batch(&self.slot, ticket).map(|()| new)
    }
}

/// For the fronts, which keep hashing, applying and waiting apart.
#[cfg_attr(
    not(all(feature = "server", feature = "sled")),
    allow(dead_code, reason = "each front is a feature, and uses only some")
)]
impl Filter {
    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    /// Fails if `config` contradicts the filter. An overlap that it gives holds for this handle.
    pub(crate) fn configured(self, config: &FilterConfig) -> Result<Self> {
        config.check(self.name(), self.slot.view()?.head().settings())?;
        match config.overlap_given() {
            Some(share) => self.with_overlap(share),
            None => Ok(self),
        }
    }

    pub(crate) fn hasher(&self) -> Hasher {
        Hasher { form: self.form, documents: self.documents, ..self.slot.hasher() }
    }

    /// Applies a batch and queues it for the log. It may block on page reads or backpressure. A
    /// partial batch gets answers only for the digests that were taken.
    pub(crate) fn submit(&self, mut write: Write) -> Result<(Vec<bool>, Ticket)> {
        let (engine, partial) = (self.store.engine(), std::mem::take(&mut write.partial));
        match self.store.making_room(|| engine.insert(&self.slot, &write)) {
            Err(Error::Full { .. }) if partial => {
                engine.insert(&self.slot, &Write { partial, ..write })
            }
            outcome => outcome,
        }
    }

    /// The same, as the whole of a job if one is named. That must not be partial.
    pub(crate) fn submit_as(&self, job: Option<&str>, write: Write) -> Result<(Vec<bool>, Ticket)> {
        match job {
            Some(name) => {
                JobRun::new(name)?.answer(&*self.store.0.compactor, &self.slot, write, true)
            }
            None => self.submit(write),
        }
    }

    pub(crate) fn submit_removal(&self, digests: &[Digest]) -> Result<(Vec<bool>, Ticket)> {
        self.store.engine().remove(&self.slot, digests)
    }

    pub(crate) fn submit_time(&self, time: SystemTime) -> Result<Ticket> {
        if micros(time) > YEAR_9999 {
            return Err(Error::Invalid(format!(
                "{} seconds since 1970 is past the year 9999; were milliseconds taken for seconds?",
                time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
            )));
        }
        let (view, ahead) =
            (self.slot.view()?, self.store.context().now() + EVENT_TIME_SLACK_MICROS);
        if let Some((window, now)) = view.head().settings().window.zip(view.head().now())
            && window.event_time
            && now <= ahead
            && micros(time) > ahead.max(now.saturating_add(window.micros))
            && view.count() > 0
        {
            return Err(Error::Invalid(format!(
                "{} is over a day in the future, and filter {:?} would forget its keys for good; if \
                 that time is right, advance by a window at a time, or clear the filter first",
                humantime::format_rfc3339_seconds(time),
                self.name()
            )));
        }
        self.store.engine().advance_event_time(&self.slot, micros(time))
    }

    pub(crate) fn submit_clear(&self) -> Result<Ticket> {
        self.store.engine().clear_filter(&self.slot)
    }

    pub(crate) fn submit_expiry(&self, time: Option<SystemTime>) -> Result<Ticket> {
        if time.is_some_and(|time| micros(time) <= self.store.context().now()) {
            return Err(Error::Invalid(format!(
                "that expiry time has passed, and would delete filter {:?} at once; give a later \
                 one, or drop the filter",
                self.name()
            )));
        }
        self.submit_expiry_or_drop(time)
    }

    /// A time that has passed drops the filter, as Redis's clients expect.
    pub(crate) fn submit_expiry_or_drop(&self, time: Option<SystemTime>) -> Result<Ticket> {
        self.store.engine().set_expiry(&self.slot, time.map(micros))
    }

    pub(crate) fn contains_digests(&self, digests: &[Digest]) -> Result<Vec<bool>> {
        self.slot.contains_digests(digests)
    }

    /// `None` if the answers need the disk.
    pub(crate) fn try_contains_many(
        &self,
        keys: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Option<Vec<bool>>> {
        self.look_up_many(keys.into_iter(), Reach::Memory)
    }

    /// It waits for any rollback or other change of version that is under way.
    pub(crate) fn identity(&self) -> Result<Identity> {
        let version = self.store.engine().version();
        let (lineage, switches) = self.slot.lineage()?;
        Ok(Identity { lineage, epoch: version.manifest().epoch, switches })
    }

    /// While this stays the same, so does the filter's identity. It costs one load.
    #[inline]
    pub(crate) fn switches(&self) -> u64 {
        self.slot.switches()
    }
}

/// While a filter's lineage and its store's epoch stay the same, no key was lost to a drop, a
/// replace, a rollback, a restore or an accepted loss.
#[cfg_attr(
    not(all(feature = "server", feature = "sled")),
    allow(dead_code, reason = "only the gate reads it, and that is a feature")
)]
pub(crate) struct Identity {
    pub lineage: u64,
    pub epoch: u64,
    pub switches: u64,
}
