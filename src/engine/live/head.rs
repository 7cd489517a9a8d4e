//! What anyone may read of a filter at any time, apart from its layers. Only its writer changes it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::jobs::Jobs;
use super::kept::Kept;
use super::removals::WindowRemovals;
use super::tombstones::Tombstones;
use crate::engine::limits::admit_cursors;
use crate::error::Result;
use crate::filter::{Settings, Window};
use crate::storage::budget::Account;
use crate::storage::context::{Context, YEAR_9999};
use crate::storage::pages::{Cursors, Files, FilterDefinition, FilterEntry};
use crate::sync::Mutex;

/// Stands for a window's time before any was logged, and for no expiry.
const NO_TIME: u64 = u64::MAX;
/// Clocks that are kept right still step back by this much.
const CLOCK_SLACK_MICROS: u64 = 60_000_000;

pub(crate) struct FilterHead {
    context: Arc<Context>,
    id: u64,
    lineage: u64,
    name: Mutex<String>,
    settings: Settings,
    lossy: bool,
    digests_incomplete: bool,
    kept: Kept,
    jobs: Jobs,
    tombstones: Tombstones,
    removals: WindowRemovals,
    logged_micros: AtomicU64,
    expiry_micros: AtomicU64,
    cursors: Mutex<Cursors>,
}

impl FilterHead {
    pub(super) fn open(
        context: &Arc<Context>,
        account: &Arc<Account>,
        entry: FilterEntry,
        files: &Files,
    ) -> Arc<Self> {
        let FilterDefinition { id, lineage, name, settings } = entry.definition;
        Arc::new(Self {
            context: context.clone(),
            id,
            lineage,
            name: Mutex::new(name),
            settings,
            lossy: entry.lossy,
            digests_incomplete: entry.digests_incomplete,
            kept: Kept::open(context, account, entry.kept, files),
            jobs: Jobs::open(context, account, entry.jobs, files),
            tombstones: Tombstones::open(context, account, entry.tombstones, files),
            logged_micros: entry.time_micros.unwrap_or(NO_TIME).into(),
            removals: WindowRemovals::open(context, entry.removals),
            expiry_micros: entry.expiry_micros.unwrap_or(NO_TIME).into(),
            cursors: Mutex::new(entry.cursors),
        })
    }

    pub(in crate::engine) fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn definition(&self) -> FilterDefinition {
        let (name, settings) = (self.name(), self.settings.clone());
        FilterDefinition { id: self.id, lineage: self.lineage, name, settings }
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn name(&self) -> String {
        self.name.lock().clone()
    }

    pub fn is_named(&self, name: &str) -> bool {
        *self.name.lock() == name
    }

    pub(super) fn rename(&self, name: &str) {
        *self.name.lock() = name.into();
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Whether acknowledged keys were lost, and an operator accepted that.
    pub fn is_lossy(&self) -> bool {
        self.lossy
    }

    pub fn has_lost_digests(&self) -> bool {
        self.digests_incomplete
    }

    /// Whether its kept digests cover every key.
    pub fn can_rebuild(&self) -> bool {
        self.settings().keep_digests && !self.digests_incomplete
    }

    pub fn kept(&self) -> &Kept {
        &self.kept
    }

    pub fn jobs(&self) -> &Jobs {
        &self.jobs
    }

    pub fn tombstones(&self) -> &Tombstones {
        &self.tombstones
    }

    #[inline]
    pub fn removals(&self) -> &WindowRemovals {
        &self.removals
    }

    #[inline]
    pub(super) fn has_removals(&self) -> bool {
        self.tombstones.len() > 0 || self.removals.len() > 0
    }

    /// When the whole filter is gone, by the store's clock.
    #[inline]
    pub fn expiry_micros(&self) -> Option<u64> {
        Some(self.expiry_micros.load(Relaxed)).filter(|&micros| micros != NO_TIME)
    }

    pub(super) fn set_expiry_micros(&self, micros: Option<u64>) {
        self.expiry_micros.store(micros.unwrap_or(NO_TIME), Relaxed);
    }

    /// From then on it counts as dropped, although the log says so only later.
    #[inline]
    pub fn has_expired(&self) -> bool {
        self.expiry_micros().is_some_and(|micros| micros <= self.context.now())
    }

    pub fn cursor(&self, name: &str) -> Option<Vec<u8>> {
        self.cursors.lock().get(name).cloned()
    }

    pub fn cursors(&self) -> Cursors {
        self.cursors.lock().clone()
    }

    /// Fails unless these may be set.
    pub fn admit_cursors(&self, more: &Cursors) -> Result<()> {
        admit_cursors(&self.context.budget, "filter", &self.cursors.lock(), more)
    }

    pub(super) fn set_cursor(&self, name: &str, value: &[u8]) {
        self.cursors.lock().insert(name.into(), value.into());
    }

    /// When the keys of a generation with this end are gone, or `u64::MAX` for never.
    pub(super) fn expiry(&self, end_micros: Option<u64>) -> u64 {
        let both = self.settings().window.zip(end_micros);
        both.map_or(u64::MAX, |(window, end)| end.saturating_add(window.micros))
    }

    pub(super) fn logged_time(&self) -> Option<u64> {
        Some(self.logged_micros.load(Relaxed)).filter(|&micros| micros != NO_TIME)
    }

    pub(super) fn advance_logged_time(&self, micros: u64) {
        let later = self.logged_time().unwrap_or(0).max(micros);
        self.logged_micros.store(later.min(NO_TIME - 1), Relaxed);
    }

    /// How far the filter's clock is ahead of the system's, if that holds up expiry by more than a
    /// generation. Event time may be anything before the year 10000.
    pub fn micros_ahead(&self) -> Option<u64> {
        let (window, logged) = self.settings().window.zip(self.logged_time())?;
        let ahead = logged.saturating_sub(self.context.now());
        let slack = (window.micros / Window::PARTS).max(CLOCK_SLACK_MICROS);
        (ahead > slack && (!window.event_time || logged > YEAR_9999)).then_some(ahead)
    }

    /// The time by the filter's own clock, which never runs backwards past a logged time. `None`
    /// without a window, or before event time is first set.
    #[inline]
    pub fn now(&self) -> Option<u64> {
        match self.settings().window? {
            Window { event_time: true, .. } => self.logged_time(),
            Window { event_time: false, .. } => self.logged_time().max(Some(self.context.now())),
        }
    }
}
