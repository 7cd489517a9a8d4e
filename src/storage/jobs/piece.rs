//! A stretch of one job's answers. The log and the pages hold it in the same form.

use serde::{Deserialize, Serialize};

use crate::filter::Digest;
use crate::storage::pages::NAME_BYTES_MAX;

/// A checksum is kept after every so many keys, whatever the batches were. A repeat can therefore
/// be cut into other batches, and holds back fewer keys than this.
const SUM_KEYS: u64 = 1024;

/// How far a job has got: its keys so far, and their checksum.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub keys: u64,
    #[serde(with = "postcard::fixint::le")]
    pub sum: u64,
}

impl Progress {
    /// Each term depends on its key's place and on no other term, so order counts and no
    /// multiplication waits for the one before.
    pub fn after(self, digests: &[Digest]) -> Self {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        let terms = digests.iter().zip(self.keys..).map(|(digest, place)| {
            let product =
                u128::from(digest.high ^ place.wrapping_mul(ODD)) * u128::from(digest.low ^ ODD);
            (product >> 64) as u64 ^ product as u64
        });
        let sum = terms.fold(self.sum, u64::wrapping_add);
        Self { keys: self.keys + digests.len() as u64, sum }
    }

    /// The number of keys at which the next checksum is kept.
    pub fn next_stop(self) -> u64 {
        (self.keys + 1).next_multiple_of(SUM_KEYS)
    }
}

/// Where a piece lies in its job, and how the job stood at its end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobHead {
    pub name: String,
    /// The job's keys before this piece.
    pub from: u64,
    pub end: Progress,
    /// The keys of the whole job that were new.
    pub new: u64,
    pub micros: u64,
    /// The input ended here.
    pub finished: bool,
    /// It did so in the middle of a line, whose key had so many bytes.
    pub cut_bytes: Option<u32>,
}

impl JobHead {
    pub fn is_valid(&self) -> bool {
        (1..=NAME_BYTES_MAX).contains(&self.name.len())
            && self.from.max(self.new) <= self.end.keys
            && (u64::from(self.cut_bytes.is_some())..1 << 62).contains(&self.end.keys)
    }

    pub fn len(&self) -> u64 {
        self.end.keys - self.from
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobPiece {
    /// First, so that it can be read alone.
    pub head: JobHead,
    sums: Vec<[u8; 8]>,
    /// One for each key, set if it was new.
    bits: Vec<u8>,
}

impl JobPiece {
    /// The piece that follows `before`, which is `None` at the start of a job.
    pub fn new(
        name: &str,
        before: Option<&JobHead>,
        digests: &[Digest],
        answers: &[bool],
        micros: u64,
        finished: bool,
    ) -> Self {
        assert_eq!(digests.len(), answers.len());
        let (mut end, new) = before.map_or_else(Default::default, |head| (head.end, head.new));
        let (from, mut sums, mut rest) = (end.keys, Vec::new(), digests);
        while let Some((block, later)) =
            rest.split_at_checked((end.next_stop() - end.keys) as usize)
        {
            (end, rest) = (end.after(block), later);
            sums.push(end.sum.to_le_bytes());
        }
        let pack = |eight: &[bool]| eight.iter().rfold(0, |byte, &new| byte << 1 | u8::from(new));
        let bits: Vec<u8> = answers.chunks(8).map(pack).collect();
        let new = new + bits.iter().map(|byte| u64::from(byte.count_ones())).sum::<u64>();
        let head = JobHead {
            name: name.into(),
            from,
            end: end.after(rest),
            new,
            micros,
            finished,
            cut_bytes: None,
        };
        Self { head, sums, bits }
    }

    pub fn is_valid(&self) -> bool {
        let JobHead { from, end, .. } = self.head;
        self.head.is_valid()
            && self.sums.len() as u64 == end.keys / SUM_KEYS - from / SUM_KEYS
            && self.bits.len() as u64 == self.head.len().div_ceil(8)
    }

    /// The space that its answers and checksums take.
    pub fn bytes(&self) -> usize {
        self.bits.len() + size_of_val(self.sums.as_slice())
    }

    /// `key` counts from the start of the job.
    pub fn was_new(&self, key: u64) -> bool {
        let place = (key - self.head.from) as usize;
        self.bits[place / 8] >> (place % 8) & 1 == 1
    }

    /// The checksum after so many keys: a multiple of [`SUM_KEYS`] in this piece, or its end.
    pub fn sum_after(&self, keys: u64) -> u64 {
        if keys == self.head.end.keys {
            return self.head.end.sum;
        }
        u64::from_le_bytes(self.sums[(keys / SUM_KEYS - self.head.from / SUM_KEYS - 1) as usize])
    }

    /// Takes in the piece that comes next.
    pub fn extend(&mut self, next: &Self) {
        assert_eq!(self.head.end.keys, next.head.from);
        match self.head.len() % 8 {
            0 => self.bits.extend_from_slice(&next.bits),
            used => {
                for &byte in &next.bits {
                    *self.bits.last_mut().expect("a byte is partly used") |= byte << used;
                    self.bits.push(byte >> (8 - used));
                }
            }
        }
        self.sums.extend_from_slice(&next.sums);
        self.head = JobHead { from: self.head.from, ..next.head.clone() };
        self.bits.truncate(self.head.len().div_ceil(8) as usize);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digests(count: u64) -> Vec<Digest> {
        (0..count).map(|n| Digest { high: n.wrapping_mul(0x1234_5679_abcd), low: !n }).collect()
    }

    #[test]
    fn a_job_is_the_same_however_it_was_cut_into_batches() {
        let (keys, answers) = (digests(3000), Vec::from_iter((0..3000).map(|n| n % 7 < 3)));
        let whole = JobPiece::new("j", None, &keys, &answers, 0, false);
        assert!(whole.is_valid() && (0..3000).all(|n| whole.was_new(n) == answers[n as usize]));
        assert_eq!(whole.sum_after(2048), Progress::default().after(&keys[..2048]).sum);
        for batch in [1, 5, 8, 1023, 1024, 1025] {
            let mut joined = JobPiece::new("j", None, &[], &[], 0, false);
            for (keys, answers) in keys.chunks(batch).zip(answers.chunks(batch)) {
                joined.extend(&JobPiece::new("j", Some(&joined.head), keys, answers, 0, false));
            }
            assert_eq!(joined, whole, "{batch}");
        }
    }

    #[test]
    fn the_checksum_is_the_stored_one_and_depends_on_order() {
        let (start, mut keys) = (Progress::default(), digests(3));
        assert_eq!(start.after(&[Digest { high: 1, low: 0 }]).sum, 0x9e37_79b9_7f4a_7c15);
        let sum = start.after(&keys);
        keys.swap(1, 2);
        assert_ne!(start.after(&keys), sum);
    }
}
