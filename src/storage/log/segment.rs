//! A segment's name and header.

use crate::storage::header::Header;

pub(super) const MAGIC: [u8; 8] = *b"EVBLOLOG";
/// Where a segment's first frame starts.
pub(super) const FIRST_OFFSET: u32 = Header::BYTES as u32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SegmentId {
    pub run: u64,
    pub number: u32,
}

impl SegmentId {
    pub fn name(self) -> String {
        format!("{:016x}-{:08}.log", self.run, self.number)
    }

    pub fn in_name(name: &str) -> Option<Self> {
        let (run, number) = name.strip_suffix(".log")?.split_once('-')?;
        let id = Self { run: u64::from_str_radix(run, 16).ok()?, number: number.parse().ok()? };
        (id.name() == name).then_some(id)
    }

    pub fn next(self) -> Self {
        Self { number: self.number.wrapping_add(1), ..self }
    }

    /// `predecessor_end` is where the frame that names this segment starts.
    pub(super) fn header(self, store: u64, bytes: u32, predecessor_end: u32) -> Header {
        let fields = [self.run, self.number.into(), bytes.into(), predecessor_end.into()];
        Header::new(MAGIC, store, fields)
    }
}
