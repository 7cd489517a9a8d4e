//! SIGTERM and SIGINT, at moments when a verb has work half done.

#![cfg(feature = "server")]

use std::fs;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{BINARY, Scratch, keys, next_line};

fn stop(mut child: Child, signal: Signal) {
    // Waiting would close it, and so end the input.
    let _stdin = child.stdin.take();
    kill_process(Pid::from_child(&child), signal).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
}

fn names(dir: &Scratch, directory: &str) -> Vec<String> {
    let entries = fs::read_dir(dir.path(directory)).into_iter().flatten();
    let mut names: Vec<_> =
        entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Interrupts a command as soon as it has made a file with this ending, and gives the names that it
/// left in the directory. `None` if it had done its work first.
fn left_by(dir: &Scratch, line: &str, directory: &str, ending: &str) -> Option<Vec<String>> {
    let before = names(dir, directory);
    let made = || names(dir, directory).into_iter().filter(|name| !before.contains(name));
    let mut child = dir.command(line).spawn().unwrap();
    while !made().any(|name| name.ends_with(ending)) {
        child.try_wait().unwrap().is_none().then_some(())?;
    }
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    child.wait().unwrap().signal().map(|_| made().collect())
}

#[test]
fn dedupe_records_each_line_that_it_printed() {
    let dir = Scratch::new();
    for (n, signal) in [Signal::TERM, Signal::INT].into_iter().enumerate() {
        let mut child = dir.command(&format!("dedupe s f{n}")).spawn().unwrap();
        child.stdin.as_mut().unwrap().write_all(b"a\nunfinished").unwrap();
        assert_eq!(next_line(child.stdout.as_mut().unwrap()), "a");
        stop(child, signal);
        dir.pipe(&format!("check s f{n}"), "a\nunfinished\n").prints("a\n");
        assert!(!names(&dir, "s").iter().any(|name| name.ends_with(".log")), "it was not closed");
    }
}

#[test]
fn a_replacement_is_abandoned() {
    let dir = Scratch::new();
    dir.run("add s f --key old").ok();
    let mut child = dir.command("add s f --replace").spawn().unwrap();
    // More than a pipe holds, so the command has begun.
    child.stdin.as_mut().unwrap().write_all(keys(0..30_000).as_bytes()).unwrap();
    stop(child, Signal::INT);
    dir.pipe("check s f", "old\nkey-0\n").prints("old\n");
}

#[test]
fn a_dry_run_deletes_its_store_even_if_nobody_reads_its_output() {
    let dir = Scratch::new();
    fs::create_dir(dir.path("tmp")).unwrap();
    dir.write("in", keys(0..50_000));
    let mut command = dir.command("dedupe s f in --dry-run");
    let mut child = command.env("TMPDIR", dir.path("tmp")).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    assert_eq!(names(&dir, "tmp").len(), 1);
    stop(child, Signal::TERM);
    assert_eq!(names(&dir, "tmp"), [""; 0]);
}

#[test]
fn the_verbs_that_copy_leave_no_unfinished_file() {
    let dir = Scratch::new();
    // A key in most pages makes 60 MB, which take long enough to copy.
    dir.pipe("add s f --capacity 50M --fp-rate 1% --layout blocked", keys(0..40_000)).ok();
    dir.run("export s f f.ebf").ok();
    dir.run("backup s whole").ok();
    for (line, directory, ending) in [
        ("export s f again.ebf", ".", ".tmp"),
        ("import t f f.ebf", "t", ".pages"),
        ("restore whole t --yes", "t", ".tmp"),
        ("backup s part", "part", ".tmp"),
    ] {
        // On a busy host the moment may be missed.
        let left = (0..20).find_map(|_| {
            dir.shell("rm -rf t part again.ebf; everbloom create t other").ok();
            let left = left_by(&dir, line, directory, ending)?;
            // A signal may also come just after the last step.
            (dir.run("check t f --key key-0").stdout().is_empty()).then_some(left)
        });
        let left = left.expect(line);
        assert!(!left.iter().any(|name| name.ends_with(ending)), "{line}: {left:?}");
        dir.run("verify t").ok();
    }
}

#[test]
fn a_wait_for_another_writer_ends_and_leaves_no_request() {
    let dir = Scratch::new();
    let _writer = everbloom::Store::options().accept_edits(false).open(dir.path("s")).unwrap();
    let before = names(&dir, "s");
    let mut child = dir.command("add s f --key a --wait 1h").spawn().unwrap();
    assert!(next_line(child.stderr.as_mut().unwrap()).starts_with("Waiting"));
    stop(child, Signal::INT);
    assert_eq!(names(&dir, "s"), before);
}

#[test]
fn the_first_process_of_a_container_stops_too() {
    let contained = || {
        let mut command = Command::new("unshare");
        command.args(["--user", "--map-root-user", "--pid", "--fork", "--kill-child"]);
        command
    };
    if !contained().arg("true").status().is_ok_and(|status| status.success()) {
        return eprintln!("skipped: this host allows no namespaces");
    }
    let dir = Scratch::new();
    for (line, signal, status) in [
        ("dedupe s f --key a -", Signal::TERM, 143),
        ("check s f --key a -", Signal::INT, 130),
        ("serve s --listen 127.0.0.1:0", Signal::TERM, 0),
        ("serve s --listen 127.0.0.1:0", Signal::INT, 0),
    ] {
        let (mut said, output) = std::io::pipe().unwrap();
        let mut command = contained();
        command.arg(BINARY).args(line.split(' ')).current_dir(dir.path("")).stdin(Stdio::piped());
        let mut outer = command.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
        let _stdin = outer.stdin.take();
        next_line(&mut said);
        let inner = fs::read_to_string(format!("/proc/{0}/task/{0}/children", outer.id())).unwrap();
        kill_process(Pid::from_raw(inner.trim().parse().unwrap()).unwrap(), signal).unwrap();
        let started = Instant::now();
        while outer.try_wait().unwrap().is_none() && started.elapsed() < Duration::from_secs(20) {
            std::thread::sleep(Duration::from_millis(10));
        }
        outer.kill().unwrap();
        assert_eq!(outer.wait().unwrap().code(), Some(status), "{line}");
    }
}
