//! The entries that no page has room for.
//!
//! A few ordinary keys wait here until the table doubles, if their region is full before the others.
//! Keys that were made to share the start of their digests would have the table grow without end,
//! so they stay here, and more of their kind are refused. A table of a few dozen keys is stored as
//! no more than such a list.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Entry, Generation, Region};
use crate::filter::Digest;

/// With so many of its neighbours here, a digest is refused.
const NEIGHBOURS_MAX: usize = 64;
/// Neighbours share this many bits beyond their region's, and so about a bucket.
const NEIGHBOUR_BITS: u8 = 9;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Crowd {
    entries: BTreeSet<Entry>,
    lengths: BTreeSet<u8>,
}

impl FromIterator<Entry> for Crowd {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let mut crowd = Self::default();
        entries.into_iter().for_each(|entry| crowd.add(entry));
        crowd
    }
}

impl Crowd {
    /// The most entries of a table that is stored without pages. So few can refuse no digest.
    pub const LISTED_MAX: usize = NEIGHBOURS_MAX - 1;

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// For a table of this depth, whose next doubling must leave each entry in one region.
    pub fn is_valid(&self, depth: u8) -> bool {
        let fits = |length| self.lengths.contains(&length) && length > depth;
        self.entries.iter().all(|entry| entry.is_valid() && fits(entry.length()))
            && self.lengths.last().is_none_or(|&length| length <= Entry::LENGTH_MAX)
    }

    /// It takes the place of the same prefix in any other generation.
    pub fn add(&mut self, entry: Entry) {
        if let Some(same) = self.same_prefix(entry) {
            self.entries.remove(&same);
        }
        self.lengths.insert(entry.length());
        self.entries.insert(entry);
    }

    fn same_prefix(&self, entry: Entry) -> Option<Entry> {
        let generations = entry.in_generation(0)..=entry.in_generation(Generation::MAX);
        self.entries.range(generations).next_back().copied()
    }

    pub fn covering(&self, digest: Digest) -> impl Iterator<Item = Entry> {
        self.lengths
            .iter()
            .filter_map(move |&length| self.same_prefix(Entry::new(digest, length, 0)))
    }

    pub fn of(&self, region: Region) -> impl Iterator<Item = Entry> {
        self.between(*region.highs().start(), *region.highs().end())
    }

    fn between(&self, first: u64, last: u64) -> impl Iterator<Item = Entry> {
        let (first, last) = (Digest { high: first, low: 0 }, Digest { high: last, low: u64::MAX });
        self.entries.range(Entry(first)..=Entry(last)).copied()
    }

    /// Puts `entries` in place of those that the region has here.
    pub fn replace(&mut self, region: Region, entries: &[Entry]) {
        for entry in self.of(region).collect::<Vec<_>>() {
            self.entries.remove(&entry);
        }
        for &entry in entries {
            self.add(entry);
        }
    }

    /// Whether a table of this depth takes no new key with this digest.
    pub fn refuses(&self, digest: Digest, depth: u8) -> bool {
        let own = u64::MAX >> (depth + NEIGHBOUR_BITS);
        self.between(digest.high & !own, digest.high | own).nth(NEIGHBOURS_MAX - 1).is_some()
    }
}
