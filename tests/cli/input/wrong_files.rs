//! Input that is not what the options say, and streams that are not as usual.

use std::io::{Read, Write};
use std::time::Duration;

use rustix::fs::{OFlags, fcntl_setfl};

use super::compressed::packed;
use crate::support::{Scratch, keys, next_line};

#[test]
fn input_that_is_not_text_lines_is_refused_before_any_key() {
    let dir = Scratch::new();
    let utf16 = |unit: fn(u16) -> [u8; 2]| "花\n草\n".encode_utf16().flat_map(unit).collect();
    let tar = [&b"keys.txt"[..], &[0; 504], b"a\nb\n", &[0; 508]].concat();
    let files: [(&str, Vec<u8>, &str); _] = [
        ("", packed("gzip", &tar), "not text"),
        ("--csv a", tar, "not text"),
        ("", b"PAR1\x15\x04\n\x15\x0e\x15\0\x12\nPAR1".into(), "not text"),
        ("", b"PK\x03\x04\x0a\0\0\0keys.txt".into(), "not text"),
        ("--jsonl a --missing keep", b"PK\x03\x04\x0a\0\0\0".into(), "not text"),
        ("", utf16(u16::to_le_bytes), "UTF-8"),
        ("", utf16(u16::to_be_bytes), "UTF-8"),
        ("", b"\x8b\x02\x80ab\n\x03".into(), "not text"),
        ("", b"\xe9t\xe9\n".into(), "iconv"),
        ("", "a\0b\0".into(), "pass -0"),
        ("", "a\rb\r".into(), "a CR stands alone"),
        ("", "\n\nb\rc\n".into(), "line 3: a CR stands alone"),
        ("-d : -f 1", "a:1\rb:2\r".into(), "a CR stands alone"),
        ("-0", "a\nb\n".into(), "leave out -0"),
        ("-0", keys(0..200_000).into(), "leave out -0"),
    ];
    dir.run("add s f --key old").ok();
    for (n, (options, file, cause)) in files.into_iter().enumerate() {
        dir.write("in", file);
        for verb in ["add", "add --replace --yes", "dedupe", "check -v"] {
            dir.run(&format!("{verb} s f in {options}")).fails(cause).says("--raw").prints("");
        }
        if !options.starts_with("--") {
            dir.run(&format!("add s raw{n} in --raw {options}")).ok();
        }
    }
    assert_eq!(dir.filter("s f")["count"], 1);
    dir.run("check s f --key old").ok();

    let holed = [keys(0..20_000).into(), vec![0; 4096]].concat();
    dir.pipe("add s f --replace", holed).fails("line 20001: the input is not text");
}

#[test]
fn unusual_text_is_taken_without_a_word() {
    let dir = Scratch::new();
    for text in ["été\n\x1b[1m\n", "a\x01b\n", "a\r\nb\r", "e\u{301}\n"] {
        assert_eq!(dir.pipe("add s f -q", text).ok().stderr(), "");
    }
    assert_eq!(dir.pipe("add s f -q -0", "a\nb\0c\nd").ok().stderr(), "");
}

#[test]
fn the_byte_order_marks_of_joined_files_are_no_part_of_a_key() {
    let (dir, joined) = (Scratch::new(), "\u{feff}a\n\u{feff}a\n\u{feff}\n");
    assert_eq!(dir.pipe("dedupe s f -q", joined).ok().prints("a\n").stderr(), "");
    assert_eq!(dir.pipe("dedupe s g -q --trim", joined).ok().prints("a\n").stderr(), "");
    for options in ["", "-f 1"] {
        dir.pipe(&format!("add s h {options}"), "a\u{feff}b\n").fails("line 1: a byte-order mark");
    }
}

#[test]
fn non_blocking_pipes_are_waited_for() {
    let (dir, text) = (Scratch::new(), keys(0..50_000));
    let ((stdin, mut feed), (mut printed, stdout)) =
        (std::io::pipe().unwrap(), std::io::pipe().unwrap());
    fcntl_setfl(&stdin, OFlags::NONBLOCK).unwrap();
    fcntl_setfl(&stdout, OFlags::NONBLOCK).unwrap();
    let line = "dedupe s f --fp-rate 1e-12";
    let mut child = dir.command(line).stdin(stdin).stdout(stdout).spawn().unwrap();

    // The command finds its input empty, and later its output full.
    feed.write_all(b"first\n").unwrap();
    assert_eq!(next_line(&mut printed), "first");
    let mut rest = String::new();
    std::thread::scope(|scope| {
        let text = text.as_bytes();
        scope.spawn(move || feed.write_all(text));
        std::thread::sleep(Duration::from_millis(300));
        printed.read_to_string(&mut rest).unwrap();
    });
    assert!(child.wait().unwrap().success() && rest == text);
}
