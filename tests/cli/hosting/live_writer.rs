//! The verbs that change filters, while another process holds the store.

use std::io::Write;
use std::process::Child;
use std::time::{Duration, Instant};

use everbloom::{Durability, Error, Filter, FilterConfig, Store};

use crate::support::{Scratch, keys};

/// It would not sync by itself within a test.
fn service(dir: &Scratch) -> Store {
    let rarely = Durability::Interval(Duration::from_secs(3600));
    Store::options().durability(rarely).open(dir.path("s.db")).unwrap()
}

fn blocklist(service: &Store) -> Filter {
    let filter = service.filter("f", FilterConfig::new(1000, 1e-9)).unwrap();
    filter.insert("old").unwrap();
    service.flush().unwrap();
    filter
}

#[track_caller]
fn eventually(mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never came to that");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A verb that has begun to read, since a pipe holds less than this, and waits for the rest.
fn midway(dir: &Scratch, line: &str) -> Child {
    let mut child = dir.command(line).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(keys(0..30_000).as_bytes()).unwrap();
    child
}

#[track_caller]
fn fails(child: Child, cause: &str) {
    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && said.contains(cause), "{said}");
}

fn feed(child: &mut Child, text: &str) {
    child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
}

/// `check` reads the files, so it sees only what the service has synced.
#[test]
fn each_verb_reaches_the_services_handles_and_its_disk() {
    let dir = Scratch::new();
    let service = service(&dir);
    let made = dir.run("create s.db f --keep-digests --fp-rate 1e-9 --json").ok().json();
    assert_eq!(made["keep_digests"], true);
    let filter = service.open_filter("f").unwrap();

    dir.pipe("add s.db f --lowercase", keys(0..200_000)).ok().says("200,000 new");
    dir.pipe("check s.db f --lowercase --count", keys(0..200_000)).prints("200000\n");
    let removal = dir.run("remove s.db f --key key-7 --key other").ok();
    removal.says("1 removed, 1 absent").says("holds 199,999");
    assert_eq!(filter.contains_many(["key-6", "key-7"]).unwrap(), [true, false]);
    dir.run("check s.db f --key key-7").status(1);

    dir.pipe("add s.db f --replace --yes", "new\n").ok();
    assert_eq!(filter.contains_many(["key-6", "new"]).unwrap(), [false, true]);
    dir.run("check s.db f --key key-6 --key new").prints("new\n");

    dir.run("add s.db twin --like f --key a").ok();
    assert_eq!(service.open_filter("twin").unwrap().config(), filter.config());
    dir.run("rename s.db twin g").ok();
    dir.run("expire s.db g --in 1h").ok();
    dir.run("clear s.db g --yes").ok().says("1 key");
    let cleared = dir.filter("s.db g");
    assert!(cleared["count"] == 0 && cleared["expires"].is_number());

    dir.run("drop s.db f --yes").ok();
    assert!(matches!(filter.contains("new"), Err(Error::FilterNotFound(_))));
    dir.run("check s.db f --key new").fails("no filter named");
}

#[test]
fn refusals_name_their_cause_and_leave_the_service_well() {
    let dir = Scratch::new();
    let service = service(&dir);
    let filter = blocklist(&service);
    dir.run("create s.db f").fails("already exists");
    dir.run("add s.db f --key a --fp-rate 0.5").fails("false-positive rate");
    dir.run("remove s.db f --key old").fails("keeps no digests");
    dir.run("drop s.db typo --yes").fails("no filter named \"typo\"");
    dir.run("add s.db f --replace").fails("--yes");
    dir.pipe("add s.db small --fixed --capacity 10", keys(0..100)).fails("fixed at 10 keys");
    dir.run("dedupe s.db f --key a --wait 0s").fails("must be the store's only writer");
    assert_eq!(filter.contains_many(["old", "a"]).unwrap(), [true, false]);
    assert_eq!(service.health().error, None);
}

#[test]
fn a_replacement_whose_command_is_killed_leaves_the_old_filter_and_the_way_free() {
    let dir = Scratch::new();
    let service = service(&dir);
    let filter = blocklist(&service);
    let before = service.stats().unwrap().memory_bytes;
    let mut child = midway(&dir, "add s.db f --replace");
    eventually(|| service.stats().unwrap().memory_bytes > before);
    dir.pipe("add s.db f --replace", "rival\n").fails("being rebuilt or replaced");
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(filter.contains_many(["old", "key-0"]).unwrap(), [true, false]);

    dir.pipe("add s.db f --replace", "new\n").ok();
    assert_eq!(filter.contains_many(["old", "key-0", "new"]).unwrap(), [false, false, true]);
}

