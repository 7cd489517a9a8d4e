//! The one way in for every change to an open store.
//!
//! [`Engine::submit`] shares the barrier, lets the work lock its slots, change memory and queue
//! frames, and gives a ticket. The caller waits for that with no lock held. On top of it,
//! [`Engine::change`] runs a [`Change`] to filters' keys, and [`Engine::submit_claim`] waits for a
//! rebuild that is in the way. The insert of one key is the only fast path.

use smallvec::SmallVec;

use super::Engine;
use super::live::{Insertion, Outputs, Writer};
use super::state::journal::{Pass, Ticket};
use super::state::slot::{Attempt, Refusal, Slot};
use super::state::stored_version::Version;
use crate::error::{Error, Result};
use crate::filter::Digest;
use crate::storage::log::Record;
use crate::storage::pages::{Cursors, FilterEntry, Manifest};
use crate::sync::MutexGuard;

/// One item for each filter of a change. Most have one, and then nothing is allocated.
pub(super) type Few<T> = SmallVec<[T; 1]>;

/// When a change may begin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    /// Once checkpoints are not too far behind, since it adds to their work.
    AfterCheckpoints,
    AtOnce,
}

/// A change to what one filter holds. [`Engine::change`] calls these in the order that they stand
/// in, under the filter's lock, and logs all that they give in one frame.
pub(super) trait Change {
    const PACE: Pace = Pace::AfterCheckpoints;
    type Plan<'a>
    where
        Self: 'a;
    /// What happened: the caller's answer, and what the log must say.
    type Done: Default;

    /// All that may fail. It changes no answer.
    fn prepare<'a>(&'a self, pass: &Pass, writer: &'a mut Writer) -> Result<Self::Plan<'a>>;

    fn apply<'a>(&'a self, pass: &Pass, plan: Self::Plan<'a>) -> Self::Done;

    /// Repeats it in the filter that is being built to take over. If this fails, that never does.
    fn copy(&self, _pass: &Pass, _done: &Self::Done, _next: &mut Writer) -> Result<Self::Done> {
        Ok(Self::Done::default())
    }

    /// Records without digests, such as cursors, for the filter and then for its successor. The door
    /// applies them once the keys show, so whoever sees one finds the keys that came with it.
    fn notes(&self, _done: &Self::Done, _writer: &Writer) -> Vec<Record<'static>> {
        Vec::new()
    }

    /// The records of what `apply` or `copy` did.
    fn records(_done: &Self::Done) -> impl Iterator<Item = Record<'_>> {
        std::iter::empty()
    }
}

/// The right to rebuild a filter. Claims that meet the rebuild wait until this is dropped.
pub(crate) struct RebuildTurn<'a> {
    _held: MutexGuard<'a, ()>,
}

impl RebuildTurn<'_> {
    /// Whoever holds the turn has no rebuild to wait for.
    pub(super) fn error_of(&self, refusal: Refusal) -> Error {
        let (Refusal::Rebuilding(error) | Refusal::Failed(error)) = refusal;
        error
    }
}

impl Engine {
    /// The ticket stands for all that `work` has queued, and for every write before.
    pub(super) fn submit<T>(
        &self,
        pace: Pace,
        work: impl FnOnce(&Pass) -> Result<T>,
    ) -> Result<(T, Ticket)> {
        let pass = self.admit_any(pace)?;
        Ok((work(&pass)?, pass.ticket()))
    }

    /// For work that needs a name to itself. It runs again if a rebuild was in the way.
    pub(super) fn submit_claim<T>(
        &self,
        pace: Pace,
        mut work: impl FnMut(&Pass) -> Attempt<T>,
    ) -> Result<(T, Ticket)> {
        self.past_rebuild(|| {
            let pass = self.admit_any(pace)?;
            Ok((work(&pass)?, pass.ticket()))
        })
    }

    /// Makes a new version out of the stored one, while writers wait. `edit` runs again if a rebuild
    /// was in the way.
    pub(super) fn rewrite(
        &self,
        mut edit: impl FnMut(&Version, &mut Manifest, &mut Outputs) -> Attempt<()>,
    ) -> Result<()> {
        self.past_rebuild(|| self.versions.rewrite(&mut edit))
    }

    /// The same, where `edit` changes one filter's stored form.
    pub fn rewrite_filter(
        &self,
        slot: &Slot,
        mut edit: impl FnMut(&Version, &mut FilterEntry, &mut Outputs) -> Result<()>,
    ) -> Result<()> {
        self.rewrite(|version, next, out| {
            let mut entry = next.filter(slot.lock().sole_id()?);
            edit(version, &mut entry, out)?;
            entry.check_storable()?;
            next.filters.put(&entry);
            Ok(())
        })
    }

    /// The store rebuilds filters unasked, which a caller can neither know nor avoid.
    pub(super) fn past_rebuild<T>(&self, mut work: impl FnMut() -> Attempt<T>) -> Result<T> {
        match work() {
            Ok(done) => Ok(done),
            Err(Refusal::Failed(error)) => Err(error),
            Err(Refusal::Rebuilding(_)) => {
                let turn = self.rebuild_turn();
                work().map_err(|refusal| turn.error_of(refusal))
            }
        }
    }

