//! The table: a layer that grows in place.
//!
//! It holds an [`Entry`] for each key, which is a prefix of the key's digest. The first bits of a
//! digest choose a **region** of one to eight pages, the next ones a **position** in a **bucket**
//! of one of those pages, and a **slot** of that bucket holds the rest of the prefix.
//!
//! When a page is full, its region is **repacked** into one more page. Once all regions have
//! eight, each becomes two of four. Neither step changes which digests the entries cover, so the
//! log records only the entries, and any arrangement of them gives the same answers.

mod bucket;
mod crowd;
mod directory;
mod edit;
mod entry;
mod frozen;
mod geometry;
mod insert;
mod lengths;
mod lookup;
mod pack;
mod search;
mod spread;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use crowd::Crowd;
pub(crate) use entry::{Entry, Generation};
pub(crate) use frozen::FrozenTable;
pub(crate) use geometry::{REGION_PAGES, Region, TableShape};
pub(crate) use lengths::Lengths;
pub(crate) use lookup::Table;
pub(crate) use pack::{Contents, Packed};
pub(crate) use search::{Finding, Outcome, StoredPage, Terms};
pub(crate) use writer::TableMut;
