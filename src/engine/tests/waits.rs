//! Lookups beside held locks, and a reader that catches up beside eviction.

use super::held;
use crate::engine::{catch_up, tick};
use crate::simulation::rig::{Rig, STORE, key, keys};
use crate::storage::disk::simulated::Operation;
use crate::transfer::import::{Format, Input, Terms, stage};
use crate::{Batch, FilterConfig, Store};

/// One that waited would wait for its own thread, and hang.
#[test]
fn lookups_take_none_of_the_locks_that_a_batch_or_a_checkpoint_holds() {
    let rig = Rig::new(1);
    let config = FilterConfig::new(100, 1e-9).keep_digests(true);
    let store = rig.options().open(STORE).unwrap();
    let filter = store.filter("f", config).unwrap();
    filter.insert_many(keys(0..1000)).unwrap();
    filter.remove_many(keys(0..10)).unwrap();
    store.close().unwrap();

    let store = rig.options().open(STORE).unwrap();
    let (engine, filter) = (store.engine(), store.open_filter("f").unwrap());
    let slot = engine.directory().get("f").unwrap();
    for layers_are_in_memory in [false, true] {
        let _held = (engine.versions.lock(), engine.journal.alone(), slot.lock());
        let key = key(500);
        assert_eq!(filter.try_contains(key).unwrap(), layers_are_in_memory.then_some(true));
        assert!(filter.contains(key).unwrap());
        assert_eq!(held(&store.open_filter("f").unwrap(), 0..2000), 990);
        assert_eq!(filter.stats().count, 990);
        drop(_held);
        filter.insert(key).unwrap();
    }
}

/// The export of a stopped store holds the versions for as long as its reader takes.
#[test]
fn a_write_to_a_stopped_store_fails_without_waiting_for_memory() {
    let rig = Rig::new(6);
    let store = rig.options().memory_limit(1 << 20).open(STORE).unwrap();
    let (engine, filter) = (store.engine(), store.filter("f", FilterConfig::default()).unwrap());
    rig.disk.set_free_bytes(0);
    filter.insert_many(keys(0..2000)).unwrap_err();
    engine.directory().set_crowded_at(0, 0);

    let _held = engine.versions.lock();
    let (sender, outcome) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(filter.insert_many(keys(0..10))));
    let outcome = outcome.recv_timeout(std::time::Duration::from_secs(60));
    assert!(matches!(outcome, Ok(Err(crate::Error::Stopped(_)))), "{outcome:?}");
}

#[test]
fn a_layer_that_leaves_memory_during_a_catch_up_keeps_its_keys() {
    let rig = Rig::new(2);
    let writer = rig.options().open(STORE).unwrap();
    let filter = writer.filter("f", FilterConfig::new(1000, 1e-9)).unwrap();
    filter.insert_many(keys(0..10)).unwrap();
    writer.checkpoint().unwrap();
    let reader = rig.options().memory_limit(1 << 20).open_read_only(STORE).unwrap();
    let seen = reader.open_filter("f").unwrap();
    assert_eq!((held(&seen, 0..20), seen.stats().layers[0].resident), (10, true));

    let from = writer.engine().journal.log().unwrap().position().unwrap();
    filter.insert_many(keys(10..20)).unwrap();
    let (engine, watched) = (reader.engine().clone(), seen.clone());
    let mut is_first = true;
    let evict = move |_: Operation| {
        if std::mem::take(&mut is_first) {
            (0..40).try_for_each(|_| tick(&engine)).unwrap();
            assert!(!watched.stats().layers[0].resident);
        }
    };
    rig.disk.with_hook(evict, || catch_up(reader.engine(), from)).unwrap();
    assert_eq!(held(&seen, 0..20), 20);
}

#[test]
fn a_batch_lookup_finds_keys_that_are_inserted_as_its_iterator_gives_them() {
    let store = Rig::new(3).options().open(STORE).unwrap();
    let filter = store.filter("f", FilterConfig::new(10, 1e-9).growth(2)).unwrap();
    filter.insert("in memory").unwrap();
    let inserted = keys(0..2000).inspect(|key| assert!(filter.insert(key).unwrap()));
    assert!(!filter.contains_many(inserted).unwrap().contains(&false));
    assert!(filter.stats().layers.len() > 1);
}

#[test]
fn a_cursor_that_is_set_many_times_in_a_batch_counts_once() {
    let store = Rig::new(4).options().open(STORE).unwrap();
    let filter = store.filter("f", FilterConfig::default()).unwrap();
    let batch = (0..10_001).fold(Batch::new(), |batch, n| batch.cursor("offset", n.to_string()));
    filter.commit(batch).unwrap();
    assert_eq!(filter.cursor("offset").unwrap().unwrap(), b"10000");
    assert!(store.stats().unwrap().log_bytes < 20_000, "only the last value is logged");
}

#[test]
fn a_merge_a_replacement_or_a_restore_waits_for_a_rebuild_that_nobody_asked_for() {
    let works: [fn(&Store) -> crate::Result<()>; 3] = [
        |store| store.open_filter("f")?.merge(&store.open_filter("other")?),
        |store| store.replace_filter("f", FilterConfig::default()).map(drop),
        // As the server's RESTORE does it.
        |store| {
            let empty_guava = [&[1, 7, 0, 0, 0, 1][..], &[0; 8]].concat();
            let input = Input::stream(empty_guava.as_slice(), "the payload".as_ref())?;
            let terms = Terms { replace: true, shrink: true, ..Terms::default() };
            stage(store.engine(), "f", input, Format::Guava, &terms)?.take_over().map(drop)
        },
    ];
    for work in works {
        let rig = Rig::new(5);
        let store = rig.options().open(STORE).unwrap();
        let config = FilterConfig::new(10, 1e-9).growth(2).keep_digests(true).seed(1);
        for name in ["f", "other"] {
            let count = if name == "f" { 10_000 } else { 1 };
            store.filter(name, config.clone()).unwrap().insert_many(keys(0..count)).unwrap();
        }
        let (its_store, slot) = (store.clone(), store.engine().directory().get("f").unwrap());
        let (sender, receiver) = std::sync::mpsc::channel();
        let mut sender = Some(sender);
        let meanwhile = move |_: Operation| {
            if slot.try_lock().is_some_and(|mut guard| guard.sole_id().is_err())
                && let Some(sender) = sender.take()
            {
                let store = its_store.clone();
                std::thread::spawn(move || sender.send(work(&store)));
                std::thread::sleep(std::time::Duration::from_millis(100));
            }
        };
        rig.disk.with_hook(meanwhile, || store.settle()).unwrap();
        receiver.recv().expect("the filter was rebuilt").unwrap();
    }
}
