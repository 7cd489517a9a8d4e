//! Real threads, doing everything at once to a store that does not fit its memory limit.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use everbloom::{CompactOptions, Durability, Error, Filter, FilterConfig, Store};
use fastrand::Rng;

use crate::support::*;

/// Keys from here on are inserted only to be removed.
type Repeated<'a> = Box<dyn Fn(&mut Rng) + Sync + 'a>;

const PASSING: u64 = 1 << 40;
const RATE: f64 = 1e-12;

/// A filter with one writer, which inserts the keys from 0 on.
struct Feed {
    filter: Filter,
    acknowledged: AtomicU64,
}

impl Feed {
    fn write(&self, rng: &mut Rng) {
        let (start, count) = (self.acknowledged.load(SeqCst), rng.choice([1, 1, 20, 500]).unwrap());
        let new = match count {
            1 => self.filter.insert(start.to_le_bytes()).unwrap().into(),
            _ => count_true(self.filter.insert_many(keys(start..start + count)).unwrap()),
        };
        assert_eq!(new, count, "{}", self.filter.name());
        self.acknowledged.store(start + count, SeqCst);
    }

    fn look(&self, rng: &mut Rng) {
        let end = self.acknowledged.load(SeqCst);
        let start = rng.u64(..=end);
        assert_holds(&self.filter, start..end.min(start + 300));
        for number in end.saturating_sub(20)..end {
            assert!(self.filter.contains(number.to_le_bytes()).unwrap(), "key {number} is missing");
        }
    }

    /// The keys that come meanwhile reach the replacement by themselves.
    fn replace(&self, store: &Store) -> everbloom::Result<()> {
        let replacement = store.replace_filter(self.filter.name(), FilterConfig::default())?;
        // One write may have gone to the old filter alone, and not be acknowledged yet.
        let before = self.acknowledged.load(SeqCst);
        let deadline = Instant::now() + Duration::from_secs(60);
        while self.acknowledged.load(SeqCst) == before {
            assert!(Instant::now() < deadline, "the writer has stopped");
            thread::sleep(Duration::from_millis(1));
        }
        replacement.insert_many(keys(0..self.acknowledged.load(SeqCst)))?;
        replacement.shrink(true).commit().map(drop)
    }
}

fn unless_busy<T>(outcome: everbloom::Result<T>) {
    match outcome {
        Ok(_) | Err(Error::Busy(_)) => {}
        Err(error) => panic!("{error}"),
    }
}

/// `EVERBLOOM_STRESS_SECONDS` makes it run for longer.
fn stress(durability: Durability) {
    let seconds = std::env::var("EVERBLOOM_STRESS_SECONDS").map_or(4, |text| text.parse().unwrap());
    let place = Place::new();
    let store = Store::options().memory_limit(8 << 20).durability(durability);
    let store = store.open(&place.path).unwrap();
    let feeds = [
        ("grows", FilterConfig::new(100, RATE)),
        ("kept", FilterConfig::new(100, RATE).keep_digests(true)),
        ("replaced", FilterConfig::new(100, RATE)),
        ("paged", FilterConfig::new(2_000_000, RATE).growth(2)),
        ("chain", FilterConfig::new(100, RATE).growth(2)),
        ("paged table", FilterConfig::new(2_000_000, RATE)),
    ]
    .map(|(name, config)| Feed {
        filter: store.filter(name, config).unwrap(),
        acknowledged: 0.into(),
    });
    // Only one of these fits beside the others, so each use pushes the other out.
    let rivals = ["first", "second"].map(|name| {
        let filter = store.filter(name, FilterConfig::new(400_000, RATE).growth(2)).unwrap();
        fill(&filter, 0..2000);
        filter
    });
    let (started, upkeep_is_done, passing) =
        (Instant::now(), AtomicBool::new(false), AtomicU64::new(PASSING));

    let turn = || (started.elapsed().as_secs() / 4 % 2) as usize;
    let mut steps: Vec<Repeated> = Vec::new();
    for feed in &feeds {
        steps.push(Box::new(|rng| feed.write(rng)));
    }
    for _ in 0..2 {
        steps.push(Box::new(|rng| rng.choice(&feeds).unwrap().look(rng)));
    }
    steps.push(Box::new(|_| assert_holds(&rivals[turn()], 0..2000)));
    steps.push(Box::new(|_| {
        let (kept, start) = (&feeds[1].filter, passing.load(SeqCst));
        fill(kept, start..start + 50);
        assert_eq!(kept.remove_many(keys(start..start + 50)).unwrap(), [true; 50]);
        passing.store(start + 50, SeqCst);
        assert_eq!(hits(kept, PASSING.max(start - 500)..start + 50), 0);
    }));
    let upkeep: [&(dyn Fn() + Sync); 3] = [
        &|| store.checkpoint().unwrap(),
        &|| unless_busy(store.compact(&CompactOptions::new())),
        &|| unless_busy(feeds[2].replace(&store)),
    ];

    thread::scope(|scope| {
        for (seed, step) in (0..).zip(&steps) {
            let (mut rng, upkeep_is_done) = (Rng::with_seed(seed), &upkeep_is_done);
            scope.spawn(move || {
                while !upkeep_is_done.load(SeqCst) {
                    step(&mut rng);
                    thread::sleep(Duration::from_micros(rng.u64(..1000)));
                }
            });
        }
        let goes_on = move |round: &u64| *round < 3 || started.elapsed().as_secs() < seconds;
        let threads = upkeep.map(|work| {
            scope.spawn(move || {
                for _ in (0..).take_while(goes_on) {
                    work();
                    thread::sleep(Duration::from_millis(50));
                }
            })
        });
        let outcomes = threads.map(|thread| thread.join());
        upkeep_is_done.store(true, SeqCst);
        assert!(outcomes.iter().all(Result::is_ok));
    });

    let check = |store: &Store| {
        for feed in &feeds {
            let filter = store.open_filter(feed.filter.name()).unwrap();
            assert_holds(&filter, 0..feed.acknowledged.load(SeqCst));
        }
        assert_eq!(hits(&store.open_filter("kept").unwrap(), PASSING..passing.load(SeqCst)), 0);
    };
    check(&store);
    store.flush().unwrap();
    check(&place.read());
    store.close().unwrap();
    check(&place.read());
    assert!(Store::verify(&place.path).unwrap().is_clean());
}

#[test]
fn no_synced_key_is_ever_missing() {
    stress(Durability::Sync);
}

#[test]
fn no_key_is_ever_missing_between_syncs() {
    stress(Durability::Interval(Duration::from_millis(20)));
}
