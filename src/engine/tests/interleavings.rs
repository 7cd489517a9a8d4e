//! The real engine on the simulated disk, with shuttle choosing which thread runs at every lock and
//! every disk operation. A failure prints the schedule that replays it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, UNIX_EPOCH};

use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, FailurePersistence, Runner, thread};

use super::held;
use crate::engine::{Staged, tick};
use crate::simulation::rig::{Rig, STORE, key, keys};
use crate::sync::checked;
use crate::{Batch, CompactOptions, Error, Filter, FilterConfig, ManualClock, Store};

type Work = Box<dyn FnOnce() + Send>;

/// `EVERBLOOM_INTERLEAVINGS` sets how many are tried.
fn explore(scenario: fn()) {
    let count = std::env::var("EVERBLOOM_INTERLEAVINGS").map_or(100, |n| n.parse().unwrap());
    let mut config = Config::new();
    (config.stack_size, config.failure_persistence) = (4 << 20, FailurePersistence::Print);
    Runner::new(RandomScheduler::new_from_seed(1, count), config.clone()).run(scenario);
    Runner::new(PctScheduler::new_from_seed(2, 4, count), config).run(scenario);
}

/// Runs each piece of work on a thread of its own.
fn together<const N: usize>(all: [Work; N]) {
    checked::interleave(|| {
        for thread in all.map(thread::spawn) {
            thread.join().unwrap();
        }
    });
}

fn with<T: Clone + Send + 'static>(shared: &T, work: impl FnOnce(T) + Send + 'static) -> Work {
    let shared = shared.clone();
    Box::new(move || work(shared))
}

/// Inserts keys in order, and says how many have been acknowledged.
#[derive(Clone)]
struct Feed {
    filter: Filter,
    acknowledged: Arc<AtomicUsize>,
}

impl Feed {
    fn new(store: &Store, name: &str, config: FilterConfig) -> Self {
        Self { filter: store.filter(name, config).unwrap(), acknowledged: Arc::default() }
    }

    fn insert(&self, count: usize) {
        let start = self.acknowledged.load(SeqCst);
        if count == 1 {
            self.filter.insert(key(start)).unwrap();
        } else {
            self.filter.insert_many(keys(start..start + count)).unwrap();
        }
        self.acknowledged.store(start + count, SeqCst);
    }

    fn writer(&self) -> Work {
        with(self, |feed| [1, 40, 1].into_iter().for_each(|count| feed.insert(count)))
    }

    fn check_in(&self, filter: &Filter) {
        let count = self.acknowledged.load(SeqCst);
        assert!(count == 0 || filter.contains(key(count - 1)).unwrap());
        assert_eq!(held(filter, 0..count), count);
    }

    fn reader(&self) -> Work {
        with(self, |feed| (0..4).for_each(|_| feed.check_in(&feed.filter)))
    }

    fn check_after_power_cut(&self, rig: &Rig) -> Filter {
        self.check_in(&self.filter);
        rig.disk.cut_power();
        let filter = rig.options().open(STORE).unwrap().open_filter(self.filter.name()).unwrap();
        self.check_in(&filter);
        filter
    }
}

/// A table that begins as one page.
fn tiny() -> FilterConfig {
    FilterConfig::new(1, 1e-12)
}

#[test]
fn a_cut_falls_between_writes_and_never_inside_one() {
    explore(|| {
        let rig = Rig::new(1);
        let store = rig.options().open(STORE).unwrap();
        let [a, b] = ["a", "b"].map(|name| Feed::new(&store, name, tiny()));
        let chain = Feed::new(&store, "chain", tiny().growth(2));
        let checkpoints = with(&store, |store| (0..2).for_each(|_| store.checkpoint().unwrap()));
        together([a.writer(), b.writer(), chain.writer(), checkpoints, a.reader(), chain.reader()]);
        // A write on both sides of a cut would be counted twice.
        assert_eq!(a.check_after_power_cut(&rig).stats().count, 42);
        let reader = rig.options().open_read_only(STORE).unwrap();
        for feed in [b, chain] {
            feed.check_in(&reader.open_filter(feed.filter.name()).unwrap());
        }
    });
}

