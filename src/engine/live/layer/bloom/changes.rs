//! How a resident layer remembers what changed.

use std::sync::Arc;

use crate::filter::{
    BitsMut, BloomShape, CHUNK, Digest, Kind, LINE_WORDS, Mark, PAGE_LINES, Page, dispatch,
};
use crate::storage::budget::{Account, Charge};
use crate::sync::{Mutex, MutexGuard};

/// A checkpoint copies a resident layer this many pages at a time.
pub(super) const STRIDE_PAGES: u32 = 64;
const STRIDE_LINES: u64 = STRIDE_PAGES as u64 * PAGE_LINES as u64;

/// The pages of a resident layer that differ from the stored ones. One word is one stride.
#[derive(Clone)]
pub(crate) struct PageSet {
    words: Vec<u64>,
    len: u32,
}

impl PageSet {
    pub fn new(shape: BloomShape) -> Self {
        Self { words: vec![0; shape.pages().div_ceil(STRIDE_PAGES) as usize], len: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn add(&mut self, page: u32) {
        let (word, bit) = (&mut self.words[(page / STRIDE_PAGES) as usize], page % STRIDE_PAGES);
        self.len += (!*word >> bit) as u32 & 1;
        *word |= 1 << bit;
    }

    /// Adds the pages of the new digests, and tells how many were not here yet.
    #[inline]
    pub fn add_new(&mut self, shape: BloomShape, digests: &[Digest], new: &[bool]) -> u64 {
        let before = self.len;
        if before < shape.pages() {
            dispatch!(shape, kind => {
                for (&digest, _) in digests.iter().zip(new).filter(|&(_, &new)| new) {
                    if let Some(page) = kind.page_of(digest) {
                        self.add(page);
                        continue;
                    }
                    for mark in kind.marks(digest) {
                        self.add(mark.page());
                    }
                }
            });
        }
        (self.len - before).into()
    }

    pub fn add_all(&mut self, other: &Self) {
        for page in other.pages() {
            self.add(page);
        }
    }

    pub fn pages(&self) -> impl Iterator<Item = u32> {
        self.strides().flat_map(|(_, pages)| pages)
    }

    /// Each stride that has any, with its pages.
    pub fn strides(&self) -> impl Iterator<Item = (usize, impl Iterator<Item = u32> + Clone)> {
        self.words.iter().enumerate().filter(|&(_, &word)| word != 0).map(|(stride, &word)| {
            let pages = (0..STRIDE_PAGES).filter(move |bit| (word >> bit) & 1 == 1);
            (stride, pages.map(move |bit| stride as u32 * STRIDE_PAGES + bit))
        })
    }
}

/// The bits that were set in a resident layer after a checkpoint began. The checkpoint clears
/// them from its copy, so that it stores one moment exactly while inserts go on.
pub(crate) struct Undo(Mutex<UndoLists>);

struct UndoLists {
    /// `None` for a stride that the checkpoint has copied, or does not need.
    strides: Vec<Option<Vec<Later>>>,
    /// How many strides are not `None`.
    wanted: usize,
    charge: Charge,
}

/// A packed mark, and the words in which it set a bit.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Later(u64, u8);

/// With the slack of a growing list.
const LATER_BYTES: u64 = size_of::<Later>() as u64 * 3 / 2;

impl Undo {
    pub fn new(pages: &PageSet, account: &Arc<Account>) -> Self {
        let strides: Vec<_> = pages.words.iter().map(|&word| (word != 0).then(Vec::new)).collect();
        let wanted = strides.iter().flatten().count();
        Self(Mutex::new(UndoLists { strides, wanted, charge: account.charge() }))
    }

    /// Inserts as [`BitsMut::insert`] does. Bits are set and recorded under one hold of the lock.
    pub fn insert(&self, bits: &mut BitsMut, digests: &[Digest], new: &mut [bool]) {
        for (digests, new) in digests.chunks(4 * CHUNK).zip(new.chunks_mut(4 * CHUNK)) {
            let mut lists = self.0.lock();
            if lists.wanted == 0 {
                drop(lists);
                bits.insert(digests, new);
                continue;
            }
            let mut recorded = 0;
            bits.insert_watched(digests, new, |mark, were_clear| {
                let stride = mark.line / STRIDE_LINES;
                if let Some(list) = &mut lists.strides[stride as usize]
                    && were_clear != 0
                {
                    list.push(Later(mark.pack(stride * STRIDE_LINES), were_clear));
                    recorded += 1;
                }
            });
            lists.charge.add(recorded * LATER_BYTES);
            MutexGuard::unlock_fair(lists);
        }
    }

    /// Clears the later bits from a copy of a stride, and stops recording for it. Once the lock is
    /// ours, every later bit that the copy may have caught is on the list.
    pub fn clear_later_bits(&self, stride: usize, copy: &mut [Page]) {
        let mut lists = self.0.lock();
        let list = lists.strides[stride].take().expect("each frozen stride is copied once");
        let charged = lists.charge.bytes() - list.len() as u64 * LATER_BYTES;
        lists.charge.set(charged);
        lists.wanted -= 1;
        drop(lists);
        for Later(packed, were_clear) in list {
            let mark = Mark::unpack(packed, 0);
            let line = &mut copy[mark.page() as usize][mark.line_in_page() * LINE_WORDS..];
            mark.for_each_word(|word, mask| {
                line[word] &= !(mask * u64::from(were_clear >> word & 1));
            });
        }
    }
}
