//! Stores of format 1, with a fault at each step of their conversion.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use crate::Store;
use crate::simulation::rig::{Rig, STORE, keys};
use crate::storage::disk::simulated::Fault;
use crate::storage::header::{FORMAT, Header};
use crate::storage::pages::MANIFESTS;

/// A store under `data/`, at a time when none of its filters has expired.
fn golden(path: &str) -> Rig {
    let rig = Rig::new(0);
    rig.clock_micros.store(1_800_000_000_000_000, Relaxed);
    let dir = rig.options().context(STORE.as_ref()).unwrap().dir.clone();
    dir.make().unwrap();
    for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("data").join(path)).unwrap()
    {
        let file = file.unwrap();
        let name = file.file_name().into_string().unwrap();
        dir.replace(&name, |copy| copy.write_at(&fs::read(file.path()).unwrap(), 0)).unwrap();
    }
    rig
}

fn formats(rig: &Rig) -> [u32; 2] {
    let header = |path: PathBuf| {
        bytemuck::pod_read_unaligned::<Header>(&rig.disk.read(&path)[..Header::BYTES])
    };
    MANIFESTS.map(|name| header(Path::new(STORE).join(name)).format)
}

/// All that a store and its snapshots say.
fn contents(rig: &Rig) -> BTreeMap<(String, String), (String, Vec<bool>)> {
    let store = rig.read_only().unwrap();
    let past = store.snapshots().unwrap().into_iter();
    let past = past.map(|snapshot| (store.at_snapshot(&snapshot.name).unwrap(), snapshot.name));
    let describe = |store: &Store, name: &str| {
        let filter = store.open_filter(name).unwrap();
        let (stats, offset) = (filter.stats(), store.cursor("offset").unwrap());
        let facts =
            (stats.count, stats.renew, stats.expires, stats.cursors, stats.command_form, offset);
        (format!("{facts:?}"), filter.contains_many(keys(0..2100).step_by(7)).unwrap())
    };
    let mut all = BTreeMap::new();
    for (store, snapshot) in past.chain([(store.clone(), String::new())]) {
        for name in store.filter_names() {
            all.insert((snapshot.clone(), name.clone()), describe(&store, &name));
        }
    }
    all
}

#[test]
fn a_fault_in_mid_conversion_loses_nothing() {
    // With so little memory, the replay stores versions of format 2 that go on in the old log.
    for (path, memory) in [("services/killed", 1 << 30), ("growth/killed", 256 << 10)] {
        let old = golden(path);
        let expected = contents(&old);
        assert_eq!(formats(&old), [1, 1], "a reader changes nothing");
        let convert = |rig: &Rig| rig.options().memory_limit(memory).open(STORE).map(drop);
        let mut seen = Vec::new();
        for (operation, fault) in (0..).zip([Fault::PowerCut, Fault::Kill].into_iter().cycle()) {
            let rig = old.fork();
            rig.disk.schedule(operation, fault);
            let _ = convert(&rig);
            if rig.disk.faults_struck() == 0 {
                break;
            }
            seen.push(formats(&rig));
            assert!(contents(&rig) == expected, "{path}: {fault:?} at {operation}");
            convert(&rig).unwrap();
            assert!(contents(&rig) == expected && formats(&rig) == [FORMAT; 2] && rig.is_clean());
        }
        assert!(seen.contains(&[1, 1]) && seen.contains(&[FORMAT, 1]), "{seen:?}");
    }
}