#[test]
fn no_lookup_misses_a_key_while_a_table_is_repacked_and_doubles() {
    explore(|| {
        let rig = Rig::new(10);
        let store = rig.options().open(STORE).unwrap();
        let feed = Feed::new(&store, "f", tiny().seed(1));
        // With this seed, that is less than 300 keys short of doubling.
        feed.insert(3900);
        assert_eq!(feed.filter.stats().bytes, 8 << 12);
        let writer =
            with(&feed, |feed| [1, 150, 1, 150].into_iter().for_each(|count| feed.insert(count)));
        let reader = || {
            with(&feed, |feed| {
                for start in (0..3600).step_by(300) {
                    assert_eq!(held(&feed.filter, start..start + 20), 20);
                    assert!(feed.filter.contains(key(start)).unwrap());
                }
            })
        };
        together([writer, reader(), reader(), with(&store, |store| store.checkpoint().unwrap())]);
        assert!(feed.filter.stats().bytes > 8 << 12);
        assert_eq!(
            feed.check_after_power_cut(&rig).stats().count,
            feed.acknowledged.load(SeqCst) as u64
        );
    });
}

#[test]
fn of_two_writers_with_one_key_exactly_one_finds_it_new() {
    explore(|| {
        let store = Rig::new(2).options().open(STORE).unwrap();
        let new = Arc::new(AtomicUsize::new(0));
        let writer = || {
            with(&(store.clone(), new.clone()), |(store, new)| {
                let filter = store.filter("f", tiny()).unwrap();
                new.fetch_add(filter.insert("key").unwrap().into(), SeqCst);
            })
        };
        together([writer(), writer(), with(&store, |store| store.checkpoint().unwrap())]);
        assert_eq!((new.load(SeqCst), store.filter_names().len()), (1, 1));
    });
}

#[test]
fn a_layer_comes_and_goes_under_writers_and_lookups() {
    explore(|| {
        let rig = Rig::new(3);
        let store = rig.options().memory_limit(1 << 20).open(STORE).unwrap();
        let feed = Feed::new(&store, "f", tiny());
        feed.insert(10);
        store.checkpoint().unwrap();
        let evictions = with(&store, |store| {
            let slot = store.engine().directory().get("f").unwrap();
            for _ in 0..3 {
                slot.lock().current().unwrap().evict_idle(0);
                store.checkpoint().unwrap();
                tick(store.engine()).unwrap();
            }
        });
        together([feed.writer(), feed.reader(), feed.reader(), evictions]);
        assert_eq!(feed.check_after_power_cut(&rig).stats().count, 52);
    });
}

#[test]
fn a_rebuild_misses_no_insert_and_no_removal() {
    explore(|| {
        let rig = Rig::new(4);
        let store = rig.options().open(STORE).unwrap();
        let feed = Feed::new(&store, "f", tiny().keep_digests(true));
        feed.insert(600);
        feed.filter.insert_many(["gone", "back", "again"]).unwrap();
        feed.filter.remove("again").unwrap();
        let remover = with(&feed.filter, |filter| {
            assert_eq!(filter.remove_many(["gone", "back"]).unwrap(), [true, true]);
            assert_eq!(filter.insert_many(["back", "again"]).unwrap(), [true, true]);
            assert!(filter.remove("again").unwrap());
        });
        let rebuild = with(&store, |store| drop(store.compact(&CompactOptions::new()).unwrap()));
        let checkpoint = with(&store, |store| store.checkpoint().unwrap());
        together([feed.writer(), remover, rebuild, checkpoint, feed.reader()]);
        let answers = |filter: &Filter| filter.contains_many(["gone", "back", "again"]).unwrap();
        assert_eq!(answers(&feed.filter), [false, true, false]);
        assert_eq!(answers(&feed.check_after_power_cut(&rig)), [false, true, false]);
    });
}

/// The log lacks what only a checkpoint stores of a staged filter.
#[test]
fn a_reader_with_an_older_manifest_does_not_replay_a_take_over() {
    explore(|| {
        let rig = Rig::new(6);
        let store = rig.options().open(STORE).unwrap();
        let hasher = store.filter("f", tiny()).unwrap().hasher();
        let engine = store.engine().clone();
        let staged = Staged::copy(&engine, &engine.directory().get("f").unwrap()).unwrap();
        store.checkpoint().unwrap();
        staged.insert(&[hasher.digest(b"unlogged")]).unwrap();
        let finisher = Box::new(move || {
            let (_, ticket) = staged.take_over().unwrap();
            engine.journal.sync(ticket).unwrap();
            store.open_filter("f").unwrap().insert("later").unwrap();
        });
        let options = rig.options();
        let reader = Box::new(move || {
            let filter = options.open_read_only(STORE).unwrap().open_filter("f").unwrap();
            assert_ne!(filter.contains_many(["unlogged", "later"]).unwrap(), [false, true]);
        });
        together([finisher, reader]);
    });
}

