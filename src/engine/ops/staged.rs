//! Building a filter out of view, to take over a name in one step.
//!
//! A staged filter is checkpointed like any other, and gets a copy of every write to the filter
//! that it will replace, in the same frame. One record then makes it take over. Whoever opens a
//! store drops the staged filters that never did, so a crash leaves the old one whole.

use std::fmt::Display;
use std::sync::Arc;

use super::create::{admit_filter, define_filter, new_writer};
use super::write::{define, insert_into};
use crate::engine::Engine;
use crate::engine::door::{Pace, RebuildTurn};
use crate::engine::limits::check_batch;
use crate::engine::live::Writer;
use crate::engine::state::journal::{Pass, Ticket};
use crate::engine::state::slot::{Slot, SlotGuard};
use crate::engine::state::successor::{Claim, Successor};
use crate::engine::state::versions::VersionGuard;
use crate::error::{Error, Result};
use crate::filter::{Digest, FilterConfig, Hasher};
use crate::storage::log::Record;
use crate::storage::pages::{Files, FilterEntry};

/// The claim to take over a name. Dropping it abandons the work.
pub(crate) struct Staged {
    engine: Arc<Engine>,
    slot: Arc<Slot>,
    id: u64,
    origin: Beginning,
    /// All of a filter that began as pages, if the log can stand in for the checkpoint.
    whole: Option<Box<Record<'static>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Beginning {
    /// A record created it, and the log has all its keys.
    Log,
    /// It began as page files. A checkpoint stores it before it takes over, so until then only the
    /// copies of the old filter's writes need the log.
    Pages,
}

impl Staged {
    fn new(engine: &Arc<Engine>, slot: Arc<Slot>, id: u64, origin: Beginning) -> Self {
        Self { engine: engine.clone(), slot, id, origin, whole: None }
    }

    /// An empty filter, with the settings of the old one where `config` gives none.
    pub fn empty(
        engine: &Arc<Engine>,
        name: &str,
        config: &FilterConfig,
    ) -> Result<(Self, Hasher)> {
        loop {
            let old = engine.directory().get(name).and_then(|slot| slot.view()).ok();
            let old = old.as_ref().map(|view| view.head());
            let config =
                old.map_or_else(|| config.clone(), |old| config.clone().replacing(old.settings()));
            engine.check_writable()?;
            let definition = define_filter(engine.context(), name, &config)?;
            let (claimed, _) = engine.submit_claim(Pace::AfterCheckpoints, |pass| {
                engine.directory().with_name(pass, &definition, |slot, guard| {
                    if guard.current_id() != old.map(|old| old.id()) {
                        return Ok(None);
                    }
                    guard.check_no_successor()?;
                    if old.is_none() {
                        admit_filter(engine.context(), name)?;
                    }
                    let mut writer = new_writer(engine.context(), pass, &definition, true)?;
                    if definition.settings.is_on_event_time()
                        && let Some(micros) = guard.current().ok().and_then(|old| old.head().now())
                    {
                        define(
                            pass,
                            &mut writer,
                            &[Record::Time { filter: definition.id, micros }],
                        );
                    }
                    guard.claim(definition.id, Claim::Replacement)?.attach(writer);
                    Ok(Some(slot.clone()))
                })
            })?;
            if let Some(slot) = claimed {
                let staged = Self::new(engine, slot, definition.id, Beginning::Log);
                return Ok((staged, definition.settings.hasher()));
            }
        }
    }

    /// A copy of the slot's filter, which shares its pages.
    pub fn copy(engine: &Arc<Engine>, slot: &Arc<Slot>) -> Result<Self> {
        let (context, id) = (engine.context(), engine.context().new_id()?);
        engine.past_rebuild(|| {
            let (version, _alone) = engine.versions.quiesce()?;
            let mut guard = slot.lock();
            let mut entry = version.manifest().filter(guard.current()?.id());
            (entry.definition.id, entry.staged) = (id, true);
            let copy = Writer::open(context, entry, version.files());
            guard.claim(id, Claim::Replacement)?.attach(copy);
            engine.journal.note_change();
            Ok(Self::new(engine, slot.clone(), id, Beginning::Pages))
        })
    }

