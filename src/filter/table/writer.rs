//! The only right to change a table in memory: inserts, repacks and doublings.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::directory::{Cell, Directory};
use super::frozen::Undo;
use super::geometry::Geometry;
use super::insert::{Insert, NEARLY_FULL, is_stale, put_slot};
use super::lookup::Aim;
use super::search::{Form, Search, SharedPage};
use super::spread::Spread;
use super::{Contents, Crowd, Entry, FrozenTable, Outcome, Packed, REGION_PAGES};
use super::{Region, StoredPage, Table, TableShape, Terms, edit};
use crate::filter::kernel::{CHUNK, Kernel, Portable};
use crate::filter::memory::PagePool;
use crate::filter::{Digest, PAGE_BYTES, Page};

pub(crate) struct TableMut {
    table: Arc<Table>,
    directory: Arc<Directory>,
    pool: PagePool,
    /// With the copies of short entries, and with those that have expired.
    entries: u64,
    /// Whether the crowd may have an entry, which costs a lock to ask.
    has_crowd: bool,
    /// Regions that had a page that was nearly full, at some depth.
    due: Vec<Region>,
    changed: Changed,
    /// For the checkpoint that is copying the table.
    frozen: Option<Arc<FrozenTable>>,
}

/// A bit for each page of each region.
struct Changed {
    since_freeze: Vec<u8>,
    /// What a checkpoint is storing, or failed to.
    before_freeze: Vec<u8>,
    /// How many pages were changed for the first time since this was last taken.
    fresh: u64,
}

impl Changed {
    fn new(depth: u8, pages: u8) -> Self {
        Self { since_freeze: vec![pages; 1 << depth], before_freeze: vec![0; 1 << depth], fresh: 0 }
    }

    #[inline(always)]
    fn add(&mut self, region: Region, pages: u8) {
        let changed = &mut self.since_freeze[region.number as usize];
        self.fresh += u64::from((pages & !*changed).count_ones());
        *changed |= pages;
    }
}

impl TableMut {
    pub fn new(shape: TableShape, depth: u8) -> Self {
        Self::with_kernel(shape, depth, Kernel::for_tables())
    }

    pub(super) fn with_kernel(shape: TableShape, depth: u8, kernel: Kernel) -> Self {
        let directory = Arc::new(Directory::new(depth));
        let table = Arc::new(Table::new(shape, &directory, kernel));
        let (pool, changed) = (PagePool::default(), Changed::new(depth, 0));
        Self {
            table,
            directory,
            pool,
            entries: 0,
            has_crowd: false,
            due: Vec::new(),
            changed,
            frozen: None,
        }
    }

    /// The memory that a table of this depth takes with so many pages.
    pub fn bytes_for(depth: u8, pages: u64) -> u64 {
        pages * PAGE_BYTES as u64 + 2 * Directory::bytes(depth)
    }

    /// Takes the memory for so many pages at once. `None` if the system has none to give.
    pub fn reserve(&mut self, pages: u32) -> Option<()> {
        self.pool.reserve(pages, |chunk| self.table.own(chunk))
    }

    #[inline(always)]
    pub fn shared(&self) -> &Arc<Table> {
        &self.table
    }

    pub fn entries(&self) -> u64 {
        self.entries
    }

    #[inline]
    pub fn pages(&self) -> u64 {
        self.pool.taken()
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        Self::bytes_for(self.directory.depth, self.pages())
    }

    /// Whether some page may refuse keys.
    #[inline]
    pub fn has_crowd(&self) -> bool {
        self.has_crowd
    }

