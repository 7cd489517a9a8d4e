//! Small filters: tables that the manifest lists, filters that come through the log, and what one
//! costs among many.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::answers;
use crate::engine::tick;
use crate::simulation::rig::{Rig, STORE, keys};
use crate::storage::disk::simulated::{Action, BLOCK_BYTES, Operation};
use crate::transfer::import::{Format, Input, Terms, stage};
use crate::{Batch, CompactOptions, Durability, Error, ExportOptions, FilterConfig};
use crate::{ImportOptions, Options, Store};

/// With the thresholds that users have.
fn usual(rig: &Rig) -> Options {
    let mut options = rig.options().durability(Durability::Interval(Duration::from_secs(1)));
    options.env.tuning = Options::default().env.tuning;
    options
}

fn fill(store: &Store, filters: usize, count: usize) {
    for number in 0..filters {
        let filter = store.filter(&number.to_string(), FilterConfig::default()).unwrap();
        filter.insert_many(keys(0..count)).unwrap();
    }
}

fn export(store: &Store, name: &str) -> Vec<u8> {
    let (filter, mut file) = (store.open_filter(name).unwrap(), Vec::new());
    filter.export_to(&mut file, &ExportOptions::new().digests(true)).unwrap();
    file
}

fn only_first(count: usize, of: usize) -> Vec<bool> {
    (0..of).map(|key| key < count).collect()
}

fn manifest(rig: &Rig) -> Vec<u8> {
    rig.disk.read(&rig.files("MANIFEST")[0])
}

#[test]
fn a_table_has_no_page_until_it_outgrows_its_list() {
    let window = FilterConfig::default().window(Duration::from_mins(1));
    // Several regions, of which the last keys change only some.
    let deep = FilterConfig::new(100_000, 1e-12);
    for config in [FilterConfig::default(), window, deep] {
        for (reopens, is_paged) in [(false, false), (true, false), (true, true)] {
            let rig = Rig::new(1);
            let open = || {
                let mut options = rig.options().memory_limit(if is_paged { 1 } else { 1 << 30 });
                options.env.tuning.memory_limit_min = 0;
                options.open(STORE).unwrap()
            };
            let (mut store, mut held) = (open(), 0);
            for count in [1, 20, 20, 63, 64, 64, 200] {
                store.filter("f", config.clone()).unwrap().insert_many(keys(held..count)).unwrap();
                store.checkpoint().unwrap();
                assert_eq!(rig.files(".pages").is_empty(), count < 64, "{count}");
                assert_eq!(
                    answers(&rig.read_only().unwrap(), 300).unwrap()["f"],
                    only_first(count, 300)
                );
                if reopens {
                    store.close().unwrap();
                    store = open();
                }
                assert_eq!(answers(&store, 300).unwrap()["f"], only_first(count, 300));
                held = count;
            }
        }
    }
}

#[test]
fn twenty_keys_take_under_a_kibibyte_and_survive_the_loss_of_either_manifest() {
    let rig = Rig::new(2);
    fill(&usual(&rig).open(STORE).unwrap(), 100, 20);
    assert!(rig.files(".pages").is_empty() && 2 * manifest(&rig).len() < 100 << 10);
    for copy in 0..2 {
        let rig = rig.fork();
        rig.disk.overwrite(&rig.files("MANIFEST")[copy], BLOCK_BYTES, &[0; BLOCK_BYTES as usize]);
        let found = answers(&rig.read_only().unwrap(), 30).unwrap();
        assert!(found.len() == 100 && found.values().all(|found| *found == only_first(20, 30)));
    }
}

