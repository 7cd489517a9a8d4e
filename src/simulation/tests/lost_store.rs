//! Someone deletes files from under a live writer.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::answers;
use crate::simulation::rig::{Rig, STORE, keys};
use crate::storage::disk::simulated::Action;
use crate::{Error, FilterConfig, Health, Store};

const KEYS: usize = 3000;

/// With pages, a log, and enough changes for a checkpoint of many writes.
fn busy(rig: &Rig) -> Store {
    let mut options = rig.options();
    options.env.tuning.checkpoint_log_bytes_max = 1 << 30;
    let store = options.open(STORE).unwrap();
    let filter = store.filter("f", FilterConfig::new(100_000, 1e-9)).unwrap();
    filter.insert_many(keys(0..KEYS / 2)).unwrap();
    store.checkpoint().unwrap();
    filter.insert_many(keys(KEYS / 2..KEYS)).unwrap();
    store
}

fn contents(rig: &Rig) -> Vec<(Vec<u8>, PathBuf)> {
    rig.files("").into_iter().map(|file| (rig.disk.read(&file), file)).collect()
}

#[test]
fn a_writer_that_loses_its_lock_at_any_point_of_a_checkpoint_changes_nothing_more() {
    for turn in 0.. {
        let rig = Rig::new(1);
        let (store, then) = (busy(&rig), Arc::new(Mutex::new(None)));
        let (its_rig, its_then, mut turns) = (rig.clone(), then.clone(), 0..);
        // Between two changes. One that has begun cannot be called back.
        let delete_lock = move |operation: crate::storage::disk::simulated::Operation| {
            if !matches!(operation.action, Action::Write | Action::Name)
                && turns.next() == Some(turn)
            {
                its_rig.disk.delete(&Path::new(STORE).join("LOCK"));
                *its_then.lock() = Some(contents(&its_rig));
            }
        };
        let _ = rig.disk.with_hook(delete_lock, || store.checkpoint());
        let Some(then) = then.lock().take() else { return assert!(turn > 10) };

        assert!(store.open_filter("f").unwrap().insert("more").is_err());
        assert!(matches!(store.reopen(), Err(Error::Conflict(_))));
        let report = store.health();
        assert_eq!((report.health, report.writable), (Health::Damaged, false));
        assert!(report.error.unwrap().contains("LOCK was deleted"));
        assert!(store.close().is_err());
        assert!(contents(&rig) == then, "turn {turn}");
        assert_eq!(answers(&rig.options().open(STORE).unwrap(), KEYS).unwrap()["f"], [true; KEYS]);
    }
}

#[test]
fn any_other_file_that_is_deleted_is_written_anew_and_reported() {
    for part in [".pages", ".log", "MANIFEST"] {
        let rig = Rig::new(1);
        let store = busy(&rig);
        let deleted = rig.files(part);
        for file in &deleted {
            rig.disk.delete(file);
        }
        crate::engine::tick(store.engine()).unwrap();
        assert_eq!(
            store.health().repairs.into_iter().map(|at| at.file).collect::<Vec<_>>(),
            deleted
        );
        rig.disk.cut_power();
        assert!(rig.is_clean());
        assert_eq!(answers(&rig.read_only().unwrap(), KEYS).unwrap()["f"], [true; KEYS]);
    }
}
