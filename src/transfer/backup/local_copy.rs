//! Turning a backup's version into a store on the local disk, for a restore or a follower.
//!
//! New files go beside the old ones, verified and synced. One manifest then switches over.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::destination::{Destination, Sink};
use super::transfer::{Transfer, file_sink, measure, read_file};
use super::version::{BackupVersion, Chunk, Object};
use crate::engine::{RESTORING, Version, WriterLock, holds_store};
use crate::error::{Error, Result};
use crate::storage::context::Context;
use crate::storage::disk::Dir;
use crate::storage::log::{Log, run_in_name};
use crate::storage::pages::{LogStart, MANIFESTS, Manifest, Origin, PageFile};

pub(crate) struct LocalCopy {
    context: Arc<Context>,
    /// The page files that are known to be sound, with their checksums.
    verified: HashSet<(u64, u32)>,
    _lock: WriterLock,
}

/// A version whose files are all on the local disk.
pub(crate) struct Prepared {
    pub source: BackupVersion,
    /// To be committed. Its log is the local one.
    pub manifest: Manifest,
    log: Option<Arc<Log>>,
}

impl LocalCopy {
    /// Takes the writer's lock on a directory that is missing, empty or a store.
    pub fn open(context: &Arc<Context>, lock_wait: Duration) -> Result<Self> {
        let dir = &context.dir;
        if !holds_store(dir)? {
            dir.make()?;
        }
        // Before the lock file is touched, so that a newer store is left exactly as it was.
        current(dir)?;
        let lock = WriterLock::take(context, lock_wait)?;
        if !holds_store(dir)? {
            if dir.open(RESTORING)?.is_none() {
                dir.create(RESTORING)?;
            }
            dir.sync()?;
        }
        Ok(Self { context: context.clone(), verified: HashSet::new(), _lock: lock })
    }

    /// Has the page files checked again before their next use, but for those whose id is `trusted`.
    pub fn trust_only(&mut self, trusted: &BTreeSet<u64>) {
        self.verified.retain(|(id, _)| trusted.contains(id));
    }

    /// The directory's manifest, unless it has none that can be read.
    pub fn manifest(&self) -> Result<Option<Manifest>> {
        current(&self.context.dir)
    }

    /// Fetches what the directory lacks of a version. No store that is there changes.
    pub fn prepare(
        &mut self,
        from: &dyn Destination,
        source: BackupVersion,
        transfer: &Transfer,
    ) -> Result<Prepared> {
        let mut lacking = Vec::new();
        for object in &source.pages {
            if !self.holds(object, transfer)? {
                lacking.push(object);
            }
        }
        let all = lacking.iter().copied().chain(source.log.iter().map(|chunk| &chunk.object));
        let needed_bytes = all.map(|object| object.bytes).sum();
        let dir = &self.context.dir;
        dir.check_space(needed_bytes)?;
        transfer.expect(needed_bytes);
        for object in lacking {
            dir.replace(&PageFile::name(object.id), |file| {
                let mut write = file_sink(file);
                object.fetch(from, &mut |bytes| write(bytes).and(transfer.advance(bytes.len())))
            })?;
            self.verified.insert((object.id, object.crc));
        }

        let mut manifest = Manifest { log: None, ..source.manifest.clone() };
        for (file, got) in manifest.files.iter_mut().zip(&source.pages) {
            file.crc = got.crc;
        }
        self.context.set_store_id(manifest.store);
        let mut prepared = Prepared { source, manifest, log: None };
        let chunks = prepared.source.log.clone();
        self.append(&mut prepared, from, &chunks, None, transfer)?;
        Ok(prepared)
    }

