//! Whatever is cut short leaves the old state or the new one.

use std::time::Duration;

use super::*;
use crate::Error;
use crate::storage::disk::simulated::Fault;

const FAULTS: [Fault; 4] = [Fault::PowerCut, Fault::Kill, Fault::Error, Fault::Full];

/// Tries `work` on a copy of the world with each fault at each of its operations. `work` starts
/// the count by calling what it is given. `check` is told whether it succeeded.
fn at_every_operation<T>(
    base: &World,
    work: impl Fn(&World, &dyn Fn()) -> Result<T>,
    check: impl Fn(&World, Result<T>),
) {
    for skipped in 0.. {
        for fault in FAULTS {
            let world = base.fork();
            let outcome = work(&world, &|| world.disk.schedule(skipped, fault));
            let struck = world.disk.faults_struck() > 0;
            world.disk.calm();
            assert!(struck || outcome.is_ok(), "{:?}", outcome.err());
            if skipped % 2 == 0 || outcome.is_ok() {
                world.disk.cut_power();
            }
            println!("{fault:?} after {skipped} operations");
            check(&world, outcome);
            if !struck {
                return assert!(skipped > 20);
            }
        }
    }
}

/// A world with a backup of 320 keys, and a closed store that has gone on to 700.
fn backed_up() -> World {
    let (world, store) = World::with_store();
    world.backup().unwrap();
    feed(&store, 380).unwrap();
    world
}

#[test]
fn a_backup_beside_a_writer_survives_any_fault() {
    let work = |world: &World, arm: &dyn Fn()| {
        let (store, mut turn) = (world.options().open(STORE).unwrap(), 0);
        feed(&store, 50).unwrap();
        let insert = move |_: crate::storage::disk::simulated::Operation| {
            turn += 1;
            // The fault may strike the writer instead.
            match turn {
                30 | 90 => drop(store.checkpoint()),
                _ if turn % 8 == 0 => drop(feed(&store, 5)),
                _ => {}
            }
        };
        let with_fault = || {
            arm();
            world.backup()
        };
        world.disk.with_hook(insert, with_fault)
    };
    at_every_operation(&backed_up(), work, |world, outcome| {
        let keys = world.keys_in_backup().unwrap();
        assert!(keys >= 750 || (keys == 320 && outcome.is_err()), "{keys} keys");
        let store = world.options().open(STORE).unwrap();
        let keys = feed(&store, 1).unwrap();
        world.backup().unwrap();
        assert_eq!(world.keys_in_backup().unwrap(), keys);
    });
}

#[test]
fn pruning_with_a_grace_period_survives_any_fault() {
    const MINUTE_MICROS: u64 = 60_000_000;
    let options = BackupOptions::new().keep(Duration::from_mins(25));
    let (base, store) = World::with_store();
    // Version N has 320 + N keys. They are ten minutes apart, so the sixth expires two.
    for number in 1..=6 {
        base.ticks.fetch_add(10 * MINUTE_MICROS, Relaxed);
        feed(&store, 1).unwrap();
        store.checkpoint().unwrap();
        if number < 6 {
            store.backup(BACKUP, &BackupOptions::new().keep(Duration::MAX)).unwrap();
        }
    }
    store.close().unwrap();
    let versions = |world: &World| -> Vec<u64> {
        let names = world.disk.files(BACKUP).into_iter();
        names.filter_map(|path| path.to_str()?.split_once("version-")?.1.parse().ok()).collect()
    };
    let work = |world: &World, arm: &dyn Fn()| {
        arm();
        world.options().backup(STORE, BACKUP, &options)
    };
    at_every_operation(&base, work, |world, outcome| {
        let kept = versions(world);
        assert!((3..=5).all(|number| kept.contains(&number)), "{kept:?}");
        if outcome.is_ok_and(|report| report.prune_error.is_none()) {
            assert_eq!(kept, [3, 4, 5, 6]);
        }
        for number in kept {
            let options = RestoreOptions::new().overwrite(true).version(number);
            world.options().restore(BACKUP, COPY, &options).unwrap();
            assert_eq!(world.keys_at(COPY).unwrap(), 320 + number);
        }
        world.options().backup(STORE, BACKUP, &options).unwrap();
        assert_eq!(versions(world)[..4], [3, 4, 5, 6]);
    });
}

#[test]
fn a_publisher_knows_its_own_version_after_a_failed_commit_and_two_reopenings() {
    let (world, store) = World::with_store();
    let publisher = store.publish(BACKUP, Duration::from_secs(1), &BackupOptions::new()).unwrap();
    publisher.publish_now().unwrap();
    let start_a_new_log = || {
        world.disk.schedule(0, Fault::Error);
        feed(&store, 1).unwrap_err();
        world.disk.calm();
        store.reopen().unwrap();
        feed(&store, 1).unwrap()
    };
    start_a_new_log();
    let disk = world.disk.clone();
    let fail_once_it_is_there = move |_: crate::storage::disk::simulated::Operation| {
        if disk.files(BACKUP).iter().any(|path| path.ends_with("version-000000000002")) {
            disk.schedule(0, Fault::Error);
        }
    };
    world.disk.with_hook(fail_once_it_is_there, || publisher.publish_now()).unwrap_err();
    world.disk.calm();
    let keys = start_a_new_log();
    assert_eq!(publisher.publish_now().unwrap().version, 3);
    assert_eq!(world.keys_in_backup().unwrap(), keys);
}

