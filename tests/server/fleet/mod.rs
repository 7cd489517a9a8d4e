//! One `serve --publish` and three `serve --follow`, through a directory and through S3.

mod alerts;
mod health;
mod monitoring;
#[cfg(feature = "s3")]
mod proxy;
#[cfg(feature = "s3")]
mod refusals;
#[cfg(feature = "s3")]
mod s3;
#[cfg(feature = "s3")]
mod seaweed;
#[cfg(feature = "s3")]
mod weather;

use std::ops::Range;
use std::process::{Command, Output};
use std::time::Duration;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::{ANY_PORT, Served, refusal, wait_until};

/// A scratch directory, and a backup that its commands know as `URL`.
struct Site {
    dir: TempDir,
    url: String,
    /// The commands' whole environment, so that they can reach nothing else.
    env: Vec<(&'static str, String)>,
}

impl Site {
    fn local() -> Self {
        Self { dir: TempDir::new().unwrap(), url: "published".into(), env: Vec::new() }
    }

    #[cfg(feature = "s3")]
    fn s3(port: u16, url: &str) -> Self {
        let env = vec![
            ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}")),
            ("AWS_ACCESS_KEY_ID", "dummy-id".into()),
            ("AWS_SECRET_ACCESS_KEY", "dummy-secret".into()),
        ];
        Self { url: url.into(), env, ..Self::local() }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_everbloom"));
        command.args(line.split(' ').map(|word| if word == "URL" { &self.url } else { word }));
        command.current_dir(self.dir.path()).env_clear().envs(self.env.clone());
        command
    }

    #[track_caller]
    fn run(&self, line: &str) -> Output {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        output
    }

    #[track_caller]
    fn assert_refused(&self, line: &str, cause: &str) {
        let said = refusal(&mut self.command(line));
        assert!(said.contains(cause), "{line}: {said}");
    }

    fn serve(&self, store: &str, role: &str) -> Served {
        let line = format!("serve {store} --listen {ANY_PORT} {role} URL --every 50ms");
        Served::start(&mut self.command(&line))
    }
}

/// How many of the keys get the answer 1.
fn ones(server: &Served, command: &str, keys: Range<u64>) -> u64 {
    let keys: Vec<_> = keys.map(|key| key.to_string()).collect();
    let reply = server.client().call(&format!("{command} f {}", keys.join(" ")));
    assert!(reply.starts_with('['), "{reply}");
    reply.matches(":1").count() as u64
}

fn info(server: &Served, field: &str) -> Option<String> {
    let info = server.client().call("INFO replication");
    Some(info.split_once(&format!("{field}:"))?.1.split_once("\\r")?.0.to_owned())
}

fn version(server: &Served) -> u64 {
    info(server, "remote_version").unwrap().parse().unwrap()
}

/// Adds keys in one batch, and waits for a version that has them: a later one than was, or could
/// have been, under way when they were acknowledged. Each takes one more key to bring about.
fn publish(publisher: &Served, keys: Range<u64>) -> u64 {
    let end = keys.end;
    ones(publisher, "BF.MADD", keys);
    let needed = version(publisher) + 2;
    wait_until("a new version", || {
        publisher.client().call(&format!("BF.ADD nudges {end}-{}", version(publisher)));
        version(publisher) >= needed
    });
    needed
}

/// Each follower, as soon as it reports the version, has the keys below `count` and no others.
#[track_caller]
fn assert_followed(followers: &[Served], published: u64, count: u64) {
    for follower in followers {
        wait_until("a follower at the version", || version(follower) >= published);
        assert_eq!(ones(follower, "BF.MEXISTS", 0..count), count);
        assert_eq!(ones(follower, "BF.MEXISTS", count..count + 30_000), 0);
    }
}

/// Gives the publisher and the followers, which have the keys below 6,000.
fn grow_compact_and_roll_back(site: &Site) -> (Served, [Served; 3]) {
    site.run("create db f --capacity 1000 --fp-rate 1e-9 --keep-digests");
    let mut publisher = site.serve("db", "--publish");
    let published = publish(&publisher, 0..500);
    let followers = ["a", "b", "c"].map(|name| site.serve(name, "--follow"));
    assert_followed(&followers, published, 500);
    assert!(followers[0].client().call("BF.ADD f key").starts_with("-READONLY"));
    assert_eq!(info(&followers[0], "role").unwrap(), "slave");
    assert!(info(&followers[0], "remote_age_seconds").is_some());

    assert_followed(&followers, publish(&publisher, 500..5000), 5000);
    site.run("snapshot create db small");
    assert_followed(&followers, publish(&publisher, 5000..20_000), 20_000);
    let size = |server: &Served| server.client().call("BF.INFO f SIZE");
    let before = size(&followers[1]);
    site.run("compact db f --fp-rate 1e-12");
    assert_followed(&followers, publish(&publisher, 0..1), 20_000);
    assert_ne!(size(&followers[1]), before);
    assert_eq!(followers[1].client().call("BF.INFO f FILTERS"), "[:1]");

    assert!(publisher.stop(Signal::TERM).success());
    site.run("snapshot rollback db small --yes");
    let publisher = site.serve("db", "--publish");
    wait_until("the first version after a restart", || version(&publisher) > 0);
    assert_followed(&followers, version(&publisher), 5000);
    assert_followed(&followers, publish(&publisher, 5000..6000), 6000);

    let second = format!("serve other --listen {ANY_PORT} --publish URL");
    site.assert_refused(&second, "another store");
    (publisher, followers)
}

#[test]
fn followers_go_through_growth_compaction_and_rollback() {
    grow_compact_and_roll_back(&Site::local());
}

#[test]
fn a_publisher_that_is_told_to_stop_publishes_its_last_writes() {
    let site = Site::local();
    let line = format!("serve db --listen {ANY_PORT} --publish URL --every 1h");
    let mut publisher = Served::start(&mut site.command(&line));
    wait_until("the first version", || version(&publisher) == 1);
    publisher.client().call("BF.ADD f last");
    assert!(publisher.stop(Signal::TERM).success());
    site.run("restore URL copy");
    site.run("check copy f --key last");
}

#[test]
fn slips_are_refused() {
    let site = Site::local();
    site.run("add db f --key k");
    for (options, cause) in [
        ("copy --follow URL", "no backup at published"),
        ("db --follow URL", "has been written to"),
        ("db --publish URL --follow URL", "cannot be used with"),
        ("db --every 1s", "--publish"),
        ("db --publish URL --every 0s", "at least 10ms"),
    ] {
        site.assert_refused(&format!("serve --listen {ANY_PORT} {options}"), cause);
    }
}
