//! Damage is repaired or reported, and never copied.

use std::path::PathBuf;
use std::time::Duration;

use super::*;
use crate::Error;
use crate::storage::disk::simulated::{Action, BLOCK_BYTES, Fault, Operation};

fn files(world: &World, dir: &str, part: &str) -> Vec<PathBuf> {
    let mut files = world.disk.files(dir);
    files.retain(|file| file.to_str().unwrap().contains(part));
    assert!(!files.is_empty());
    files
}

fn page_files(world: &World, dir: &str) -> Vec<Vec<u8>> {
    files(world, dir, ".pages").iter().map(|file| world.disk.read(file)).collect()
}

#[test]
fn any_one_bad_block_is_mended_exactly() {
    let (base, store) = World::with_store();
    // Several groups.
    let wide = store.create_filter("wide", FilterConfig::new(100_000, 0.001)).unwrap();
    wide.insert_many((0..1000u64).map(u64::to_le_bytes)).unwrap();
    store.checkpoint().unwrap();
    for file in files(&base, STORE, ".pages") {
        for block in base.disk.blocks(&file) {
            let world = base.fork();
            world.disk.flip_bit(&file, (block + 100) * 8);
            assert_eq!(world.backup().unwrap().repairs[0].file, file);
            world.restore().unwrap();
            assert!(page_files(&world, COPY) == page_files(&base, STORE), "{file:?} at {block}");
            assert_eq!(world.backup().unwrap().repairs, [], "it was copied again");
        }
    }
}

#[test]
fn damage_past_repair_fails_the_backup_and_leaves_the_last_one() {
    let (base, store) = World::with_store();
    base.backup().unwrap();
    let old = files(&base, STORE, ".pages");
    feed(&store, 500).unwrap();
    store.checkpoint().unwrap();
    feed(&store, 10).unwrap();
    store.engine().mark_log().unwrap();

    let new = files(&base, STORE, ".pages").into_iter().filter(|file| !old.contains(file));
    for file in new.chain(files(&base, STORE, ".log")) {
        for delete in [false, true] {
            let world = base.fork();
            match file.extension().unwrap().to_str() {
                _ if delete => world.disk.delete(&file),
                Some("log") => world.disk.flip_bit(&file, 100 * 8),
                _ => world.disk.overwrite(&file, BLOCK_BYTES, &[7; 2 * BLOCK_BYTES as usize]),
            }
            assert!(matches!(world.backup(), Err(Error::Corrupt(d)) if d.file == file), "{file:?}");
            assert_eq!(world.keys_in_backup().unwrap(), 320);
        }
    }
}

#[test]
fn a_damaged_object_is_never_restored_and_the_next_backup_can_replace_it() {
    let (base, _store) = World::with_store();
    base.backup().unwrap();
    base.create(COPY, 55).close().unwrap();
    let before = base.disk.files(COPY);
    for object in files(&base, BACKUP, "00000001") {
        let len = base.disk.len(&object);
        let harms: [&dyn Fn(&SimulatedDisk); 5] = [
            &|disk| disk.flip_bit(&object, 0),
            &|disk| disk.flip_bit(&object, len * 8 - 1),
            &|disk| disk.truncate(&object, len / 2),
            &|disk| disk.truncate(&object, len + 1),
            &|disk| disk.delete(&object),
        ];
        for harm in harms {
            let world = base.fork();
            harm(&world.disk);
            match world.restore() {
                Err(Error::BackupDamaged(damage)) => assert_eq!(damage.file, object),
                other => assert!(matches!(other, Err(Error::BackupNotFound(_))), "{other:?}"),
            }
            assert_eq!((world.keys_at(COPY).unwrap(), &world.disk.files(COPY)), (55, &before));

            let is_version = object.extension().is_none();
            let options = BackupOptions::new().verify(true).take_over(is_version);
            world.options().backup(STORE, BACKUP, &options).unwrap();
            assert_eq!(world.keys_in_backup().unwrap(), 320);
        }
    }
}

#[test]
fn a_restore_replaces_a_damaged_file_of_the_same_name() {
    let (world, _store) = World::with_store();
    world.backup().unwrap();
    world.restore().unwrap();
    for file in files(&world, COPY, ".pages") {
        world.disk.overwrite(&file, BLOCK_BYTES, &[7; 2 * BLOCK_BYTES as usize]);
    }
    assert!(matches!(world.keys_at(COPY), Err(Error::Corrupt(_))));
    assert_eq!(world.keys_in_backup().unwrap(), 320);
}

