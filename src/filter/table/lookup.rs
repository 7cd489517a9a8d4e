//! A table in memory, as lookups see it. They take no lock.

use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::bucket::{Bucket, Run};
use super::directory::{Cell, Directory, State};
use super::geometry::{SPARE_WORD, Spot, TAG_MAX};
use super::search::{Form, Search, SharedPage};
use super::{Contents, Crowd, Finding, Generation, Region, TableShape};
use crate::filter::kernel::{Job, Kernel, Lanes, Portable, prefetch};
use crate::filter::memory::{Idleness, Lines};
use crate::filter::{Digest, LINE_WORDS};
use crate::sync::{Mutex, RwLock};

/// A batch asks for the cache lines of so many digests at a time.
const BLOCK: usize = 16;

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
        match (self.shape.tagged, self.shape.lines == 1) {
            (false, false) => self.kernel.run(Has::<false, false>(self, digest, live)),
            (false, true) => self.kernel.run(Has::<false, true>(self, digest, live)),
            (true, false) => self.kernel.run(Has::<true, false>(self, digest, live)),
            (true, true) => self.kernel.run(Has::<true, true>(self, digest, live)),
        }
    }

    /// Sets `found` for each digest that is present, and clears none.
    pub fn contains_many(&self, digests: &[Digest], live: Generation, found: &mut [bool]) {
        let (table, kernel) = (self, self.kernel);
        match (self.shape.tagged, self.shape.lines == 1) {
            (false, false) => kernel.run(HasMany::<false, false> { table, digests, live, found }),
            (false, true) => kernel.run(HasMany::<false, true> { table, digests, live, found }),
            (true, false) => kernel.run(HasMany::<true, false> { table, digests, live, found }),
            (true, true) => kernel.run(HasMany::<true, true> { table, digests, live, found }),
        }
    }

    /// Asks for the cache lines that an insert of this digest will change.
    #[inline(always)]
    pub fn prefetch(&self, digest: Digest) {
        Aim::new(self.directory(), digest).bucket().prefetch_whole(self.shape.lines);
    }

    #[cold]
    #[inline(never)]
    fn contains_slowly(&self, digest: Digest, live: Generation) -> bool {
        self.find(digest, 0).is_present(live)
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
            if state.is_plain() || state.is_crowded() {
                let mut finding =
                    Search::new(Portable, cell.page(spot.page), form, spot, length).finding;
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

/// Where a digest lies, by the state that its region had.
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
        Self { cell, state, page: cell.page(spot.page), spot }
    }

    #[inline(always)]
    pub fn prefetch_spare(&self) {
        self.page[SPARE_WORD..].chunks(LINE_WORDS).for_each(|line| prefetch(line.as_ptr().cast()));
    }

    #[inline(always)]
    pub fn bucket(self) -> Bucket<'a> {
        Bucket::new(self.page, self.spot.word)
    }
}

/// As little of an [`Aim`] as a lookup needs, since a batch carries it from stage to stage.
#[derive(Clone, Copy)]
struct Sight<'a> {
    cell: &'a Cell,
    state: State,
    bucket: Bucket<'a>,
    rest: u64,
    position: u32,
}

impl<'a> Sight<'a> {
    #[inline(always)]
    fn new(directory: &'a Directory, digest: Digest) -> Self {
        let aim = Aim::new(directory, digest);
        let Spot { position, rest, .. } = aim.spot;
        Self { cell: aim.cell, state: aim.state, bucket: aim.bucket(), rest, position }
    }

    /// `None` if it takes [`Table::find`] to tell.
    #[inline(always)]
    fn has<const TAGGED: bool, const ONE_LINE: bool>(
        &self,
        lanes: impl Lanes,
        run: Run,
        live: Generation,
    ) -> Option<bool> {
        let dead = live.saturating_sub(self.state.base()).min(TAG_MAX + 1).into();
        let has =
            self.bucket.has::<TAGGED, ONE_LINE>(lanes, self.state.geometry(), run, self.rest, dead);
        has.filter(|_| self.state.is_plain() && self.cell.is_still(self.state))
    }
}

struct Has<'a, const TAGGED: bool, const ONE_LINE: bool>(&'a Table, Digest, Generation);

impl<const TAGGED: bool, const ONE_LINE: bool> Job for Has<'_, TAGGED, ONE_LINE> {
    type Output = bool;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> bool {
        let sight = Sight::new(self.0.directory(), self.1);
        if !ONE_LINE {
            // The run is most likely here, and its cache miss then overlaps the header's.
            let likely = sight.state.geometry().likely_bit(sight.position);
            sight.bucket.prefetch(likely);
            sight.bucket.prefetch(likely + 512);
        }
        let run = sight.bucket.run(lanes, sight.position);
        sight
            .has::<TAGGED, ONE_LINE>(lanes, run, self.2)
            .unwrap_or_else(|| self.0.contains_slowly(self.1, self.2))
    }
}

/// Each block of digests passes through stages, with other blocks' work between them, so that no
/// stage waits for memory.
struct HasMany<'a, const TAGGED: bool, const ONE_LINE: bool> {
    table: &'a Table,
    digests: &'a [Digest],
    live: Generation,
    found: &'a mut [bool],
}

impl<const TAGGED: bool, const ONE_LINE: bool> Job for HasMany<'_, TAGGED, ONE_LINE> {
    type Output = ();

    #[inline(always)]
    fn run(self, lanes: impl Lanes) {
        const RING: usize = 4;
        let Self { table, digests, live, found } = self;
        let (directory, blocks) = (table.directory(), digests.len().div_ceil(BLOCK));
        let Some(&first) = digests.first() else { return };
        let mut sights = [[Sight::new(directory, first); BLOCK]; RING];
        let mut runs = [[Run::default(); BLOCK]; RING];
        let (mut coming, mut answers, mut hard) =
            (digests.chunks(BLOCK), found[..digests.len()].chunks_mut(BLOCK), Vec::new());
        for step in 0..blocks + 2 {
            for (sight, &digest) in sights[step % RING].iter_mut().zip(coming.next().unwrap_or(&[]))
            {
                *sight = Sight::new(directory, digest);
                sight.bucket.prefetch(0);
            }
            if !ONE_LINE && (1..=blocks).contains(&step) {
                for (sight, run) in
                    sights[(step - 1) % RING].iter().zip(&mut runs[(step - 1) % RING])
                {
                    *run = sight.bucket.run(lanes, sight.position);
                    let bit = Bucket::run_bit(sight.state.geometry(), *run) / 64 * 64;
                    sight.bucket.prefetch(bit);
                    sight.bucket.prefetch(bit + 256);
                }
            }
            let Some(block) = step.checked_sub(2) else { continue };
            let due = sights[block % RING].iter().zip(&runs[block % RING]);
            for (place, ((sight, &run), found)) in
                due.zip(answers.next().unwrap_or(&mut [])).enumerate()
            {
                let run = if ONE_LINE { sight.bucket.run(lanes, sight.position) } else { run };
                match sight.has::<TAGGED, ONE_LINE>(lanes, run, live) {
                    Some(has) => *found |= has,
                    None => defer(table, digests, block * BLOCK + place, &mut hard),
                }
            }
        }
        for place in hard {
            found[place] |= table.contains_slowly(digests[place], live);
        }
    }
}

/// Leaves a lookup for later, when its page's spare will have arrived.
#[cold]
#[inline(never)]
fn defer(table: &Table, digests: &[Digest], place: usize, hard: &mut Vec<usize>) {
    Aim::new(table.directory(), digests[place]).prefetch_spare();
    hard.push(place);
}
