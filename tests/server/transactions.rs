//! No other write comes between the commands of a transaction that writes.

use std::collections::BTreeSet;
use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use everbloom::{AsyncStore, FilterConfig};

use crate::embedded::converse;
use crate::support::{ANY_PORT, Client, Process, Served, serve, wait_until};

/// Counts the keys of `theirs` at both ends of a long transaction on another filter, so that no
/// filter's own lock can keep the counts alike. It goes on until many writes have come in.
fn assert_isolated(client: &mut Client) {
    let (mut counts, mut round) = (BTreeSet::new(), 0);
    wait_until("the other writer's keys", || {
        round += 1;
        let adds: String = (0..1000).map(|key| format!("BF.ADD ours {round}-{key}\n")).collect();
        client.send(format!("MULTI\nBF.CARD theirs\n{adds}BF.CARD theirs\nEXEC\n")).unwrap();
        let exec = (0..1004).map(|_| client.reply().unwrap()).last().unwrap();
        let replies: Vec<_> = exec.trim_matches(['[', ']']).split(", ").collect();
        assert_eq!((replies.len(), replies[0]), (1002, replies[1001]));
        counts.insert(replies[0].to_owned());
        counts.len() == 30
    });
}

#[test]
fn from_other_clients() {
    let served = Served::new(&["--fp-rate", "1e-9"]);
    thread::scope(|scope| {
        let checker = scope.spawn(|| assert_isolated(&mut served.client()));
        let mut other = served.client();
        for key in (0..).take_while(|_| !checker.is_finished()) {
            other.call(&format!("BF.ADD theirs {key}"));
        }
    });
}

#[tokio::test]
async fn from_the_async_writes_of_the_program_that_serves() {
    let dir = tempfile::tempdir().unwrap();
    let store = AsyncStore::open(dir.path()).await.unwrap();
    let theirs = store.filter("theirs", FilterConfig::new(1000, 1e-9)).await.unwrap();
    let done = AtomicBool::new(false);
    let checking = async {
        converse(&store, assert_isolated).await;
        done.store(true, Relaxed);
    };
    let writing = async {
        for key in (0..).take_while(|_| !done.load(Relaxed)) {
            theirs.insert(key.to_string()).await.unwrap();
        }
    };
    tokio::join!(checking, writing);
}

#[test]
fn from_a_command_beside_the_server() {
    let dir = tempfile::tempdir().unwrap();
    let served = Served::start(&mut serve(dir.path(), ANY_PORT));
    let mut add = Command::new(env!("CARGO_BIN_EXE_everbloom"));
    add.arg("add").arg(dir.path()).arg("theirs").stdin(Stdio::piped());
    let mut add = Process(add.spawn().unwrap());
    let mut keys = BufWriter::new(add.0.stdin.take().unwrap());
    thread::scope(|scope| {
        let checker = scope.spawn(|| assert_isolated(&mut served.client()));
        for key in (0u64..).take_while(|_| !checker.is_finished()) {
            writeln!(keys, "{key:0100}").unwrap();
        }
    });
}
