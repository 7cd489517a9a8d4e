//! The stored form of what is particular to an imported filter. It is frozen, as `stored` is.
//!
//! The filter's own section has no place for another library's hash or layers. It shows each such
//! layer as a classic one, and this section follows to say what they are.

use serde::{Deserialize, Serialize};

use super::{FilterDefinition, LayerEntry};
use crate::filter::{Classic, Guava, Hash, ImportSource, RedisBloom, Shape};
use crate::storage::header::Unreadable;

#[derive(Serialize, Deserialize)]
pub(crate) struct Imported {
    hash: StoredHash,
    /// By the layer's place in the filter's list.
    layers: Vec<(u32, StoredKind)>,
}

#[derive(Serialize, Deserialize)]
enum StoredHash {
    RedisBloom,
    Guava,
}

#[derive(Serialize, Deserialize)]
enum StoredKind {
    RedisBloom,
    GuavaNarrow,
    Guava,
}

impl Imported {
    /// `None` unless the filter was imported.
    pub fn of(definition: &FilterDefinition, layers: &[LayerEntry]) -> Option<Self> {
        let hash = match definition.settings.imported_from()? {
            ImportSource::RedisBloom => StoredHash::RedisBloom,
            ImportSource::Guava => StoredHash::Guava,
        };
        let kind = |layer: &LayerEntry| match layer.definition.spec.shape {
            Shape::Blocked(_) | Shape::Classic(_) => None,
            Shape::RedisBloom(_) => Some(StoredKind::RedisBloom),
            Shape::Guava(Guava { narrow: true, .. }) => Some(StoredKind::GuavaNarrow),
            Shape::Guava(Guava { narrow: false, .. }) => Some(StoredKind::Guava),
        };
        let layers = (0..).zip(layers).filter_map(|(place, layer)| Some((place, kind(layer)?)));
        Some(Self { hash, layers: layers.collect() })
    }

    /// Completes the filter that was read just before.
    pub fn apply(
        self,
        definition: &mut FilterDefinition,
        layers: &mut [LayerEntry],
    ) -> Result<(), Unreadable> {
        definition.settings.hash = Hash::Imported(match self.hash {
            StoredHash::RedisBloom => ImportSource::RedisBloom,
            StoredHash::Guava => ImportSource::Guava,
        });
        for (place, kind) in self.layers {
            let shape =
                layers.get_mut(place as usize).map(|layer| &mut layer.definition.spec.shape);
            let Some(shape) = shape else { return Err(MISFIT) };
            let Shape::Classic(Classic { bits, hashes, .. }) = *shape else { return Err(MISFIT) };
            *shape = match kind {
                StoredKind::RedisBloom => RedisBloom { bits, hashes }.into(),
                StoredKind::GuavaNarrow => Guava { bits, hashes, narrow: true }.into(),
                StoredKind::Guava => Guava { bits, hashes, narrow: false }.into(),
            };
        }
        Ok(())
    }
}

const MISFIT: Unreadable = Unreadable::Damaged("an imported layer is not where it is said to be");
