//! Starting, stopping and being killed.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{env, fs, thread};

use everbloom::Store;
use rustix::process::Signal;

use crate::support::{ANY_PORT, Client, Metrics, Served, encode, refusal, serve, wait_until};

/// Writes in one of three styles until the connection ends, and returns the acknowledged keys.
fn write_until_cut_off(
    mut client: Client,
    name: &str,
    style: usize,
    total: &AtomicUsize,
) -> Vec<String> {
    let mut acknowledged = Vec::new();
    loop {
        let count = [1, 50, 10][style];
        let keys: Vec<_> =
            (0..count).map(|n| format!("{name}-{}", acknowledged.len() + n)).collect();
        let commands = match style {
            1 => vec![format!("BF.MADD f {}", keys.join(" "))],
            _ => keys.iter().map(|key| format!("BF.ADD f {key}")).collect(),
        };
        let _ = client.send(commands.iter().flat_map(|c| encode(c.split(' '))).collect::<Vec<_>>());
        for keys in keys.chunks(count / commands.len()) {
            let Ok(reply) = client.reply() else { return acknowledged };
            assert!(!reply.contains('-'), "{reply}");
            acknowledged.extend_from_slice(keys);
            total.fetch_add(keys.len(), Ordering::Relaxed);
        }
    }
}

/// Sends `signal` once 50 clients have written `keys`. Returns the exit code and the acknowledged keys.
fn signal_under_load(
    store: &Path,
    round: usize,
    keys: usize,
    signal: Signal,
) -> (Option<i32>, Vec<String>) {
    let mut served = Served::start(&mut serve(store, ANY_PORT));
    // So strict a rate that a lost key cannot pass as a false positive.
    served.client().call("BF.RESERVE f 1e-9 100");
    let total = &AtomicUsize::new(0);
    thread::scope(|scope| {
        let clients: Vec<_> = (0..50).map(|_| served.client()).collect();
        let writers: Vec<_> = (clients.into_iter().enumerate())
            .map(|(n, client)| {
                scope.spawn(move || {
                    write_until_cut_off(client, &format!("{round}-{n}"), n % 3, total)
                })
            })
            .collect();
        while total.load(Ordering::Relaxed) < keys && !writers[0].is_finished() {
            thread::sleep(Duration::from_millis(1));
        }
        let code = served.stop(signal).code();
        (code, writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect())
    })
}

#[test]
fn sigkill_under_50_writers_loses_no_acknowledged_key() {
    let rounds = env::var("EVERBLOOM_KILL_ROUNDS").map_or(5, |rounds| rounds.parse().unwrap());
    let dir = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(8);
    let mut acknowledged = Vec::new();
    for round in 0..rounds {
        let wanted = random.usize(1_000..30_000);
        let (_, keys) = signal_under_load(dir.path(), round, wanted, Signal::KILL);
        assert!(keys.len() >= wanted);
        acknowledged.extend(keys);
        let filter = Store::open_read_only(dir.path()).unwrap().open_filter("f").unwrap();
        assert!(!filter.contains_many(&acknowledged).unwrap().contains(&false), "round {round}");
    }
    println!("{} acknowledged keys survived {rounds} kills", acknowledged.len());
}

#[test]
fn sigterm_answers_every_write_that_it_made_and_closes_the_store() {
    let dir = tempfile::tempdir().unwrap();
    let (code, acknowledged) = signal_under_load(dir.path(), 0, 10_000, Signal::TERM);
    assert_eq!(code, Some(0));
    let filter = Store::open_existing(dir.path()).unwrap().open_filter("f").unwrap();
    assert!(!filter.contains_many(&acknowledged).unwrap().contains(&false));
    assert_eq!(filter.stats().count, acknowledged.len() as u64);
}

