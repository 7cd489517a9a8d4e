//! The process's own ends: its standard streams, its questions, its signals and its exit status.

pub mod blocking;
pub mod confirm;
pub mod failure;
pub mod output;
pub mod progress;
pub mod signals;
pub mod text;