    pub fn rebuild_turn(&self) -> RebuildTurn<'_> {
        RebuildTurn { _held: self.rebuild_turn.lock() }
    }

    /// For all but the fast path, which neither makes a filter nor sets a cursor.
    fn admit_any(&self, pace: Pace) -> Result<Pass<'_>> {
        if pace == Pace::AfterCheckpoints && self.is_over_share() {
            self.wait_for_memory()?;
        }
        self.admit(pace)
    }

    /// Whether writers must wait for [`Engine::wait_for_memory`].
    #[inline]
    pub(super) fn is_over_share(&self) -> bool {
        let budget = &self.context().budget;
        budget.limit().is_some() && (budget.catalog_is_stale() || self.directory().is_overcrowded())
    }

    /// A filter that has changed can only go back on the shelf once it is stored.
    #[cold]
    fn wait_for_memory(&self) -> Result<()> {
        // The export of a stopped store holds the versions until it ends.
        self.check_writable()?;
        let mut version = self.versions.lock();
        self.check_writable()?;
        version.shelve();
        if self.is_over_share() {
            self.journal.note_change();
            version.checkpoint()?;
        }
        Ok(())
    }

    #[inline]
    fn admit(&self, pace: Pace) -> Result<Pass<'_>> {
        let pass = self.journal.enter()?;
        if pace == Pace::AtOnce || !pass.is_behind() {
            return Ok(pass);
        }
        drop(pass);
        self.versions.catch_up_with_writers()?;
        self.journal.enter()
    }

    pub(super) fn change_one<C: Change>(
        &self,
        slot: &Slot,
        change: &C,
    ) -> Result<(C::Done, Ticket)> {
        let (mut done, ticket) = self.change(&[(slot, change)], &Cursors::new())?;
        Ok((done.remove(0), ticket))
    }

    /// Changes filters and sets cursors of the store, all or none. The slots differ, and are sorted
    /// by rank.
    pub(super) fn change<C: Change>(
        &self,
        parts: &[(&Slot, &C)],
        cursors: &Cursors,
    ) -> Result<(Few<C::Done>, Ticket)> {
        self.submit(C::PACE, |pass| {
            let changes = || parts.iter().map(|&(_, change)| change);
            let (mut guards, mut plans) = (Few::new(), Few::new());
            for (slot, _) in parts {
                guards.push(slot.lock_to_write(pass)?);
            }
            for (guard, change) in guards.iter_mut().zip(changes()) {
                let (writer, successor) = guard.both()?;
                successor.map_or(Ok(()), |successor| successor.check_follows(writer))?;
                plans.push(change.prepare(pass, writer)?);
            }
            let setting = (!cursors.is_empty())
                .then(|| self.cursors.begin(pass, &self.context().budget, cursors));
            let setting = setting.transpose()?;

            // From here on nothing may fail, since the filters' memory is ahead of the log.
            let planned = plans.drain(..).zip(changes());
            let done: Few<_> = planned.map(|(plan, change)| change.apply(pass, plan)).collect();
            drop(plans);
            let (mut copies, mut notes) = (Vec::new(), Vec::new());
            for ((guard, change), done) in guards.iter_mut().zip(changes()).zip(&done) {
                let copy = |next: &mut Writer| change.copy(pass, done, next);
                copies.extend(guard.successor().and_then(|successor| successor.follow(copy)));
                guard.show_changes();
                for writer in guard.with_follower() {
                    let (layers, own) = (writer.layer_count(), change.notes(done, writer));
                    writer.apply_own(&own);
                    notes.extend(own);
                    if writer.layer_count() < layers {
                        self.journal.wakers().want_checkpoint();
                    }
                }
            }
            #[cfg(test)]
            super::tests::panic_if_asked();
            notes.extend(setting.iter().flat_map(|setting| setting.records()));
            let records: Few<_> =
                done.iter().chain(&copies).flat_map(C::records).chain(notes).collect();
            if !records.is_empty() {
                pass.append(&records);
            }
            drop((records, guards));
            if let Some(setting) = setting {
                setting.show();
            }
            Ok(done)
        })
    }

    /// Inserts one digest, and returns when that may be acknowledged.
    #[inline]
    pub fn insert_one(&self, slot: &Slot, digest: Digest) -> Result<bool> {
        slot.prefetch(digest);
        let (new, ticket) = {
            let pass = self.admit(Pace::AfterCheckpoints)?;
            let mut guard = slot.lock_to_write(&pass)?;
            let new = match guard.both()? {
                (writer, None) => Insertion::one(writer, digest, |records| pass.append(records)),
                _ => None,
            };
            (new, pass.ticket_to_sync())
        };
        let Some(new) = new else { return self.insert_one_slowly(slot, digest) };
        if let Some(ticket) = ticket {
            self.journal.sync(ticket)?;
        }
        Ok(new)
    }

    /// Like [`Engine::insert_one`], but `None`, with nothing changed, if it might have to wait.
    #[inline]
    pub fn try_insert_one(&self, slot: &Slot, digest: Digest) -> Result<Option<bool>> {
        slot.prefetch(digest);
        let Some(pass) = self.journal.try_enter() else { return Ok(None) };
        let Some(mut guard) = slot.try_lock() else { return Ok(None) };
        self.journal.check_writable()?;
        if pass.is_behind() || pass.ticket_to_sync().is_some() {
            return Ok(None);
        }
        let (writer, None) = guard.both()? else { return Ok(None) };
        Ok(Insertion::one(writer, digest, |records| pass.append(records)))
    }
}
