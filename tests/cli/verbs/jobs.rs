//! `dedupe` as a job, named or not.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::damage::{files, zero_blocks};
use crate::support::{Scratch, assert_fields, keys, next_line};

#[test]
fn a_job_prints_the_same_from_a_file_a_pipe_or_an_archive() {
    let dir = Scratch::new();
    dir.pipe("add s f", keys(0..1000)).ok();
    let (input, new) = (keys(500..30_000) + &keys(0..31_000), keys(1000..31_000));
    dir.write("in", &input);
    dir.run("dedupe s f --job mon in").ok().prints(&new);
    dir.pipe("dedupe s f --job tue", keys(30_000..32_000)).ok().prints(keys(31_000..32_000));
    dir.run("compact s").ok();
    dir.pipe("dedupe s f --job mon", &input).ok().prints(&new).says("had run before");
    dir.shell("gzip -c in | everbloom dedupe s f --job mon").ok().prints(&new);
    let report = dir.run("dedupe s f --job mon in --json").ok().stderr();
    let expected = json!({"filter": "f", "job": "mon", "read": 60_500, "repeated": 60_500,
        "new": 30_000, "seen": 30_500, "count": 32_000});
    assert_eq!(serde_json::from_str::<Value>(&report).unwrap(), expected);

    dir.run("inspect s").ok().shows("mon ").shows("60,500  30,000");
    let jobs = dir.filter("s")["jobs"].take();
    assert_fields(&jobs[0], "name keys new finished time");
    assert_eq!((&jobs[1]["name"], &jobs[1]["new"]), (&json!("tue"), &json!(1000)));
}

#[test]
fn other_keys_are_refused_and_a_file_that_grew_goes_on() {
    let dir = Scratch::new();
    dir.pipe("dedupe s f --job j", keys(0..10)).ok();
    for other in [keys(1..30), keys(0..9), keys(0..9) + &keys(20..30), String::new()] {
        dir.pipe("dedupe s f --job j", other).fails("ran before with other keys").prints("");
    }
    assert_eq!(dir.filter("s")["count"], 10);
    dir.pipe("dedupe s f --job j", keys(0..20) + &keys(0..5)).ok().prints(keys(0..20));
    dir.run("dedupe s f --job j --dry-run").fails("cannot be used with");
}

#[test]
fn a_job_goes_on_where_a_line_that_was_cut_has_grown() {
    let dir = Scratch::new();
    // The first cut is the last key before a checksum, and the line is then cut again.
    let (start, line) = (keys(0..1023), "dedupe s f --job j");
    for grown in ["a", "ab", "ab", "abc\nd", "abc\nd\ne\nf", "abc\nd\ne\nfg\n", "abc\nd\ne\nfg\n"] {
        let input = start.clone() + grown;
        dir.pipe(line, &input).ok().prints(input.trim_end().to_owned() + "\n");
    }
    let report = dir.pipe(&format!("{line} --json"), start.clone() + "abc\nd\ne\nfg\n").stderr();
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!([&report["read"], &report["new"], &report["repeated"]], [1027; 3]);
    // Neither is what a file becomes by growing.
    for other in ["xbc\nd\ne\nfg\n", "abc\nd\ne\nfgh\n"] {
        dir.pipe(line, start.clone() + other).fails("other keys");
    }
}

#[test]
fn a_repeat_that_trickles_in_keeps_its_header_and_keyless_rows_in_place() {
    let dir = Scratch::new();
    let line = "dedupe s f --job j --csv id --missing keep";
    let rows = ["id,n\n", "a,1\n", ",2\n", "a,3\n", "b,4\n", ",5\n"];
    let printed = "id,n\na,1\n,2\nb,4\n,5\n";
    dir.pipe(line, rows.concat()).ok().prints(printed);
    let mut child = dir.command(line).spawn().unwrap();
    for row in rows {
        child.stdin.as_mut().unwrap().write_all(row.as_bytes()).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(40));
    }
    assert_eq!(child.wait_with_output().unwrap().stdout, printed.as_bytes());
}

#[test]
fn a_slow_pipe_gets_each_answer_at_once_and_a_kill_forgets_none() {
    let dir = Scratch::new();
    let mut child = dir.command("dedupe s f --job j").spawn().unwrap();
    for key in ["a", "b"] {
        writeln!(child.stdin.as_mut().unwrap(), "{key}").unwrap();
        assert_eq!(next_line(child.stdout.as_mut().unwrap()), key);
    }
    child.kill().unwrap();
    child.wait().unwrap();
    dir.run("inspect s").ok().shows("unfinished");
    dir.pipe("dedupe s f --job other", "b\nc\n").ok().prints("c\n");
    dir.pipe("dedupe s f --job j", "a\nb\nc\nd\n").ok().prints("a\nb\nd\n");
}

#[test]
fn a_loader_that_fails_loses_nothing() {
    let dir = Scratch::new();
    dir.to_closed_pipe("dedupe s f --job j", "a\nb\n").fails("prints it all again");
    dir.pipe("dedupe s f --job j", "a\nb\n").ok().prints("a\nb\n");
}

#[test]
fn a_plain_rerun_gives_the_command_that_prints_the_records_again() {
    let dir = Scratch::new();
    dir.write("my day", keys(0..3000));
    dir.pipe("add s f", keys(0..1000)).ok();
    let plain = "everbloom dedupe s f -- 'my day'";
    assert!(!dir.shell(plain).ok().prints(keys(1000..3000)).stderr().contains("--job"));
    assert!(!dir.pipe("dedupe s f", keys(1..3001)).ok().stderr().contains("--job"));
    for _ in 0..2 {
        let said = dir.shell(plain).ok().prints("").says("found 2,000 records new").stderr();
        assert_eq!(said.matches("--job").count(), 1);
        dir.shell(said.lines().last().unwrap()).ok().prints(keys(1000..3000));
    }
}

