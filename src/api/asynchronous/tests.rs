//! What only a disk under the test's control can show: which thread waits, and for how many syncs.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use super::AsyncStore;
use crate::storage::disk::simulated::{Action, Fault, Operation, SimulatedDisk};
use crate::{CompactOptions, Error, FilterConfig, Store};

pub fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// With no background threads, every disk operation is the doing of a call.
pub async fn open(disk: &SimulatedDisk) -> AsyncStore {
    let mut options = Store::options();
    (options.env.disk, options.env.threads) = (Arc::new(disk.start_process()), false);
    AsyncStore::open_with(|| options.open("/store")).await.unwrap()
}

/// How many of the disk operations during `work` are `counted`.
pub fn count(
    disk: &SimulatedDisk,
    counted: impl Fn(Operation) -> bool + Send + 'static,
    work: impl FnOnce(),
) -> usize {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    disk.with_hook(move |operation| _ = counter.fetch_add(counted(operation).into(), SeqCst), work);
    count.load(SeqCst)
}

/// Keeps the commit thread busy until the sender is dropped.
async fn hold_committer(store: &AsyncStore) -> std::sync::mpsc::Sender<()> {
    let (release, released) = std::sync::mpsc::channel();
    let (hold, held) = tokio::sync::oneshot::channel();
    let store = store.clone();
    let wait = move || Ok(((hold.send(()), released.recv()), None));
    tokio::spawn(async move { store.write(wait).await });
    held.await.unwrap();
    release
}

#[test]
fn the_runtimes_thread_never_touches_the_disk() {
    let (disk, here) = (SimulatedDisk::new(1), thread::current().id());
    let work = async {
        let store = open(&disk).await;
        let config = FilterConfig::new(1_000_000, 1e-6).keep_digests(true);
        let filter = store.filter("f", config).await.unwrap();
        filter.insert_many(["a", "b"]).await.unwrap();
        store.create_snapshot("s").await.unwrap();
        store.close().await.unwrap();

        let store = open(&disk).await;
        let filter = store.open_filter("f").await.unwrap();
        assert_eq!(filter.as_sync().try_contains(b"a").unwrap(), None, "it is on disk");
        assert!(filter.contains("a").await.unwrap());
        assert_eq!(filter.contains_many(["b", "c"]).await.unwrap(), [true, false]);
        assert!(filter.remove("b").await.unwrap());
        filter.measure().await.unwrap();
        drop(store.replace_filter("f", FilterConfig::default()).await.unwrap());
        store.compact(&CompactOptions::new()).await.unwrap();
        store.stats().await.unwrap();
        drop(store.at_snapshot("s").await.unwrap());
        // Dropping the last handles leaves this to be checkpointed.
        filter.insert("c").await.unwrap();
    };
    assert_eq!(
        count(&disk, move |_| thread::current().id() == here, || runtime().block_on(work)),
        0
    );
}

#[test]
fn queued_inserts_share_one_sync_and_outlast_a_power_cut() {
    let (disk, runtime) = (SimulatedDisk::new(2), runtime());
    let store = runtime.block_on(open(&disk));
    let filter = runtime.block_on(store.filter("f", FilterConfig::new(1000, 1e-9))).unwrap();
    let work = async {
        let release = hold_committer(&store).await;
        let inserts = (0..64u8).map(|key| (key, filter.clone()));
        let inserts =
            inserts.map(|(key, filter)| async move { filter.insert([key]).await.unwrap() });
        let inserts: JoinSet<_> = inserts.collect();
        // Tasks start in order, so this one runs after all have queued their key.
        tokio::spawn(async { drop(release) });
        assert_eq!(inserts.join_all().await, [true; 64]);
    };
    assert_eq!(count(&disk, |op| op.action == Action::SyncFile, || runtime.block_on(work)), 1);

    disk.cut_power();
    let filter = runtime.block_on(open(&disk)).as_sync().open_filter("f").unwrap();
    assert_eq!(filter.contains_many((0..64u8).map(|key| [key])).unwrap(), [true; 64]);
}

#[tokio::test]
async fn a_full_queue_holds_writers_back() {
    let store = open(&SimulatedDisk::new(3)).await;
    let filter = store.filter("f", FilterConfig::new(10_000, 1e-9)).await.unwrap();
    let release = hold_committer(&store).await;
    for key in 0..2000u32 {
        let mut insert = Box::pin(tokio::task::unconstrained(filter.insert(key.to_le_bytes())));
        assert!(poll_fn(|context| Poll::Ready(insert.as_mut().poll(context))).await.is_pending());
    }
    drop(release);
    store.flush().await.unwrap();
    assert_eq!(filter.stats().count, 1024);
}

#[tokio::test]
async fn a_failed_write_is_an_error_until_the_store_is_reopened() {
    let disk = SimulatedDisk::new(4);
    let store = open(&disk).await;
    let filter = store.filter("f", FilterConfig::default()).await.unwrap();
    disk.schedule(0, Fault::Error);
    assert!(matches!(filter.insert("a").await, Err(Error::Io { .. })));
    assert!(matches!(filter.insert("b").await, Err(Error::Stopped(_))));
    store.reopen().await.unwrap();
    assert!(filter.insert("b").await.unwrap());
}

#[test]
fn a_dropped_removal_does_not_undo_a_later_insert() {
    let runtime = Builder::new_current_thread().max_blocking_threads(1).enable_all().build();
    runtime.unwrap().block_on(async {
        let store = open(&SimulatedDisk::new(5)).await;
        let filter = store.filter("f", FilterConfig::default().keep_digests(true)).await.unwrap();
        filter.insert("key").await.unwrap();
        let (release, released) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || released.recv());
        let _ = tokio::time::timeout(Duration::from_millis(50), filter.remove("key")).await;
        filter.insert("key").await.unwrap();
        drop(release);
        store.flush().await.unwrap();
        assert!(filter.contains("key").await.unwrap());
    });
}
