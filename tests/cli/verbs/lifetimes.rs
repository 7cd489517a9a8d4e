//! `rename`, `clear` and `expire`.

use crate::support::{Scratch, assert_fields};

#[test]
fn a_renamed_filter_keeps_its_keys_and_takes_no_other_filters_name() {
    let dir = Scratch::new();
    dir.run("rename s.db f g").fails("no store");
    dir.run("add s.db f --key a").ok();
    dir.run("add s.db taken --key b").ok();
    dir.run("rename s.db f taken").fails("already exists");
    dir.run("rename s.db typo g").fails("no filter named \"typo\"");
    assert_fields(&dir.run("rename s.db f g --json").ok().json(), "filter from");
    dir.run("check s.db g --key a --key b").prints("a\n");
    dir.run("check s.db f --key a").fails("no filter named");
}

#[test]
fn clear_asks_first_and_keeps_the_settings() {
    let dir = Scratch::new();
    dir.run("add s.db f --key a --window 1h --no-renew --seed 7").ok();
    dir.run("clear s.db f").fails("clear \"f\" of its 1 key; pass --yes");
    dir.run("check s.db f --key a").ok();
    assert_fields(&dir.run("clear s.db f --yes --json").ok().json(), "filter count");
    dir.run("check s.db f --key a").status(1);
    dir.run("add s.db f --key a --window 1h --no-renew --seed 7").ok().says("1 new");
}

#[test]
fn an_expiry_time_is_set_taken_away_and_passes_while_the_store_is_closed() {
    let dir = Scratch::new();
    dir.run("add s.db f --key a").ok();
    dir.run("expire s.db f").fails("--never");
    dir.run("expire s.db f --in 1h --never").fails("cannot be used with");
    dir.run("expire s.db f --at tomorrow").fails("2027-01-31T00:00:00Z");
    dir.run("expire s.db f --at 2001-01-01T00:00:00Z").fails("has passed");
    dir.run("expire s.db f --in 18446744073709551615s").fails("year 9999");
    let report = dir.run("expire s.db f --at 3000-01-01T00:00:00Z --json").ok().json();
    assert_fields(&report, "filter expires");
    assert_eq!([&report["expires"], &dir.filter("s.db f")["expires"]], [32_503_680_000.0; 2]);
    dir.run("expire s.db f --never").ok().says("does not expire");
    assert!(dir.filter("s.db f")["expires"].is_null());

    dir.run("expire s.db f --in 100ms").ok();
    std::thread::sleep(std::time::Duration::from_millis(100));
    dir.run("check s.db f --key a").fails("no filter named");
}

#[test]
fn a_key_is_removed_from_a_window() {
    let dir = Scratch::new();
    dir.run("add s.db f --key a --key b --window 1h").ok();
    dir.run("remove s.db f --key a").ok().says("1 removed");
    dir.pipe("dedupe s.db f", "a\nb\n").prints("a\n");
}
