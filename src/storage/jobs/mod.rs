//! A filter's jobs in pages: what each one answered, and an index of their names.
//!
//! Answers are appended to **volumes** in **pieces**, and the oldest volume goes whole. The indexes
//! hold more jobs than the volumes do, so a job whose answers are gone is still known by name.
//! Neither is in the manifest or in memory, so finding a name reads a page or two of each index.

mod index;
mod piece;
mod stored;

pub(crate) use index::name_hash;
pub(crate) use piece::{JobHead, JobPiece, Progress};
pub(crate) use stored::{PieceAt, StoredJobs};
