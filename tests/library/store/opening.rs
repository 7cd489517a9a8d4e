//! Opening, replaying, reading beside a writer, and closing.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use everbloom::{Batch, Durability, Error, FilterConfig, Health, Store};

use crate::support::{Place, assert_holds, fill, hits, keys};

#[test]
fn keys_counts_and_cursors_survive_a_close_and_a_kill() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(1000, 0.01).growth(2)).unwrap();
    let mut new = fill(&filter, 0..30_000);
    store.checkpoint().unwrap();
    new += fill(&filter, 30_000..90_000);
    filter.commit(Batch::new().cursor("offset", "90000")).unwrap();
    let killed = place.copy();
    store.close().unwrap();
    assert!(place.files(".log").is_empty() && !killed.files(".log").is_empty());

    for store in [killed.read(), killed.open(), place.read(), place.open()] {
        let filter = store.open_filter("f").unwrap();
        assert_holds(&filter, 0..90_000);
        assert!(filter.stats().layers.len() > 3);
        assert_eq!(filter.stats().count, new);
        assert_eq!(filter.cursor("offset").unwrap().unwrap(), b"90000");
        assert!(hits(&filter, 100_000..200_000) <= 1000);
    }
}

#[test]
fn a_typo_is_an_error_and_creates_nothing() {
    let place = Place::new();
    assert!(matches!(Store::open_existing(&place.path), Err(Error::StoreNotFound(_))));
    assert!(matches!(Store::open_read_only(&place.path), Err(Error::StoreNotFound(_))));
    assert!(!place.path.exists());
    assert!(matches!(place.open().open_filter("f"), Err(Error::FilterNotFound(_))));
}

#[test]
fn a_directory_with_other_files_is_left_alone() {
    let place = Place::new();
    fs::create_dir(&place.path).unwrap();
    let notes = place.path.join("notes.txt");
    fs::write(&notes, "mine").unwrap();
    assert!(matches!(Store::open(&place.path), Err(Error::NotAStore(_))));
    assert!(Store::open(&place.path).unwrap_err().to_string().contains("holds \"notes.txt\""));
    assert!(matches!(Store::open(&notes), Err(Error::NotAStore(_))));
    assert_eq!(place.files(""), [notes]);
}

#[test]
fn a_second_writer_is_told_who_holds_the_store() {
    let place = Place::new();
    let first = place.open();
    let me = format!("process {}", std::process::id());
    assert!(Store::open(&place.path).unwrap_err().to_string().contains(&me));
    assert!(Store::inspect(&place.path).unwrap().writer.unwrap().contains(&me));

    let filter = first.filter("f", FilterConfig::default()).unwrap();
    first.close().unwrap();
    assert_eq!(Store::inspect(&place.path).unwrap().writer, None);
    assert_eq!(place.open().filter_names(), ["f"]);
    assert!(matches!(filter.insert("a"), Err(Error::Closed)));
    assert!(matches!(filter.contains("a"), Err(Error::Closed)));
}

#[test]
fn a_writer_whose_directory_or_lock_was_replaced_leaves_its_successor_alone() {
    let harms: [fn(&Path); 2] = [
        |path| fs::rename(path, path.with_extension("old")).unwrap(),
        |path| fs::remove_file(path.join("LOCK")).unwrap(),
    ];
    for harm in harms {
        let place = Place::new();
        let first = place.open();
        fill(&first.filter("f", FilterConfig::default()).unwrap(), 0..10);
        harm(&place.path);
        let second = place.open();
        fill(&second.filter("f", FilterConfig::default()).unwrap(), 10..20);

        assert!(first.checkpoint().unwrap_err().to_string().contains("taken over"));
        assert!(matches!(first.reopen(), Err(Error::Conflict(_))));
        first.close().unwrap_err();
        assert_holds(&place.read().open_filter("f").unwrap(), 10..20);
    }
}

