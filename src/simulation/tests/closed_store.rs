//! Damage to the files of a store that was closed cleanly.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, UNIX_EPOCH};

use super::answers;
use crate::simulation::rig::{Rig, STORE, keys};
use crate::storage::disk::simulated::BLOCK_BYTES;
use crate::storage::pages::{FileKind, Manifest};
use crate::{Batch, CompactOptions, Error, FilterConfig, Health, Layout, Result};

const KEYS: usize = 1500;

/// Every layout, grown chains, digests, tombstones, a cursor and a snapshot. With `large`, a file
/// has several parity groups.
fn closed(large: bool) -> Rig {
    let rig = Rig::new(1);
    let store = rig.options().open(STORE).unwrap();
    let small = FilterConfig::new(if large { 20_000 } else { 100 }, 1e-12);
    let kept = store.filter("kept", small.clone().growth(2).keep_digests(true)).unwrap();
    kept.commit(Batch::new().keys(keys(0..300)).cursor("offset", "300")).unwrap();
    store.create_snapshot("then").unwrap();
    kept.remove_many(keys(10..20)).unwrap();
    kept.insert_many(keys(300..600)).unwrap();
    store.filter("table", small.clone()).unwrap().insert_many(keys(0..1200)).unwrap();
    let classic = store.filter("classic", small.layout(Layout::Classic)).unwrap();
    classic.insert_many(keys(0..1000)).unwrap();
    store.close().unwrap();
    rig
}

/// The answers now and at the snapshot, and each layer's share of set bits.
type Contents = ([BTreeMap<String, Vec<bool>>; 2], Vec<f64>);

fn contents(rig: &Rig) -> Result<Contents> {
    let (store, mut fills) = (rig.read_only()?, Vec::new());
    for name in store.filter_names() {
        fills.extend(store.open_filter(&name)?.measure()?.layers.iter().map(|layer| layer.fill));
    }
    Ok(([answers(&store, KEYS)?, answers(&store.at_snapshot("then")?, KEYS)?], fills))
}

#[track_caller]
fn assert_heals(rig: &Rig, file: &Path, sound: &Contents) {
    let damaged = rig.disk.read(file);
    assert!(contents(rig).unwrap() == *sound, "{file:?}");
    assert!(rig.disk.read(file) == damaged, "looking changed {file:?}");
    let found = rig.recover(false).unwrap().found;
    assert!(found.damage.is_empty() && found.filters.is_empty(), "{found:?}");
    assert_eq!(found.repairable.iter().map(|at| &at.file).collect::<Vec<_>>(), [file]);
    assert!(rig.is_clean() && contents(rig).unwrap() == *sound, "{file:?}");
}

/// Flips every `step`th bit of each file, and gives their number.
fn flip_bits(step: impl Fn(u64) -> usize) -> u64 {
    let rig = closed(false);
    let (sound, mut flips) = (contents(&rig).unwrap(), 0);
    for file in rig.files("") {
        let len = rig.disk.len(&file);
        for bit in (0..len * 8).step_by(step(len)) {
            let rig = rig.fork();
            rig.disk.flip_bit(&file, bit);
            assert_heals(&rig, &file, &sound);
            flips += 1;
        }
    }
    flips
}

#[test]
fn a_flipped_bit_is_repaired_exactly() {
    assert!(flip_bits(|len| if len < BLOCK_BYTES { 61 } else { 4093 }) > 300);
}

#[test]
#[ignore = "takes a minute"]
fn many_more_flipped_bits_are_repaired_exactly() {
    println!("{} bits", flip_bits(|len| if len < BLOCK_BYTES { 1 } else { 61 }));
}

#[test]
fn every_zeroed_block_is_repaired_exactly() {
    let rig = closed(true);
    let (sound, mut blocks) = (contents(&rig).unwrap(), 0);
    for file in rig.files("") {
        for block in rig.disk.blocks(&file) {
            let rig = rig.fork();
            rig.disk.overwrite(&file, block, &[0; BLOCK_BYTES as usize]);
            assert_heals(&rig, &file, &sound);
            blocks += 1;
        }
    }
    assert!(blocks > 100);
}

#[test]
fn a_writer_reports_a_bad_block_and_rewrites_its_file_unasked() {
    let rig = closed(false);
    let sound = contents(&rig).unwrap();
    let mut damaged = rig.files(".pages");
    damaged.iter().for_each(|file| rig.disk.flip_bit(file, BLOCK_BYTES * 8));
    damaged.push(rig.files("MANIFEST").remove(0));
    rig.disk.flip_bit(&damaged[damaged.len() - 1], 0);

    let store = rig.options().open(STORE).unwrap();
    answers(&store, KEYS).unwrap();
    let health = store.health();
    assert_eq!((health.health, health.writable), (Health::Ok, true));
    let repaired: Vec<_> = health.repairs.into_iter().map(|repair| repair.file).collect();
    assert!(repaired.len() >= 2 && repaired.iter().all(|file| damaged.contains(file)));
    crate::engine::tick(store.engine()).unwrap();
    let left = rig.options().verify(STORE).unwrap().repairable;
    assert!(left.iter().all(|at| !repaired.contains(&at.file)), "{left:?}");
    assert!(contents(&rig).unwrap() == sound);
}

