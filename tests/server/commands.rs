//! What each command answers.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};
use std::{env, thread};

use crate::support::{ANY_PORT, Client, Process, Served, encode, free_port, serve};

/// A command of `script.txt`, its reply, and Kvrocks's where that differs.
struct Exchange {
    command: &'static str,
    reply: &'static str,
    kvrocks: Option<&'static str>,
}

fn script() -> Vec<Exchange> {
    let exchanges = include_str!("script.txt").split("\n> ").skip(1).map(|text| {
        let marked = |mark| text.lines().find_map(|line: &'static str| line.strip_prefix(mark));
        let command = text.lines().next().unwrap();
        Exchange { command, reply: marked("= ").unwrap(), kvrocks: marked("k ") }
    });
    exchanges.collect()
}

fn fits(pattern: &str, reply: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('…') else { return pattern == reply };
    reply.strip_prefix(start).is_some_and(|reply| {
        (0..=reply.len()).filter_map(|at| reply.get(at..)).any(|tail| fits(rest, tail))
    })
}

#[test]
fn every_command_answers_as_the_script_says() {
    let served = Served::new(&[]);
    let mut client = served.client();
    for Exchange { command, reply, .. } in script() {
        let given = client.call(command);
        assert!(fits(reply, &given), "{command}: expected {reply}, got {given}");
    }
    assert_eq!(client.rest(), "");
}

#[test]
fn the_script_answers_the_same_as_one_pipeline() {
    let served = Served::new(&[]);
    let mut client = served.client();
    let pipeline: Vec<_> =
        script().iter().flat_map(|step| encode(step.command.split(' '))).collect();
    client.send(pipeline).unwrap();
    for Exchange { command, reply, .. } in script() {
        let given = client.reply().unwrap();
        assert!(fits(reply, &given), "{command}: expected {reply}, got {given}");
    }
}

#[test]
#[ignore = "needs Kvrocks 2.14, with KVROCKS set to its binary"]
fn kvrocks_differs_only_where_the_script_says() {
    let (dir, port) = (tempfile::tempdir().unwrap(), free_port().to_string());
    let mut kvrocks = Command::new(env::var_os("KVROCKS").expect("KVROCKS is not set"));
    kvrocks.args(["--bind", "127.0.0.1", "--port", &port, "--resp3-enabled", "yes", "--dir"]);
    let _running = Process(kvrocks.arg(dir.path()).stdout(Stdio::null()).spawn().unwrap());
    let mut client = Client::connect_soon(&format!("127.0.0.1:{port}"));
    let mut surprises = Vec::new();
    for Exchange { command, reply, kvrocks } in script() {
        let given = client.call(command);
        let same = fits(reply, &given) || (reply.starts_with('-') && given.starts_with('-'));
        if !kvrocks.map_or(same, |theirs| !same && fits(theirs, &given)) {
            surprises.push(format!("> {command}\n= {reply}\nk {given}\n"));
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.concat());
}

#[test]
fn keys_are_any_bytes_and_names_have_limits() {
    let served = Served::new(&[]);
    let mut client = served.client();
    let mut call =
        |words: &[&[u8]]| client.send(encode(words)).and_then(|()| client.reply()).unwrap();
    let name = "søk/../a b".as_bytes();
    assert_eq!(call(&[b"BF.MADD", name, b"", b"\0", b"\xff\r\n"]), "[:1, :1, :1]");
    assert_eq!(call(&[b"BF.MEXISTS", name, b"", b"\0", b"\xff\r\n", b"\xff"]), "[:1, :1, :1, :0]");
    assert_eq!(call(&[b"BF.ADD", &[0xff; 510], b"key"]), ":1");
    for name in [[0xff; 511].as_slice(), b"", &[b'n'; 1025]] {
        assert!(call(&[b"BF.ADD", name, b"key"]).contains("name"));
        assert_eq!(call(&[b"BF.EXISTS", name, b"key"]), ":0");
        assert_eq!(call(&[b"DEL", name]), ":0");
    }
    assert_eq!(call(&[b"no\r\n+OK"]), "-ERR unknown command 'no  +OK'");
}

#[test]
fn a_name_that_is_not_text_comes_back_as_it_was_sent() {
    let dir = tempfile::tempdir().unwrap();
    let served = Served::start(&mut serve(dir.path(), ANY_PORT));
    let mut client = served.client();
    let mut call =
        |words: &[&[u8]]| client.send(encode(words)).and_then(|()| client.reply()).unwrap();
    // The second is the text that the first is stored as, and must be another filter.
    let texts = ["\u{fdd0}aced00", "\u{fdd0}ACED00", "\u{fdd0}61", "\u{fdd0}"];
    for name in [b"\xac\xed\0".as_slice()].into_iter().chain(texts.map(str::as_bytes)) {
        assert_eq!(call(&[b"BF.INSERT", name, b"CURSOR", name, b"7", b"ITEMS", b"k"]), "[:1]");
        assert_eq!(call(&[b"BF.CURSOR", name, name]), "\"7\"");
        assert_eq!(call(&[b"KEYS", name]), format!("[\"{}\"]", name.escape_ascii()));
    }
    let stored = everbloom::Store::open_read_only(dir.path()).unwrap().filter_names();
    assert!(texts.iter().all(|text| stored.iter().any(|name| name == text)), "{stored:?}");
    assert_eq!(call(&[b"DEL", b"\xac\xed\0"]), ":1");
    assert_eq!(call(&[b"BF.EXISTS", texts[0].as_bytes(), b"k"]), ":1");
    assert_eq!(call(&[b"FLUSHDB"]), "+OK");
    assert_eq!(call(&[b"DBSIZE"]), ":0");
}

#[test]
fn a_scan_pages_and_gives_each_lasting_name_once_while_others_come_and_go() {
    let served = Served::new(&[]);
    let mut client = served.client();
    let adds: String = (0..200).map(|n| format!("BF.ADD stays{n} a\nBF.ADD goes{n} a\n")).collect();
    client.send(adds).unwrap();
    assert!((0..400).all(|_| client.reply().unwrap() == ":1"));
    let (mut cursor, mut seen) = ("0".to_owned(), BTreeSet::new());
    for page in 0.. {
        let reply = client.call(&format!("SCAN {cursor} COUNT 25"));
        let mut words = reply.split('"').skip(1).step_by(2).map(str::to_owned);
        cursor = words.next().unwrap();
        let names: Vec<_> = words.collect();
        assert!(names.len() <= 25, "{} names", names.len());
        for name in names {
            if name.starts_with("goes") {
                client.call(&format!("DEL {name}"));
            }
            assert!(seen.insert(name));
        }
        client.call(&format!("BF.ADD comes{page} a"));
        if cursor == "0" {
            break;
        }
    }
    assert_eq!(seen.iter().filter(|name| name.starts_with("stays")).count(), 200);
}

#[test]
fn a_filter_that_another_client_deletes_reads_as_missing() {
    let served = Served::new(&[]);
    let (mut writer, mut reader) = (served.client(), served.client());
    thread::scope(|scope| {
        let deleting = scope.spawn(|| {
            for _ in 0..20 {
                writer.send("BF.ADD f a\nDEL f\n".repeat(500)).unwrap();
                assert!((0..1000).all(|_| writer.reply().unwrap() == ":1"));
            }
        });
        while !deleting.is_finished() {
            reader.send("BF.EXISTS f b\nBF.MEXISTS f b\n".repeat(500)).unwrap();
            for _ in 0..500 {
                assert_eq!([(); 2].map(|()| reader.reply().unwrap()), [":0", "[:0]"]);
            }
        }
    });
}

#[test]
fn inline_commands_mix_with_arrays() {
    let served = Served::new(&[]);
    let mut client = served.client();
    client.send("BF.ADD f \"a b\"\n\r\n").unwrap();
    client.send(encode(["BF.EXISTS", "f", "a b"])).unwrap();
    client.send("QUIT\r\nPING\r\n").unwrap();
    assert_eq!(client.rest(), ":1\r\n:1\r\n+OK\r\n");
}

#[test]
fn a_filter_that_grew_reports_its_new_capacity() {
    let served = Served::new(&[]);
    let mut client = served.client();
    let keys: String = (0..20_000).map(|key| format!(" {key}")).collect();
    client.call(&format!("BF.MADD f{keys}"));
    assert!(!client.call(&format!("BF.MEXISTS f{keys}")).contains(":0"));
    let mut figure = |name| {
        client
            .call(&format!("BF.INFO f {name}"))
            .trim_matches(['[', ':', ']'])
            .parse::<u64>()
            .unwrap()
    };
    assert!((19_800..=20_000).contains(&figure("ITEMS")));
    assert!(figure("CAPACITY") >= figure("ITEMS"));
    assert_eq!(figure("FILTERS"), 1, "a table grows in place");
}

#[test]
fn no_write_follows_a_failed_select_until_database_0_is_selected() {
    let dir = tempfile::tempdir().unwrap();
    let served = Served::start(serve(dir.path(), ANY_PORT).env("EVERBLOOM_PASSWORD", "pw"));
    let after = |commands: &str| {
        let mut client = served.client();
        client.send(format!("{}\nBF.ADD f a\nQUIT\n", commands.replace('|', "\n"))).unwrap();
        client.rest().lines().rev().nth(1).unwrap().to_owned()
    };
    assert_eq!(after("AUTH pw"), ":1");
    for commands in [
        "AUTH pw|SELECT 1|FLUSHDB|FLUSHALL|DEL f|RENAME f g|EXPIRE f -1",
        "AUTH pw|SELECT one|MULTI|DEL f|EXEC",
        "AUTH pw|SELECT",
        "SELECT 1|AUTH pw",
        "AUTH pw|MULTI|DEL f|SELECT 1|FLUSHDB|EXEC",
        "AUTH pw|SELECT 1|MULTI|SELECT 0|DISCARD",
        "AUTH pw|SELECT 1|SELECT 0 0",
    ] {
        assert!(after(commands).starts_with("-ERR a SELECT has failed"), "{commands}");
    }
    for commands in [
        "AUTH pw|SELECT 1|SELECT 0",
        "SELECT 0|AUTH pw",
        "AUTH pw|SELECT 1|MULTI|SELECT 0|BF.ADD f b|EXEC",
    ] {
        assert_eq!(after(commands), ":0", "{commands}");
    }
}
