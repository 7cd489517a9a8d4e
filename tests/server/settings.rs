//! What `serve`'s options and variables do.

use std::time::Duration;

use everbloom::{FilterStats, Store};
use rustix::process::Signal;

use crate::support::{ANY_PORT, Served, refusal, serve};

const HOUR: Option<Duration> = Some(Duration::from_secs(3600));

fn stats(dir: &tempfile::TempDir, name: &str) -> FilterStats {
    Store::open_read_only(dir.path()).unwrap().open_filter(name).unwrap().stats()
}

#[test]
fn a_key_form_comes_from_the_client_or_the_server() {
    let dir = tempfile::tempdir().unwrap();
    let served = Served::start(serve(dir.path(), ANY_PORT).arg("--lowercase"));
    let mut client = served.client();
    assert_eq!(client.call("BF.MADD names Aster ASTER"), "[:1, :0]");
    assert_eq!(client.call("BF.EXISTS names aSTER"), ":1");
    assert_eq!(client.call("BF.INSERT sums HEX TRIM KEEPDIGESTS ITEMS 6869 hi"), "[:1, :0]");
    assert_eq!(client.call("BF.DEL sums 6869"), "[:1]");
    assert_eq!(client.call("BF.MEXISTS sums hi"), "[:0]");
    let made = stats(&dir, "sums");
    assert!(made.hex && made.trim);
}

#[test]
fn new_filters_take_the_servers_settings_where_the_client_gives_none() {
    let dir = tempfile::tempdir().unwrap();
    let options = ["--window", "1h", "--fp-rate", "1e-6", "--capacity", "5000"];
    let served = Served::start(serve(dir.path(), ANY_PORT).args(options));
    let mut client = served.client();
    client.call("BF.RESERVE again 0.1 10 WINDOW 5");
    assert_eq!(client.call("DEL again"), ":1");
    for (command, window, fp_rate, capacity) in [
        ("BF.ADD again a", HOUR, 1e-6, 5000),
        ("BF.MADD many a", HOUR, 1e-6, 5000),
        ("BF.INSERT rate ERROR 0.1 ITEMS a", HOUR, 0.1, 5000),
        ("BF.RESERVE reserved 0.1 10", HOUR, 0.1, 10),
        ("BF.INSERT short WINDOW 90 ITEMS a", Some(Duration::from_secs(90)), 1e-6, 5000),
        ("BF.INSERT kept KEEPDIGESTS ITEMS a", None, 1e-6, 5000),
        ("BF.RESERVE fixed 0.1 10 NONSCALING", None, 0.1, 10),
    ] {
        let reply = client.call(command);
        assert!(!reply.contains('-'), "{command}: {reply}");
        let made = stats(&dir, command.split(' ').nth(1).unwrap());
        let made = (made.window, made.fp_rate, made.initial_capacity);
        assert_eq!(made, (window, fp_rate, capacity), "{command}");
    }
    assert_eq!(client.call("CONFIG GET bf-initial-size"), r#"["bf-initial-size", "5000"]"#);
}

#[test]
fn a_clients_size_wins_over_the_servers_bits() {
    let dir = tempfile::tempdir().unwrap();
    let served = Served::start(serve(dir.path(), ANY_PORT).args(["--bits", "4096"]));
    served.client().call("BF.ADD implied a");
    served.client().call("BF.RESERVE reserved 0.001 100000");
    assert_eq!(stats(&dir, "implied").layers[0].bits, 4096);
    assert!(stats(&dir, "reserved").layers[0].bits > 1_000_000);
}

#[test]
fn each_option_is_a_variable_too() {
    let dir = tempfile::tempdir().unwrap();
    let variables = [
        ("EVERBLOOM_MAX_CAPACITY", "1k"),
        ("EVERBLOOM_KEEP_DIGESTS", "1"),
        ("EVERBLOOM_FIXED", "false"),
        ("EVERBLOOM_FP_RATE", "0.5"),
        ("EVERBLOOM_METRICS", ""),
    ];
    let served = Served::start(serve(dir.path(), ANY_PORT).envs(variables).arg("--fp-rate=0.25"));
    assert!(served.client().call("BF.RESERVE f 0.1 1001").contains("[1, 1000]"));
    served.client().call("BF.ADD f a");
    let made = stats(&dir, "f");
    assert_eq!((made.keep_digests, made.fixed, made.fp_rate), (true, false, 0.25));
}

#[test]
fn settings_that_cannot_work_are_refused_and_create_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let store = dir.path().join("store");
    let refused = |options: &str| refusal(serve(&store, ANY_PORT).args(options.split(' ')));
    assert!(refused("--window 1h --fixed").contains("a filter with a window cannot be fixed"));
    assert!(refused("--fp-rate 2").contains("the false-positive rate must be"));
    assert!(refused("--follow backup --sync-every 1s").contains("cannot be used with"));
    assert!(!store.exists());
}

#[test]
fn with_sync_every_a_reply_comes_before_the_sync_and_sigterm_loses_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let mut served = Served::start(serve(dir.path(), ANY_PORT).args(["--sync-every", "1h"]));
    assert_eq!(served.client().call("BF.ADD f a"), ":1");
    assert!(Store::open_read_only(dir.path()).unwrap().filter_names().is_empty());
    assert!(served.stop(Signal::TERM).success());
    assert_eq!(stats(&dir, "f").count, 1);
}

#[test]
#[cfg(target_os = "linux")]
fn keepalive_starts_after_five_minutes() {
    let served = Served::new(&[]);
    let mut client = served.client();
    client.call("PING");
    let local = format!(":{:04X}", served.port().parse::<u16>().unwrap());
    // Of an established socket with timer 2, keepalive, the hundredths of a second that are left.
    let left = |line: &str| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let is_ours = columns[1].ends_with(&local) && columns[3] == "01";
        u64::from_str_radix(columns[5].strip_prefix("02:").filter(|_| is_ours)?, 16).ok()
    };
    let left = (0..500).find_map(|_| {
        std::thread::sleep(Duration::from_millis(10));
        std::fs::read_to_string("/proc/net/tcp").unwrap().lines().find_map(left)
    });
    assert!((20_000..=30_000).contains(&left.unwrap()), "{left:?}");
}
