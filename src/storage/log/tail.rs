//! The end of the log, where frames are written. One thread has it at a time.

use std::sync::Arc;

use super::frame::{FrameHeader, Seal};
use super::segment::FIRST_OFFSET;
use super::{Frames, Record, SegmentId};
use crate::error::Result;
use crate::storage::context::Context;
use crate::storage::disk::File;
use crate::storage::pages::LogStart;

/// Kept free in each segment, for the frame that names the next.
const LAST_FRAME_BYTES: u32 = 32;
/// A sync is cheaper when the file system has no blocks to allocate, but zeroing space ahead
/// writes it twice. That pays only for commits up to this size.
const SMALL_COMMIT_BYTES: usize = 16 << 10;
static ZEROS: [u8; 256 << 10] = [0; _];

pub(super) struct Tail {
    context: Arc<Context>,
    id: SegmentId,
    file: File,
    seal: Seal,
    bytes: u32,
    offset: u32,
    synced: u32,
    zeroed: u32,
}

impl Tail {
    /// Makes an empty segment, durably.
    pub fn create(
        context: &Arc<Context>,
        id: SegmentId,
        bytes: u32,
        predecessor_end: u32,
    ) -> Result<Self> {
        let file = context.dir.create(&id.name())?;
        let header = id.header(context.store_id(), bytes, predecessor_end);
        let begun = file.set_len(bytes.into()).and_then(|()| file.write_at(header.bytes(), 0));
        if let Err(error) = begun {
            // On a full disk this is tried again and again.
            let _ = context.dir.remove(&id.name());
            return Err(error);
        }
        file.sync()?;
        context.dir.sync()?;
        let (seal, offset) = (Seal::new(context.store_id(), id), FIRST_OFFSET);
        Ok(Self {
            context: context.clone(),
            id,
            file,
            seal,
            bytes,
            offset,
            synced: offset,
            zeroed: 0,
        })
    }

    pub fn position(&self) -> LogStart {
        let SegmentId { run, number } = self.id;
        LogStart { run, segment: number, segment_bytes: self.bytes, offset: self.offset }
    }

    /// Seals and writes whole frames, going on to new segments as each fills.
    pub fn write(&mut self, mut frames: &mut [u8]) -> Result<()> {
        while !frames.is_empty() {
            let room = (self.bytes - self.offset).saturating_sub(LAST_FRAME_BYTES) as usize;
            let mut taken = 0;
            while taken < frames.len() {
                let end = taken + FrameHeader::at(&frames[taken..]).frame_bytes() as usize;
                if end > room {
                    break;
                }
                self.seal.apply(&mut frames[taken..end], self.offset + taken as u32, self.synced);
                taken = end;
            }
            let (now, later) = frames.split_at_mut(taken);
            self.put(now)?;
            if !later.is_empty() {
                self.roll(FrameHeader::at(later).frame_bytes())?;
            }
            frames = later;
        }
        Ok(())
    }

    fn put(&mut self, sealed: &[u8]) -> Result<()> {
        if sealed.is_empty() {
            return Ok(());
        }
        self.file.write_at(sealed, self.offset.into())?;
        self.offset += sealed.len() as u32;
        if sealed.len() <= SMALL_COMMIT_BYTES && self.offset > self.zeroed {
            // In step with what the segment holds, so that a quiet store stays small.
            let ahead = (self.offset as usize).next_multiple_of(4096).min(ZEROS.len());
            let zeros = &ZEROS[..ahead.min((self.bytes - self.offset) as usize)];
            self.file.write_at(zeros, self.offset.into())?;
            self.zeroed = self.offset + zeros.len() as u32;
        }
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        if self.synced < self.offset {
            self.file.sync()?;
            self.synced = self.offset;
        }
        Ok(())
    }

    /// Ends this segment, and goes on in a new one with room for a frame of `frame_bytes`.
    pub fn roll(&mut self, frame_bytes: u32) -> Result<()> {
        self.sync()?;
        let tuning = self.context.env.tuning;
        let needed = frame_bytes + FIRST_OFFSET + LAST_FRAME_BYTES;
        let wanted = self.offset.max(needed).saturating_mul(4);
        let bytes = wanted.clamp(tuning.segment_bytes_min, tuning.segment_bytes_max).max(needed);
        let next = Self::create(&self.context, self.id.next(), bytes, self.offset)?;

        let mut last = Frames::default();
        last.push(&[Record::NextSegment { bytes }]);
        self.seal.apply(last.bytes_mut(), self.offset, self.synced);
        self.file.write_at(last.bytes_mut(), self.offset.into())?;
        self.file.sync()?;
        *self = next;
        Ok(())
    }
}
