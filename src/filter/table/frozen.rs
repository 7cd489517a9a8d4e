//! A table as it was when a checkpoint began, while inserts go on.
//!
//! Until a region is copied, inserts note what they add to it, and the copy takes that out again.
//! A repack would leave nothing to take it out of, so the writer first makes the copy itself.

use std::sync::Arc;

use super::directory::{Directory, State};
use super::search::Form;
use super::{Contents, Crowd, Entry, Generation, Outcome, Region, Table, Terms};
use crate::filter::{Digest, PAGE_BYTES, Page};
use crate::sync::{Mutex, MutexGuard};

/// A checkpoint copies so many regions while it keeps inserts out.
const REGIONS_A_TURN: usize = 8;

pub(crate) struct FrozenTable {
    table: Arc<Table>,
    crowd: Crowd,
    has_changes: bool,
    undo: Mutex<Undo>,
}

pub(super) struct Undo {
    directory: Arc<Directory>,
    /// `None` for a region that the checkpoint has taken, or does not need.
    regions: Vec<Option<Wanted>>,
    bytes: u64,
}

struct Wanted {
    state: State,
    /// A bit for each page to store.
    changed: u8,
    later: Vec<(Entry, Option<Generation>)>,
    /// Once they are copied, nothing more is noted.
    pages: Vec<Page>,
}

/// With the slack of a growing list.
const LATER_BYTES: u64 = size_of::<(Entry, Option<Generation>)>() as u64 * 3 / 2;

impl Wanted {
    fn bytes(&self) -> u64 {
        self.later.len() as u64 * LATER_BYTES + (self.pages.len() * PAGE_BYTES) as u64
    }
}

impl Undo {
    pub fn record(&mut self, digests: &[Digest], terms: &Terms, outcomes: &[Outcome]) {
        for (&digest, outcome) in
            digests.iter().zip(outcomes).filter(|(_, outcome)| outcome.entered)
        {
            let region = Region::of(digest, self.directory.depth);
            if let Some(wanted) = &mut self.regions[region.number as usize]
                && wanted.pages.is_empty()
            {
                wanted
                    .later
                    .push((Entry::new(digest, terms.length, terms.generation), outcome.from));
                self.bytes += LATER_BYTES;
            }
        }
    }

    /// Copies the pages that `region` is a part of, if they are still wanted.
    pub fn hold(&mut self, region: Region) {
        let number = (region.number >> (region.depth - self.directory.depth)) as usize;
        if let Some(wanted) = &mut self.regions[number]
            && wanted.pages.is_empty()
        {
            self.directory.cells[number].copy_pages(wanted.state.pages(), &mut wanted.pages);
            self.bytes += (wanted.pages.len() * PAGE_BYTES) as u64;
        }
    }

    fn take(&mut self, region: Region) -> Option<Wanted> {
        self.hold(region);
        let wanted = self.regions[region.number as usize].take()?;
        self.bytes -= wanted.bytes();
        Some(wanted)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The checkpoint gets its turn, however busy the writer is.
    pub fn let_go(undo: MutexGuard<Self>) {
        MutexGuard::unlock_fair(undo);
    }
}

impl FrozenTable {
    pub(super) fn new(table: &Arc<Table>, directory: &Arc<Directory>, changed: &[u8]) -> Arc<Self> {
        let wanted = directory.cells.iter().zip(changed).map(|(cell, &changed)| {
            let (state, later, pages) = (cell.state(), Vec::new(), Vec::new());
            (changed != 0 && !state.is_empty()).then_some(Wanted { state, changed, later, pages })
        });
        let undo = Undo { directory: directory.clone(), regions: wanted.collect(), bytes: 0 };
        let has_changes = undo.regions.iter().any(Option::is_some);
        Arc::new(Self {
            table: table.clone(),
            crowd: table.crowd(),
            has_changes,
            undo: Mutex::new(undo),
        })
    }

    pub(super) fn undo(&self) -> MutexGuard<'_, Undo> {
        self.undo.lock()
    }

    pub(super) fn has_changes(&self) -> bool {
        self.has_changes
    }

    pub fn depth(&self) -> u8 {
        self.undo().directory.depth
    }

    pub fn crowd(&self) -> &Crowd {
        &self.crowd
    }

    /// Visits, in order and only once, each page that differs from the stored table's. If that has
    /// another depth, all do.
    pub fn for_each_change<E>(
        &self,
        mut visit: impl FnMut(u32, &Page) -> Result<(), E>,
    ) -> Result<(), E> {
        let (shape, mut regions) = (self.table.shape, Region::all(self.depth()).peekable());
        let mut contents = Contents::default();
        while regions.peek().is_some() {
            let mut undo = self.undo();
            let wanted = regions.by_ref().filter_map(|region| Some((region, undo.take(region)?)));
            let turn: Vec<_> = wanted.take(REGIONS_A_TURN).collect();
            Undo::let_go(undo);
            for (region, Wanted { state, changed, later, mut pages }) in turn {
                if !later.is_empty() {
                    contents.clear();
                    contents.unpack(shape, region, &pages).expect("pages in memory are sound");
                    contents.undo(&later);
                    let form = Form::new(shape, state.geometry(), region.depth, state.base());
                    let packed = contents.pack_as(shape, region, form, 0);
                    assert!(packed.crowd.is_empty(), "fewer entries need more room");
                    pages = packed.pages;
                }
                for (index, page) in pages.iter().enumerate() {
                    if changed >> index & 1 == 1 {
                        visit(region.page_number(index), page)?;
                    }
                }
            }
        }
        Ok(())
    }
}
