//! No other write comes between the commands of a transaction that writes.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use everbloom::{AsyncStore, FilterConfig};

use crate::embedded::converse;
use crate::support::{Client, Served, wait_until};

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
