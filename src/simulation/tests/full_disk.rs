use std::io::ErrorKind;
use std::time::Duration;

use super::answers;
use crate::simulation::rig::{Rig, STORE, keys};
use crate::storage::disk::simulated::{Fault, Operation};
use crate::{Batch, CompactOptions, Durability, Error, FilterConfig, Store};

#[test]
fn a_full_disk_stops_writes_only_until_there_is_room() {
    for durability in [Durability::Sync, Durability::Interval(Duration::from_secs(1))] {
        let rig = Rig::new(4);
        let store = rig.options().durability(durability).open(STORE).unwrap();
        let filter = store.filter("f", FilterConfig::new(100, 1e-12)).unwrap();
        filter.insert_many(keys(0..100)).unwrap();
        store.flush().unwrap();

        rig.disk.set_free_bytes(0);
        let failure = filter.insert_many(keys(100..2000)).and_then(|_| store.flush()).unwrap_err();
        assert!(
            matches!(failure, Error::Io { cause, .. } if cause.kind() == ErrorKind::StorageFull)
        );
        assert!(matches!(filter.insert("more"), Err(Error::Stopped(_))));
        let health = store.health();
        assert!(!health.writable && health.error.unwrap().contains("No space left"));

        assert!(store.reopen().is_err());
        let expected = vec![true; 100];
        assert_eq!(filter.contains_many(keys(0..100)).unwrap(), expected);
        assert_eq!(answers(&rig.read_only().unwrap(), 100).unwrap()["f"], expected);
        assert_eq!(rig.options().inspect(STORE).unwrap().filters[0].count, 100);
        assert!(rig.is_clean());

        rig.disk.set_free_bytes(1 << 20);
        store.reopen().unwrap();
        // A batch that failed is new when it is tried again. One that was acknowledged is not.
        let new = filter.insert_many(keys(100..2000)).unwrap();
        assert_eq!(new, vec![durability == Durability::Sync; 1900]);
        store.flush().unwrap();
        rig.disk.cut_power();
        assert_eq!(answers(&rig.read_only().unwrap(), 2000).unwrap()["f"], vec![true; 2000]);
    }
}

const KEYS: usize = 300;

fn fill(store: &Store, name: &str, numbers: std::ops::Range<usize>) {
    let filter = store.filter(name, FilterConfig::new(10_000, 1e-9).growth(2)).unwrap();
    filter.insert_many(keys(numbers)).unwrap();
    store.flush().unwrap();
}

fn page_bytes(rig: &Rig) -> usize {
    rig.files(".pages").iter().map(|file| rig.disk.read(file).len()).sum()
}

/// The filters `goes` and `stays`, and a snapshot of an earlier `goes`, each in a file of its own.
/// After a crash, the log has changes to every page of both.
fn stored(crashed: bool) -> Rig {
    let rig = Rig::new(1);
    let store = rig.options().open(STORE).unwrap();
    fill(&store, "goes", 0..KEYS / 2);
    store.create_snapshot("old").unwrap();
    for name in ["goes", "stays"] {
        fill(&store, name, 0..if crashed { KEYS - 50 } else { KEYS });
        store.checkpoint().unwrap();
    }
    fill(&store, "goes", 0..KEYS);
    fill(&store, "stays", 0..KEYS);
    if crashed {
        rig.disk.cut_power();
    } else {
        store.close().unwrap();
    }
    rig
}

fn names_if_whole(rig: &Rig) -> Vec<String> {
    let found = answers(&rig.read_only().unwrap(), KEYS).unwrap();
    assert!(found.values().all(|answers| *answers == [true; KEYS]));
    found.into_keys().collect()
}

#[test]
fn a_writer_opens_on_a_full_disk_answers_and_resumes() {
    for (crashed, memory_limit) in [(false, None), (true, None), (true, Some(32 << 10))] {
        let rig = stored(crashed);
        rig.disk.set_free_bytes(0);
        let store = crate::Options { memory_limit, ..rig.options() }.open(STORE).unwrap();
        let (filter, files) = (store.open_filter("stays").unwrap(), rig.files(""));
        assert_eq!(filter.contains_many(keys(0..KEYS)).unwrap(), [true; KEYS]);
        assert!(matches!(filter.insert("more"), Err(Error::Stopped(_))));
        assert!(store.health().error.unwrap().contains("No space left"));

        for blocks in 0.. {
            rig.disk.set_free_bytes(blocks * 4096);
            if store.reopen().is_ok() {
                break;
            }
            assert_eq!(rig.files(""), files, "a try that fails leaves nothing behind");
        }
        rig.disk.set_free_bytes(1 << 20);
        assert!(filter.insert("more").unwrap());
        rig.disk.cut_power();
        assert_eq!(names_if_whole(&rig), ["goes", "stays"]);
    }
}

