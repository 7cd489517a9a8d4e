//! The arguments that several verbs take, and the stores and filters that they open.

mod allocator;
pub mod filter;
pub mod key_form;
pub mod parse;
pub mod store;
pub mod target;
