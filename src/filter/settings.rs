//! What a filter was created with. The order of fields and variants here is part of the file format.

use serde::{Deserialize, Serialize};

use super::{Documents, Hash, Hasher, KeyForm};

/// How a filter holds its keys.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Layout {
    /// Bloom bits in a few cache lines of one page. The fastest at a loose rate and a known size.
    Blocked,
    /// Bloom bits anywhere in the layer. The smallest at a loose rate, and it must fit in memory.
    Classic,
    /// A prefix of each key's digest, in one table that grows in place. It needs no capacity, and
    /// is the smallest and the fastest at a strict rate.
    #[default]
    Table,
}

/// How the classic layout derives its probes from one digest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Hashing {
    /// Enhanced double hashing.
    #[default]
    EnhancedDouble,
    /// Triple hashing.
    Triple,
}

/// Another library whose filters can be [imported](crate::Store::import).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ImportSource {
    /// The payload of `DUMP`, from RedisBloom 2 or Redis 8.
    RedisBloom,
    /// What `BloomFilter.writeTo` writes.
    Guava,
}

/// How long keys stay, and by which clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Window {
    /// A whole number of milliseconds, so that it divides into generations exactly.
    pub micros: u64,
    /// The caller advances the clock, not the system.
    pub event_time: bool,
    /// A repeat starts the key's time again.
    pub renew: bool,
}

impl Window {
    /// A generation takes inserts for this fraction of the window.
    pub const PARTS: u64 = 4;
    /// The generation that takes inserts, and those that ended less than a window ago.
    pub const GENERATIONS_MAX: u64 = Self::PARTS + 1;
}

/// What takes the keys that a filter's first layer has no room for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum GrowsBy {
    /// One table, unless that is the first layer.
    Table,
    /// Ever larger Bloom layers.
    Chain,
    /// The same, which it got without asking when there were no tables.
    FormerDefault,
}

/// A filter's settings, all decided.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
    /// The keys, or with `similar` the documents, that were asked for: in all, or in each window.
    pub capacity: u64,
    pub fp_rate: f64,
    /// Differs from `fp_rate` after a rebuild at a new rate.
    pub created_fp_rate: f64,
    pub fixed: bool,
    pub keep_digests: bool,
    pub growth: u32,
    pub seed: u64,
    pub hash: Hash,
    /// Of its first layer, unless that was imported, and of those of a chain.
    pub layout: Layout,
    pub grows_by: GrowsBy,
    pub hashing: Hashing,
    /// Bits and hashes given outright: one classic layer, with no key limit and no promised rate.
    pub explicit: Option<(u64, u32)>,
    pub window: Option<Window>,
    pub form: KeyForm,
    /// What the command line alone does to its keys. It comes from format 1, whose filters may hold
    /// other programs' keys that were never in this form.
    pub command_form: KeyForm,
    pub documents: Option<Documents>,
}

impl Settings {
    pub fn hasher(&self) -> Hasher {
        // The rule for words already passes over case and spacing.
        let form = if self.documents.is_some() { KeyForm::default() } else { self.form };
        Hasher { hash: self.hash, seed: self.seed, form, documents: self.documents }
    }

    /// `false` only for a window in which a repeat does not extend a key's life.
    #[inline]
    pub fn renews(&self) -> bool {
        self.window.is_none_or(|window| window.renew)
    }

    pub fn imported_from(&self) -> Option<ImportSource> {
        match self.hash {
            Hash::Xxh3 | Hash::Murmur3 => None,
            Hash::Imported(source) => Some(source),
        }
    }

    pub fn is_on_event_time(&self) -> bool {
        self.window.is_some_and(|window| window.event_time)
    }
}
