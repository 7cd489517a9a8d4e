//! Named versions.

use std::sync::atomic::{AtomicBool, Ordering};

use everbloom::{Batch, CompactOptions, Error, FilterConfig};

use crate::support::{Place, fill, hits, keys};

#[test]
fn a_rollback_is_exact() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(1000, 1e-9).keep_digests(true)).unwrap();
    filter.commit(Batch::new().keys(keys(0..2000)).cursor("c", "then")).unwrap();
    store.create_snapshot("then").unwrap();
    filter.commit(Batch::new().keys(keys(2000..20_000)).cursor("c", "now")).unwrap();
    filter.remove_many(keys(0..10)).unwrap();
    let later = store.filter("later", FilterConfig::default()).unwrap();
    store.compact(&CompactOptions::new()).unwrap();
    assert_eq!(
        hits(&store.at_snapshot("then").unwrap().open_filter("f").unwrap(), 0..20_000),
        2000
    );

    let version = store.stats().unwrap().version;
    store.rollback("then").unwrap();
    assert!(store.stats().unwrap().version > version);
    assert!(matches!(later.contains("a"), Err(Error::FilterNotFound(_))));
    assert!(filter.insert(2000u64.to_le_bytes()).unwrap());
    for filter in [filter, place.read().open_filter("f").unwrap()] {
        assert_eq!((hits(&filter, 0..20_000), filter.stats().count), (2001, 2001));
        assert_eq!(filter.cursor("c").unwrap().unwrap(), b"then");
    }
}

#[test]
fn a_snapshot_taken_during_inserts_holds_one_moment() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(2_000_000, 1e-12)).unwrap();
    fill(&filter, 0..10_000);
    let done = AtomicBool::new(false);
    let end = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut end = 10_000;
            while !done.load(Ordering::SeqCst) {
                end += fill(&filter, end..end + 500);
            }
            end
        });
        (0..5).for_each(|n| store.create_snapshot(&n.to_string()).unwrap());
        done.store(true, Ordering::SeqCst);
        writer.join().unwrap()
    });
    for name in (0..5).map(|n| n.to_string()) {
        let then = store.at_snapshot(&name).unwrap().open_filter("f").unwrap();
        let count = then.stats().count;
        assert_eq!((hits(&then, 0..count), hits(&then, count..end)), (count, 0));
    }
}

#[test]
fn snapshots_share_pages_and_say_what_each_holds_alone() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(1_000_000, 0.01)).unwrap();
    fill(&filter, 0..20_000);
    store.checkpoint().unwrap();
    let (alone, bytes) = (place.page_bytes(), filter.stats().bytes);
    let exclusive = || -> Vec<u64> {
        store.snapshots().unwrap().iter().map(|snapshot| snapshot.exclusive_bytes).collect()
    };
    store.create_snapshot("a").unwrap();
    assert_eq!((place.page_bytes(), exclusive()), (alone, vec![0]));

    for round in 0..40 {
        fill(&filter, 20_000 + round..20_001 + round);
        store.checkpoint().unwrap();
    }
    store.create_snapshot("b").unwrap();
    store.compact(&CompactOptions::new()).unwrap();
    assert!(place.page_bytes() < alone + bytes / 4, "moving pages keeps them shared");
    fill(&filter, 30_000..50_000);
    store.checkpoint().unwrap();
    assert!(exclusive().iter().all(|&held| held > 0 && held < bytes / 4));
    store.delete_snapshot("a").unwrap();
    assert!(exclusive()[0] >= bytes);
    store.delete_snapshot("b").unwrap();
    assert_eq!(place.page_bytes(), alone);
}

#[test]
fn unknown_and_repeated_names_are_errors() {
    let place = Place::new();
    let store = place.open();
    store.create_snapshot("a").unwrap();
    assert!(matches!(store.create_snapshot("a"), Err(Error::SnapshotExists(_))));
    for outcome in
        [store.rollback("b"), store.delete_snapshot("b"), store.at_snapshot("b").map(drop)]
    {
        assert!(matches!(outcome, Err(Error::SnapshotNotFound(_))));
    }
}
