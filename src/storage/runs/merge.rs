//! Merging sorted runs, a range of values at a time. That takes no comparison for each run and digest.

use std::ops::Range;

use super::DigestList;
use super::sort::{BLOCK, sort_into};
use crate::error::Result;
use crate::filter::Digest;

/// The least that a run offers to a block, so that a short one does not keep blocks small.
const SHARE_MIN: usize = 64;

/// Digests, each greater than the one before.
pub(crate) struct Run {
    stored: Option<(DigestList, Range<u64>)>,
    buffer: Vec<Digest>,
    taken: usize,
}

impl Run {
    pub fn stored(list: &DigestList, range: Range<u64>) -> Self {
        Self { stored: Some((list.clone(), range)), buffer: Vec::new(), taken: 0 }
    }

    pub fn in_memory(digests: Vec<Digest>) -> Self {
        Self { stored: None, buffer: digests, taken: 0 }
    }

    /// How many are left.
    pub fn len(&self) -> u64 {
        let unread = self.stored.as_ref().map_or(0, |(_, range)| range.end - range.start);
        unread + (self.buffer.len() - self.taken) as u64
    }

    /// The last of the next `share` digests. `None` if the run ends before that.
    fn peek(&mut self, share: usize, read_ahead: usize) -> Result<Option<Digest>> {
        if let Some((list, unread)) = &mut self.stored
            && !unread.is_empty()
            && self.buffer.len() - self.taken < share
        {
            self.buffer.drain(..std::mem::take(&mut self.taken));
            let end = unread.end.min(unread.start + share.max(read_ahead) as u64);
            list.read(unread.start..end, &mut self.buffer)?;
            unread.start = end;
        }
        Ok(self.buffer.get(self.taken + share - 1).copied())
    }

    fn take_through(&mut self, bound: Digest, share: usize) -> &[Digest] {
        let next = &self.buffer[self.taken..self.buffer.len().min(self.taken + share)];
        let count = next.partition_point(|&digest| digest <= bound);
        self.taken += count;
        &next[..count]
    }
}

/// Visits the runs' digests in order and without repeats, a block at a time. The runs share a
/// buffer of about `buffered` digests.
pub(crate) fn merge(
    mut runs: Vec<Run>,
    buffered: usize,
    visit: &mut dyn FnMut(&mut Vec<Digest>) -> Result<()>,
) -> Result<()> {
    const READ_MAX: usize = 8192;
    let total: u64 = runs.iter().map(Run::len).sum();
    let (mut block, block_len) = (Vec::new(), BLOCK.min(buffered) as u64);
    let share = |run: &Run| SHARE_MIN.max((run.len() * block_len / total.max(1)) as usize);
    let shares: Vec<usize> = runs.iter().map(share).collect();
    let read_ahead = READ_MAX.min(buffered / runs.len().max(1));
    while runs.iter().any(|run| run.len() > 0) {
        // Every run has all its digests up to the bound in memory, and within its share.
        let mut bound = Digest { high: u64::MAX, low: u64::MAX };
        for (run, &share) in runs.iter_mut().zip(&shares) {
            bound = bound.min(run.peek(share, read_ahead)?.unwrap_or(bound));
        }
        let parts =
            runs.iter_mut().zip(&shares).map(|(run, &share)| run.take_through(bound, share));
        let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
        if let [only] = parts[..] {
            only.clone_into(&mut block);
        } else {
            sort_into(&parts, &mut block);
        }
        visit(&mut block)?;
    }
    Ok(())
}
