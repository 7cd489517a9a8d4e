use std::collections::HashSet;
use std::fs;
use std::io::{Read, Write};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::damage::{files, filled, zero_blocks};
use crate::support::{Scratch, keys, next_line};

#[test]
fn the_sample_crawl_gives_each_url_once_in_order() {
    let crawl = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/data/crawl.txt")).unwrap();
    let mut seen = HashSet::new();
    let expected: String = crawl.split_inclusive('\n').filter(|url| seen.insert(*url)).collect();
    let dir = Scratch::new();
    dir.pipe("dedupe s.db urls --fp-rate 1e-9", &crawl).ok().prints(expected);
    dir.pipe("dedupe s.db urls", &crawl).ok().prints("").says("0 new, 5,000 seen");
}

#[test]
fn repeats_are_dropped_across_batches_and_layers() {
    let dir = Scratch::new();
    dir.write("in", keys(0..150_000) + &keys(0..200_000));
    dir.shell("everbloom dedupe s.db f in --capacity 1k --fp-rate 1e-12 > out").ok();
    assert!(fs::read_to_string(dir.path("out")).unwrap() == keys(0..200_000));
}

#[test]
fn the_json_summary_stays_out_of_the_data() {
    let run = Scratch::new().pipe("dedupe s.db f --json", "a\na\n").ok().prints("a\n");
    let mut report: Value = serde_json::from_str(&run.stderr()).unwrap();
    assert!(report.as_object_mut().unwrap().remove("job").unwrap().is_string());
    let counts = json!({"filter": "f", "read": 2, "new": 1, "seen": 1, "count": 1, "earlier": []});
    assert_eq!(report, counts);
}

#[test]
fn a_slow_pipe_gets_each_answer_before_the_next_line() {
    let dir = Scratch::new();
    for verb in ["dedupe", "check"] {
        let mut child = dir.command(&format!("{verb} s.db f")).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        for (sent, answer) in [("a\n", "a"), ("second\nthi", "second"), ("rd\n", "third")] {
            stdin.write_all(sent.as_bytes()).unwrap();
            assert_eq!(next_line(child.stdout.as_mut().unwrap()), answer);
        }
        drop(stdin);
        assert!(child.wait().unwrap().success());
    }
}

#[test]
fn a_line_that_could_not_be_written_is_not_recorded() {
    let dir = Scratch::new();
    dir.to_closed_pipe("dedupe s.db f", "a\n").fails("not recorded");
    if cfg!(target_os = "linux") {
        dir.shell("everbloom dedupe s.db f --key a > /dev/full").fails("No space left");
    }
    dir.pipe("dedupe s.db f", "a\n").ok().prints("a\n");
}

#[test]
fn a_kill_may_repeat_a_line_but_loses_none() {
    let dir = Scratch::new();
    let input = keys(0..200_000);
    dir.write("in", &input);
    let line = "dedupe s.db f in --fp-rate 1e-12";
    let mut child = dir.command(line).spawn().unwrap();
    let mut stdout = child.stdout.take().unwrap();
    let mut first = vec![0; input.len() / 2];
    stdout.read_exact(&mut first).unwrap();
    // The child now blocks on the pipe, in mid-batch. Whatever it has recorded reaches the log.
    std::thread::sleep(Duration::from_millis(400));
    child.kill().unwrap();
    child.wait().unwrap();
    stdout.read_to_end(&mut first).unwrap();

    let second = dir.run(line).ok().stdout();
    assert!(input.as_bytes().starts_with(&first) && input.ends_with(&second));
    assert!(first.len() < input.len() && first.len() + second.len() >= input.len());
}

#[test]
fn a_fixed_filter_prints_exactly_what_it_has_room_for() {
    let dir = Scratch::new();
    let line = "dedupe s.db f --fixed --capacity 10 --fp-rate 1e-9";
    dir.pipe(line, keys(0..5) + &keys(0..30)).fails("is full").prints(keys(0..10));
    dir.pipe("check s.db f", keys(0..30)).prints(keys(0..10));
    dir.pipe(line, keys(0..10)).ok().prints("");
}

#[test]
fn a_fixed_filter_has_room_again_after_a_removal() {
    let dir = Scratch::new();
    dir.pipe("add s.db f --fixed --keep-digests --capacity 1000", keys(0..1000)).ok();
    dir.pipe("remove s.db f", keys(0..200)).ok();
    dir.pipe("add s.db f", keys(1000..1001)).ok();
    dir.pipe("remove s.db f", keys(200..300)).ok();
    dir.pipe("dedupe s.db f", keys(990..2000)).fails("is full").prints(keys(1001..1300));
    dir.pipe("check s.db f", keys(0..2000)).prints(keys(300..1300));
}

#[test]
fn a_dropped_false_positive_stays_present_after_a_rebuild() {
    let dir = Scratch::new();
    let line = "dedupe s.db f --keep-digests --capacity 1000 --fp-rate 30%";
    dir.pipe(line, keys(0..20_000)).ok();
    assert!(dir.pipe(line, keys(20_000..40_000)).ok().stdout().lines().count() < 20_000);
    dir.run("compact s.db f --fp-rate 1e-6").ok();
    dir.pipe("check s.db f --count", keys(0..40_000)).prints("40000\n");
}

#[test]
fn a_filter_that_damage_pushed_past_its_rate_needs_force() {
    let dir = filled("");
    zero_blocks(&files(&dir, ".pages")[0], 2, 2);
    dir.run("recover s").ok();
    dir.run("dedupe s f --key a").fails("--force").prints("");
    dir.run("inspect s")
        .ok()
        .shows("OVER the target")
        .shows("2 saturated pages")
        .shows("--replace");
    let printed = dir.pipe("dedupe s f --force", keys(100_000..101_000)).ok().stdout();
    assert!((1..1000).contains(&printed.lines().count()));
}

#[test]
fn a_key_comes_back_after_its_window() {
    let dir = Scratch::new();
    dir.pipe("dedupe s.db f --window 200ms", "a\na\n").ok().prints("a\n");
    std::thread::sleep(Duration::from_millis(300));
    dir.pipe("dedupe s.db f", "a\n").ok().prints("a\n");
}

#[test]
fn the_help_warns_of_false_positives() {
    Scratch::new().run("dedupe -h").ok().shows("A false positive drops a line");
}