    /// Gives a region its stored pages, which are no fewer than it has and hold no less. `None` if
    /// they are no pages of such a table.
    pub fn load(&mut self, region: Region, pages: &[Page], crowd: &Crowd) -> Option<()> {
        let (shape, depth) = (self.table.shape, region.depth);
        let mut form = None;
        for page in pages {
            let Some(own) = StoredPage::new(page, shape, depth, pages.len())?.form() else {
                continue;
            };
            let first: &mut Form = form.get_or_insert(own);
            (first.geometry.index == own.geometry.index && first.base == own.base).then_some(())?;
        }
        // What a later repack would stumble over must be refused now.
        let mut contents = Contents::default();
        contents.unpack(shape, region, pages)?;
        let widest = shape.geometry(depth, pages.len(), Entry::LENGTH_MAX);
        let form = form.unwrap_or(Form::new(shape, widest, depth, 0));
        let mut before = Contents::default();
        self.table.read(region, &mut before);
        self.entries = (self.entries + contents.entries().len() as u64)
            .saturating_sub(before.entries().len() as u64);
        self.put(region, form, pages, &crowd.of(region).collect::<Vec<_>>());
        Some(())
    }

    pub fn pages_of(&self, region: Region) -> usize {
        self.directory.cells[region.number as usize].state().pages()
    }

    /// Adds to a region what `more` holds, and gives it at least so many pages.
    pub fn absorb(&mut self, region: Region, more: &Contents, pages: usize, terms: &Terms) {
        assert!(self.frozen.is_none(), "a table that a checkpoint is copying only takes inserts");
        let mut contents = self.contents(region, terms);
        let before = contents.entries().len();
        contents.add_part(more, region);
        contents.drop_before(terms.kept);
        self.entries += (contents.entries().len() - before) as u64;
        let packed =
            contents.pack(self.table.shape, region, pages.max(self.pages_of(region)), terms);
        self.put_packed(region, &packed);
    }

    /// Inserts in order.
    #[inline]
    pub fn insert(&mut self, digests: &[Digest], terms: &Terms, outcomes: &mut [Outcome]) {
        let mut done = 0;
        self.table.touch();
        while done < digests.len() {
            let frozen = self.frozen.clone();
            let mut undo = frozen.as_deref().map(FrozenTable::undo);
            let end = if undo.is_some() { digests.len().min(done + CHUNK) } else { digests.len() };
            let (digests, outcomes) = (&digests[done..end], &mut outcomes[done..end]);
            let (directory, shape, kernel) =
                (&*self.directory, self.table.shape, self.table.kernel);
            let Changed { since_freeze: changed, fresh, .. } = &mut self.changed;
            let due = &mut self.due;
            let taken = match shape.tagged {
                false => kernel.run(Insert::<false> {
                    directory,
                    shape,
                    changed,
                    fresh,
                    due,
                    digests,
                    terms,
                    outcomes,
                }),
                true => kernel.run(Insert::<true> {
                    directory,
                    shape,
                    changed,
                    fresh,
                    due,
                    digests,
                    terms,
                    outcomes,
                }),
            };
            let added = outcomes[..taken]
                .iter()
                .filter(|outcome| outcome.entered && outcome.from.is_none());
            self.entries += added.count() as u64;
            done += taken;
            if let Some(undo) = &mut undo {
                undo.record(&digests[..taken], terms, outcomes);
            }
            if let Some(&digest) = digests.get(taken) {
                outcomes[taken] = self.table.find(digest, terms.length).outcome(terms);
                if outcomes[taken].entered {
                    let entry = Entry::new(digest, terms.length, terms.generation);
                    self.place(entry, terms, undo.as_deref_mut());
                }
                done += 1;
            }
            if let Some(undo) = undo {
                Undo::let_go(undo);
            }
        }
    }

    /// Adds this very entry, whatever other entries cover its digests.
    pub fn add(&mut self, entry: Entry, terms: &Terms) {
        if entry.generation() < terms.kept {
            return;
        }
        for piece in entry.pieces(self.directory.depth) {
            if !self.table.find(piece.first(), piece.length()).has(piece) {
                let frozen = self.frozen.clone();
                self.place(piece, terms, frozen.as_deref().map(FrozenTable::undo).as_deref_mut());
            }
        }
    }

    /// How many regions [`TableMut::repack_ahead`] may have work with.
    #[inline]
    pub fn repacks_due(&self) -> usize {
        self.due.len()
    }

