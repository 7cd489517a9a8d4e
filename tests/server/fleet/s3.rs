//! The fleet against a real S3 server.

use std::fs;
use std::process::Stdio;
use std::sync::{Arc, Barrier};

use everbloom::{BackupOptions, Error, FilterConfig, Location, Store};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use rustix::process::Signal;

use super::seaweed::Seaweed;
use super::*;
use crate::support::Process;

#[test]
#[ignore = "needs SeaweedFS: set WEED to the path of `weed`"]
fn a_fleet_runs_on_seaweedfs() {
    let mut seaweed = Seaweed::new();
    let mut site = Site::s3(seaweed.port(), "s3://bucket/fleet/seen");
    // An outage is reported once requests have been repeated for one and a half times this.
    site.env.push(("AWS_TIMEOUT", "10s".into()));
    let (publisher, mut followers) = grow_compact_and_roll_back(&site);

    // The server is told to stop just as the publisher has a large version to send.
    add_large_filter(&publisher, "large");
    site.run("snapshot create db large");
    seaweed.stop();
    ones(&publisher, "BF.MADD", 6000..7000);
    for server in followers.iter().chain([&publisher]) {
        wait_until("the outage showing", || info(server, "remote_error").is_some());
    }
    site.assert_refused("restore URL copy", "gave no answer");
    followers[0].stop(Signal::KILL);
    followers[0] = site.serve("a", "--follow");
    assert_followed(&followers, 1, 6000);
    seaweed.start();
    assert_followed(&followers, publish(&publisher, 0..1), 7000);
    drop((publisher, followers));

    kills_leave_no_broken_version(&seaweed);
    of_two_publishers_one_is_refused(&seaweed);
    a_listing_goes_past_its_first_page(&seaweed);
    mistakes_are_named(&seaweed);
}

/// About 100 MB of pages, all of them touched.
fn add_large_filter(server: &Served, name: &str) {
    let keys: Vec<_> = (0..100_000).map(|key| key.to_string()).collect();
    let command =
        format!("BF.INSERT {name} CAPACITY 50000000 ERROR 0.001 ITEMS {}", keys.join(" "));
    assert!(server.client().call(&command).starts_with("[:1"));
}

fn kills_leave_no_broken_version(seaweed: &Seaweed) {
    let site = Site::s3(seaweed.port(), "s3://bucket/kills");
    site.run("create db f --capacity 1000 --fp-rate 1e-9");
    let mut publisher = site.serve("db", "--publish");
    let published = publish(&publisher, 0..1000);
    let mut follower = site.serve("a", "--follow");
    follower.stop(Signal::KILL);

    // Killed once it has read a third of a new page file, so that parts have gone.
    add_large_filter(&publisher, "large");
    publisher.stop(Signal::KILL);
    site.run("snapshot create db stored");
    let publisher = site.serve("db", "--publish");
    wait_until("a third of the upload", || bytes_read(&publisher) > 30 << 20);
    assert_eq!(version(&publisher), 0, "the upload was over too soon");
    drop(publisher);
    site.run("restore URL copy");
    assert_followed(&[site.serve("copy", "--follow")], published, 1000);

    let published = {
        let publisher = site.serve("db", "--publish");
        wait_until("the upload", || version(&publisher) > 0);
        publish(&publisher, 1000..2000)
    };
    // Killed with a download half written.
    let line = format!("serve a --listen {ANY_PORT} --follow URL");
    let follower = Process(site.command(&line).stderr(Stdio::null()).spawn().unwrap());
    let is_downloading = || {
        let mut files = fs::read_dir(site.dir.path().join("a")).unwrap().flatten();
        files.any(|file| {
            file.path().to_str().unwrap().ends_with(".pages.tmp")
                && file.metadata().is_ok_and(|file| file.len() > 10 << 20)
        })
    };
    wait_until("a download", is_downloading);
    drop(follower);
    assert!(is_downloading(), "the download was over too soon");
    site.run("check a f --key 999");

    let followers = [site.serve("a", "--follow")];
    assert_followed(&followers, published, 2000);
    site.run("check a large --key 99999");
    site.run("verify a");
}

fn bytes_read(server: &Served) -> u64 {
    let io = fs::read_to_string(format!("/proc/{}/io", server.pid())).unwrap();
    io.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
}

/// Both have listed the empty prefix before either commits, so only the put's condition decides.
fn of_two_publishers_one_is_refused(seaweed: &Seaweed) {
    let (site, barrier) = (Site::s3(seaweed.port(), "s3://bucket/race"), Arc::new(Barrier::new(2)));
    let back_up = |name: &str| {
        let store = Store::open(site.dir.path().join(name)).unwrap();
        store.filter(name, FilterConfig::default()).unwrap().insert("key").unwrap();
        let settings =
            site.env.iter().cloned().chain([("AWS_ENDPOINT_URL_S3", site.env[0].1.clone())]);
        let to = settings.fold(Location::from(&site.url), |to, (name, v)| to.s3_setting(name, v));
        let barrier = barrier.clone();
        store.backup(to, &BackupOptions::new().on_progress(move |_, _| _ = barrier.wait()))
    };
    let outcomes = std::thread::scope(|scope| {
        ["x", "y"].map(|name| scope.spawn(move || back_up(name))).map(|it| it.join().unwrap())
    });
    let winner = match outcomes {
        [Ok(_), Err(Error::Busy(_))] => "x",
        [Err(Error::Busy(_)), Ok(_)] => "y",
        both => panic!("{both:?}"),
    };
    site.run("restore URL copy");
    site.run(&format!("check copy {winner} --key key"));
}

/// S3 lists 1,000 names a page, and deletes as many a request.
fn a_listing_goes_past_its_first_page(seaweed: &Seaweed) {
    let site = Site::s3(seaweed.port(), "s3://bucket/pages");
    site.run("add db f --key k");
    site.run("backup db URL");
    let client = seaweed.client();
    let leftovers = stream::iter(0..1100).map(async |id| {
        client.put(&format!("pages/000000000001-{id:024}.frames").into(), "x".into()).await
    });
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(leftovers.buffer_unordered(8).try_collect::<Vec<_>>()).unwrap();

    let report =
        |line| serde_json::from_slice::<serde_json::Value>(&site.run(line).stdout).unwrap();
    let second = report("backup db URL --keep 0s --json");
    assert!(second["version"] == 2 && second["pruned_bytes"].as_u64() > Some(1100), "{second}");
    let third = report("backup db URL --keep 0s --json");
    assert!(third["pruned_bytes"].as_u64() < Some(1000), "{third}");

    runtime.block_on(client.put(&"pages/version-000000000003".into(), "".into())).unwrap();
    site.assert_refused("restore URL copy", "the backup is damaged");
}

fn mistakes_are_named(seaweed: &Seaweed) {
    let mut site = Site::s3(seaweed.port(), "s3://bucket/mistakes");
    site.run("add db f --key k");
    site.assert_refused("backup db s3://missing/seen", "the bucket does not exist");
    site.assert_refused("backup db s3://bucket", "no part of a backup");
    site.assert_refused("restore URL copy", "no backup at s3://bucket/mistakes");
    site.env.push(("AWS_SECRET_ACCESS_KEY", "wrong-dummy".into()));
    site.assert_refused("backup db URL", "the credentials were refused");
}
