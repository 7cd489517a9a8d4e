//! A month of a one-day window, on a system clock that the test sets.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::{Filter, FilterConfig, Store};

const HOUR_MICROS: u64 = 3_600_000_000;
const KEYS_AN_HOUR: u64 = 2000;
const FP_RATE: f64 = 0.01;

fn keys(hours: Range<u64>) -> impl Iterator<Item = [u8; 8]> {
    (hours.start * KEYS_AN_HOUR..hours.end * KEYS_AN_HOUR).map(u64::to_le_bytes)
}

fn share_found(filter: &Filter, hours: Range<u64>) -> f64 {
    let found = filter.contains_many(keys(hours)).unwrap();
    found.iter().filter(|&&found| found).count() as f64 / found.len() as f64
}

#[test]
fn thirty_days_stay_flat_through_restarts_and_a_clock_that_steps_back() {
    let (dir, clock) = (tempfile::tempdir().unwrap(), Arc::new(AtomicU64::new(0)));
    let open = || {
        let (mut options, clock) = (Store::options(), clock.clone());
        options.env.clock = Some(Arc::new(move || clock.load(Relaxed)));
        options.env.threads = false;
        let store = options.open(dir.path()).unwrap();
        let config = FilterConfig::new(24 * KEYS_AN_HOUR, FP_RATE).seed(1);
        (store.filter("f", config.window(Duration::from_hours(24))).unwrap(), store)
    };
    let (mut filter, mut store) = open();
    let mut daily_peaks = vec![[0; 2]; 30];
    for hour in 0..30 * 24 {
        // On day ten the clock is set back five hours.
        let behind = if hour >= 240 { 5 } else { 0 };
        clock.store((1000 + hour - behind) * HOUR_MICROS, Relaxed);
        if hour % 61 == 60 {
            store.close().unwrap();
            (filter, store) = open();
        }
        crate::engine::tick(store.engine()).unwrap();
        filter.insert_many(keys(hour..hour + 1)).unwrap();

        assert_eq!(share_found(&filter, hour.saturating_sub(24)..hour + 1), 1.0, "hour {hour}");
        assert!(filter.measure().unwrap().estimated_fp_rate <= FP_RATE, "hour {hour}");
        if hour >= 50 {
            let gone = hour - 50..hour - 29 - behind;
            assert!(share_found(&filter, gone) <= 1.3 * FP_RATE, "hour {hour}");
        }
        let stats = store.stats().unwrap();
        let [memory, disk] = &mut daily_peaks[hour as usize / 24];
        (*memory, *disk) = (stats.memory_bytes.max(*memory), stats.disk_bytes.max(*disk));
    }
    println!("peak memory and disk on days 4 and 30: {:?}, {:?}", daily_peaks[3], daily_peaks[29]);
    for figure in 0..2 {
        let peak =
            |days: Range<usize>| daily_peaks[days].iter().map(|day| day[figure]).max().unwrap();
        assert!(peak(15..30) <= peak(3..10) * 11 / 10, "{daily_peaks:?}");
        // The step back puts eleven hours' keys into one generation, which must grow.
        assert!(peak(10..15) <= peak(3..10) * 2, "{daily_peaks:?}");
    }
    let files = std::fs::read_dir(dir.path()).unwrap().count();
    assert!(files <= 12, "{files} files");
}
