//! What an operator should do next, as commands that can be pasted.

use std::path::Path;
use std::time::Duration;

use everbloom::{FilterStats, Health, Layout, StoreStats};

use crate::console::text::{self, quoted};
use crate::options::filter::has_explicit_bits;

/// From this many layers, one right-sized layer saves a good part of the memory.
const LONG_CHAIN_LAYERS: usize = 3;
/// A smaller filter is not worth shrinking, nor a shorter log worth a checkpoint.
const LARGE_BYTES: u64 = 16 << 20;

/// A finding, and the command that deals with it.
type Advice = (String, String);

pub fn for_store(path: &Path, stats: &StoreStats) -> String {
    let store = &quoted(&path.to_string_lossy());
    let mut advice: Vec<Advice> = Vec::new();
    if stats.writer_error.is_some() {
        let finding = "The writer has an error. Mend its cause, and then look again:";
        advice.push((finding.into(), format!("inspect {store}")));
    }
    if stats.health == Health::Damaged {
        let finding = "The store is damaged. See what a repair would do:";
        advice.push((finding.into(), format!("recover {store} --dry-run")));
    } else if stats.filters.is_empty() {
        advice.push((
            "The store has no filters. Make one:".into(),
            format!("add {store} FILTER KEYS"),
        ));
    } else {
        if !stats.repairs.is_empty() {
            let finding = "Bad blocks were rebuilt from parity. Check the rest:";
            advice.push((finding.into(), format!("verify {store}")));
        }
        if stats.writer.is_none() && stats.log_bytes > LARGE_BYTES {
            let finding = "The last writer left a long log, which each open replays. Clear it:";
            advice.push((finding.into(), format!("compact {store}")));
        }
        advice.extend(stats.filters.iter().filter_map(|filter| for_filter(store, filter)));
    }

    let mut page = String::from("\nAdvice\n");
    for (finding, command) in &advice {
        page +=
            &format!("  {}\n    everbloom {}\n", text::escaped(finding), text::escaped(command));
    }
    if advice.is_empty() {
        page += "  Nothing to do.\n";
    }
    page
}

/// The most pressing thing about one filter.
fn for_filter(store: &str, stats: &FilterStats) -> Option<Advice> {
    let filter = format!("{store} {}", quoted(&stats.name));
    let compact = ("Rebuild it from its digests", format!("compact {filter}"));
    let capacity = stats.initial_capacity.max(stats.count.saturating_mul(2));
    let replace = (
        "Build it anew from its source",
        format!("add {filter} --replace --capacity {capacity} KEYS"),
    );
    let enlarge = ("Build it anew with more bits", format!("add {filter} --replace --bits M KEYS"));
    let rebuild = if stats.keep_digests { &compact } else { &replace };
    let shrink = ("If no more are coming, shrink it", format!("compact {filter} --shrink"));
    let redate = ("If this machine's is right, bring it back", format!("compact {filter}"));
    let is_one_chain = stats.window.is_none();

    let (finding, (step, command)) = if stats.health == Health::Lossy {
        ("lost keys in a repair, so \"absent\" may be wrong".into(), &replace)
    } else if let Some(ahead) = stats.clock_ahead {
        let ahead = humantime::format_duration(Duration::from_mins(ahead.as_secs() / 60));
        (format!("has a clock {ahead} ahead of this machine's, so nothing expires"), &redate)
    } else if stats.health == Health::Degraded {
        ("has saturated pages, which answer \"present\" for any key".into(), rebuild)
    } else if let Some(layer) = stats.layers.first().filter(|_| super::is_overfull(stats)) {
        let (set, bits) = (text::rate(layer.fill), text::counted(layer.bits, "bit"));
        let rate = text::rate(stats.estimated_fp_rate);
        (format!("has {set} of its {bits} set, so {rate} of absent keys look present"), &enlarge)
    } else if has_explicit_bits(stats) {
        return None;
    } else if stats.fixed && stats.count >= stats.capacity - stats.capacity / 10 {
        ("is fixed, and has little or no room left".into(), &replace)
    } else if stats.estimated_fp_rate > stats.fp_rate {
        ("is past its rate".into(), rebuild)
    } else if stats.imported_from.is_some() {
        // Its keys are most likely gone, and a long chain is no reason to do without them.
        return None;
    } else if is_one_chain && stats.layers.len() >= LONG_CHAIN_LAYERS {
        (format!("has {} layers; one would be smaller and faster", stats.layers.len()), rebuild)
    } else if stats.tombstones > stats.count / 10 {
        (format!("carries {}", text::counted(stats.tombstones, "tombstone")), &compact)
    } else if is_one_chain
        && (stats.keep_digests || stats.layout != Layout::Classic)
        && stats.bytes > LARGE_BYTES
        && (1..stats.capacity / 8).contains(&stats.count)
    {
        ("has room for far more keys than it holds".into(), &shrink)
    } else {
        return None;
    };
    Some((format!("{:?} {finding}. {step}:", stats.name), command.clone()))
}