/// A file size limit of one block stands in for a full disk.
#[test]
#[cfg(target_os = "linux")]
fn writes_fail_on_a_full_disk_and_resume_by_themselves() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let dir = tempfile::tempdir().unwrap();
    let (mut server, metrics) = (serve(dir.path(), ANY_PORT), Metrics::new());
    server.args(["--metrics", &metrics.address]);
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "trap '' XFSZ; exec \"$@\"", "sh"]).env_remove("EVERBLOOM_PASSWORD");
    let served = Served::start(shell.arg(server.get_program()).args(server.get_args()));
    let mut client = served.client();
    assert_eq!(client.call("BF.ADD f before"), ":1");
    client
        .call(&format!("BF.MADD filler{}", (0..1000).map(|n| format!(" {n}")).collect::<String>()));
    let shows_everywhere = |writable: bool| {
        let info = served.client().call("INFO persistence");
        assert_eq!(info.contains("writable:1") && !info.contains("error:"), writable, "{info}");
        wait_until("the metric", || metrics.value("everbloom_writable") == Some(writable.into()));
        let inspected = || Store::inspect(dir.path()).unwrap().writer_error;
        wait_until("inspect", || inspected().is_none() == writable);
    };

    let usual = getrlimit(Resource::Fsize);
    prlimit(Some(served.pid()), Resource::Fsize, Rlimit { current: Some(4096), ..usual }).unwrap();
    client.send("MULTI\nBF.ADD f during\nEXEC\n").unwrap();
    let replies = [(); 3].map(|()| client.reply().unwrap());
    assert!(replies[1] == "+QUEUED" && replies[2].starts_with("-ERR cannot write"), "{replies:?}");
    assert!(client.call("BF.ADD f during").starts_with("-ERR writes have stopped"));
    assert_eq!(client.call("BF.EXISTS f before"), ":1");
    shows_everywhere(false);

    prlimit(Some(served.pid()), Resource::Fsize, usual).unwrap();
    let resumed = (0..600).any(|_| {
        thread::sleep(Duration::from_millis(100));
        client.call("BF.MADD f before after") == "[:0, :1]"
    });
    assert!(resumed);
    shows_everywhere(true);
}

#[test]
fn a_unix_socket_is_taken_over_only_from_a_dead_server() {
    let dir = tempfile::tempdir().unwrap();
    let (store, socket) = (dir.path().join("store"), dir.path().join("socket"));
    let start = || serve(&store, socket.to_str().unwrap());
    let add = || {
        let mut stream = UnixStream::connect(&socket).unwrap();
        stream.write_all(b"BF.ADD f a\nQUIT\n").unwrap();
        io::read_to_string(stream).unwrap()
    };
    let mut first = Served::start(&mut start());
    assert!(refusal(&mut start()).contains("cannot listen on"));
    assert_eq!(add(), ":1\r\n+OK\r\n");
    first.stop(Signal::KILL);

    let mut second = Served::start(&mut start());
    assert_eq!(add(), ":0\r\n+OK\r\n");
    assert!(second.stop(Signal::INT).success());
    assert!(!socket.exists());

    fs::write(&socket, "notes").unwrap();
    assert!(refusal(&mut start()).contains("cannot listen on"));
    assert_eq!(fs::read_to_string(&socket).unwrap(), "notes");
}

#[test]
fn prometheus_reads_the_figures_of_server_and_store() {
    let (dir, metrics) = (tempfile::tempdir().unwrap(), Metrics::new());
    let served = Served::start(serve(dir.path(), ANY_PORT).args(["--metrics", &metrics.address]));
    let mut client = served.client();
    client.call("BF.MADD f a b c");
    client.call("PING");
    Store::options().create_snapshot(dir.path(), "for a checkpoint").unwrap();
    assert_eq!(metrics.value("everbloom_server_commands_total"), Some(2.0));
    assert_eq!(metrics.value("everbloom_server_connections"), Some(1.0));
    for name in ["everbloom_sync_seconds", "everbloom_checkpoint_seconds"] {
        assert!(metrics.value(&format!("{name}_bucket")).is_some(), "{}", metrics.page());
        assert!(metrics.value(&format!("{name}_count")) >= Some(1.0));
    }
}
