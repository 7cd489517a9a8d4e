//! The version on disk, and committing the next one.
//!
//! The order is what makes it safe: page files are synced, then their names, then one manifest,
//! then the other. Only after that is anything deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use crate::engine::live::{FrozenFilter, Outputs};
use crate::error::{Damage, Error, Result};
use crate::filter::PAGE_BYTES;
use crate::storage::context::Context;
use crate::storage::disk::Dir;
use crate::storage::log::{SegmentId, run_in_name};
use crate::storage::pages::{
    Cursors, FileKind, Files, LogStart, MANIFESTS, Manifest, PackedFilter, PageFile, PageMap,
    PageMapEditor, PageMapSpec, PageWriter, files_by_id,
};

/// Says that a restore began where no store was, so that files without a manifest are no damage.
pub(crate) const RESTORING: &str = "RESTORING";
/// With less space than this, a write to the log may be the one that fails.
const LOW_BYTES: u64 = 16 << 20;
/// Covers the headers and parity of small new files.
const SPARE_BYTES: u64 = 64 << 10;
/// The two copies then cost a quarter of what they free.
const GARBAGE_PER_MANIFEST_BYTE: u64 = 8;

pub(crate) struct Version {
    context: Arc<Context>,
    manifest: Manifest,
    files: Files,
    /// What is wrong with the copy of the manifest that was not used.
    bad_copy: Option<Damage>,
    /// Files that the last save emptied of the pages of unopened filters. One that was opened meanwhile
    /// still points there, so they stay until the next save.
    pinned: BTreeSet<u64>,
}

/// Where a new manifest may go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    /// Beside both copies of the last, so that there are always two.
    Beside,
    /// On a full disk, in the space of the second copy.
    Tight,
}

impl Version {
    /// Writes the first manifest of a new store.
    pub fn create(context: &Context) -> Result<()> {
        let (store, epoch) = (context.new_id()?, context.new_id()?);
        Manifest { store, epoch, ..Manifest::default() }.write(&context.dir)
    }