    fn holds(&mut self, object: &Object, transfer: &Transfer) -> Result<bool> {
        let key = (object.id, object.crc);
        let Some(file) = self.context.dir.open(&PageFile::name(object.id))? else {
            return Ok(false);
        };
        if file.len()? == object.bytes && !self.verified.contains(&key) {
            let read = |sink: Sink| read_file(&file, object.bytes, sink);
            match measure(read, &mut |_| transfer.advance(0)) {
                Ok((_, crc)) if crc == object.crc => self.verified.insert(key),
                // A file that cannot be read is what a restore is for.
                Ok(_) | Err(Error::Io { .. }) => false,
                Err(error) => return Err(error),
            };
        }
        Ok(file.len()? == object.bytes && self.verified.contains(&key))
    }

    /// Goes on to a later version of the same manifest, by adding to the log that is in use.
    /// Gives the place where the new frames start, if the log had any before.
    pub fn extend(
        &self,
        prepared: &mut Prepared,
        from: &dyn Destination,
        source: BackupVersion,
        transfer: &Transfer,
    ) -> Result<Option<LogStart>> {
        let start = prepared.log.as_ref().and_then(|log| log.position());
        let after = prepared.source.log.last().map(|chunk| chunk.end);
        let known = source
            .log
            .partition_point(|chunk| Some(chunk.end.place()) <= after.map(LogStart::place));
        self.append(prepared, from, &source.log[known..], after, transfer)?;
        prepared.source = source;
        Ok(start)
    }

    fn append(
        &self,
        prepared: &mut Prepared,
        from: &dyn Destination,
        chunks: &[Chunk],
        after: Option<LogStart>,
        transfer: &Transfer,
    ) -> Result<()> {
        for chunk in chunks {
            let frames = chunk.fetch(from, after, transfer)?;
            let log = match &mut prepared.log {
                Some(log) => log,
                none => {
                    let (log, start) = Log::start(&self.context)?;
                    prepared.manifest.log = Some(start);
                    none.insert(log)
                }
            };
            log.append(&frames);
            log.flush()?;
        }
        // Without a mark, damage to the last frames would pass for a torn tail.
        let Some(log) = &prepared.log else { return Ok(()) };
        log.note_end();
        log.mark()
    }

    /// Makes the prepared version the store, and deletes what was there.
    pub fn commit(&self, prepared: &mut Prepared, branch: u64) -> Result<()> {
        let (dir, next, old) = (&self.context.dir, &mut prepared.manifest, self.manifest()?);
        next.serial = next.serial.max(old.as_ref().map_or(0, |old| old.serial)) + 1;
        next.origin = Some(Origin { branch, serial: next.serial, source: prepared.source.stamp });
        if old.as_ref().is_none_or(|old| old.store != next.store) {
            // The two copies must never be of different stores, so the old store keeps only one.
            old.map(|old| old.write(dir)).transpose()?;
            dir.remove(MANIFESTS[1])?;
        }
        dir.sync()?;
        next.write(dir)?;
        // The store is committed, and its next writer sweeps too.
        Version::open(&self.context).iter_mut().for_each(Version::sweep);
        Ok(())
    }

    /// Deletes page files and log segments, whole or unfinished, unless `keep` wants the name.
    pub fn discard(&self, keep: impl Fn(&str) -> bool) -> Result<()> {
        let dir = &self.context.dir;
        for name in dir.list()?.unwrap_or_default() {
            let is_data = PageFile::id_in(Dir::unfinished(&name).unwrap_or(&name)).is_some()
                || run_in_name(&name).is_some();
            if is_data && !keep(&name) {
                dir.remove(&name)?;
            }
        }
        dir.sync()
    }
}

impl Prepared {
    /// Whether `next` is this version with no less of the same log.
    pub fn leads_to(&self, next: &BackupVersion) -> bool {
        let end = |version: &BackupVersion| version.log.last().map(|chunk| chunk.end.place());
        self.source.manifest == next.manifest && end(&self.source) <= end(next)
    }
}

fn current(dir: &Dir) -> Result<Option<Manifest>> {
    match Manifest::read(dir) {
        Err(Error::Corrupt(_)) => Ok(None),
        read => Ok(read?.map(|(manifest, _)| manifest)),
    }
}