    /// A rebuild's claim, with no filter yet. `begin` sees the old one, which stays until the claim
    /// ends. The turn must outlast the claim.
    pub fn claim<T>(
        engine: &Arc<Engine>,
        turn: &RebuildTurn,
        slot: &Arc<Slot>,
        begin: impl FnOnce(&mut Writer) -> Result<T>,
    ) -> Result<(Self, T)> {
        let id = engine.context().new_id()?;
        let (begun, _) = engine.submit(Pace::AfterCheckpoints, |pass| {
            let mut guard = slot.lock_to_write(pass)?;
            let begun = begin(guard.current()?)?;
            guard.claim(id, Claim::Rebuild).map_err(|refusal| turn.error_of(refusal))?;
            Ok(begun)
        })?;
        Ok((Self::new(engine, slot.clone(), id, Beginning::Pages), begun))
    }

    /// A claim on a name, for a filter that owes nothing to any that has it now. It comes before the
    /// filter's page files, since a reopen sweeps those away and must end the work too.
    pub fn reserve(engine: &Arc<Engine>, name: &str, replace: bool) -> Result<Self> {
        // If the filter turns out to hash keys in another way, it gets another slot.
        let definition = define_filter(engine.context(), name, &FilterConfig::default())?;
        let (slot, _) = engine.submit_claim(Pace::AfterCheckpoints, |pass| {
            engine.directory().with_name(pass, &definition, |slot, guard| {
                if !replace && guard.current_id().is_some() {
                    return Err(Error::FilterExists(name.into()).into());
                }
                if guard.current_id().is_none() {
                    admit_filter(engine.context(), name)?;
                }
                guard.claim(definition.id, Claim::Apart)?;
                Ok(slot.clone())
            })
        })?;
        Ok(Self::new(engine, slot, definition.id, Beginning::Pages))
    }

    /// Runs `work` under the slot's lock, if the claim still stands.
    fn submit<T>(
        &self,
        pace: Pace,
        work: impl FnOnce(&Pass, &mut SlotGuard) -> Result<T>,
    ) -> Result<(T, Ticket)> {
        self.engine.submit(pace, |pass| {
            let mut guard = self.slot.lock_to_write(pass)?;
            self.successor(&mut guard)?;
            self.engine.journal.note_change();
            work(pass, &mut guard)
        })
    }

