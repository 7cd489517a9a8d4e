//! Store cursors, no-renew, window removals, renames, clears and expiry, wherever a store goes: into
//! golden files, backups, followers and repairs.

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use everbloom::{
    BackupOptions, FilterConfig, Health, ManualClock, RecoverOptions, RestoreOptions, Store,
    StoreBatch,
};

use crate::support::{Place, clock, copy_tree, data, fill, hits, keys};

const HOUR: Duration = Duration::from_hours(1);

fn strict() -> FilterConfig {
    FilterConfig::new(200, 1e-9).seed(0x0123_4567_89ab_cdef)
}

/// Round 0 goes in before the last checkpoint, and round 1 after it.
fn write_round(store: &Store, round: u64) {
    let filter = |name, config| store.filter(&format!("{name}-{round}"), config).unwrap();
    let (once, moved) =
        (filter("once", strict().window(HOUR).renew(false)), filter("new", strict()));
    let batch = StoreBatch::new().keys(&once, keys(0..100)).keys(&moved, keys(0..100));
    store.commit(batch.cursor("offset", round.to_string())).unwrap();
    once.remove_many(keys(90..100)).unwrap();
    moved.set_expiry(Some(clock().now() + 2 * HOUR)).unwrap();
    moved.clear().unwrap();
    fill(&moved, 100..150);
    store.rename_filter(moved.name(), &format!("moved-{round}")).unwrap();
}

fn check(store: &Store, rounds: u64) {
    assert_eq!(store.filter_names().len() as u64, 2 * rounds);
    assert_eq!(store.cursor("offset").unwrap().unwrap(), (rounds - 1).to_string().as_bytes());
    for round in 0..rounds {
        let filter = |name| store.open_filter(&format!("{name}-{round}")).unwrap();
        let (once, moved) = (filter("once"), filter("moved"));
        assert_eq!((hits(&once, 0..90), hits(&once, 90..200), once.stats().renew), (90, 0, false));
        assert_eq!((hits(&moved, 0..100), hits(&moved, 100..150)), (0, 50));
        assert_eq!(moved.expiry().unwrap(), Some(clock().now() + 2 * HOUR));
    }
}

fn written(place: &Place) -> Store {
    let store = place.open_at(&clock());
    write_round(&store, 0);
    store.create_snapshot("first").unwrap();
    write_round(&store, 1);
    store
}

fn check_whole(place: &Place) {
    let clock: ManualClock = clock();
    check(&Store::options().clock(&clock).open_read_only(&place.path).unwrap(), 2);
    let store = place.open_at(&clock);
    check(&store, 2);
    check(&store.at_snapshot("first").unwrap(), 1);
    assert!(Store::verify(&place.path).unwrap().is_clean());
    clock.advance(2 * HOUR);
    assert_eq!(store.filter_names(), ["once-0", "once-1"]);
    assert_eq!(hits(&store.open_filter("once-1").unwrap(), 0..100), 0);
}

fn restored(backup: &Path) -> Place {
    let place = Place::new();
    Store::restore(backup, &place.path, &RestoreOptions::new()).unwrap();
    place
}

#[test]
#[ignore = "writes the golden stores, which is done once"]
fn write_the_golden_stores() {
    let (golden, place) = (data("services"), Place::new());
    assert!(!golden.exists(), "golden stores are never written again");
    let store = written(&place);
    store.backup(golden.join("backup"), &BackupOptions::new()).unwrap();
    copy_tree(&place.path, &golden.join("killed"));
    store.close().unwrap();
    copy_tree(&place.path, &golden.join("closed"));
}

#[test]
fn the_golden_stores_open_whole() {
    for path in ["services/closed", "services/killed"] {
        check_whole(&Place::golden(path));
    }
    check_whole(&restored(&data("services/backup")));
}

#[test]
fn a_backup_has_them_all() {
    let (place, backup) = (Place::new(), Place::new());
    written(&place).backup(&backup.path, &BackupOptions::new()).unwrap();
    check_whole(&restored(&backup.path));
}

#[test]
fn a_follower_gets_them_from_the_log_and_from_a_checkpoint() {
    let (place, backup, copy, clock) = (Place::new(), Place::new(), Place::new(), clock());
    let store = place.open_at(&clock);
    let publisher = store.publish(&backup.path, HOUR, &BackupOptions::new()).unwrap();
    publisher.publish_now().unwrap();
    let follower = Store::options().clock(&clock).follow(&backup.path, &copy.path, HOUR).unwrap();
    let pass_on = |rounds| {
        publisher.publish_now().unwrap();
        follower.poll_now().unwrap();
        check(follower.store(), rounds);
    };
    for round in 0..2 {
        write_round(&store, round);
        pass_on(round + 1);
        store.checkpoint().unwrap();
        pass_on(round + 1);
    }
    clock.advance(2 * HOUR);
    assert_eq!(follower.store().filter_names(), ["once-0", "once-1"]);
}

#[test]
fn a_repair_keeps_them_all() {
    let place = Place::golden("services/killed");
    let pages = std::fs::File::options().write(true).open(&place.files(".pages")[0]).unwrap();
    pages.write_all_at(&[0xff; 64], 4096).unwrap();
    assert!(!Store::verify(&place.path).unwrap().is_clean());
    Store::options().clock(&clock()).recover(&place.path, &RecoverOptions::new()).unwrap();
    check_whole(&place);
}

/// An offset past lost keys would make a consumer skip them for good.
#[test]
fn after_a_gap_in_the_log_the_stores_cursor_stays_before_it() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(10_000, 1e-9)).unwrap();
    store.checkpoint().unwrap();
    for (start, offset) in [(0, "before-the-gap"), (100, "within-the-gap"), (200, "after")] {
        let batch = StoreBatch::new().keys(&filter, keys(start..start + 100));
        store.commit(batch.cursor("offset", offset)).unwrap();
    }
    let killed = place.copy();
    for path in killed.files(".log") {
        let mut log = std::fs::read(&path).unwrap();
        if let Some(at) = log.windows(14).position(|bytes| bytes == b"within-the-gap") {
            log[at] ^= 1;
            std::fs::write(path, log).unwrap();
        }
    }
    assert!(!Store::verify(&killed.path).unwrap().is_clean());
    Store::recover(&killed.path, &RecoverOptions::new().accept_loss(true)).unwrap();
    let repaired = killed.read();
    assert_eq!(repaired.cursor("offset").unwrap().unwrap(), b"before-the-gap");
    let filter = repaired.open_filter("f").unwrap();
    assert_eq!((hits(&filter, 0..300), filter.stats().health), (200, Health::Lossy));
}
