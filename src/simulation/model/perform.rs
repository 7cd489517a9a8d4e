//! What each step does to the store, and to the model.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::Simulation;
use super::oracle::Outcome::{self, Acknowledged, Durable};
use super::oracle::{BROKEN, States};
use super::sets::{Change, Name, config};
use super::steps::Step;
use super::view::{CURSOR, Sighting};
use super::{copies, harm, jobs, races, rewrites};
use crate::simulation::rig::{STORE, keys};
use crate::{Batch, Durability, Result, Store, StoreBatch};

fn time_at(seconds: u32) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds.into())
}

impl Simulation {
    pub(super) fn perform(self: &Arc<Self>, step: &Step) {
        self.trace(format_args!("{step:?}"));
        match *step {
            Step::Schedule(skipped, fault) => self.rig.disk.schedule(skipped, fault),
            Step::Restart(ending) => self.end_writer(ending),
            Step::Racing(ref step) => races::race(self, step),
            Step::Read => self.read(),
            Step::Check => self.check(),
            Step::Backup => copies::backup(self),
            Step::Restore => copies::restore(self),
            Step::Verify => harm::verify(self),
            Step::Harm(harm) => harm::harm(self, harm),
            Step::Compact(shrink, new_rate_for) => rewrites::compact(self, shrink, new_rate_for),
            Step::Merge { to, from } => rewrites::merge(self, to, from),
            Step::Import { from, to } => rewrites::import(self, from, to),
            Step::Replace(name, ref numbers) => _ = rewrites::replace(self, name, numbers.clone()),
            Step::Insert(name, ref numbers, cursor) => self.insert(name, numbers.clone(), cursor),
            Step::Job(name, ref numbers, job) => jobs::run(self, name, numbers.clone(), job),
            Step::Remove(name, ref numbers) => self.remove(name, numbers.clone()),
            Step::Commit(ref names, ref numbers) => self.commit(names, numbers.clone()),
            Step::Rename { from, to, overwrite } => {
                self.write("rename", Change::Rename { from, to, overwrite }, |store| {
                    store.wait(store.engine().rename_filter(from, to, overwrite)?)
                });
            }
            Step::Clear(name) => {
                self.write("clear", Change::Clear(name), |store| store.open_filter(name)?.clear());
            }
            Step::SetExpiry(name, after) => {
                let seconds = after.map(|after| self.seconds() + after);
                self.write("set expiry", Change::SetExpiry(name, seconds), |store| {
                    store
                        .wait(store.open_filter(name)?.submit_expiry_or_drop(seconds.map(time_at))?)
                });
            }
            Step::Clock(seconds) => self.move_clock(seconds),
            Step::Create(name) => {
                // Once writes have stopped this can only open a filter, which changes nothing.
                let effect = match self.store().health().writable {
                    true => (Change::Create(name), self.acknowledged()),
                    false => (Change::Nothing, Acknowledged),
                };
                self.call("create", effect, || self.store().filter(name, config(name)).map(drop));
            }
            Step::Drop(name) => {
                let drop = |store: &Store| store.drop_filter(name);
                self.free_space("drop", Change::Drop(name), self.acknowledged(), drop);
            }
            Step::Flush => self.store_all("flush", Change::Nothing, Store::flush),
            Step::Checkpoint => self.store_all("checkpoint", Change::Nothing, Store::checkpoint),
            Step::Background => self.background(),
            Step::CreateSnapshot(name) => {
                self.store_all("snapshot", Change::CreateSnapshot(name), |store| {
                    store.create_snapshot(name)
                });
            }
            Step::DeleteSnapshot(name) => {
                // Deleting syncs no log.
                let flush = self.call("flush", (Change::Nothing, Durable), || self.store().flush());
                let success = flush.map_or(Acknowledged, |()| Durable);
                self.free_space(
                    "delete snapshot",
                    Change::DeleteSnapshot(name),
                    success,
                    |store| store.delete_snapshot(name),
                );
            }
            Step::RollbackFilter { snapshot, filter } => {
                let change = Change::RollbackFilter { snapshot, filter };
                self.store_all("rollback of a filter", change, |store| {
                    store.rollback_filter(snapshot, filter)
                });
            }
            Step::Rollback(name) => {
                self.store_all("rollback", Change::Rollback(name), |store| store.rollback(name));
            }
        }
    }

    /// What an acknowledgement means in the store's durability mode.
    pub(super) fn acknowledged(&self) -> Outcome {
        let synced = self.store().opened_with().durability == Durability::Sync;
        if synced { Durable } else { Acknowledged }
    }

    /// A call that is as durable as the store's mode.
    fn write(&self, what: &'static str, change: Change, call: impl FnOnce(&Store) -> Result<()>) {
        self.call(what, (change, self.acknowledged()), || call(&self.store()));
    }

    /// A call that makes everything before it durable, in either mode.
    fn store_all(&self, what: &'static str, change: Change, call: impl Fn(&Store) -> Result<()>) {
        self.call(what, (change, Durable), || call(&self.store()));
    }

    /// A call that works on a full disk, and is then stored before the writes that wait for room.
    fn free_space(
        &self,
        what: &'static str,
        change: Change,
        success: Outcome,
        call: impl FnOnce(&Store) -> Result<()>,
    ) {
        self.call(what, (change.clone(), success), || call(&self.store()));
        if self.rig.disk.has_filled() && !self.store().health().writable {
            self.oracle.lock().allow_overtaking(&change);
        }
    }

