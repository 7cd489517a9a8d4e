//! A manifest's filters in memory. Each stays in its stored form until it is needed, which takes a
//! quarter of the space, and the versions in which it is the same share one copy.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::sections::{filter_section, take_filter};
use super::{FilterEntry, cursor_memory};
use crate::storage::context::YEAR_9999;
use crate::storage::header::Unreadable;

/// What the allocator and the reference counts add to each filter.
const OVERHEAD_BYTES: usize = 32;

/// One allocation: the facts, the files that it uses, its name, and its section.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct PackedFilter(Arc<[u8]>);

/// What can be asked of all of a store's filters, without unpacking any.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Facts {
    id: u64,
    expiry_micros: u64,
    due_micros: u64,
    well_from_micros: u64,
    cursor_bytes: u64,
    uses: u32,
    name_bytes: u16,
    staged: u8,
    may_need_rebuild: u8,
}

/// A file, and the blocks that one page map has in it.
type Use = [u64; 2];

impl PackedFilter {
    pub fn of(entry: &FilterEntry) -> Self {
        Self::new(entry, &filter_section(entry))
    }

    pub(super) fn decode(section: &[u8]) -> Result<Self, Unreadable> {
        let entry = take_filter(section)?;
        if !entry.is_valid() {
            return Err(Unreadable::Damaged("the manifest holds an impossible value"));
        }
        Ok(Self::new(&entry, section))
    }

    fn new(entry: &FilterEntry, section: &[u8]) -> Self {
        let uses = entry.page_maps().flat_map(|page_map| &page_map.uses);
        let uses: Vec<Use> = uses.map(|(&file, &blocks)| [file, blocks.into()]).collect();
        let (name, settings) = (entry.definition.name.as_bytes(), &entry.definition.settings);
        let expiry_micros = entry.expiry_micros.unwrap_or(u64::MAX);
        let on_our_clock = settings.window.filter(|window| !window.event_time);
        let first_end = entry.layers.first().and_then(|layer| layer.ends().next());
        let first_expiry = on_our_clock.zip(first_end).map(|(w, end)| end.saturating_add(w.micros));
        let is_unwell = entry.lossy
            || entry.layers.iter().any(|layer| layer.lost_share() > 0.0)
            || entry.time_micros > Some(YEAR_9999);
        let logged = on_our_clock.and(entry.time_micros).unwrap_or(0);
        let has_waste = entry.tombstones.count > 0
            || entry.layers.first().is_some_and(|layer| entry.kept.count > layer.count);
        let facts = Facts {
            id: entry.definition.id,
            expiry_micros,
            due_micros: expiry_micros.min(first_expiry.unwrap_or(u64::MAX)),
            well_from_micros: if is_unwell { u64::MAX } else { logged },
            cursor_bytes: entry.cursors.iter().map(cursor_memory).sum(),
            uses: uses.len() as u32,
            name_bytes: name.len() as u16,
            staged: entry.staged.into(),
            may_need_rebuild: u8::from(
                settings.keep_digests && (entry.layers.len() > 1 || has_waste || is_unwell),
            ),
        };
        let parts = [bytemuck::bytes_of(&facts), bytemuck::cast_slice(&uses), name, section];
        Self(parts.concat().into())
    }

    fn facts(&self) -> Facts {
        bytemuck::pod_read_unaligned(&self.0[..size_of::<Facts>()])
    }

    fn parts(&self) -> [&[u8]; 3] {
        let (facts, rest) = (self.facts(), &self.0[size_of::<Facts>()..]);
        let (uses, rest) = rest.split_at(facts.uses as usize * size_of::<Use>());
        let (name, section) = rest.split_at(facts.name_bytes.into());
        [uses, name, section]
    }

    pub fn unpack(&self) -> FilterEntry {
        take_filter(self.section()).expect("it was decoded or encoded before")
    }

    pub(super) fn section(&self) -> &[u8] {
        self.parts()[2]
    }

    pub fn id(&self) -> u64 {
        self.facts().id
    }

    pub fn name(&self) -> &str {
        str::from_utf8(self.parts()[1]).expect("it was a string")
    }

    /// Each page map's files, with the blocks that it has in them.
    pub fn uses(&self) -> impl Iterator<Item = (u64, u64)> {
        let uses = self.parts()[0].chunks_exact(size_of::<Use>());
        uses.map(|bytes| bytemuck::pod_read_unaligned::<Use>(bytes).into())
    }

    pub fn is_staged(&self) -> bool {
        self.facts().staged != 0
    }

    pub fn expiry_micros(&self) -> Option<u64> {
        Some(self.facts().expiry_micros).filter(|&micros| micros != u64::MAX)
    }

    /// Whether it or one of its generations has expired.
    pub fn is_due(&self, now: u64) -> bool {
        self.facts().due_micros <= now
    }

    /// `false` only if its health is `Ok`.
    pub fn may_be_unwell(&self, now: u64) -> bool {
        now < self.facts().well_from_micros
    }

    /// `false` only if a rebuild would change nothing.
    pub fn may_need_rebuild(&self) -> bool {
        self.facts().may_need_rebuild != 0
    }

    /// The same for all that share one copy.
    pub fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.len() + OVERHEAD_BYTES + self.facts().cursor_bytes as usize
    }
}

/// The filters of one version, by id. Clones are cheap.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct FilterList(Arc<Vec<PackedFilter>>);

impl FilterList {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn packed(&self) -> &[PackedFilter] {
        &self.0
    }

    pub fn iter(&self) -> impl Iterator<Item = FilterEntry> {
        self.0.iter().map(PackedFilter::unpack)
    }

    pub fn get(&self, id: u64) -> Option<&PackedFilter> {
        self.0.binary_search_by_key(&id, PackedFilter::id).ok().map(|index| &self.0[index])
    }

    /// Takes the place of the filter with the same id, which must be there.
    pub fn put(&mut self, entry: &FilterEntry) {
        let found = self.0.binary_search_by_key(&entry.definition.id, PackedFilter::id);
        Arc::make_mut(&mut self.0)[found.expect("it was taken from here")] =
            PackedFilter::of(entry);
    }

    pub fn retain(&mut self, keep: impl FnMut(&PackedFilter) -> bool) {
        Arc::make_mut(&mut self.0).retain(keep);
    }
}

impl FromIterator<PackedFilter> for FilterList {
    fn from_iter<I: IntoIterator<Item = PackedFilter>>(filters: I) -> Self {
        let mut filters: Vec<_> = filters.into_iter().collect();
        if !filters.is_sorted_by(|a, b| a.id() < b.id()) {
            filters.sort_by_cached_key(PackedFilter::id);
            filters.dedup_by_key(|filter| filter.id());
        }
        filters.shrink_to_fit();
        Self(Arc::new(filters))
    }
}

impl FromIterator<FilterEntry> for FilterList {
    fn from_iter<I: IntoIterator<Item = FilterEntry>>(entries: I) -> Self {
        entries.into_iter().map(|entry| PackedFilter::of(&entry)).collect()
    }
}
