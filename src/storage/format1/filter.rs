//! A filter and its layers, as manifests and logs of format 1 describe them.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::filter::{
    self, Blocked, BloomShape, Classic, GrowsBy, Guava, Hash, ImportSource, KeyForm, RedisBloom,
};
use crate::storage::header::Unreadable;
use crate::storage::pages::{
    self, BlockRef, DigestsEntry, FilterDefinition, FilterEntry, LayerEntry, PageMapSpec,
};

/// The cursor in which the command line noted its options, as JSON with no spaces.
pub(super) const KEY_OPTIONS: &str = "everbloom-keys";

#[derive(Deserialize)]
pub(super) struct Filter {
    definition: Definition,
    staged: bool,
    lossy: bool,
    digests_incomplete: bool,
    time_micros: Option<u64>,
    next_layer: u32,
    /// Each with its count.
    layers: Vec<(LayerDefinition, u64, PageMap)>,
    cursors: BTreeMap<String, Vec<u8>>,
    kept: (u64, PageMap),
    tombstones: (u64, PageMap),
}

#[derive(Deserialize)]
pub(super) struct Definition {
    id: u64,
    lineage: u64,
    name: String,
    capacity: u64,
    fp_rate: f64,
    created_fp_rate: f64,
    fixed: bool,
    keep_digests: bool,
    growth: u32,
    seed: u64,
    /// It stands for the hash too, unless an [`Imported`] follows.
    layout: Layout,
    hashing: Hashing,
    explicit: Option<(u64, u32)>,
    /// Its length, and whether it runs on event time. It renews unless a later section says not.
    window: Option<(u64, bool)>,
}

#[derive(Deserialize)]
enum Layout {
    Blocked,
    Classic,
}

#[derive(Deserialize)]
enum Hashing {
    EnhancedDouble,
    Triple,
}

#[derive(Deserialize)]
pub(super) struct LayerDefinition {
    number: u32,
    end_micros: Option<u64>,
    shape: Shape,
    capacity: u64,
    budget: f64,
}

#[derive(Deserialize)]
enum Shape {
    Blocked { unfolded_pages: u32, folds: u8, lines: u8 },
    Classic { bits: u64, hashes: u32, hashing: Hashing },
}

#[derive(Deserialize)]
struct PageMap {
    /// Each leaf's number, and its file, block and checksum.
    root: Vec<(u32, (u64, u32, u32))>,
    uses: BTreeMap<u64, u32>,
    saturated_pages: u32,
}

/// Follows a filter from another library, whose own section shows that library's layers as classic.
#[derive(Deserialize)]
pub(super) struct Imported {
    library: Library,
    /// By the layer's place in the filter's list.
    layers: Vec<(u32, ImportedKind)>,
}

#[derive(Deserialize)]
enum Library {
    RedisBloom,
    Guava,
}

#[derive(Deserialize)]
enum ImportedKind {
    RedisBloom,
    GuavaNarrow,
    Guava,
}

impl Filter {
    pub fn convert(mut self) -> FilterEntry {
        // The options of a filter with no keys counted for nothing, and the log may change them.
        let has_keys = self.layers.iter().any(|&(_, count, _)| count > 0);
        let options = self.cursors.remove(KEY_OPTIONS).filter(|_| has_keys).unwrap_or_default();
        let has = |flag| String::from_utf8_lossy(&options).contains(&format!("\"{flag}\":true"));
        let mut definition = self.definition.convert();
        definition.settings.command_form =
            KeyForm { trim: has("trim"), lowercase: has("lowercase"), hex: has("hex") };
        let layer = |(definition, count, page_map): (LayerDefinition, u64, PageMap)| LayerEntry {
            table: None,
            definition: definition.convert(),
            count,
            page_map: page_map.convert(),
        };
        let digests = |(count, page_map): (u64, PageMap)| DigestsEntry {
            count,
            page_map: page_map.convert(),
        };
        FilterEntry {
            lossy: self.lossy,
            digests_incomplete: self.digests_incomplete,
            time_micros: self.time_micros,
            next_layer: self.next_layer,
            layers: self.layers.into_iter().map(layer).collect(),
            cursors: self.cursors,
            kept: digests(self.kept),
            tombstones: digests(self.tombstones),
            ..FilterEntry::new(definition, self.staged)
        }
    }
}

