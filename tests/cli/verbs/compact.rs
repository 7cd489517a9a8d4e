use everbloom::Store;

use crate::support::{Scratch, assert_fields, keys};

fn with_a_chain() -> Scratch {
    let dir = Scratch::new();
    dir.chain("s.db", "f");
    assert!(layers(&dir) > 2);
    dir
}

fn layers(dir: &Scratch) -> usize {
    dir.filter("s.db f")["layers"].as_array().unwrap().len()
}

#[test]
fn a_chain_becomes_one_layer_but_not_in_a_dry_run() {
    let dir = with_a_chain();
    let before = dir.files("s.db");
    dir.run("compact s.db --dry-run").ok().shows("would be rebuilt").shows("Would free");
    assert!(dir.files("s.db") == before);
    let report = dir.run("compact s.db --json").ok().json();
    assert_fields(
        &report,
        "dry_run disk_bytes_before disk_bytes_after freed_bytes needed_bytes filters",
    );
    assert_fields(
        &report["filters"][0],
        "name action layers_before layers_after bytes_before bytes_after",
    );
    assert_eq!(layers(&dir), 1);
    dir.pipe("check s.db f --count", keys(0..30_000)).prints("30000\n");
}

#[test]
fn after_a_new_rate_both_rates_pass() {
    let dir = with_a_chain();
    dir.run("compact s.db f --fp-rate 1e-6").ok().shows("rebuilt");
    assert_eq!(dir.filter("s.db f")["fp_rate"], 1e-6);
    dir.run("add s.db f --key a --fp-rate 1e-6").ok();
    dir.run("add s.db f --key a --fp-rate 1e-12").ok();
}

#[test]
fn shrink_gives_up_unused_room() {
    let dir = Scratch::new();
    dir.pipe("add s.db f --capacity 1M --growth 2", keys(0..5000)).ok();
    let bytes = || dir.filter("s.db f")["bytes"].as_u64().unwrap();
    let before = bytes();
    dir.run("compact s.db").ok();
    assert_eq!(bytes(), before);
    dir.run("compact s.db --shrink").ok().shows("folded");
    assert!(bytes() * 32 <= before);
    dir.pipe("check s.db f --count", keys(0..5000)).prints("5000\n");
}

#[test]
fn what_cannot_be_done_is_refused() {
    let dir = Scratch::new();
    dir.run("compact s.db").fails("no store");
    dir.run("add s.db f --key a").ok();
    dir.run("compact s.db typo").fails("no filter named");
    dir.run("compact s.db f --fp-rate 1e-6").fails("digests");
    dir.run("compact s.db f --fp-rate 2").fails("below 1");
}

#[test]
fn a_running_service_does_the_work_and_reports_back() {
    let dir = with_a_chain();
    let service = Store::options().auto_compact(false).open(dir.path("s.db")).unwrap();
    let filter = service.open_filter("f").unwrap();
    dir.run("compact s.db typo").fails("no filter named \"typo\"");
    dir.run("compact s.db f").ok().shows("rebuilt");
    assert_eq!(filter.stats().layers.len(), 1);
    assert!(filter.contains("key-7").unwrap());
}

#[test]
fn a_verb_that_writes_keys_leaves_the_filter_settled() {
    for verb in ["add s.db f", "dedupe s.db f", "remove s.db f"] {
        let dir = with_a_chain();
        dir.pipe(verb, keys(0..1)).ok();
        assert_eq!(layers(&dir), 1, "{verb}");
        dir.pipe("check s.db f --absent", keys(1..30_000)).prints("");
    }
}

#[test]
fn upkeep_that_fails_is_a_warning() {
    let dir = Scratch::new();
    let classic = "add s.db f --layout classic --fp-rate 1e-15 --capacity 500k --keep-digests";
    dir.pipe(classic, keys(0..499_000)).ok();
    // The rebuilt layer would not fit, and a classic one cannot be built a page at a time.
    dir.pipe("add s.db f --memory 8MiB", keys(499_000..503_000))
        .ok()
        .says("warning")
        .says("memory");
    assert_eq!(layers(&dir), 2);
    dir.pipe("check s.db f --absent", keys(495_000..503_000)).prints("");
}
