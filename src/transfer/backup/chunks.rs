//! The log in a backup: objects of whole frames, each a section whose tag is followed by the
//! frame's end in the store's log and by its records.

use super::destination::Destination;
use super::transfer::Transfer;
use super::version::Chunk;
use crate::error::Result;
use crate::storage::header::{self, Unreadable};
use crate::storage::log::{Frames, Record};
use crate::storage::pages::{LogPlace, LogStart};

const FRAME: u32 = 1;

pub(super) fn push_frame(chunk: &mut Vec<u8>, records: &[Record], end: LogStart) {
    let start = chunk.len();
    header::put_section(chunk, FRAME, &[bytemuck::bytes_of(&end.place())]);
    // The records go straight in, since a frame can be large, and the length follows them.
    for record in records {
        record.encode(chunk);
    }
    header::close_section(&mut chunk[start..]);
}

impl Chunk {
    /// The chunk's frames that end past `after`, verified.
    pub(super) fn fetch(
        &self,
        from: &dyn Destination,
        after: Option<LogStart>,
        transfer: &Transfer,
    ) -> Result<Frames> {
        // Words, so that digests can be used where they lie.
        let (mut words, mut len) = (Vec::<u64>::new(), 0);
        self.object.fetch(from, &mut |bytes| {
            words.resize((len + bytes.len()).div_ceil(8), 0);
            bytemuck::cast_slice_mut(&mut words)[len..][..bytes.len()].copy_from_slice(bytes);
            len += bytes.len();
            transfer.advance(bytes.len())
        })?;
        decode(&bytemuck::cast_slice(&words)[..len], after.map(LogStart::place))
            .map_err(|why| from.unreadable(&self.object.name(), why))
    }
}

fn decode(mut bytes: &[u8], after: Option<LogPlace>) -> Result<Frames, Unreadable> {
    let mut frames = Frames::default();
    while !bytes.is_empty() {
        let (tag, section) = header::take_section(&mut bytes)?;
        if tag != FRAME {
            return Err(Unreadable::Newer(format!("log section {tag}")));
        }
        let impossible = Unreadable::Damaged("a frame holds an impossible value");
        let (end, body) = section.split_first_chunk::<8>().ok_or(impossible.clone())?;
        let records = Record::decode_all(body)?;
        if records.iter().any(|record| matches!(record, Record::NextSegment { .. })) {
            return Err(impossible);
        }
        if Some(bytemuck::pod_read_unaligned::<LogPlace>(end)) > after {
            frames.push(&records);
        }
    }
    Ok(frames)
}
