//! Backup and restore, on a real disk.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use everbloom::{
    BackupOptions, BackupReport, Durability, Error, FilterConfig, RestoreOptions, Result, Store,
};

use crate::support::{Place, assert_holds, fill, hits};

fn config() -> FilterConfig {
    FilterConfig::new(1000, 1e-9)
}

fn back_up(store: &Store, to: &Place) -> Result<BackupReport> {
    store.backup(&to.path, &BackupOptions::new())
}

fn restored(backup: &Place) -> Place {
    let place = Place::new();
    Store::restore(&backup.path, &place.path, &RestoreOptions::new()).unwrap();
    place
}

#[track_caller]
fn assert_refused(outcome: Result<BackupReport>, words: &str) {
    assert!(matches!(&outcome, Err(Error::Conflict(why)) if why.contains(words)), "{outcome:?}");
}

#[test]
fn a_backup_has_every_key_acknowledged_before_it_while_a_writer_goes_on() {
    let (place, backup) = (Place::new(), Place::new());
    let store = place.open();
    let filter = store.filter("f", config()).unwrap();
    let (acknowledged, done) = (AtomicU64::new(0), AtomicBool::new(false));
    let mut copies = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for start in (0..200_000).step_by(100).take_while(|_| !done.load(SeqCst)) {
                fill(&filter, start..start + 100);
                acknowledged.store(start + 100, SeqCst);
                if start % 3000 == 0 {
                    store.checkpoint().unwrap();
                }
            }
        });
        for _ in 0..8 {
            let before = acknowledged.load(SeqCst);
            Store::options().backup(&place.path, &backup.path, &BackupOptions::new()).unwrap();
            copies.push((restored(&backup), before));
        }
        done.store(true, SeqCst);
    });
    for (copy, before) in copies {
        assert_holds(&copy.read().open_filter("f").unwrap(), 0..before);
    }
}

#[test]
fn a_backup_through_a_handle_has_the_writes_that_were_not_yet_synced() {
    let (place, backup) = (Place::new(), Place::new());
    let lazy = Durability::Interval(Duration::from_secs(3600));
    let store = Store::options().durability(lazy).open(&place.path).unwrap();
    fill(&store.filter("f", config()).unwrap(), 0..500);
    back_up(&store, &backup).unwrap();
    assert_holds(&restored(&backup).read().open_filter("f").unwrap(), 0..500);
}

#[test]
fn a_second_backup_copies_only_what_changed() {
    let (place, backup) = (Place::new(), Place::new());
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(5_000_000, 0.001)).unwrap();
    fill(&filter, 0..50_000);
    store.checkpoint().unwrap();
    let first = back_up(&store, &backup).unwrap();
    assert!(first.copied_bytes == first.bytes && first.bytes > 8 << 20, "{first:?}");

    assert!(back_up(&store, &backup).unwrap().copied_bytes < 2000);
    fill(&filter, 50_000..51_000);
    assert!(back_up(&store, &backup).unwrap().copied_bytes < 20_000);
    fill(&filter, 51_000..51_010);
    assert!(back_up(&store, &backup).unwrap().copied_bytes < 3000);
    assert_holds(&restored(&backup).read().open_filter("f").unwrap(), 0..51_010);
}

#[test]
fn many_small_backups_leave_few_objects() {
    let (place, backup) = (Place::new(), Place::new());
    let store = place.open();
    let filter = store.filter("f", config()).unwrap();
    for key in 0..70 {
        fill(&filter, key..key + 1);
        back_up(&store, &backup).unwrap();
        assert!(backup.files(".frames").len() <= 32);
    }
    let copy = restored(&backup).read().open_filter("f").unwrap();
    assert_eq!((hits(&copy, 0..100), copy.stats().count), (70, 70));
}

#[test]
fn a_restore_over_a_store_needs_leave_and_gives_a_higher_version() {
    let (place, backup) = (Place::new(), Place::new());
    let store = place.open();
    let filter = store.filter("f", config()).unwrap();
    fill(&filter, 0..100);
    back_up(&store, &backup).unwrap();
    for start in [100, 200, 300] {
        fill(&filter, start..start + 100);
        store.checkpoint().unwrap();
    }
    let overwrite = RestoreOptions::new().overwrite(true);
    let restore = |options| Store::restore(&backup.path, &place.path, options);
    assert!(matches!(restore(&overwrite), Err(Error::Locked { .. })));
    store.close().unwrap();
    let careful = RestoreOptions::new();
    assert!(matches!(restore(&careful), Err(Error::StoreExists(_))));

    let reader = place.read();
    let (filter, version) = (reader.open_filter("f").unwrap(), reader.stats().unwrap().version);
    assert_eq!(hits(&filter, 0..400), 400);
    restore(&overwrite).unwrap();
    reader.refresh().unwrap();
    assert_eq!(hits(&filter, 0..400), 100);
    assert!(reader.stats().unwrap().version > version);
}

#[test]
fn only_one_history_may_add_to_a_backup() {
    let (old, backup) = (Place::new(), Place::new());
    let old = old.open();
    fill(&old.filter("f", config()).unwrap(), 0..100);
    old.create_snapshot("s").unwrap();
    back_up(&old, &backup).unwrap();
    old.rollback("s").unwrap();
    back_up(&old, &backup).unwrap();
    let stranger = Place::new();
    assert_refused(back_up(&stranger.open(), &backup), "another store");

    let (first, second) = (restored(&backup), restored(&backup));
    let (first, second) = (first.open(), second.open());
    back_up(&first, &backup).unwrap();
    back_up(&first, &backup).unwrap();
    assert_refused(back_up(&second, &backup), "another copy");
    assert_refused(back_up(&old, &backup), "another copy");

    second.backup(&backup.path, &BackupOptions::new().take_over(true)).unwrap();
    assert_refused(back_up(&first, &backup), "another copy");
}

#[test]
fn an_older_state_of_the_store_does_not_replace_a_newer_backup() {
    let (place, backup) = (Place::new(), Place::new());
    let store = place.open();
    let stale = place.copy();
    fill(&store.filter("f", config()).unwrap(), 0..100);
    store.checkpoint().unwrap();
    back_up(&store, &backup).unwrap();
    for _ in 0..5 {
        assert_refused(back_up(&stale.open(), &backup), "another copy");
    }
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn the_async_api_backs_up_and_restores() {
    use everbloom::AsyncStore;

    let (place, backup, copy) = (Place::new(), Place::new(), Place::new());
    let store = AsyncStore::open(&place.path).await.unwrap();
    store.filter("f", config()).await.unwrap().insert("key").await.unwrap();
    store.backup(&backup.path, &BackupOptions::new()).await.unwrap();
    AsyncStore::restore(&backup.path, &copy.path, &RestoreOptions::new()).await.unwrap();
    assert!(copy.read().open_filter("f").unwrap().contains("key").unwrap());
    store.close().await.unwrap();
}

#[test]
fn a_location_lists_the_versions_that_it_keeps() {
    let (place, backup) = (Place::new(), Place::new());
    let (store, location) = (place.open(), everbloom::Location::from(&backup.path));
    assert!(location.versions().unwrap().is_empty());
    for _ in 0..2 {
        store.backup(&backup.path, &BackupOptions::new().keep(Duration::from_secs(3600))).unwrap();
    }
    assert_eq!(location.versions().unwrap(), [1, 2]);
    back_up(&store, &backup).unwrap();
    assert_eq!(location.versions().unwrap(), [3]);
}
