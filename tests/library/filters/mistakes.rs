//! Calls that would wipe a filter, and are more likely a slip than a wish.

use std::time::{Duration, UNIX_EPOCH};

use everbloom::{Error, ExportOptions, FilterConfig, ImportOptions, Store};

use crate::support::{Place, assert_holds, clock, fill, hits, keys};

const HOUR: Duration = Duration::from_secs(3600);

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: everbloom::Result<T>, way_out: &str) {
    assert!(matches!(&outcome, Err(Error::Invalid(why)) if why.contains(way_out)), "{outcome:?}");
}

#[test]
fn an_expiry_time_that_has_passed_is_refused() {
    let clock = clock();
    let store = Store::options().clock(&clock).open_temporary().unwrap();
    let filter = store.filter("f", FilterConfig::default()).unwrap();
    fill(&filter, 0..10);
    for time in [UNIX_EPOCH - HOUR, UNIX_EPOCH + HOUR, clock.now()] {
        assert_refused(filter.set_expiry(Some(time)), "drop");
    }
    assert_holds(&filter, 0..10);
    assert_eq!(filter.expiry().unwrap(), None);
}

#[test]
fn a_replacement_with_under_a_tenth_of_the_keys_must_be_meant() {
    let store = Store::temporary().unwrap();
    let filter = store.filter("f", FilterConfig::default()).unwrap();
    fill(&filter, 0..1000);
    let replacement = |count: u64| {
        let next = store.replace_filter("f", FilterConfig::default()).unwrap();
        next.insert_many(keys(0..count).chain(keys(0..count))).unwrap();
        next
    };
    assert_refused(replacement(0).commit(), "shrink");
    assert_refused(replacement(99).commit(), "shrink");
    assert_holds(&filter, 0..1000);
    replacement(100).commit().unwrap();
    assert_eq!(hits(&filter, 0..1000), 100);
    replacement(1).shrink(true).commit().unwrap();
    assert_eq!(hits(&filter, 0..1000), 1);
}

#[test]
fn an_import_with_under_a_tenth_of_the_keys_must_be_meant() {
    let (place, mut file) = (Place::new(), Vec::new());
    let store = place.open();
    let [large, small] =
        ["f", "g"].map(|name| store.filter(name, FilterConfig::default()).unwrap());
    fill(&large, 0..1000);
    fill(&small, 0..99);
    small.export_to(&mut file, &ExportOptions::new()).unwrap();
    let replace = ImportOptions::new().replace(true);
    assert_refused(store.import_from("f", file.as_slice(), &replace), "shrink");
    assert_holds(&large, 0..1000);
    let imported = store.import_from("f", file.as_slice(), &replace.shrink(true)).unwrap();
    assert_eq!(hits(&imported, 0..1000), 99);
}

#[test]
fn an_event_time_far_in_the_future_does_not_empty_a_window() {
    let clock = clock();
    let store = Store::options().clock(&clock).open_temporary().unwrap();
    let filter = store.filter("f", FilterConfig::default().window(HOUR).event_time(true)).unwrap();
    filter.advance_time(clock.now() - 1000 * HOUR).unwrap();
    fill(&filter, 0..10);
    assert_refused(filter.advance_time(clock.now() + 25 * HOUR), "clear");
    assert_holds(&filter, 0..10);

    // Local time may pass for UTC, and a simulation may run on into the future.
    for hours in [14, 24, 25, 500] {
        filter.advance_time(clock.now() + hours * HOUR).unwrap();
        fill(&filter, 0..10);
    }
    clock.advance(500 * HOUR);
    assert_refused(filter.advance_time(clock.now() + 1000 * HOUR), "clear");
    filter.clear().unwrap();
    filter.advance_time(clock.now() + 1000 * HOUR).unwrap();
}
