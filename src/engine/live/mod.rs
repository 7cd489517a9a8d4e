//! One filter as an open store holds it: stored pages, plus what has changed since.
//!
//! A [`Writer`] changes it, through `&mut`. Lookups read an immutable [`View`] beside that, and a
//! checkpoint a [`FrozenFilter`]. What they share is locked for a few hundred keys at most, and
//! never across I/O.

mod filters;
pub(super) mod flags;
mod frozen;
mod head;
mod insert;
mod jobs;
mod kept;
mod layer;
mod removals;
mod tombstones;
mod view;
mod writer;

pub(crate) use filters::{Filters, Unopened};
pub(crate) use frozen::{FrozenFilter, Outputs};
pub(crate) use head::FilterHead;
pub(crate) use insert::{Applied, Insertion};
pub(crate) use jobs::Piece;
pub(crate) use kept::KeptDigests;
pub(crate) use layer::{BloomView, Body, LayerView, TableReader, TableView, TableWriter};
pub(crate) use tombstones::Removed;
pub(crate) use view::View;
pub(crate) use writer::Writer;
