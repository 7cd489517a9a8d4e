//! A table, as its writer holds it: resident in memory, or read by page.
//!
//! On disk it buffers inserts in a small table, and grows as a checkpoint merges the two. No entry
//! is ever deleted, since a key that matches one adds none of its own: removal uses tombstones.
//! A lost page becomes lost buckets, which answer "present" through every repack.

mod insert;
mod listed;

use std::sync::Arc;

use crate::engine::live::FilterHead;
use crate::engine::live::layer::table::frozen::FrozenTableLayer;
use crate::engine::live::layer::table::generations::LiveGeneration;
use crate::engine::live::layer::table::memory::{Memory, MemoryMut};
use crate::engine::live::layer::table::stored::StoredTable;
use crate::engine::live::layer::table::view::{LoadedTable, Place, TableView};
use crate::engine::live::layer::view::{Body, LayerView, Loaded};
use crate::error::Result;
use crate::filter::PAGE_BYTES;
use crate::filter::table::{Contents, Generation, Lengths, Region, TableShape, Terms};
use crate::storage::budget::{Account, Charge};
use crate::storage::pages::{GenerationEntry, LayerEntry, PageMap, TableEntry};

pub(in crate::engine::live) struct TableLayer {
    view: LayerView,
    /// The same as the view's body.
    shown: TableView,
    account: Arc<Account>,
    /// The pages as of the last checkpoint, and how many they are.
    stored: Arc<StoredTable>,
    stored_pages: u32,
    changes: Changes,
    /// Oldest first, and never empty.
    generations: Vec<Arc<LiveGeneration>>,
    lengths: Lengths,
    /// What follows from the last two, which would take too long to work out for each key.
    terms: Terms,
    /// What adopted memory has already been through, and a replay has yet to reach.
    ahead: Option<Terms>,
    /// Whether the log holds whole digests.
    keeps_digests: bool,
}

/// What differs from the stored pages.
enum Changes {
    /// A checkpoint is writing out what is `frozen`, or failed to.
    Buffered { frozen: Vec<Arc<Memory>>, open: Option<MemoryMut> },
    /// With what it takes to keep a checkpoint's moment.
    Resident { memory: MemoryMut, undo: Charge },
}

impl Changes {
    const NONE: Self = Self::Buffered { frozen: Vec::new(), open: None };
}

impl TableLayer {
    pub fn open(
        head: &FilterHead,
        account: &Arc<Account>,
        layer: &LayerEntry,
        shape: TableShape,
        page_map: Arc<PageMap>,
    ) -> Self {
        let entry = layer.table.as_ref().expect("a table has an entry");
        let (stored, length) = (StoredTable::new(shape, entry, page_map), entry.lengths.length());
        let live =
            |entry: &GenerationEntry| LiveGeneration::new(entry, head.expiry(entry.end_micros));
        let generations: Vec<_> = entry.generations.iter().map(live).collect();
        let place = Place::Paged { stored: stored.clone(), buffers: [].into() };
        let shown = TableView::new(place, &generations, shape, length);
        let mut layer = Self {
            view: LayerView::new(
                layer,
                shown.expiry(),
                account.budget(),
                Body::Table(shown.clone()),
            ),
            shown,
            account: account.clone(),
            stored,
            stored_pages: entry.pages,
            changes: Changes::NONE,
            generations,
            lengths: entry.lengths,
            terms: Terms::settled(length, 0, 0),
            ahead: None,
            keeps_digests: head.settings().keep_digests,
        };
        layer.renew_terms();
        layer
    }

    #[inline]
    pub fn view(&self) -> &LayerView {
        &self.view
    }

    /// The generation that takes inserts.
    #[inline]
    pub fn newest(&self) -> GenerationEntry {
        self.generations[self.generations.len() - 1].entry()
    }

    /// The rate of all the entries that it has not dropped.
    fn spent(&self) -> f64 {
        self.generations.iter().map(|generation| generation.entry().rate).sum()
    }

    /// The rate of the entries that have not expired by now.
    pub fn rate(&self, now: u64) -> f64 {
        self.shown.sum(Some(now), |generation| generation.rate)
    }

    fn renew_terms(&mut self) {
        let (budget, count) = (self.view.definition().spec.budget, self.view.count());
        let room = self.lengths.room(self.spent());
        let next = self.lengths.next(budget, self.lengths.ceiling(), count.saturating_add(room));
        let kept = self.generations[0].number.max(self.ahead.map_or(0, |ahead| ahead.kept));
        let terms = Terms::settled(self.lengths.length(), self.newest().number, kept);
        self.terms = Terms { room, next_length: next.length(), count, ..terms };
    }

