//! A filter remembers how its keys were read.

use serde_json::json;

use crate::support::Scratch;

const WARNING: &str = "may not match";

#[test]
fn another_way_of_reading_draws_a_warning_from_every_verb() {
    let dir = Scratch::new();
    dir.pipe("add s f --hex --keep-digests", "00ff\n01\n").ok();
    dir.run("compact s").ok();
    for verb in ["check", "dedupe --dry-run", "add", "dedupe", "remove"] {
        dir.pipe(&format!("{verb} s f -q"), "00ff\n").says("read with `--hex`").says(WARNING);
        assert_eq!(dir.pipe(&format!("{verb} s f -q --hex"), "00ff\n").stderr(), "");
    }
    dir.pipe("add s plain --like f", "00ff\n").ok();
    dir.pipe("check s plain --hex", "00ff\n").status(1).says("read as whole lines");
    dir.run("merge s plain s f").ok().says(WARNING);
    dir.run("create s empty --like f").ok();
    dir.run("merge s empty s f").ok();
    dir.run("check s empty --key 01").says(WARNING);
}

#[test]
fn only_a_way_that_gives_other_keys_does() {
    let dir = Scratch::new();
    let (json, table) = ("{\"url\":\"a\",\"id\":1}\n", "id,url\n1,a\n");
    dir.pipe("add s json --jsonl url", json).ok();
    dir.pipe("add s csv --csv url", table).ok();
    dir.pipe("add s field -d : -f 1", "a:1\n").ok();
    for (arguments, input, warns) in [
        ("json --key a", "", false),
        ("json", "a\n", false),
        ("json --csv url", table, false),
        ("csv --csv URL", table, false),
        ("field -f 2", "1\ta\n", false),
        ("json --jsonl url --lowercase", json, true),
        ("json --jsonl id", json, true),
        ("csv --csv url --csv id", table, true),
        ("json", json, true),
        ("csv", table, true),
        ("field", "a:1\n", true),
    ] {
        let run = dir.pipe(&format!("check s {arguments}"), input);
        assert_eq!(run.stderr().contains(WARNING), warns, "{arguments}");
    }
}

#[test]
fn it_is_learnt_anew_only_with_all_the_keys() {
    let dir = Scratch::new();
    dir.pipe("add s f --csv typo", "url\na\n").status(2);
    assert_eq!(dir.pipe("add s f -q --csv url", "url\na\n").ok().stderr(), "");
    dir.pipe("add s f --replace --hex", "not hex\n").status(2);
    dir.run("inspect s").shows("read with  --csv url");
    dir.pipe("add s f --replace --lowercase", "A\n").ok();
    dir.run("check s f --key a").says("read with `--lowercase`");

    // Nothing is known of keys that the library or an earlier release put in.
    let store = everbloom::Store::open(dir.path("t")).unwrap();
    store.filter("f", Default::default()).unwrap().insert([0]).unwrap();
    store.close().unwrap();
    assert_eq!(dir.run("add t f -q --hex --key 01").ok().stderr(), "");
    assert_eq!(dir.run("check t f --key a").stderr(), "");
}

#[test]
fn inspect_shows_it_as_options_and_not_as_a_cursor() {
    let dir = Scratch::new();
    dir.pipe("add s f -d ; -f 2 --trim --fixed --capacity 1", "1;a\n").ok();
    let run = dir.run("inspect s").ok().shows("-d ';' -f 2 --trim KEYS");
    assert!(!run.stdout().contains("cursor"));
    assert_eq!(dir.filter("s f")["cursors"], json!({}));
}

#[test]
fn a_program_finds_only_its_own_cursors() {
    let dir = Scratch::new();
    dir.run("add s f --hex --key 00").ok();
    let store = everbloom::Store::open(dir.path("s")).unwrap();
    let filter = store.open_filter("f").unwrap();
    filter.commit(everbloom::Batch::new().cursor("offset", "7")).unwrap();
    assert_eq!(filter.stats().cursors.into_keys().collect::<Vec<_>>(), ["offset"]);
}

#[test]
fn the_golden_store_keeps_its_keys_and_options() {
    let dir = Scratch::new();
    let golden = concat!(env!("CARGO_MANIFEST_DIR"), "/data/key-options");
    std::os::unix::fs::symlink(golden, dir.path("s")).unwrap();
    for (filter, options, record) in [
        ("lines", "", "a\n"),
        ("fields", "-d : -f 2 -f 1 --hex", "00:ff01\n"),
        ("csv", "--csv name --trim --lowercase", "name\n Ann\n"),
        ("json", "--jsonl meta.url", "{\"meta\":{\"url\":\"a\"}}\n"),
    ] {
        let run = dir.pipe(&format!("check s {filter} {options}"), record).ok().prints(record);
        assert_eq!(run.stderr(), "");
        let how = if options.is_empty() { "as whole lines" } else { options };
        dir.run(&format!("check s {filter} --trim --key b")).says(how).says(WARNING);
    }
}
