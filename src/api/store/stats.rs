//! Gathering the reports.

use std::path::Path;

use super::{Options, Store};
use crate::engine::live::Writer;
use crate::engine::report::{FilterStats, HealthReport, StoreStats, filter_health, filter_stats};
use crate::engine::{Access, Engine, Version, beside_writer, holder, notice};
use crate::error::{Damage, Error, Result};
use crate::health::Health;
use crate::storage::context::Context;
use crate::storage::header::FORMAT;
use crate::storage::pages::Manifest;

pub(super) fn health(engine: &Engine) -> HealthReport {
    let (context, (stopped, failing)) = (engine.context(), engine.failures());
    let now = context.now();
    let views = engine.directory().views_with(&|filter| filter.may_be_unwell(now));
    let worst_filter = views.map(|view| filter_health(&view)).max();
    let damaged = !context.damage.list().is_empty() || context.dir.is_lost();
    let error = stopped.or(failing);
    HealthReport {
        health: if damaged { Health::Damaged } else { worst_filter.unwrap_or_default() },
        writable: engine.check_writable().is_ok(),
        error: error.as_ref().map(Error::to_string),
        repairs: context.repairs.list(),
    }
}

/// A store of an earlier format stays so until a writer opens it.
fn stored_format(context: &Context) -> u32 {
    Manifest::peek(&context.dir).ok().flatten().map_or(FORMAT, |header| header.format)
}

impl Store {
    /// Whether the store can be trusted and takes writes. It never blocks.
    pub fn health(&self) -> HealthReport {
        health(self.engine())
    }

    /// The figures of the store and all its filters. It may wait for a checkpoint.
    pub fn stats(&self) -> Result<StoreStats> {
        let (engine, context) = (self.engine(), self.context());
        let snapshots = match engine.snapshots() {
            // It is listed under `damage` below.
            Err(Error::Corrupt(_)) => Vec::new(),
            snapshots => snapshots?,
        };
        let (disk_bytes, log_bytes) = engine.disk_and_log_bytes();
        let (summary, report, mut damage) =
            (engine.version_summary(), self.health(), context.damage.list());
        let (writer, trouble) = notice(&context.dir).map(|it| (it.holder, it.trouble)).unzip();
        let mut writer_error = report.error;
        if let Some(trouble) = trouble.filter(|_| *engine.access() == Access::Read) {
            damage.retain(|own| !trouble.damage.contains(own));
            damage.extend(trouble.damage);
            writer_error = trouble.error;
        }
        // Beside a live writer, an unfinished write is only one that is under way.
        let torn_tail = summary.torn_tail.filter(|_| engine.access().writes() || writer.is_none());
        Ok(StoreStats {
            format: stored_format(context),
            version: summary.version,
            health: if damage.is_empty() { report.health } else { Health::Damaged },
            disk_bytes,
            log_bytes,
            memory_bytes: context.budget.used(),
            torn_tail,
            writer,
            writer_error,
            snapshots,
            damage,
            repairs: context.repairs.list(),
            cursors: engine.cursors().all(),
            filters: engine.directory().views().map(|view| filter_stats(&view)).collect(),
        })
    }
}

impl Options {
    /// Reports on a store without changing it. Of a store that is too damaged to open, it reports
    /// the damage and what the last checkpoint knew.
    pub fn inspect(self, path: impl AsRef<Path>) -> Result<StoreStats> {
        match self.clone().open_read_only(&path).and_then(|store| store.stats()) {
            Err(Error::Corrupt(damage)) => self.inspect_damaged(path.as_ref(), damage),
            outcome => outcome,
        }
    }

    fn inspect_damaged(self, path: &Path, damage: Damage) -> Result<StoreStats> {
        let context = self.context(path)?;
        let writer = holder(&context.dir);
        let (health, damage) = (Health::Damaged, vec![damage]);
        let mut stats = StoreStats {
            format: stored_format(&context),
            health,
            damage,
            writer,
            ..Default::default()
        };
        let Ok(version): Result<Version> = beside_writer(&context, Ok) else { return Ok(stats) };
        (stats.version, stats.disk_bytes) = (version.manifest().version, version.bytes());
        stats.cursors.clone_from(&version.manifest().cursors);
        for mut entry in version.manifest().filters.iter().filter(|entry| !entry.staged) {
            let tombstones = std::mem::take(&mut entry.tombstones).count;
            let writer = Writer::open(&context, entry, version.files());
            let filter = filter_stats(&writer.view());
            let count = filter.count.saturating_sub(tombstones);
            stats.filters.push(FilterStats { health, tombstones, count, ..filter });
        }
        stats.filters.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(stats)
    }
}