    /// Repacks one region that is nearly full, so that no insert has to. `false` if none is left.
    pub fn repack_ahead(&mut self, terms: &Terms) -> bool {
        let Some(region) = self.due.pop() else { return false };
        let (directory, shape) = (self.directory.clone(), self.table.shape);
        if region.depth != directory.depth {
            return true;
        }
        let cell = &directory.cells[region.number as usize];
        let (state, frozen) = (cell.state(), self.frozen.clone());
        let (form, pages) =
            (Form::new(shape, state.geometry(), region.depth, state.base()), state.pages());
        let is_tight = |index| edit::spare_left(cell.page(index), form.geometry) <= NEARLY_FULL;
        if pages < REGION_PAGES && (0..pages).any(is_tight) {
            if let Some(frozen) = frozen {
                frozen.undo().hold(region);
            }
            if form.base != terms.kept {
                self.repack(region, pages, terms, None);
            } else if !self.spread(region, form, terms) {
                let expected = shape.pages_for(region.depth, shape.expected, terms.length);
                self.repack(region, expected.max(pages + 1), terms, None);
            }
        }
        true
    }

    /// Finds room for an entry, by any means.
    #[inline(never)]
    fn place(&mut self, entry: Entry, terms: &Terms, mut undo: Option<&mut Undo>) {
        let directory = self.directory.clone();
        if entry.length() < directory.depth {
            let place = |piece| self.place(piece, terms, undo.as_deref_mut());
            return entry.pieces(directory.depth).for_each(place);
        }
        let (digest, shape) = (entry.first(), self.table.shape);
        let (aim, region) = (Aim::new(&directory, digest), Region::of(digest, directory.depth));
        if let Some(undo) = &mut undo {
            undo.hold(region);
        }
        let form = Form::new(shape, aim.state.geometry(), directory.depth, aim.state.base());
        let slot = form.slot(aim.spot, entry.length(), entry.generation());
        let is_due = shape.tagged && is_stale(form, entry.generation(), digest);
        if let Some(slot) = slot.filter(|_| !aim.state.is_empty() && !is_due) {
            let search = Search::new(Portable, aim.page, form, aim.spot, entry.length());
            if put_slot(Portable, &aim, search, slot) {
                self.entries += u64::from(search.same_bit.is_none());
                self.changed.add(region, 1 << aim.spot.page);
                return;
            }
        }
        aim.cell.prefetch_pages(aim.state.pages());
        let lacks_only_room = slot.is_some() && !is_due && form.base == terms.kept;
        if lacks_only_room && self.spread(region, form, terms) {
            return self.place(entry, terms, undo);
        }
        let is_full = if lacks_only_room && aim.state.pages() == REGION_PAGES {
            self.changed.add(region, 1 << aim.spot.page);
            self.has_crowd = true;
            let crowd = || self.table.crowd.write().add(entry);
            aim.cell.change(aim.state, aim.state.then(form, true), crowd);
            true
        } else {
            let mut contents = self.contents(region, terms);
            let before = contents.entries().len();
            contents.add_one(entry);
            self.entries += (contents.entries().len() - before) as u64;
            let expected = shape.pages_for(region.depth, shape.expected, terms.length);
            let least = if aim.state.is_empty() { 1 } else { aim.state.pages().max(expected) };
            let packed = contents.pack(shape, region, least, terms);
            self.put_packed(region, &packed);
            !packed.crowd.is_empty() || before as u64 > packed.form.geometry.roomy()
        };
        if is_full && self.may_double(terms) && self.hurry_laggards(terms, undo.as_deref_mut()) {
            self.double(terms, undo);
        }
    }