#[test]
fn a_newer_format_is_refused_by_name_and_left_untouched() {
    let place = Place::new();
    place.open().close().unwrap();
    for name in ["MANIFEST.0", "MANIFEST.1"] {
        let mut bytes = fs::read(place.path.join(name)).unwrap();
        bytes[8] = 3;
        let crc = crc32fast::hash(&bytes[..60]);
        bytes[60..64].copy_from_slice(&crc.to_le_bytes());
        fs::write(place.path.join(name), bytes).unwrap();
    }
    let state = || -> Vec<_> {
        let state = |file| (fs::read(&file).unwrap(), fs::metadata(&file).unwrap().modified().ok());
        place.files("").into_iter().map(state).collect()
    };
    let before = state();
    for outcome in [Store::open(&place.path), Store::open_read_only(&place.path)] {
        let error = outcome.unwrap_err();
        assert!(
            matches!(error, Error::NewerFormat { .. }) && error.to_string().contains("format 3")
        );
    }
    assert_eq!(state(), before);
}

#[test]
fn a_reader_sees_the_state_of_its_last_refresh() {
    let place = Place::new();
    let writer = place.open();
    let written = writer.filter("f", FilterConfig::new(200_000, 1e-9)).unwrap();
    fill(&written, 0..1000);
    let reader = place.read();
    let read = reader.open_filter("f").unwrap();
    assert_holds(&read, 0..1000);
    fill(&written, 1000..2000);
    writer.checkpoint().unwrap();
    fill(&written, 2000..3000);
    assert_eq!(hits(&read, 0..3000), 1000);
    assert!(matches!(read.insert("a"), Err(Error::ReadOnly)));

    reader.refresh().unwrap();
    assert!(read.stats().layers[0].resident, "a refresh keeps what is in memory");
    assert_eq!(hits(&read, 0..4000), 3000);
    writer.drop_filter("f").unwrap();
    reader.refresh().unwrap();
    assert!(matches!(read.contains("a"), Err(Error::FilterNotFound(_))));
}

#[test]
fn readers_that_open_during_checkpoints_see_every_acknowledged_key() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(100, 0.01)).unwrap();
    let acknowledged = AtomicU64::new(0);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 0..60 {
                fill(&filter, round * 500..(round + 1) * 500);
                acknowledged.store((round + 1) * 500, Ordering::SeqCst);
                if round % 2 == 0 {
                    store.checkpoint().unwrap();
                }
            }
        });
        while !writer.is_finished() {
            let count = acknowledged.load(Ordering::SeqCst);
            let reader = place.read();
            assert_holds(&reader.open_filter("f").unwrap(), 0..count);
            assert_eq!(reader.health().health, Health::Ok);
        }
    });
}

#[test]
fn an_interval_store_is_durable_after_a_flush() {
    let place = Place::new();
    let hourly = Durability::Interval(Duration::from_secs(3600));
    let store = Store::options().durability(hourly).open(&place.path).unwrap();
    store.filter("f", FilterConfig::default()).unwrap().insert_many(keys(0..100)).unwrap();
    assert!(place.copy().read().filter_names().is_empty(), "nothing waited for a sync");
    store.flush().unwrap();
    assert_holds(&place.copy().read().open_filter("f").unwrap(), 0..100);
}

#[test]
fn an_interval_store_syncs_by_itself() {
    let place = Place::new();
    let soon = Durability::Interval(Duration::from_millis(5));
    let store = Store::options().durability(soon).open(&place.path).unwrap();
    store.filter("f", FilterConfig::default()).unwrap().insert("a").unwrap();
    let is_logged = || {
        std::thread::sleep(Duration::from_millis(10));
        place.read().open_filter("f").is_ok_and(|filter| filter.contains("a").unwrap())
    };
    assert!((0..3000).any(|_| is_logged()));
}

#[test]
fn old_log_and_versions_are_reclaimed() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(1_000_000, 0.01)).unwrap();
    fill(&filter, 0..50_000);
    for round in 0..80 {
        fill(&filter, 100_000 + round * 3..100_003 + round * 3);
        store.checkpoint().unwrap();
    }
    assert!(place.files(".pages").len() <= 34 && place.files(".log").len() == 1);
    assert!(place.page_bytes() < 3 * filter.stats().bytes);
    assert_holds(&place.read().open_filter("f").unwrap(), 100_000..100_240);
}
