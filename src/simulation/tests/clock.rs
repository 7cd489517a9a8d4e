//! Clocks that are wrong.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, UNIX_EPOCH};

use crate::simulation::rig::{Rig, STORE};
use crate::{CompactAction, CompactOptions, Error, FilterConfig, Health};

const START: u64 = 1_000_000;
const YEAR: u64 = 365 * 24 * 60;

fn hourly() -> FilterConfig {
    FilterConfig::new(100, 1e-9).window(Duration::from_hours(1))
}

#[test]
fn a_window_that_a_wrong_clock_left_in_the_future_is_reported_and_can_be_brought_back() {
    for jump in [40, YEAR] {
        let rig = Rig::new(1);
        let set_minute = |minute: u64| rig.clock_micros.store(minute * 60_000_000, Relaxed);
        let store = rig.options().open(STORE).unwrap();
        let filter = store.filter("f", hourly()).unwrap();
        for (minute, key) in [(START, "before"), (START + jump, "ahead"), (START + 1, "after")] {
            set_minute(minute);
            filter.insert(key).unwrap();
        }
        let seen = rig.options().inspect(STORE).unwrap();
        assert_eq!([store.health().health, seen.health], [Health::Degraded; 2]);
        assert_eq!(seen.filters[0].clock_ahead, Some(Duration::from_mins(jump - 1)));

        let action = |options| store.compact(&options).unwrap().filters[0].action;
        assert_eq!(action(CompactOptions::new()), CompactAction::Unchanged);
        assert_eq!(action(CompactOptions::new().filter("f")), CompactAction::Redated);
        assert_eq!(store.health().health, Health::Ok);
        set_minute(START + 30);
        filter.insert("later").unwrap();

        let at = |minute| {
            set_minute(START + minute);
            let read = rig.read_only().unwrap().open_filter("f").unwrap();
            read.contains_many(["before", "ahead", "after", "later"]).unwrap()
        };
        // The step forward itself took the first key, if it was long enough.
        assert_eq!(at(60), [jump != YEAR, true, true, true]);
        assert_eq!(at(77), [false, false, false, true]);
        assert_eq!(at(106), [false; 4]);
    }
}

#[test]
fn milliseconds_taken_for_seconds_are_refused() {
    let store = Rig::new(1).options().open(STORE).unwrap();
    let filter = store.filter("f", hourly().event_time(true)).unwrap();
    let now = Duration::from_secs(1_800_000_000);
    filter.advance_time(UNIX_EPOCH + now).unwrap();
    filter.insert("a").unwrap();
    let refusal = filter.advance_time(UNIX_EPOCH + now * 1000);
    assert!(matches!(refusal, Err(Error::Invalid(why)) if why.contains("past the year 9999")));
    assert!(filter.contains("a").unwrap());
    assert_eq!(store.health().health, Health::Ok);
}
