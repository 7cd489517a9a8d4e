//! A simulator that spared the store a fault would prove nothing, so each is shown to happen.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use super::{Action, Fault, SimulatedDisk};
use crate::error::Error;
use crate::storage::disk::{Dir, Disk, File, RealDisk};

fn dir(disk: &SimulatedDisk) -> Dir {
    Dir::new(Arc::new(disk.start_process()), Path::new("/d"))
}

/// A disk whose one file, `/d/a`, durably holds two sectors of ones.
fn with_file(seed: u64) -> (SimulatedDisk, Dir, File) {
    let disk = SimulatedDisk::new(seed);
    let dir = dir(&disk);
    dir.make().unwrap();
    let file = dir.create("a").unwrap();
    file.write_at(&[1; 1024], 0).unwrap();
    file.sync().unwrap();
    dir.sync().unwrap();
    (disk, dir, file)
}

/// The byte that fills each sector of `/d/a`.
fn sectors(disk: &SimulatedDisk) -> Vec<u8> {
    let bytes = disk.read(Path::new("/d/a"));
    assert!(bytes.chunks(512).all(|sector| sector.iter().all(|&byte| byte == sector[0])));
    bytes.into_iter().step_by(512).collect()
}

/// Everything that `story` can end in.
fn outcomes<T: Ord>(story: impl Fn(&SimulatedDisk, &Dir, &File) -> T) -> Vec<T> {
    let all = (0..300).map(with_file).map(|(disk, dir, file)| story(&disk, &dir, &file));
    all.collect::<BTreeSet<T>>().into_iter().collect()
}

#[test]
fn without_faults_it_answers_as_the_real_disk_does() {
    let story = |disk: Arc<dyn Disk>, root: &Path| {
        let dir = Dir::new(disk, &root.join("x/y"));
        let missing = dir.list().unwrap();
        dir.make().unwrap();
        let file = dir.create("a").unwrap();
        file.write_at(&[7; 5000], 4000).unwrap();
        file.set_len(4100).unwrap();
        file.set_len(20_000).unwrap();
        let reader = dir.open("a").unwrap().unwrap();
        let refused = (dir.create("a").is_err(), reader.write_at(&[1], 0).is_err());
        dir.replace("a", |file| file.write_at(b"new", 0)).unwrap();
        let new = dir.open("a").unwrap().unwrap().read_all(9).unwrap();
        let first = dir.lock("lock").unwrap();
        let second = dir.lock("lock").unwrap().is_some();
        drop(first);
        let third = dir.lock("lock").unwrap().is_some();
        let (old, names) = (reader.read_all(1 << 20).unwrap(), dir.list().unwrap());
        dir.remove_all().unwrap();
        (missing, refused, old, new, second, third, names, dir.list().unwrap())
    };
    let real = tempfile::tempdir().unwrap();
    let simulated = Arc::new(SimulatedDisk::new(0).start_process());
    assert_eq!(story(simulated, Path::new("/")), story(Arc::new(RealDisk), real.path()));
}

#[test]
fn a_power_cut_loses_reorders_and_tears_unsynced_writes() {
    let seen = outcomes(|disk, _, file| {
        file.write_at(&[2; 1024], 0).unwrap();
        file.write_at(&[3; 512], 512).unwrap();
        disk.cut_power();
        assert!(file.len().is_err());
        sectors(disk)
    });
    assert_eq!(seen, [[1, 1], [1, 2], [1, 3], [2, 1], [2, 2], [2, 3]]);
}

#[test]
fn an_append_can_leave_its_length_without_its_bytes() {
    let seen = outcomes(|disk, _, file| {
        file.write_at(&[2; 512], 1024).unwrap();
        disk.schedule(0, Fault::PowerCut);
        assert!(file.sync().is_err());
        sectors(disk)
    });
    assert_eq!(seen, [&[1, 1][..], &[1, 1, 0], &[1, 1, 2]]);
}

#[test]
fn a_power_cut_undoes_any_of_the_unsynced_names() {
    let story = |synced: bool| {
        outcomes(|disk, old, _| {
            old.create("b").unwrap().sync().unwrap();
            old.rename("b", "c").unwrap();
            old.remove("a").unwrap();
            if synced {
                old.sync().unwrap();
            }
            disk.cut_power();
            dir(disk).list().unwrap().unwrap().concat()
        })
    };
    assert_eq!(story(false), ["", "a", "ab", "ac", "b", "c"]);
    assert_eq!(story(true), ["c"]);
}

