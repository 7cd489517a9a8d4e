//! Repairing a store. Each step is atomic and leaves what the next needs to see, so a recovery
//! that is interrupted can be run again.
//!
//! 1. Copy the damaged files to the quarantine.
//! 2. Commit page maps in which lost pages are saturated, and lost digests left out.
//! 3. Commit what is intact in the log, moving the pages out of damaged files, which then go.
//! 4. Rebuild the filters that have saturated pages and all their digests.

mod page_maps;
mod replay;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use crate::engine::lock_store;
use crate::error::{Error, Result};
use crate::setters::setters;
use crate::storage::context::Context;
use crate::storage::disk::Dir;
use crate::storage::pages::PageFile;
use crate::upkeep::verify::{VerifyReport, survey};

const QUARANTINE: &str = "quarantine";
const COPY_BYTES: usize = 64 << 10;

/// What [`Store::recover`](crate::Store::recover) may do. The default is every repair that loses no
/// key.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct RecoverOptions {
    pub(crate) accept_loss: bool,
    pub(crate) dry_run: bool,
}

impl RecoverOptions {
    /// The default.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// Goes ahead even if acknowledged keys are gone, and marks the filters
        /// [`Lossy`](crate::Health::Lossy).
        fn accept_loss(accept_loss: bool) { self.accept_loss = accept_loss }
        /// Only reports. This works beside a live writer too.
        fn dry_run(dry_run: bool) { self.dry_run = dry_run }
    }
}

/// What a recovery did, or would do.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RecoverReport {
    /// Nothing was changed.
    pub dry_run: bool,
    /// The damage that there was, and what becomes of each filter.
    #[serde(flatten)]
    pub found: VerifyReport,
    /// The names of the files that were moved to `quarantine/` in the store.
    pub quarantined: Vec<String>,
}

/// Steps 1 to 3.
pub(crate) fn repair(
    context: &Arc<Context>,
    lock_wait: Duration,
    accept_loss: bool,
) -> Result<RecoverReport> {
    let path = context.dir.path();
    let _lock = lock_store(context, lock_wait, false)?;
    let (found, version) = survey(context)?;
    let Some(mut version) = version else {
        return Err(Error::Unsupported(format!(
            "neither copy of the manifest can be used ({}), so nothing says what the other \
                 files hold; restore the store from a backup",
            found.damage[0]
        )));
    };
    if let Some(gap) = found.damage.last().filter(|_| found.loses_keys && !accept_loss) {
        return Err(Error::KeysLost(gap.clone()));
    }
    let places = found.damage.iter().chain(&found.repairable);
    let in_store = places.filter_map(|place| place.file.strip_prefix(path).ok()?.to_str());
    let damaged: BTreeSet<&str> = in_store.filter(|name| !name.is_empty()).collect();
    let mut quarantined = Vec::new();
    for &name in &damaged {
        if quarantine(&context.dir, name)? {
            quarantined.push(name.to_owned());
        }
    }
    if !found.damage.is_empty() {
        page_maps::mend(&mut version)?;
    }
    if !found.is_clean() {
        let emptying = damaged.into_iter().filter_map(PageFile::id_in).collect();
        replay::store_intact_log(context, &mut version, &emptying)?;
        version.sweep();
        tracing::warn!(lossy = found.loses_keys, "recovered the store");
    }
    Ok(RecoverReport { dry_run: false, found, quarantined })
}

/// Copies a file, if it exists. The original must stay until a manifest no longer needs it, and is
/// deleted then.
fn quarantine(store: &Dir, name: &str) -> Result<bool> {
    let Some(original) = store.open(name)? else { return Ok(false) };
    let (dir, len) = (store.subdir(QUARANTINE), original.len()?);
    dir.make()?;
    dir.replace(name, |copy| {
        let mut buffer = vec![0; COPY_BYTES];
        for offset in (0..len).step_by(COPY_BYTES) {
            let read = original.read_at(&mut buffer, offset)?;
            // Most of a log segment is a hole.
            if buffer[..read].iter().any(|&byte| byte != 0) {
                copy.write_at(&buffer[..read], offset)?;
            }
        }
        copy.set_len(len)
    })?;
    Ok(true)
}
