//! The stream consumer in `examples/`, killed at random until it has finished its stream.

#[path = "../../../examples/stream_consumer.rs"]
#[expect(dead_code, reason = "its `main` is not called")]
mod stream_consumer;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use everbloom::{Key, Store};

use crate::support::Scratch;

const LINKS: usize = 40_000;
const CHILD_VARIABLE: &str = "EVERBLOOM_CONSUMER";

/// All have one length, and each is new to all three filters.
fn link(number: usize) -> String {
    format!("https://h{number:05}.example/s{number:05}/page")
}

#[test]
#[ignore = "the child process of the test below"]
fn child() {
    if env::var_os(CHILD_VARIABLE).is_some() {
        stream_consumer::consume("s".as_ref(), "links.txt".as_ref()).unwrap();
    }
}

/// Checks that each filter has the links before the offset and no other, and tells how many.
fn links_consumed(store: &Store) -> usize {
    let (offset, line_bytes) =
        (stream_consumer::offset(store).unwrap() as usize, link(0).len() + 1);
    assert_eq!(offset % line_bytes, 0);
    let consumed = offset / line_bytes;
    type KeyOf = fn(usize) -> Key;
    let key_of: [(_, KeyOf); 3] = [
        ("urls", |n| link(n).into()),
        ("hosts", |n| format!("h{n:05}.example").into()),
        ("sections", |n| (format!("h{n:05}.example"), format!("s{n:05}")).into()),
    ];
    for (name, key) in key_of {
        let filter = store.open_filter(name).unwrap();
        let found = filter.contains_many((0..consumed + 1000).map(key)).unwrap();
        assert!(
            found == [vec![true; consumed], vec![false; 1000]].concat(),
            "{name} at {consumed}"
        );
        assert_eq!(filter.stats().count, consumed as u64);
    }
    consumed
}

#[test]
fn the_offset_and_all_filters_stay_in_step() {
    let dir = Scratch::new();
    dir.write("links.txt", (0..LINKS).map(|number| link(number) + "\n").collect::<String>());
    let (mut rng, mut consumed, mut kills) = (fastrand::Rng::with_seed(16), 0, 0);
    while consumed < LINKS {
        let mut child = Command::new(env::current_exe().unwrap())
            .args(["faults::consumer::child", "--exact", "--ignored", "--nocapture"])
            .env(CHILD_VARIABLE, "1")
            .current_dir(dir.path(""))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let offset_in =
            |line: String| line.split_once("offset ")?.1.split(':').next()?.parse().ok();
        let reported: usize =
            output.by_ref().filter_map(offset_in).take(rng.usize(1..8)).last().unwrap();
        thread::sleep(Duration::from_micros(rng.u64(..2000)));
        child.kill().unwrap();
        child.wait().unwrap();

        consumed = links_consumed(&Store::open_read_only(dir.path("s")).unwrap());
        assert!(consumed * (link(0).len() + 1) >= reported, "a reported batch is lost");
        kills += usize::from(consumed < LINKS);
    }
    assert!(kills > 0, "it finished before it was killed");
}