    /// Makes the view show where the entries are, and which generations there are.
    fn show(&mut self) {
        let place = match &self.changes {
            Changes::Resident { memory, .. } => Place::Resident(memory.memory.clone()),
            Changes::Buffered { frozen, open } => {
                let buffers = frozen.iter().chain(open.iter().map(|open| &open.memory));
                Place::Paged { stored: self.stored.clone(), buffers: buffers.cloned().collect() }
            }
        };
        self.shown =
            TableView::new(place, &self.generations, self.stored.shape, self.lengths.length());
        self.view.set_body(Body::Table(self.shown.clone()));
    }

    /// Whether it should take the generation that begins now, or leave that to a new table and
    /// expire whole. That is how a window shrinks with its stream, and how it sheds lost pages.
    pub fn takes_next_generation(&self, now: u64) -> bool {
        /// Tags tell eight generations apart, and a repack should not be due at each.
        const SPAN_MAX: Generation = 6;
        const OVERSIZE_MAX: u64 = 4;
        const SMALL_PAGES: u64 = 16;
        let (newest, live) = (self.newest(), self.shown.live(Some(now)));
        let keys = newest.count.saturating_mul(crate::filter::Window::GENERATIONS_MAX);
        let needed = self.stored.shape.pages_at(keys, self.lengths.length());
        self.view.expiry() > now
            && newest.number < GenerationEntry::NUMBER_MAX
            && newest.number - live < SPAN_MAX
            && self.view.lost_share() == 0.0
            && self.view.pages() <= SMALL_PAGES.max(needed * OVERSIZE_MAX)
    }

    /// Begins a generation, unless this one was begun before.
    pub fn add_generation(&mut self, head: &FilterHead, number: Generation, end_micros: u64) {
        let newest = self.newest();
        if number > newest.number && newest.end_micros.is_some_and(|end| end <= end_micros) {
            let entry = GenerationEntry::new(number, Some(end_micros));
            self.generations.push(LiveGeneration::new(&entry, head.expiry(entry.end_micros)));
            self.renew_terms();
            self.show();
        }
    }

    /// Drops the generations that have expired by this logged time. The newest has not.
    pub fn expire(&mut self, micros: u64) {
        if self.shown.first_expiry() <= micros {
            self.generations.retain(|generation| generation.expiry > micros);
            self.view.set_count(self.generations.iter().map(|held| held.entry().count).sum());
            self.renew_terms();
            self.show();
        }
    }

    /// Accounts for what inserts have changed in memory.
    #[inline]
    fn charge(&mut self) {
        let (memory, stored_pages) = match &mut self.changes {
            Changes::Resident { memory, undo } => {
                undo.set(memory.writer.undo_bytes());
                self.account
                    .budget()
                    .add_dirty(memory.writer.take_fresh_pages() * PAGE_BYTES as u64);
                (memory, 0)
            }
            Changes::Buffered { open: Some(open), .. } => (open, self.stored_pages),
            Changes::Buffered { open: None, .. } => return,
        };
        memory.charge(&self.account);
        let pages = memory.writer.pages() + u64::from(stored_pages);
        if pages > self.view.pages() {
            self.view.set_pages(pages);
        }
    }

    /// Makes the table resident, if someone has loaded its pages.
    pub fn take_loaded(&mut self) {
        // A checkpoint of buffers arranges the pages anew, and the copy would not match them.
        let Changes::Buffered { frozen, open } = &mut self.changes else {
            return drop(self.view.take_loaded());
        };
        if !frozen.is_empty() {
            return;
        }
        let Some(Loaded::Table(LoadedTable { from, mut memory })) = self.view.take_loaded() else {
            return;
        };
        // A checkpoint that got in between has made the copy stale. A later use tries again.
        if !Arc::ptr_eq(&from, &self.stored) {
            return;
        }
        if let Some(buffer) = open.take() {
            let (table, mut contents) = (buffer.memory.table(), Contents::default());
            for region in Region::all(table.depth()) {
                contents.clear();
                table.read(region, &mut contents);
                for &entry in contents.entries() {
                    memory.writer.add(entry, &self.terms);
                }
            }
        }
        self.view.set_pages(memory.writer.pages());
        self.changes = Changes::Resident { memory, undo: self.account.charge() };
        self.stored = self.stored.uncached();
        self.charge();
        self.show();
    }

    /// Gives the table's memory back, unless it has changes to store first.
    pub fn evict(&mut self) -> bool {
        let is_stored = matches!(&self.changes, Changes::Resident { memory, .. } if memory.writer.is_all_stored());
        if is_stored {
            self.changes = Changes::NONE;
            self.show();
        }
        is_stored
    }

