//! Exactly which blocks of the page files some page maps use.

use std::collections::BTreeMap;

use super::stored_version::Version;
use crate::error::Result;
use crate::storage::pages::{BlockRef, PageMapSpec};

/// For each file, 64 blocks to a word, by the word's number.
#[derive(Default)]
pub(crate) struct BlockSet(BTreeMap<(u64, u32), u64>);

impl BlockSet {
    /// Reads the page maps' leaves, but none of their pages.
    pub fn of(version: &Version, page_maps: impl Iterator<Item = PageMapSpec>) -> Result<Self> {
        let mut blocks = Self::default();
        for spec in page_maps.filter(|spec| !spec.root.is_empty()) {
            let page_map = version.page_map(&spec);
            for (&leaf, &at) in &spec.root {
                if blocks.add(at) {
                    for (_, at) in page_map.leaf_entries(leaf, u32::MAX)? {
                        blocks.add(at);
                    }
                }
            }
        }
        Ok(blocks)
    }

    /// Tells whether the block is stored, and new to the set.
    pub fn add(&mut self, at: BlockRef) -> bool {
        if !at.is_stored() {
            return false;
        }
        let (word, bit) =
            (self.0.entry((at.file, at.block / 64)).or_default(), 1 << (at.block % 64));
        let is_new = *word & bit == 0;
        *word |= bit;
        is_new
    }

    pub fn contains(&self, at: BlockRef) -> bool {
        self.0.get(&(at.file, at.block / 64)).is_some_and(|word| (word >> (at.block % 64)) & 1 == 1)
    }

    /// Adds `more`, and puts the blocks that were here already into `repeats`.
    pub fn add_noting_repeats(&mut self, more: &Self, repeats: &mut Self) {
        for (&key, &bits) in &more.0 {
            let word = self.0.entry(key).or_default();
            *repeats.0.entry(key).or_default() |= *word & bits;
            *word |= bits;
        }
    }

    pub fn count_outside(&self, other: &Self) -> u64 {
        let outside = |(key, bits): (_, &u64)| bits & !other.0.get(key).unwrap_or(&0);
        self.0.iter().map(outside).map(|bits| u64::from(bits.count_ones())).sum()
    }

    pub fn count_in(&self, file: u64) -> u64 {
        let words = self.0.range((file, 0)..=(file, u32::MAX));
        words.map(|(_, bits)| u64::from(bits.count_ones())).sum()
    }
}
