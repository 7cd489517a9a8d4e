//! A frame: a 16-byte header, then records.

use bytemuck::{Pod, Zeroable};

use super::{Record, SegmentId};
use crate::storage::format1;
use crate::storage::header::{self, Unreadable};
use crate::storage::records::ListKey;

/// A damaged block of this size cannot touch both copies of a definition.
const COPIES_APART_BYTES: usize = 4096;
/// A frame takes in its neighbours up to this size, which keeps what one bad block costs small.
const SHARED_FRAME_BYTES_MAX: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct FrameHeader {
    /// Covers the rest of the header, so that a scanner can find frames among damage cheaply.
    crc: u32,
    pub body_bytes: u32,
    /// The segment was synced up to this offset before the frame was written.
    pub mark: u32,
    body_crc: u32,
}

/// What ties a frame to its segment.
#[derive(Debug, Clone, Copy)]
pub(super) struct Seal(u32);

impl Seal {
    pub fn new(store: u64, segment: SegmentId) -> Self {
        Self(crc32fast::hash(bytemuck::bytes_of(&[store, segment.run, segment.number.into()])))
    }

    fn checksum(self, bytes: &[u8]) -> u32 {
        let mut crc = crc32fast::Hasher::new_with_initial(self.0);
        crc.update(bytes);
        crc.finalize()
    }

    fn header_checksum(self, header: FrameHeader, offset: u32) -> u32 {
        self.checksum(bytemuck::bytes_of(&FrameHeader { crc: offset, ..header }))
    }

    /// Fills in the header of a whole frame.
    pub fn apply(self, frame: &mut [u8], offset: u32, mark: u32) {
        let (head, body) = frame.split_at_mut(FrameHeader::BYTES as usize);
        let (body_bytes, body_crc) = (body.len() as u32, self.checksum(body));
        let mut header = FrameHeader { crc: 0, body_bytes, mark, body_crc };
        header.crc = self.header_checksum(header, offset);
        head.copy_from_slice(bytemuck::bytes_of(&header));
    }

    /// Whether this header was written at this offset.
    #[inline]
    pub fn holds_header(self, header: FrameHeader, offset: u32) -> bool {
        (1..=offset).contains(&header.mark)
            && header.body_bytes.is_multiple_of(8)
            && header.crc == self.header_checksum(header, offset)
    }

    pub fn holds_body(self, header: FrameHeader, body: &[u8]) -> bool {
        header.body_crc == self.checksum(body)
    }
}

impl FrameHeader {
    pub const BYTES: u32 = size_of::<Self>() as u32;

    /// The header at the start of `bytes`, which hold at least that much.
    #[inline]
    pub fn at(bytes: &[u8]) -> Self {
        bytemuck::pod_read_unaligned(&bytes[..Self::BYTES as usize])
    }

    pub fn frame_bytes(self) -> u32 {
        self.body_bytes.saturating_add(Self::BYTES)
    }
}

/// Frames on their way to the log. Their headers hold only a length until they have a place.
#[derive(Debug, Default)]
pub(crate) struct Frames {
    bytes: Vec<u8>,
    /// Where the last frame starts, if it is one list of digests that may take more.
    last_list: Option<(usize, ListKey)>,
}

impl Frames {
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.last_list = None;
    }

    pub(super) fn append(&mut self, more: &Self) {
        self.bytes.extend_from_slice(&more.bytes);
        self.last_list = None;
    }

    /// Lets nothing more join the frames so far, and gives their length.
    pub(super) fn end_frame(&mut self) -> usize {
        self.last_list = None;
        self.len()
    }

    /// Adds one frame, whose records are replayed all or none.
    pub fn push(&mut self, records: &[Record]) {
        let start = self.end_frame();
        self.bytes.resize(start + FrameHeader::BYTES as usize, 0);
        for record in records {
            record.encode(&mut self.bytes);
        }
        self.set_length(start);
    }

    /// Like [`Frames::push`], but a lone list of digests joins the last frame if that is the same
    /// list. Tells whether it did.
    #[inline]
    pub(super) fn push_sharing(&mut self, records: &[Record]) -> bool {
        let list = if let [only] = records { only.as_list() } else { None };
        if let (Some((key, items)), Some((start, last_key))) = (list, self.last_list)
            && key == last_key
            && self.len() + items.len() - start <= SHARED_FRAME_BYTES_MAX
        {
            header::extend_section(&mut self.bytes, start + FrameHeader::BYTES as usize, items);
            self.set_length(start);
            return true;
        }
        let start = self.len();
        self.push(records);
        self.last_list = list.map(|(key, _)| (start, key));
        false
    }

    /// For the last frame.
    #[inline]
    fn set_length(&mut self, start: usize) {
        let (head, body) = self.bytes[start..].split_at_mut(FrameHeader::BYTES as usize);
        let header = FrameHeader { body_bytes: body.len() as u32, ..FrameHeader::zeroed() };
        head.copy_from_slice(bytemuck::bytes_of(&header));
    }

    /// Adds a frame that later ones depend on, twice. Replaying it again must change nothing.
    pub fn push_definition(&mut self, records: &[Record]) {
        self.push(records);
        self.push(&[Record::Padding(COPIES_APART_BYTES)]);
        self.push(records);
    }
}

/// Makes the checksums of a segment's frames fit, whatever else their headers and bodies say.
#[cfg(any(test, fuzzing))]
pub(crate) fn reseal(store: u64, segment: SegmentId, frames: &mut [u8]) {
    let (seal, mut start) = (Seal::new(store, segment), 0);
    while let Some((head, rest)) = (frames.get_mut(start..))
        .and_then(|frame| frame.split_at_mut_checked(FrameHeader::BYTES as usize))
    {
        let mut header = FrameHeader::at(head);
        header.body_crc = seal.checksum(&rest[..rest.len().min(header.body_bytes as usize)]);
        header.crc = seal.header_checksum(header, super::segment::FIRST_OFFSET + start as u32);
        head.copy_from_slice(bytemuck::bytes_of(&header));
        start += header.frame_bytes() as usize;
    }
}

impl<'a> Record<'a> {
    /// Decodes a frame's body in either format. It is aligned to 8 bytes in memory.
    pub(crate) fn decode_all(body: &'a [u8]) -> Result<Vec<Self>, Unreadable> {
        let is_old =
            body.first_chunk().is_some_and(|&tag| format1::is_record(u32::from_le_bytes(tag)));
        Self::all_valid(if is_old { format1::records(body)? } else { Self::decode_sections(body)? })
    }
}
