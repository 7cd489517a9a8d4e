//! Named versions.

use crate::engine::Engine;
use crate::engine::limits::check_name;
use crate::engine::report::SnapshotInfo;
use crate::engine::state::block_set::BlockSet;
use crate::error::{Error, Result};
use crate::filter::PAGE_BYTES;
use crate::storage::context::system_time;
use crate::storage::pages::{FilterEntry, FilterList, PackedFilter, SnapshotEntry};

const SNAPSHOTS_MAX: usize = 1000;

impl Engine {
    pub fn create_snapshot(&self, name: &str) -> Result<()> {
        check_name("snapshot", name)?;
        let mut version = self.versions.lock();
        self.journal.check_writable()?;
        if version.manifest().snapshot(name).is_ok() {
            return Err(Error::SnapshotExists(name.into()));
        }
        if version.manifest().snapshots.len() >= SNAPSHOTS_MAX {
            let problem = format!("a store may have {SNAPSHOTS_MAX} snapshots; delete one first");
            return Err(Error::Invalid(problem));
        }
        version.checkpoint()?;
        let mut next = version.manifest().clone();
        next.snapshots.push(SnapshotEntry {
            name: name.into(),
            version: next.version,
            created_micros: self.context().now(),
            filters: next.filters.packed().iter().filter(|it| !it.is_staged()).cloned().collect(),
            cursors: next.cursors.clone(),
        });
        // Refused here, a manifest that is too long does not stop the store's writes.
        next.file_bytes()?;
        version.amend(next)
    }

    pub fn delete_snapshot(&self, name: &str) -> Result<()> {
        let mut version = self.versions.lock();
        match self.journal.lack_of_room() {
            // A reopen that failed may have stored a version that this has yet to take up.
            Some(failure) => drop(self.wind_up(&mut version, failure)?),
            None => self.journal.check_writable()?,
        }
        version.manifest().snapshot(name)?;
        let mut next = version.manifest().clone();
        next.snapshots.retain(|snapshot| snapshot.name != name);
        self.journal.wakers().want_checkpoint();
        version.shed(next)?;
        drop(version);
        self.resume_if_room()
    }

    pub fn roll_back(&self, name: &str) -> Result<()> {
        self.versions.lock().manifest().snapshot(name)?;
        self.rewrite(|version, next, _| {
            let snapshot = version.manifest().snapshot(name)?;
            (next.filters, next.cursors) = (snapshot.filters.clone(), snapshot.cursors.clone());
            next.epoch = self.context().new_id()?;
            Ok(())
        })?;
        tracing::info!(snapshot = name, "rolled back");
        Ok(())
    }

    /// The filter comes back under a new id and lineage, as a replacement would. That is how readers,
    /// followers and gates notice, while the epoch stays for the other filters.
    pub fn roll_back_filter(&self, name: &str, filter: &str) -> Result<()> {
        let is_it = |it: &PackedFilter| !it.is_staged() && it.name() == filter;
        self.versions.lock().manifest().snapshot(name)?;
        self.rewrite(|version, next, _| {
            let snapshot = version.manifest().snapshot(name)?;
            let Some(then) = snapshot.filters.packed().iter().find(|it| is_it(it)) else {
                let problem = format!("snapshot {name:?} has no filter named {filter:?}");
                return Err(Error::Invalid(problem).into());
            };
            let moved = |(cursor, now): &(&String, _)| snapshot.cursors.get(*cursor) != Some(*now);
            if let Some((cursor, _)) = next.cursors.iter().find(moved) {
                return Err(Error::Conflict(format!(
                    "the store's cursor {cursor:?} has moved since snapshot {name:?}, and would be \
                     ahead of the keys in {filter:?}; roll the whole store back, or first set the \
                     cursor to what it was"
                ))
                .into());
            }
            if let Some(slot) = self.directory().find(filter) {
                slot.lock().check_no_successor()?;
            }
            let (mut entry, id) = (then.unpack(), self.context().new_id()?);
            (entry.definition.id, entry.definition.lineage) = (id, id);
            let others = next.filters.packed().iter().filter(|it| !is_it(it)).cloned();
            next.filters = others.chain([PackedFilter::of(&entry)]).collect();
            Ok(())
        })?;
        tracing::info!(snapshot = name, filter, "rolled back");
        Ok(())
    }

    /// Oldest first.
    pub fn snapshots(&self) -> Result<Vec<SnapshotInfo>> {
        let version = self.versions.lock();
        self.journal.check_open()?;
        let manifest = version.manifest();
        if manifest.snapshots.is_empty() {
            return Ok(Vec::new());
        }
        let blocks_of = |filters: &FilterList| {
            BlockSet::of(&version, filters.iter().flat_map(FilterEntry::into_page_maps))
        };
        // Two passes, so that only one snapshot's blocks are in memory at a time.
        let (mut seen, mut shared) = (blocks_of(&manifest.filters)?, BlockSet::default());
        for snapshot in &manifest.snapshots {
            seen.add_noting_repeats(&blocks_of(&snapshot.filters)?, &mut shared);
        }
        let info = |snapshot: &SnapshotEntry| {
            let exclusive = blocks_of(&snapshot.filters)?.count_outside(&shared);
            Ok(SnapshotInfo {
                name: snapshot.name.clone(),
                version: snapshot.version,
                created: system_time(snapshot.created_micros),
                filters: snapshot.filters.len() as u64,
                exclusive_bytes: exclusive * PAGE_BYTES as u64,
            })
        };
        manifest.snapshots.iter().map(info).collect()
    }
}
