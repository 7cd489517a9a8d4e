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
    dir.run("check s f --key émile --key zoe --key Zoë").prints("émile\nzoe\n");
    dir.shell("everbloom check s f --trim --lowercase --key ' ZOE'").prints(" ZOE\n");
    dir.pipe("dedupe s g --raw --trim --lowercase", b" A\xff \na\xff\n").ok().prints(b" A\xff \n");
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
fn a_field_that_could_be_two_keys_is_refused_unless_an_option_says_which() {
    let dir = Scratch::new();
    for (n, options) in ["-d , -f 2", "--csv k"].into_iter().enumerate() {
        let run = |more: &str, rows: &[u8]| {
            let header = if n == 0 { &b"\n"[..] } else { b"id, k\n" };
            dir.pipe(&format!("add s f{n} -q {options} {more}"), [header, rows].concat())
        };
        run("", b"1, a\n").fails("line 2: the key has white space").says("--trim").says("--raw");
        run("", b"1,a\xc2\xa0\n").fails("line 2: the key has white space");
        run("--missing skip", b"1,\xe9t\xe9\n").fails("line 2: the key is not text in UTF-8");
        assert_eq!(dir.filter(&format!("s f{n}"))["count"], 0);
        run("--raw", b"1, b\n2,\xe9\n").ok();
        run("--trim", b"1, a\n").ok();
        // As Excel saves it. Only the key need be UTF-8.
        run("", b"\xe9t\xe9 ,c\n").ok();
        let found = dir.pipe(&format!("check s f{n} --raw"), b"a\n a\nb\n b\n\xe9\nc\n");
        found.prints(b"a\n b\n\xe9\nc\n");
    }
}

#[test]
fn an_empty_key_is_a_missing_one() {
    let dir = Scratch::new();
    for (options, records) in [
        ("-d , -f 2", "1,\n2,\n3,\n"),
        ("-d , -f 2 -f 3 --trim", "1, ,\n2,,\n3,, \n"),
        ("--csv k", "id,k\n1,\n2,\"\"\n3,\n"),
        ("--jsonl k", "{\"k\":\"\"}\n{\"k\":\"\"}\n{\"k\":\"\"}\n"),
    ] {
        let run = |more| dir.pipe(&format!("dedupe s f {options} {more}"), records);
        run("").fails("the key is empty; --missing skip");
        run("--missing keep").ok().prints(records).says("3 records had no key");
    }
    assert_eq!(dir.filter("s f")["count"], 0);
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
fn a_key_may_be_as_long_as_its_record() {
    let (dir, long) = (Scratch::new(), "x".repeat(3 * MIB));
    for (options, other, text) in [
        ("-f 1", "-f 2", format!("a\t{long}\n")),
        ("--csv k", "--csv v", format!("k,v\nb,\"{long}\n\"\n")),
        ("--jsonl k", "--jsonl v", format!("{{\"v\":\"{long}\",\"k\":\"c\"}}\n")),
    ] {
        assert!(dir.pipe(&format!("dedupe s f {options}"), &text).ok().stdout() == text);
        dir.pipe(&format!("add s g {other} --trim"), &text).ok();
        dir.pipe("check s g --trim --count", &long).prints("1\n");
        dir.run("drop s g --yes").ok();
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
