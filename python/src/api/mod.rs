//! The classes and functions that Python sees.

pub mod backup;
pub mod filter;
mod filter_options;
mod handle;
pub mod open_stores;
pub mod store;
