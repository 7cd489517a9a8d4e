//! The stored forms of settings and layers. They are frozen: the file format is these fields in
//! this order, whatever becomes of the types that the code works with.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::filter::{
    self, Blocked, Classic, Guava, Hash, LayerSpec, RedisBloom, Settings, Shape, Window,
};

#[derive(Serialize, Deserialize)]
enum StoredLayout {
    Blocked,
    Classic,
}

#[derive(Serialize, Deserialize)]
enum StoredHashing {
    EnhancedDouble,
    Triple,
}

impl From<filter::Hashing> for StoredHashing {
    fn from(hashing: filter::Hashing) -> Self {
        match hashing {
            filter::Hashing::EnhancedDouble => Self::EnhancedDouble,
            filter::Hashing::Triple => Self::Triple,
        }
    }
}

impl From<StoredHashing> for filter::Hashing {
    fn from(hashing: StoredHashing) -> Self {
        match hashing {
            StoredHashing::EnhancedDouble => Self::EnhancedDouble,
            StoredHashing::Triple => Self::Triple,
        }
    }
}

/// The layout stands for the hash too, unless the filter was imported.
#[derive(Serialize, Deserialize)]
struct StoredSettings {
    capacity: u64,
    fp_rate: f64,
    created_fp_rate: f64,
    fixed: bool,
    keep_digests: bool,
    growth: u32,
    seed: u64,
    layout: StoredLayout,
    hashing: StoredHashing,
    explicit: Option<(u64, u32)>,
    /// Its length, and whether it runs on event time. A section of its own says no-renew.
    window: Option<(u64, bool)>,
}

impl Serialize for Settings {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let stored = StoredSettings {
            capacity: self.capacity,
            fp_rate: self.fp_rate,
            created_fp_rate: self.created_fp_rate,
            fixed: self.fixed,
            keep_digests: self.keep_digests,
            growth: self.growth,
            seed: self.seed,
            layout: match self.layout {
                filter::Layout::Blocked => StoredLayout::Blocked,
                filter::Layout::Classic => StoredLayout::Classic,
            },
            hashing: self.hashing.into(),
            explicit: self.explicit,
            window: self.window.map(|window| (window.micros, window.event_time)),
        };
        stored.serialize(out)
    }
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let stored = StoredSettings::deserialize(from)?;
        let (hash, layout) = match stored.layout {
            StoredLayout::Blocked => (Hash::Xxh3, filter::Layout::Blocked),
            StoredLayout::Classic => (Hash::Murmur3, filter::Layout::Classic),
        };
        Ok(Self {
            capacity: stored.capacity,
            fp_rate: stored.fp_rate,
            created_fp_rate: stored.created_fp_rate,
            fixed: stored.fixed,
            keep_digests: stored.keep_digests,
            growth: stored.growth,
            seed: stored.seed,
            hash,
            layout,
            hashing: stored.hashing.into(),
            explicit: stored.explicit,
            window: stored.window.map(|(micros, event_time)| Window {
                micros,
                event_time,
                renew: true,
            }),
        })
    }
}

#[derive(Serialize, Deserialize)]
enum StoredShape {
    Blocked { unfolded_pages: u32, folds: u8, lines: u8 },
    Classic { bits: u64, hashes: u32, hashing: StoredHashing },
}

#[derive(Serialize, Deserialize)]
struct StoredLayer {
    shape: StoredShape,
    capacity: u64,
    budget: f64,
}

impl Serialize for LayerSpec {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let shape = match self.shape {
            Shape::Blocked(Blocked { unfolded_pages, folds, lines }) => {
                StoredShape::Blocked { unfolded_pages, folds, lines }
            }
            Shape::Classic(Classic { bits, hashes, hashing }) => {
                StoredShape::Classic { bits, hashes, hashing: hashing.into() }
            }
            // A section of its own says what it is: see `imported`. No record adds such a layer.
            Shape::RedisBloom(RedisBloom { bits, hashes })
            | Shape::Guava(Guava { bits, hashes, .. }) => {
                StoredShape::Classic { bits, hashes, hashing: StoredHashing::EnhancedDouble }
            }
        };
        StoredLayer { shape, capacity: self.capacity, budget: self.budget }.serialize(out)
    }
}

impl<'de> Deserialize<'de> for LayerSpec {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let StoredLayer { shape, capacity, budget } = StoredLayer::deserialize(from)?;
        let shape = match shape {
            StoredShape::Blocked { unfolded_pages, folds, lines } => {
                Blocked { unfolded_pages, folds, lines }.into()
            }
            StoredShape::Classic { bits, hashes, hashing } => {
                Classic { bits, hashes, hashing: hashing.into() }.into()
            }
        };
        Ok(Self { shape, capacity, budget })
    }
}
