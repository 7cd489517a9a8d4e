//! What passes between the asker and the writer. Their releases may differ, and postcard is
//! positional, so nothing here ever changes. A new need gets a new variant.

use serde::{Deserialize, Serialize};

use crate::compact::{CompactAction, CompactReport, CompactedFilter};
use crate::error::{Error, Result};

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    CreateSnapshot(String),
    DeleteSnapshot(String),
    Compact { filter: Option<String>, shrink: bool, fp_rate: Option<f64> },
}

/// An error on its way to the asker. Those that a caller can act on keep their kind.
#[derive(Serialize, Deserialize)]
pub(super) enum Refusal {
    Other(String),
    Invalid(String),
    Unsupported(String),
    Busy(String),
    FilterNotFound(String),
    SnapshotNotFound(String),
    SnapshotExists(String),
}

/// The encoded result of a request, or why there is none.
pub(super) type Answer = Result<Vec<u8>, Refusal>;

/// A [`CompactReport`], which is itself free to grow.
#[derive(Serialize, Deserialize)]
pub(crate) struct Compacted([u64; 4], Vec<(String, Action, [u64; 4])>);

#[derive(Serialize, Deserialize)]
enum Action {
    Unchanged,
    Folded,
    Rebuilt,
}

pub(super) fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(message).expect("plain data always encodes")
}

impl From<CompactReport> for Compacted {
    fn from(all: CompactReport) -> Self {
        let filter = |one: CompactedFilter| {
            let action = match one.action {
                CompactAction::Unchanged => Action::Unchanged,
                CompactAction::Folded => Action::Folded,
                CompactAction::Rebuilt => Action::Rebuilt,
            };
            (
                one.name,
                action,
                [one.layers_before, one.layers_after, one.bytes_before, one.bytes_after],
            )
        };
        let bytes =
            [all.disk_bytes_before, all.disk_bytes_after, all.freed_bytes, all.needed_bytes];
        Self(bytes, all.filters.into_iter().map(filter).collect())
    }
}

impl Compacted {
    pub fn into_report(self) -> CompactReport {
        let filter = |(name, action, figures)| {
            let [layers_before, layers_after, bytes_before, bytes_after] = figures;
            let action = match action {
                Action::Unchanged => CompactAction::Unchanged,
                Action::Folded => CompactAction::Folded,
                Action::Rebuilt => CompactAction::Rebuilt,
            };
            CompactedFilter { name, action, layers_before, layers_after, bytes_before, bytes_after }
        };
        let Self([disk_bytes_before, disk_bytes_after, freed_bytes, needed_bytes], filters) = self;
        let (dry_run, filters) = (false, filters.into_iter().map(filter).collect());
        CompactReport {
            dry_run,
            disk_bytes_before,
            disk_bytes_after,
            freed_bytes,
            needed_bytes,
            filters,
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(text) => Self::Invalid(text),
            Error::Unsupported(text) => Self::Unsupported(text),
            Error::Busy(text) => Self::Busy(text),
            Error::FilterNotFound(name) => Self::FilterNotFound(name),
            Error::SnapshotNotFound(name) => Self::SnapshotNotFound(name),
            Error::SnapshotExists(name) => Self::SnapshotExists(name),
            other => Self::Other(other.to_string()),
        }
    }
}

impl Refusal {
    pub fn into_error(self) -> Error {
        match self {
            Self::Invalid(text) => Error::Invalid(text),
            Self::Unsupported(text) => Error::Unsupported(text),
            Self::Busy(text) => Error::Busy(text),
            Self::FilterNotFound(name) => Error::FilterNotFound(name),
            Self::SnapshotNotFound(name) => Error::SnapshotNotFound(name),
            Self::SnapshotExists(name) => Error::SnapshotExists(name),
            Self::Other(text) => Error::Request(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_never_change() {
        let compact = Request::Compact { filter: Some("f".into()), shrink: true, fp_rate: None };
        assert_eq!(encode(&compact), b"\x02\x01\x01f\x01\x00");
        assert_eq!(encode(&Request::DeleteSnapshot("s".into())), b"\x01\x01s");
        assert_eq!(
            encode(&Answer::Err(Error::SnapshotExists("s".into()).into())),
            b"\x01\x06\x01s"
        );

        let bytes = b"\x09\x08\x01\x07\x01\x01f\x02\x04\x01\x06\x05";
        let report = postcard::from_bytes::<Compacted>(bytes).unwrap().into_report();
        let CompactedFilter { action, layers_before, bytes_after, .. } = report.filters[0];
        assert_eq!((action, layers_before, bytes_after), (CompactAction::Rebuilt, 4, 5));
        assert_eq!((report.disk_bytes_after, report.needed_bytes), (8, 7));
        assert_eq!(encode(&Compacted::from(report)), bytes);
    }
}
