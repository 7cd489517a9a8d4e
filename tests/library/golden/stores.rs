//! Stores of format 1, which every later release must open whole.

use std::os::unix::fs::FileExt;
use std::time::{Duration, UNIX_EPOCH};

use everbloom::{
    BackupOptions, Batch, CompactOptions, FilterConfig, Hashing, Health, Layout, RecoverOptions,
    RestoreOptions, Store,
};

use crate::support::{Place, assert_holds, copy_tree, data, fill, hits, keys};

const DAY: Duration = Duration::from_hours(24);

/// So strict that no absent key is reported, and every answer can be checked.
fn strict(capacity: u64) -> FilterConfig {
    FilterConfig::new(capacity, 1e-9).seed(0x0123_4567_89ab_cdef)
}

/// Goes in twice: with keys from 0 before the last checkpoint, and from 1,000 after it.
fn write_half(store: &Store, start: u64) {
    let filter = |name, config| store.filter(name, config).unwrap();
    let classic = strict(100).layout(Layout::Classic);
    for (name, config) in [
        ("chain", strict(100)),
        ("double", classic.clone()),
        ("triple", classic.hashing(Hashing::Triple)),
        ("explicit", strict(100).bits(100_000).hashes(20)),
        ("fixed", strict(2000).fixed(true)),
        ("folded", strict(50_000)),
        ("century", strict(100).window(36_500 * DAY)),
    ] {
        fill(&filter(name, config), start..start + 1000);
    }
    let kept = filter("kept", strict(100).keep_digests(true));
    kept.commit(Batch::new().keys(keys(start..start + 1000)).cursor("at", start.to_string()))
        .unwrap();
    fill(&kept, start..start + 10);
    kept.remove_many(keys(start + 990..start + 1000)).unwrap();

    let daily = filter("daily", strict(100).window(DAY).event_time(true));
    for quarter in start / 250..start / 250 + 4 {
        daily.advance_time(UNIX_EPOCH + DAY / 4 * quarter as u32).unwrap();
        fill(&daily, quarter * 250..(quarter + 1) * 250);
    }
    let replacement = store.replace_filter("replaced", strict(100)).unwrap();
    replacement.insert_many(keys(start..start + 100)).unwrap();
    replacement.commit().unwrap();
    filter("dropped", strict(100));
    store.drop_filter("dropped").unwrap();
}

#[test]
#[ignore = "writes the golden stores, which is done once for each format"]
fn write_the_golden_stores() {
    let golden = data("format-1");
    assert!(!golden.exists(), "stores of a released format are never written again");
    let place = Place::new();
    let store = place.open();
    write_half(&store, 0);
    store.compact(&CompactOptions::new().filter("folded").shrink(true)).unwrap();
    store.create_snapshot("half").unwrap();
    write_half(&store, 1000);
    copy_tree(&place.path, &golden.join("killed"));
    store.backup(golden.join("backup"), &BackupOptions::new()).unwrap();
    store.close().unwrap();
    copy_tree(&place.path, &golden.join("closed"));
}

/// The store after the halves up to `end`.
fn check(store: &Store, end: u64) {
    let filter = |name| store.open_filter(name).unwrap();
    assert_eq!(store.filter_names().len(), 10);
    for name in ["chain", "double", "triple", "explicit", "fixed", "folded", "century"] {
        assert_holds(&filter(name), 0..end);
        assert_eq!(
            (hits(&filter(name), 0..3000), filter(name).stats().count),
            (end, end),
            "{name}"
        );
    }
    assert!(filter("chain").stats().layers.len() > 1);
    let expect = |name, is_present: &dyn Fn(u64) -> bool| {
        let expected: Vec<bool> = (0..3000).map(|key| key < end && is_present(key)).collect();
        assert!(filter(name).contains_many(keys(0..3000)).unwrap() == expected, "{name}");
    };
    expect("kept", &|key| key % 1000 < 990);
    expect("daily", &|key| key + 1250 >= end);
    expect("replaced", &|key| (end - 1000..end - 900).contains(&key));
    assert_eq!(filter("kept").cursor("at").unwrap().unwrap(), (end - 1000).to_string().as_bytes());
    assert_eq!(store.health().health, Health::Ok);
    assert_eq!(store.health().repairs, []);
}

#[test]
fn stores_of_format_1_open_whole() {
    let golden = data("format-1");
    for name in ["closed", "killed", "backup"] {
        let place = Place::new();
        if name == "backup" {
            Store::restore(golden.join(name), &place.path, &RestoreOptions::new()).unwrap();
        } else {
            copy_tree(&golden.join(name), &place.path);
            assert_eq!(place.files(".log").is_empty(), name == "closed");
        }
        check(&place.read(), 2000);
        assert_eq!(
            Store::inspect(&place.path).unwrap().format,
            if name == "backup" { 2 } else { 1 }
        );
        let store = place.open();
        assert_eq!(store.stats().unwrap().format, 2);
        check(&store, 2000);
        check(&store.at_snapshot("half").unwrap(), 1000);
        // A rebuild reads every kept digest.
        store.compact(&CompactOptions::new()).unwrap();
        check(&store, 2000);
    }
}

#[test]
fn a_follower_goes_on_from_a_backup_of_format_1_to_one_of_format_2() {
    let (backup, copy) = (Place::golden("format-1/backup"), Place::new());
    let follower = Store::options().follow(&backup.path, &copy.path, DAY).unwrap();
    check(follower.store(), 2000);

    // The first builds on the old version's log and pages, and the second on its pages.
    let place = Place::golden("format-1/killed");
    let report = Store::options().backup(&place.path, &backup.path, &BackupOptions::new()).unwrap();
    assert!(report.copied_bytes < report.bytes / 10);
    assert_eq!(follower.poll_now().unwrap().version, 2);
    check(follower.store(), 2000);
    let store = place.open();
    store.backup(&backup.path, &BackupOptions::new()).unwrap();
    assert_eq!(follower.poll_now().unwrap().version, 3);
    check(follower.store(), 2000);
}

#[test]
fn a_log_of_format_1_is_salvaged_without_its_header() {
    let place = Place::golden("format-1/killed");
    assert!(Store::verify(&place.path).unwrap().is_clean());
    for (ending, offset) in [(".log", 0), (".pages", 4096), ("MANIFEST.0", 100)] {
        let file = std::fs::File::options().write(true).open(&place.files(ending)[0]).unwrap();
        file.write_all_at(&[0xff; 64], offset).unwrap();
    }
    assert_eq!(Store::recover(&place.path, &RecoverOptions::new()).unwrap().quarantined.len(), 3);
    assert!(Store::verify(&place.path).unwrap().is_clean());
    check(&place.read(), 2000);
}
