//! How far a run of the log is synced, in a file of its own. A mark inside the log dies with the
//! frames around it, and this one does not.
//!
//! It is only ever behind the log, so a stale, torn or missing one makes no wrong claim.

use std::sync::Arc;

use crate::error::Result;
use crate::storage::context::Context;
use crate::storage::disk::File;
use crate::storage::header::Header;
use crate::storage::pages::LogPlace;

const MAGIC: [u8; 8] = *b"EVBLSYNC";

pub(super) struct SyncedFile {
    context: Arc<Context>,
    run: u64,
    /// Made when there is first something to say.
    file: Option<File>,
    written: LogPlace,
}

impl SyncedFile {
    pub fn new(context: &Arc<Context>, run: u64) -> Self {
        Self { context: context.clone(), run, file: None, written: LogPlace::default() }
    }

    fn name(run: u64) -> String {
        format!("{run:016x}.synced")
    }

    pub fn run_in_name(name: &str) -> Option<u64> {
        let run = u64::from_str_radix(name.strip_suffix(".synced")?, 16).ok()?;
        (Self::name(run) == name).then_some(run)
    }

    fn header(store: u64, run: u64, [segment, offset]: LogPlace) -> Header {
        Header::new(MAGIC, store, [run, segment.into(), offset.into(), 0])
    }

    /// Every frame before `place` has been synced.
    pub fn write(&mut self, place: LogPlace) -> Result<()> {
        if place <= self.written {
            return Ok(());
        }
        let (dir, is_new) = (&self.context.dir, self.written == LogPlace::default());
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
    pub fn read(context: &Context, run: u64) -> Result<LogPlace> {
        if let Some(file) = context.dir.open(&Self::name(run))?
            && let Ok(header) = Header::read(MAGIC, &file)?
        {
            let place = [header.fields[1] as u32, header.fields[2] as u32];
            if header.agrees_with(&Self::header(context.store_id(), run, place)) {
                return Ok(place);
            }
        }
        Ok(LogPlace::default())
    }
}
