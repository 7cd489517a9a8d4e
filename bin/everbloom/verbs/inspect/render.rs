//! A store's figures as text.

use std::path::Path;

use everbloom::{FilterStats, Health, JobInfo, KeyForm, LayerStats, StoreStats};

use super::Jobs;
use crate::console::text::{self, cursor, fact};
use crate::options::filter::{has_explicit_bits, unit};
use crate::verbs::snapshot;

/// With more filters than this, each gets one line.
const DETAILED_FILTERS_MAX: usize = 12;
const JOBS_MAX: usize = 10;
const BAR_CELLS: usize = 20;

pub fn is_detailed(stats: &StoreStats) -> bool {
    stats.filters.len() <= DETAILED_FILTERS_MAX
}

pub fn store(path: &Path, stats: &StoreStats, jobs: &Jobs, measured: bool) -> String {
    let disk = format!("{} (log {})", text::bytes(stats.disk_bytes), text::bytes(stats.log_bytes));
    let mut rows = vec![
        fact("health", stats.health),
        fact("version", format!("{} (format {})", stats.version, stats.format)),
        fact("disk", disk),
        fact("writer", stats.writer.as_deref().unwrap_or("none")),
    ];
    rows.extend(stats.writer_error.iter().map(|error| fact("writer's error", error)));
    rows.extend(stats.cursors.iter().map(|(name, value)| fact("cursor", cursor(name, value))));
    rows.extend(stats.damage.iter().map(|damage| fact("damage", damage)));
    rows.extend(stats.repairs.iter().map(|repair| fact("repaired", repair)));
    rows.extend(stats.torn_tail.iter().map(|tail| fact("torn tail", tail)));

    let mut page = text::title(path);
    page += &text::table("  ", "ll", &rows);
    if is_detailed(stats) {
        for stats in &stats.filters {
            page += &filter(stats, measured);
            page.extend(jobs.get(&stats.name).filter(|it| !it.is_empty()).map(|it| latest(it)));
        }
    } else {
        page += &overview(&stats.filters);
    }
    if !stats.snapshots.is_empty() {
        page += "\nSnapshots\n";
        page += &snapshot::table("  ", &stats.snapshots);
    }
    page
}

fn overview(filters: &[FilterStats]) -> String {
    let heading = ["filter", "fill", "keys", "size", "layers", "rate", "target", "health"];
    let rows = std::iter::once(heading.map(String::from)).chain(filters.iter().map(|filter| {
        [
            filter.name.clone(),
            bar(filter.count, filter.capacity),
            text::count(filter.count),
            text::bytes(filter.bytes),
            filter.layers.len().to_string(),
            text::rate(filter.estimated_fp_rate),
            text::rate(filter.fp_rate),
            filter.health.to_string(),
        ]
    }));
    let mut page = text::table("  ", "llrrrrrl", rows);
    page.insert_str(0, "\nFilters (name one to see its layers)\n");
    page
}

fn filter(stats: &FilterStats, measured: bool) -> String {
    let mut rate = text::rate(stats.estimated_fp_rate);
    rate += if measured { " measured" } else { " estimated" };
    let mut keys = text::count(stats.count);
    if has_explicit_bits(stats) {
        rate += "; with explicit bits there is no target";
    } else {
        keys += &format!(" of {}", text::count(stats.capacity));
        let side = if stats.estimated_fp_rate <= stats.fp_rate { "within" } else { "OVER" };
        rate += &format!(", {side} the target of {}", text::rate(stats.fp_rate));
    }
    let mut size = text::bytes(stats.bytes);
    if stats.count > 0 && !has_explicit_bits(stats) {
        let bits = stats.bytes as f64 * 8.0 / stats.count as f64;
        size += &format!(", {bits:.1} bits {}", text::one(unit(stats)));
    }
    let mut rows = vec![
        fact(&format!("{}s", unit(stats)), keys),
        fact("rate", rate),
        fact("size", size),
        fact("settings", settings(stats)),
    ];
    if stats.health != Health::Ok {
        rows.insert(0, fact("health", stats.health));
    }
    if stats.keep_digests {
        let tombstones = text::counted(stats.tombstones, "tombstone");
        rows.push(fact("digests", format!("{}, {tombstones}", text::count(stats.kept_digests))));
    }
    if stats.window_removals > 0 {
        rows.push(fact("removed", text::counted(stats.window_removals, "key")));
    }
    rows.extend(stats.expires.map(|at| fact("expires", text::time(at))));
    let form = KeyForm { trim: stats.trim, lowercase: stats.lowercase, hex: stats.hex };
    if !form.is_plain() {
        rows.push(fact("key form", form));
    }
    if !stats.command_form.is_plain() {
        rows.push(fact("key form", format!("{}, on the command line only", stats.command_form)));
    }
    rows.extend(stats.cursors.iter().map(|(name, value)| fact("cursor", cursor(name, value))));
    let name = text::escaped(&stats.name);
    let body = match stats.layers.first().filter(|_| has_explicit_bits(stats)) {
        Some(layer) => array(layer),
        None => layers(&stats.layers),
    };
    format!("\nFilter {name}\n{}{body}", text::table("  ", "ll", &rows))
}

