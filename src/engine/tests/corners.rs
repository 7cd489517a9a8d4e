//! Rare keys and settings.

use std::time::{Duration, UNIX_EPOCH};

use crate::simulation::rig::{Rig, STORE};
use crate::{FilterConfig, Layout};

/// MurmurHash3 gives the empty key that digest under seed 0, and a page of zeros is not stored.
#[test]
fn a_list_may_end_in_a_digest_of_zeros() {
    let rig = Rig::new(1);
    let config = FilterConfig::new(100, 1e-9).layout(Layout::Classic).seed(0).keep_digests(true);
    let store = rig.options().open(STORE).unwrap();
    let [only, removed] =
        ["only", "removed"].map(|name| store.filter(name, config.clone()).unwrap());
    only.insert("").unwrap();
    removed.insert_many(["", "a"]).unwrap();
    removed.remove("").unwrap();
    store.close().unwrap();

    let store = rig.options().open(STORE).unwrap();
    for _ in 0..2 {
        let answers = |name| store.open_filter(name).unwrap().contains_many(["", "a"]).unwrap();
        assert_eq!(["only", "removed"].map(answers), [[true, false], [false, true]]);
        store.compact(&crate::CompactOptions::new()).unwrap();
    }
}

#[test]
fn event_time_does_not_age_a_replacement_that_runs_on_the_clock() {
    let store = Rig::new(2).options().open(STORE).unwrap();
    let window = FilterConfig::new(100, 1e-9).window(Duration::from_secs(3600));
    let old = store.filter("f", window.clone().event_time(true)).unwrap();
    let replacement = store.replace_filter("f", window.event_time(false)).unwrap();
    replacement.insert_many(["a"]).unwrap();
    old.advance_time(UNIX_EPOCH + Duration::from_secs(1 << 36)).unwrap();
    assert!(replacement.commit().unwrap().contains("a").unwrap());
}

#[test]
fn an_import_takes_no_cursor_from_the_filter_that_it_replaces() {
    let rig = Rig::new(8);
    let store = rig.options().open(STORE).unwrap();
    let (filter, mut file) = (store.filter("f", FilterConfig::default()).unwrap(), Vec::new());
    filter.export_to(&mut file, &crate::ExportOptions::new()).unwrap();
    let (engine, old) = (store.engine().clone(), filter.clone());
    // The keys that come during the copy are not in the new filter, so no later cursor may be.
    let meanwhile = move |operation: crate::storage::disk::simulated::Operation| {
        let is_free = |slot: &std::sync::Arc<crate::engine::Slot>| slot.try_lock().is_some();
        if operation.path.to_string_lossy().contains("MANIFEST")
            && !engine.journal.is_entered()
            && engine.directory().slots().iter().all(is_free)
        {
            old.commit(crate::Batch::new().cursor("offset", "2")).unwrap();
        }
    };
    let options = crate::ImportOptions::new().replace(true);
    let new = rig.disk.with_hook(meanwhile, || store.import_from("f", &file[..], &options));
    assert_eq!(new.unwrap().cursor("offset").unwrap(), None);
}

/// An import could bring such figures, and ever longer entries would double the table at each insert.
#[test]
fn a_table_whose_file_says_that_its_rate_is_spent_stays_small() {
    let rig = Rig::new(9);
    let store = rig.options().open(STORE).unwrap();
    let filter = store.filter("f", FilterConfig::default()).unwrap();
    let slot = store.engine().directory().get("f").unwrap();
    let spend = |_: &_, entry: &mut crate::storage::pages::FilterEntry, _: &mut _| {
        entry.layers[0].set_entries(0, 0.5);
        Ok(())
    };
    store.engine().rewrite_filter(&slot, spend).unwrap();
    filter.insert_many(crate::simulation::rig::keys(0..10)).unwrap();
    assert_eq!(super::held(&filter, 0..10), 10);
    assert!(filter.stats().bytes <= 4096);
}
