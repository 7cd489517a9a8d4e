//! What an operator sees of a publisher and a follower, and the signals that reach them.

use std::fs;

use rustix::process::kill_process;

use super::*;
use crate::support::{Client, Metrics, Process, free_port};

const FAILURES: &str = "everbloom_remote_failures_total";
const AGE: &str = "everbloom_remote_age_seconds";

pub fn watched(site: &Site, options: &str) -> (Served, Metrics) {
    let metrics = Metrics::new();
    let line = format!("serve {options} --listen {ANY_PORT} --metrics {}", metrics.address);
    (Served::start(&mut site.command(&line)), metrics)
}

/// Whoever opens the backup's next version waits for good, as on a mount that has hung.
fn hang(site: &Site, version: u64) {
    let path = site.dir.path().join(format!("published/version-{version:012}"));
    assert!(Command::new("mkfifo").arg(path).status().unwrap().success());
}

#[test]
fn counters_start_at_zero() {
    let site = Site::local();
    let (publisher, published) = watched(&site, "db --publish URL");
    wait_until("the first version", || version(&publisher) == 1);
    let (follower, followed) = watched(&site, "copy --follow URL");
    assert!(follower.client().call("HELLO").contains(r#""role", "replica""#));
    for metrics in [published, followed] {
        assert_eq!(metrics.value(FAILURES), Some(0.0));
        assert_eq!(metrics.value("everbloom_server_wrong_passwords_total"), Some(0.0));
        assert_eq!(metrics.value("everbloom_server_dropped_connections_total"), Some(0.0));
    }
}

#[test]
fn the_age_grows_while_storage_hangs() {
    let site = Site::local();
    site.run("add db f --key k");
    site.run("backup db URL");
    let (_follower, metrics) = watched(&site, "copy --follow URL --every 50ms");
    wait_until("an age", || metrics.value(AGE).is_some());
    hang(&site, 2);
    let before = metrics.value(AGE).unwrap();
    wait_until("a greater age", || metrics.value(AGE).unwrap() > before + 2.0);
    assert_eq!(metrics.value(FAILURES), Some(0.0));
}

#[test]
fn a_failed_prune_is_told_once() {
    let site = Site::local();
    let (mut publisher, metrics) = watched(&site, "db --publish URL --every 20ms --keep 0s");
    wait_until("the first version", || version(&publisher) == 1);
    // It is named like an object that no version needs, and cannot be deleted like one.
    fs::create_dir(site.dir.path().join(format!("published/{:012}-{:024}.frames", 1, 0))).unwrap();
    publisher.client().call("BF.RESERVE f 0.01 100");
    wait_until("the failure", || info(&publisher, "remote_error").is_some());
    std::thread::sleep(Duration::from_millis(500));
    assert!(info(&publisher, "remote_error").unwrap().contains("cannot remove"));
    let prunes = version(&publisher) - 1;
    assert_eq!(metrics.value(FAILURES), Some(prunes as f64));
    assert!(publisher.stop(Signal::TERM).success());
    let said = publisher.said();
    assert_eq!(said.matches("could not prune").count() as u64, prunes, "{said}");
    assert!(!said.contains("a round failed"), "{said}");
}

#[test]
fn a_first_download_answers_loading_and_can_be_stopped() {
    let site = Site::local();
    fs::create_dir(site.dir.path().join("published")).unwrap();
    hang(&site, 1);
    let (address, metrics) = (format!("127.0.0.1:{}", free_port()), Metrics::new());
    let line = format!("serve a --follow URL --listen {address} --metrics {}", metrics.address);
    let mut follower = Process(site.command(&line).spawn().unwrap());
    let mut client = Client::connect_soon(&address);
    for command in ["PING", "BF.EXISTS f a", "BF.ADD f a", "DBSIZE"] {
        assert!(client.call(command).starts_with("-LOADING "), "{command}");
    }
    assert!(client.call("HELLO 3").starts_with('{'));
    assert!(client.call("INFO").contains("loading:1"));
    assert_eq!(metrics.value("everbloom_remote_version"), Some(0.0));
    wait_until("an age", || metrics.value(AGE) > Some(0.5));
    kill_process(rustix::process::Pid::from_child(&follower.0), Signal::TERM).unwrap();
    assert!(follower.0.wait().unwrap().success());
}

#[test]
fn a_client_that_heard_loading_is_served_on_the_same_connection() {
    let site = Site::local();
    let holder = everbloom::Store::open(site.dir.path().join("db")).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let line = format!("serve db --wait 2m --listen {address}");
    let _waiting = Process(site.command(&line).spawn().unwrap());
    let mut client = Client::connect_soon(&address);
    assert!(client.call("BF.ADD f a").starts_with("-LOADING "));
    holder.close().unwrap();
    wait_until("the store", || client.call("PING") == "+PONG");
    assert_eq!(client.call("BF.ADD f a"), ":1");
}

#[test]
fn a_publisher_goes_on_after_sighup() {
    let site = Site::local();
    let (mut publisher, _) = watched(&site, "db --publish URL --every 1h");
    kill_process(publisher.pid(), Signal::HUP).unwrap();
    assert_eq!(publisher.client().call("BF.ADD f last"), ":1");
    assert!(publisher.stop(Signal::TERM).success());
    site.run("restore URL copy");
    site.run("check copy f --key last");
}
