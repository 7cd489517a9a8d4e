use everbloom::{FilterConfig, Store};

use crate::support::damage::{files, filled, zero_blocks};
use crate::support::{Scratch, assert_fields};

#[test]
fn a_sound_store_passes_and_is_not_touched() {
    let scratch = filled("");
    let before = scratch.files("s");
    scratch.run("verify s").ok().shows("no damage");
    let fields = "health version checked_bytes writer torn_tail repairable damage recoverable \
                  loses_keys lost_filters filters";
    assert_fields(&scratch.run("verify s --json --memory 8MiB").ok().json(), fields);
    assert_eq!(scratch.files("s"), before);
}

#[test]
fn a_missing_store_is_an_error_and_is_not_made() {
    let scratch = Scratch::new();
    for verb in ["verify", "recover", "recover --dry-run"] {
        scratch.run(&format!("{verb} s")).fails("there is no store");
    }
    assert!(!scratch.path("s").exists());
}

#[test]
fn a_live_writer_is_not_damage() {
    let scratch = Scratch::new();
    let store = Store::open(scratch.path("s")).unwrap();
    store.filter("f", FilterConfig::default()).unwrap().insert("a").unwrap();
    scratch.run("verify s").ok().shows("writer");
    scratch.run("recover s --dry-run").ok().shows("no damage");
    scratch.run("recover s --wait 0s").fails("held by another writer");
}

#[test]
fn one_bad_block_is_reported_and_does_not_stop_lookups() {
    let scratch = filled("");
    zero_blocks(&files(&scratch, ".pages")[0], 3, 1);
    let run = scratch.run("verify s").status(1).shows("all of it repairable");
    run.shows(".pages at offset 12288").shows("everbloom recover s\n");
    scratch.run("check s f keys --count").ok().prints("20000\n");
    scratch.run("recover s").ok().shows("Moved 1 damaged file");
    scratch.run("verify s").ok();
}
