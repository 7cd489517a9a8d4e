//! How a version describes its filters. Every struct here is part of the file format.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{FileKind, FilterList, LayerEntry, PageMapSpec};
use crate::error::{Error, Result};
use crate::filter::{Digest, PAGE_BYTES, Settings};

/// The longest name of a filter, a cursor or a snapshot.
pub(crate) const NAME_BYTES_MAX: usize = 1024;
pub(crate) const CURSOR_BYTES_MAX: usize = 4096;
pub(crate) const PAGE_DIGESTS: usize = PAGE_BYTES / size_of::<Digest>();

pub(crate) type Cursors = BTreeMap<String, Vec<u8>>;
/// The digests that were removed from a window, by the time at which their bits expire.
pub(crate) type RemovedUntil = BTreeMap<u64, BTreeSet<Digest>>;

/// What a cursor takes in memory: its owner, the stored version, a checkpoint and the next version
/// may each have a copy.
pub(crate) fn cursor_memory((name, value): (&String, &Vec<u8>)) -> u64 {
    4 * (name.len() + value.len()) as u64 + 256
}

/// What is decided when a filter is created.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FilterDefinition {
    pub id: u64,
    /// The id it was created with. A rebuild changes the id and keeps this.
    pub lineage: u64,
    pub name: String,
    pub settings: Settings,
}

impl FilterDefinition {
    pub fn is_valid(&self) -> bool {
        (1..=NAME_BYTES_MAX).contains(&self.name.len()) && self.settings.is_valid()
    }
}

/// Digests packed into pages.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DigestsEntry {
    pub count: u64,
    pub page_map: PageMapSpec,
}

impl DigestsEntry {
    pub fn pages(&self) -> u64 {
        self.count.div_ceil(PAGE_DIGESTS as u64)
    }

    /// How many digests one of its pages holds.
    pub fn count_in_page(&self, page: u32) -> u64 {
        self.count.saturating_sub(u64::from(page) * PAGE_DIGESTS as u64).min(PAGE_DIGESTS as u64)
    }

    fn is_valid(&self) -> bool {
        // The last leaf takes no space if all that it holds is the digest of zeros.
        let leaves = self.page_map.root.len() as u64 + 1;
        self.page_map.is_valid(self.pages()) && self.pages() <= leaves * 256
    }
}

/// A filter's jobs. Their lists hold cells of 16 bytes, which are stored as digests are.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobsEntry {
    /// Oldest first, like the indexes.
    pub volumes: Vec<VolumeEntry>,
    pub indexes: Vec<DigestsEntry>,
    /// The position of the next piece. Positions count cells, through the filter's life.
    pub end: u64,
    /// The hashes of the latest names, so that those jobs are known even if all their pages are lost.
    pub latest: Vec<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct VolumeEntry {
    /// The position of its first cell.
    pub start: u64,
    /// How many jobs began in it.
    pub jobs: u64,
    pub cells: DigestsEntry,
}

impl JobsEntry {
    pub fn lists(&self) -> impl Iterator<Item = &DigestsEntry> {
        self.volumes.iter().map(|volume| &volume.cells).chain(&self.indexes)
    }

    fn lists_mut(&mut self) -> impl Iterator<Item = &mut DigestsEntry> {
        self.volumes.iter_mut().map(|volume| &mut volume.cells).chain(&mut self.indexes)
    }

    fn is_valid(&self) -> bool {
        // Where no key was new, a volume has pages of zeros, and may lack whole leaves.
        let volume_is_valid = |VolumeEntry { start, cells, .. }: &VolumeEntry| {
            cells.page_map.is_valid(cells.pages()) && start.saturating_add(cells.count) <= self.end
        };
        self.end < 1 << 62
            && self.volumes.iter().all(volume_is_valid)
            && self.indexes.iter().all(DigestsEntry::is_valid)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FilterEntry {
    pub definition: FilterDefinition,
    /// Being built to take over from the filter of the same name, and hidden until it does.
    pub staged: bool,
    /// Acknowledged keys were lost, and the operator accepted that.
    pub lossy: bool,
    /// Some kept digests were lost, so the filter cannot be rebuilt from them.
    pub digests_incomplete: bool,
    /// The latest time that the filter is known to have reached.
    pub time_micros: Option<u64>,
    pub next_layer: u32,
    /// Oldest first.
    pub layers: Vec<LayerEntry>,
    pub cursors: BTreeMap<String, Vec<u8>>,
    pub kept: DigestsEntry,
    pub tombstones: DigestsEntry,
    /// When the whole filter is gone.
    pub expiry_micros: Option<u64>,
    pub removals: RemovedUntil,
    pub jobs: JobsEntry,
}

impl FilterEntry {
    /// A filter with no layer yet.
    pub fn new(definition: FilterDefinition, staged: bool) -> Self {
        Self {
            definition,
            staged,
            lossy: false,
            digests_incomplete: false,
            time_micros: None,
            next_layer: 0,
            layers: Vec::new(),
            cursors: BTreeMap::new(),
            kept: DigestsEntry::default(),
            tombstones: DigestsEntry::default(),
            expiry_micros: None,
            removals: RemovedUntil::new(),
            jobs: JobsEntry::default(),
        }
    }

    /// Leaves out the kept digests. Removals stay, and only a filter that keeps digests can have and
    /// undo them, so one with removals goes on as if its digests were lost.
    pub fn forget_digests(&mut self) {
        let has_removals = self.tombstones.count > 0;
        self.kept = DigestsEntry::default();
        (self.definition.settings.keep_digests, self.digests_incomplete) =
            (has_removals, has_removals);
    }

    pub fn page_maps(&self) -> impl Iterator<Item = &PageMapSpec> {
        let layers = self.layers.iter().map(|layer| &layer.page_map);
        let lists = [&self.kept, &self.tombstones].into_iter().chain(self.jobs.lists());
        layers.chain(lists.map(|list| &list.page_map))
    }

    pub fn into_page_maps(mut self) -> Vec<PageMapSpec> {
        self.page_maps_mut().map(|(_, page_map)| std::mem::take(page_map)).collect()
    }

    pub fn page_maps_mut(&mut self) -> impl Iterator<Item = (FileKind, &mut PageMapSpec)> {
        let layers = self.layers.iter_mut().map(|layer| (FileKind::Bits, &mut layer.page_map));
        let lists = [&mut self.kept, &mut self.tombstones].into_iter().chain(self.jobs.lists_mut());
        layers.chain(lists.map(|list| (FileKind::Digests, &mut list.page_map)))
    }

    /// A manifest that no open would take must never replace a good one.
    pub fn check_storable(&self) -> Result<()> {
        self.is_valid().then_some(()).ok_or_else(|| {
            let name = &self.definition.name;
            Error::Unsupported(format!("filter {name:?} would pass the limits of the file format"))
        })
    }

    pub fn is_valid(&self) -> bool {
        let has_window = self.definition.settings.window.is_some();
        let layer_is_valid = |layer: &LayerEntry| {
            layer.is_valid(has_window) && layer.definition.number < self.next_layer
        };
        self.definition.is_valid()
            && self.layers.iter().all(layer_is_valid)
            && self.kept.is_valid()
            && self.tombstones.is_valid()
            && self.jobs.is_valid()
            && (self.removals.is_empty() || has_window)
    }
}

/// A named version.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SnapshotEntry {
    pub name: String,
    pub version: u64,
    pub created_micros: u64,
    /// They follow the snapshot in sections of their own.
    #[serde(skip)]
    pub filters: FilterList,
    pub cursors: Cursors,
}