    /// Gives a full region one more page, if that changes no slot and drops no entry.
    fn spread(&mut self, region: Region, form: Form, terms: &Terms) -> bool {
        let cell = &self.directory.cells[region.number as usize];
        let (shape, from, pages) = (self.table.shape, form.geometry, cell.state().pages() + 1);
        let expected = shape.pages_for(region.depth, shape.expected, terms.length);
        if !cell.state().is_plain() || !(expected..=REGION_PAGES).contains(&pages) {
            return false;
        }
        let needed = shape.geometry_ahead(region.depth, pages, terms.length, from.full(), terms);
        if needed.position_bits != from.position_bits || needed.width > from.width {
            return false;
        }
        let form = Form { geometry: Geometry::of(shape.lines, pages, from.width), ..form };
        let spread = self.table.kernel.run(Spread { cell, from, to: form });
        spread
            .map(|pages| self.put_packed(region, &Packed { form, pages, crowd: Vec::new() }))
            .is_some()
    }

    /// What a region must go on holding.
    fn contents(&mut self, region: Region, terms: &Terms) -> Contents {
        let mut contents = Contents::default();
        assert!(self.table.read(region, &mut contents), "only the writer changes the depth");
        let before = contents.entries().len();
        contents.drop_before(terms.kept);
        self.entries = self.entries.saturating_sub((before - contents.entries().len()) as u64);
        contents
    }

    /// Keys that crowd one page must not make the whole table grow.
    fn may_double(&self, terms: &Terms) -> bool {
        let (shape, depth) = (self.table.shape, self.directory.depth);
        let count = self.entries.max(terms.count).saturating_mul(2);
        depth < Region::DEPTH_MAX && !shape.is_roomy(depth, REGION_PAGES, terms.length, count)
    }

    /// Gives a few more regions all their pages, and tells whether every region has them now. Among
    /// thousands, the first to be full comes long before the last, and one insert must not do it all.
    fn hurry_laggards(&mut self, terms: &Terms, mut undo: Option<&mut Undo>) -> bool {
        const AT_ONCE: usize = 8;
        let directory = self.directory.clone();
        let lags = |&(_, cell): &(Region, &Cell)| (1..REGION_PAGES).contains(&cell.state().pages());
        let regions = Region::all(directory.depth).zip(&directory.cells).filter(lags);
        let laggards: Vec<_> = regions.map(|(region, _)| region).take(AT_ONCE + 1).collect();
        for &region in laggards.iter().take(AT_ONCE) {
            self.repack(region, REGION_PAGES, terms, undo.as_deref_mut());
        }
        laggards.len() <= AT_ONCE
    }

    /// Makes two regions of each, which has all its pages or none. Only the crowd's entries move.
    fn double(&mut self, terms: &Terms, mut undo: Option<&mut Undo>) {
        let (old, shape) = (self.directory.clone(), self.table.shape);
        const HALF: usize = REGION_PAGES / 2;
        let new = Arc::new(Directory::new(old.depth + 1));
        for (region, cell) in Region::all(new.depth).zip(&new.cells) {
            let parent = &old.cells[region.number as usize / 2];
            let (state, first) = (parent.state(), region.number as usize % 2 * HALF);
            if state.is_empty() {
                continue;
            }
            for (index, page) in (first..first + HALF).map(|i| parent.page(i)).enumerate() {
                // SAFETY: the table owns the page, and is about to own the directory.
                unsafe { cell.set_page(index, page) };
            }
            let geometry = Geometry::of(shape.lines, HALF, state.geometry().width);
            let form = Form::new(shape, geometry, new.depth, state.base());
            let crowded = state.is_crowded() && self.table.crowd.read().of(region).next().is_some();
            cell.change(cell.state(), state.then(form, crowded), || {});
        }
        self.table.publish(&new);
        for cell in &old.cells {
            cell.begin_change(cell.state());
        }
        // Every page has another number now.
        self.changed = Changed { fresh: self.pages(), ..Changed::new(new.depth, (1 << HALF) - 1) };
        self.directory = new.clone();
        for (region, cell) in Region::all(new.depth).zip(&new.cells) {
            if cell.state().is_crowded() {
                self.repack(region, HALF, terms, undo.as_deref_mut());
            }
        }
        self.has_crowd = !self.table.crowd.read().is_empty();
    }

