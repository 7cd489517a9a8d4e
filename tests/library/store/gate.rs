use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use everbloom::{CompactOptions, Durability, Error, FilterConfig, Gate, Store};

use crate::support::{Place, assert_holds, count_true, keys};

fn database() -> sled::Db {
    sled::Config::new().temporary(true).open().unwrap()
}

fn open(store: &Store, db: &sled::Db) -> Gate {
    Gate::open(store, db, "rows", FilterConfig::new(100, 0.01).seed(1)).unwrap()
}

fn add(gate: &Gate, numbers: Range<u64>) {
    gate.insert_many(keys(numbers).map(|key| (key, "row"))).unwrap();
}

#[track_caller]
fn assert_rows(gate: &Gate, numbers: Range<u64>, rebuilds: u64) {
    assert!(keys(numbers).all(|key| gate.contains(key).unwrap()), "a row is hidden");
    assert_eq!(gate.stats().rebuilds, rebuilds);
}

#[test]
fn answers_are_exact_and_most_absent_keys_save_a_read() {
    let (place, db) = (Place::new(), database());
    let gate = open(&place.open(), &db);
    add(&gate, 0..10_000);
    assert!(keys(10_000..20_000).all(|key| gate.get(key).unwrap().is_none()));
    let stats = gate.stats();
    assert_eq!(stats.saved_reads + stats.reads, 10_000);
    assert!((1..=100).contains(&stats.reads), "{stats:?}");
    let half_present: Vec<_> = keys(0..20_000).collect();
    assert_eq!(count_true(gate.contains_many(&half_present).unwrap()), 10_000);
    assert_eq!(gate.stats().saved_reads, 2 * stats.saved_reads);

    assert_eq!(gate.insert("", "first").unwrap(), None);
    assert_eq!(gate.insert("", "second").unwrap().unwrap(), "first");
    assert!(!gate.claim("", "third").unwrap());
    assert_eq!(gate.remove("").unwrap().unwrap(), "second");
    assert!(!gate.contains("").unwrap());
    assert!(gate.claim("", "fourth").unwrap());
    assert_eq!(gate.get("").unwrap().unwrap(), "fourth");
}

#[test]
fn rows_that_were_there_before_are_read_once() {
    let (place, db) = (Place::new(), database());
    keys(0..70_000).for_each(|key| drop(db.insert(key, "row").unwrap()));
    let attach =
        || Gate::attach(&place.open(), "f", FilterConfig::default(), &db, (*db).clone()).unwrap();
    assert_rows(&attach(), 0..70_000, 1);
    let gate = attach();
    assert_rows(&gate, 69_000..70_000, 0);

    db.insert(70_000_u64.to_le_bytes(), "behind the gate").unwrap();
    gate.rebuild().unwrap();
    assert_rows(&gate, 70_000..70_001, 1);
}

#[test]
fn a_filter_that_was_rolled_back_or_deleted_is_rebuilt() {
    let (place, db) = (Place::new(), database());
    let store = place.open();
    let gate = open(&store, &db);
    store.create_snapshot("empty").unwrap();
    add(&gate, 0..1_000);
    store.rollback("empty").unwrap();
    assert_rows(&open(&store, &db), 0..1_000, 1);
    store.rollback_filter("empty", "rows").unwrap();
    assert_rows(&open(&store, &db), 0..1_000, 1);

    store.drop_filter("rows").unwrap();
    assert!(matches!(gate.contains("key"), Err(Error::FilterNotFound(_))));
    assert_rows(&open(&store, &db), 0..1_000, 1);

    assert_rows(&open(&Place::new().open(), &db), 0..1_000, 1);
}

#[test]
fn a_replacement_or_a_clear_needs_a_rebuild_and_a_compaction_does_not() {
    let (place, db) = (Place::new(), database());
    let store = place.open();
    let config = FilterConfig::new(100, 0.01).keep_digests(true);
    let gate = Gate::open(&store, &db, "rows", config).unwrap();
    add(&gate, 0..10_000);
    let compacted = store.compact(&CompactOptions::new()).unwrap().filters.remove(0);
    assert!(compacted.layers_after < compacted.layers_before);
    assert_rows(&gate, 0..10_000, 1);

    store.replace_filter("rows", FilterConfig::default()).unwrap().shrink(true).commit().unwrap();
    assert_rows(&gate, 0..10_000, 2);
    store.open_filter("rows").unwrap().clear().unwrap();
    assert_rows(&gate, 0..10_000, 3);
}

#[test]
fn an_older_copy_of_the_stores_directory_is_rebuilt() {
    let (place, db) = (Place::new(), database());
    add(&open(&place.open(), &db), 0..10);
    let old = place.copy();
    add(&open(&place.open(), &db), 10..1_000);
    assert_rows(&open(&old.open(), &db), 0..1_000, 1);
}