#[test]
fn a_rollback_at_any_point_of_a_backup_mixes_nothing() {
    let base = backed_up();
    for at in 1.. {
        let (world, turns) = (base.fork(), Arc::new(AtomicU64::new(0)));
        let (store, seen) = (world.options().open(STORE).unwrap(), turns.clone());
        let roll_back = move |_: crate::storage::disk::simulated::Operation| {
            if seen.fetch_add(1, Relaxed) + 1 == at {
                store.rollback("early").unwrap();
                feed(&store, 7).unwrap();
            }
        };
        world.disk.with_hook(roll_back, || world.backup()).unwrap();
        assert!([700, 307].contains(&world.keys_in_backup().unwrap()), "at {at}");
        if turns.load(Relaxed) < at {
            break;
        }
    }
}

/// `old` is what opening the directory gives before the restore.
fn restore_survives_any_fault(base: &World, is_old: impl Fn(&Result<u64>) -> bool) {
    let work = |world: &World, arm: &dyn Fn()| {
        arm();
        world.restore()
    };
    at_every_operation(base, work, |world, outcome| {
        let found = world.keys_at(COPY);
        assert!(matches!(found, Ok(320)) || (outcome.is_err() && is_old(&found)), "{found:?}");
        world.restore().unwrap();
        let store = world.options().open_existing(COPY).unwrap();
        assert_eq!(keys_in(&store).unwrap(), 320);
        assert_eq!(keys_in(&store.at_snapshot("early").unwrap()).unwrap(), 300);
        assert_eq!(store.health().repairs, []);
    });
}

#[test]
fn a_restore_into_a_missing_directory_survives_any_fault() {
    restore_survives_any_fault(&backed_up(), |found| matches!(found, Err(Error::StoreNotFound(_))));
}

#[test]
fn a_restore_over_the_same_store_survives_any_fault() {
    let world = backed_up();
    world.restore().unwrap();
    let store = world.options().open(COPY).unwrap();
    feed(&store, 100).unwrap();
    restore_survives_any_fault(&world, |found| matches!(found, Ok(420)));
}

#[test]
fn a_restore_over_another_store_with_one_manifest_survives_any_fault() {
    let world = backed_up();
    world.create(COPY, 55).close().unwrap();
    world.disk.flip_bit("/copy/MANIFEST.0".as_ref(), 999);
    restore_survives_any_fault(&world, |found| matches!(found, Ok(55)));
}

#[test]
fn a_restore_over_a_store_without_manifests_survives_any_fault() {
    let world = backed_up();
    world.create(COPY, 55).close().unwrap();
    world.disk.truncate("/copy/MANIFEST.0".as_ref(), 10);
    world.disk.delete("/copy/MANIFEST.1".as_ref());
    restore_survives_any_fault(&world, |found| matches!(found, Err(Error::Corrupt(_))));
}

/// `change` takes a store of 340 keys to the next version, and gives its keys.
fn follower_survives_any_fault(change: fn(&Store) -> u64) {
    let follow = |world: &World| world.options().follow(BACKUP, COPY, Duration::from_secs(1));
    let (base, _store) = World::with_store();
    let next = AtomicU64::new(0);
    let check_version = |version, keys, polled: bool| match (version, next.load(Relaxed)) {
        // New keys may show before their version does.
        (1, next) => assert!(!polled && [340, next.max(340)].contains(&keys), "{keys} keys"),
        (_, next) => assert_eq!((version, keys), (2, next)),
    };
    let work = |world: &World, arm: &dyn Fn()| {
        let store = world.options().open(STORE).unwrap();
        feed(&store, 20).unwrap();
        world.backup().unwrap();
        let follower = follow(world).unwrap();
        next.store(change(&store), Relaxed);
        world.backup().unwrap();
        arm();
        let outcome = follower.poll_now();
        // After a kill, only what is in memory can answer.
        if let Ok(keys) = keys_in(follower.store()) {
            check_version(follower.status().version, keys, outcome.is_ok());
        }
        outcome
    };
    at_every_operation(&base, work, |world, outcome| {
        let (follower, next) = (follow(world).unwrap(), next.load(Relaxed));
        check_version(
            follower.status().version,
            keys_in(follower.store()).unwrap(),
            outcome.is_ok(),
        );
        assert_eq!(follower.poll_now().unwrap().version, 2);
        assert_eq!(keys_in(follower.store()).unwrap(), next);
    });
}

#[test]
fn a_follower_that_extends_its_log_survives_any_fault() {
    follower_survives_any_fault(|store| feed(store, 60).unwrap());
}

#[test]
fn a_follower_of_a_rollback_survives_any_fault() {
    follower_survives_any_fault(|store| {
        store.rollback("early").unwrap();
        store.delete_snapshot("early").unwrap();
        feed(store, 3).unwrap();
        store.checkpoint().unwrap();
        feed(store, 3).unwrap()
    });
}
