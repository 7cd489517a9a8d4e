//! Publishing and following, through a directory.

use std::fs;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use everbloom::{BackupOptions, Error, Filter, FilterConfig, Follower, Health, Publisher, Store};

use crate::support::{Place, assert_holds, fill, hits};

/// So long that only the first round, and those that a test asks for, take place.
const NEVER: Duration = Duration::from_secs(3600);

/// A published store with 1,000 keys, and a follower of it.
struct Pair {
    publisher: Publisher,
    follower: Follower,
    store: Store,
    filter: Filter,
    place: Place,
    backup: Place,
    copy: Place,
}

impl Pair {
    fn new(every: Duration) -> Self {
        let (place, backup, copy) = (Place::new(), Place::new(), Place::new());
        let store = place.open();
        let filter = store.filter("f", FilterConfig::new(1000, 1e-9).keep_digests(true)).unwrap();
        fill(&filter, 0..1000);
        store.checkpoint().unwrap();
        let publisher = store.publish(&backup.path, every, &BackupOptions::new()).unwrap();
        publisher.publish_now().unwrap();
        let follower = Follower::open(&backup.path, &copy.path, every).unwrap();
        follower.poll_now().unwrap();
        Self { publisher, follower, store, filter, place, backup, copy }
    }

    fn followed(&self) -> Filter {
        self.follower.store().open_filter("f").unwrap()
    }

    /// Brings the follower up to date, and checks that it then answers as the store does.
    #[track_caller]
    fn pass_on(&self) {
        let version = self.publisher.publish_now().unwrap().version;
        assert_eq!(self.follower.poll_now().unwrap().version, version);
        let view = |filter: &Filter| {
            let found = filter.contains_many(crate::support::keys(0..50_000)).unwrap();
            (found, filter.stats().count, filter.stats().layers.len())
        };
        assert!(view(&self.followed()) == view(&self.filter));
        assert_eq!(self.follower.store().filter_names(), self.store.filter_names());
    }
}

#[test]
fn a_follower_goes_through_every_kind_of_change_while_lookups_go_on() {
    let (pair, done) = (Pair::new(NEVER), AtomicBool::new(false));
    let Pair { store, filter, .. } = &pair;
    let held = pair.followed();
    let changes: [&dyn Fn(); 12] = [
        &|| _ = fill(filter, 1000..2000),
        &|| _ = fill(filter, 2000..20_000),
        &|| store.create_snapshot("s").unwrap(),
        &|| _ = fill(filter, 20_000..30_000),
        &|| _ = filter.remove(1500u64.to_le_bytes()).unwrap(),
        &|| _ = filter.insert(1500u64.to_le_bytes()).unwrap(),
        &|| _ = store.create_filter("g", FilterConfig::default()).unwrap(),
        &|| _ = store.compact(&Default::default()).unwrap(),
        &|| store.drop_filter("g").unwrap(),
        &|| store.rollback("s").unwrap(),
        &|| _ = fill(filter, 30_000..31_000),
        &|| store.rollback_filter("s", "f").unwrap(),
    ];
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let started = Instant::now();
            while !done.load(SeqCst) && started.elapsed() < Duration::from_secs(60) {
                assert_holds(&held, 0..1000);
                std::thread::yield_now();
            }
        });
        for change in changes {
            change();
            pair.pass_on();
        }
        done.store(true, SeqCst);
    });
    assert_eq!(hits(&held, 0..50_000), 20_000);
    assert!(matches!(held.insert("key"), Err(Error::ReadOnly)));
}

#[test]
fn a_follower_keeps_count_when_short_chunks_are_sent_again_as_one() {
    let pair = Pair::new(NEVER);
    for key in 1000..1040 {
        fill(&pair.filter, key..key + 1);
        pair.publisher.publish_now().unwrap();
        pair.follower.poll_now().unwrap();
    }
    pair.pass_on();
    assert_eq!(pair.copy.read().open_filter("f").unwrap().stats().count, 1040);
}

