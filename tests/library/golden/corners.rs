//! A store of release 0.2.0 with what the others lack: it was restored from a backup, has imported
//! filters in a snapshot and in its log, and was killed during a replacement, in a second segment.

use std::time::Duration;

use everbloom::{
    BackupOptions, Batch, FilterConfig, ImportOptions, ImportSource, RestoreOptions, Store,
};

use crate::support::{Place, clock, copy_tree, count_true, data, fill, hits, keys};

const IMPORTED: [(&str, ImportSource, &str); 3] = [
    ("guava", ImportSource::Guava, "imports/guava/string.bin"),
    ("narrow", ImportSource::Guava, "imports/guava/strategy0.bin"),
    ("redisbloom", ImportSource::RedisBloom, "imports/redisbloom/nonscaling.dump"),
];

#[test]
#[ignore = "writes the golden store, which release 0.2.0 did once"]
fn write_the_golden_store() {
    assert!(!data("corners").exists(), "golden stores are never written again");
    let (first, backup, place) = (Store::temporary().unwrap(), Place::new(), Place::new());
    for (name, source, sample) in IMPORTED {
        first.import(name, data(sample), &ImportOptions::new().source(source)).unwrap();
    }
    first.create_snapshot("imported").unwrap();
    first.backup(&backup.path, &BackupOptions::new()).unwrap();
    Store::restore(&backup.path, &place.path, &RestoreOptions::new()).unwrap();

    let store = place.open_at(&clock());
    let plain = store.filter("plain", FilterConfig::new(100, 1e-9)).unwrap();
    plain.set_expiry(Some(clock().now() + Duration::from_secs(1))).unwrap();
    let unfinished = store.replace_filter("plain", FilterConfig::default()).unwrap();
    unfinished.insert_many(keys(1000..1010)).unwrap();
    store.checkpoint().unwrap();
    // Each of these takes 4 KiB of log, and together they fill a segment.
    for number in 0..70 {
        store.filter(&format!("{number}"), FilterConfig::new(1, 0.1)).unwrap();
    }
    let cleared = store.open_filter("guava").unwrap();
    cleared.clear().unwrap();
    fill(&cleared, 0..100);
    plain.commit(Batch::new().keys(keys(0..100)).cursor("at", "100")).unwrap();
    plain.set_expiry(None).unwrap();
    copy_tree(&place.path, &data("corners"));
}

fn check(store: &Store) {
    let old_keys = |store: &Store, name| {
        let old = (0..5000).map(|number| format!("key-{number}"));
        count_true(store.open_filter(name).unwrap().contains_many(old).unwrap())
    };
    let (past, plain) =
        (store.at_snapshot("imported").unwrap(), store.open_filter("plain").unwrap());
    for (name, source, _) in IMPORTED {
        assert_eq!(old_keys(&past, name), 5000);
        assert_eq!(old_keys(store, name) == 5000, name != "guava");
        assert_eq!(store.open_filter(name).unwrap().stats().imported_from, Some(source));
    }
    assert_eq!(hits(&store.open_filter("guava").unwrap(), 0..100), 100);
    assert_eq!((hits(&plain, 0..100), hits(&plain, 100..2000)), (100, 0));
    assert_eq!((plain.expiry().unwrap(), plain.cursor("at").unwrap()), (None, Some(b"100".into())));
    assert_eq!(store.filter_names().len(), 74);
}

#[test]
fn the_golden_store_opens_whole() {
    let place = Place::golden("corners");
    assert_eq!(place.files(".log").len(), 2);
    assert!(Store::verify(&place.path).unwrap().is_clean());
    check(&place.read());
    place.open().close().unwrap();
    check(&place.read());
}
