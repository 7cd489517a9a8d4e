//! A store with sorted runs of digests and tombstones, imported filters and a log with its end mark,
//! which every later release must open whole.

use std::time::Duration;

use everbloom::{
    BackupOptions, CompactOptions, FilterConfig, ImportOptions, ImportSource, RestoreOptions, Store,
};

use crate::support::{Place, assert_holds, copy_tree, count_true, data, fill, keys};

const IMPORTED: [(&str, ImportSource, &str); 2] = [
    ("redisbloom", ImportSource::RedisBloom, "imports/redisbloom/scaled.dump"),
    ("guava", ImportSource::Guava, "imports/guava/string.bin"),
];
const ROUNDS: u64 = 4;
const EACH: u64 = 500;

/// Fewer in each round, so that the runs of tombstones stay apart.
fn removed(round: u64) -> std::ops::Range<u64> {
    round * EACH..round * EACH + (400 >> (2 * round))
}

#[test]
#[ignore = "writes the golden stores, which is done once"]
fn write_the_golden_stores() {
    assert!(!data("growth").exists(), "golden stores are never written again");
    let place = Place::new();
    let store = place.open();
    let config = FilterConfig::new(100, 1e-9).seed(7).keep_digests(true);
    let kept = store.filter("kept", config).unwrap();
    let imported = IMPORTED.map(|(name, source, sample)| {
        store.import(name, data(sample), &ImportOptions::new().source(source)).unwrap()
    });
    // An import asks for a checkpoint, which must not empty the log at the end.
    std::thread::sleep(Duration::from_secs(2));
    for round in 0..ROUNDS {
        store.checkpoint().unwrap();
        for filter in imported.iter().chain([&kept]) {
            fill(filter, round * EACH..(round + 1) * EACH);
        }
        if round == 0 {
            store.settle().unwrap();
        }
        kept.remove_many(keys(removed(round))).unwrap();
    }
    fill(&kept, 0..1);
    // An idle writer marks the end of its log.
    std::thread::sleep(Duration::from_secs(3));
    copy_tree(&place.path, &data("growth/killed"));
    store.backup(data("growth/backup"), &BackupOptions::new()).unwrap();
    store.close().unwrap();
    copy_tree(&place.path, &data("growth/closed"));
}

fn check(store: &Store) {
    let is_held = |key| key == 0 || key < ROUNDS * EACH && !removed(key / EACH).contains(&key);
    let expected: Vec<bool> = (0..5000).map(is_held).collect();
    assert!(store.open_filter("kept").unwrap().contains_many(keys(0..5000)).unwrap() == expected);
    for (name, source, _) in IMPORTED {
        let filter = store.open_filter(name).unwrap();
        assert_holds(&filter, 0..ROUNDS * EACH);
        let old = filter.contains_many((0..5000).map(|number| format!("key-{number}"))).unwrap();
        assert_eq!((count_true(old), filter.stats().imported_from), (5000, Some(source)));
    }
}

#[test]
fn the_golden_stores_open_whole() {
    let restored = Place::new();
    Store::restore(data("growth/backup"), &restored.path, &RestoreOptions::new()).unwrap();
    for place in [Place::golden("growth/closed"), Place::golden("growth/killed"), restored] {
        assert!(Store::verify(&place.path).unwrap().is_clean());
        check(&place.read());
        let store = place.open();
        check(&store);
        // A rebuild reads every kept digest and tombstone.
        store.compact(&CompactOptions::new().filter("kept").fp_rate(1e-10)).unwrap();
        check(&store);
    }
}

#[test]
fn the_golden_end_mark_shows_a_wiped_log() {
    let place = Place::golden("growth/killed");
    for path in place.files(".log") {
        let mut log = std::fs::read(&path).unwrap();
        // All but the header.
        log[64..].fill(0);
        std::fs::write(path, log).unwrap();
    }
    assert!(Store::open_read_only(&place.path).is_err());
    std::fs::remove_file(&place.files(".synced")[0]).unwrap();
    Store::open_read_only(&place.path).expect("without the mark, it passes for a torn tail");
}
