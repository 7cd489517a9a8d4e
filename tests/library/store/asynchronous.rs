//! The tokio API. A plain `#[tokio::test]` runs on a current-thread runtime.

use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, UNIX_EPOCH};

use everbloom::{
    AsyncFilter, AsyncStore, BackupOptions, Batch, CompactOptions, Error, FilterConfig,
    RecoverOptions, RestoreOptions, Store,
};
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::support::{Place, assert_holds, keys};

/// So strict a rate that no test meets a false positive.
fn exact() -> FilterConfig {
    FilterConfig::new(1000, 1e-12)
}

async fn new_filter(config: FilterConfig) -> (TempDir, AsyncStore, AsyncFilter) {
    let dir = TempDir::new().unwrap();
    let store = AsyncStore::open(dir.path()).await.unwrap();
    let filter = store.filter("f", config).await.unwrap();
    (dir, store, filter)
}

/// Polls a future once and drops it.
async fn poll_once<T>(future: impl Future<Output = T>) -> Poll<T> {
    let mut future = Box::pin(future);
    poll_fn(|context| Poll::Ready(future.as_mut().poll(context))).await
}

#[tokio::test]
async fn keys_and_cursors_outlast_a_close() {
    let (dir, store, filter) = new_filter(exact()).await;
    assert!(filter.insert("a").await.unwrap());
    assert_eq!(filter.insert_many(&["a", "b", "b"]).await.unwrap(), [false, true, false]);
    assert_eq!(
        filter.commit(Batch::new().keys(&["c"]).cursor("offset", b"3")).await.unwrap(),
        [true]
    );
    store.close().await.unwrap();
    assert!(matches!(filter.insert("d").await, Err(Error::Closed)));

    let store = AsyncStore::open_existing(dir.path()).await.unwrap();
    let filter = store.open_filter("f").await.unwrap();
    assert!(filter.contains("a").await.unwrap());
    assert_eq!(filter.contains_many(&["b", "c", "d"]).await.unwrap(), [true, true, false]);
    assert_eq!(filter.cursor("offset").await.unwrap().unwrap(), b"3");
}

#[tokio::test]
async fn a_spawned_task_can_take_keys_from_a_borrowing_iterator() {
    let (_dir, _store, filter) = new_filter(exact()).await;
    let task = tokio::spawn(async move {
        let rows = [(1, "a".to_owned()), (2, "b".to_owned())];
        filter.insert_many(rows[..1].iter().map(|row| &row.1)).await?;
        filter.contains_many(rows.iter().map(|row| row.1.as_str())).await
    });
    assert_eq!(task.await.unwrap().unwrap(), [true, false]);
}

