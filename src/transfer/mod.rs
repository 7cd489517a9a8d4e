//! Filters and stores on their way out or in.

pub(crate) mod backup;
pub(crate) mod export;
pub(crate) mod import;
