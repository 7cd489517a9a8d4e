//! How a verb ends.

use std::fmt;

use everbloom::Error;

/// The end of a verb that did its work.
pub enum Outcome {
    /// Exit status 0.
    Fine,
    /// Exit status 1: the answer is no.
    Negative,
}

/// Why a verb could not do its work, and what to do next. Exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    message: String,
    is_locked: bool,
}

pub type Result<T = Outcome> = std::result::Result<T, Failure>;

impl Failure {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), is_locked: false }
    }

    /// Adds what the failure left behind, or the next step.
    pub fn and(self, more: impl fmt::Display) -> Self {
        Self { message: format!("{self}; {more}"), ..self }
    }

    /// Like [`Failure::and`], only if another writer holds the store.
    pub fn if_locked(self, more: &str) -> Self {
        if self.is_locked { self.and(more) } else { self }
    }
}

/// The library's messages name the cause. Some next steps differ on the command line.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let failure = Self::new(&error);
        match error {
            Error::Locked { path, holder, .. } => {
                let held = format!("{} is held by another writer ({holder})", path.display());
                Self { message: held, is_locked: true }
                    .and("stop it, or allow more time with --wait")
            }
            Error::FilterNotFound(_) => failure.and("`everbloom inspect STORE` lists the filters"),
            Error::FilterExists(_) => failure.and("`add` uses it, and `drop` deletes it"),
            Error::Mismatch { .. } => failure.and("leave the option out, or use another filter"),
            _ => failure,
        }
    }
}
