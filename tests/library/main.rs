//! The library, through its public API.

#![allow(clippy::unwrap_used)]

mod filters;
mod golden;
mod store;
mod support;
mod transfer;
mod upkeep;
