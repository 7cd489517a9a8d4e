//! Backups and restores through a proxy that delays, resets and refuses, before a real S3 server.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::Site;
use super::proxy::{self, Fate};
use super::seaweed::Seaweed;

const CONFLICT: Fate = Fate::Refuse(409, "ConditionalRequestConflict");
const SLOW_DOWN: Fate = Fate::Refuse(503, "SlowDown");

/// A store, and a backup behind a proxy.
struct Trial {
    site: Site,
    /// The requests that the proxy did not simply pass on.
    harmed: Arc<AtomicUsize>,
}

impl Trial {
    fn new(server: u16, mut decide: impl FnMut(&str) -> Fate + Send + 'static) -> Self {
        let harmed = Arc::new(AtomicUsize::new(0));
        let count = harmed.clone();
        let port = proxy::start(server, move |head| {
            let fate = decide(head);
            count.fetch_add(usize::from(!matches!(fate, Fate::Pass)), Ordering::Relaxed);
            fate
        });
        let site = Site::s3(port, &format!("s3://bucket/{}", thread::current().name().unwrap()));
        site.run("add db f --key first");
        Self { site, harmed }
    }

    /// Requests are then repeated for one and a half times as long.
    fn timeout(mut self, timeout: &str) -> Self {
        self.site.env.push(("AWS_TIMEOUT", timeout.into()));
        self
    }

    /// Makes every kind of request: an upload in parts, a commit, a pruning and a download.
    fn round_trip(&self) {
        let keys: String = (0..20_000).map(|key| format!("{key}\n")).collect();
        std::fs::write(self.site.dir.path().join("keys"), keys).unwrap();
        self.site.run("backup db URL");
        self.site.run("add db large --capacity 5M --fp-rate 0.001 keys");
        let report = self.site.run("backup db URL --keep 0s --json").stdout;
        let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
        assert!(report["version"] == 2 && report["prune_error"].is_null(), "{report}");
        assert!(report["copied_bytes"].as_u64() > Some(8 << 20), "{report}");
        self.site.run("restore URL copy");
        self.site.run("check copy f --key first");
        self.site.run("check copy large --key 19999");
        assert!(self.harmed.load(Ordering::Relaxed) > 0);
    }
}

fn is_commit(head: &str) -> bool {
    head.starts_with("put ") && head.contains("/version-")
}

/// Gives `fate` to the first try of each request that `chosen` picks.
fn once_each(fate: Fate, chosen: fn(&str) -> bool) -> impl FnMut(&str) -> Fate {
    let mut seen = HashSet::new();
    move |head| {
        let names = head.lines().filter(|line| line.contains(" http/") || line.contains("range: "));
        if chosen(head) && seen.insert(names.collect::<String>()) { fate } else { Fate::Pass }
    }
}

fn four_seconds_of_slow_down(server: u16) {
    let mut first = None;
    let decide = move |_: &str| {
        let since = first.get_or_insert_with(Instant::now).elapsed();
        if since < Duration::from_secs(4) { SLOW_DOWN } else { Fate::Pass }
    };
    Trial::new(server, decide).round_trip();
}

fn every_request_is_refused_once(server: u16) {
    Trial::new(server, once_each(SLOW_DOWN, |_| true)).round_trip();
}

fn every_request_is_reset_once(server: u16) {
    Trial::new(server, once_each(Fate::Reset, |_| true)).round_trip();
}

fn every_answer_is_lost_once(server: u16) {
    Trial::new(server, once_each(Fate::LoseAnswer, |_| true)).round_trip();
}

fn every_answer_is_cut_once(server: u16) {
    Trial::new(server, once_each(Fate::CutAnswer, |_| true)).round_trip();
}

fn a_commits_answer_is_lost(server: u16) {
    Trial::new(server, once_each(Fate::LoseAnswer, is_commit)).round_trip();
}

fn a_commits_answer_comes_too_late(server: u16) {
    let late = once_each(Fate::Delay(Duration::from_secs(9)), is_commit);
    Trial::new(server, late).timeout("8s").site.run("backup db URL");
}

fn a_commit_meets_a_conflict(server: u16) {
    Trial::new(server, once_each(CONFLICT, is_commit)).round_trip();
}

fn a_lasting_conflict_is_named(server: u16) {
    let trial = Trial::new(server, |head| if is_commit(head) { CONFLICT } else { Fate::Pass });
    trial.timeout("4s").site.assert_refused("backup db URL", "ConditionalRequestConflict");
}

fn a_failed_read_back_is_named(server: u16) {
    let mut commits = once_each(Fate::LoseAnswer, is_commit);
    let trial = Trial::new(server, move |head| {
        let is_read_back = head.starts_with("get /bucket/") && head.contains("/version-");
        if is_read_back { Fate::Refuse(403, "AccessDenied") } else { commits(head) }
    });
    trial.site.assert_refused("backup db URL", "access was denied");
}

/// As AWS answers a second request to complete an upload, once it has forgotten the first.
fn a_finished_upload_is_unknown(server: u16) {
    let mut fates = [Fate::LoseAnswer].into_iter();
    let decide = move |head: &str| {
        if head.starts_with("post ") && head.contains("uploadid=") {
            return fates.next().unwrap_or(Fate::Refuse(404, "NoSuchUpload"));
        }
        Fate::Pass
    };
    Trial::new(server, decide).round_trip();
}

fn object_lock_needs_a_checksum(server: u16) {
    let mut trial = Trial::new(server, |head| {
        if head.starts_with("put ") && !head.contains("x-amz-checksum-") {
            return Fate::Refuse(400, "A checksum is required with Object Lock parameters");
        }
        Fate::Pass
    });
    trial.site.assert_refused("backup db URL", "AWS_CHECKSUM_ALGORITHM=SHA256");
    trial.site.env.push(("AWS_CHECKSUM_ALGORITHM", "SHA256".into()));
    trial.round_trip();
}

/// The trials share one server, and mostly wait, so they run side by side.
#[test]
#[ignore = "needs SeaweedFS: set WEED to the path of `weed`"]
fn bad_weather_before_seaweedfs() {
    macro_rules! named {
        ($($trial:ident),*) => { vec![$((stringify!($trial), $trial as fn(u16))),*] };
    }
    let trials = named![
        four_seconds_of_slow_down,
        every_request_is_refused_once,
        every_request_is_reset_once,
        every_answer_is_lost_once,
        every_answer_is_cut_once,
        a_commits_answer_is_lost,
        a_commit_meets_a_conflict,
        a_failed_read_back_is_named,
        a_finished_upload_is_unknown,
        object_lock_needs_a_checksum
    ];
    // These have short time limits, so they wait until the server is idle.
    let hasty = named![a_commits_answer_comes_too_late, a_lasting_conflict_is_named];
    let (seaweed, mut failed) = (Seaweed::new(), Vec::new());
    let port = seaweed.port();
    for group in [trials, hasty] {
        let start = |(name, trial): (&'static str, fn(u16))| {
            (name, thread::Builder::new().name(name.into()).spawn(move || trial(port)).unwrap())
        };
        for (name, thread) in group.into_iter().map(start).collect::<Vec<_>>() {
            if thread.join().is_err() {
                failed.push(name);
            }
        }
    }
    assert!(failed.is_empty(), "{failed:?}");
}
