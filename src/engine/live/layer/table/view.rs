//! A table as lookups see it, in memory or on disk.

use std::iter::Sum;
use std::sync::Arc;

use super::generations::LiveGeneration;
use super::memory::{Memory, MemoryMut};
use super::rewrite::TableReader;
use super::stored::StoredTable;
use crate::error::Result;
use crate::filter::Digest;
use crate::filter::table::{Contents, Generation, Region, Table, TableMut, TableShape, Terms};
use crate::storage::budget::Budget;
use crate::storage::pages::GenerationEntry;

#[derive(Clone)]
pub(crate) struct TableView(Arc<Parts>);

struct Parts {
    place: Place,
    /// Oldest first, and never empty.
    generations: Box<[Arc<LiveGeneration>]>,
    shape: TableShape,
    length: u8,
}

/// Both give the same answers.
#[derive(Clone)]
pub(crate) enum Place {
    Resident(Arc<Memory>),
    /// Pages and buffers are only ever swapped together, so no entry is missed on its way between
    /// them. Each buffer is a small table.
    Paged {
        stored: Arc<StoredTable>,
        buffers: Box<[Arc<Memory>]>,
    },
}

pub(crate) struct LoadedTable {
    pub from: Arc<StoredTable>,
    pub memory: MemoryMut,
}

impl TableView {
    pub(in crate::engine::live::layer) fn new(
        place: Place,
        generations: &[Arc<LiveGeneration>],
        shape: TableShape,
        length: u8,
    ) -> Self {
        Self(Arc::new(Parts { place, generations: generations.into(), shape, length }))
    }

    pub(in crate::engine::live::layer) fn place(&self) -> &Place {
        &self.0.place
    }

    /// About how many keys it takes with so many pages, before it grows past what it expects.
    pub fn capacity(&self, pages: u64) -> u64 {
        self.0.shape.capacity(pages.max(1), self.0.length).max(self.0.shape.expected)
    }

    /// No entry was longer when this view was made.
    pub fn length(&self) -> u8 {
        self.0.length
    }

    #[inline]
    pub(in crate::engine::live::layer) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    pub(in crate::engine::live::layer) fn in_memory(&self) -> Option<&Arc<Table>> {
        match &self.0.place {
            Place::Resident(memory) => Some(memory.table()),
            Place::Paged { .. } => None,
        }
    }

    pub(in crate::engine::live::layer) fn first_expiry(&self) -> u64 {
        self.0.generations[0].expiry
    }

    pub(in crate::engine::live::layer) fn expiry(&self) -> u64 {
        self.0.generations[self.0.generations.len() - 1].expiry
    }

    /// The oldest generation that has not expired by now.
    #[inline]
    pub(in crate::engine::live::layer) fn live(&self, now: Option<u64>) -> Generation {
        let mut generations = self.0.generations.iter();
        generations.find(|held| Some(held.expiry) > now).map_or(Generation::MAX, |held| held.number)
    }

    /// Adds up a figure of the generations that have not expired by now.
    pub fn sum<T: Sum>(&self, now: Option<u64>, figure: impl Fn(GenerationEntry) -> T) -> T {
        let live = self.0.generations.iter().filter(|held| Some(held.expiry) > now);
        live.map(|held| figure(held.entry())).sum()
    }

    /// Sets `found` for each digest that is present, and clears none. May read pages.
    pub(in crate::engine::live::layer) fn contains_many(
        &self,
        now: Option<u64>,
        digests: &[Digest],
        found: &mut [bool],
    ) -> Result<()> {
        let live = self.live(now);
        match &self.0.place {
            Place::Resident(memory) => memory.table().touch().contains_many(digests, live, found),
            Place::Paged { stored, buffers } => {
                for buffer in buffers {
                    buffer.table().contains_many(digests, live, found);
                }
                let open: Vec<_> = (0..digests.len()).filter(|&place| !found[place]).collect();
                stored.find(digests, open.into_iter(), 0, |place, finding| {
                    found[place] |= finding.is_present(live)
                })?;
            }
        }
        Ok(())
    }

    /// Reads all that it holds, with the changes made before the call.
    pub fn reader(&self) -> TableReader {
        match &self.0.place {
            Place::Resident(memory) => TableReader::new(None, std::slice::from_ref(memory)),
            Place::Paged { stored, buffers } => TableReader::new(Some(stored), buffers),
        }
    }

    /// The chance that a stranger is reported, from the entries that are really there.
    pub fn measure(&self, now: Option<u64>) -> Result<f64> {
        let (mut reader, mut contents, mut rate) = (self.reader(), Contents::default(), 0.0);
        for region in Region::all(reader.depth()) {
            contents.clear();
            reader.add_to(&mut contents, region)?;
            rate += contents.rate(self.live(now)) + contents.lost_share();
        }
        Ok(rate.min(1.0))
    }

    /// `None` if `pages` do not fit, or it is in memory.
    pub(in crate::engine::live::layer) fn load(
        &self,
        budget: &Arc<Budget>,
        pages: u64,
    ) -> Result<Option<LoadedTable>> {
        let Place::Paged { stored, .. } = &self.0.place else { return Ok(None) };
        let Some(charge) = budget.reserve_layer(TableMut::bytes_for(stored.depth, pages.max(1)))
        else {
            return Ok(None);
        };
        let mut writer = TableMut::new(stored.shape, stored.depth);
        let blocks = stored.page_map.spec.uses.values().map(|&blocks| u64::from(blocks)).sum();
        if writer.reserve(pages.min(blocks) as u32).is_none() {
            return Ok(None);
        }
        if stored.is_listed() {
            let (newest, kept) = (self.0.generations.len() - 1, self.0.generations[0].number);
            let terms = Terms::settled(self.0.length, self.0.generations[newest].number, kept);
            stored.load_list(&mut writer, &terms);
        }
        let mut finder = stored.page_map.finder();
        for region in Region::all(stored.depth) {
            let pages = stored.pages(&mut finder, region)?;
            if !pages.is_empty() {
                writer.load(region, &pages, &stored.crowd).ok_or_else(|| stored.unsound())?;
            }
        }
        Ok(Some(LoadedTable { from: stored.clone(), memory: MemoryMut::new(writer, Some(charge)) }))
    }
}