#[test]
fn whoever_sees_a_cursor_finds_the_keys_that_came_with_it() {
    explore(|| {
        let filter = Rig::new(7).options().open(STORE).unwrap().filter("f", tiny()).unwrap();
        let batch = Batch::new().keys(["key"]).cursor("offset", "1");
        let reader = with(&filter, |filter| {
            assert!(filter.cursor("offset").unwrap().is_none() || filter.contains("key").unwrap());
        });
        together([with(&filter, |filter| drop(filter.commit(batch).unwrap())), reader]);
    });
}

#[test]
fn the_clock_never_ages_a_filter_on_event_time_that_takes_a_name() {
    explore(|| {
        let (rig, hour) = (Rig::new(8), Duration::from_secs(3600));
        let clock = ManualClock::new(UNIX_EPOCH + 1000 * hour);
        let store = rig.options().clock(&clock).open(STORE).unwrap();
        let window = tiny().window(hour).seed(1);
        store.filter("f", window.clone()).unwrap().insert("old").unwrap();
        let history = store.filter("history", window.event_time(true)).unwrap();
        history.advance_time(UNIX_EPOCH).unwrap();
        history.insert("key").unwrap();
        clock.advance(2 * hour);
        let renamer =
            with(&store, |store| drop(store.engine().rename_filter("history", "f", true).unwrap()));
        together([with(&store, |store| tick(store.engine()).unwrap()), renamer]);
        assert!(store.open_filter("f").unwrap().contains("key").unwrap());
    });
}

#[test]
fn a_reader_finds_a_key_under_one_name_or_the_next_across_a_rotation() {
    explore(|| {
        let rig = Rig::new(9);
        let store = rig.options().open(STORE).unwrap();
        let make = |name| store.filter(name, tiny().seed(1)).unwrap();
        make("today").insert("a").unwrap();
        make("yesterday");
        let reader = rig.options().open_read_only(STORE).unwrap();
        let days = ["today", "yesterday"].map(|name| reader.open_filter(name).unwrap());
        store.drop_filter("yesterday").unwrap();
        store.rename_filter("today", "yesterday").unwrap();
        make("today");
        let asker = with(&days, |days| {
            for _ in 0..200 {
                thread::yield_now();
                assert!(days.iter().any(|day| day.contains("a").unwrap()));
            }
        });
        together([asker, with(&reader, |reader| reader.refresh().unwrap())]);
    });
}

#[test]
fn a_slot_is_dropped_made_and_replaced_without_losing_a_write() {
    explore(|| {
        let rig = Rig::new(5);
        let store = rig.options().open(STORE).unwrap();
        store.filter("f", tiny().seed(1)).unwrap();
        let ignore_races = |outcome: crate::Result<()>| match outcome {
            Ok(()) | Err(Error::FilterNotFound(_) | Error::Busy(_)) => {}
            Err(error) => panic!("{error}"),
        };
        let dropper = with(&store, move |store| ignore_races(store.drop_filter("f")));
        let writer = with(&store, move |store| {
            ignore_races(store.filter("f", tiny()).and_then(|f| f.insert("written")).map(drop));
        });
        let replacer = with(&store, move |store| {
            ignore_races(store.replace_filter("f", tiny().seed(2)).and_then(|replacement| {
                replacement.insert_many(["replaced"])?;
                replacement.shrink(true).commit().map(drop)
            }));
        });
        together([dropper, writer, replacer, with(&store, |store| store.checkpoint().unwrap())]);
        // Whatever the order was, the log and the checkpoint must tell the same story as memory.
        let state = |store: &Store| {
            let filter = store.open_filter("f").ok()?;
            Some((filter.stats().seed, filter.contains_many(["written", "replaced"]).unwrap()))
        };
        let before = state(&store);
        rig.disk.cut_power();
        assert_eq!(state(&rig.options().open(STORE).unwrap()), before);
    });
}
