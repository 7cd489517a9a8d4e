//! The inserts into a paged layer that wait for a checkpoint.
//!
//! Each checkpoint rewrites nearly the whole layer, so what counts is how many keys fit the buffer.
//! An entry is one word for each of a key's marks, and neighbouring pages share a list.

use std::sync::Arc;

use crate::filter::{BloomShape, Digest, Kind, Mark, PAGE_LINES, Page, dispatch, prefetch};
use crate::storage::budget::{Account, Charge};
use crate::sync::{RwLock, RwLockWriteGuard};

/// Few enough that they cost little, and enough that each is quickly searched.
const LISTS: u32 = 1 << 14;
/// A slot in a half-empty map, and the allocator's share of a list.
const LIST_OVERHEAD_BYTES: u64 = 88;
/// Lookups get their turn after so many digests.
const DIGESTS_A_TURN: usize = 128;
/// After so many cache lines of a list, the CPU fetches the rest by itself.
const LINES_AHEAD: usize = 16;

pub(crate) struct Pending {
    shape: BloomShape,
    /// A list covers two to the power of this many lines.
    list_shift: u32,
    lists: RwLock<PendingLists>,
}

struct PendingLists {
    by_number: foldhash::HashMap<u32, Vec<u64>>,
    charge: Charge,
}

impl Pending {
    pub fn new(shape: BloomShape, account: &Arc<Account>) -> Self {
        let lines = shape.pages().div_ceil(LISTS).next_power_of_two() * PAGE_LINES as u32;
        let lists = PendingLists { by_number: Default::default(), charge: account.charge() };
        let list_shift = lines.ilog2().min(Mark::PACKED_LINE_BITS);
        Self { shape, list_shift, lists: RwLock::new(lists) }
    }

    /// Tells about how many pages these are the first change to.
    pub fn add(&self, digests: impl Iterator<Item = Digest>) -> u64 {
        let (mut digests, mut pages) = (digests.peekable(), 0);
        while digests.peek().is_some() {
            let mut lists = self.lists.write();
            dispatch!(self.shape, kind => {
                for digest in digests.by_ref().take(DIGESTS_A_TURN) {
                    let mut first_changes = 0;
                    for mark in kind.marks(digest) {
                        first_changes += u64::from(self.push(&mut lists, mark));
                    }
                    pages += first_changes.min(kind.page_of(digest).map_or(u64::MAX, |_| 1));
                }
            });
            RwLockWriteGuard::unlock_fair(lists);
        }
        pages
    }

    /// Tells whether the mark's list still has no more entries than pages.
    #[inline]
    fn push(&self, lists: &mut PendingLists, mark: Mark) -> bool {
        let number = (mark.line >> self.list_shift) as u32;
        let list = lists.by_number.entry(number).or_default();
        if list.len() == list.capacity() {
            let more = (list.len() / 4).max(3);
            lists.charge.add(8 * more as u64 + u64::from(list.is_empty()) * LIST_OVERHEAD_BYTES);
            list.reserve_exact(more);
        }
        list.push(mark.pack(self.first_line(number)));
        list.len() * PAGE_LINES <= 1 << self.list_shift
    }

    fn first_line(&self, list: u32) -> u64 {
        u64::from(list) << self.list_shift
    }

    fn list_of(&self, page: u32) -> u32 {
        ((u64::from(page) * PAGE_LINES as u64) >> self.list_shift) as u32
    }

    /// Asks for what [`Pending::or_into`] will go through, so that it arrives while the page is read.
    pub fn prefetch(&self, page: u32) {
        if let Some(list) = self.lists.read().by_number.get(&self.list_of(page)) {
            list.chunks(8).take(LINES_AHEAD).for_each(|line| prefetch(line.as_ptr().cast()));
        }
    }

    /// Sets the waiting bits in a page's lines: line `n` if bit `n` of `lines` is set.
    pub fn or_into(&self, number: u32, lines: u64, page: &mut Page) {
        let list = self.list_of(number);
        for &entry in self.lists.read().by_number.get(&list).into_iter().flatten() {
            let mark = Mark::unpack(entry, self.first_line(list));
            if mark.page() == number && (lines >> mark.line_in_page()) & 1 == 1 {
                mark.set(page);
            }
        }
    }

    pub fn for_each_mark(&self, mut visit: impl FnMut(Mark)) {
        let numbers: Vec<u32> = self.lists.read().by_number.keys().copied().collect();
        for number in numbers {
            for &entry in &self.lists.read().by_number[&number] {
                visit(Mark::unpack(entry, self.first_line(number)));
            }
        }
    }
}
