//! The tokio API: the sync API's verbs, each sent to a thread that may wait.
//!
//! Lookups in memory run on the caller. Inserts go to the store's `committer` thread, and all
//! else to tokio's blocking pool.

mod backup;
mod committer;
mod files;
mod filter;
mod replacement;
mod store;
#[cfg(test)]
pub(crate) mod tests;
mod upkeep;

use std::path::{Path, PathBuf};

pub use filter::AsyncFilter;
pub use replacement::AsyncReplacement;
pub use store::AsyncStore;

use crate::{Error, Result};

/// Gives an async handle the sync one's method of the same name, run after the queued writes. Its
/// arguments are copied, since the work may outlive the future.
macro_rules! after_writes {
    ($($(#[$doc:meta])* fn $name:ident($($arg:ident: &$type:ty),*) -> $answer:ty;)*) => {$(
        $(#[$doc])*
        pub async fn $name(&self, $($arg: &$type),*) -> $answer {
            $(let $arg = $arg.to_owned();)*
            self.after_writes(move |handle| handle.$name($(&$arg),*)).await
        }
    )*};
}
use after_writes;

/// Runs `work` on tokio's blocking pool. It goes on if the future is dropped.
async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and the work never began.
        Err(_) => Err(Error::Closed),
    }
}

/// Like `unblock`, for a verb that takes a store's path.
async fn at_path<T: Send + 'static>(
    path: impl AsRef<Path>,
    work: impl FnOnce(PathBuf) -> Result<T> + Send + 'static,
) -> Result<T> {
    let path = path.as_ref().to_owned();
    unblock(|| work(path)).await
}
