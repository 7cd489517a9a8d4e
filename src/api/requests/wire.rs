//! What passes between the asker and the writer. Their releases may differ, and postcard is
//! positional, so the bytes never change. A new need gets a new variant.

use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::filter::{Digest, FilterConfig, Hasher, ImportSource, SentConfig};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Request {
    Hello,
    CreateSnapshot(String),
    DeleteSnapshot(String),
    Compact {
        filter: Option<String>,
        shrink: bool,
        fp_rate: Option<f64>,
    },
    Edit(String, Edit),
    Keys {
        filter: String,
        remove: bool,
        hasher: Hasher,
        digests: Vec<Digest>,
    },
    /// More of the file that is to be imported.
    Upload(Vec<u8>),
    Import {
        filter: String,
        file: String,
        source: Option<ImportSource>,
        replace: bool,
        expected: Vec<Vec<u8>>,
    },
}

impl Request {
    /// For the writer's log: what is asked, and of which filter or snapshot. `None` for a mere step.
    pub fn describe(&self) -> Option<(&'static str, String)> {
        let (action, name) = match self {
            Self::Hello | Self::Upload(_) => return None,
            Self::CreateSnapshot(name) => ("snapshot create", name),
            Self::DeleteSnapshot(name) => ("snapshot delete", name),
            Self::Compact { filter, .. } => ("compact", &filter.clone().unwrap_or_default()),
            Self::Keys { filter, remove: false, .. } => ("add", filter),
            Self::Keys { filter, remove: true, .. } => ("remove", filter),
            Self::Import { filter, .. } => ("import", filter),
            Self::Edit(name, edit) => match edit {
                Edit::Look | Edit::Open(_) | Edit::Stage(_) | Edit::SetCursor(..) => return None,
                Edit::Create(_) => ("create", name),
                Edit::TakeOver => ("replace", name),
                Edit::Drop => ("drop", name),
                Edit::Clear => ("clear", name),
                Edit::Rename(_) => ("rename", name),
                Edit::Expire(_) => ("expire", name),
            },
        };
        Some((action, name.clone()))
    }
}

/// A change to one filter, for an [`Editor`](crate::internal::Editor).
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Edit {
    /// None. It fails if there is no such filter.
    Look,
    /// As [`Store::filter`](crate::Store::filter).
    Open(#[serde(with = "SentConfig")] FilterConfig),
    /// As [`Store::create_filter`](crate::Store::create_filter).
    Create(#[serde(with = "SentConfig")] FilterConfig),
    /// Starts a replacement, which takes the editor's inserts and is abandoned with the editor.
    Stage(#[serde(with = "SentConfig")] FilterConfig),
    /// Swaps the replacement in.
    TakeOver,
    /// Deletes it.
    Drop,
    /// Empties it.
    Clear,
    /// Gives it this name, unless that is taken.
    Rename(String),
    /// Sets the time at which it is dropped, or takes that away.
    Expire(Option<SystemTime>),
    /// Sets the cursor of this name.
    SetCursor(String, Vec<u8>),
}

/// A filter after an [`Edit`]. The fields are those of [`FilterStats`](crate::FilterStats).
#[derive(Serialize, Deserialize)]
#[allow(missing_docs, reason = "they are described there")]
pub struct FilterSummary {
    pub name: String,
    pub count: u64,
    pub bytes: u64,
    pub key_options: Option<Vec<u8>>,
    #[serde(with = "SentConfig")]
    pub config: FilterConfig,
    pub(crate) hasher: Hasher,
}

/// The encoded result of a request, or an error's kind and text.
type Answer = Result<Vec<u8>, (u8, String)>;

pub(crate) fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_allocvec(message).map_err(|e| Error::Invalid(format!("cannot send this: {e}")))
}

pub(crate) fn decode<T: DeserializeOwned>(message: &[u8]) -> Result<T> {
    let advice = "the command and the store's writer do not understand each other; upgrade both";
    postcard::from_bytes(message).map_err(|_| Error::Unsupported(advice.into()))
}

/// Errors that a caller can act on keep their kind.
pub(super) fn encode_answer(result: Result<Vec<u8>>) -> Result<Vec<u8>> {
    let answer: Answer = result.map_err(|error| match error {
        Error::Closed => (1, String::new()),
        Error::Invalid(text) => (2, text),
        Error::Unsupported(text) => (3, text),
        Error::Busy(text) => (4, text),
        Error::FilterNotFound(name) => (5, name),
        Error::FilterExists(name) => (6, name),
        Error::SnapshotNotFound(name) => (7, name),
        Error::SnapshotExists(name) => (8, name),
        other => (0, other.to_string()),
    });
    encode(&answer)
}

pub(super) fn decode_answer(message: &[u8]) -> Result<Vec<u8>> {
    decode::<Answer>(message)?.map_err(|(kind, text)| match kind {
        1 => Error::Closed,
        2 => Error::Invalid(text),
        3 => Error::Unsupported(text),
        4 => Error::Busy(text),
        5 => Error::FilterNotFound(text),
        6 => Error::FilterExists(text),
        7 => Error::SnapshotNotFound(text),
        8 => Error::SnapshotExists(text),
        _ => Error::Request(text),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::filter::Hash;
    use crate::{CompactAction, CompactReport};

    /// A type that is sent and must grow needs a frozen copy here first.
    #[test]
    fn the_bytes_never_change() {
        let compact = Request::Compact { filter: Some("f".into()), shrink: true, fp_rate: None };
        assert_eq!(encode(&compact).unwrap(), b"\x03\x01\x01f\x01\x00");
        let create = Edit::Create(FilterConfig::default().capacity(9).hashes(7));
        assert_eq!(encode(&create).unwrap(), b"\x02\x01\x09\0\0\0\0\0\0\0\0\0\0\0\x01\x07");
        let (hasher, digests) =
            (Hasher { hash: Hash::Murmur3, seed: 9 }, vec![Digest { high: 2, low: 3 }]);
        assert_eq!(
            encode(&Request::Keys { filter: "f".into(), remove: false, hasher, digests }).unwrap(),
            b"\x05\x01f\x00\x01\x09\x01\x02\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0"
        );

        let bytes = b"\x00\x09\x08\x01\x07\x01\x01f\x02\x04\x01\x06\x05";
        let report: CompactReport = decode(bytes).unwrap();
        let filter = &report.filters[0];
        assert_eq!((filter.action, filter.bytes_after), (CompactAction::Rebuilt, 5));
        assert_eq!((report.disk_bytes_after, report.needed_bytes), (8, 7));
        assert_eq!(encode(&report).unwrap(), bytes);
    }

    #[test]
    fn each_kind_of_error_keeps_its_number() {
        for kind in 1..=8 {
            let bytes = [1, kind, 0];
            assert_eq!(encode_answer(decode_answer(&bytes)).unwrap(), bytes);
        }
        let taken = encode_answer(Err(Error::SnapshotExists("s".into())));
        assert_eq!(taken.unwrap(), b"\x01\x08\x01s");
        assert!(
            matches!(decode_answer(b"\x01\x63\x01x"), Err(Error::Request(text)) if text == "x")
        );
    }
}
