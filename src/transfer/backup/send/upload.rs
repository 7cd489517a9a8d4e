//! Putting the objects of one version, but for those that the destination has.

use crate::error::{Error, Result};
use crate::storage::context::Context;
use crate::storage::pages::{FileEntry, LogStart, Manifest};
use crate::transfer::backup::Transfer;
use crate::transfer::backup::capture::Capture;
use crate::transfer::backup::chunks::push_frame;
use crate::transfer::backup::destination::{Destination, Listing, Sink};
use crate::transfer::backup::version::{BackupVersion, Chunk, Kind, Object};

/// A chunk ends with the frame that takes it past this, or past a share of the memory limit.
const CHUNK_BYTES: u64 = 8 << 20;
/// So many short chunks at the log's end are sent again as one, to bound a version's objects.
const SHORT_CHUNKS_MAX: usize = 32;

pub(super) struct Upload<'a> {
    context: &'a Context,
    to: &'a dyn Destination,
    listing: &'a Listing,
    number: u64,
    transfer: &'a Transfer,
    base: Option<Base<'a>>,
    pub copied_bytes: u64,
}

/// The version before, without the objects that have gone bad.
struct Base<'a> {
    was: &'a Manifest,
    pages: Vec<Option<Object>>,
    log: Vec<Chunk>,
}

impl<'a> Upload<'a> {
    pub fn new(
        context: &'a Context,
        to: &'a dyn Destination,
        listing: &'a Listing,
        number: u64,
        transfer: &'a Transfer,
    ) -> Self {
        Self { context, to, listing, number, transfer, base: None, copied_bytes: 0 }
    }

    pub fn build_on(&mut self, base: &'a BackupVersion, verify: bool) -> Result<()> {
        self.transfer.expect(if verify { base.bytes() } else { 0 });
        let (mut pages, mut log) = (Vec::new(), Vec::new());
        for object in &base.pages {
            pages.push(self.is_sound(object, verify)?.then_some(*object));
        }
        for chunk in &base.log {
            if !self.is_sound(&chunk.object, verify)? {
                break;
            }
            log.push(*chunk);
        }
        self.base = Some(Base { was: &base.manifest, pages, log });
        Ok(())
    }

    fn is_listed(&self, object: &Object) -> bool {
        self.listing.get(&object.name()) == Some(&object.bytes)
    }

    fn is_sound(&self, object: &Object, verify: bool) -> Result<bool> {
        if !verify && self.is_listed(object) {
            return Ok(true);
        }
        match object.fetch(self.to, &mut |bytes| self.transfer.advance(bytes.len())) {
            Err(Error::BackupDamaged(damage)) => self.context.repaired(damage),
            fetched => return fetched.map(|()| true),
        }
        Ok(false)
    }

    fn chunk_bytes(&self) -> u64 {
        self.context.budget.parts(1).map_or(CHUNK_BYTES, |share| (share / 2).min(CHUNK_BYTES))
    }

    /// The chunks that this manifest's log starts with.
    pub fn held_log(&self, manifest: &Manifest) -> Vec<Chunk> {
        let same_log = |was: &Manifest| (was.epoch, was.log) == (manifest.epoch, manifest.log);
        let Some(Base { log, .. }) = self.base.as_ref().filter(|base| same_log(base.was)) else {
            return Vec::new();
        };
        let is_short = |chunk: &&Chunk| chunk.object.bytes < self.chunk_bytes() / 8;
        let short = log.iter().rev().take_while(is_short).count();
        log[..log.len() - if short < SHORT_CHUNKS_MAX { 0 } else { short }].to_vec()
    }

    fn held_pages(&self, manifest: &Manifest, entry: FileEntry) -> Option<Object> {
        let in_base = self.base.as_ref().and_then(|Base { was, pages, .. }| {
            let object = pages[was.files.iter().position(|file| *file == entry)?]?;
            // Mending may have passed over a block that another history still uses.
            (object.crc == entry.crc || was.branch() == manifest.branch()).then_some(object)
        });
        // An attempt that was cut short may have got this far.
        in_base.or(Some(self.pages_object(entry)).filter(|object| self.is_listed(object)))
    }

    fn pages_object(&self, entry: FileEntry) -> Object {
        let FileEntry { id, crc, .. } = entry;
        Object { kind: Kind::Pages, number: self.number, id, bytes: entry.bytes(), crc }
    }

    /// Gives the version's page files and log, all of which the destination then has.
    pub fn copy(&mut self, capture: &mut Capture) -> Result<(Vec<Object>, Vec<Chunk>)> {
        let manifest = capture.version.manifest();
        let files = manifest.files.iter().map(|&entry| (entry, self.held_pages(manifest, entry)));
        let files: Vec<_> = files.collect();
        let lacking = files.iter().filter(|(_, held)| held.is_none());
        self.transfer.expect(lacking.map(|(e, _)| e.bytes()).sum::<u64>() + capture.rest_bytes);

        let put =
            |(entry, held): (_, Option<_>)| held.map_or_else(|| self.put_pages(capture, entry), Ok);
        let pages = files.into_iter().map(put).collect::<Result<_>>()?;

        let (mut log, mut frames, mut last) = (capture.held.clone(), Vec::new(), None);
        capture.read_log(|records, end| {
            push_frame(&mut frames, records, end);
            last = Some(end).filter(|_| (frames.len() as u64) < self.chunk_bytes());
            if last.is_none() {
                log.push(self.put_chunk(&std::mem::take(&mut frames), end)?);
            }
            Ok(())
        })?;
        log.extend(last.map(|end| self.put_chunk(&frames, end)).transpose()?);
        Ok((pages, log))
    }

    /// Named by its contents, so that attempts that fail again and again do not pile chunks up.
    fn put_chunk(&mut self, frames: &[u8], end: LogStart) -> Result<Chunk> {
        let (id, crc) = (xxhash_rust::xxh3::xxh3_64(frames), crc32fast::hash(frames));
        let object =
            Object { kind: Kind::Frames, number: self.number, id, bytes: frames.len() as u64, crc };
        self.put(&object, |sink| sink(frames))?;
        Ok(Chunk { object, end })
    }

    fn put_pages(&mut self, capture: &Capture, entry: FileEntry) -> Result<Object> {
        let file = &capture.version.files()[&entry.id];
        let damage = file.damage(0, "the file fails its checksum");
        let whole = |whole: bool| whole.then_some(()).ok_or(Error::Corrupt(damage.clone()));
        let object = self.pages_object(entry);
        match self.put(&object, |sink| whole(capture.read_pages(entry, sink)?)) {
            Err(Error::Corrupt(_)) => {}
            put => return put.map(|()| object),
        }
        // The checksum is in the name, so it must be known first.
        let crc = capture.read_mended(entry, &mut |_| self.transfer.advance(0))?;
        let object = Object { crc, ..object };
        self.put(&object, |sink| whole(capture.read_mended(entry, sink)? == crc))?;
        if self.context.repairs.list().iter().all(|repair| repair.file != damage.file) {
            self.context.repaired(damage);
        }
        Ok(object)
    }

    fn put(&mut self, object: &Object, read: impl Fn(Sink) -> Result<()>) -> Result<()> {
        self.to.put(&object.name(), object.bytes, &mut |sink| {
            read(&mut |bytes| sink(bytes).and_then(|()| self.transfer.advance(bytes.len())))
        })?;
        self.copied_bytes += object.bytes;
        Ok(())
    }
}
