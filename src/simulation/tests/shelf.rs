//! Filters that are not open, while their pages move and their time passes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, UNIX_EPOCH};

use parking_lot::Mutex;

use super::answers;
use crate::simulation::rig::{Rig, STORE, keys};
use crate::{CompactOptions, Durability, FilterConfig, Store};

/// So many that a table has pages.
const KEYS: usize = 80;

fn open_count(store: &Store) -> usize {
    store.engine().directory().open_count()
}

fn fill(store: &Store, names: &[&str]) {
    for name in names {
        let filter = store.filter(name, FilterConfig::new(100, 1e-9)).unwrap();
        filter.insert_many(keys(0..KEYS)).unwrap();
    }
}

#[test]
fn a_filter_is_opened_when_asked_for_and_goes_back_when_idle() {
    let rig = Rig::new(1);
    fill(&rig.options().open(STORE).unwrap(), &["a", "b", "c"]);
    let store = rig.options().open(STORE).unwrap();
    store.create_snapshot("s").unwrap();
    assert_eq!(store.filter_names(), ["a", "b", "c"]);
    assert_eq!((store.stats().unwrap().filters.len(), open_count(&store)), (3, 0));

    let held = store.open_filter("a").unwrap();
    store.open_filter("b").unwrap().insert("more").unwrap();
    assert_eq!(open_count(&store), 2);
    for _ in 0..33 {
        crate::engine::tick(store.engine()).unwrap();
    }
    assert_eq!(open_count(&store), 1);
    assert!(held.insert("more").unwrap());
    assert!(store.open_filter("b").unwrap().contains("more").unwrap());
}

#[test]
fn a_filter_that_is_opened_at_any_point_of_the_move_of_its_pages_keeps_them() {
    for turn in 0.. {
        let rig = Rig::new(1);
        let store = rig.options().open(STORE).unwrap();
        fill(&store, &["a", "b", "goes"]);
        store.checkpoint().and_then(|()| store.drop_filter("goes")).unwrap();
        store.close().unwrap();

        let (store, opened) = (rig.options().open(STORE).unwrap(), Arc::new(Mutex::new(None)));
        let (its_store, its_opened, mut turns) = (store.clone(), opened.clone(), 0..);
        let open = move |_: crate::storage::disk::simulated::Operation| {
            if turns.next() == Some(turn) {
                *its_opened.lock() = Some(its_store.open_filter("a").unwrap());
            }
        };
        rig.disk.with_hook(open, || store.compact(&CompactOptions::new())).unwrap();
        let Some(filter) = opened.lock().take() else { return assert!(turn > 20) };
        filter.insert("more").unwrap();
        store.open_filter("b").unwrap().insert("more").unwrap();
        store.checkpoint().unwrap();
        rig.disk.cut_power();
        assert!(rig.is_clean(), "turn {turn}");
        let found = answers(&rig.read_only().unwrap(), KEYS).unwrap();
        assert_eq!([&found["a"], &found["b"]], [&[true; KEYS]; 2]);
    }
}

#[test]
fn a_filter_that_nobody_opens_expires_all_the_same() {
    let (rig, minute) = (Rig::new(1), Duration::from_mins(1));
    let store = rig.options().open(STORE).unwrap();
    fill(&store, &["brief"]);
    store.open_filter("brief").unwrap().set_expiry(Some(UNIX_EPOCH + minute)).unwrap();
    store
        .filter("window", FilterConfig::new(100, 0.01).window(minute))
        .unwrap()
        .insert("a")
        .unwrap();
    store.close().unwrap();

    let store = rig.options().open(STORE).unwrap();
    rig.clock_micros.store(120_000_000, Relaxed);
    assert_eq!(store.filter_names(), ["window"]);
    crate::engine::tick(store.engine()).unwrap();
    assert!(rig.files(".pages").is_empty());
}

#[test]
fn filters_count_against_the_limit_and_a_snapshot_shares_those_that_have_not_changed() {
    const FILTERS: u64 = 2000;
    let rig = Rig::new(1);
    let mut options = rig.options().durability(Durability::Interval(Duration::from_secs(1)));
    options.env.tuning = crate::Options::default().env.tuning;
    let store = options.clone().open(STORE).unwrap();
    for number in 0..FILTERS {
        store.filter(&number.to_string(), FilterConfig::new(10, 0.01)).unwrap();
    }
    store.checkpoint().unwrap();
    let reader = || options.clone().memory_limit(8 << 20).open_read_only(STORE).unwrap();
    let used = || reader().stats().unwrap().memory_bytes;
    let alone = used();
    assert!((50..400).contains(&(alone / FILTERS)), "{alone}");
    for name in ["a", "b", "c"] {
        store.create_snapshot(name).unwrap();
    }
    assert_eq!(used() - alone, 3 * 16 * FILTERS);

    let reader = reader();
    for name in reader.filter_names() {
        assert!(!reader.open_filter(&name).unwrap().contains("a").unwrap());
        assert!(open_count(&reader) < 700);
    }
}

#[test]
fn a_snapshots_filter_goes_back_on_the_shelf_as_the_snapshot_has_it() {
    let rig = Rig::new(1);
    let store = rig.options().open(STORE).unwrap();
    fill(&store, &["a", "b", "c", "d"]);
    store.create_snapshot("then").unwrap();
    store.open_filter("a").unwrap().insert("later").unwrap();
    store.checkpoint().unwrap();
    let then = rig.options().memory_limit(32 << 10).open_snapshot(STORE, "then").unwrap();
    for name in ["a", "b", "c", "a"] {
        assert!(!then.open_filter(name).unwrap().contains("later").unwrap());
        assert!(open_count(&then) < 3);
    }
}

#[test]
fn a_reader_with_the_writers_limit_opens_a_log_whose_one_batch_is_far_larger() {
    let rig = Rig::new(1);
    let store = rig.options().memory_limit(32 << 10).open(STORE).unwrap();
    let filter = store.filter("f", FilterConfig::new(100_000, 1e-9)).unwrap();
    filter.insert_many(keys(0..20_000)).unwrap();
    let reader = rig.options().memory_limit(32 << 10).open_read_only(STORE).unwrap();
    assert_eq!(answers(&reader, 20_000).unwrap()["f"], [true; 20_000]);
}