impl Definition {
    pub fn convert(self) -> FilterDefinition {
        let (hash, layout) = match self.layout {
            Layout::Blocked => (Hash::Xxh3, filter::Layout::Blocked),
            Layout::Classic => (Hash::Murmur3, filter::Layout::Classic),
        };
        let is_default = layout == filter::Layout::Blocked && self.growth == 2;
        let window = |(micros, event_time)| filter::Window { micros, event_time, renew: true };
        let settings = filter::Settings {
            capacity: self.capacity,
            fp_rate: self.fp_rate,
            created_fp_rate: self.created_fp_rate,
            fixed: self.fixed,
            keep_digests: self.keep_digests,
            growth: self.growth,
            seed: self.seed,
            hash,
            layout,
            grows_by: if is_default { GrowsBy::FormerDefault } else { GrowsBy::Chain },
            hashing: self.hashing.convert(),
            explicit: self.explicit,
            window: self.window.map(window),
            form: KeyForm::default(),
            command_form: KeyForm::default(),
            documents: None,
        };
        FilterDefinition { id: self.id, lineage: self.lineage, name: self.name, settings }
    }
}

impl Hashing {
    fn convert(self) -> filter::Hashing {
        match self {
            Self::EnhancedDouble => filter::Hashing::EnhancedDouble,
            Self::Triple => filter::Hashing::Triple,
        }
    }
}

impl LayerDefinition {
    pub fn convert(self) -> pages::LayerDefinition {
        let shape = match self.shape {
            Shape::Blocked { unfolded_pages, folds, lines } => {
                BloomShape::Blocked(Blocked { unfolded_pages, folds, lines })
            }
            Shape::Classic { bits, hashes, hashing } => {
                BloomShape::Classic(Classic { bits, hashes, hashing: hashing.convert() })
            }
        };
        let spec = filter::LayerSpec {
            shape: filter::Shape::Bloom(shape),
            capacity: self.capacity,
            budget: self.budget,
        };
        pages::LayerDefinition { number: self.number, end_micros: self.end_micros, spec }
    }
}

impl PageMap {
    fn convert(self) -> PageMapSpec {
        let leaf = |(number, (file, block, crc))| (number, BlockRef { file, block, crc });
        let mut root = BTreeMap::new();
        root.extend(self.root.into_iter().map(leaf));
        PageMapSpec { root, uses: self.uses, saturated_pages: self.saturated_pages }
    }
}

impl Imported {
    pub fn apply(
        self,
        definition: &mut FilterDefinition,
        layers: &mut [LayerEntry],
    ) -> Result<(), Unreadable> {
        const MISFIT: Unreadable =
            Unreadable::Damaged("an imported layer is not where it is said to be");
        definition.settings.hash = Hash::Imported(match self.library {
            Library::RedisBloom => ImportSource::RedisBloom,
            Library::Guava => ImportSource::Guava,
        });
        for (place, kind) in self.layers {
            let shape = &mut layers.get_mut(place as usize).ok_or(MISFIT)?.definition.spec.shape;
            let Some(BloomShape::Classic(Classic { bits, hashes, .. })) = shape.bloom() else {
                return Err(MISFIT);
            };
            *shape = filter::Shape::Bloom(match kind {
                ImportedKind::RedisBloom => BloomShape::RedisBloom(RedisBloom { bits, hashes }),
                ImportedKind::GuavaNarrow => {
                    BloomShape::Guava(Guava { bits, hashes, narrow: true })
                }
                ImportedKind::Guava => BloomShape::Guava(Guava { bits, hashes, narrow: false }),
            });
        }
        Ok(())
    }
}

/// Takes in the empty section that follows a filter whose window does not renew.
pub(super) fn stop_renewing(definition: &mut FilterDefinition) -> Result<(), Unreadable> {
    let window = definition.settings.window.as_mut();
    window.ok_or(Unreadable::Damaged("no-renew is set without a window"))?.renew = false;
    Ok(())
}
