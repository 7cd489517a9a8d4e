//! The filter's mathematics and bit work. Nothing here does I/O.

mod bits;
mod chain;
mod config;
mod digest;
mod document;
mod document_method;
mod kernel;
mod key;
mod key_form;
mod kind;
mod layer;
mod memory;
mod model;
mod names;
mod numbers;
mod page;
mod plan;
mod prefetch_hint;
mod rate_meter;
mod settings;
mod shortcut;
mod sizing;
pub(crate) mod table;
#[cfg(test)]
mod tests;

pub(crate) use bits::{Bits, BitsMut};
pub(crate) use chain::Chain;
pub use config::FilterConfig;
pub(crate) use config::documents::{DocumentOptions, with_overlap};
pub(crate) use config::limits::check_fp_rate;
pub(crate) use digest::{Digest, Hash, Hasher};
pub(crate) use document::{DocumentKeys, Extents};
pub(crate) use document_method::Documents;
pub(crate) use kernel::{CHUNK, prefetch};
pub(crate) use key::Makeup;
pub use key::{Key, append_part};
pub use key_form::{KeyForm, trimmed};
pub(crate) use kind::blocked::{Blocked, Probe};
pub(crate) use kind::classic::{self, Classic};
pub(crate) use kind::guava::Guava;
pub(crate) use kind::redisbloom::RedisBloom;
pub(crate) use kind::{BloomShape, Kind, dispatch};
pub use layer::LayerKind;
pub(crate) use layer::{LayerSpec, Shape};
pub(crate) use memory::Idleness;
pub(crate) use model::{expected_fill, expected_rate, keys_for_fill};
pub use numbers::Numbers;
pub(crate) use page::{LINE_WORDS, Mark, PAGE_BITS, PAGE_BYTES, PAGE_LINES, PAGE_WORDS, Page};
pub(crate) use plan::optional_seconds;
pub use plan::{Plan, Projection, plan};
pub(crate) use prefetch_hint::PrefetchHint;
pub(crate) use rate_meter::RateMeter;
pub(crate) use settings::{GrowsBy, Settings, Window};
pub use settings::{Hashing, ImportSource, Layout};
pub(crate) use shortcut::{Shortcut, ViewNumber};
pub(crate) use sizing::{
    REBUILT_AT_ONCE_BYTES, Room, folded, growing_table, next_layer, rebuilt_layer,
};
