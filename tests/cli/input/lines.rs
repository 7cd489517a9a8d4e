//! Keys as people save and type them.

use std::io::Write;

use crate::support::{Scratch, next_line};

const CLEAN: &str = "crème brûlée\n Two Words \n花🌸\n";
const MIB: usize = 1 << 20;

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

#[test]
fn every_way_of_saving_gives_the_same_keys() {
    let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    let dir = Scratch::new();
    let files: [Vec<u8>; _] = [
        CLEAN.into(),
        CLEAN.trim_end_matches('\n').into(),
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r\r\n").into(),
        format!("\n\r\n{}", CLEAN.replace('\n', "\n\n")).into(),
        windows.clone().into(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
    ];
    for (n, file) in files.iter().enumerate() {
        dir.write("my keys é.txt", file);
        let twice = format!("everbloom dedupe 'my store' f{n} 'my keys é.txt' 'my keys é.txt'");
        dir.shell(&twice).ok().prints(CLEAN).says("Read 6 keys: 3 new");
        dir.pipe(&format!("dedupe piped.db f{n}"), file).ok().prints(CLEAN);
    }
}

#[test]
fn a_raw_key_is_its_bytes() {
    let input = b"\xe9t\xe9\nkey\nKey\nkey \n\xff\nnul\0inside\nlone\rCR\n\xef\xbb\xbfkey\n";
    let dir = Scratch::new();
    dir.pipe("dedupe s.db f --raw", input).ok().prints(input);
    dir.pipe("check s.db f --raw", [b"\xef\xbb\xbf", &input[..]].concat()).ok().prints(input);
    dir.pipe("check s.db f", "key \nKEY\n").prints("key \n");
}

#[test]
fn null_keys_are_raw() {
    let dir = Scratch::new();
    let run = dir.pipe("dedupe s.db f -0", b"\xff\xfetwo\nlines\r\0b\0b\0last");
    run.ok().prints(b"\xff\xfetwo\nlines\r\0b\0last\0");
    dir.pipe("check s.db f", "two\nb\n").prints("b\n");
}

#[test]
fn hex_keys_are_decoded_and_printed_as_written() {
    let dir = Scratch::new();
    dir.pipe("dedupe s.db f --hex", "00FF\r\n00ff\n6869\n").ok().prints("00FF\n6869\n");
    dir.run("check s.db f --raw --key hi").ok();
    dir.run("check s.db f --hex --key 00fF").ok().prints("00fF\n");
    dir.pipe("add s.db f --hex", "61\n\n6g\n").fails("standard input, line 3");
    dir.run("add s.db f --hex --key 123").fails("pairs of hexadecimal digits");
    dir.run("check s.db f --raw --key a").ok();
}

#[test]
fn given_keys_come_first_and_stdin_is_read_only_if_named() {
    let dir = Scratch::new();
    dir.write("one", "1");
    dir.write("two", "2\n");
    dir.pipe("dedupe s.db f one - two --key -k", "in\n").ok().prints("-k\n1\nin\n2\n");
    dir.pipe("dedupe s.db g --key a --key b", "in\n").ok().prints("a\nb\n");
    dir.shell("everbloom add s.db f --key '' && everbloom check s.db f --key ''").ok().prints("\n");
}

#[test]
fn a_missing_file_fails_before_anything_is_made() {
    let dir = Scratch::new();
    dir.write("one", "1\n");
    dir.run("add s.db f one typo.txt").fails("typo.txt");
    dir.run("add s.db f .").fails("is a directory");
    assert!(!dir.path("s.db").exists());
}

#[test]
fn the_input_cannot_be_the_output() {
    let dir = Scratch::new();
    dir.write("keys", "a\n");
    dir.run("add s.db f keys").ok();
    dir.shell("everbloom check s.db f keys >> keys").fails("also the output");
}

#[test]
fn a_line_may_be_64_mib_and_an_endless_one_is_refused_there() {
    let dir = Scratch::new();
    let long = "x".repeat(3 * MIB);
    dir.pipe("add s.db f", format!("{long}\r\na\n")).ok();
    dir.pipe("check s.db f --count", format!("a\nb\n{long}y\n{long}")).prints("2\n");

    let mut child = dir.command("add s.db f").spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let taken = (0..100).take_while(|_| stdin.write_all(&vec![b'x'; MIB]).is_ok()).count();
    assert!((63..66).contains(&taken), "{taken} MiB");
    assert!(next_line(child.stderr.as_mut().unwrap()).contains("longer than 64 MiB"));
    assert_eq!(child.wait().unwrap().code(), Some(2));
}
