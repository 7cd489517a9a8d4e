//! Filters that forget.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use everbloom::{Error, Filter, FilterConfig};

use crate::support::{Place, assert_holds, clock, fill, hits, keys};

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;
const ABSENT: u64 = 1 << 40;

fn at(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_800_000_000 + seconds)
}

fn windowed(place: &Place, capacity: u64, fp_rate: f64, seconds: u64) -> Filter {
    let config = FilterConfig::new(capacity, fp_rate).window(Duration::from_secs(seconds));
    place.open().filter("f", config.event_time(true)).unwrap()
}

#[test]
fn a_week_survives_a_restart_on_day_three() {
    let place = Place::new();
    let filter = windowed(&place, 100, 1e-9, 7 * DAY);
    assert!(filter.insert("a").unwrap_err().to_string().contains("advance_time"));
    filter.advance_time(at(0)).unwrap();
    filter.insert_many(["a", "again"]).unwrap();
    filter.advance_time(at(3 * DAY)).unwrap();
    drop(filter);

    let filter = windowed(&place, 100, 1e-9, 7 * DAY);
    assert!(!filter.insert("again").unwrap());
    filter.advance_time(at(6 * DAY)).unwrap();
    assert!(filter.contains("a").unwrap());
    filter.advance_time(at(9 * DAY)).unwrap();
    filter.advance_time(at(DAY)).unwrap();
    for filter in [&filter, &place.read().open_filter("f").unwrap()] {
        assert_eq!(filter.contains_many(["a", "again"]).unwrap(), [false, true]);
    }
    assert!(filter.insert("a").unwrap());
}

#[test]
fn a_reader_works_out_expiry_by_the_system_clock() {
    let place = Place::new();
    let window = Duration::from_millis(400);
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(100, 1e-9).window(window)).unwrap();
    let before = SystemTime::now();
    filter.insert("a").unwrap();
    assert!(matches!(filter.advance_time(before), Err(Error::Unsupported(_))));
    store.close().unwrap();

    let reader = place.read().open_filter("f").unwrap();
    assert!(reader.contains("a").unwrap() || before.elapsed().unwrap() >= window);
    std::thread::sleep(window * 5 / 4);
    assert!(!reader.contains("a").unwrap());
    assert!(reader.stats().layers.is_empty());
}

#[test]
fn in_a_chain_a_generation_grows_past_its_capacity_within_the_rate() {
    let place = Place::new();
    let config = FilterConfig::new(1000, 0.01).growth(2).window(Duration::from_secs(DAY));
    let filter = place.open().filter("f", config.event_time(true)).unwrap();
    for part in 0..5 {
        filter.advance_time(at(part * DAY / 4)).unwrap();
        fill(&filter, part * 30_000..(part + 1) * 30_000);
    }
    assert_holds(&filter, 0..150_000);
    assert!(
        filter.stats().layers.len() > 15 && filter.measure().unwrap().estimated_fp_rate <= 0.01
    );
    assert!(hits(&filter, ABSENT..ABSENT + 100_000) <= 1000);
}

fn hourly() -> FilterConfig {
    FilterConfig::new(100, 1e-9).window(Duration::from_secs(HOUR))
}

#[test]
fn without_renewal_a_key_that_keeps_repeating_is_new_once_a_window() {
    let (place, clock) = (Place::new(), clock());
    let mut store = place.open_at(&clock);
    let mut new_at = [const { Vec::new() }; 3];
    for minute in 0..200 {
        if minute == 40 {
            store.close().unwrap();
            store = place.open_at(&clock);
        }
        let once = store.filter("once", hourly().renew(false)).unwrap();
        let renewed = store.filter("renewed", hourly()).unwrap();
        let new =
            [once.insert("a"), once.insert_many(["b"]).map(|new| new[0]), renewed.insert("a")];
        for (new, minutes) in new.into_iter().zip(&mut new_at) {
            minutes.extend(new.unwrap().then_some(minute));
        }
        clock.advance(Duration::from_secs(60));
    }
    assert_eq!(new_at, [vec![0, 75, 150], vec![0, 75, 150], vec![0]]);
    assert!(matches!(store.filter("once", hourly().renew(true)), Err(Error::Mismatch { .. })));
    let refusal = store.filter("plain", FilterConfig::default().renew(false)).unwrap_err();
    assert_eq!(refusal.to_string(), "no-renew needs a window");
}

