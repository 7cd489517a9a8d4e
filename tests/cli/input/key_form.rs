//! `--trim`, `--lowercase` and `--hex`, as settings of a filter.

use std::fs;

use everbloom::internal::Numbers;
use everbloom::{Batch, Key, Store};
use serde_json::json;

use crate::support::Scratch;

#[test]
fn later_verbs_need_not_repeat_what_a_filter_was_made_with() {
    for maker in
        ["add s f -k Aster", "dedupe s f -k Aster", "add s f --replace -k Aster", "create s f"]
    {
        let dir = Scratch::new();
        dir.run(&format!("{maker} --trim --lowercase --keep-digests")).ok();
        dir.run("add s f -k aSTER").ok();
        dir.run("compact s").ok();
        assert_eq!(dir.pipe("check s f", " ASTER\n").ok().prints(" ASTER\n").stderr(), "");
        dir.pipe("check s f --csv k", "id, k\n1, ASTER\n").ok();
        dir.pipe("dedupe s f --dry-run", "ASTER\nFern\nfern \n").ok().prints("Fern\n");
        dir.pipe("dedupe s f", "ASTER\nFern\nfern \n").ok().prints("Fern\n");
        dir.run("remove s f -k FERN").ok().says("1 removed");
        dir.run("add s f --replace -k Birch").ok();
        dir.run("add s g --like f -k Clover").ok();
        dir.run("merge s f s g").ok();
        dir.run("export s f f.ebf").ok();
        dir.run("import t f f.ebf --expect BIRCH").ok();
        dir.pipe("check t f", "ASTER\nBIRCH\nCLOVER\n").prints("BIRCH\nCLOVER\n");
        dir.run("inspect t").ok().shows("trim and lowercase");
        let filter = dir.filter("t f");
        assert_eq!([&filter["trim"], &filter["lowercase"], &filter["hex"]], [true, true, false]);
    }
}

#[test]
fn hexadecimal_is_decoded_once_and_other_text_is_refused() {
    let dir = Scratch::new();
    // The first key's bytes are hexadecimal digits themselves.
    dir.pipe("add s f --hex", "3431\n00ff\n").ok();
    for verb in ["check s f", "check s f --hex"] {
        dir.pipe(verb, "3431\n41\n00FF\n").prints("3431\n00FF\n");
    }
    dir.pipe("dedupe s f", "3431\n3432\n42\n").prints("3432\n42\n");
    dir.pipe("add s f", "0x00ff\n").fails("line 1: the filter was made with --hex");
    dir.run("check s f -k B").fails("--raw");
    dir.run("check s f -k B --raw").ok();
}

#[test]
fn for_a_filter_that_was_made_without_them_they_apply_to_one_call() {
    let dir = Scratch::new();
    dir.run("add s f --keep-digests -k Aster").ok();
    dir.run("add s f --lowercase -k Birch").ok();
    dir.pipe("check s f", "Aster\naster\nBirch\nbirch\n").prints("Aster\nbirch\n");
    dir.pipe("check s f --lowercase", "BIRCH\n").ok();
    dir.run("add s g --like f --lowercase -k Fern").ok();
    dir.run("merge s f s g").fails("is plain").says("is lowercase");
    dir.run("add s f --replace --lowercase -k Birch").ok();
    dir.run("check s f -k BIRCH").ok();
}

#[test]
fn the_library_finds_what_the_command_added() {
    let dir = Scratch::new();
    dir.pipe("add s names --csv a --csv b --trim --lowercase", "a,b\n Ann ,ÉMILE\n").ok();
    dir.pipe("add s sums --hex", "00FF\n").ok();
    let store = Store::open_read_only(dir.path("s")).unwrap();
    assert!(store.open_filter("names").unwrap().contains(Key::from(("ANN", "Émile "))).unwrap());
    let found = store.open_filter("sums").unwrap().contains_many([&b"00ff"[..], b"\0\xff", b"00"]);
    assert_eq!(found.unwrap(), [true, true, false]);
}

#[test]
fn numbers_in_text_and_integers_do_not_meet_in_one_filter() {
    let (dir, integers) = (Scratch::new(), Numbers::in_data(false, true));
    dir.pipe("add s added --csv id", "id\n7\n").ok();
    dir.pipe("add s replaced --replace", "7\n").ok();
    dir.pipe("dedupe s later", "word\n").ok();
    dir.pipe("dedupe s later", "7\n").ok();
    let store = Store::open(dir.path("s")).unwrap();
    for name in ["added", "replaced", "later"] {
        let cursor = store.open_filter(name).unwrap().cursor(Numbers::CURSOR).unwrap();
        assert!(integers.admit(name, cursor.as_deref(), || false).is_err(), "{name}");
    }

    // As Python stores an integer column.
    let noted = integers.admit("ids", None, || true).unwrap().unwrap();
    let ids = store.filter("ids", everbloom::FilterConfig::default().keep_digests(true)).unwrap();
    ids.commit(Batch::new().keys([Key::from(7)]).cursor(Numbers::CURSOR, noted)).unwrap();
    store.close().unwrap();
    for verb in ["add", "check", "dedupe", "dedupe --dry-run", "remove"] {
        let run = dir.pipe(&format!("{verb} s ids --csv id"), "id\n7\n");
        run.fails("holds whole numbers as integers").says("--raw");
    }
    assert_eq!(dir.filter("s ids")["count"], 1);
    dir.run("check s ids --hex -k 0700000000000000").ok();
    dir.run("check s ids --raw -k 7").status(1);
}

#[test]
fn the_options_of_a_converted_filter_bind_only_the_command() {
    let dir = Scratch::new();
    fs::create_dir(dir.path("s")).unwrap();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/data/key-options")).unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), dir.path("s").join(file.file_name())).unwrap();
    }
    let finds_all = || {
        for (filter, shape, form, record) in [
            ("lines", "", "", "a\n"),
            ("fields", "-d : -f 2 -f 1", "--hex", "00:ff01\n"),
            ("csv", "--csv name", "--trim --lowercase", "name\n Ann\n"),
            ("json", "--jsonl meta.url", "", "{\"meta\":{\"url\":\"a\"}}\n"),
        ] {
            for form in [form, ""] {
                let run = dir.pipe(&format!("check s {filter} {shape} {form}"), record).ok();
                assert_eq!(run.prints(record).stderr(), "");
            }
            assert_eq!(dir.filter(&format!("s {filter}"))["cursors"], json!({}));
        }
    };
    finds_all();
    let store = Store::open(dir.path("s")).unwrap();
    let names = store.open_filter("csv").unwrap();
    names.insert("Bo").unwrap();
    assert_eq!(
        names.contains_many(["ann", "Ann", "Bo", "bo"]).unwrap(),
        [true, false, true, false]
    );
    assert_eq!(names.cursor("everbloom-keys").unwrap(), None);
    store.checkpoint().unwrap();
    finds_all();
    dir.run("check s csv --raw -k Bo").ok();
    dir.run("inspect s csv").shows("trim and lowercase, on the command line only");

    // A nightly replacement must not end the handle of a service that holds the store.
    for (options, key, stored) in [("--trim --lowercase", "Cy", "cy"), ("", "Di", "di")] {
        dir.run(&format!("add s csv --replace -k {key} {options}")).ok();
        assert_eq!(names.contains_many([stored, key]).unwrap(), [true, false]);
    }
}