#[test]
fn keys_arrive_by_themselves_and_an_idle_store_is_not_published_again() {
    let pair = Pair::new(Duration::from_millis(10));
    fill(&pair.filter, 1000..1001);
    let started = Instant::now();
    while hits(&pair.followed(), 1000..1001) == 0 {
        assert!(started.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(5));
    }
    assert_eq!(pair.publisher.publish_now().unwrap().version, 2);
    assert!(pair.follower.status().age.is_some());
}

#[test]
fn a_follower_answers_through_an_outage_and_restarts_from_its_copy() {
    let mut pair = Pair::new(NEVER);
    fill(&pair.filter, 1000..2000);
    pair.pass_on();
    let away = pair.backup.path.with_extension("away");
    fs::rename(&pair.backup.path, &away).unwrap();
    assert!(matches!(pair.follower.poll_now(), Err(Error::BackupNotFound(_))));

    drop(pair.follower);
    pair.follower = Follower::open(&pair.backup.path, &pair.copy.path, NEVER).unwrap();
    pair.follower.poll_now().unwrap_err();
    assert!(pair.follower.status().version == 2 && pair.follower.status().error.is_some());
    assert_holds(&pair.followed(), 0..2000);

    fs::rename(&away, &pair.backup.path).unwrap();
    fill(&pair.filter, 2000..3000);
    pair.pass_on();
    assert!(pair.follower.status().error.is_none());
}

#[test]
fn a_missing_or_damaged_object_leaves_the_last_good_version() {
    let pair = Pair::new(NEVER);
    let (old, fetched) = (pair.backup.files(""), pair.copy.files(""));
    fill(&pair.filter, 1000..5000);
    pair.store.checkpoint().unwrap();
    fill(&pair.filter, 5000..6000);
    pair.publisher.publish_now().unwrap();
    for object in pair.backup.files("").iter().filter(|file| !old.contains(file)) {
        let good = fs::read(object).unwrap();
        fs::write(object, [&[!good[0]], &good[1..]].concat()).unwrap();
        // What an earlier attempt fetched would not be read again.
        for file in pair.copy.files(".pages").iter().filter(|file| !fetched.contains(file)) {
            fs::remove_file(file).unwrap();
        }
        assert!(matches!(pair.follower.poll_now(), Err(Error::BackupDamaged(_))), "{object:?}");
        fs::remove_file(object).unwrap();
        assert_eq!(pair.follower.poll_now().map_or(1, |status| status.version), 1);
        assert_eq!(hits(&pair.followed(), 0..6000), 1000);
        fs::write(object, good).unwrap();
    }
    pair.pass_on();

    fs::remove_file(pair.backup.files("000002").pop().unwrap()).unwrap();
    assert!(matches!(pair.follower.poll_now(), Err(Error::BackupDamaged(_))));
    assert_holds(&pair.followed(), 0..6000);
}

#[test]
fn a_follower_fetches_again_what_has_gone_bad_in_its_copy() {
    let pair = Pair::new(NEVER);
    for file in pair.copy.files(".pages") {
        fs::write(&file, vec![0; file.metadata().unwrap().len() as usize]).unwrap();
    }
    assert!(matches!(pair.followed().contains(0u64.to_le_bytes()), Err(Error::Corrupt(_))));
    pair.pass_on();
    assert_eq!(pair.follower.store().health().health, Health::Ok);
}

#[test]
fn a_follower_whose_log_did_not_fit_starts_once_the_publisher_has_checkpointed() {
    let (pair, copy) = (Pair::new(NEVER), Place::new());
    fill(
        &pair
            .store
            .filter("huge", FilterConfig::new(100_000_000, 0.01).keep_digests(true))
            .unwrap(),
        0..1_000_000,
    );
    pair.publisher.publish_now().unwrap();
    let follow =
        || Store::options().memory_limit(8 << 20).follow(&pair.backup.path, &copy.path, NEVER);
    assert!(matches!(follow(), Err(Error::OutOfMemory(_))));
    pair.store.drop_filter("huge").unwrap();
    pair.store.checkpoint().unwrap();
    pair.publisher.publish_now().unwrap();
    assert_holds(&follow().unwrap().store().open_filter("f").unwrap(), 0..1000);
}