    /// Takes over the memory of the same table in an earlier version, and reads only the regions
    /// that have changed. Lookups in the earlier one go on, so no region may lose an entry.
    pub fn adopt(&mut self, earlier: Self) -> Result<()> {
        let Changes::Resident { mut memory, .. } = earlier.changes else { return Ok(()) };
        let (old, new) = (&earlier.stored, &self.stored);
        let is_alike = [old.depth, memory.memory.table().depth()] == [new.depth; 2]
            && old.crowd.is_empty()
            && new.crowd.is_empty();
        if !is_alike || !memory.fits(&self.account) {
            return Ok(());
        }
        let length = self
            .terms
            .length
            .max(earlier.terms.length)
            .max(earlier.ahead.map_or(0, |ahead| ahead.length));
        let ahead =
            Terms::settled(length, self.terms.generation, self.terms.kept.max(earlier.terms.kept));
        let (mut before, mut after) = (old.page_map.finder(), new.page_map.finder());
        memory.writer.abandon_freeze();
        for region in Region::all(new.depth).filter(|_| old.page_map.spec != new.page_map.spec) {
            if StoredTable::blocks(&mut before, region)? == StoredTable::blocks(&mut after, region)?
            {
                continue;
            }
            let (pages, writer) = (new.pages(&mut after, region)?, &mut memory.writer);
            if writer.is_stored(region) && pages.len() >= writer.pages_of(region) {
                writer.load(region, &pages, &new.crowd).ok_or_else(|| new.unsound())?;
            } else {
                let mut contents = Contents::default();
                new.unpack(region, &pages, &mut contents)?;
                writer.absorb(region, &contents, pages.len(), &ahead);
            }
        }
        self.changes = Changes::Resident { memory, undo: self.account.charge() };
        self.ahead = Some(ahead);
        self.renew_terms();
        self.charge();
        self.show();
        Ok(())
    }

    /// All but what the pages will come to when they are saved.
    pub fn entry(&self) -> TableEntry {
        let pages = match &self.changes {
            Changes::Resident { memory, .. } => memory.writer.pages() as u32,
            Changes::Buffered { .. } => self.stored_pages,
        };
        TableEntry {
            depth: self.stored.depth,
            pages,
            crowd: self.stored.crowd.clone(),
            lost: self.view.lost_share(),
            lengths: self.lengths,
            generations: self.generations.iter().map(|generation| generation.entry()).collect(),
        }
    }

    /// Sets aside the changes so far, with those of a checkpoint that failed.
    pub(super) fn freeze(&mut self) -> FrozenTableLayer {
        let (mut moment, listed) = (None, self.list());
        match &mut self.changes {
            Changes::Buffered { frozen, open } => {
                frozen.extend(open.take().map(|open| open.memory))
            }
            Changes::Resident { memory, .. } => {
                if memory.fits(&self.account) {
                    // If it has outgrown its list, the pages that did not change are not stored either.
                    if !self.stored.has_pages() && !memory.writer.is_all_stored() {
                        memory.writer.mark_all(true);
                    }
                    moment = Some(memory.writer.freeze());
                } else {
                    // It has outgrown the memory limit. As one large buffer, it goes with the checkpoint.
                    let (frozen, depth) =
                        (vec![memory.memory.clone()], memory.memory.table().depth());
                    (self.stored, self.stored_pages) = (self.stored.emptied(depth), 0);
                    self.changes = Changes::Buffered { frozen, open: None };
                    self.show();
                }
            }
        }
        let (view, stored) = (self.shown.clone(), self.stored.clone());
        FrozenTableLayer { view, stored, stored_pages: self.stored_pages, moment, listed }
    }

    /// Puts what was saved in place of the frozen changes.
    pub fn thaw(&mut self, saved: &LayerEntry, page_map: &Arc<PageMap>) {
        let entry = saved.table.as_ref().expect("a table has an entry");
        let is_same =
            Arc::ptr_eq(page_map, &self.stored.page_map) && entry.crowd == self.stored.crowd;
        if !is_same {
            self.stored = StoredTable::new(self.stored.shape, entry, page_map.clone());
        }
        self.stored_pages = entry.pages;
        self.view.set_stored_bytes(page_map.spec.bytes());
        match &mut self.changes {
            Changes::Resident { memory, .. } => memory.writer.thaw(),
            Changes::Buffered { frozen, .. } if frozen.is_empty() && is_same => {}
            Changes::Buffered { frozen, .. } => {
                frozen.clear();
                self.view.set_pages(entry.pages.into());
                self.show();
            }
        }
        self.charge();
    }
}