    fn repack(&mut self, region: Region, pages: usize, terms: &Terms, undo: Option<&mut Undo>) {
        if let Some(undo) = undo {
            undo.hold(region);
        }
        let packed = self.contents(region, terms).pack(self.table.shape, region, pages, terms);
        self.put_packed(region, &packed);
    }

    fn put_packed(&mut self, region: Region, packed: &Packed) {
        self.put(region, packed.form, &packed.pages, &packed.crowd);
        self.changed.add(region, u8::MAX >> (REGION_PAGES - packed.pages.len()));
    }

    /// The region keeps the memory that it has, so the table is never held twice.
    fn put(&mut self, region: Region, form: Form, pages: &[Page], crowd: &[Entry]) {
        let cell: &Cell = &self.directory.cells[region.number as usize];
        let state = cell.state();
        self.has_crowd |= !crowd.is_empty();
        for index in state.pages()..pages.len() {
            let page = self.pool.take(|chunk| self.table.own(chunk)).cast::<SharedPage>();
            // SAFETY: the table owns both the page and the directory.
            unsafe { cell.set_page(index, page) };
            // The first write to new memory is slow, and no lookup should wait for it.
            cell.page(index)[0].store(0, Relaxed);
        }
        cell.change(state, state.then(form, !crowd.is_empty()), || {
            for (page, words) in (0..pages.len()).map(|index| cell.page(index)).zip(pages) {
                page.iter().zip(words).for_each(|(word, &value)| word.store(value, Relaxed));
                #[cfg(test)]
                crate::sync::checked::switch_point();
            }
            if state.is_crowded() || !crowd.is_empty() {
                self.table.crowd.write().replace(region, crowd);
            }
        });
    }

    /// How many pages were changed for the first time since the last freeze, and since this was
    /// last asked.
    #[inline]
    pub fn take_fresh_pages(&mut self) -> u64 {
        std::mem::take(&mut self.changed.fresh)
    }

    /// Whether no page differs from the stored one.
    pub fn is_all_stored(&self) -> bool {
        Region::all(self.directory.depth).all(|region| self.is_stored(region))
    }

    /// Whether the region has the pages that it was loaded with, or last stored with.
    pub fn is_stored(&self, region: Region) -> bool {
        let number = region.number as usize;
        self.changed.since_freeze[number] | self.changed.before_freeze[number] == 0
    }

    /// Makes all pages count as changed, or none, for a table whose stored form has no pages.
    pub fn mark_all(&mut self, changed: bool) {
        for (pages, cell) in self.changed.since_freeze.iter_mut().zip(&self.directory.cells) {
            *pages = if changed { ((1u16 << cell.state().pages()) - 1) as u8 } else { 0 };
        }
        self.changed.fresh = 0;
    }

    /// Marks the moment that a checkpoint will store, with the changes of one that failed.
    pub fn freeze(&mut self) -> Arc<FrozenTable> {
        let Changed { since_freeze, before_freeze, .. } = &mut self.changed;
        for (before, since) in before_freeze.iter_mut().zip(since_freeze) {
            *before |= std::mem::take(since);
        }
        let frozen = FrozenTable::new(&self.table, &self.directory, before_freeze);
        self.frozen = Some(frozen.clone()).filter(|frozen| frozen.has_changes());
        frozen
    }

    /// Nobody is copying what was frozen any more, and it was not stored.
    pub fn abandon_freeze(&mut self) {
        self.frozen = None;
    }

    /// The checkpoint has stored what was frozen.
    pub fn thaw(&mut self) {
        self.changed.before_freeze.fill(0);
        self.frozen = None;
    }

    /// What it takes to keep the frozen moment while inserts go on.
    #[inline]
    pub fn undo_bytes(&self) -> u64 {
        self.frozen.as_ref().map_or(0, |frozen| frozen.undo().bytes())
    }
}
