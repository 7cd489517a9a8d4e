//! A table in memory, as lookups see it. They take no lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use super::directory::{Cell, Directory, State};
use super::geometry::{Spot, TAG_MAX};
use super::search::{Form, Run, Search, SharedPage, run_has};
use super::{Contents, Crowd, Finding, Generation, Region, TableShape};
use crate::filter::kernel::{Job, Kernel, Lanes, Portable, prefetch};
use crate::filter::memory::{Idleness, Lines};
use crate::filter::{Digest, PAGE_WORDS};
use crate::sync::{Mutex, RwLock};

/// How many digests ahead a batch asks for a cache line.
const AHEAD: usize = 16;

/// Any number of threads may read while one writes.
pub(crate) struct Table {
    /// The last of `owned`.
    directory: AtomicPtr<Directory>,
    pub(super) shape: TableShape,
    pub(super) kernel: Kernel,
    idleness: Idleness,
    pub(super) crowd: RwLock<Crowd>,
    owned: Mutex<Owned>,
}

/// All that a lookup may still be reading.
#[derive(Default)]
struct Owned {
    directories: Vec<Arc<Directory>>,
    chunks: Vec<Lines>,
}

impl Table {
    pub(super) fn new(shape: TableShape, directory: &Arc<Directory>, kernel: Kernel) -> Self {
        let (idleness, crowd, owned) = Default::default();
        let table = Self { directory: AtomicPtr::default(), shape, kernel, idleness, crowd, owned };
        table.publish(directory);
        table
    }

    pub(super) fn publish(&self, directory: &Arc<Directory>) {
        self.owned.lock().directories.push(directory.clone());
        self.directory.store(Arc::as_ptr(directory).cast_mut(), Release);
    }

    /// Keeps memory for as long as the table lives.
    pub(super) fn own(&self, chunk: Lines) {
        self.owned.lock().chunks.push(chunk);
    }

    #[inline(always)]
    pub(super) fn directory(&self) -> &Directory {
        // SAFETY: `publish` has set it, to a directory that `owned` never lets go of.
        unsafe { &*self.directory.load(Acquire) }
    }

    pub fn depth(&self) -> u8 {
        self.directory().depth
    }

    #[inline(always)]
    pub fn idleness(&self) -> &Idleness {
        &self.idleness
    }

    /// Marks the table as in use.
    #[inline(always)]
    pub fn touch(&self) -> &Self {
        self.idleness.touch();
        self
    }

    /// Gives the memory back. Any digest may then read as absent.
    pub fn release(&self) {
        self.owned.lock().chunks.iter().for_each(Lines::release);
    }

    /// Whether an entry of generation `live` or later covers the digest.
    #[inline(always)]
    pub fn contains(&self, digest: Digest, live: Generation) -> bool {
        match self.shape.tagged {
            false => self.kernel.run(Has::<false>(self, digest, live)),
            true => self.kernel.run(Has::<true>(self, digest, live)),
        }
    }

    /// Sets `found` for each digest that is present, and clears none.
    pub fn contains_many(&self, digests: &[Digest], live: Generation, found: &mut [bool]) {
        match self.shape.tagged {
            false => self.kernel.run(HasMany::<false> { table: self, digests, live, found }),
            true => self.kernel.run(HasMany::<true> { table: self, digests, live, found }),
        }
    }

    /// Asks for the cache lines that an insert of this digest will change.
    #[inline(always)]
    pub fn prefetch(&self, digest: Digest) {
        let aim = Aim::new(self.directory(), digest);
        for line in 0..usize::from(self.shape.lines) {
            aim.prefetch(aim.spot.word * 64 + line * 512);
        }
    }

    /// The way that takes every case: a long run, the spare, the crowd, a loss, or a change.
    #[inline(never)]
    pub fn find(&self, digest: Digest, length: u8) -> Finding {
        let mut tries = 0;
        loop {
            let directory = self.directory();
            let cell = directory.cell(digest);
            let state = cell.state();
            if state.is_empty() {
                return Finding::default();
            }
            let form = Form::new(self.shape, state.geometry(), directory.depth, state.base());
            let spot = form.geometry.locate(digest, directory.depth);
            if let Some(page) =
                cell.page(spot.page).filter(|_| state.is_plain() || state.is_crowded())
            {
                let mut finding = Search::new(Portable, page, form, spot, length).finding;
                if state.is_crowded() {
                    finding.join(Finding::in_crowd(&self.crowd.read(), digest, length));
                }
                if cell.is_still(state) {
                    return finding;
                }
            }
            crate::sync::back_off(&mut tries);
        }
    }

    /// Adds what a region holds at one moment. `false` if the table has another depth by now.
    pub fn read(&self, region: Region, contents: &mut Contents) -> bool {
        let (mut pages, mut tries) = (Vec::new(), 0);
        while let directory = self.directory()
            && directory.depth == region.depth
        {
            let cell = &directory.cells[region.number as usize];
            let state = cell.state();
            if state.is_empty() {
                return true;
            }
            cell.copy_pages(state.pages(), &mut pages);
            let crowd: Vec<_> = self.crowd.read().of(region).collect();
            if (state.is_plain() || state.is_crowded()) && cell.is_still(state) {
                contents.unpack(self.shape, region, &pages).expect("pages in memory are sound");
                contents.add(crowd);
                return true;
            }
            crate::sync::back_off(&mut tries);
        }
        false
    }

