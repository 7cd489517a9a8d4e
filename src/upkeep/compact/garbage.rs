//! Freeing the pages that nothing uses, by moving the others out of their files.

use std::collections::BTreeSet;

use super::plan::on_disk;
use crate::engine::{BlockSet, Engine, Version};
use crate::error::{Error, Result};
use crate::filter::PAGE_BYTES;

/// Files this small are merged, once there are more than one of each kind.
const SMALL_FILE_BLOCKS: u32 = 256;
/// A new file's header and parity, and the first block of a new log segment.
const OVERHEAD_BYTES: u64 = 4 * PAGE_BYTES as u64;
/// What a writer takes before it does anything: its lock file, and the start of its log.
const START_BYTES: u64 = 3 * PAGE_BYTES as u64;

/// The page files that are worth emptying, the cheapest first.
#[derive(Default)]
pub(super) struct Garbage(Vec<Candidate>);

struct Candidate {
    id: u64,
    needed_bytes: u64,
    freed_bytes: u64,
    /// It is not merely small.
    is_wasteful: bool,
}

impl Garbage {
    /// Files that are at least a tenth garbage, damaged or small.
    pub fn of(version: &Version) -> Result<Self> {
        let blocks = BlockSet::of(version, version.manifest().page_maps())?;
        let is_small = |blocks: u32| blocks < SMALL_FILE_BLOCKS;
        let merge_small =
            version.manifest().files.iter().filter(|f| is_small(f.blocks)).count() > 2;
        let mut files = Vec::new();
        for file in version.files().values().filter(|file| !file.is_past_repair()) {
            let (entry, used) = (file.entry(), blocks.count_in(file.entry().id));
            let is_wasteful = used * 10 < entry.data_blocks() * 9 || file.is_suspect();
            if is_wasteful || (merge_small && is_small(entry.blocks)) {
                let needed_bytes = on_disk(used * PAGE_BYTES as u64);
                let freed_bytes = entry.bytes().saturating_sub(needed_bytes);
                files.push(Candidate { id: entry.id, needed_bytes, freed_bytes, is_wasteful });
            }
        }
        files.sort_by_cached_key(|file| file.needed_bytes);
        files.sort_by_cached_key(|file| u64::from(!file.is_wasteful));
        Ok(Self(files))
    }

    /// To empty them all at once.
    pub fn needed_bytes(&self) -> u64 {
        self.0.iter().map(|file| file.needed_bytes).sum()
    }

    pub fn freed_bytes(&self) -> u64 {
        self.0.iter().map(|file| file.freed_bytes).sum()
    }

    /// As many as there is room for. Fails if that is none, and one is wasteful.
    fn fitting(&self, engine: &Engine, version: &Version) -> Result<BTreeSet<u64>> {
        let context = engine.context();
        let (free_bytes, mut files) = (context.dir.free_bytes()?, BTreeSet::new());
        let mut needed_bytes = OVERHEAD_BYTES + version.manifest_bytes() + context.budget.unsaved();
        if engine.lacks_room() {
            needed_bytes += START_BYTES;
        }
        for file in &self.0 {
            needed_bytes += file.needed_bytes;
            if needed_bytes <= free_bytes {
                files.insert(file.id);
            } else if files.is_empty() && file.is_wasteful {
                return Err(Error::NoSpace { needed_bytes, free_bytes });
            }
        }
        Ok(files)
    }
}

/// Drops the log and the files that nothing uses. Then it empties those that are partly garbage, in
/// rounds if the disk is so full that one must make room for the next.
pub(super) fn free_garbage(engine: &Engine) -> Result<()> {
    let (context, mut version) = (engine.context(), engine.version());
    if engine.lacks_room() {
        Garbage::of(&version)?.fitting(engine, &version)?;
        // With no log to drop and no garbage, there is nothing to fail at.
        let is_tidy = version.manifest().log.is_none();
        return if is_tidy { Ok(()) } else { engine.check_writable() };
    }
    context.dir.check_space(context.budget.unsaved())?;
    version.checkpoint_emptying(&BTreeSet::new())?;
    let mut left: BTreeSet<u64> = version.files().keys().copied().collect();
    loop {
        let mut garbage = Garbage::of(&version)?;
        garbage.0.retain(|file| left.contains(&file.id));
        let files = garbage.fitting(engine, &version)?;
        if !files.is_empty() {
            version.checkpoint_emptying(&files)?;
        }
        if files.is_empty() || files.len() == garbage.0.len() {
            return Ok(());
        }
        left.retain(|id| !files.contains(id));
    }
}
