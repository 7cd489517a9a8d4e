//! A window as one table, against an exact model and over a long life.

use std::collections::HashMap;
use std::time::Duration;

use everbloom::{Filter, FilterConfig, Store};
use fastrand::Rng;

use crate::support::{Place, assert_holds, clock, fill, hits};

const WINDOW: u64 = 400;
const GENERATION: Duration = Duration::from_secs(WINDOW / 4);

fn config() -> FilterConfig {
    FilterConfig::default().window(Duration::from_secs(WINDOW)).seed(1)
}

/// For each key, when the generation ends that holds it.
#[derive(Default)]
struct Model {
    ends: HashMap<u64, u64>,
    now: u64,
    end: u64,
}

impl Model {
    fn has(&self, key: u64) -> bool {
        self.ends.get(&key).is_some_and(|end| end + WINDOW > self.now)
    }

    fn insert(&mut self, key: u64, renew: bool) -> bool {
        if self.now >= self.end {
            self.end = self.now + WINDOW / 4;
        }
        let is_new = !self.has(key);
        if is_new || renew {
            self.ends.insert(key, self.end);
        }
        is_new
    }

    fn check(&self, filter: &Filter, keys: &[u64]) {
        let expected: Vec<_> = keys.iter().map(|&key| self.has(key)).collect();
        assert_eq!(
            filter.contains_many(keys.iter().map(|key| key.to_le_bytes())).unwrap(),
            expected
        );
        for (&key, expected) in keys.iter().zip(expected).take(30) {
            assert_eq!(filter.contains(key.to_le_bytes()).unwrap(), expected);
        }
    }
}

/// `EVERBLOOM_WINDOW_SEEDS` makes it try more.
#[test]
fn it_agrees_with_an_exact_model_through_many_turns_of_its_tags() {
    let seeds = std::env::var("EVERBLOOM_WINDOW_SEEDS").map_or(4, |text| text.parse().unwrap());
    for seed in 0..seeds {
        let (place, clock, mut rng) = (Place::new(), clock(), Rng::with_seed(seed));
        let (renew, mut model, mut next) = (seed % 2 == 0, Model::default(), 1);
        let open = || {
            // With so little memory, the table is often on disk.
            let limit = if seed % 4 < 2 { 1 << 30 } else { 8 << 20 };
            let store =
                Store::options().clock(&clock).memory_limit(limit).open(&place.path).unwrap();
            let ballast = store.filter("ballast", FilterConfig::new(4_280_000, 0.01)).unwrap();
            fill(&ballast, 0..1000);
            (store.filter("f", config().renew(renew)).unwrap(), store)
        };
        let (mut filter, mut store) = open();
        let reader = Store::options().clock(&clock).open_read_only(&place.path).unwrap();
        for _ in 0..150 {
            let most = rng.choice([1, 1, 30, 400, 3000]).unwrap();
            let recent = |rng: &mut Rng, next: u64| next - rng.u64(1..=next.min(12_000));
            let mut keys: Vec<_> =
                (0..rng.usize(..=most)).map(|_| recent(&mut rng, next)).collect();
            keys.extend(next..next + rng.u64(..=most as u64));
            next = keys.iter().fold(next, |next, &key| next.max(key + 1));
            let bytes = || keys.iter().map(|key| key.to_le_bytes());
            match rng.u8(..20) {
                0 => {
                    let expected: Vec<_> = keys
                        .iter()
                        .map(|key| model.has(*key) & model.ends.remove(key).is_some())
                        .collect();
                    assert_eq!(filter.remove_many(bytes()).unwrap(), expected, "seed {seed}");
                }
                1..3 => store.checkpoint().unwrap(),
                3 => {
                    store.close().unwrap();
                    (filter, store) = open();
                }
                4..7 => {
                    for &key in keys.iter().take(10) {
                        assert_eq!(
                            filter.insert(key.to_le_bytes()).unwrap(),
                            model.insert(key, renew),
                            "seed {seed}"
                        );
                    }
                }
                _ => {
                    let expected: Vec<_> =
                        keys.iter().map(|&key| model.insert(key, renew)).collect();
                    assert_eq!(filter.insert_many(bytes()).unwrap(), expected, "seed {seed}");
                }
            }
            let seconds = if rng.u8(..70) == 0 { 100_000_000 } else { rng.u64(..90) };
            clock.advance(Duration::from_secs(seconds));
            model.now += seconds;
            let probes: Vec<_> = (0..500).map(|_| recent(&mut rng, next)).collect();
            model.check(&filter, &probes);
            if rng.u8(..3) == 0 {
                reader.refresh().unwrap();
                model.check(&reader.open_filter("f").unwrap(), &probes);
            }
        }
    }
}