#[test]
fn small_imports_share_one_sync_and_no_one_bad_block_of_the_log_loses_any() {
    let rig = Rig::new(3);
    let store = usual(&rig).open(STORE).unwrap();
    let source = store.filter("f", FilterConfig::default().keep_digests(true)).unwrap();
    source.insert_many(keys(0..310)).and_then(|_| source.remove_many(keys(300..310))).unwrap();
    let (file, syncs) = (export(&store, "f"), Arc::new(AtomicUsize::new(0)));
    let counter = syncs.clone();
    let count = move |operation: Operation| {
        let is_sync = matches!(operation.action, Action::SyncFile | Action::SyncDir);
        counter.fetch_add(is_sync.into(), Relaxed);
    };
    rig.disk.with_hook(count, || {
        for name in ["a", "b", "a"] {
            let input = Input::stream(file.as_slice(), "the payload".as_ref()).unwrap();
            let terms = Terms { replace: true, ..Terms::default() };
            let staged = stage(store.engine(), name, input, Format::Export, &terms).unwrap();
            drop(staged.take_over().unwrap());
        }
        store.flush().unwrap();
    });
    assert_eq!(syncs.load(Relaxed), 1);
    store.engine().mark_log().unwrap();
    let blocks = store.stats().unwrap().log_bytes / BLOCK_BYTES;
    rig.disk.cut_power();
    assert!(blocks > 10);
    for block in 1..blocks {
        let rig = rig.fork();
        rig.disk.overwrite(&rig.files(".log")[0], block * BLOCK_BYTES, &[7; BLOCK_BYTES as usize]);
        rig.recover(true).unwrap();
        let found = answers(&rig.read_only().unwrap(), 400).unwrap();
        assert_eq!([&found["a"], &found["b"]], [&only_first(300, 400); 2], "block {block}");
    }
}

#[test]
fn work_on_one_small_filter_among_many_writes_no_manifest() {
    let rig = Rig::new(4);
    let store = usual(&rig).open(STORE).unwrap();
    fill(&store, 400, 20);
    let kept = store.filter("kept", FilterConfig::default().keep_digests(true)).unwrap();
    kept.commit(Batch::new().keys(keys(0..30)).cursor("at", "30")).unwrap();
    let (file, before) = (export(&store, "0"), manifest(&rig));

    store.import_from("1", file.as_slice(), &ImportOptions::new().replace(true)).unwrap();
    store.drop_filter("2").unwrap();
    kept.remove_many(keys(20..30)).unwrap();
    store.compact(&CompactOptions::new().filter("kept")).unwrap();
    tick(store.engine()).unwrap();
    assert!(manifest(&rig) == before);

    let crashed = rig.fork();
    crashed.disk.cut_power();
    let reader = crashed.read_only().unwrap();
    let (found, stats) =
        (answers(&reader, 30).unwrap(), reader.open_filter("kept").unwrap().stats());
    assert!(found.len() == 400 && found.values().all(|found| *found == only_first(20, 30)));
    assert_eq!((stats.kept_digests, stats.tombstones, stats.cursors.len()), (20, 0, 1));

    // The garbage adds up, until a new version pays.
    (3..400).for_each(|number| store.drop_filter(&number.to_string()).unwrap());
    tick(store.engine()).unwrap();
    assert!(manifest(&rig).len() < before.len() / 50);
}

#[test]
fn under_a_limit_writers_wait_for_new_filters_to_be_stored_and_closed() {
    let rig = Rig::new(5);
    let store = usual(&rig).memory_limit(8 << 20).open(STORE).unwrap();
    fill(&store, 1000, 1);
    assert!(store.engine().directory().open_count() < 400);
    assert!(answers(&store, 1).unwrap().values().all(|found| found[0]));
}

#[test]
fn a_full_catalog_refuses_to_grow_until_something_is_dropped() {
    let rig = Rig::new(6);
    let store = usual(&rig).memory_limit(8 << 20).open(STORE).unwrap();
    let filter = store.filter("f", FilterConfig::default()).unwrap();
    let set = |number: usize| filter.commit(Batch::new().cursor(number.to_string(), [7; 4000]));
    let refused = (0..2000).find(|&number| matches!(set(number), Err(Error::OutOfMemory(_))));
    let refused = refused.expect("8 MB of cursors do not fit");
    assert!(refused > 500 && filter.cursor(&refused.to_string()).unwrap().is_none());
    set(0).unwrap();
    let create = |number: usize| store.filter(&number.to_string(), FilterConfig::default());
    assert!((0..200).any(|number| matches!(create(number), Err(Error::OutOfMemory(_)))));

    store.drop_filter("f").and_then(|()| tick(store.engine())).unwrap();
    create(200).unwrap();
}

#[cfg(feature = "server")]
#[test]
fn a_name_is_found_without_opening_its_filter() {
    let rig = Rig::new(7);
    fill(&rig.options().open(STORE).unwrap(), 2, 1);
    let store = rig.read_only().unwrap();
    let directory = store.engine().directory();
    assert_eq!(
        (directory.contains("1"), directory.contains("2"), directory.open_count()),
        (true, false, 0)
    );
}
