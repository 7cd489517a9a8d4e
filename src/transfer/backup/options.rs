//! What a backup or a restore is told, and what it reports.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::error::Damage;
use crate::setters::setters;

/// Told the bytes done and the bytes in all.
#[derive(Clone)]
pub(crate) struct Progress(pub Arc<dyn Fn(u64, u64) + Send + Sync>);

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Progress")
    }
}

/// Settings for [`Store::backup`](crate::Store::backup) and for publishing.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct BackupOptions {
    pub(crate) keep: Option<Duration>,
    pub(crate) verify: bool,
    pub(crate) take_over: bool,
    pub(crate) progress: Option<Progress>,
}

impl BackupOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// How long a version stays after a newer one has replaced it. The default is an hour in
        /// object storage and when publishing, and no time at all for a backup to a directory.
        fn keep(keep: Duration) { self.keep = Some(keep) }
        /// Reads back what the destination already holds, and copies again what is damaged there.
        /// By default only names and lengths are checked.
        fn verify(verify: bool) { self.verify = verify }
        /// Goes ahead although the destination's newest version comes from another copy of this
        /// store, or cannot be read. Keys that only that version has are then not in the backup.
        fn take_over(take_over: bool) { self.take_over = take_over }
    }

    /// Calls `progress` with the bytes done and the bytes in all, as the copy goes on.
    pub fn on_progress(self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Progress(Arc::new(progress))), ..self }
    }
}

/// Settings for [`Store::restore`](crate::Store::restore).
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct RestoreOptions {
    pub(crate) overwrite: bool,
    pub(crate) version: Option<u64>,
    pub(crate) progress: Option<Progress>,
}

impl RestoreOptions {
    /// The defaults: the newest version, into a missing or empty directory.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// Whether a store that is there, sound or damaged, may be replaced.
        fn overwrite(overwrite: bool) { self.overwrite = overwrite }
        /// Restores this version of the backup, if it is still kept.
        fn version(version: u64) { self.version = Some(version) }
    }

    /// Calls `progress` with the bytes done and the bytes in all, as the copy goes on.
    pub fn on_progress(self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Progress(Arc::new(progress))), ..self }
    }
}

/// What a backup did.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct BackupReport {
    /// The backup's new version. A destination counts its own, from 1.
    pub version: u64,
    /// The size of that version.
    pub bytes: u64,
    /// What had to be copied.
    pub copied_bytes: u64,
    /// What was deleted because no kept version needs it.
    pub pruned_bytes: u64,
    /// Why old versions could not be deleted. The new one is complete all the same.
    pub prune_error: Option<String>,
    /// Damage that was met in the store or in the destination. The new version is free of it.
    pub repairs: Vec<Damage>,
}

/// What a restore did.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RestoreReport {
    /// The backup's version that was restored.
    pub version: u64,
    /// When that version was taken.
    #[serde(serialize_with = "crate::engine::report::timestamp")]
    pub taken: SystemTime,
    /// Its size.
    pub bytes: u64,
    /// What had to be copied, because the directory did not hold it already.
    pub copied_bytes: u64,
}