#[test]
fn a_file_cut_short_or_deleted_is_repaired_saturated_or_refused_by_name() {
    let rig = closed(true);
    let (sound, mut outcomes) = (contents(&rig).unwrap(), BTreeMap::<_, u32>::new());
    for file in rig.files("") {
        let len = rig.disk.len(&file);
        let ends = [1, BLOCK_BYTES, BLOCK_BYTES + 1].map(|less| len.saturating_sub(less));
        let lengths = [0, 1, 32, 64, BLOCK_BYTES + 100, len / 2].into_iter().chain(ends);
        for cut in lengths.filter(|&cut| cut < len).map(Some).chain([None]) {
            let rig = rig.fork();
            cut.map_or_else(|| rig.disk.delete(&file), |cut| rig.disk.truncate(&file, cut));
            match contents(&rig) {
                Ok(found) => assert!(found == sound, "{file:?} at {cut:?}"),
                Err(Error::Corrupt(damage)) => assert_eq!(damage.file, file),
                Err(error) => panic!("{error}"),
            }
            let filters = rig.recover(false).unwrap().found.filters;
            assert!(rig.is_clean());
            let after = contents(&rig).unwrap().0;
            for (place, (after, before)) in after.iter().zip(&sound.0).enumerate() {
                for (name, before) in before {
                    let mut told = filters.iter().filter(|f| f.snapshot.is_some() == (place == 1));
                    let blurred = told.any(|f| {
                        f.name == *name && (f.health == Health::Degraded || f.lost_tombstones > 0)
                    });
                    let kept = |(was, is): (&bool, &bool)| was == is || (*is && blurred);
                    assert!(before.iter().zip(&after[name]).all(kept), "{file:?} at {cut:?}");
                }
            }
            for filter in filters {
                let outcome = (filter.health, filter.rebuilt, filter.lost_digests > 0);
                *outcomes.entry(outcome).or_default() += 1;
            }
        }
    }
    let seen: Vec<_> = outcomes.into_keys().collect();
    let (digests_lost, rebuilt) = ((Health::Ok, false, true), (Health::Ok, true, false));
    assert!(
        [digests_lost, rebuilt, (Health::Degraded, false, false)].iter().all(|o| seen.contains(o))
    );
}

#[test]
fn a_filter_that_has_lost_digests_is_never_rebuilt_from_the_rest() {
    let rig = closed(false);
    let manifest = Manifest::decode(&rig.disk.read(&rig.files("MANIFEST")[0])).unwrap();
    for file in manifest.files.iter().filter(|file| file.kind == FileKind::Digests) {
        rig.disk.overwrite(&rig.files(&file.name())[0], 0, &[1; 2 * BLOCK_BYTES as usize]);
    }
    let rebuild = CompactOptions::new().filter("kept");
    let compact = || rig.options().open(STORE).and_then(|store| store.compact(&rebuild));
    assert!(matches!(compact(), Err(Error::Corrupt(_))));
    assert!(rig.recover(false).unwrap().found.filters[0].lost_digests > 0);
    assert!(matches!(compact(), Err(Error::Unsupported(_))));
    assert!(!answers(&rig.read_only().unwrap(), 600).unwrap()["kept"][20..].contains(&false));
}

#[test]
fn recovery_passes_over_a_filter_that_has_expired() {
    let rig = closed(false);
    let store = rig.options().open(STORE).unwrap();
    store
        .open_filter("kept")
        .unwrap()
        .set_expiry(Some(UNIX_EPOCH + Duration::from_secs(5)))
        .unwrap();
    store.close().unwrap();
    rig.clock_micros.store(9_000_000, Relaxed);
    let manifest = Manifest::decode(&rig.disk.read(&rig.files("MANIFEST")[0])).unwrap();
    for file in manifest.files.iter().filter(|file| file.kind == FileKind::Bits) {
        rig.disk.delete(&rig.files(&file.name())[0]);
    }
    assert!(rig.recover(false).unwrap().found.filters.iter().any(|filter| filter.rebuilt));
    assert_eq!(rig.read_only().unwrap().filter_names(), ["classic", "table"]);
}

#[test]
fn a_huge_count_under_a_valid_checksum_is_refused() {
    let rig = closed(false);
    let sound = Manifest::decode(&rig.disk.read(&rig.files("MANIFEST")[0])).unwrap();
    let edits: [fn(&mut crate::storage::pages::FilterEntry); 4] = [
        |filter| filter.layers[0].count = 1 << 60,
        |filter| filter.kept.count = 1 << 60,
        |filter| filter.tombstones.count = 1 << 60,
        |filter| filter.definition.settings.capacity = 1 << 60,
    ];
    for edit in edits {
        let mut manifest = sound.clone();
        let mut entry = manifest.filters.packed()[0].unpack();
        edit(&mut entry);
        manifest.filters.put(&entry);
        rig.put_manifests(&manifest.encode().unwrap());
        assert!(rig.read_only().unwrap_err().to_string().contains("impossible value"));
    }
}
