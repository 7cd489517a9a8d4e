//! Documents as keys. A document is a set of keys, and has one answer for all of them.
//!
//! A write carries the **extents** that say which keys are whose, so nothing below the door knows of
//! documents. Layers are sized by `Settings::key_rate` and `key_capacity`, since a filter's own rate
//! and capacity may be for documents.

mod batch;
mod characters;
mod minhash;
#[cfg(test)]
mod tests;
mod words;

pub(crate) use batch::{DocumentKeys, Extents};
