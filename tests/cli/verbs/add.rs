use std::fs;

use serde_json::json;

use crate::support::{Scratch, keys};

const WORDS: &str = "/usr/share/dict/american-english-insane";

#[test]
fn added_keys_are_found_by_another_process() {
    let dir = Scratch::new();
    let added = dir.pipe("add s.db f", "a\nb\na\n").ok().prints("");
    added.says("Read 3 keys: 2 new, 1 seen.");
    dir.pipe("check s.db f", "a\nc\nb\n").ok().prints("a\nb\n");
    let report = dir.pipe("add s.db f --json", "b\nc\n").ok().json();
    assert_eq!(report, json!({"filter": "f", "read": 2, "new": 1, "seen": 1, "count": 3}));
    assert_eq!(dir.run("add s.db f --key d --quiet").ok().stderr(), "");
}

#[test]
fn a_word_list_outgrows_its_capacity_and_keeps_its_rate() {
    let Ok(words) = fs::read_to_string(WORDS) else {
        assert!(std::env::var_os("CI").is_none(), "{WORDS} is missing");
        return eprintln!("skipped: install Debian's wamerican-insane");
    };
    let total = words.lines().count();
    let dir = Scratch::new();
    dir.run(&format!("add s.db words --capacity 10,000 --fp-rate 1% {WORDS}")).ok();
    dir.run(&format!("check s.db words --count {WORDS}")).ok().prints(format!("{total}\n"));
    let strangers = dir.pipe("check s.db words --count", words.replace('\n', "#\n")).ok();
    let hits: usize = strangers.stdout().trim().parse().unwrap();
    assert!(total > 600_000 && hits <= total / 100, "{hits} of {total}");
}

#[test]
fn only_the_options_given_are_compared() {
    let dir = Scratch::new();
    dir.run("add s.db f --key a --fp-rate 0.007 --keep-digests --capacity 10").ok();
    dir.run("add s.db f --key b").ok();
    dir.run("add s.db f --key c --fp-rate 0.7% --capacity 5M").ok();
    dir.run("add s.db f --key d --fp-rate 0.01").fails("0.007").says("0.01");
    dir.run("add s.db f --key d --fixed").fails("fixed");
    dir.run("check s.db f --key d").status(1);
}

#[test]
fn a_forgotten_filter_name_creates_nothing() {
    let dir = Scratch::new();
    dir.write("keys.txt", "a\n");
    for line in ["add s.db keys.txt", "dedupe s.db keys.txt", "add s.db -"] {
        dir.run(line).fails("names a file");
        assert!(!dir.path("s.db").exists());
    }
    dir.run("create s.db other").ok();
    dir.run("add s.db keys.txt").fails("names a file");
    dir.run("create s.db keys.txt").ok();
    dir.run("add s.db keys.txt keys.txt").ok();
}

#[test]
fn a_directory_with_other_files_does_not_become_a_store() {
    let dir = Scratch::new();
    fs::create_dir(dir.path("photos")).unwrap();
    dir.write("photos/cat.jpg", "cat");
    let before = dir.files("photos");
    for verb in ["add", "dedupe", "create", "check", "drop", "inspect", "compact"] {
        dir.run(&format!("{verb} photos f")).fails("not an Everbloom store");
        dir.run(&format!("{verb} photos/cat.jpg f")).fails("not an Everbloom store");
    }
    assert_eq!(dir.files("photos"), before);

    fs::create_dir(dir.path("empty")).unwrap();
    dir.run("add empty f --key a").ok();
    dir.run("add new/nested/s.db f --key a").ok();
}

#[test]
fn a_full_filter_refuses_and_keeps_what_it_has() {
    let dir = Scratch::new();
    dir.pipe("add s.db f --fixed --capacity 100", keys(0..90)).ok();
    dir.pipe("add s.db f", keys(90..200)).fails("fixed at 100 keys");
    dir.pipe("check s.db f --count", keys(0..90)).prints("90\n");
}

#[test]
fn a_second_writer_is_told_who_holds_the_store() {
    let dir = Scratch::new();
    let store = everbloom::Store::options().accept_edits(false).open(dir.path("s.db")).unwrap();
    let refused = dir.run("add s.db f --key a --wait 50ms").fails("held by another writer");
    refused.says(&std::process::id().to_string()).says("--wait");

    let mut patient = dir.command("add s.db f --key a --wait 60s").spawn().unwrap();
    assert!(crate::support::next_line(patient.stderr.as_mut().unwrap()).starts_with("Waiting"));
    store.close().unwrap();
    assert!(patient.wait().unwrap().success());
    dir.run("check s.db f --key a").ok();
}

#[test]
fn replace_keeps_the_settings_and_only_the_new_keys() {
    let dir = Scratch::new();
    dir.pipe("add s.db f --replace --fp-rate 1e-6", "a\nb\n").ok();
    dir.pipe("add s.db f --replace", "b\nc\nc\n").ok().says("2 new, 1 seen");
    dir.pipe("check s.db f", "a\nb\nc\n").prints("b\nc\n");
    assert_eq!(dir.filter("s.db f")["fp_rate"], 1e-6);
    dir.pipe("add s.db f --replace --fp-rate 1%", "d\n").ok();
    assert_eq!(dir.filter("s.db f")["fp_rate"], 0.01);
}

#[test]
fn replace_with_bad_or_no_input_leaves_the_old_keys() {
    let dir = Scratch::new();
    dir.run("add s.db f --key a").ok();
    dir.pipe("add s.db f --replace --hex", "62\nnot hex\n").fails("nothing was replaced");
    dir.pipe("add s.db f --replace", "\n").fails("--yes");
    dir.pipe("check s.db f", "a\nb\n").prints("a\n");
    dir.run("add s.db f --replace --yes").ok();
    dir.run("check s.db f --key a").status(1);
}

#[test]
fn replace_with_under_a_tenth_of_the_keys_needs_yes() {
    let dir = Scratch::new();
    dir.pipe("add s f", keys(0..1000)).ok();
    dir.pipe("add s f --replace", "<html>503</html>\n").fails("1,000 keys with 1 key; pass --yes");
    dir.pipe("add s f --replace", keys(0..99).repeat(20)).fails("--yes");
    dir.pipe("check s f -c", keys(0..1000)).prints("1000\n");
    dir.pipe("add s f --replace", keys(0..100)).ok();
    dir.pipe("add s f --replace --yes", keys(0..1)).ok();
    dir.pipe("check s f -c", keys(0..1000)).prints("1\n");
}
