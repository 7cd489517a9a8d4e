use everbloom::{Batch, FilterConfig, Store};

use crate::support::{Scratch, assert_fields, keys};

#[test]
fn the_json_fields_are_pinned() {
    let dir = Scratch::new();
    dir.pipe("add s.db f --capacity 1000 --fp-rate 1e-9", keys(0..5000)).ok();
    let store = dir.run("inspect s.db --json").ok().json();
    assert_fields(
        &store,
        "format version health disk_bytes log_bytes memory_bytes torn_tail writer writer_error \
         snapshots damage repairs cursors filters",
    );
    let filter = &store["filters"][0];
    assert_fields(
        filter,
        "name count capacity fp_rate estimated_fp_rate bytes memory_bytes health fixed \
         keep_digests trim lowercase hex similar ngrams overlap \
         layout hashing chained growth seed initial_capacity window_seconds event_time kept_digests \
         tombstones cursors jobs layers renew window_removals expires imported_from",
    );
    let layers = filter["layers"].as_array().unwrap();
    assert_fields(
        &layers[0],
        "kind count capacity bytes bits hashes fill estimated_fp_rate budget resident saturated_pages \
         expires",
    );
    assert_eq!((&store["format"], &store["health"]), (&2.into(), &"ok".into()));
    assert_eq!(filter["count"], 5000);
    for field in ["count", "capacity", "bytes"] {
        let sum: u64 = layers.iter().map(|layer| layer[field].as_u64().unwrap()).sum();
        assert_eq!(filter[field], sum, "{field}");
    }
}

#[test]
fn it_shows_fill_and_rate() {
    let dir = Scratch::new();
    dir.pipe("add s.db f --fixed --capacity 1000 --fp-rate 1e-9", keys(0..500)).ok();
    let shown = dir.run("inspect s.db").ok().shows("500 of 1,000").shows("Nothing to do");
    shown.shows("██████████░░░░░░░░░░  50%").shows("estimated, within the target of 1e-9");
    dir.run("inspect s.db f --measure").ok().shows("measured, within");
}

#[test]
fn its_advice_can_be_pasted() {
    let dir = Scratch::new();
    dir.chain("my store", "it's");
    let page = dir.shell("everbloom inspect 'my store'").ok().shows("layers").stdout();
    dir.shell(page.lines().last().unwrap()).ok();
    dir.shell("everbloom inspect 'my store'").ok().shows("Nothing to do");
}

#[test]
fn it_shows_the_live_writer_and_cursors_with_no_control_characters() {
    let dir = Scratch::new();
    let store = Store::open(dir.path("s.db")).unwrap();
    let filter = store.filter("red\x1b[31m", FilterConfig::default()).unwrap();
    filter.commit(Batch::new().keys(["a"]).cursor("row", b"42").cursor("raw", [0, 255])).unwrap();
    let page = dir.run("inspect s.db").ok().shows(&std::process::id().to_string());
    let page = page.shows("row = \"42\"").shows("raw = 0x00ff").shows("red\\u{1b}[31m");
    assert!(!page.stdout().contains('\x1b'));
    assert_eq!(dir.filter("s.db")["name"], "red\x1b[31m");
}

#[test]
fn a_store_that_will_not_open_is_reported_as_damaged() {
    let dir = Scratch::new();
    dir.run("add s.db f --key a").ok();
    for (name, bytes) in dir.files("s.db") {
        dir.write(&name, &bytes[..bytes.len().min(20)]);
    }
    assert_eq!(dir.run("inspect s.db --json").ok().json()["health"], "damaged");
    dir.run("inspect s.db f").ok().shows("everbloom recover s.db --dry-run");
    dir.run("add s.db f --key b").fails("damage");
}

#[test]
fn an_array_of_too_few_bits_reports_every_key_and_inspect_says_why() {
    let dir = Scratch::new();
    dir.pipe("add s.db f --bits 64 --hashes 7", keys(0..3714)).ok();
    dir.pipe("check s.db f --count", keys(5000..6000)).ok().prints("1000\n");
    let why = "has 100% of its 64 bits set, so 100% of absent keys look present";
    dir.run("inspect s.db").ok().shows(why).shows("add s.db f --replace --bits M KEYS");
    assert_eq!(dir.filter("s.db f")["estimated_fp_rate"], 1.0);

    dir.pipe("add s.db f --replace --bits 26048", keys(0..3714)).ok();
    dir.run("inspect s.db").ok().shows("% of 26,048 bits set").shows("Nothing to do");
}
