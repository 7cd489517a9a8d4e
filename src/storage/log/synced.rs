//! How far a run of the log is synced, in a file of its own. A mark inside the log dies with the
//! frames around it, and this one does not.
//!
//! It is only ever behind the log, so a stale, torn or missing one makes no wrong claim.

use std::sync::Arc;

use crate::error::Result;
use crate::storage::context::Context;
use crate::storage::disk::File;
use crate::storage::header::Header;
use crate::storage::pages::LogStart;

const MAGIC: [u8; 8] = *b"EVBLSYNC";

/// A place in one run of the log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub segment: u32,
    pub offset: u32,
}

impl From<LogStart> for Place {
    fn from(LogStart { segment, offset, .. }: LogStart) -> Self {
        Self { segment, offset }
    }
}

pub(super) struct SyncedFile {
    context: Arc<Context>,
    run: u64,
    /// Made when there is first something to say.
    file: Option<File>,
    written: Place,
}

impl SyncedFile {
    pub fn new(context: &Arc<Context>, run: u64) -> Self {
        Self { context: context.clone(), run, file: None, written: Place::default() }
    }

    fn name(run: u64) -> String {
        format!("{run:016x}.synced")
    }

    pub fn run_in_name(name: &str) -> Option<u64> {
        let run = u64::from_str_radix(name.strip_suffix(".synced")?, 16).ok()?;
        (Self::name(run) == name).then_some(run)
    }

    fn header(store: u64, run: u64, place: Place) -> Header {
        Header::new(MAGIC, store, [run, place.segment.into(), place.offset.into(), 0])
    }

    /// Every frame before `place` has been synced.
    pub fn write(&mut self, place: Place) -> Result<()> {
        if place <= self.written {
            return Ok(());
        }
        let (dir, is_new) = (&self.context.dir, self.written == Place::default());
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(dir.create(&Self::name(self.run))?),
        };
        file.write_at(Self::header(self.context.store_id(), self.run, place).bytes(), 0)?;
        file.sync()?;
        if is_new {
            dir.sync()?;
        }
        self.written = place;
        Ok(())
    }

    /// The start of the run, if the file is missing or makes no sense. Read it before the log, which
    /// a live writer extends first.
    pub fn read(context: &Context, run: u64) -> Result<Place> {
        let mut bytes = [0; Header::BYTES];
        if let Some(file) = context.dir.open(&Self::name(run))? {
            file.read_at(&mut bytes, 0)?;
        }
        let Ok(header) = Header::decode(MAGIC, &bytes) else { return Ok(Place::default()) };
        let place = Place { segment: header.fields[1] as u32, offset: header.fields[2] as u32 };
        let is_ours = header.agrees_with(&Self::header(context.store_id(), run, place));
        Ok(if is_ours { place } else { Place::default() })
    }
}