#[test]
fn a_removal_from_a_window_costs_no_other_key_and_expires_with_it() {
    let (place, clock) = (Place::new(), clock());
    let store = place.open_at(&clock);
    let filter = store.filter("f", hourly()).unwrap();
    fill(&filter, 0..1000);
    clock.advance(Duration::from_secs(HOUR / 2));
    fill(&filter, 400..2000);
    assert_eq!(filter.remove_many(keys(0..500)).unwrap(), [true; 500]);
    assert_eq!(filter.remove_many(["absent", "absent"]).unwrap(), [false; 2]);
    assert_eq!(
        filter.remove_many(keys(500..501).chain(keys(499..501))).unwrap(),
        [true, false, false]
    );
    // The first of these sets bits, and the second finds its own still there.
    assert!(
        filter.insert(0u64.to_le_bytes()).unwrap() && filter.insert(500u64.to_le_bytes()).unwrap()
    );
    place.in_each_state(&store, &clock, |store| {
        let filter = store.open_filter("f").unwrap();
        assert_eq!((hits(&filter, 0..500), filter.stats().window_removals), (1, 499));
        assert!(!filter.contains(1u64.to_le_bytes()).unwrap());
        assert_holds(&filter, 500..2000);
    });

    clock.advance(Duration::from_secs(HOUR));
    assert_eq!((hits(&filter, 1..500), hits(&filter, 500..2000)), (0, 1500));
    clock.advance(Duration::from_secs(HOUR / 4));
    filter.insert("later").unwrap();
    place.in_each_state(&store, &clock, |store| {
        assert_eq!(store.open_filter("f").unwrap().stats().window_removals, 0);
    });
}

#[test]
fn a_claim_that_is_released_and_made_again_lasts_a_whole_window() {
    for replaced in [false, true] {
        let (place, clock) = (Place::new(), clock());
        let store = place.open_at(&clock);
        let filter = store.filter("f", hourly().renew(false)).unwrap();
        let next = replaced.then(|| store.replace_filter("f", FilterConfig::default()).unwrap());
        filter.insert_many(["again", "released"]).unwrap();
        clock.advance(Duration::from_secs(HOUR));
        filter.remove_many(["again", "released"]).unwrap();
        assert_eq!(filter.insert_many(["again", "again"]).unwrap(), [true, false]);
        if let Some(next) = next {
            next.commit().unwrap();
        }
        assert!(!filter.contains("released").unwrap());
        clock.advance(Duration::from_secs(HOUR));
        place.in_each_state(&store, &clock, |store| {
            let filter = store.open_filter("f").unwrap();
            assert!(filter.contains("again").unwrap() && !filter.stats().renew);
        });
    }
}

#[test]
fn too_many_removals_are_refused_whole() {
    let store = everbloom::Store::options().memory_limit(8 << 20).open_temporary().unwrap();
    let filter = store.filter("f", hourly().capacity(240_000)).unwrap();
    fill(&filter, 0..60_000);
    assert!(matches!(filter.remove_many(keys(0..60_000)), Err(Error::OutOfMemory(_))));
    assert_holds(&filter, 0..60_000);
}

#[test]
fn the_removals_of_all_windows_share_one_part_of_the_memory_limit() {
    let store = everbloom::Store::options().memory_limit(8 << 20).open_temporary().unwrap();
    let [first, second] =
        ["first", "second"].map(|name| store.filter(name, hourly().capacity(120_000)).unwrap());
    fill(&first, 0..30_000);
    fill(&second, 0..30_000);
    first.remove_many(keys(0..30_000)).unwrap();
    assert!(matches!(second.remove_many(keys(0..30_000)), Err(Error::OutOfMemory(_))));
    fill(&first, 0..30_000);
    assert_eq!(second.remove_many(keys(0..30_000)).unwrap(), [true; 30_000]);
}
