//! How a version describes one layer. Every struct here is part of the file format.

use serde::{Deserialize, Serialize};

use super::{LEAF_PAGES, PageMapSpec};
use crate::filter::table::{Crowd, Generation, Lengths, REGION_PAGES, TableShape};
use crate::filter::{LayerSpec, PAGE_BITS, Shape};

/// What is decided when a layer is added.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct LayerDefinition {
    /// Counts up through the filter's life.
    pub number: u32,
    /// When its generation stops taking inserts, if the filter has a window. For a table, its first.
    pub end_micros: Option<u64>,
    pub spec: LayerSpec,
}

impl LayerDefinition {
    pub fn is_valid(&self) -> bool {
        self.number < u32::MAX && self.spec.is_valid()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct LayerEntry {
    pub definition: LayerDefinition,
    /// The inserts that set a bit in it, or the entries of a table's generations.
    pub count: u64,
    pub page_map: PageMapSpec,
    /// For a table, and for no other layer.
    pub table: Option<TableEntry>,
}

/// What changes in a table, apart from its pages.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableEntry {
    /// How many bits of a digest choose its region.
    pub depth: u8,
    pub pages: u32,
    pub crowd: Crowd,
    /// The share of all digests whose pages were lost, as far as the page map may not show it.
    pub lost: f64,
    pub lengths: Lengths,
    /// Those that had not expired by the logged time, oldest first. There is at least one.
    pub generations: Vec<GenerationEntry>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct GenerationEntry {
    pub number: Generation,
    /// When it stops taking inserts, if the filter has a window.
    pub end_micros: Option<u64>,
    pub count: u64,
    /// What its entries add to the false-positive rate.
    pub rate: f64,
}

impl GenerationEntry {
    /// The last number is left for the buckets that were lost, which never expire.
    pub const NUMBER_MAX: Generation = Generation::MAX - 1;

    pub fn new(number: Generation, end_micros: Option<u64>) -> Self {
        Self { number, end_micros, count: 0, rate: 0.0 }
    }
}

impl LayerEntry {
    /// A layer with no key yet.
    pub fn new(definition: LayerDefinition) -> Self {
        let table = match definition.spec.shape {
            Shape::Bloom(_) => None,
            Shape::Table(shape) => {
                let lengths = definition.spec.first_lengths(shape);
                let depth = shape.depth_for(0, lengths.length()).min(TableShape::depth_max(0));
                let generations = vec![GenerationEntry::new(0, definition.end_micros)];
                Some(TableEntry {
                    depth,
                    pages: 0,
                    crowd: Crowd::default(),
                    lost: 0.0,
                    lengths,
                    generations,
                })
            }
        };
        Self { definition, count: 0, page_map: PageMapSpec::default(), table }
    }

    /// Its page map knows no page by this number or a later one.
    pub fn page_numbers(&self) -> u32 {
        let of_table = self.table.as_ref().map_or(0, |table| (REGION_PAGES as u32) << table.depth);
        self.definition.spec.shape.bloom().map_or(of_table, |shape| shape.pages())
    }

    /// The share of all digests that it reports because their pages were lost.
    pub fn lost_share(&self) -> f64 {
        let pages = self.table.as_ref().map_or(self.page_numbers(), |table| table.pages);
        let saturated = f64::from(self.page_map.saturated_pages) / f64::from(pages.max(1));
        self.table.as_ref().map_or(0.0, |table| table.lost).max(saturated).min(1.0)
    }

    /// For a table with no window, whose pages were written from a list of so many entries.
    pub fn set_entries(&mut self, count: u64, rate: f64) {
        self.count = count;
        if let Some(table) = &mut self.table {
            table.generations =
                vec![GenerationEntry { count, rate, ..GenerationEntry::new(0, None) }];
        }
    }

    /// When each of its generations stops taking inserts, oldest first.
    pub fn ends(&self) -> impl Iterator<Item = u64> {
        let generations = self.table.iter().flat_map(|table| &table.generations);
        let own = self.definition.end_micros.filter(|_| self.table.is_none());
        generations.filter_map(|generation| generation.end_micros).chain(own)
    }

    /// Moves each of those times, in the same order.
    pub fn move_ends(&mut self, mut moved: impl FnMut(u64) -> u64) {
        let Some(table) = &mut self.table else {
            return self.definition.end_micros = self.definition.end_micros.map(moved);
        };
        for generation in &mut table.generations {
            generation.end_micros = generation.end_micros.map(&mut moved);
        }
        self.definition.end_micros = table.generations[0].end_micros;
    }

    pub(super) fn is_valid(&self, has_window: bool) -> bool {
        let holds_its_count = match (self.definition.spec.shape, &self.table) {
            (Shape::Bloom(shape), None) => shape.is_valid() && self.count <= shape.bits(),
            (Shape::Table(shape), Some(table)) => {
                let leaves = self.page_map.root.len() as u64 + 1;
                let count_max = leaves * u64::from(LEAF_PAGES) * PAGE_BITS;
                shape.is_valid()
                    && shape.tagged == has_window
                    && self.count <= count_max
                    && table.is_valid(shape, self.count, count_max)
            }
            (Shape::Bloom(_), Some(_)) | (Shape::Table(_), None) => false,
        };
        self.definition.is_valid()
            && holds_its_count
            && self.page_map.is_valid(self.page_numbers().into())
    }
}

impl TableEntry {
    fn is_valid(&self, shape: TableShape, count: u64, count_max: u64) -> bool {
        let generations = &self.generations;
        let is_sound = |generation: &GenerationEntry| {
            generation.number <= if shape.tagged { GenerationEntry::NUMBER_MAX } else { 0 }
                && generation.end_micros.is_some() == shape.tagged
                && generation.rate >= 0.0
        };
        let counted =
            generations.iter().map(|generation| generation.count).fold(0, u64::saturating_add);
        self.depth <= TableShape::depth_max(count_max)
            && self.crowd.is_valid(self.depth)
            && (0.0..=1.0).contains(&self.lost)
            && self.lengths.is_valid()
            && shape.allows(count_max, self.lengths.length())
            && !generations.is_empty()
            && generations.iter().all(is_sound)
            && generations.is_sorted_by(|a, b| a.number < b.number && a.end_micros <= b.end_micros)
            && counted == count
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::filter::table::Entry;
    use crate::storage::log::Record;

    fn table(budget: f64, expected: u64) -> LayerDefinition {
        let shape = Shape::Table(TableShape::new(budget, false, expected));
        let spec = LayerSpec { shape, capacity: u64::MAX, budget };
        LayerDefinition { number: 0, end_micros: None, spec }
    }

    #[test]
    fn an_entry_of_the_crowd_must_lie_in_one_region() {
        let mut layer = LayerEntry::new(table(1e-12, 100_000_000));
        assert!(layer.is_valid(false));
        layer.table.as_mut().unwrap().crowd.add(Entry::new(0.into(), 1, 0));
        assert!(!layer.is_valid(false));
    }

    #[test]
    fn the_log_cannot_add_a_table_that_begins_with_billions_of_pages() {
        let decodes = |layer| {
            let mut bytes = Vec::new();
            Record::AddLayer { filter: 1, layer }.encode(&mut bytes);
            let words: Vec<u64> = bytes.chunks(8).map(bytemuck::pod_read_unaligned).collect();
            Record::decode_all(bytemuck::cast_slice(&words)).is_ok()
        };
        assert!(decodes(table(1e-12, 1 << 40)) && !decodes(table(1e-18, 1 << 40)));
    }
}