#[test]
fn what_a_killed_checkpoint_left_makes_room_for_the_next_writer() {
    let rig = stored(true);
    let dir = rig.options().context(STORE.as_ref()).unwrap().dir.clone();
    dir.create("00000000000000ff.pages").unwrap().write_at(&[1; 1 << 18], 0).unwrap();
    rig.disk.set_free_bytes(0);
    assert!(rig.options().open(STORE).unwrap().health().writable);
    assert_eq!(names_if_whole(&rig), ["goes", "stays"]);
}

type Work = fn(&Store) -> crate::Result<()>;

const FREEING: [(Work, &[&str]); 2] = [
    (|store| store.delete_snapshot("old"), &["goes", "stays"]),
    (|store| store.drop_filter("goes"), &["stays"]),
];

#[test]
fn a_drop_or_a_snapshots_deletion_frees_space_however_little_is_left() {
    for crashed in [false, true] {
        let full = stored(crashed);
        for (work, left) in FREEING {
            for blocks in 0..10 {
                let rig = full.fork();
                rig.disk.set_free_bytes(blocks * 4096);
                let store = rig.options().open(STORE).unwrap();
                work(&store).and_then(|()| store.close()).unwrap();
                assert!(full.files(".pages").iter().any(|file| !rig.files("").contains(file)));
                // The space may at once have gone to the pages that only the log had.
                let took_in_log = crashed && rig.files(".log").is_empty();
                let has_shrunk = page_bytes(&rig) + (32 << 10) < page_bytes(&full);
                assert!(has_shrunk || took_in_log, "{crashed} {blocks}");
                rig.disk.cut_power();
                assert!(rig.is_clean());
                assert_eq!(names_if_whole(&rig), left);
            }
        }
    }
}

#[test]
fn a_power_cut_at_any_point_of_freeing_space_loses_no_key() {
    let full = stored(true);
    for (work, left) in FREEING {
        for skipped in 0.. {
            let rig = full.fork();
            rig.disk.set_free_bytes(0);
            let store = rig.options().open(STORE).unwrap();
            rig.disk.schedule(skipped, Fault::PowerCut);
            let _ = work(&store);
            if rig.disk.faults_struck() == 0 {
                assert!(skipped > 10);
                break;
            }
            let names = names_if_whole(&rig);
            assert!(names == left || names == ["goes", "stays"]);
        }
    }
}

#[test]
fn a_filter_that_only_the_log_knows_is_dropped_on_the_disk_that_it_filled() {
    for durability in [Durability::Sync, Durability::Interval(Duration::from_secs(1))] {
        let rig = stored(false);
        let store = rig.options().durability(durability).open(STORE).unwrap();
        fill(&store, "large", 0..100);
        rig.disk.set_free_bytes(0);
        let large = store.open_filter("large").unwrap();
        large.insert_many(keys(100..1500)).and_then(|_| store.flush()).unwrap_err();
        assert!(matches!(store.drop_filter("none"), Err(Error::FilterNotFound(_))));
        store.drop_filter("large").unwrap();
        assert!(matches!(large.contains("a"), Err(Error::FilterNotFound(_))));
        assert!(store.health().writable, "the old log has made room for a new one");
        rig.disk.cut_power();
        assert_eq!(names_if_whole(&rig), ["goes", "stays"]);
    }
}