#[test]
fn no_row_is_hidden_while_rollbacks_happen_under_an_open_gate() {
    let (place, db) = (Place::new(), database());
    let store = place.open();
    let gate = open(&store, &db);
    store.create_snapshot("empty").unwrap();
    let added = AtomicU64::new(0);
    std::thread::scope(|scope| {
        let roller = scope.spawn(|| {
            for _ in 0..10 {
                let next = added.load(Ordering::SeqCst);
                add(&gate, next..next + 20);
                added.store(next + 20, Ordering::SeqCst);
                store.rollback("empty").unwrap();
            }
        });
        let mut own = 1 << 40..1 << 40;
        while !roller.is_finished() {
            add(&gate, own.end..own.end + 1);
            own.end += 1;
            let mut rows = keys(0..added.load(Ordering::SeqCst)).chain(keys(own.clone()));
            assert!(rows.all(|key| gate.contains(key).unwrap()), "a row is hidden");
        }
    });
    assert!(keys(0..200).all(|key| gate.contains(key).unwrap()));
}

#[test]
fn a_key_is_durable_before_its_row_even_if_the_store_syncs_by_interval() {
    let (place, db) = (Place::new(), database());
    let options = Store::options().durability(Durability::Interval(Duration::from_secs(3600)));
    let gate = open(&options.open(&place.path).unwrap(), &db);
    add(&gate, 0..100);
    assert_holds(&place.read().open_filter("rows").unwrap(), 0..100);
}

#[test]
fn a_row_that_the_filter_refuses_is_not_written() {
    let (place, db) = (Place::new(), database());
    let config = FilterConfig::new(1, 0.001).fixed(true);
    let gate = Gate::open(&place.open(), &db, "rows", config).unwrap();
    assert!(gate.claim("a", "").unwrap());
    assert!(matches!(gate.claim("b", ""), Err(Error::Full { .. })));
    assert_eq!(gate.tree().len(), 1);
}

#[test]
fn a_filter_with_a_window_is_refused() {
    let (place, db) = (Place::new(), database());
    let (store, windowed) = (place.open(), FilterConfig::default().window(Duration::from_secs(9)));
    store.filter("old", windowed.clone()).unwrap();
    for (name, config) in [("new", windowed), ("old", FilterConfig::default())] {
        let error = Gate::open(&store, &db, name, config).unwrap_err();
        assert!(error.to_string().contains("cannot have a window"), "{error}");
    }
    assert_eq!(store.filter_names(), ["old"]);

    let gate = open(&store, &db);
    let windowed = FilterConfig::default().window(Duration::from_secs(9));
    store.replace_filter("rows", windowed).unwrap().shrink(true).commit().unwrap();
    assert!(matches!(gate.contains("key"), Err(Error::Unsupported(_))));
}

const CHILD_DIRECTORY: &str = "EVERBLOOM_TEST_GATE_DIRECTORY";
const IDS: u32 = 1_500;

/// Eight threads print the ids they get, until there are none left.
fn claim_ids(directory: &Path) {
    let store = Store::open(directory.join("store")).unwrap();
    let gate = open(&store, &sled::open(directory.join("sled")).unwrap());
    let claim_all = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        loop {
            match gate.claim_any(30 * IDS, "", || random.u32(..IDS).to_string()) {
                Ok(id) => println!("\nid {id}."),
                Err(error) => return assert!(error.to_string().contains("exhausted"), "{error}"),
            }
        }
    };
    std::thread::scope(|scope| (0..8).for_each(|seed| drop(scope.spawn(move || claim_all(seed)))));
    assert_eq!(gate.tree().len(), IDS as usize);
    assert!((0..IDS).all(|id| gate.contains(id.to_string()).unwrap()), "a row is hidden");
}

#[test]
fn no_id_is_given_twice_across_kills() {
    if let Some(directory) = std::env::var_os(CHILD_DIRECTORY) {
        return claim_ids(directory.as_ref());
    }
    const KILLS: usize = 15;
    let place = Place::new();
    place.open().create_snapshot("empty").unwrap();
    let (mut given, mut random) = (HashSet::new(), fastrand::Rng::with_seed(1));
    for round in 0..=KILLS {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "store::gate::no_id_is_given_twice_across_kills", "--nocapture"])
            .env(CHILD_DIRECTORY, place.path.parent().unwrap())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let kill_at = given.len() + random.usize(1..50);
        for line in BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap) {
            if line.starts_with("id ") {
                assert!(given.insert(line.clone()), "{line} was given twice");
            }
            if round < KILLS && given.len() >= kill_at {
                child.kill().unwrap();
            }
        }
        let status = child.wait().unwrap();
        assert!(status.success() || round < KILLS && status.code().is_none(), "{status}");
        match round {
            3 => place.open().rollback("empty").unwrap(),
            6 => std::fs::remove_dir_all(&place.path).unwrap(),
            _ => {}
        }
    }
    // A kill can cost each thread an id that it had claimed but not yet printed.
    assert!(given.len() >= IDS as usize - 8 * KILLS, "{}", given.len());
}
