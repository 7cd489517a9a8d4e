//! The tokio API: the sync API's verbs, each sent to a thread that may wait.
//!
//! Lookups in memory run on the caller. Inserts go to the store's `committer` thread, and all
//! else to tokio's blocking pool.

mod committer;
mod filter;
mod replacement;
mod store;
#[cfg(test)]
pub(crate) mod tests;

pub use filter::AsyncFilter;
pub use replacement::AsyncReplacement;
pub use store::AsyncStore;
