//! Freeing space on a disk that has none, where neither the log nor a checkpoint can take a drop.
//!
//! A manifest that only leaves something out is no longer than the last, so it fits where one of the
//! two copies was. The log stays as it is, since records about an unknown filter change nothing.

use std::collections::BTreeSet;

use crate::engine::Engine;
use crate::engine::state::stored_version::Version;
use crate::engine::state::versions::VersionGuard;
use crate::error::{Error, Result};
use crate::storage::log::{Event, Record, Scanner};

impl Engine {
    /// Lets writes go on after a failure. If that finds no room, filters that have expired make some,
    /// since they have no name left by which anyone could drop them.
    pub fn resume(&self) -> Result<()> {
        let outcome = self.reopen();
        if !outcome.as_ref().is_err_and(Error::is_full_disk) {
            return outcome;
        }
        self.directory().open_due(usize::MAX);
        let expired_ids = || {
            let views = self.directory().slots().into_iter().map(|slot| slot.last_view());
            views.filter(|view| view.head().has_expired()).map(|view| view.head().id())
        };
        // One may need room to go, which the next then makes.
        for id in expired_ids().collect::<Vec<_>>() {
            let choose = || expired_ids().find(|&expired| expired == id);
            drop_chosen(self, choose).map(drop).or_else(unless_full)?;
        }
        if self.journal.failure().is_none() { Ok(()) } else { outcome }
    }

    /// Lets writes go on if a full disk has stopped them, and there is room by now.
    pub fn resume_if_room(&self) -> Result<()> {
        if self.journal.lack_of_room().is_none() {
            return Ok(());
        }
        self.resume().or_else(unless_full)
    }
}

fn unless_full(error: Error) -> Result<()> {
    if error.is_full_disk() { Ok(()) } else { Err(error) }
}

/// Drops a filter durably while a full disk has stopped writes. `false` if they have resumed.
/// `last_id` had the name in memory, maybe by a write that the disk never took.
pub(super) fn drop_filter(engine: &Engine, name: &str, last_id: u64) -> Result<bool> {
    let directory = engine.directory();
    let choose = || {
        let mut known = directory.views_with(&|filter| filter.id() == last_id);
        let has_left_memory = known.all(|view| view.head().id() != last_id);
        let named = directory.find(name).and_then(|slot| slot.lock().current_id());
        named.or(has_left_memory.then_some(last_id))
    };
    match drop_chosen(engine, choose)? {
        Some(false) => Err(Error::FilterNotFound(name.into())),
        dropped => Ok(dropped.is_some()),
    }
}

/// `choose` sees the filters without the writes that failed. Tells whether it chose one, unless
/// writes have resumed.
fn drop_chosen(engine: &Engine, choose: impl FnOnce() -> Option<u64>) -> Result<Option<bool>> {
    let (mut version, directory) = (engine.versions.lock(), engine.directory());
    let Some(failure) = engine.journal.lack_of_room() else { return Ok(None) };
    let mut alone = engine.wind_up(&mut version, failure)?;
    directory.drop_successors(&alone);
    let Some(id) = choose() else { return Ok(Some(false)) };
    if !forget_dropped(engine, &mut version, id)? {
        version.store_without_log(&mut alone, Some(id))?;
    }
    for slot in directory.slots() {
        let mut guard = slot.lock();
        if guard.current_id() == Some(id) {
            directory.remove(&mut guard);
        }
    }
    version.start_run(&mut alone).or_else(unless_full)?;
    Ok(Some(true))
}

/// Takes the filter out of the manifest, with those that the log drops. Tells whether that is the
/// end of it, or the log would bring it back.
fn forget_dropped(engine: &Engine, version: &mut VersionGuard, id: u64) -> Result<bool> {
    let gone = forgettable(engine, version, id)?;
    let mut next = version.manifest().clone();
    let is_stored = next.filters.get(id).is_some();
    next.filters.retain(|filter| !gone.contains(&filter.id()));
    if next.filters.len() < version.manifest().filters.len() {
        version.shed(next)?;
    }
    Ok(is_stored && gone.contains(&id))
}

/// A filter that takes a name in the log must stay, since that is what drops the name's last one.
fn forgettable(engine: &Engine, version: &Version, id: u64) -> Result<BTreeSet<u64>> {
    let (mut gone, mut needed) = (BTreeSet::from([id]), BTreeSet::new());
    let mut scanner = Scanner::open(engine.context(), version.manifest().log)?;
    while let Some(event) = scanner.next()? {
        let Event::Frame { records, .. } = event else { return Ok(BTreeSet::new()) };
        for record in records {
            match record {
                Record::Drop { filter } => gone.insert(filter),
                Record::Rename { filter, .. } | Record::TakeOver { filter } => {
                    needed.insert(filter)
                }
                _ => false,
            };
        }
    }
    let staged = version.manifest().filters.packed().iter().filter(|filter| filter.is_staged());
    needed.extend(staged.map(|filter| filter.id()));
    Ok(&gone - &needed)
}