    /// Reads the manifest and opens its files, missing or not.
    pub fn open(context: &Arc<Context>) -> Result<Self> {
        let (manifest, bad_copy) = Manifest::read(&context.dir)?.ok_or_else(|| {
            Error::corrupt(context.dir.join(MANIFESTS[0]), 0, "both manifests are missing")
        })?;
        context.set_store_id(manifest.store);
        let open = manifest.files.iter().map(|entry| PageFile::open(context, *entry));
        let files = files_by_id(open.collect::<Result<Vec<_>>>()?);
        Ok(Self { context: context.clone(), manifest, files, bad_copy, pinned: BTreeSet::new() })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    pub fn bad_copy(&self) -> Option<&Damage> {
        self.bad_copy.as_ref()
    }

    /// Makes the next version one that may lack keys which this one had.
    pub fn start_epoch(&mut self) -> Result<()> {
        self.manifest.epoch = self.context.new_id()?;
        Ok(())
    }

    pub(in crate::engine) fn close_files(&mut self) {
        self.files.clear();
    }

    pub fn page_map(&self, spec: &PageMapSpec) -> Arc<PageMap> {
        PageMap::open(&self.context, spec.clone(), &self.files)
    }

    /// The space that the page files and manifests take.
    pub fn bytes(&self) -> u64 {
        let manifests = MANIFESTS.len() as u64 * self.manifest_bytes();
        manifests + self.manifest.files.iter().map(|file| file.bytes()).sum::<u64>()
    }

    /// The space that one copy takes.
    pub fn manifest_bytes(&self) -> u64 {
        self.manifest.file_bytes().unwrap_or(0).next_multiple_of(PAGE_BYTES as u64)
    }

    /// Whether so much garbage is worth a new version, which lists every filter again. The cost of
    /// ending one filter then does not grow with their number.
    pub fn pays_to_free(&self, bytes: u64) -> bool {
        let manifest = self.manifest_bytes();
        manifest <= self.context.env.tuning.small_manifest_bytes
            || bytes >= GARBAGE_PER_MANIFEST_BYTE * manifest
            || disk_is_low(&self.context)
    }

    /// The files whose pages the next checkpoint should move: those that are damaged or mostly
    /// garbage, and the smaller half when there are too many. They take at most half the free space,
    /// since a checkpoint that fails stops writes.
    pub fn files_to_empty(&self) -> BTreeSet<u64> {
        // A block that snapshots share counts once for each, which only delays a move.
        let mut used = BTreeMap::<u64, u64>::new();
        for (file, blocks) in self.manifest.uses() {
            *used.entry(file).or_default() += blocks;
        }
        let mut movable: Vec<_> = self.files.values().filter(|f| !f.is_past_repair()).collect();
        movable.sort_by_cached_key(|file| u64::from(file.entry().blocks));
        let smallest = if self.has_too_many_files() { self.files.len() / 2 + 1 } else { 0 };
        let chosen = movable.into_iter().enumerate().filter(|(rank, file)| {
            let entry = file.entry();
            let sparse = used.get(&entry.id).is_none_or(|used| used * 2 < entry.data_blocks());
            *rank < smallest || sparse || file.is_suspect()
        });
        let mut chosen: Vec<_> = chosen.map(|(_, file)| file.entry()).collect();
        if !chosen.is_empty() {
            let free = self.context.dir.free_bytes().unwrap_or(u64::MAX);
            let own = self.context.budget.unsaved() + self.manifest_bytes() + SPARE_BYTES;
            let mut room = free.saturating_sub(own) / 2;
            chosen.retain(|file| {
                let blocks = used.get(&file.id).map_or(0, |&used| used.min(file.blocks.into()));
                let left = room.checked_sub(blocks * PAGE_BYTES as u64);
                room = left.unwrap_or(room);
                left.is_some()
            });
        }
        chosen.iter().map(|file| file.id).collect()
    }

    /// Like [`Version::files_to_empty`], for a save that should be quick: none, unless there are
    /// too many.
    pub fn excess_files(&self) -> BTreeSet<u64> {
        if self.has_too_many_files() { self.files_to_empty() } else { BTreeSet::new() }
    }

    fn has_too_many_files(&self) -> bool {
        self.files.len() > self.context.env.tuning.page_files_max
    }

    /// Fails if the store is no longer ours, or another writer has committed at this path, which a
    /// file system whose locks do not reach other machines allows.
    pub fn check_in_place(&self) -> Result<()> {
        let (dir, ours) = (&self.context.dir, &self.manifest);
        dir.check_held()?;
        let highest = self.context.highest_serial(ours.serial);
        let is_foreign = |(store, serial)| store != ours.store || serial > highest;
        if !Manifest::peek(dir)?.is_some_and(|header| is_foreign((header.store, header.fields[0])))
        {
            return Ok(());
        }
        // The header may be that of a later copy that was passed over for damage.
        match Manifest::read(dir) {
            Ok(Some((found, _))) if is_foreign((found.store, found.serial)) => {
                Err(Error::Conflict(format!(
                    "another writer has taken over {}, or its files were replaced; \
                     close the store, and open it again",
                    dir.path().display()
                )))
            }
            Ok(_) | Err(Error::Corrupt(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Tells whether someone has deleted a file that the store needs, of which `log_end` is the last.
    /// The next checkpoint then makes that good, from memory and from the files that are open.
    pub(in crate::engine) fn note_deleted_files(&self, log_end: Option<LogStart>) -> Result<bool> {
        let dir = &self.context.dir;
        let names = dir.list()?.unwrap_or_default();
        // The rest of the directory may be on its way out too.
        dir.check_held()?;
        let is_gone = |name: &String| names.binary_search(name).is_err();
        let mut gone: Vec<String> = MANIFESTS.map(String::from).into();
        if let Some(LogStart { run, segment, .. }) = self.manifest.log {
            let last = log_end.map_or(segment, |end| end.segment);
            gone.extend((segment..=last).map(|number| SegmentId { run, number }.name()));
        }
        gone.retain(is_gone);
        let movable = self.files.values().filter(|file| !file.is_past_repair());
        for file in movable.filter(|file| is_gone(&file.entry().name())) {
            file.suspect();
            gone.push(file.entry().name());
        }
        for name in &gone {
            let problem = "the file was deleted while in use, and is written anew";
            self.context.repaired(Damage::new(dir.join(name), 0, problem));
        }
        Ok(!gone.is_empty())
    }

    pub(in crate::engine) fn has_pinned_files(&self) -> bool {
        !self.pinned.is_empty()
    }

    pub fn has_healed_file(&self) -> bool {
        self.files.values().any(|file| file.is_suspect() && !file.is_past_repair())
    }

    /// New page files, which also take in the pages of the `emptying` ones.
    pub fn outputs(&self, emptying: &BTreeSet<u64>) -> Outputs {
        let shared = !self.manifest.snapshots.is_empty();
        let writer = |kind| PageWriter::new(&self.context, kind).emptying(emptying.clone(), shared);
        Outputs { bits: writer(FileKind::Bits), digests: writer(FileKind::Digests) }
    }

    /// Stores frozen filters and unopened ones as the next version, whose log starts at `log`. The
    /// frozen ones must be thawed before they are frozen again.
    pub fn save(
        &mut self,
        frozen: &mut [FrozenFilter],
        mut filters: Vec<PackedFilter>,
        cursors: Cursors,
        log: Option<LogStart>,
        emptying: &BTreeSet<u64>,
        fit: Fit,
    ) -> Result<()> {
        let mut out = self.outputs(emptying);
        for filter in frozen.iter_mut() {
            filter.save(&mut out)?;
        }
        let is_emptied = |(file, _): &(u64, u64)| emptying.contains(file);
        // Without a log, no filter is written to again before another save.
        let places = filters.iter().flat_map(PackedFilter::uses).filter(is_emptied);
        let pinned = places.filter(|_| log.is_some()).map(|(file, _)| file).collect();

        let mut moved = foldhash::HashMap::<usize, PackedFilter>::default();
        let mut move_pages = |filter: &PackedFilter| {
            if !filter.uses().any(|place| is_emptied(&place)) {
                return Ok(filter.clone());
            }
            if let Some(shared) = moved.get(&filter.address()) {
                return Ok(shared.clone());
            }
            let mut entry = filter.unpack();
            for (kind, spec) in entry.page_maps_mut() {
                let out = out.of(kind);
                *spec = PageMapEditor::new(&self.page_map(spec), out).finish(out)?.spec.clone();
            }
            Ok(moved.entry(filter.address()).or_insert(PackedFilter::of(&entry)).clone())
        };
        // By id, so that their pages are read in the order that they were written.
        filters.sort_by_cached_key(PackedFilter::id);
        let mut filters: Vec<_> = filters.iter().map(&mut move_pages).collect::<Result<_>>()?;
        let mut snapshots = self.manifest.snapshots.clone();
        for snapshot in snapshots.iter_mut().filter(|_| !emptying.is_empty()) {
            let list = snapshot.filters.packed().iter().map(&mut move_pages);
            snapshot.filters = list.collect::<Result<_>>()?;
        }
        let mut files = out.finish()?;
        for filter in frozen {
            filter.entry().check_storable()?;
            files.extend(files_by_id(filter.files().cloned()));
            // One that has not changed goes on sharing its memory with the snapshots.
            let new = PackedFilter::of(filter.entry());
            let same = self.manifest.filters.get(filter.id()).filter(|old| **old == new);
            filters.push(same.cloned().unwrap_or(new));
        }
        let (filters, old) = (filters.into_iter().collect(), &self.manifest);
        let manifest = Manifest { log, files: vec![], filters, cursors, snapshots, ..*old };
        self.commit_pinning(manifest, files, pinned, fit)
    }

    /// Makes `next`, an edit of this manifest, the version on disk. `new_files` are the finished
    /// files that it adds.
    pub fn commit(&mut self, next: Manifest, new_files: Files, fit: Fit) -> Result<()> {
        self.commit_pinning(next, new_files, self.pinned.clone(), fit)
    }

    fn commit_pinning(
        &mut self,
        mut next: Manifest,
        mut files: Files,
        pinned: BTreeSet<u64>,
        fit: Fit,
    ) -> Result<()> {
        self.check_in_place()?;
        files.extend(self.files.clone());
        let mut used = pinned.clone();
        used.extend(next.uses().map(|(file, _)| file));
        files.retain(|id, _| used.contains(id));
        next.files = files.values().map(|file| file.entry()).collect();

        let old = &self.manifest;
        let changed = (&next.filters, &next.cursors, &next.snapshots, next.epoch)
            != (&old.filters, &old.cursors, &old.snapshots, old.epoch);
        next.serial = self.context.next_serial(old.serial);
        next.version = next.version.max(old.version + u64::from(changed));
        if files.keys().any(|id| !self.files.contains_key(id)) {
            self.context.dir.sync()?;
        }
        let (dir, [first, second]) = (&self.context.dir, MANIFESTS);
        // As on a full disk, the store must go on opening, so that something can be dropped.
        next.file_bytes().map_err(|too_long| {
            Error::io(
                "write",
                dir.join(first),
                io::Error::new(io::ErrorKind::QuotaExceeded, too_long),
            )
        })?;
        let write_first = || {
            next.write_copy(dir, first, || {
                for file in files.values() {
                    file.keep();
                }
            })
        };
        let lacks_second = match write_first() {
            Err(error) if fit == Fit::Tight && error.is_full_disk() && next.make_room(dir)? => {
                write_first().map(|()| true)?
            }
            written => {
                written.and_then(|()| next.write_copy(dir, second, || ())).map(|()| false)?
            }
        };

        (self.manifest, self.bad_copy, self.pinned) = (next, None, pinned);
        let old_files = std::mem::replace(&mut self.files, files);
        self.delete_garbage(&|id| old_files.contains_key(&id));
        // The first copy has made it the version, whatever has become of the space meanwhile. The next
        // tick, reopening or close makes up for a missing second.
        if lacks_second
            && let Err(error) = self.manifest.write_copy(&self.context.dir, second, || ())
        {
            tracing::warn!(%error, "the manifest has only one copy until the next is stored");
        }
        Ok(())
    }

    /// Deletes the first segment of a run that could not begin, unless a manifest came to name it.
    pub(in crate::engine) fn discard_run(&self, start: LogStart) {
        let dir = &self.context.dir;
        if matches!(Manifest::read(dir), Ok(Some((found, _))) if found.log != Some(start)) {
            let _ = dir.remove(&SegmentId { run: start.run, number: start.segment }.name());
        }
    }

    /// Deletes all that earlier writers left behind. No page file may be in the making.
    pub fn sweep(&mut self) {
        self.delete_garbage(&|_| true);
    }

    /// Whether a sweep would delete anything.
    pub(in crate::engine) fn has_garbage(&self) -> bool {
        !self.garbage(&|_| true).is_empty()
    }

    /// Whatever cannot be deleted now is swept at the next open.
    fn delete_garbage(&self, may_delete: &dyn Fn(u64) -> bool) {
        for name in self.garbage(may_delete) {
            self.context.dir.remove(&name).unwrap_or_else(warn_undeleted);
        }
    }

    fn garbage(&self, may_delete: &dyn Fn(u64) -> bool) -> Vec<String> {
        let is_replayed = |id: SegmentId| {
            self.manifest.log.is_some_and(|start| id.run == start.run && id.number >= start.segment)
        };
        let is_garbage = |name: &String| {
            PageFile::id_in(name).is_some_and(|id| !self.files.contains_key(&id) && may_delete(id))
                || SegmentId::in_name(name).is_some_and(|id| !is_replayed(id))
                || run_in_name(name)
                    .is_some_and(|run| self.manifest.log.is_none_or(|start| start.run != run))
                || Dir::unfinished(name).is_some_and(|name| MANIFESTS.contains(&name))
                || Dir::unfinished(name).and_then(PageFile::id_in).is_some()
                || name == RESTORING
        };
        let names = self.context.dir.list().map_err(warn_undeleted).ok().flatten();
        names.into_iter().flatten().filter(is_garbage).collect()
    }
}

fn warn_undeleted(error: Error) {
    tracing::warn!(%error, "could not delete an old file");
}

pub(in crate::engine) fn disk_is_low(context: &Context) -> bool {
    context.dir.free_bytes().is_ok_and(|free| free < LOW_BYTES)
}
