//! Inserts, batches, cursors, and the filters of a store.

use std::time::Duration;

use everbloom::{Batch, Durability, Error, FilterConfig, Layout, Store};

use crate::support::{Place, assert_holds, count_true, fill, hits, keys};

#[test]
fn any_bytes_are_a_key() {
    let place = Place::new();
    let odd: [&[u8]; 5] = [b"", b"\0", b"\0\0", b"\xff", b"a\0\xffb"];
    let filter = place.open().filter("f", FilterConfig::new(10, 1e-9)).unwrap();
    assert_eq!(filter.insert_many(odd).unwrap(), [true; 5]);
    drop(filter);
    assert_eq!(place.read().open_filter("f").unwrap().contains_many(odd).unwrap(), [true; 5]);
}

#[test]
fn a_key_is_new_at_most_once() {
    let place = Place::new();
    let filter = place.open().filter("f", FilterConfig::new(100, 1e-12)).unwrap();
    assert_eq!(filter.insert_many(["a", "b", "a"]).unwrap(), [true, true, false]);
    let answers: Vec<Vec<bool>> = std::thread::scope(|scope| {
        let insert = || -> Vec<bool> {
            let batch = |start| filter.insert_many(keys(start..start + 500)).unwrap();
            (0..10_000).step_by(500).flat_map(batch).collect()
        };
        let threads: Vec<_> = (0..16).map(|_| scope.spawn(insert)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!((0..10_000).all(|key| answers.iter().filter(|answers| answers[key]).count() == 1));
}

#[test]
fn one_batch_may_grow_many_layers_and_repeat_itself_across_them() {
    for layout in [Layout::Blocked, Layout::Classic] {
        let place = Place::new();
        let filter = place.open().filter("f", FilterConfig::new(1, 1e-12).layout(layout)).unwrap();
        let new = filter.insert_many(keys(0..40_000).chain(keys(0..40_000))).unwrap();
        assert!(new[..40_000].iter().all(|&new| new) && !new[40_000..].contains(&true));
        let stats = filter.stats();
        assert!(stats.layers.len() > 5 && stats.layers.iter().all(|l| l.count <= l.capacity));
        assert_holds(&place.copy().read().open_filter("f").unwrap(), 0..40_000);
    }
}

#[test]
fn a_batch_that_overfills_a_fixed_filter_fails_whole() {
    let place = Place::new();
    let filter = place.open().filter("f", FilterConfig::new(100, 1e-9).fixed(true)).unwrap();
    fill(&filter, 0..90);
    let too_many = Batch::new().keys(keys(90..101)).cursor("c", "x");
    assert!(matches!(filter.commit(too_many), Err(Error::Full { capacity: 100, .. })));
    assert_eq!((hits(&filter, 0..200), filter.cursor("c").unwrap()), (90, None));
    let just_enough = keys(0..100).chain(keys(0..100));
    assert_eq!(count_true(filter.insert_many(just_enough).unwrap()), 10);
    assert!(!filter.insert(0u64.to_le_bytes()).unwrap());
    assert!(matches!(filter.insert("one more"), Err(Error::Full { .. })));
}

#[test]
fn names_and_cursors_past_their_limits_change_nothing() {
    let place = Place::new();
    let store = place.open();
    for name in [String::new(), "n".repeat(1025)] {
        assert!(matches!(store.filter(&name, FilterConfig::default()), Err(Error::Invalid(_))));
    }
    let name = format!("../\0\n{}", "n".repeat(1019));
    let filter = store.filter(&name, FilterConfig::default()).unwrap();
    let too_long = Batch::new().keys(["a"]).cursor("c", [0; 4097]);
    assert!(filter.commit(too_long).unwrap_err().to_string().contains("4096"));
    assert!(!filter.contains("a").unwrap());
    filter.commit(Batch::new().cursor("c", [7; 4096])).unwrap();
    assert_eq!(place.read().open_filter(&name).unwrap().cursor("c").unwrap().unwrap(), [7; 4096]);
}

#[test]
fn an_existing_filter_ignores_capacity_and_refuses_other_settings() {
    let place = Place::new();
    let store = place.open();
    store.filter("f", FilterConfig::new(1000, 0.01)).unwrap();
    assert_eq!(
        store.filter("f", FilterConfig::new(5, 0.01)).unwrap().stats().initial_capacity,
        1000
    );
    let message = store.filter("f", FilterConfig::new(1000, 0.02)).unwrap_err().to_string();
    assert!(message.contains("0.01") && message.contains("0.02"), "{message}");
    assert!(matches!(
        store.create_filter("f", FilterConfig::default()),
        Err(Error::FilterExists(_))
    ));
}

#[test]
fn a_dropped_filter_stays_gone_when_its_name_is_used_again() {
    let place = Place::new();
    let store = place.open();
    let config = FilterConfig::new(1000, 1e-9).seed(1);
    let old = store.filter("f", config.clone()).unwrap();
    fill(&old, 0..100);
    store.drop_filter("f").unwrap();
    fill(&store.filter("f", config).unwrap(), 100..150);
    assert!(matches!(old.insert("a"), Err(Error::FilterNotFound(_))));
    assert_eq!(hits(&place.copy().open().open_filter("f").unwrap(), 0..150), 50);
}

#[test]
fn a_layer_too_large_for_the_machine_works_by_page() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(1 << 40, 0.001)).unwrap();
    assert!(filter.stats().bytes > 1 << 40);
    assert_eq!(fill(&filter, 0..200), 200);
    store.close().unwrap();
    assert!(place.page_bytes() < 2 << 20);
    assert_eq!(hits(&place.read().open_filter("f").unwrap(), 0..400), 200);
}

#[test]
fn an_insert_that_may_not_wait_is_whole_or_not_at_all() {
    let place = Place::new();
    let synced = place.open().filter("f", FilterConfig::new(100, 1e-12)).unwrap();
    fill(&synced, 0..1);
    assert_eq!(synced.try_insert("a").unwrap(), None);
    assert!(!synced.contains("a").unwrap());
    drop(synced);

    let interval = Durability::Interval(Duration::from_secs(3600));
    let store = Store::options().durability(interval).open(&place.path).unwrap();
    let (filter, mut at_once) = (store.open_filter("f").unwrap(), 0);
    // Through several layers, each of which needs an insert that may wait.
    for key in keys(1..1000) {
        match filter.try_insert(key).unwrap() {
            Some(new) => at_once += u32::from(new),
            None => assert!(filter.insert(key).unwrap()),
        }
        assert_ne!(filter.try_insert(key).unwrap(), Some(true));
        assert_ne!(filter.try_contains(key).unwrap(), Some(false));
    }
    assert!((500..999).contains(&at_once), "{at_once}");
    store.flush().unwrap();
    assert_holds(&place.copy().read().open_filter("f").unwrap(), 0..1000);
    store.close().unwrap();
    assert!(matches!(filter.try_insert("a"), Err(Error::Closed)));
}
