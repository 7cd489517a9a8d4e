//! One layer of a filter: Bloom bits or a table, in memory or on disk.
//!
//! `bloom` and `table` hold each kind's pages and buffers. Lookups read those through a `view`, and
//! only the `writer` changes them.

mod bloom;
mod table;
mod view;
mod writer;

pub(crate) use bloom::view::BloomView;
pub(crate) use table::rewrite::{TableReader, TableWriter};
pub(crate) use table::view::TableView;
pub(crate) use view::{Body, LayerView};
pub(super) use writer::{FrozenLayer, Layer, Logged, Placement};
