//! A store as a whole: opening it, its memory, and the ways to reach it.

#[cfg(feature = "tokio")]
mod asynchronous;
mod commits;
#[cfg(feature = "sled")]
mod gate;
mod opening;
mod paging;
mod stress;