#[test]
fn a_compaction_frees_one_file_to_make_room_for_the_next() {
    let rig = Rig::new(1);
    let mut options = rig.options();
    options.env.tuning.page_files_max = 100;
    options.env.tuning.checkpoint_log_bytes_max = 1 << 30;
    let store = options.clone().open(STORE).unwrap();
    // Six files, each about two fifths garbage.
    for file in 0..6 {
        for name in ["a", "b", "c", "d", "e"] {
            fill(&store, &format!("{name}{file}"), 0..KEYS);
        }
        store.checkpoint().unwrap();
    }
    for file in 0..6 {
        store.drop_filter(&format!("d{file}")).unwrap();
        store.drop_filter(&format!("e{file}")).unwrap();
    }
    store.close().unwrap();
    let compact = || options.clone().compact(STORE, &CompactOptions::new());

    rig.disk.set_free_bytes(0);
    let Err(Error::NoSpace { needed_bytes, .. }) = compact() else { panic!("nothing fits") };
    let before = page_bytes(&rig);
    assert!(needed_bytes < before as u64 / 5);
    rig.disk.set_free_bytes(needed_bytes);
    compact().unwrap();
    assert!(page_bytes(&rig) < before * 2 / 3);
    assert_eq!(names_if_whole(&rig).len(), 18);

    rig.disk.set_free_bytes(0);
    assert_eq!(compact().unwrap().freed_bytes, 0);
}

#[test]
fn a_drop_after_a_clear_that_found_no_room_takes_the_filter_that_the_disk_has() {
    let rig = stored(false);
    let store = rig.options().open(STORE).unwrap();
    rig.disk.set_free_bytes(0);
    while store.open_filter("goes").unwrap().clear().is_ok() {}
    store.drop_filter("goes").unwrap();
    rig.disk.cut_power();
    assert_eq!(names_if_whole(&rig), ["stays"]);
}

#[test]
fn a_drop_after_a_rename_that_found_no_room_leaves_the_filter_its_old_name() {
    let (full, mut lost_renames) = (stored(false), 0);
    for length in (100..=1000).step_by(50) {
        let rig = full.fork();
        let store = rig.options().open(STORE).unwrap();
        let (mut name, mut next) = (&"x".repeat(length), &"y".repeat(1000));
        store.rename_filter("stays", name).unwrap();
        store.flush().unwrap();
        // Takes up some of the log's last block, so that a record is cut short at its end.
        fill(&store, "goes", KEYS..KEYS + length / 5);
        rig.disk.set_free_bytes(0);
        while store.rename_filter(name, next).is_ok() {
            (name, next) = (next, name);
        }
        if names_if_whole(&rig) == ["goes", name] {
            lost_renames += 1;
            assert!(matches!(store.drop_filter(next), Err(Error::FilterNotFound(_))));
            rig.disk.cut_power();
            assert_eq!(names_if_whole(&rig), ["goes", name]);
        }
    }
    assert!(lost_renames > 0);
}

#[test]
fn a_filter_that_expires_on_a_full_disk_frees_its_space() {
    let rig = stored(false);
    let store = rig.options().open(STORE).unwrap();
    store.delete_snapshot("old").unwrap();
    let expiry = std::time::UNIX_EPOCH + Duration::from_secs(60);
    store.open_filter("goes").unwrap().set_expiry(Some(expiry)).unwrap();
    store.close().unwrap();

    rig.disk.set_free_bytes(0);
    let store = rig.options().open(STORE).unwrap();
    store.reopen().unwrap_err();
    rig.clock_micros.store(61_000_000, std::sync::atomic::Ordering::Relaxed);
    store.reopen().unwrap();
    assert_eq!(names_if_whole(&rig), ["stays"]);
}

/// Another program takes all the free space just before the store touches such a file.
fn beside_a_filler<T>(rig: &Rig, part_of_name: &'static str, work: impl FnOnce() -> T) -> T {
    let disk = rig.disk.clone();
    let fill = move |operation: Operation| {
        if operation.path.to_string_lossy().contains(part_of_name) {
            disk.set_free_bytes(0);
        }
    };
    rig.disk.with_hook(fill, work)
}

#[test]
fn a_drop_counts_even_if_others_take_the_space_that_it_frees() {
    let rig = stored(false);
    rig.disk.set_free_bytes(0);
    let store = rig.options().open(STORE).unwrap();
    beside_a_filler(&rig, "MANIFEST.1", || store.drop_filter("goes")).unwrap();
    assert!(store.open_filter("goes").is_err());
    assert_eq!(names_if_whole(&rig), ["stays"]);
    rig.disk.set_free_bytes(1 << 20);
    store.reopen().and_then(|()| store.close()).unwrap();
    assert!(rig.is_clean());
}

