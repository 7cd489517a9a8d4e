//! What `verify` and `recover` found, as text.

use std::path::Path;

use everbloom::{AffectedFilter, Damage, RecoverReport, VerifyReport};

use crate::console::text::{self, fact};

fn needs_recovery(report: &VerifyReport) -> bool {
    !report.is_clean() || report.filters.iter().any(|filter| filter.rebuilt)
}

/// For a store that was only looked at.
pub fn with_next_step(path: &Path, report: &VerifyReport) -> String {
    let store = text::escaped(&text::quoted(&path.to_string_lossy()));
    let (step, command) = if !report.recoverable {
        (
            "Nothing says what the other files hold. Restore a backup",
            format!("restore BACKUP {store}"),
        )
    } else if report.loses_keys {
        let step = "Acknowledged keys may be gone. Restore a backup, or keep all that is intact and \
                    feed the filters again from their cursors";
        (step, format!("recover {store} --accept-loss"))
    } else {
        ("This loses no key. Stop the store's writer, and repair it", format!("recover {store}"))
    };
    let mut page = findings(path, report, false);
    if path.is_file() && !report.is_clean() {
        page += "\nNext\n  An export is never changed. Copy or export it again.\n";
    } else if needs_recovery(report) {
        page += &format!("\nNext\n  {step}:\n    everbloom {command}\n");
    }
    page
}

pub fn after_recovery(path: &Path, report: &RecoverReport) -> String {
    let mut page = findings(path, &report.found, true);
    page += if needs_recovery(&report.found) { "\nRecovered.\n" } else { "\nNothing to repair.\n" };
    if !report.quarantined.is_empty() {
        let files = text::counted(report.quarantined.len() as u64, "damaged file");
        let quarantine = text::escaped(&path.join("quarantine").to_string_lossy());
        page += &format!("Moved {files} to {quarantine}, which is safe to delete.\n");
    }
    if report.found.loses_keys {
        page += "Feed the lossy filters again, from their cursors or from the start.\n";
    }
    page
}

fn findings(path: &Path, report: &VerifyReport, recovered: bool) -> String {
    let verdict = match (report.damage.is_empty(), report.repairable.is_empty()) {
        (true, true) => "no damage",
        (true, false) => "damage, all of it repairable",
        (false, _) => "damage",
    };
    let checked = format!("{} of version {}", text::bytes(report.checked_bytes), report.version);
    let mut rows = vec![fact("found", verdict)];
    rows.extend((!recovered).then(|| fact("health", report.health)));
    rows.extend(report.recoverable.then(|| fact("checked", checked)));
    rows.extend(report.writer.iter().map(|writer| fact("writer", writer)));
    let mut list = |label, places: &[Damage]| rows.extend(places.iter().map(|at| fact(label, at)));
    list("damage", &report.damage);
    list("repairable", &report.repairable);
    list("torn tail", report.torn_tail.as_slice());
    if report.lost_filters > 0 {
        let filters = text::counted(report.lost_filters, "new filter");
        rows.push(fact("lost", format!("{filters}, whose name and settings the damage has taken")));
    }

    let mut page = text::title(path);
    page += &text::table("  ", "ll", &rows);
    let afterwards = if recovered { "now" } else { "after a recovery" };
    page.extend(report.filters.iter().map(|affected| filter(affected, afterwards)));
    page
}

fn filter(filter: &AffectedFilter, afterwards: &str) -> String {
    let remedy = if filter.rebuilt { "rebuilt from its kept digests" } else { "saturated" };
    let losses = [
        (filter.lost_pages, "page", remedy),
        (filter.lost_digests, "kept digest", "so it can no longer be rebuilt"),
        (filter.lost_tombstones, "removal", "whose keys are present again"),
        (filter.lost_job_pages, "page", "of jobs, some of which may now be refused if repeated"),
    ];
    let mut rows: Vec<_> = (losses.into_iter().filter(|(count, ..)| *count > 0))
        .map(|(count, what, so)| fact("lost", format!("{}, {so}", text::counted(count, what))))
        .collect();
    if filter.rebuilt && filter.lost_pages == 0 {
        rows.push(fact("lost", format!("pages earlier, {remedy}")));
    }
    if filter.loses_keys {
        rows.push(fact("lost", "any of its keys that the damaged part of the log held"));
    }
    let (rate, asked) = (text::rate(filter.estimated_fp_rate), text::rate(filter.fp_rate));
    rows.push(fact("health", format!("{} {afterwards}", filter.health)));
    rows.push(fact("rate", format!("{rate} {afterwards}, where {asked} was asked for")));
    rows.extend(
        filter.cursors.iter().map(|(name, value)| fact("cursor", text::cursor(name, value))),
    );
    let place = filter.snapshot.as_ref().map(|name| format!(" in snapshot {name}"));
    let title = text::escaped(&format!("{}{}", filter.name, place.unwrap_or_default()));
    format!("\nFilter {title}\n{}", text::table("  ", "ll", &rows))
}