#[test]
fn a_plain_rerun_also_names_a_job_that_was_cut_short() {
    let dir = Scratch::new();
    dir.pipe("dedupe s f --jsonl id", "{\"id\":1}\n{\"id\n").fails("stopped after 1 key");
    dir.write("in", "{\"id\":1}\n{\"id\":2}\n");
    let run = dir.run("dedupe s f --jsonl id in --json").ok().prints("{\"id\":2}\n");
    let report: Value = serde_json::from_str(&run.stderr()).unwrap();
    dir.shell(report["earlier"][0]["command"].as_str().unwrap()).ok().prints("{\"id\":1}\n");
}

#[test]
fn a_plain_run_names_the_longest_job_that_had_the_start_of_its_input() {
    let dir = Scratch::new();
    for end in [5, 10] {
        dir.pipe("dedupe s f", keys(0..end)).ok();
    }
    let said = dir.pipe("dedupe s f", keys(0..20)).ok().says("in the start of this input").stderr();
    assert_eq!(said.matches("--job").count(), 1);
    let again = said.lines().last().unwrap().replace("everbloom", "");
    dir.pipe(&again, keys(0..20)).ok().prints(keys(5..10));
}

#[test]
fn a_job_whose_record_is_damaged_is_refused_before_and_after_a_recovery() {
    let dir = Scratch::new();
    dir.write("in", keys(0..5000));
    dir.run("dedupe s f --job j in --capacity 30000").ok();
    zero_blocks(&files(&dir, ".pages")[0], 1, 4);
    dir.run("dedupe s f --job j in").fails("damage").prints("");
    dir.run("inspect s").ok().says("the jobs cannot be listed");
    dir.run("verify s").status(1).shows("of jobs");
    dir.run("recover s").ok();
    dir.run("dedupe s f --job j in").fails("no longer kept").prints("");
    dir.pipe("dedupe s f --job k", keys(4990..5010)).ok().prints(keys(5000..5010));
}

#[test]
fn a_job_of_documents_holds_one_answer_for_each() {
    let dir = Scratch::new();
    let text =
        |n: u64| (0..8 + n % 9).map(|word| format!("w{n}x{word} ")).collect::<String>() + "\n";
    let texts = |numbers: std::ops::Range<u64>| numbers.map(text).collect::<String>();
    for (filter, kind) in [("f", "--similar 0.8"), ("g", "--ngrams 3")] {
        let (line, first) =
            (format!("dedupe s {filter} --job j {kind}"), texts(0..1100) + &texts(5..9));
        for _ in 0..2 {
            dir.pipe(&line, &first).ok().prints(texts(0..1100));
        }
        dir.pipe(&line, texts(1..2000)).fails("other keys").prints("");
        for _ in 0..2 {
            dir.pipe(&line, first.clone() + &texts(1000..1200)).ok().prints(texts(0..1200));
        }
        assert_eq!(dir.filter(&format!("s {filter}"))["jobs"][0]["keys"], 1304);

        let plain = format!("dedupe s {filter}");
        dir.pipe(&plain, texts(1190..1210)).ok().prints(texts(1200..1210));
        let said = dir.pipe(&plain, texts(1190..1210)).ok().prints("").stderr();
        let again = said.lines().last().unwrap().replace("everbloom", "");
        dir.pipe(&again, texts(1190..1210)).ok().prints(texts(1200..1210));
    }
}

#[test]
fn one_filters_bad_day_is_undone() {
    let dir = Scratch::new();
    let day = |job: &str, numbers| {
        for filter in ["f", "g"] {
            dir.pipe(&format!("dedupe s {filter} --job {job}"), keys(Clone::clone(&numbers))).ok();
        }
    };
    day("mon", 0..10);
    dir.run("snapshot create s before").ok();
    day("tue", 10..20);
    dir.run("snapshot rollback s before --filter f").fails("undo every change to \"f\"");
    dir.run("snapshot rollback s before --filter h --yes").fails("has no filter named \"h\"");
    dir.run("snapshot rollback s before --filter f --yes").ok();
    dir.pipe("dedupe s f --job tue", keys(5..15)).ok().prints(keys(10..15));
    dir.pipe("dedupe s g --job tue", keys(10..20)).ok().prints(keys(10..20));
}

#[cfg(feature = "server")]
#[test]
fn a_job_is_the_same_through_a_server_and_for_its_clients() {
    use crate::support::service::Service;

    let dir = Scratch::new();
    dir.write("in", keys(0..20_000) + &keys(0..100));
    dir.pipe("dedupe s f --job j", keys(0..1500)).ok();
    let mut service = Service::start(dir.command("serve s"));
    for _ in 0..2 {
        dir.run("dedupe s f --job j in").ok().prints(keys(0..20_000));
    }
    dir.pipe("dedupe s f --job j", "a\n").fails("other keys").prints("");
    assert_eq!(service.call("BF.INSERT f JOB k ITEMS key-7 x"), "*2");
    dir.pipe("dedupe s f --job k", "key-7\nx\n").ok().prints("x\n");
    service.stop(rustix::process::Signal::KILL);
    dir.run("dedupe s f --job j in").ok().prints(keys(0..20_000));
}
