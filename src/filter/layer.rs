//! A layer as it is planned: Bloom bits of some kind, or a table.

use serde::{Deserialize, Serialize};

use super::table::{Lengths, TableShape};
use super::{BloomShape, PAGE_BYTES, model};

/// How a layer holds its keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LayerKind {
    /// A prefix of each key's digest, in pages that grow in place.
    Table,
    /// Bloom bits in the [blocked](super::Layout::Blocked) layout.
    Blocked,
    /// Bloom bits in the [classic](super::Layout::Classic) layout.
    Classic,
    /// Bloom bits that were imported from RedisBloom.
    RedisBloom,
    /// Bloom bits that were imported from Guava.
    Guava,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Shape {
    Bloom(BloomShape),
    Table(TableShape),
}

impl Shape {
    #[inline]
    pub fn bloom(self) -> Option<BloomShape> {
        match self {
            Self::Bloom(shape) => Some(shape),
            Self::Table(_) => None,
        }
    }

    pub fn kind(self) -> LayerKind {
        match self {
            Self::Table(_) => LayerKind::Table,
            Self::Bloom(BloomShape::Blocked(_)) => LayerKind::Blocked,
            Self::Bloom(BloomShape::Classic(_)) => LayerKind::Classic,
            Self::Bloom(BloomShape::RedisBloom(_)) => LayerKind::RedisBloom,
            Self::Bloom(BloomShape::Guava(_)) => LayerKind::Guava,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct LayerSpec {
    pub shape: Shape,
    /// The new keys it takes before it is sealed; `u64::MAX` for no limit.
    pub capacity: u64,
    /// Its share of the filter's false-positive rate.
    pub budget: f64,
}

impl LayerSpec {
    pub fn is_valid(&self) -> bool {
        let shape_is_valid = match self.shape {
            Shape::Bloom(shape) => shape.is_valid(),
            Shape::Table(shape) => shape.is_valid() && self.budget >= TableShape::RATE_MIN,
        };
        shape_is_valid && self.capacity > 0 && self.budget > 0.0 && self.budget <= 1.0
    }

    /// Whether it can start with no keys. Very long entries need more regions than such a table may have.
    pub fn can_begin_empty(&self) -> bool {
        match self.shape {
            Shape::Bloom(_) => true,
            Shape::Table(shape) => shape.allows(0, self.first_lengths(shape).length()),
        }
    }

    /// The lengths of a new table's entries.
    pub fn first_lengths(&self, shape: TableShape) -> Lengths {
        match self.capacity {
            u64::MAX => Lengths::growing(self.budget, shape.expected),
            capacity => Lengths::fixed(self.budget, capacity),
        }
    }

    pub fn is_growing_table(&self) -> bool {
        matches!(self.shape, Shape::Table(_)) && self.capacity == u64::MAX
    }

    /// The memory that its pages take once it holds `count` keys. For a table it is an estimate.
    pub fn bytes_at(&self, count: u64) -> u64 {
        match self.shape {
            Shape::Bloom(shape) => shape.bytes(),
            Shape::Table(shape) => {
                let (lengths, _) = self.first_lengths(shape).after(self.budget, count);
                shape.pages_at(count, lengths.length()) * PAGE_BYTES as u64
            }
        }
    }

    /// The expected false-positive rate once it has taken `count` keys as new.
    pub fn rate_at(&self, count: u64) -> f64 {
        match self.shape {
            Shape::Bloom(shape) => model::expected_rate(shape, count),
            Shape::Table(shape) => self.first_lengths(shape).after(self.budget, count).1,
        }
    }
}
