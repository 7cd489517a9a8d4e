//! Reading format 1, which releases 0.1.0 and 0.2.0 wrote. Nothing else knows that format, and
//! this module only converts. Its types are frozen: they are the bytes that those releases stored.
//!
//! Page files, frames and a backup's list of objects are the same in both formats. So a conversion
//! is only a new manifest, which a writer commits as it opens the store, like any other version.

mod filter;
mod log;
mod manifest;

pub(super) use log::{is_record, records};
pub(super) use manifest::manifest;

/// In a file's header.
pub(super) const NUMBER: u32 = 1;
