//! Input that is not what the options say, and streams that are not as usual.

use std::io::{Read, Write};
use std::time::Duration;

use rustix::fs::{OFlags, fcntl_setfl};

use crate::support::{Scratch, keys, next_line};

#[test]
fn input_that_is_not_text_lines_replaces_nothing_without_yes() {
    let dir = Scratch::new();
    let utf16 = |unit: fn(u16) -> [u8; 2]| "花\n草\n".encode_utf16().flat_map(unit).collect();
    let files: [(&str, Vec<u8>, &str); _] = [
        ("", b"PK\x03\x04\x0a\0\0\0keys.txt".into(), "zip file"),
        ("-0", b"PK\x03\x04\x14\0\0\0keys.txt".into(), "zip file"),
        ("", utf16(u16::to_le_bytes), "UTF-8"),
        ("", utf16(u16::to_be_bytes), "UTF-8"),
        ("", "a\rb\r".into(), "lone CR"),
        ("", "\na\nb\rc\r".into(), "line 3 holds a lone CR"),
        ("-d : -f 1", "a:1\rb:2\r".into(), "lone CR"),
        ("", b"\x8b\x02\x80ab\n\x03".into(), "not text"),
        ("", [keys(0..20_000).into(), vec![0; 4096]].concat(), "line 20001 holds NUL"),
        ("-0", "a\nb\n".into(), "leave out -0"),
    ];
    for (options, file, cause) in files {
        dir.run("add s f --replace --key old").ok();
        dir.write("in", file);
        dir.run(&format!("add s f --replace in {options}")).fails(cause).says("--yes");
        dir.run("check s f --key old").ok();
        dir.run(&format!("add s f --replace in {options} --yes")).ok().says(cause);
        dir.run("check s f --key old").status(1);
    }
}

#[test]
fn unusual_text_replaces_without_a_word() {
    let dir = Scratch::new();
    dir.run("add s f --key old").ok();
    for text in [&b"\xe9t\xe9\n\x1b[1m\n"[..], b"a\x01b\n", b"a\r\nb\r"] {
        assert_eq!(dir.pipe("add s f --replace -q", text).ok().stderr(), "");
    }
    assert_eq!(dir.pipe("add s f --replace -q -0", "a\nb\0c\nd").ok().stderr(), "");
}

#[test]
fn null_on_too_many_lines_names_the_slip() {
    Scratch::new().pipe("add s f -0", keys(0..200_000)).fails("1 MiB").says("leave out -0");
}

#[test]
fn a_byte_order_mark_inside_bare_lines_is_kept_with_a_warning() {
    let (dir, joined) = (Scratch::new(), "\u{feff}a\n\u{feff}a\n");
    let run = dir.pipe("dedupe s f", joined).ok().prints("a\n\u{feff}a\n");
    run.says("line 2 holds a byte-order mark");
    assert_eq!(dir.pipe("dedupe s g -q --trim", joined).ok().prints("a\n").stderr(), "");
    dir.pipe("add s h -f 1", "a\u{feff}b\n").ok().says("line 1 holds a byte-order mark");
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
