//! Calling Python, and converting what is not a key.

pub mod callbacks;
pub mod errors;
pub mod values;