/// The disk has room again. A store that was opened while it was full has stopped its writes.
fn with_one_manifest(has_stopped: bool) -> (Rig, Store) {
    let rig = stored(false);
    rig.disk.set_free_bytes(if has_stopped { 0 } else { 1 << 20 });
    let store = rig.options().open(STORE).unwrap();
    rig.disk.set_free_bytes(0);
    beside_a_filler(&rig, "MANIFEST.1", || store.delete_snapshot("old")).unwrap();
    assert_eq!((rig.files("MANIFEST").len(), store.health().writable), (1, !has_stopped));
    rig.disk.set_free_bytes(1 << 20);
    (rig, store)
}

#[test]
fn a_manifest_that_was_left_with_one_copy_has_two_after_a_tick_a_reopening_or_a_close() {
    let tick: Work = |store| crate::engine::tick(store.engine());
    for (has_stopped, next) in [(false, tick), (true, Store::reopen), (true, Store::close)] {
        let (rig, store) = with_one_manifest(has_stopped);
        next(&store).unwrap();
        rig.disk.cut_power();
        rig.disk.flip_bit(&rig.files("MANIFEST.0")[0], 0);
        assert_eq!(names_if_whole(&rig), ["goes", "stays"]);
    }
}

#[test]
fn a_close_that_has_no_room_for_pages_still_restores_the_second_manifest() {
    let (rig, store) = with_one_manifest(false);
    fill(&store, "stays", KEYS..KEYS + 100);
    rig.disk.set_free_bytes(2 * 4096);
    assert!(store.close().unwrap_err().is_full_disk());
    rig.disk.cut_power();
    rig.disk.flip_bit(&rig.files("MANIFEST.0")[0], 0);
    assert_eq!(
        answers(&rig.read_only().unwrap(), KEYS + 100).unwrap()["stays"],
        [true; KEYS + 100]
    );
}

#[test]
fn a_power_cut_while_the_second_manifest_is_restored_loses_no_key() {
    for skipped in 0.. {
        let (rig, store) = with_one_manifest(true);
        rig.disk.schedule(skipped, Fault::PowerCut);
        let _ = store.close();
        if rig.disk.faults_struck() == 0 {
            assert!(skipped > 5);
            break;
        }
        assert_eq!(names_if_whole(&rig), ["goes", "stays"]);
    }
}

#[test]
fn a_writer_that_has_lost_its_lock_restores_no_manifest() {
    let (rig, store) = with_one_manifest(true);
    rig.disk.delete(&rig.files("LOCK")[0]);
    let _ = store.close();
    assert_eq!(rig.files("MANIFEST").len(), 1);
}

/// The model knows filters by name, and would let the stored `stays` go in the second case.
#[test]
fn an_expired_filter_goes_ahead_of_unsynced_writes_and_takes_no_other_filters_keys() {
    for (expires, left) in [("goes", &["stays"][..]), ("stays", &["goes", "stays"])] {
        let rig = stored(false);
        let interval = Durability::Interval(Duration::from_secs(1));
        let store = rig.options().durability(interval).open(STORE).unwrap();
        rig.disk.set_free_bytes(0);
        store.open_filter("stays").unwrap().insert_many(keys(KEYS..2000)).unwrap();
        store.rename_filter("stays", "kept").unwrap();
        let expiry = std::time::UNIX_EPOCH + Duration::from_secs(60);
        store.filter(expires, FilterConfig::default()).unwrap().set_expiry(Some(expiry)).unwrap();
        store.flush().unwrap_err();

        rig.clock_micros.store(61_000_000, std::sync::atomic::Ordering::Relaxed);
        beside_a_filler(&rig, ".pages", || store.reopen()).unwrap_err();
        let kept = store.open_filter("kept").unwrap();
        assert_eq!(kept.contains_many(keys(0..2000)).unwrap(), [true; 2000]);
        rig.disk.cut_power();
        assert_eq!(names_if_whole(&rig), left);
    }
}

