//! One fault that leaves work half done, and another that strikes whoever takes it up.

use crate::FilterConfig;
use crate::simulation::rig::{Rig, STORE, keys};
use crate::storage::disk::simulated::{BLOCK_BYTES, Fault};

/// What `work` leaves when the fault strikes its first operation, its second, and so on.
fn cut_short(rig: &Rig, fault: Fault, work: fn(&Rig)) -> impl Iterator<Item = Rig> {
    (0..).map_while(move |operation| {
        let rig = rig.fork();
        rig.disk.schedule(operation, fault);
        work(&rig);
        (rig.disk.faults_struck() > 0).then_some(rig)
    })
}

#[test]
fn a_store_whose_maker_was_killed_outlasts_a_power_cut_in_the_next_open() {
    let open = |rig: &Rig| drop(rig.options().open(STORE));
    for seed in 0..8 {
        for killed in cut_short(&Rig::new(seed), Fault::Kill, open) {
            for cut in cut_short(&killed, Fault::PowerCut, open) {
                cut.options().open(STORE).unwrap();
            }
        }
    }
}

#[test]
fn a_recovery_that_finds_the_work_of_a_killed_one_makes_it_durable() {
    let rig = Rig::new(1);
    let store = rig.options().open(STORE).unwrap();
    store.filter("f", FilterConfig::new(10_000, 0.01)).unwrap().insert_many(keys(0..99)).unwrap();
    store.close().unwrap();
    rig.disk.flip_bit(&rig.files(".pages")[0], BLOCK_BYTES * 8);
    rig.disk.flip_bit(&rig.files("MANIFEST")[1], 0);

    for killed in cut_short(&rig, Fault::Kill, |rig| drop(rig.recover(false))) {
        killed.recover(false).unwrap();
        // Each cut draws anew what it loses.
        for _ in 0..8 {
            let cut = killed.fork();
            cut.disk.cut_power();
            assert!(cut.is_clean());
        }
    }
}

/// A reopen commits versions as it replays, which the next try must know for its own.
#[test]
fn a_reopen_that_fails_at_any_operation_can_be_tried_again() {
    let is_struck = |&operation: &u64| {
        let rig = Rig::new(2);
        let store = rig.options().memory_limit(32 << 10).open(STORE).unwrap();
        let filter = store.filter("f", FilterConfig::new(100, 1e-9).keep_digests(true)).unwrap();
        filter.insert_many(keys(0..1000)).unwrap();
        rig.disk.schedule(0, Fault::Error);
        store.checkpoint().unwrap_err();

        rig.disk.schedule(operation, Fault::Error);
        let _ = store.reopen();
        rig.disk.calm();
        store.reopen().unwrap();
        assert_eq!(filter.contains_many(keys(0..1000)).unwrap(), [true; 1000]);
        rig.disk.faults_struck() > 1
    };
    assert!((0..).take_while(is_struck).count() > 30);
}