#[test]
fn a_failed_sync_leaves_the_cache_looking_clean() {
    let seen = outcomes(|disk, _, file| {
        file.write_at(&[2; 512], 0).unwrap();
        disk.schedule(0, Fault::Error);
        assert!(file.sync().is_err());
        file.sync().unwrap();
        assert_eq!(sectors(disk), [2, 1]);
        disk.evict();
        sectors(disk)
    });
    assert_eq!(seen, [[1, 1], [2, 1]]);
}

#[test]
fn a_kill_keeps_the_cache_and_frees_the_lock() {
    let seen = outcomes(|disk, old, file| {
        let _held = old.lock("lock").unwrap().unwrap();
        file.write_at(&[2; 512], 0).unwrap();
        disk.schedule(0, Fault::Kill);
        assert!(file.sync().is_err());
        assert!(dir(disk).lock("lock").unwrap().is_some());
        disk.evict();
        assert_eq!(sectors(disk), [2, 1]);
        disk.cut_power();
        sectors(disk)
    });
    assert_eq!(seen, [[1, 1], [2, 1]]);
}

#[test]
fn a_full_disk_takes_overwrites_only() {
    let (disk, dir, file) = with_file(0);
    disk.schedule(0, Fault::Full);
    let Err(Error::Io { cause, .. }) = file.write_at(&[2; 8192], 0) else { panic!("it fitted") };
    assert_eq!(cause.kind(), ErrorKind::StorageFull);
    assert_eq!(sectors(&disk), [2; 8]);
    assert!(dir.create("b").is_err());
    disk.set_free_bytes(4096);
    assert_eq!(dir.free_bytes().unwrap(), 4096);
    file.write_at(&[3; 8192], 0).unwrap();
}

#[test]
fn lost_and_misdirected_writes_report_success() {
    for (fault, first) in [(Fault::LostWrite, 1), (Fault::MisdirectedWrite, 2)] {
        let (disk, _, file) = with_file(0);
        disk.schedule(0, fault);
        file.write_at(&[2; 512], 4096).unwrap();
        file.sync().unwrap();
        assert_eq!(sectors(&disk), [first, 1, 0, 0, 0, 0, 0, 0, 0]);
    }
}

#[test]
fn an_ignored_sync_protects_nothing() {
    let seen = outcomes(|disk, _, file| {
        disk.ignore_syncs(|sync| sync.path.ends_with("a"));
        file.write_at(&[2; 512], 0).unwrap();
        file.sync().unwrap();
        disk.cut_power();
        sectors(disk)
    });
    assert_eq!(seen, [[1, 1], [2, 1]]);
}

#[test]
fn a_hook_takes_its_turn_before_the_operation() {
    let (disk, dir, file) = with_file(0);
    let reader = dir.open("a").unwrap().unwrap();
    let hook = move |operation: super::Operation| {
        assert_eq!(operation.action, Action::Read);
        file.write_at(&[9], 0).unwrap();
    };
    let mut byte = [0];
    disk.with_hook(hook, || reader.read_at(&mut byte, 0)).unwrap();
    assert_eq!(byte, [9]);
}

#[test]
fn damage_to_a_fork_is_durable_and_spares_the_original() {
    let (disk, path) = (with_file(0).0, Path::new("/d/a"));
    let fork = disk.fork();
    fork.flip_bit(path, 9);
    fork.truncate(path, 3);
    fork.cut_power();
    assert_eq!(fork.read(path), [1, 3, 1]);
    fork.delete(path);
    fork.cut_power();
    assert!(fork.files("/d").is_empty());
    assert_eq!(sectors(&disk), [1, 1]);
}

#[test]
fn a_seed_replays() {
    let story = |seed| {
        let (disk, _, file) = with_file(seed);
        file.write_at(&[2; 1 << 16], 0).unwrap();
        disk.cut_power();
        sectors(&disk)
    };
    assert!((0..20).map(story).eq((0..20).map(story)));
}
