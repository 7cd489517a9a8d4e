use std::fs;

use serde_json::json;

use crate::support::{Scratch, keys};

fn with_a_and_b() -> Scratch {
    let dir = Scratch::new();
    dir.pipe("add s.db f", "a\nb\n").ok();
    dir
}

#[test]
fn it_answers_like_grep() {
    let dir = with_a_and_b();
    for (flags, input, output, status) in [
        ("", "b\nx\na\nb\n", "b\na\nb\n", 0),
        ("", "x\n", "", 1),
        ("", "", "", 1),
        ("--absent", "a\nx\n", "x\n", 0),
        ("--absent", "a\n", "", 1),
        ("--count", "a\nx\nb\n", "2\n", 0),
        ("--count", "x\n", "0\n", 1),
        ("--count --absent", "a\nx\nb\n", "1\n", 0),
        ("--quiet", "x\na\n", "", 0),
        ("--quiet", "x\n", "", 1),
    ] {
        let run = dir.pipe(&format!("check s.db f {flags}"), input).status(status).prints(output);
        assert_eq!(run.stderr(), "");
    }
    let report = dir.pipe("check s.db f --json --absent", "a\nx\nb\n").ok().json();
    assert_eq!(report, json!({"filter": "f", "read": 3, "present": 2, "absent": 1}));
}

#[test]
fn a_typo_is_an_error_and_looking_changes_nothing() {
    let dir = with_a_and_b();
    let before = dir.files(".");
    dir.run("check typo.db f --key a").fails("no store at typo.db");
    dir.run("check s.db typo --key a").fails("no filter named \"typo\"");
    dir.run("check s.db f --at typo --key a").fails("no snapshot named \"typo\"");
    dir.run("inspect typo.db").fails("no store at typo.db");
    dir.run("inspect s.db typo").fails("no filter named \"typo\"");
    dir.run("snapshot list typo.db").fails("no store at typo.db");
    for line in ["check s.db f --key a", "inspect s.db --measure", "snapshot list s.db"] {
        dir.run(line).ok();
    }
    assert_eq!(dir.files("."), before);
    assert!(!dir.path("typo.db").exists());
}

#[test]
fn it_works_beside_a_live_writer() {
    let dir = with_a_and_b();
    let store = everbloom::Store::open(dir.path("s.db")).unwrap();
    store.open_filter("f").unwrap().insert("c").unwrap();
    dir.pipe("check s.db f", "a\nc\nd\n").ok().prints("a\nc\n");
}

#[test]
fn a_closed_pipe_is_a_quiet_end() {
    let dir = with_a_and_b();
    for line in ["check s.db f", "check s.db f --count", "inspect s.db", "completions bash"] {
        assert_eq!(dir.to_closed_pipe(line, "a\n").ok().stderr(), "");
    }
}

#[test]
fn damage_never_reads_as_absent() {
    let dir = Scratch::new();
    dir.pipe("add s.db f --capacity 1000", keys(0..5000)).ok();
    let mut refused = 0;
    for (name, bytes) in dir.files("s.db") {
        for damaged in [Vec::new(), bytes[..bytes.len() / 2].to_vec(), vec![0; bytes.len()]] {
            dir.write(&name, damaged);
            let run = dir.pipe("check s.db f --absent", keys(0..5000)).prints("");
            match run.stderr().as_str() {
                "" => drop(run.status(1)),
                _ => refused += u32::from(run.fails("damage").stderr().contains("s.db/")),
            }
        }
        fs::write(dir.path(&name), bytes).unwrap();
    }
    assert!(refused > 0);
}

#[test]
fn a_memory_limit_changes_no_answer() {
    let dir = Scratch::new();
    dir.pipe("add s.db f --capacity 50M --memory 32MiB", keys(0..2000)).ok();
    dir.pipe("check s.db f --count --memory 32MiB", keys(1000..3000)).prints("1000\n");
    dir.run("check s.db f --key a --memory 1KiB").fails("memory limit");
    dir.run("add t.db f --key a --memory lots").fails("such as 256MiB");
}
