//! Lists of digests in pages, each a few sorted runs end to end.
//!
//! Nothing stored says where a run ends: a scan finds that. So any list is a valid one, and the
//! order only decides how fast it is merged.

mod list;
mod merge;
mod search;
mod sort;
#[cfg(test)]
mod tests;

pub(crate) use list::{DigestList, ListWriter};
pub(crate) use merge::{Run, merge};
pub(crate) use search::{ListIndex, Sought};
pub(crate) use sort::{sort_digests_max, sort_into};