    fn insert(&self, name: Name, numbers: Range<usize>, with_cursor: bool) {
        let cursor = self.use_keys(&numbers, with_cursor);
        let mut batch = Batch::new().keys(keys(numbers.clone()));
        if let Some(cursor) = cursor {
            batch = batch.cursor(CURSOR, cursor.to_le_bytes());
        }
        let change = (Change::Insert(name, numbers.clone(), cursor), self.acknowledged());
        let new = self.ask("insert", change, || self.store().open_filter(name)?.commit(batch));
        if let Some((new, before)) = new {
            self.check_answers(&before, name, numbers.start, new.iter().map(|new| !new));
        }
    }

    fn commit(&self, names: &[Name], numbers: Range<usize>) {
        let cursor = self.use_keys(&numbers, true).expect("one was asked for");
        let change = (Change::Commit(names.into(), numbers.clone(), cursor), self.acknowledged());
        let commit = || {
            let store = self.store();
            let mut batch = StoreBatch::new().cursor(CURSOR, cursor.to_le_bytes());
            for name in names {
                batch = batch.keys(&store.open_filter(name)?, keys(numbers.clone()));
            }
            store.commit(batch)
        };
        let (answers, before) = self.ask("commit", change, commit).unwrap_or_default();
        for (part, new) in answers.iter().enumerate() {
            if names[..part].contains(&names[part]) {
                assert!(!new.contains(&true), "{BROKEN}: a key is new twice in one commit");
            } else {
                self.check_answers(&before, names[part], numbers.start, new.iter().map(|new| !new));
            }
        }
    }

    fn remove(&self, name: Name, numbers: Range<usize>) {
        let change = (Change::Remove(name, numbers.clone()), self.acknowledged());
        let remove = || self.store().open_filter(name)?.remove_many(keys(numbers.clone()));
        if let Some((found, before)) = self.ask("remove", change, remove) {
            self.check_answers(&before, name, numbers.start, found.iter().copied());
            if name.ends_with("window") && found.contains(&true) {
                self.count("remove from window");
            }
        }
    }

    /// Notes that later checks must ask for these keys, and gives a cursor value never used before.
    pub(super) fn use_keys(&self, numbers: &Range<usize>, with_cursor: bool) -> Option<u32> {
        let mut progress = self.progress.lock();
        progress.keys_used = progress.keys_used.max(numbers.end);
        progress.cursors_used += 1;
        with_cursor.then_some(progress.cursors_used)
    }

    pub(super) fn check_answers(
        &self,
        states: &States,
        name: Name,
        start: usize,
        found: impl Iterator<Item = bool> + Clone,
    ) {
        let facts = &self.oracle.lock().facts;
        let mut sets = states.0.iter().filter_map(|state| state.filters.get(name));
        let allowed = sets.any(|set| facts.first_wrong(name, set, start, found.clone()).is_none());
        assert!(allowed, "{BROKEN}: {name} gave a wrong answer for the keys from {start} on");
    }

    pub(super) fn set_clock(&self, seconds: u32) {
        self.oracle.lock().facts.clock.push(seconds);
        self.rig.clock_micros.store(u64::from(seconds) * 1_000_000, Relaxed);
    }

    fn seconds(&self) -> u32 {
        (self.rig.clock_micros.load(Relaxed) / 1_000_000) as u32
    }

    fn move_clock(&self, by_seconds: i32) {
        let seconds = self.seconds().saturating_add_signed(by_seconds);
        self.set_clock(seconds);
        for name in ["event-window", "other-event-window"] {
            self.write("advance time", Change::AdvanceTime(name, seconds), |store| {
                store.open_filter(name)?.advance_time(time_at(seconds))
            });
        }
    }

    fn background(&self) {
        let store = self.store();
        let engine = store.engine();
        self.call("background", (Change::Nothing, Acknowledged), || {
            engine.mark_log()?;
            engine.checkpoint_if_due()?;
            // Enough for an idle layer to leave memory.
            let ticks = self.dealer.lock().pick(&[1, 3, 32]);
            (0..ticks).try_for_each(|_| crate::engine::tick(engine))
        });
    }

    /// Its many reads are spared, or they would draw most of the faults.
    pub(super) fn view(
        &self,
        store: &Store,
        of: fn(&Store, usize) -> Result<Sighting>,
    ) -> Option<Sighting> {
        let keys_used = self.progress.lock().keys_used;
        self.look(self.rig.disk.sparing(|| of(store, keys_used)))
    }

    pub(super) fn check(&self) {
        if let Some(view) = self.view(&self.store(), Sighting::of_filters) {
            let mut oracle = self.oracle.lock();
            let seen = oracle.now().matching(&view, &oracle.facts);
            oracle.settle(seen, false);
        }
    }

    pub(super) fn read(&self) {
        let earlier = self.reader.lock().take().filter(|_| !self.one_in(3));
        let (reader, possible) = self.watching(|| match earlier {
            Some(reader) => reader.refresh().map(|()| reader),
            None => self.rig.options().open_read_only(STORE),
        });
        let Some(reader) = self.look(reader) else { return };
        if let Some(view) = self.view(&reader, Sighting::of_filters) {
            possible.matching(&view, &self.oracle.lock().facts);
            self.count("read");
            *self.reader.lock() = Some(reader);
        }
    }
}