#[test]
fn a_restore_that_cannot_fit_is_refused() {
    let (world, _store) = World::with_store();
    world.backup().unwrap();
    world.disk.set_free_bytes(3 * BLOCK_BYTES);
    assert!(matches!(world.restore(), Err(Error::NoSpace { .. })));
}

#[test]
fn replaced_versions_stay_for_their_grace_period_and_no_longer() {
    let (world, store) = World::with_store();
    let options = BackupOptions::new().keep(Duration::from_secs(90));
    for _ in 1..=5 {
        world.ticks.fetch_add(60_000_000, Relaxed);
        feed(&store, 100).unwrap();
        store.checkpoint().unwrap();
        store.backup(BACKUP, &options).unwrap();
    }
    let restore = |version| {
        let options = RestoreOptions::new().overwrite(true).version(version);
        world.options().restore(BACKUP, COPY, &options).and_then(|_| world.keys_at(COPY))
    };
    assert_eq!([3, 4, 5].map(|version| restore(version).unwrap()), [620, 720, 820]);
    assert!(restore(2).unwrap_err().to_string().contains("keeps versions 3 to 5"));

    let report = world.backup().unwrap();
    let held: u64 = world.disk.files(BACKUP).iter().map(|file| world.disk.len(file)).sum();
    assert!(report.pruned_bytes > 0 && held == report.bytes, "{held}, {report:?}");
}

#[test]
fn a_version_does_not_grow_with_the_number_that_are_kept() {
    let (world, store) = World::with_store();
    let options = BackupOptions::new().keep(Duration::from_hours(24));
    for _ in 0..40 {
        feed(&store, 1).unwrap();
        store.checkpoint().unwrap();
        store.backup(BACKUP, &options).unwrap();
    }
    let sizes: Vec<_> =
        files(&world, BACKUP, "version-").iter().map(|f| world.disk.len(f)).collect();
    assert!(sizes.len() == 40 && sizes[39] < sizes[3] + 200, "{sizes:?}");
}

#[test]
fn a_prune_that_fails_is_reported_and_made_up_for() {
    let (world, store) = World::with_store();
    let options = BackupOptions::new().keep(Duration::ZERO);
    let publisher = store.publish(BACKUP, Duration::from_secs(1), &options).unwrap();
    publisher.publish_now().unwrap();
    feed(&store, 1).unwrap();
    let disk = world.disk.clone();
    let refuse = move |operation: Operation| {
        if operation.action == Action::Name && operation.path.ends_with("version-000000000001") {
            disk.schedule(0, Fault::Error);
        }
    };
    let status = world.disk.with_hook(refuse, || publisher.publish_now()).unwrap();
    assert!(status.version == 2 && status.error.unwrap().to_string().contains("cannot remove"));
    feed(&store, 1).unwrap();
    assert!(publisher.publish_now().unwrap().error.is_none());
    assert_eq!(files(&world, BACKUP, "version-").len(), 1);
}

#[test]
fn a_publisher_tells_of_acknowledged_writes_that_a_stopped_store_holds_only_in_memory() {
    let (world, store) = World::with_store();
    store.close().unwrap();
    let lazy = crate::Durability::Interval(Duration::from_hours(1));
    let store = world.options().durability(lazy).open(STORE).unwrap();
    let publisher = store.publish(BACKUP, Duration::from_secs(1), &BackupOptions::new()).unwrap();
    feed(&store, 5).unwrap();
    world.disk.schedule(0, Fault::Error);
    store.flush().unwrap_err();
    assert!(matches!(publisher.publish_now(), Err(Error::Stopped(_))));
    assert_eq!(publisher.status().version, 1);
}

#[test]
fn a_restore_moves_on_when_its_version_is_pruned_under_it() {
    let (world, store) = World::with_store();
    world.backup().unwrap();
    let (other, mut store) = (world.clone(), Some(store));
    let replace = move |operation: Operation| {
        if let Some(store) =
            store.take_if(|_| operation.path.extension() == Some("frames".as_ref()))
        {
            feed(&store, 100).unwrap();
            store.close().unwrap();
            other.backup().unwrap();
        }
    };
    world.disk.with_hook(replace, || world.restore()).unwrap();
    assert_eq!(world.keys_at(COPY).unwrap(), 420);
}