#[tokio::test]
async fn a_rollback_undoes_inserts_and_removals() {
    let (_dir, store, filter) = new_filter(exact().keep_digests(true)).await;
    filter.insert("kept").await.unwrap();
    store.create_snapshot("before").await.unwrap();
    filter.insert("later").await.unwrap();
    assert!(filter.remove("kept").await.unwrap());
    let both = async |filter: &AsyncFilter| filter.contains_many(["kept", "later"]).await.unwrap();
    assert_eq!(both(&filter).await, [false, true]);
    let then = store.at_snapshot("before").await.unwrap().open_filter("f").await.unwrap();
    assert_eq!(both(&then).await, [true, false]);
    store.rollback("before").await.unwrap();
    assert_eq!(both(&filter).await, [true, false]);
    store.delete_snapshot("before").await.unwrap();
    assert!(store.snapshots().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_merged_chain_compacts_to_one_layer() {
    let (_dir, store, filter) = new_filter(exact().growth(2).keep_digests(true)).await;
    let (_other_dir, _other_store, other) = new_filter(filter.config()).await;
    other.insert_many(keys(0..10_000)).await.unwrap();
    filter.merge(&other).await.unwrap();
    assert!(filter.stats().layers.len() > 1);
    store.compact(&CompactOptions::new()).await.unwrap();
    assert_eq!(filter.stats().layers.len(), 1);
    assert_holds(filter.as_sync(), 0..10_000);
}

#[tokio::test]
async fn a_replacement_shows_only_once_it_is_committed() {
    let (_dir, store, filter) = new_filter(exact()).await;
    filter.insert("old").await.unwrap();
    let start = async |key| {
        let next = store.replace_filter("f", FilterConfig::default()).await.unwrap();
        assert_eq!(next.insert_many([key]).await.unwrap(), [true]);
        next
    };
    drop(start("abandoned").await);
    let next = start("new").await;
    let all = ["old", "abandoned", "new"];
    assert_eq!(filter.contains_many(all).await.unwrap(), [true, false, false]);
    next.commit().await.unwrap();
    assert_eq!(filter.contains_many(all).await.unwrap(), [false, false, true]);
}

#[tokio::test]
async fn a_restored_copy_is_verified_and_repaired() {
    let (_dir, store, filter) = new_filter(exact()).await;
    filter.insert("a").await.unwrap();
    let (backup, copy) = (Place::new(), Place::new());
    store.backup(&backup.path, &BackupOptions::new()).await.unwrap();
    AsyncStore::restore(&backup.path, &copy.path, &RestoreOptions::new()).await.unwrap();
    assert_eq!(AsyncStore::inspect(&copy.path).await.unwrap().filters[0].count, 1);

    std::fs::write(copy.path.join("MANIFEST.0"), "overwritten").unwrap();
    assert!(!AsyncStore::verify(&copy.path).await.unwrap().is_clean());
    AsyncStore::recover(&copy.path, &RecoverOptions::new()).await.unwrap();
    assert!(AsyncStore::verify(&copy.path).await.unwrap().is_clean());
    assert!(copy.read().open_filter("f").unwrap().contains("a").unwrap());
}

#[tokio::test]
async fn event_time_expires_keys() {
    let hour = Duration::from_secs(3600);
    let (_dir, _store, filter) = new_filter(exact().window(hour).event_time(true)).await;
    filter.advance_time(UNIX_EPOCH + hour).await.unwrap();
    filter.insert("a").await.unwrap();
    filter.advance_time(UNIX_EPOCH + 2 * hour).await.unwrap();
    assert!(filter.contains("a").await.unwrap());
    filter.advance_time(UNIX_EPOCH + 3 * hour).await.unwrap();
    assert!(!filter.contains("a").await.unwrap());
}

#[tokio::test]
async fn errors_are_those_of_the_sync_api() {
    let (dir, store, filter) = new_filter(FilterConfig::new(2, 1e-12).fixed(true)).await;
    assert!(matches!(filter.insert_many(&["a", "b", "c"]).await, Err(Error::Full { .. })));
    assert!(!filter.contains("a").await.unwrap());
    assert!(matches!(store.open_filter("typo").await, Err(Error::FilterNotFound(_))));
    assert!(matches!(store.create_filter("f", exact()).await, Err(Error::FilterExists(_))));
    assert!(matches!(AsyncStore::open(dir.path()).await, Err(Error::Locked { .. })));
    store.drop_filter("f").await.unwrap();
    assert!(matches!(filter.insert("a").await, Err(Error::FilterNotFound(_))));
}

#[tokio::test]
async fn a_reader_sees_the_writer_after_a_refresh() {
    let (dir, _store, filter) = new_filter(exact()).await;
    let reader = AsyncStore::open_read_only(dir.path()).await.unwrap();
    let view = reader.open_filter("f").await.unwrap();
    filter.insert("a").await.unwrap();
    assert!(!view.contains("a").await.unwrap());
    reader.refresh().await.unwrap();
    assert!(view.contains("a").await.unwrap());
    assert!(matches!(view.insert("b").await, Err(Error::ReadOnly)));
}

async fn sixteen_tasks_insert_the_same_keys() {
    let (_dir, _store, filter) = new_filter(exact()).await;
    let tasks = (0..16).map(|task| {
        let filter = filter.clone();
        async move {
            let keys: Vec<_> = (0..10_000u32).map(u32::to_le_bytes).collect();
            let mut answers = Vec::new();
            for batch in keys.chunks(10 + task) {
                answers.extend(filter.insert_many(batch).await.unwrap());
            }
            answers
        }
    });
    let answers = tasks.collect::<JoinSet<_>>().join_all().await;
    for key in 0..10_000 {
        assert_eq!(answers.iter().filter(|task| task[key]).count(), 1, "key {key}");
    }
    assert_eq!(filter.stats().count, 10_000);
}

#[tokio::test]
async fn each_key_is_new_to_one_of_16_tasks_on_one_thread() {
    sixteen_tasks_insert_the_same_keys().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn each_key_is_new_to_one_of_16_tasks_on_four_threads() {
    sixteen_tasks_insert_the_same_keys().await;
}

#[tokio::test]
async fn a_lookup_in_memory_is_ready_at_once() {
    let (_dir, _store, filter) = new_filter(exact()).await;
    filter.insert("a").await.unwrap();
    assert!(matches!(poll_once(filter.contains("a")).await, Poll::Ready(Ok(true))));
    let many = poll_once(filter.contains_many(&["a", "b"])).await;
    assert!(matches!(many, Poll::Ready(Ok(answers)) if answers == [true, false]));
}

#[tokio::test]
async fn a_dropped_insert_applies_whole_or_not_at_all() {
    let (dir, store, filter) = new_filter(exact()).await;
    let batch = |n: u32| (n * 50..n * 50 + 50).map(u32::to_le_bytes).collect::<Vec<_>>();
    for n in 0..3000 {
        let _ = poll_once(filter.insert_many(&batch(n))).await;
    }
    store.close().await.unwrap();
    let filter = Store::open(dir.path()).unwrap().open_filter("f").unwrap();
    let found = |n| filter.contains_many(batch(n)).unwrap().iter().filter(|&&found| found).count();
    assert_eq!(found(0), 50, "closing finishes what was queued");
    assert!((0..3000).all(|n| matches!(found(n), 0 | 50)));
}

#[test]
fn a_store_that_was_only_dropped_is_closed_when_its_runtime_ends() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let dir = runtime.block_on(async {
        let (dir, _store, filter) = new_filter(exact()).await;
        let _ = poll_once(filter.insert("a")).await;
        dir
    });
    drop(runtime);
    assert!(Store::open(dir.path()).unwrap().open_filter("f").unwrap().contains("a").unwrap());
}

#[test]
fn dropping_an_open_ends_its_wait_for_the_lock() {
    let dir = TempDir::new().unwrap();
    let (_holder, path) = (Store::open(dir.path()).unwrap(), dir.path().to_owned());
    let (told, heard) = std::sync::mpsc::channel();
    let open = move || {
        let opened = Store::options().lock_wait(Duration::from_secs(3600)).open(path);
        told.send(opened.as_ref().err().cloned()).unwrap();
        opened
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let brief = async {
        tokio::time::timeout(Duration::from_millis(300), AsyncStore::open_with(open)).await
    };
    assert!(runtime.block_on(brief).is_err());
    let outcome = heard.recv_timeout(Duration::from_secs(60));
    runtime.shutdown_background();
    assert!(matches!(outcome, Ok(Some(Error::Locked { .. }))), "{outcome:?}");
}
