//! `--field`, and what all kinds of record share.

use std::io::Write;

use serde_json::json;

use crate::support::{Scratch, next_line};

const MIB: usize = 1 << 20;

#[test]
fn a_field_is_the_same_key_as_its_text_and_records_come_back_whole() {
    let dir = Scratch::new();
    let records = "AB12:7\r\nCD34:1\n\n \nAB12:9\n\u{feff}EF56";
    dir.pipe("dedupe s f -d : -f 1 --keep-digests", records)
        .ok()
        .prints("AB12:7\r\nCD34:1\nEF56\n");
    dir.run("check s f --key AB12 --key EF56 --key AB12:7").prints("AB12\nEF56\n");
    dir.pipe("check s f -f 2", "x\tCD34\r\ny\tz\n").prints("x\tCD34\r\n");
    dir.pipe("check s f -f 2 -d § -0", "x\n§CD34\0y§z\0").prints("x\n§CD34\0");
    dir.pipe(r"remove s f -f 2 -d \t", "x\tCD34\n").ok().says("1 removed");
    dir.run("check s f --key CD34").status(1);
}

#[test]
fn several_fields_are_one_key_in_every_kind_of_record() {
    let dir = Scratch::new();
    let distinct = "ab,c\na,bc\nabc,\n,abc\nc,ab\n";
    dir.pipe("dedupe s f -d , -f 1 -f 2", format!("{distinct}ab,c,x\n")).ok().prints(distinct);
    dir.pipe("check s f -c --csv a --csv b", "b,a\nbc,a\nx,a\n").prints("1\n");
    dir.pipe("check s f -c --jsonl a --jsonl b", r#"{"b":"c","a":"ab"}"#).prints("1\n");
    // The form is documented, and filters hold it.
    dir.run("check s f --hex --key 0200000061620100000063").ok();
    dir.run("check s f -f 1 -f 2 --key ab").fails("several fields");
}

#[test]
fn trim_lowercase_and_hex_shape_the_key_and_not_the_record() {
    let dir = Scratch::new();
    let lines = " Émile\u{a0}\némile\n  \nÉMILE\t\nZoe\n";
    dir.pipe("dedupe s f --trim --lowercase", lines).ok().prints(" Émile\u{a0}\nZoe\n");
    dir.run("check s f --key émile --key zoe --key Zoe").prints("émile\nzoe\n");
    dir.shell("everbloom check s f --trim --lowercase --key ' ZOE'").prints(" ZOE\n");
    dir.pipe("dedupe s g --trim --lowercase", b" A\xff \na\xff\n").ok().prints(b" A\xff \n");
    dir.pipe("check s f --hex --trim -d : -f 2", "1: 7A6f65\n").prints("1: 7A6f65\n");
    dir.pipe("check s f --hex -d : -f 2", "1:00\n2:0g\n").fails("line 2: --hex");
}

#[test]
fn a_record_without_the_field_is_an_error_unless_missing_says_otherwise() {
    let dir = Scratch::new();
    dir.write("in", "first\n1:a\nnone\n2:a\n3:b\nlast\n");
    dir.run("dedupe s f -d : -f 2 in").fails("in, line 1: no field 2").says("--missing");
    let skipped = dir.run("dedupe s f -d : -f 2 in --missing skip").ok().prints("1:a\n3:b\n");
    skipped.says("3 records had no key");
    let keep = "-d : -f 2 in --missing keep";
    dir.run(&format!("dedupe s g {keep}")).ok().prints("first\n1:a\nnone\n3:b\nlast\n");
    dir.run(&format!("dedupe s g {keep}")).ok().prints("first\nnone\nlast\n");
    dir.run(&format!("check s g -v {keep}")).status(1).prints("first\nnone\nlast\n");
    assert_eq!(
        dir.run(&format!("add s g --json {keep}")).ok().json(),
        json!({"filter": "g", "read": 3, "new": 0, "seen": 3, "missing": 3, "count": 2})
    );
    dir.run("add s g -f 2 in --missing skip").ok().says("6 records, and none has the key");
    let fixed = format!("dedupe s h --fixed --capacity 1 {keep}");
    dir.run(&fixed).fails("is full").prints("first\n1:a\nnone\n");
}

#[test]
fn a_key_that_was_probably_not_meant_draws_one_warning() {
    let dir = Scratch::new();
    for (input, words) in [
        (&b"1:a\n2: b\n3: c\n"[..], "line 2 has white space"),
        (b"1:\n2:\n", "line 1 has an empty key"),
        (b"1:\xe9t\xe9\n2:\xe9\n", "line 1 has a key that is not UTF-8"),
        ("1:é\n2:e\u{301}\n".as_bytes(), "line 2 has a key with an accent apart"),
    ] {
        let run = dir.pipe("add s f -q -d : -f 2", input).ok().says(words);
        assert_eq!(run.stderr().lines().count(), 1);
    }
}

#[test]
fn options_that_make_no_sense_are_refused() {
    let dir = Scratch::new();
    for (options, cause) in [
        ("-f 0", "from 1"),
        ("-f 1,2", "repeat the option"),
        ("-f 1 -d ab", "one character"),
        ("-d ,", "needs --field"),
        ("--missing skip", "needs --field"),
        ("--csv a -d §", "ASCII"),
        ("--csv a --jsonl a", "cannot be used with"),
        ("--csv a -0", "cannot be used with"),
    ] {
        dir.run(&format!("add s f {options}")).fails(cause);
    }
    assert!(!dir.path("s").exists());
}

#[test]
fn a_record_may_be_far_longer_than_a_key() {
    let (dir, long) = (Scratch::new(), "x".repeat(2 * MIB));
    for (options, other, text) in [
        ("-f 1", "-f 2", format!("a\t{long}\n")),
        ("--csv k", "--csv v", format!("k,v\nb,\"{long}\n\"\n")),
        ("--jsonl k", "--jsonl v", format!("{{\"v\":\"{long}\",\"k\":\"c\"}}\n")),
    ] {
        assert!(dir.pipe(&format!("dedupe s f {options}"), &text).ok().stdout() == text);
        dir.pipe(&format!("add s f {other}"), &text).fails("key is longer than 1 MiB");
    }
}

#[test]
fn an_endless_record_is_refused_at_the_limit() {
    let dir = Scratch::new();
    for (options, start) in [("--jsonl k", "{\"k\":\""), ("--csv k", "k,v\n\"")] {
        let mut child = dir.command(&format!("add s f {options}")).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(start.as_bytes()).unwrap();
        let taken = (0..100).take_while(|_| stdin.write_all(&vec![b'x'; MIB]).is_ok()).count();
        assert!((63..66).contains(&taken), "{taken} MiB");
        assert!(next_line(child.stderr.as_mut().unwrap()).contains("longer than 64 MiB"));
        assert_eq!(child.wait().unwrap().code(), Some(2));
    }
}
