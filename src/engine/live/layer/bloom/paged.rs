//! Reading a layer that is not in memory: its stored pages, and the inserts that wait beside them.
//! Lookups see the two as one, so a layer gives the same answers in memory and on disk.

use std::sync::Arc;

use smallvec::SmallVec;

use super::changes::PageSet;
use super::pending::Pending;
use crate::error::Result;
use crate::filter::{BloomShape, Digest, Kind, Mark, PAGE_WORDS, Page, dispatch};
use crate::storage::pages::PageMap;

const ALL_LINES: u64 = u64::MAX;
/// With more digests than this on a page, nearly all its lines are wanted.
const DIGESTS_FOR_ALL_LINES: usize = 16;

/// PageMap and buffers are only ever swapped together, so no bit is missed on its way between them.
pub(crate) struct Paged {
    shape: BloomShape,
    stored: Arc<PageMap>,
    buffers: Box<[Arc<Pending>]>,
}

impl Paged {
    pub fn new(shape: BloomShape, stored: &Arc<PageMap>, buffers: &[Arc<Pending>]) -> Arc<Self> {
        Arc::new(Self { shape, stored: stored.clone(), buffers: buffers.into() })
    }

    pub fn stored(&self) -> &Arc<PageMap> {
        &self.stored
    }

    pub fn has_buffers(&self) -> bool {
        !self.buffers.is_empty()
    }

    /// The pages that differ from the stored ones.
    pub fn changed_pages(&self) -> PageSet {
        let mut pages = PageSet::new(self.shape);
        for buffer in &self.buffers {
            buffer.for_each_mark(|mark| pages.add(mark.page()));
        }
        pages
    }

    /// Visits the pages with these numbers, with every change that was made before the call.
    pub fn for_each_of(
        &self,
        numbers: impl IntoIterator<Item = u32>,
        mut visit: impl FnMut(u32, &Page) -> Result<()>,
    ) -> Result<()> {
        self.stored.for_each_of(numbers, |number, page| {
            self.add_buffers(number, ALL_LINES, page);
            visit(number, page)
        })
    }

    fn add_buffers(&self, number: u32, lines: u64, page: &mut Page) {
        for buffer in &self.buffers {
            buffer.or_into(number, lines, page);
        }
    }

    /// Tells `answer` for each of the digests at `places` whether it would be present, if those
    /// before `inserted` were inserted in order. It changes nothing, and reads each page once.
    pub fn rehearse(
        &self,
        digests: &[Digest],
        places: impl Iterator<Item = usize>,
        inserted: usize,
        mut answer: impl FnMut(usize, bool),
    ) -> Result<()> {
        if !self.shape.is_page_local() {
            let has_mark = |mark| self.has_mark(mark);
            return rehearse_by_mark(self.shape, has_mark, digests, places, inserted, answer);
        }
        dispatch!(self.shape, kind => {
            let by_page = |place: usize| {
                let page = kind.page_of(digests[place]).expect("the kind has a page for each");
                u64::from(page) << 32 | place as u64
            };
            let mut order: SmallVec<[u64; 1]> = places.map(by_page).collect();
            if let [only] = order[..] {
                self.buffers.iter().for_each(|buffer| buffer.prefetch((only >> 32) as u32));
            }
            order.sort_unstable();
            let mut groups = order.chunk_by(|a, b| a >> 32 == b >> 32);
            let numbers = groups.clone().map(|group| (group[0] >> 32) as u32);
            self.stored.for_each_of(numbers, |number, page| {
                let group = groups.next().expect("there is a group for each page");
                let places = group.iter().map(|&entry| entry as u32 as usize);
                let mut lines = ALL_LINES;
                if group.len() < DIGESTS_FOR_ALL_LINES {
                    let marks = places.clone().flat_map(|place| kind.marks(digests[place]));
                    lines = marks.fold(0, |lines, mark| lines | 1 << mark.line_in_page());
                }
                self.add_buffers(number, lines, page);
                for place in places {
                    let present = kind.marks(digests[place]).all(|mark| mark.is_set(page));
                    if !present && place < inserted {
                        for mark in kind.marks(digests[place]) {
                            mark.set(page);
                        }
                    }
                    answer(place, present);
                }
                Ok(())
            })
        })
    }

    fn has_mark(&self, mark: Mark) -> Result<bool> {
        let mut page = [0; PAGE_WORDS];
        self.stored.read(mark.page(), &mut page)?;
        self.add_buffers(mark.page(), 1 << mark.line_in_page(), &mut page);
        Ok(mark.is_set(&page))
    }
}

/// Like [`Paged::rehearse`], for a layer of any kind that is asked one bit at a time.
pub(super) fn rehearse_by_mark(
    shape: BloomShape,
    has_mark: impl Fn(Mark) -> Result<bool>,
    digests: &[Digest],
    places: impl Iterator<Item = usize>,
    inserted: usize,
    mut answer: impl FnMut(usize, bool),
) -> Result<()> {
    let (mut rehearsed, mut bits) = (foldhash::HashSet::<u64>::default(), Vec::new());
    for place in places {
        bits.clear();
        dispatch!(shape, kind => bits.extend(kind.marks(digests[place]).flat_map(Mark::bits)));
        let mut present = true;
        for &bit in &bits {
            if !rehearsed.contains(&bit) && !has_mark(Mark::bit(bit))? {
                present = false;
                break;
            }
        }
        if !present && place < inserted {
            rehearsed.extend(&bits);
        }
        answer(place, present);
    }
    Ok(())
}