#[test]
fn a_filter_whose_creation_found_no_room_opens_but_takes_no_key() {
    let rig = stored(false);
    let store = rig.options().open(STORE).unwrap();
    rig.disk.set_free_bytes(0);
    let open = |number: usize| store.filter(&number.to_string(), FilterConfig::default());
    let failed = (0..).find(|&number| open(number).is_err()).unwrap();
    let filter = open(failed).unwrap();
    assert!(matches!(filter.insert("a"), Err(Error::Stopped(_))));

    rig.disk.set_free_bytes(1 << 20);
    store.reopen().unwrap();
    assert!(open(failed).unwrap().insert("a").unwrap());
    rig.disk.cut_power();
    let reader = rig.read_only().unwrap();
    assert!(reader.open_filter(&failed.to_string()).unwrap().contains("a").unwrap());
}

#[test]
fn a_snapshots_deletion_after_a_reopen_that_failed_midway_loses_no_key() {
    let full = stored(false);
    for skipped in (0..).step_by(5) {
        let rig = full.fork();
        let mut options = rig.options();
        options.env.tuning.checkpoint_log_bytes_min = 1 << 20;
        options.env.tuning.checkpoint_log_bytes_max = 1 << 20;
        let store = options.memory_limit(128 << 10).open(STORE).unwrap();
        // A replay has no room for a second copy of the layer, so it stores versions on its way.
        for start in (0..5000).step_by(500) {
            fill(&store, "stays", start..start + 500);
        }
        rig.disk.set_free_bytes(0);
        store.checkpoint().unwrap_err();
        rig.disk.set_free_bytes(1 << 20);

        rig.disk.schedule(skipped, Fault::Error);
        let _ = store.reopen();
        if rig.disk.faults_struck() == 0 {
            break;
        }
        let _ = store.delete_snapshot("old");
        rig.disk.cut_power();
        assert_eq!(answers(&rig.read_only().unwrap(), 5000).unwrap()["stays"], [true; 5000]);
    }
}

#[test]
fn an_expired_filter_that_needs_room_to_go_does_not_hold_up_one_that_frees_some() {
    let rig = stored(false);
    let store = rig.options().open(STORE).unwrap();
    store.delete_snapshot("old").unwrap();
    store.open_filter("stays").unwrap().insert_many(keys(KEYS..KEYS + 100)).unwrap();
    store.filter("brief", FilterConfig::new(10, 0.01)).unwrap();
    let expiry = std::time::UNIX_EPOCH + Duration::from_secs(60);
    for name in ["brief", "goes"] {
        store.open_filter(name).unwrap().set_expiry(Some(expiry)).unwrap();
    }
    rig.disk.cut_power();

    rig.disk.set_free_bytes(0);
    let store = rig.options().open(STORE).unwrap();
    rig.clock_micros.store(61_000_000, std::sync::atomic::Ordering::Relaxed);
    let before = rig.files(".pages");
    let _ = store.reopen();
    assert!(before.iter().any(|file| !rig.files(".pages").contains(file)));
    assert_eq!(names_if_whole(&rig), ["stays"]);
}

#[test]
fn a_store_whose_manifest_has_grown_too_long_opens_to_drop_a_filter() {
    let rig = stored(false);
    let store = rig.options().open(STORE).unwrap();
    let cursors =
        (0..crate::storage::pages::MANIFEST_BYTES_MAX / 4096).map(|number| number.to_string());
    let batch = cursors.fold(Batch::new(), |batch, name| batch.cursor(&name, [0; 4096]));
    store.open_filter("goes").unwrap().commit(batch).unwrap();
    assert!(store.close().unwrap_err().to_string().contains("drop filters"));

    let store = rig.options().open(STORE).unwrap();
    store.drop_filter("goes").unwrap();
    assert!(store.health().writable);
    assert_eq!(names_if_whole(&rig), ["stays"]);
}

#[test]
fn a_spool_leaves_the_store_as_much_room_as_it_takes() {
    let rig = stored(false);
    let context = rig.options().context(STORE.as_ref()).unwrap();
    rig.disk.set_free_bytes(8 << 20);
    let mut spool = crate::transfer::import::Spool::new(&context, context.dir.clone()).unwrap();
    // The simulated disk does not count a file that has no name.
    let taken = (0..16).take_while(|_| spool.append(&[1; 1 << 20]).is_ok()).count();
    assert_eq!(taken, 7);
}
