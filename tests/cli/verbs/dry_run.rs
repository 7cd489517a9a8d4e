//! `dedupe --dry-run`

use std::fs;

use crate::support::{Run, Scratch, keys};

#[test]
fn it_prints_what_a_real_run_would_and_changes_nothing() {
    let dir = Scratch::new();
    fs::create_dir(dir.path("tmp")).unwrap();
    dir.write("in", keys(0..100_000) + &keys(0..110_000));
    let rehearse = || {
        let mut command = dir.command("dedupe s f in --dry-run --fp-rate 1e-12");
        Run::of(command.env("TMPDIR", dir.path("tmp")), b"").ok().says("Nothing was recorded")
    };
    assert!(rehearse().stdout() == keys(0..110_000));
    assert!(!dir.path("s").exists());

    dir.pipe("add s f --fp-rate 1e-12", keys(0..500)).ok();
    let before = dir.files("s");
    let printed = rehearse().stdout();
    assert!(dir.files("s") == before && fs::read_dir(dir.path("tmp")).unwrap().count() == 0);
    assert!(printed == keys(500..110_000) && printed == dir.run("dedupe s f in").ok().stdout());
}

#[test]
fn it_needs_no_lock_and_refuses_what_a_real_run_would() {
    let dir = Scratch::new();
    dir.pipe("add s f --fixed --capacity 10 --fp-rate 1e-9", keys(0..5)).ok();
    let _writer = everbloom::Store::open(dir.path("s")).unwrap();
    dir.pipe("dedupe s f --dry-run", keys(0..30)).fails("is full").prints(keys(5..10));
    dir.pipe("dedupe s g --dry-run --like f", keys(0..30)).fails("is full").prints(keys(0..10));
    dir.run("dedupe s f --dry-run --fp-rate 1%").fails("0.01");
    dir.write("keys.txt", "a\n");
    dir.run("dedupe s keys.txt --dry-run").fails("names a file");
    dir.run("dedupe s f --dry-run --json --key a").ok().says("\"count\": 5").says("\"new\": 1");
}
