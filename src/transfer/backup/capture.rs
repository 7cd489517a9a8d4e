//! One moment of a store, held open so that it can be copied at leisure beside a live writer.

use std::sync::Arc;

use super::destination::Sink;
use super::transfer::{measure, read_file};
use super::version::Chunk;
use crate::engine::{Version, beside_writer};
use crate::error::{Error, Result};
use crate::storage::context::Context;
use crate::storage::log::{Event, Record, Scanner};
use crate::storage::pages::{FileEntry, LogStart, Manifest};

pub(super) struct Capture {
    pub version: Version,
    /// The start of the log, as the destination already holds it.
    pub held: Vec<Chunk>,
    /// The rest of the log and where it ended, if it has any record.
    rest: Option<(Scanner, LogStart)>,
    /// About how long that is.
    pub rest_bytes: u64,
}

impl Capture {
    /// `held` tells which chunks of a manifest's log need not be read again.
    pub fn new(context: &Arc<Context>, held: impl Fn(&Manifest) -> Vec<Chunk>) -> Result<Self> {
        beside_writer(context, |version| {
            version.files().values().try_for_each(|file| file.check_length())?;
            let held = held(version.manifest());
            let start = held.last().map(|chunk| chunk.end).or(version.manifest().log);
            let mut capture = Self { version, held, rest: None, rest_bytes: 0 };
            capture.hold_log(context, start)?;

            // A rollback or a merge changes the manifest under the same log. Frames from after it
            // do not fit the manifest from before.
            let now = Manifest::read(&context.dir)?.map(|(manifest, _)| manifest.serial);
            if now != Some(capture.version.manifest().serial) {
                return Err(Error::overtaken());
            }
            // The writer may not have synced this manifest's name yet, and the backup must not
            // get ahead of what a power cut leaves. Where syncing fails, nothing can be writing.
            let _ = context.dir.sync();
            if let Some(damage) = capture.version.bad_copy() {
                context.repaired(damage.clone());
            }
            Ok(capture)
        })
    }

    /// Finds the log's end, and opens every segment up to there.
    fn hold_log(&mut self, context: &Arc<Context>, start: Option<LogStart>) -> Result<()> {
        let (mut scanner, mut last) = (Scanner::open(context, start)?, None);
        while let Some(event) = scanner.next()? {
            match event {
                Event::Frame { records, .. } if records.is_empty() => {}
                Event::Frame { end, .. } => last = Some(end),
                Event::Gap(damage) => return Err(Error::Corrupt(damage)),
            }
        }
        let replayed = scanner.finish();
        self.rest_bytes = replayed.bytes;
        for damage in replayed.harmless {
            context.repaired(damage);
        }
        if let Some(last) = last {
            self.rest = Some((Scanner::open(context, start)?, last));
        }
        Ok(())
    }

    /// Where the log's last record ends.
    pub fn log_end(&self) -> Option<LogStart> {
        self.rest.as_ref().map(|(_, end)| *end).or(self.held.last().map(|chunk| chunk.end))
    }

    /// Visits the frames that the destination lacks, each with its end.
    pub fn read_log(
        &mut self,
        mut visit: impl FnMut(&[Record], LogStart) -> Result<()>,
    ) -> Result<()> {
        let Some((mut scanner, last)) = self.rest.take() else { return Ok(()) };
        while let Some(event) = scanner.next()? {
            match event {
                Event::Frame { records, .. } if records.is_empty() => {}
                Event::Frame { records, end } => {
                    visit(&records, end)?;
                    if end.place() >= last.place() {
                        return Ok(());
                    }
                }
                Event::Gap(damage) => return Err(Error::Corrupt(damage)),
            }
        }
        Err(Error::Busy(
            "the store's log lost its unsynced end during the backup; try again".into(),
        ))
    }

    /// Gives a page file as it lies on disk, and tells whether that is as it was written.
    pub fn read_pages(&self, entry: FileEntry, sink: Sink) -> Result<bool> {
        let file = self.version.files()[&entry.id].handle()?;
        let found = measure(|sink| read_file(file, entry.bytes(), sink), sink)?;
        Ok(found == (entry.bytes(), entry.crc))
    }

    /// Gives a page file with its damage repaired, and tells its checksum.
    pub fn read_mended(&self, entry: FileEntry, sink: Sink) -> Result<u32> {
        let specs =
            self.version.manifest().page_maps().filter(|spec| spec.uses.contains_key(&entry.id));
        let page_maps: Vec<_> = specs.map(|spec| self.version.page_map(&spec)).collect();
        let file = &self.version.files()[&entry.id];
        Ok(measure(|sink| file.read_mended(&page_maps, sink), sink)?.1)
    }
}