    /// Gives a reserved name its filter, which takes no write before it takes over. `whole` is
    /// what [`Record::stage`] made of it.
    pub fn attach_whole(&mut self, writer: Writer, whole: Option<Record<'static>>) -> Result<()> {
        self.whole = whole.map(Box::new);
        let attach =
            |_: &Pass, guard: &mut SlotGuard| self.successor(guard).map(|it| it.attach(writer));
        self.submit(Pace::AfterCheckpoints, attach).map(drop)
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn name(&self) -> &str {
        self.slot.name()
    }

    /// Gives a claim its filter, which takes the old one's cursors and jobs. `begin` sees the old
    /// one at the moment from which its writes are copied.
    pub fn attach<T>(
        &self,
        _version: &VersionGuard,
        entry: FilterEntry,
        files: &Files,
        load: bool,
        begin: impl FnOnce(&mut Writer) -> T,
    ) -> Result<T> {
        let context = self.engine.context();
        let mut writer = Writer::open(context, entry, files);
        if load {
            writer.use_layers(u32::MAX as usize);
        }
        let (begun, _) = self.submit(Pace::AtOnce, |_, guard| {
            for (name, value) in guard.current()?.head().cursors() {
                writer.apply_own(&[Record::Cursor { filter: self.id, name, value }]);
            }
            writer.inherit_jobs(guard.current()?.head());
            self.successor(guard)?.attach(writer);
            Ok(begin(guard.current()?))
        })?;
        Ok(begun)
    }

    fn successor<'a>(&self, guard: &'a mut SlotGuard) -> Result<&'a mut Successor> {
        let ours = guard.successor().filter(|successor| successor.id() == self.id);
        let successor = ours.ok_or_else(|| {
            Error::Busy(format!(
                "the work on filter {:?} was overtaken by a drop, a rename, a clear, a rollback or \
                 a reopen, and changed nothing",
                self.name()
            ))
        })?;
        successor.check_unspoiled()?;
        Ok(successor)
    }

    fn writer<'a>(&self, guard: &'a mut SlotGuard) -> Result<&'a mut Writer> {
        Ok(self.successor(guard)?.writer().expect("it is attached"))
    }

    /// Inserts into the staged filter alone.
    pub fn insert(&self, digests: &[Digest]) -> Result<Vec<bool>> {
        check_batch(digests.len())?;
        let (applied, ticket) = self.submit(Pace::AfterCheckpoints, |pass, guard| {
            let writer = self.writer(guard)?;
            let applied = insert_into(pass, writer, digests)?;
            let records: Vec<_> = applied.digest_records().collect();
            if self.origin == Beginning::Log && !records.is_empty() {
                pass.append(&records);
            }
            drop(records);
            Ok(applied)
        })?;
        self.engine.journal.bound_queue(ticket)?;
        Ok(applied.into_answers())
    }

    /// As [`FilterStats::count`](crate::FilterStats::count).
    pub fn count(&self) -> Result<u64> {
        Ok(self.writer(&mut self.slot.lock())?.view().shown_count())
    }

    /// Repeats inserts or removals that the old filter took before its writes were copied, but for
    /// those that a later write has undone. Only a checkpoint stores them.
    pub fn catch_up(&self, digests: &[Digest], removed: bool) -> Result<()> {
        assert!(self.origin == Beginning::Pages);
        let repeated = self.submit(Pace::AfterCheckpoints, |pass, guard| {
            let digests = guard.current()?.head().tombstones().select(digests, removed)?;
            let writer = self.writer(guard)?;
            if removed {
                writer
                    .contains_many(&digests)
                    .map(|mut found| writer.remove_found(&digests, &mut found))
            } else {
                insert_into(pass, writer, &digests).map(drop)
            }
        });
        repeated.map(drop)
    }

    /// Fails if it has under a tenth of the old filter's keys, which is more often a failed download
    /// than a wish to forget the rest. `what` names it in the error.
    pub fn check_not_far_smaller(&self, what: impl Display) -> Result<()> {
        let ((new, old), _) = self.submit(Pace::AtOnce, |_, guard| {
            let new = self.writer(guard)?.view().shown_count();
            Ok((new, self.slot.view().map_or(0, |old| old.shown_count())))
        })?;
        if new >= old.div_ceil(10) {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "{what} has a key count of {new}, far under that of {:?}, so nothing was replaced; to \
             go ahead, pass --yes, or set shrink in a program",
            self.name()
        )))
    }

    /// Gives the slot that has the name afterwards.
    pub fn take_over(mut self) -> Result<(Arc<Slot>, Ticket)> {
        let mut records: Vec<_> = self.whole.take().map(|whole| *whole).into_iter().collect();
        let engine = &self.engine;
        if self.origin == Beginning::Pages && records.is_empty() {
            engine.checkpoint()?;
        }
        self.submit(Pace::AtOnce, |pass, guard| {
            let old = self.slot.last_view().head().clone();
            let mut writer = guard.take_successor().expect("it is ours").into_writer();
            records.push(Record::TakeOver { filter: self.id });
            // A rebuild or a merge goes on with the old filter's life, and a replacement starts its own.
            if guard.current_id().is_some()
                && old.definition().lineage == writer.head().definition().lineage
                && old.expiry_micros() != writer.head().expiry_micros()
            {
                records.push(Record::Expiry { filter: self.id, micros: old.expiry_micros() });
            }
            define(pass, &mut writer, &records);
            engine.journal.wakers().add_garbage(guard.bytes());
            Ok(engine.directory().replace(guard, writer).unwrap_or_else(|| self.slot.clone()))
        })
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        // A store that takes no writes forgets its staged filters when it next does.
        let _ = self.engine.submit(Pace::AtOnce, |pass| {
            let mut guard = self.slot.lock();
            if guard.successor().is_some_and(|successor| successor.id() == self.id) {
                let bytes = guard.take_successor().map_or(0, |successor| successor.bytes());
                pass.append_definition(&[Record::Drop { filter: self.id }]);
                self.engine.directory().remove_if_vacant(&mut guard);
                self.engine.journal.wakers().add_garbage(bytes);
            }
            Ok(())
        });
    }
}