#[test]
fn a_followers_copy_can_be_backed_up_again_and_again() {
    let (pair, second) = (Pair::new(NEVER), Place::new());
    for start in [1000, 2000, 3000] {
        fill(&pair.filter, start..start + 1000);
        pair.pass_on();
        pair.follower.store().backup(&second.path, &BackupOptions::new()).unwrap();
    }
    let copy = Place::new();
    Store::restore(&second.path, &copy.path, &Default::default()).unwrap();
    assert_eq!(copy.read().open_filter("f").unwrap().stats().count, 4000);
}

#[test]
fn a_follower_overwrites_no_store_and_follows_no_stranger() {
    let (pair, other) = (Pair::new(NEVER), Pair::new(NEVER));
    let follow = |from: &Place, into: &Place| Follower::open(&from.path, &into.path, NEVER);
    assert!(matches!(follow(&pair.backup, &pair.place), Err(Error::Conflict(_))));
    assert!(matches!(follow(&pair.backup, &pair.copy), Err(Error::Locked { .. })));
    let (typo, unused) = (Place::new(), Place::new());
    assert!(matches!(follow(&typo, &unused), Err(Error::BackupNotFound(_))));
    assert!(!unused.path.exists());

    drop(pair.follower);
    let astray = follow(&other.backup, &pair.copy).unwrap();
    assert!(matches!(astray.poll_now(), Err(Error::Conflict(_))));
}

#[test]
fn a_followers_copy_can_take_over_and_the_old_publisher_is_then_refused() {
    let pair = Pair::new(NEVER);
    let bystander = Place::new();
    let follower = Follower::open(&pair.backup.path, &bystander.path, NEVER).unwrap();
    drop(pair.follower);
    let promoted = pair.copy.open();
    fill(&promoted.open_filter("f").unwrap(), 1000..2000);
    let publisher = promoted.publish(&pair.backup.path, NEVER, &BackupOptions::new()).unwrap();
    publisher.publish_now().unwrap();

    fill(&pair.filter, 9000..9001);
    assert!(matches!(pair.publisher.publish_now(), Err(Error::Conflict(_))));
    follower.poll_now().unwrap();
    assert_eq!(hits(&follower.store().open_filter("f").unwrap(), 0..10_000), 2000);
}

#[test]
fn a_publisher_stops_when_a_file_copy_of_its_store_publishes() {
    let pair = Pair::new(NEVER);
    let clone = pair.place.copy();
    clone.open().backup(&pair.backup.path, &BackupOptions::new()).unwrap();
    for key in 1000..1005 {
        fill(&pair.filter, key..key + 1);
        pair.store.checkpoint().unwrap();
    }
    assert!(matches!(pair.publisher.publish_now(), Err(Error::Conflict(_))));
}

#[test]
#[ignore = "writes 3 GiB"]
fn a_thousand_new_keys_move_under_two_percent_of_a_gibibyte() {
    let (place, backup, copy) = (Place::new(), Place::new(), Place::new());
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(720_000_000, 0.01)).unwrap();
    // Enough to touch every page.
    fill(&filter, 0..4_000_000);
    store.checkpoint().unwrap();
    let send = || store.backup(&backup.path, &BackupOptions::new()).unwrap().copied_bytes;
    let whole = send();
    assert!(whole >= 1 << 30, "{whole}");
    let follower = Follower::open(&backup.path, &copy.path, NEVER).unwrap();

    fill(&filter, 4_000_000..4_001_000);
    let from_the_log = send();
    follower.poll_now().unwrap();
    assert_holds(&follower.store().open_filter("f").unwrap(), 4_000_000..4_001_000);
    store.checkpoint().unwrap();
    let as_pages = send();
    println!("whole: {whole}, from the log: {from_the_log}, after a checkpoint: {as_pages}");
    assert!(from_the_log + as_pages < whole / 50);
}
