//! The backup itself: what the destination lacks, then the version, then pruning.

mod prune;
mod upload;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use prune::Pruner;
use upload::Upload;

use super::capture::Capture;
use super::destination::{Destination, Listing};
use super::history::{check_descent, diverged, survey};
use super::version::BackupVersion;
use super::{BackupOptions, BackupReport, Location, Transfer};
use crate::engine::{Version, require_store};
use crate::error::{Error, Result};
use crate::storage::context::Context;
use crate::storage::pages::{Manifest, Stamp};

/// Gives a new context at the store's path, so that nothing found by one backup carries over.
type Look = Box<dyn Fn() -> Result<Arc<Context>> + Send>;

/// Backs one store up to one destination, any number of times.
pub(crate) struct Sender {
    look: Look,
    to: Box<dyn Destination>,
    options: BackupOptions,
    /// The last version that this sender committed.
    last: Option<BackupVersion>,
    /// In the stamp of each of its versions, so that it knows one whose commit seemed to fail.
    id: u64,
    pruner: Pruner,
    /// Why the last version's pruning failed, if it did.
    prune_error: Option<Error>,
}

/// Gives readers of a version the time to finish.
pub(crate) const KEEP_DEFAULT: Duration = Duration::from_secs(3600);

impl Sender {
    pub fn new(look: Look, to: &Location, options: &BackupOptions) -> Result<Self> {
        let context = look()?;
        require_store(&context.dir)?;
        let keep = options.keep.or(to.url().map(|_| KEEP_DEFAULT));
        let (to, options) = (to.connect(&context)?, BackupOptions { keep, ..options.clone() });
        Ok(Self {
            look,
            to,
            options,
            last: None,
            id: context.new_id()?,
            pruner: Pruner::default(),
            prune_error: None,
        })
    }

    pub fn last(&self) -> Option<Stamp> {
        self.last.as_ref().map(|last| last.stamp)
    }

    pub fn prune_error(&self) -> Option<Error> {
        self.prune_error.clone()
    }

    /// See [`Destination::stop_when`].
    pub fn stop_when(&mut self, cancelled: Arc<AtomicBool>) {
        self.to.stop_when(cancelled);
    }

    /// Fails as [`Sender::send`] would for the destination's sake, without copying anything.
    pub fn check(&self) -> Result<()> {
        let newest = self.newest(&survey(&*self.to)?)?;
        let version = Version::open(&(self.look)()?)?;
        newest.map(|newest| self.check_history(&newest, version.manifest())).transpose()?;
        self.to.claim().map(drop)
    }

    /// Whether the store is as the last version has it. The destination is not asked.
    pub fn is_current(&self) -> Result<bool> {
        let Some(last) = &self.last else { return Ok(false) };
        let context = (self.look)()?;
        if Version::open(&context)?.manifest() != &last.manifest {
            return Ok(false);
        }
        let same = |manifest: &Manifest| *manifest == last.manifest;
        let capture = Capture::new(&context, |m| if same(m) { last.log.clone() } else { vec![] })?;
        Ok(same(capture.version.manifest()) && capture.log_end() == last.log.last().map(|c| c.end))
    }

    pub fn send(&mut self, transfer: Transfer) -> Result<BackupReport> {
        let transfer = &transfer.telling(self.options.progress.clone());
        let (to, context) = (&*self.to, (self.look)()?);
        if self.last.is_none() {
            // Before the claim, which would leave a file in a stranger's directory.
            survey(to)?;
        }
        let _claim = to.claim()?;
        let listing = survey(to)?;
        let number = BackupVersion::numbers(&listing).next_back().unwrap_or(0) + 1;
        let newest = self.newest(&listing)?;

        let stamp = Stamp { number, id: self.id, taken_micros: context.now() };
        let mut upload = Upload::new(&context, to, &listing, number, transfer);
        if let Some(newest) = &newest {
            self.check_history(newest, Version::open(&context)?.manifest())?;
            upload.build_on(newest, self.options.verify)?;
        }
        let mut capture = Capture::new(&context, |manifest| upload.held_log(manifest))?;
        let manifest = capture.version.manifest().clone();
        newest.as_ref().map(|newest| self.check_history(newest, &manifest)).transpose()?;
        let (pages, log) = upload.copy(&mut capture)?;
        let copied_bytes = upload.copied_bytes;
        drop(capture);

        let next = BackupVersion { stamp, manifest, pages, log, committed_micros: context.now() };
        let version_bytes = self.commit(&next)?;
        let pruned = self.pruner.prune(to, &listing, &next, self.options.keep.unwrap_or_default());
        self.prune_error = pruned.clone().err();
        if let Some(error) = &self.prune_error {
            tracing::warn!(%error, "could not prune a backup");
        }
        let report = BackupReport {
            version: number,
            bytes: next.bytes() + version_bytes,
            copied_bytes: copied_bytes + version_bytes,
            pruned_bytes: pruned.unwrap_or(0),
            prune_error: self.prune_error.as_ref().map(Error::to_string),
            repairs: context.repairs.list(),
        };
        self.last = Some(next);
        (self.options.take_over, self.options.verify) = (false, false);
        Ok(report)
    }

    fn newest(&self, listing: &Listing) -> Result<Option<BackupVersion>> {
        let number = BackupVersion::numbers(listing).next_back();
        match number.map(|number| BackupVersion::read(&*self.to, number)).transpose() {
            Err(Error::BackupDamaged(_)) if self.options.take_over => Ok(None),
            Err(Error::BackupDamaged(damage)) => Err(Error::Conflict(format!(
                "cannot tell whose backup this is, because of damage in {damage}; \
                 `everbloom backup --take-over` starts it afresh"
            ))),
            newest => newest,
        }
    }

    fn check_history(&self, newest: &BackupVersion, manifest: &Manifest) -> Result<()> {
        check_descent(&*self.to, newest, manifest, self.options.take_over)?;
        // A copy made with `cp` has the same history on paper, but its writer has its own log.
        let run = |manifest: &Manifest| manifest.log.map(|start| start.run);
        let is_ours = |last: &BackupVersion| {
            [run(&last.manifest), run(manifest)].contains(&run(&newest.manifest))
        };
        if self.last.as_ref().is_none_or(is_ours) || newest.stamp.id == self.id {
            Ok(())
        } else {
            Err(diverged(&*self.to, newest))
        }
    }

    /// Tells the length of the version's object.
    fn commit(&self, next: &BackupVersion) -> Result<u64> {
        let (to, number, bytes) = (&*self.to, next.stamp.number, next.encode()?);
        let was_free = to.commit(&BackupVersion::name(number), &bytes)?;
        // The name is also free when others have since gone past it, and pruned it. And it is also
        // taken when a request went through, and was repeated for a lost answer.
        if BackupVersion::newest(to, number + 1)?.is_none()
            && (was_free || BackupVersion::read(to, number)?.stamp == next.stamp)
        {
            return Ok(bytes.len() as u64);
        }
        Err(Error::Busy(format!(
            "another publisher wrote to {} during this backup; only one may publish there",
            to.location()
        )))
    }
}