#[test]
fn what_the_service_inserts_during_a_replacement_carries_over() {
    let dir = Scratch::new();
    let service = service(&dir);
    let filter = blocklist(&service);
    let child = midway(&dir, "add s.db f --replace");
    filter.insert("meanwhile").unwrap();
    assert!(child.wait_with_output().unwrap().status.success());
    assert_eq!(filter.contains_many(["old", "meanwhile", "key-0"]).unwrap(), [false, true, true]);
}

#[test]
fn a_service_that_closes_midway_fails_the_verb_and_replaces_nothing() {
    let dir = Scratch::new();
    let service = service(&dir);
    blocklist(&service);
    let child = midway(&dir, "add s.db f --replace");
    service.close().unwrap();
    fails(child, "stopped without an answer");
    dir.run("check s.db f --key old --key key-0").prints("old\n");
    assert!(dir.files("s.db").keys().all(|name| !name.contains(".edits")));
}

#[test]
fn keys_that_were_hashed_for_another_seed_are_refused() {
    let dir = Scratch::new();
    let service = service(&dir);
    let filter = blocklist(&service);
    let mut child = dir.command("add s.db f").spawn().unwrap();
    feed(&mut child, "first\n");
    eventually(|| filter.contains("first").unwrap());
    let reseeded = service.replace_filter("f", FilterConfig::default().seed(7)).unwrap();
    let reseeded = reseeded.shrink(true).commit().unwrap();
    feed(&mut child, "second\n");
    fails(child, "another hash or seed");
    assert_eq!(reseeded.stats().count, 0);
}

#[test]
fn an_export_is_swapped_in_whole_or_not_at_all() {
    let dir = Scratch::new();
    let service = service(&dir);
    blocklist(&service);
    // With its digests, the file takes several messages.
    dir.pipe("add other.db f --keep-digests --fp-rate 1e-9", keys(0..150_000)).ok();
    dir.run("export other.db f f.ebf --digests").ok();
    let file = std::fs::read(dir.path("f.ebf")).unwrap();
    dir.run("import s.db f f.ebf").fails("--replace");
    dir.run("import s.db f f.ebf --replace --expect other").fails("absent from f.ebf");
    dir.run("import s.db f f.ebf --replace --from guava").fails("f.ebf");
    dir.pipe("import s.db f - --replace", &file[..file.len() - 1]).fails("the input");
    dir.run("check s.db f --key old --key key-7").prints("old\n");

    dir.run("import s.db f f.ebf --replace --expect key-7").ok().says("150,000 keys");
    dir.pipe("import s.db g -", &file).ok();
    for name in ["f", "g"] {
        let found = service.open_filter(name).unwrap().contains_many(["old", "key-149999"]);
        assert_eq!(found.unwrap(), [false, true]);
    }
}

#[test]
fn a_slow_pipe_holds_up_no_other_command() {
    let dir = Scratch::new();
    let service = service(&dir);
    let filter = blocklist(&service);
    let mut slow = dir.command("add s.db f").spawn().unwrap();
    feed(&mut slow, "first\n");
    eventually(|| filter.contains("first").unwrap());
    dir.run("snapshot create s.db then").ok();
    dir.run("add s.db f --key second").ok();
    assert!(slow.wait_with_output().unwrap().status.success());
}

/// The first to end would cut off any that worked through it.
#[test]
fn commands_take_turns_at_a_store_that_no_service_holds() {
    let dir = Scratch::new();
    let mut first = midway(&dir, "add s.db f --fp-rate 1e-9");
    let mut second = dir.command("add s.db f --wait 60s").spawn().unwrap();
    assert!(crate::support::next_line(second.stderr.as_mut().unwrap()).starts_with("Waiting"));
    dir.run("snapshot create s.db meanwhile").ok();
    assert!(first.wait().unwrap().success());
    feed(&mut second, "late\n");
    assert!(second.wait().unwrap().success());
    dir.run("check s.db f --key key-9 --key late --count").prints("2\n");
}

#[cfg(feature = "server")]
#[test]
fn a_killed_server_has_every_change_that_a_verb_reported_and_no_half_replacement() {
    let dir = Scratch::new();
    let mut server = dir.command("serve s.db --listen 127.0.0.1:0").spawn().unwrap();
    while !crate::support::next_line(server.stderr.as_mut().unwrap()).starts_with("Serving") {}
    let added = dir.run("add s.db f --key old --fp-rate 1e-9");
    let replacing = midway(&dir, "add s.db f --replace");
    server.kill().unwrap();
    server.wait().unwrap();
    added.ok();
    let log = std::io::read_to_string(server.stderr.take().unwrap()).unwrap();
    assert!(log.contains(r#"action="add" name="f""#), "{log}");
    fails(replacing, "stopped without an answer");
    dir.run("check s.db f --key old --key key-0").prints("old\n");
    dir.run("verify s.db").ok();
}