fn latest(jobs: &[JobInfo]) -> String {
    let (earlier, latest) = jobs.split_at(jobs.len().saturating_sub(JOBS_MAX));
    let mut rows = vec![["job", "ran", "keys", "new"].map(String::from).to_vec()];
    rows.extend(latest.iter().map(|job| {
        let mut row = vec![
            job.name.clone(),
            text::time(job.time),
            text::count(job.keys),
            text::count(job.new),
        ];
        row.extend((!job.finished).then(|| "unfinished".into()));
        row
    }));
    let mut page = format!("\n{}", text::table("  ", "llrrl", &rows));
    if !earlier.is_empty() {
        let earlier = text::counted(earlier.len() as u64, "earlier job");
        page += &format!("  and {earlier}, which --json lists\n");
    }
    page
}

fn settings(stats: &FilterStats) -> String {
    let growth =
        if stats.chained { format!("growth {}", stats.growth) } else { "grows in place".into() };
    let mut parts = vec![if stats.fixed { "fixed".into() } else { growth }];
    if let Some(window) = stats.window {
        let clock = if stats.event_time { " of event time" } else { "" };
        parts.push(format!("window {}{clock}", humantime::format_duration(window)));
    }
    if !stats.renew {
        parts.push("no renew".into());
    }
    parts.extend(stats.similar.map(|threshold| format!("similar {threshold}")));
    parts.extend(stats.ngrams.map(|words| format!("ngrams {words}")));
    parts.extend(stats.overlap.map(|share| format!("overlap {share}")));
    parts.push(format!("{} layout", stats.layout));
    parts.push(match stats.imported_from {
        Some(source) => format!("imported from {source}"),
        None => format!("seed {}", stats.seed),
    });
    parts.join(", ")
}

/// An array of explicit bits has no capacity, so its bar shows the bits that are set.
fn array(layer: &LayerStats) -> String {
    let set = bar((layer.fill * layer.bits as f64).round() as u64, layer.bits);
    format!("\n  {set} of {} set, {} a key\n", text::counted(layer.bits, "bit"), layer.hashes)
}

fn layers(layers: &[LayerStats]) -> String {
    if layers.is_empty() {
        return String::new();
    }
    let heading = ["layer", "kind", "fill", "keys", "capacity", "size", "rate"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    rows.extend(layers.iter().zip(1..).map(|(layer, number)| {
        let mut row = vec![
            format!("{number}"),
            layer.kind.to_string(),
            bar(layer.count, layer.capacity),
            text::count(layer.count),
            text::count(layer.capacity),
            text::bytes(layer.bytes),
            text::rate(layer.estimated_fp_rate),
        ];
        row.extend(layer.expires.map(|at| format!("until {}", text::time(at))));
        if layer.saturated_pages > 0 {
            row.push(text::counted(layer.saturated_pages.into(), "saturated page"));
        }
        row
    }));
    format!("\n{}", text::table("  ", "rllrrrrll", &rows))
}

/// Rounds down, so that only a full layer looks full.
fn bar(count: u64, capacity: u64) -> String {
    let share = count as f64 / capacity.max(1) as f64;
    let cells = ((share * BAR_CELLS as f64) as usize).min(BAR_CELLS);
    let percent = (share * 100.0).floor();
    format!("{}{} {percent:>3}%", "█".repeat(cells), "░".repeat(BAR_CELLS - cells))
}
