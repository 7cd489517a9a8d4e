//! Upkeep that is overtaken by other work, or that follows damage and crashes.

use std::time::Duration;

use crate::simulation::rig::{Rig, STORE, keys};
use crate::storage::disk::simulated::{Action, BLOCK_BYTES, Operation};
use crate::storage::pages::Manifest;
use crate::{CompactOptions, Error, FilterConfig, Result, Store};

fn config(keep_digests: bool) -> FilterConfig {
    FilterConfig::new(100, 1e-9).growth(2).seed(1).keep_digests(keep_digests)
}

/// Runs `work`, and `other` at the first sync of a page file.
fn overtaken<T>(rig: &Rig, work: impl FnOnce() -> T, other: impl FnOnce() + Send + 'static) -> T {
    let mut other = Some(other);
    let turn = move |operation: Operation| {
        let is_pages = operation.path.extension().is_some_and(|ending| ending == "pages");
        other
            .take_if(|_| is_pages && operation.action == Action::SyncFile)
            .into_iter()
            .for_each(|run| run());
    };
    rig.disk.with_hook(turn, work)
}

fn replace(store: &Store, keep_digests: bool) -> Result<()> {
    let next = store.replace_filter("f", config(keep_digests))?;
    next.insert_many(keys(0..10))?;
    next.shrink(true).commit().map(drop)
}

#[test]
fn a_filter_without_digests_that_takes_over_during_a_compaction_is_not_rebuilt() {
    let rig = Rig::new(1);
    let store = rig.options().open(STORE).unwrap();
    let filter = store.filter("f", config(true)).unwrap();
    filter.insert_many(keys(0..2000)).unwrap();
    let other = store.clone();
    let compact = || store.compact(&CompactOptions::new().filter("f"));
    let outcome = overtaken(&rig, compact, move || replace(&other, false).unwrap());
    assert!(matches!(outcome, Err(Error::Busy(_))), "{outcome:?}");
    assert_eq!(filter.contains_many(keys(0..10)).unwrap(), [true; 10]);
}

#[test]
fn a_filter_with_digests_that_takes_over_during_a_merge_gets_no_bits() {
    let rig = Rig::new(2);
    let store = rig.options().open(STORE).unwrap();
    let [target, source] = ["f", "g"].map(|name| store.filter(name, config(false)).unwrap());
    source.insert_many(keys(50..60)).unwrap();
    let other = store.clone();
    let outcome = overtaken(&rig, || target.merge(&source), move || replace(&other, true).unwrap());
    assert!(matches!(outcome, Err(Error::Unsupported(_))), "{outcome:?}");
}

#[test]
fn a_layer_with_a_saturated_page_is_not_folded() {
    let rig = Rig::new(3);
    let store = rig.options().open(STORE).unwrap();
    store.filter("f", FilterConfig::new(200_000, 0.01)).unwrap().insert_many(keys(0..500)).unwrap();
    store.close().unwrap();
    rig.disk.overwrite(&rig.files(".pages")[0], BLOCK_BYTES, &[7; 2 * BLOCK_BYTES as usize]);
    rig.recover(false).unwrap();

    let store = rig.options().open(STORE).unwrap();
    let rate = || store.open_filter("f").unwrap().measure().unwrap().estimated_fp_rate;
    let before = rate();
    store.compact(&CompactOptions::new().shrink(true)).unwrap();
    assert!(before > 0.01 && rate() == before, "{before}, {}", rate());
}

#[test]
fn a_process_that_never_closes_leaves_a_bounded_number_of_files() {
    let rig = Rig::new(4);
    for run in 0..40 {
        let process = rig.disk.start_process();
        let store = rig.options_in(&process).open(STORE).unwrap();
        store
            .filter("f", config(true))
            .unwrap()
            .insert_many(keys(run * 300..(run + 1) * 300))
            .unwrap();
        process.kill();
        assert!(rig.files(".pages").len() <= 8, "run {run}");
    }
}

#[test]
fn a_later_manifest_that_is_damaged_is_not_taken_for_another_writers() {
    let rig = Rig::new(8);
    rig.options().open(STORE).unwrap().close().unwrap();
    let first = rig.files("MANIFEST").remove(0);
    let mut later = Manifest::decode(&rig.disk.read(&first)).unwrap();
    later.serial += 1;
    rig.disk.overwrite(&first, 0, &later.encode().unwrap());
    rig.disk.flip_bit(&first, 70 * 8);
    rig.options().open(STORE).unwrap().close().unwrap();
    assert!(rig.is_clean());
}

#[test]
fn reopening_with_full_buffers_does_not_commit_for_each_frame() {
    let rig = Rig::new(5);
    let mut options = rig.options().memory_limit(64 << 10);
    options.env.tuning.checkpoint_log_bytes_max = 1 << 30;
    let store = options.open(STORE).unwrap();
    let filter = store.filter("f", FilterConfig::new(1_000_000, 0.01).keep_digests(true)).unwrap();
    let (budget, mut all) = (&store.context().budget, keys(0..100_000));
    while budget.buffered() <= budget.buffered_max() {
        filter.insert(all.next().unwrap()).unwrap();
    }
    rig.disk.set_free_bytes(4 * BLOCK_BYTES);
    store.checkpoint().unwrap_err();
    rig.disk.set_free_bytes(1 << 30);

    let serial = || store.engine().version().manifest().serial;
    let (before, count) = (serial(), filter.stats().count);
    store.reopen().unwrap();
    assert!(count > 50 && serial() - before <= 3, "{count} keys, {} commits", serial() - before);
}

#[test]
fn a_window_that_has_used_up_its_layer_numbers_refuses_inserts() {
    let rig = Rig::new(6);
    let windowed = FilterConfig::default().window(Duration::from_secs(1));
    rig.options().open(STORE).unwrap().filter("f", windowed).unwrap();
    let mut manifest = Manifest::decode(&rig.disk.read(&rig.files("MANIFEST")[0])).unwrap();
    let entry = manifest.filters.packed()[0].unpack();
    manifest.filters.put(&crate::storage::pages::FilterEntry { next_layer: u32::MAX, ..entry });
    rig.put_manifests(&manifest.encode().unwrap());

    let store = rig.options().open(STORE).unwrap();
    assert!(matches!(store.open_filter("f").unwrap().insert("key"), Err(Error::Unsupported(_))));
    store.close().unwrap();
    assert!(rig.is_clean());
}

#[test]
fn only_work_that_can_take_keys_away_counts_as_a_switch() {
    let store = Rig::new(7).options().open(STORE).unwrap();
    let filter = store.filter("f", config(true)).unwrap();
    store.filter("roomy", FilterConfig::new(100_000, 0.01)).unwrap().insert("key").unwrap();
    filter.insert_many(keys(0..2000)).unwrap();
    store.create_snapshot("s").unwrap();
    store.compact(&CompactOptions::new().shrink(true)).unwrap();
    assert_eq!((filter.stats().layers.len(), filter.switches()), (1, 0));
    store.rollback("s").unwrap();
    replace(&store, true).unwrap();
    assert_eq!(filter.switches(), 2);
}
