//! What passes between the asker and the writer, which must be of one release.

use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::engine::Write;
use crate::error::{Error, Result};
use crate::filter::{Documents, FilterConfig, Hasher, ImportSource, KeyForm};
use crate::transfer::import::Terms;
use crate::upkeep::compact::Goal;

/// Begins every request. Releases up to 0.2.0 take it for a request that they do not know.
const RELEASE: &str = concat!("everbloom ", env!("CARGO_PKG_VERSION"), "\n");

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Request {
    Hello,
    CreateSnapshot(String),
    DeleteSnapshot(String),
    Compact(Option<String>, Goal),
    Edit(String, Edit),
    Keys {
        filter: String,
        remove: bool,
        hasher: Hasher,
        write: Write,
    },
    ReplacementCount,
    /// The next keys of the one job that the asker is running.
    Job {
        filter: String,
        job: String,
        hasher: Hasher,
        write: Write,
        is_last: bool,
        /// The length of the last key, if the input ended in the middle of its line.
        cut_bytes: Option<u32>,
    },
    JobCuts {
        filter: String,
        job: String,
    },
    /// More of the file that is to be imported.
    Upload(Vec<u8>),
    Import {
        filter: String,
        file: String,
        source: Option<ImportSource>,
        terms: Terms,
    },
}

impl Request {
    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        Ok([RELEASE.as_bytes(), &encode(self)?].concat())
    }

    pub(super) fn decode(message: &[u8]) -> Result<Self> {
        decode(message.strip_prefix(RELEASE.as_bytes()).ok_or_else(|| {
            Error::Unsupported(format!(
                "the store's writer is {}, and takes no request from another release; use the \
                 same release for both",
                RELEASE.trim_end()
            ))
        })?)
    }

    /// For the writer's log: what is asked, and of which filter or snapshot. `None` for a mere step.
    pub fn describe(&self) -> Option<(&'static str, String)> {
        let (action, name) = match self {
            Self::Hello | Self::JobCuts { .. } | Self::ReplacementCount | Self::Upload(_) => {
                return None;
            }
            Self::CreateSnapshot(name) => ("snapshot create", name),
            Self::DeleteSnapshot(name) => ("snapshot delete", name),
            Self::Compact(filter, _) => ("compact", &filter.clone().unwrap_or_default()),
            Self::Keys { filter, remove: false, .. } => ("add", filter),
            Self::Keys { filter, remove: true, .. } => ("remove", filter),
            Self::Job { filter, .. } => ("dedupe", filter),
            Self::Import { filter, .. } => ("import", filter),
            Self::Edit(name, edit) => match edit {
                Edit::Look | Edit::Open(_) | Edit::Stage(_) | Edit::SetNumbers(_) => return None,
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
    Open(FilterConfig),
    /// As [`Store::create_filter`](crate::Store::create_filter).
    Create(FilterConfig),
    /// Starts a replacement, which takes the editor's inserts and is abandoned with the editor.
    Stage(FilterConfig),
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
    /// Sets the value of [`Numbers::CURSOR`](crate::internal::Numbers::CURSOR).
    SetNumbers(Vec<u8>),
}

/// A filter after an [`Edit`]. The fields are those of [`FilterStats`](crate::FilterStats).
#[derive(Serialize, Deserialize)]
#[allow(missing_docs, reason = "they are described there")]
pub struct FilterSummary {
    pub name: String,
    pub count: u64,
    pub bytes: u64,
    pub command_form: KeyForm,
    /// The value of [`Numbers::CURSOR`](crate::internal::Numbers::CURSOR).
    pub numbers: Option<Vec<u8>>,
    /// Its rate and the one that was asked for, if damage has pushed the first past the second.
    pub past_rate: Option<(f64, f64)>,
    pub config: FilterConfig,
    pub(crate) hasher: Hasher,
}

impl FilterSummary {
    /// Whether each key is a document.
    pub fn takes_documents(&self) -> bool {
        self.hasher.documents.is_some()
    }

    /// What `count` counts.
    pub fn unit(&self) -> &'static str {
        Documents::unit(self.hasher.documents)
    }

    /// As [`Filter::key_form`](crate::Filter::key_form).
    pub fn key_form(&self) -> KeyForm {
        self.hasher.form
    }
}

/// A place where the input of a job once ended in the middle of a line.
#[derive(Serialize, Deserialize)]
pub struct Cut {
    /// The number of that line's key in the job, from 0.
    pub key: u64,
    /// How long the key was.
    pub bytes: u32,
}

/// What a job has to say after some more of its keys.
#[derive(Default, Serialize, Deserialize)]
pub struct JobAnswers {
    /// For the keys that come next, whether they were new. In a repeat, up to 1,023 answers wait for
    /// a later call.
    pub new: Vec<bool>,
    /// How many of all the answers so far are those of an earlier run.
    pub repeated: u64,
}

/// The encoded result of a request, or an error's kind and text. Every release reads this form, so
/// that it can be refused.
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
        Error::Conflict(text) => (9, text),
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
        9 => Error::Conflict(text),
        _ => Error::Request(text),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_from_another_release_is_refused_in_a_form_that_it_reads() {
        assert!(matches!(Request::decode(&Request::Hello.encode().unwrap()), Ok(Request::Hello)));
        for hello in [b"\0".as_slice(), b"everbloom 99.0.0\n\0"] {
            let answer = encode_answer(Request::decode(hello).map(|_| Vec::new())).unwrap();
            assert_eq!(answer[..2], [1, 3]);
            let text = decode_answer(&answer).unwrap_err().to_string();
            assert!(
                text.contains(RELEASE.trim_end()) && text.contains("another release"),
                "{text}"
            );
        }
    }

    #[test]
    fn each_kind_of_error_keeps_its_number() {
        for kind in 1..=9 {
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
