//! Filters larger than the memory limit.

use std::time::Duration;

use everbloom::{Durability, Error, FilterConfig, Layout, Store};

use crate::support::{Place, assert_holds, fill, keys};

const LIMIT: u64 = 8 << 20;

fn limited(place: &Place) -> Store {
    let unsynced = Durability::Interval(Duration::from_secs(1));
    Store::options().memory_limit(LIMIT).durability(unsynced).open(&place.path).unwrap()
}

#[test]
fn a_paged_filter_answers_exactly_as_its_resident_twin() {
    let (here, there) = (Place::new(), Place::new());
    let config = FilterConfig::new(3_000_000, 1e-5).seed(7);
    let store = limited(&here);
    let paged = store.filter("f", config.clone()).unwrap();
    let resident = there.open().filter("f", config).unwrap();
    for start in (0..600_000).step_by(8000) {
        let batch = || keys(start..start + 10_000).chain(keys(start + 9000..start + 9100));
        assert_eq!(paged.insert_many(batch()).unwrap(), resident.insert_many(batch()).unwrap());
        assert!(store.stats().unwrap().memory_bytes <= LIMIT);
    }
    let (ours, theirs) = (paged.measure().unwrap(), resident.measure().unwrap());
    assert!(!ours.layers[0].resident && theirs.layers[0].resident);
    assert!(store.stats().unwrap().version > 1, "the buffer filled and was merged");
    assert_eq!((ours.count, ours.layers[0].fill), (theirs.count, theirs.layers[0].fill));
    let probes = || keys(550_000..650_000);
    assert_eq!(paged.contains_many(probes()).unwrap(), resident.contains_many(probes()).unwrap());
}

#[test]
fn no_key_slips_between_the_buffer_and_a_checkpoint() {
    let place = Place::new();
    let store = limited(&place);
    let filter = store.filter("f", FilterConfig::new(50_000_000, 0.01)).unwrap();
    for round in 0..20 {
        let numbers = round * 200..(round + 1) * 200;
        fill(&filter, numbers.clone());
        std::thread::scope(|scope| {
            let checkpoint = scope.spawn(|| store.checkpoint().unwrap());
            while !checkpoint.is_finished() {
                assert_holds(&filter, numbers.clone());
            }
        });
    }
}

#[test]
fn a_log_larger_than_the_limit_is_replayed_in_parts() {
    let place = Place::new();
    let filter = place.open().filter("f", FilterConfig::new(6_000_000, 0.01)).unwrap();
    let new = fill(&filter, 0..1_600_000);
    let killed = place.copy();
    let too_small = Store::options().memory_limit(LIMIT).open_read_only(&killed.path);
    assert!(matches!(too_small, Err(Error::OutOfMemory(why)) if why.contains("raise the limit")));

    let store = limited(&killed);
    assert!(store.stats().unwrap().version > 1);
    let filter = store.open_filter("f").unwrap();
    assert_eq!(filter.stats().count, new);
    assert_holds(&filter, 0..50_000);
    assert_holds(&filter, 1_550_000..1_600_000);
}

#[test]
fn an_idle_filter_gives_its_memory_to_a_busy_one() {
    let place = Place::new();
    let store = limited(&place);
    let config = FilterConfig::new(3_000_000, 0.01);
    let [idle, busy] = ["idle", "busy"].map(|name| store.filter(name, config.clone()).unwrap());
    fill(&idle, 0..5000);
    assert!(idle.contains(0u64.to_le_bytes()).unwrap());
    fill(&busy, 0..5000);
    assert!(idle.stats().memory_bytes > 0 && busy.stats().memory_bytes == 0);
    let has_moved_in = |_| {
        std::thread::sleep(Duration::from_millis(50));
        assert_holds(&busy, 0..1000);
        busy.stats().memory_bytes > 0
    };
    assert!((0..1200).any(has_moved_in));
    assert_eq!(idle.stats().memory_bytes, 0);
    assert!(keys(0..5000).all(|key| idle.contains(key).unwrap()));
}

#[test]
fn a_refreshed_reader_under_pressure_keeps_what_only_the_log_has() {
    let place = Place::new();
    let store = place.open();
    let config = FilterConfig::new(3_000_000, 0.01);
    fill(&store.filter("busy", config.clone()).unwrap(), 0..1000);
    store.checkpoint().unwrap();
    fill(&store.filter("idle", config).unwrap(), 0..2000);
    store.checkpoint().unwrap();
    fill(&store.open_filter("idle").unwrap(), 2000..5000);

    let reader = Store::options().memory_limit(LIMIT).open_read_only(&place.path).unwrap();
    reader.refresh().unwrap();
    let busy = reader.open_filter("busy").unwrap();
    // Long enough for the idle layer to be evicted, if it could be.
    for _ in 0..35 {
        std::thread::sleep(Duration::from_millis(100));
        assert_holds(&busy, 0..1000);
    }
    assert_holds(&reader.open_filter("idle").unwrap(), 0..5000);
}

#[test]
fn what_cannot_fit_is_refused_up_front() {
    let place = Place::new();
    let message = Store::options().memory_limit(1 << 20).open(&place.path).unwrap_err().to_string();
    assert!(message.contains("at least 8.0 MiB") && !place.path.exists(), "{message}");
    let classic = FilterConfig::new(100_000_000, 0.01).layout(Layout::Classic);
    assert!(matches!(limited(&place).filter("f", classic), Err(Error::OutOfMemory(_))));
}
