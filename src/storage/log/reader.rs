//! Finding the frames in one segment.

use super::SegmentId;
use super::frame::{FrameHeader, Seal};
use super::segment::MAGIC;
use crate::error::Result;
use crate::storage::disk::File;
use crate::storage::header::{Header, Unreadable};

const WINDOW_BYTES: u32 = 256 << 10;

pub(super) struct SegmentReader {
    pub id: SegmentId,
    pub file: File,
    /// The file's length, which bounds every frame's.
    pub len: u32,
    store: u64,
    seal: Seal,
    /// Words, so that the digests in a frame can be used where they lie.
    window: Vec<u64>,
    window_offset: u32,
}

/// What lies in a segment past a bad frame.
#[derive(Debug, Default)]
pub(super) struct Beyond {
    /// The first good frame.
    pub next_frame: Option<u32>,
    /// A later frame says that the bad one had been synced.
    pub vouched: bool,
    pub only_zeros: bool,
}

impl SegmentReader {
    pub fn new(store: u64, id: SegmentId, file: File) -> Result<Self> {
        let (len, seal) = (file.len()?.min(u32::MAX.into()) as u32, Seal::new(store, id));
        Ok(Self { id, file, len, store, seal, window: Vec::new(), window_offset: 0 })
    }

    /// The segment's length as it was made, and where its predecessor's last frame starts.
    pub fn header(&mut self) -> Result<Result<(u32, u32), Unreadable>> {
        Ok(Header::read(MAGIC, &self.file)?.and_then(|header| {
            let (bytes, predecessor_end) = (header.fields[2] as u32, header.fields[3] as u32);
            header
                .agrees_with(&self.id.header(self.store, bytes, predecessor_end))
                .then_some((bytes, predecessor_end))
                .ok_or(Unreadable::Damaged("the header belongs to another segment"))
        }))
    }

    /// Makes the next read come from the file.
    pub fn forget(&mut self) {
        self.window = Vec::new();
    }

    /// At least `bytes` from `offset` on, or `None` if the file ends before that.
    fn load(&mut self, offset: u32, bytes: u32) -> Result<Option<&[u8]>> {
        let Some(end) = offset.checked_add(bytes).filter(|&end| end <= self.len) else {
            return Ok(None);
        };
        let window_end = self.window_offset as usize + self.window.len() * 8;
        if offset < self.window_offset || end as usize > window_end {
            let wanted = bytes.max(WINDOW_BYTES).min(self.len - offset);
            self.window.resize(wanted as usize / 8, 0);
            self.window_offset = offset;
            let buffer = bytemuck::cast_slice_mut(&mut self.window);
            let read = self.file.read_at(buffer, offset.into())?;
            buffer[read..].fill(0);
        }
        Ok(Some(self.loaded(offset)))
    }

    fn loaded(&self, offset: u32) -> &[u8] {
        &bytemuck::cast_slice(&self.window)[(offset - self.window_offset) as usize..]
    }

    /// The header of the frame at `offset`, if the whole frame is good.
    pub fn frame(&mut self, offset: u32) -> Result<Option<FrameHeader>> {
        let Some(bytes) = self.load(offset, FrameHeader::BYTES)? else { return Ok(None) };
        let header = FrameHeader::at(bytes);
        if !self.seal.holds_header(header, offset)
            || self.load(offset, header.frame_bytes())?.is_none()
        {
            return Ok(None);
        }
        Ok(self.seal.holds_body(header, self.body(offset, header)).then_some(header))
    }

    /// The body of the frame that [`SegmentReader::frame`] has just found.
    pub fn body(&self, offset: u32, header: FrameHeader) -> &[u8] {
        &self.loaded(offset)[FrameHeader::BYTES as usize..header.frame_bytes() as usize]
    }

    /// Looks on from a bad frame, until a good one vouches for it or the segment ends.
    pub fn look_past(&mut self, bad: u32) -> Result<Beyond> {
        let mut beyond = Beyond { only_zeros: true, ..Beyond::default() };
        let mut offset = bad;
        while let Some(bytes) = self.load(offset, FrameHeader::BYTES)? {
            // A frame's first word may be zero by chance, but its second holds a mark.
            let zeros = bytes.chunks_exact(8).take_while(|word| *word == [0; 8]).count() as u32;
            if zeros >= 2 {
                offset += (zeros - 1) * 8;
                continue;
            }
            beyond.only_zeros = false;
            let Some(header) = self.frame(offset)? else {
                offset += 8;
                continue;
            };
            beyond.next_frame.get_or_insert(offset);
            if header.mark > bad {
                beyond.vouched = true;
                break;
            }
            offset += header.frame_bytes();
        }
        Ok(beyond)
    }
}