    pub fn crowd(&self) -> Crowd {
        self.crowd.read().clone()
    }

    /// Whether so many keys crowd this digest's page that it takes no more.
    pub fn refuses(&self, digest: Digest) -> bool {
        self.directory().cell(digest).state().is_crowded()
            && self.crowd.read().refuses(digest, self.depth())
    }
}

/// Stands in for the page of a region that has none.
static NO_PAGE: SharedPage = [const { AtomicU64::new(0) }; PAGE_WORDS];

/// Where a lookup will read, and the state that the answer must be checked against.
#[derive(Clone, Copy)]
pub(super) struct Aim<'a> {
    pub cell: &'a Cell,
    pub state: State,
    pub page: &'a SharedPage,
    pub spot: Spot,
}

impl<'a> Aim<'a> {
    #[inline(always)]
    pub fn new(directory: &'a Directory, digest: Digest) -> Self {
        let cell = directory.cell(digest);
        let state = cell.state();
        let spot = state.geometry().locate(digest, directory.depth);
        #[cfg(test)]
        crate::sync::checked::switch_point();
        Self { cell, state, page: cell.page(spot.page).unwrap_or(&NO_PAGE), spot }
    }

    #[inline(always)]
    pub fn prefetch(self, bit: usize) {
        prefetch(self.page.as_ptr().cast::<u8>().wrapping_add(bit / 8).cast());
    }

    /// `None` if it takes [`Table::find`] to tell.
    #[inline(always)]
    fn has<const TAGGED: bool>(
        self,
        lanes: impl Lanes,
        run: Run,
        live: Generation,
    ) -> Option<bool> {
        let dead = live.saturating_sub(self.state.base()).min(TAG_MAX + 1).into();
        let has = run_has::<TAGGED>(lanes, self.page, self.state.geometry(), self.spot, run, dead);
        has.filter(|_| self.state.is_plain() && self.cell.is_still(self.state))
    }
}

struct Has<'a, const TAGGED: bool>(&'a Table, Digest, Generation);

impl<const TAGGED: bool> Job for Has<'_, TAGGED> {
    type Output = bool;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> bool {
        let Self(table, digest, live) = self;
        let aim = Aim::new(table.directory(), digest);
        if table.shape.lines > 1 {
            // The run is most likely here, and its cache miss then overlaps the header's.
            let geometry = aim.state.geometry();
            let likely = geometry.slot_bit(aim.spot.word, aim.spot.position * 11 / 16);
            aim.prefetch(likely.saturating_sub(160));
            aim.prefetch(likely + 352);
        }
        let run = Run::quick(lanes, aim.page, aim.spot);
        aim.has::<TAGGED>(lanes, run, live)
            .unwrap_or_else(|| table.find(digest, 0).is_present(live))
    }
}

/// Each digest passes through stages that lie [`AHEAD`] apart, so that no stage waits for memory.
struct HasMany<'a, const TAGGED: bool> {
    table: &'a Table,
    digests: &'a [Digest],
    live: Generation,
    found: &'a mut [bool],
}

impl<const TAGGED: bool> Job for HasMany<'_, TAGGED> {
    type Output = ();

    #[inline(always)]
    fn run(self, lanes: impl Lanes) {
        const RING: usize = 4 * AHEAD;
        let Self { table, digests, live, found } = self;
        let (directory, count) = (table.directory(), digests.len().min(found.len()));
        let Some(&first) = digests.first() else { return };
        let mut aims = [Aim::new(directory, first); RING];
        let mut runs = [Run::default(); RING];
        let mut hard = Vec::new();
        let is_one_line = table.shape.lines == 1;
        for step in 0..count + 2 * AHEAD {
            if let Some(&digest) = digests.get(step) {
                let aim = Aim::new(directory, digest);
                aim.prefetch(aim.spot.word * 64);
                aims[step % RING] = aim;
            }
            if !is_one_line {
                let place = step.wrapping_sub(AHEAD) % RING;
                let aim = aims[place];
                let run = Run::quick(lanes, aim.page, aim.spot);
                let (geometry, word) = (aim.state.geometry(), aim.spot.word);
                let bit = geometry.slot_bit(word, run.first);
                let bit = std::hint::select_unpredictable(run.len == 0, word * 64, bit);
                aim.prefetch(bit);
                aim.prefetch(bit / 64 * 64 + 256);
                runs[place] = run;
            }
            let place = step.wrapping_sub(2 * AHEAD);
            if place < count {
                let aim = aims[place % RING];
                let run = match is_one_line {
                    true => Run::quick(lanes, aim.page, aim.spot),
                    false => runs[place % RING],
                };
                match aim.has::<TAGGED>(lanes, run, live) {
                    Some(has) => found[place] |= has,
                    None => {
                        (60..64).for_each(|line| aim.prefetch(line * 512));
                        hard.push(place);
                    }
                }
            }
        }
        for place in hard {
            found[place] |= table.find(digests[place], 0).is_present(live);
        }
    }
}