#[test]
fn a_key_that_comes_back_in_every_generation_has_one_entry() {
    let (place, clock) = (Place::new(), clock());
    let store = place.open_at(&clock);
    let filter = store.filter("f", config()).unwrap();
    assert_eq!(fill(&filter, 0..20_000), 20_000);
    let bytes = filter.stats().bytes;
    for _ in 0..20 {
        clock.advance(GENERATION);
        assert_eq!(fill(&filter, 0..20_000), 0);
    }
    place.in_each_state(&store, &clock, |store| {
        let filter = store.open_filter("f").unwrap();
        assert_holds(&filter, 0..20_000);
        let stats = filter.stats();
        assert!(stats.count == 20_000 && stats.bytes <= bytes * 5 / 4, "{stats:?}");
    });
}

#[test]
fn memory_and_disk_follow_a_stream_that_falls_to_a_hundredth() {
    let (place, clock) = (Place::new(), clock());
    let store = place.open_at(&clock);
    let (filter, mut next) = (store.filter("f", config()).unwrap(), 0);
    let mut windows = |count: u64, keys: u64| {
        for _ in 0..4 * count {
            clock.advance(GENERATION);
            next += fill(&filter, next..next + keys);
        }
        store.checkpoint().unwrap();
        assert_holds(&filter, next - 5 * keys..next);
        assert_eq!(hits(&filter, next - 6 * keys..next - 5 * keys), 0);
        (filter.stats().bytes, place.page_bytes())
    };
    let (busy, quiet) = (windows(2, 40_000), windows(2, 400));
    assert!(quiet.0 < busy.0 / 40 && quiet.1 < busy.1 / 20, "{busy:?} {quiet:?}");
}

/// `EVERBLOOM_WINDOW_KEYS` sets the keys of a generation.
#[test]
fn a_year_of_a_daily_window_stays_flat() {
    let keys = std::env::var("EVERBLOOM_WINDOW_KEYS").map_or(1500, |text| text.parse().unwrap());
    let (place, clock) = (Place::new(), clock());
    let sync = everbloom::Durability::Interval(Duration::from_secs(60));
    let store = Store::options().clock(&clock).durability(sync).open(&place.path).unwrap();
    let filter =
        store.filter("f", config().fp_rate(0.01).window(Duration::from_hours(24))).unwrap();
    let mut months = Vec::new();
    for generation in 0..4 * 365 {
        clock.advance(Duration::from_hours(6));
        fill(&filter, generation * keys..(generation + 1) * keys + keys / 4);
        if generation % 120 == 119 {
            store.checkpoint().unwrap();
            assert_holds(&filter, (generation - 4) * keys..(generation + 1) * keys);
            assert!(filter.measure().unwrap().estimated_fp_rate <= 0.01);
            months.push([store.stats().unwrap().memory_bytes, place.page_bytes()]);
        }
    }
    println!("memory and page files at the end of each month: {months:?}");
    for figure in 0..2 {
        let peak = |months: &[[u64; 2]]| months.iter().map(|month| month[figure]).max().unwrap();
        assert!(peak(&months[6..]) <= peak(&months[..3]) * 5 / 4, "{months:?}");
    }
}
