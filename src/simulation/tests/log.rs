//! Damage to the log that a killed writer left.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::answers;
use crate::engine::Version;
use crate::simulation::rig::{Rig, STORE, keys};
use crate::storage::disk::simulated::{BLOCK_BYTES, Fault, Operation, Process};
use crate::storage::log::{Event, Record, Scanner, SegmentId};
use crate::{
    Batch, Error, Filter, FilterConfig, Health, ImportOptions, ImportSource, Store, StoreBatch,
    VerifyReport,
};

const BATCHES: usize = 60;
const KEYS: usize = BATCHES * 40 + 2;
/// The second is created halfway, and keeps digests.
const FILTERS: [&str; 2] = ["early", "late"];

/// Each batch repeats two keys of the one before.
fn keys_of(batch: usize) -> Range<usize> {
    batch * 40..batch * 40 + 42
}

fn feed(store: &Store, name: &str, batch: usize) {
    // One is a Bloom layer and then a table, and the other a chain.
    let config = FilterConfig::new(100, 1.1e-9).seed(1).keep_digests(name == "late");
    let commit = Batch::new().keys(keys(keys_of(batch))).cursor("batch", [batch as u8]);
    store.filter(name, config).unwrap().commit(commit).unwrap();
}

fn batches_of(name: &str) -> Range<usize> {
    if name == "early" { 0..BATCHES } else { BATCHES / 2..BATCHES }
}

fn never_checkpointing(rig: &Rig) -> (Store, Process) {
    let process = rig.disk.start_process();
    let mut options = rig.options_in(&process);
    options.env.tuning.checkpoint_log_bytes_max = 1 << 30;
    (options.open(STORE).unwrap(), process)
}

/// Nothing is checkpointed, so the filters and all their layers are defined in the log alone.
fn crashed(went_idle: bool) -> Rig {
    let rig = Rig::new(2);
    let (store, process) = never_checkpointing(&rig);
    for batch in 0..BATCHES {
        let begun = FILTERS.iter().filter(|name| batches_of(name).contains(&batch));
        begun.for_each(|name| feed(&store, name, batch));
    }
    if went_idle {
        store.engine().mark_log().unwrap();
    }
    process.kill();
    rig
}

/// Where a batch lies in the log.
struct Place {
    filter: &'static str,
    batch: usize,
    file: PathBuf,
    bytes: Range<u64>,
}

fn places(rig: &Rig) -> Vec<Place> {
    let context = rig.options().context(Path::new(STORE)).unwrap();
    let mut at = Version::open(&context).unwrap().manifest().log.unwrap();
    let (mut scanner, mut places, mut first) =
        (Scanner::open(&context, Some(at)).unwrap(), vec![], None);
    while let Some(Event::Frame { records, end }) = scanner.next().unwrap() {
        let len = end.bytes_after(std::mem::replace(&mut at, end));
        if let Some(Record::Cursor { filter, value, .. }) = records.last() {
            places.push(Place {
                filter: FILTERS[usize::from(first.get_or_insert(*filter) != filter)],
                batch: value[0].into(),
                file: context.dir.join(&SegmentId { run: end.run, number: end.segment }.name()),
                bytes: u64::from(end.offset) - len..end.offset.into(),
            });
        }
    }
    assert_eq!(places.len(), BATCHES * 3 / 2);
    places
}

/// Checks a recovered store whose `file` had lost these `bytes`, then feeds it again.
fn assert_salvaged(rig: &Rig, places: &[Place], file: &Path, bytes: Range<u64>) {
    let store = rig.options().open(STORE).unwrap();
    for (name, found) in answers(&store, KEYS).unwrap() {
        let own = || places.iter().filter(|place| place.filter == name);
        let touched =
            |p: &&Place| p.file == file && p.bytes.start < bytes.end && bytes.start < p.bytes.end;
        let excused: Vec<_> =
            own().filter(touched).flat_map(|place| keys_of(place.batch)).collect();
        let missing: Vec<_> =
            own().flat_map(|p| keys_of(p.batch)).filter(|&key| !found[key]).collect();
        assert!(missing.iter().all(|key| excused.contains(key)), "{name} in {file:?} at {bytes:?}");

        let filter = store.open_filter(&name).unwrap();
        assert!(missing.is_empty() || filter.stats().health == Health::Lossy);
        let cursor = filter.cursor("batch").unwrap().map(|value| usize::from(value[0]));
        let before = own().rfind(|p| (&*p.file, p.bytes.end) <= (file, bytes.start));
        assert!(cursor >= before.map(|place| place.batch), "{name}'s cursor went too far back");
        let next = cursor.map_or(batches_of(&name).start, |batch| batch + 1);
        (next..BATCHES).for_each(|batch| feed(&store, &name, batch));
        let all = keys(keys_of(batches_of(&name).start).start..KEYS);
        assert!(!filter.contains_many(all).unwrap().contains(&false), "{name} is not whole again");
    }
}

#[test]
fn a_damaged_block_loses_only_the_batches_that_it_touches() {
    let rig = crashed(true);
    let (places, sound) = (places(&rig), rig.read_only().unwrap().stats().unwrap());
    let (last, mut lossy) = (&places[places.len() - 1], 0);
    for file in rig.files(".log") {
        let is_middle = |block: &u64| file != last.file || block + BLOCK_BYTES <= last.bytes.start;
        for (block, fill) in
            rig.disk.blocks(&file).into_iter().filter(is_middle).zip([0, 0xa5].iter().cycle())
        {
            let rig = rig.fork();
            rig.disk.overwrite(&file, block, &[*fill; BLOCK_BYTES as usize]);
            if let Err(error) = rig.fork().options().open(STORE) {
                assert!(matches!(error, Error::Corrupt(damage) if damage.file == file));
                assert!(matches!(rig.recover(false), Err(Error::KeysLost(_))));
                assert_eq!(rig.options().inspect(STORE).unwrap().health, Health::Damaged);
                lossy += 1;
            }
            rig.recover(true).unwrap();
            let layers = |stats: &crate::StoreStats| -> Vec<Vec<_>> {
                let shape =
                    |l: &crate::LayerStats| (l.kind != crate::LayerKind::Table).then_some(l.bits);
                stats.filters.iter().map(|f| f.layers.iter().map(shape).collect()).collect()
            };
            assert_eq!(layers(&rig.read_only().unwrap().stats().unwrap()), layers(&sound));
            assert_salvaged(&rig, &places, &file, block..block + BLOCK_BYTES);
        }
    }
    assert!(lossy > 15 && sound.filters.iter().all(|filter| filter.layers.len() > 1));
}

#[test]
fn a_segment_cut_short_or_deleted_is_refused_by_name_and_the_rest_is_salvaged() {
    let rig = crashed(true);
    let places = places(&rig);
    for file in rig.files(".log") {
        for cut in [Some(0), Some(1), Some(32), Some(BLOCK_BYTES + 100), None] {
            let rig = rig.fork();
            cut.map_or_else(|| rig.disk.delete(&file), |cut| rig.disk.truncate(&file, cut));
            assert!(matches!(rig.read_only(), Err(Error::Corrupt(at)) if at.file == file));
            assert!(rig.recover(true).unwrap().found.loses_keys);
            assert_salvaged(&rig, &places, &file, cut.unwrap_or(0)..u64::MAX);
        }
    }
}

#[test]
fn only_damage_that_no_later_mark_survives_passes_for_a_torn_tail() {
    for went_idle in [true, false] {
        let rig = crashed(went_idle);
        let last = places(&rig).pop().unwrap();
        rig.disk.flip_bit(&last.file, last.bytes.end * 8 - 100);
        let report = rig.options().verify(STORE).unwrap();
        assert_eq!((report.loses_keys, report.torn_tail.is_none()), (went_idle, went_idle));
    }
}

#[test]
fn zeros_to_the_end_of_an_idle_log_are_damage_wherever_they_start() {
    let rig = crashed(true);
    for place in places(&rig) {
        let (rig, start) = (rig.fork(), place.bytes.end - 8);
        rig.disk.overwrite(&place.file, start, &vec![0; 1 << 20]);
        for later in rig.files(".log").into_iter().filter(|file| *file > place.file) {
            rig.disk.delete(&later);
        }
        assert!(matches!(rig.read_only(), Err(Error::Corrupt(at)) if at.file == place.file));
        assert!(matches!(rig.recover(false), Err(Error::KeysLost(_))));
        rig.recover(true).unwrap();
        assert_eq!(rig.read_only().unwrap().health().health, Health::Lossy);
    }
}

#[test]
fn the_mark_outside_the_log_may_be_lost_or_damaged() {
    let rig = crashed(true);
    let (file, sound) =
        (&rig.files(".synced")[0], answers(&rig.read_only().unwrap(), KEYS).unwrap());
    for bit in (0..512).step_by(7).map(Some).chain([None]) {
        let rig = rig.fork();
        bit.map_or_else(|| rig.disk.delete(file), |bit| rig.disk.flip_bit(file, bit));
        assert!(rig.is_clean());
        assert_eq!(answers(&rig.options().open(STORE).unwrap(), KEYS).unwrap(), sound);
        assert!(rig.files(".synced").is_empty());
    }
}

#[test]
fn a_short_log_that_one_block_takes_whole_is_not_taken_for_an_empty_one() {
    let rig = Rig::new(5);
    let process = rig.disk.start_process();
    let store = rig.options_in(&process).open(STORE).unwrap();
    feed(&store, "early", 0);
    store.checkpoint().unwrap();
    feed(&store, "early", 1);
    process.kill();
    let log = rig.files(".log").remove(0);
    rig.disk.flip_bit(&log, 0);
    assert_eq!(rig.read_only().unwrap().health().repairs[0].file, log);
    rig.disk.overwrite(&log, 0, &[0; BLOCK_BYTES as usize]);
    assert!(matches!(rig.read_only(), Err(Error::Corrupt(at)) if at.file == log));
}

#[test]
fn a_filter_that_a_long_gap_takes_whole_is_reported() {
    let rig = crashed(true);
    assert_eq!(rig.options().verify(STORE).unwrap().lost_filters, 0);
    rig.disk.delete(&rig.files(".log")[0]);
    assert_eq!(rig.recover(true).unwrap().found.lost_filters, 1);
    assert_eq!(rig.read_only().unwrap().filter_names(), ["late"]);
}

/// Recovers from the loss of all that `lost` wrote. The filters "a" and "next" were stored before
/// it, "a" with 100 keys, and what `later` writes survives.
fn after_a_gap(lost: fn(&Store), later: fn(&Store)) -> (VerifyReport, Store) {
    let rig = Rig::new(3);
    let (store, process) = never_checkpointing(&rig);
    let [a, next] = ["a", "next"].map(|name| create(&store, name));
    a.insert_many(keys(0..100)).unwrap();
    store.checkpoint().unwrap();
    lost(&store);
    let segments = rig.files(".log");
    // Too long for what is left of the segment.
    next.insert_many(keys(1000..4000)).unwrap();
    later(&store);
    store.engine().mark_log().unwrap();
    process.kill();

    for file in &segments {
        rig.disk.delete(file);
    }
    (rig.recover(true).unwrap().found, rig.read_only().unwrap())
}

fn create(store: &Store, name: &str) -> Filter {
    store.filter(name, FilterConfig::new(10_000, 1e-9)).unwrap()
}

/// Gives the answers under the name "a", if a filter has it now.
#[track_caller]
fn assert_set_aside((report, store): (VerifyReport, Store)) -> Option<Vec<bool>> {
    let kept = report.filters.iter().find(|filter| filter.name.starts_with("recovered-")).unwrap();
    assert_eq!(kept.health, Health::Lossy);
    let mut found = answers(&store, 100).unwrap();
    assert_eq!(found[&kept.name], [true; 100]);
    found.remove("a")
}

#[test]
fn a_stored_filter_outlasts_a_gap_that_took_its_rename() {
    let takers: [fn(&Store); 3] = [
        |store| drop(create(store, "a")),
        |store| store.rename_filter("next", "a").unwrap(),
        |store| {
            drop(
                store
                    .replace_filter("a", FilterConfig::default())
                    .unwrap()
                    .shrink(true)
                    .commit()
                    .unwrap(),
            );
        },
    ];
    for take_the_name in takers {
        let recovered = after_a_gap(|store| store.rename_filter("a", "b").unwrap(), take_the_name);
        assert_eq!(assert_set_aside(recovered), Some(vec![false; 100]));
    }
}

#[test]
fn a_filter_does_not_keep_the_name_that_a_lost_one_took() {
    let overwrite =
        |store: &Store| store.wait(store.engine().rename_filter("b", "a", true).unwrap()).unwrap();
    assert_eq!(assert_set_aside(after_a_gap(|store| drop(create(store, "b")), overwrite)), None);
}

/// Any other filter gets its first layer in the frame that creates it.
fn with_no_layer(store: &Store) -> Filter {
    // An empty filter from Guava, with 6 hashes and 1,024 words.
    let file = [&[1, 6, 0, 0, 4, 0][..], &[0; 8192]].concat();
    let options = ImportOptions::new().source(ImportSource::Guava);
    let filter = store.import_from("loose", &file[..], &options).unwrap();
    assert!(filter.stats().layers.is_empty());
    filter
}

#[test]
fn probes_outlast_a_gap_that_took_their_layers_definition() {
    let rig = Rig::new(3);
    let (store, process) = never_checkpointing(&rig);
    let filter = with_no_layer(&store);
    store.checkpoint().unwrap();
    filter.insert_many(keys(0..10)).unwrap();
    let segments = rig.files(".log");
    let before = store.stats().unwrap().log_bytes;
    // Too long for what is left of the segment.
    filter.insert_many(keys(10..4010)).unwrap();
    assert!(store.stats().unwrap().log_bytes - before < 4000 * 8, "it logged whole digests");
    store.engine().mark_log().unwrap();
    process.kill();

    for file in &segments {
        rig.disk.delete(file);
    }
    assert_eq!(rig.recover(true).unwrap().found.filters[0].health, Health::Lossy);
    let found = answers(&rig.read_only().unwrap(), 4010).unwrap().remove("loose").unwrap();
    assert_eq!(found[10..], [true; 4000]);
}

#[test]
fn probes_outlast_such_a_gap_when_their_batch_adds_the_next_layer() {
    let rig = Rig::new(3);
    let (store, process) = never_checkpointing(&rig);
    let filter = with_no_layer(&store);
    let other = create(&store, "other");
    store.checkpoint().unwrap();
    filter.insert_many(keys(0..10)).unwrap();
    let segments = rig.files(".log");
    // Too long for what is left of the segment.
    other.insert_many(keys(0..3000)).unwrap();
    filter.insert_many(keys(10..12_010)).unwrap();
    assert_eq!(filter.stats().layers.len(), 2);
    store.engine().mark_log().unwrap();
    process.kill();

    for file in &segments {
        rig.disk.delete(file);
    }
    assert_eq!(rig.recover(true).unwrap().found.filters[0].health, Health::Lossy);
    let found = answers(&rig.read_only().unwrap(), 12_010).unwrap().remove("loose").unwrap();
    assert_eq!(found[10..].iter().filter(|&&found| !found).count(), 0);
}

#[test]
fn lost_filters_are_counted_when_they_share_a_commit() {
    let feed_both = |store: &Store| {
        let [b, c] = ["b", "c"].map(|name| store.open_filter(name).unwrap());
        store.commit(StoreBatch::new().keys(&b, ["key"]).keys(&c, ["key"])).unwrap();
    };
    let (report, _) =
        after_a_gap(|store| drop([create(store, "b"), create(store, "c")]), feed_both);
    assert_eq!(report.lost_filters, 2);
}

#[test]
fn a_reader_does_not_take_damage_for_the_logs_end_when_a_later_segment_goes() {
    for overtaken_at in 0..20 {
        let rig = Rig::new(4);
        let (store, _process) = never_checkpointing(&rig);
        let filter = store.filter("f", FilterConfig::new(10_000, 1e-9)).unwrap();
        filter.insert_many(keys(0..100)).unwrap();
        filter.insert_many(keys(100..3000)).unwrap();
        let first = &rig.files(".log")[0];
        rig.disk.overwrite(first, 1024, &vec![0; rig.disk.len(first) as usize]);

        let mut operations = 0..;
        let turn = move |_: Operation| {
            if operations.next() == Some(overtaken_at) {
                store.checkpoint().unwrap();
            }
        };
        match rig.disk.with_hook(turn, || rig.read_only()) {
            Ok(reader) => assert!(answers(&reader, 3000).unwrap()["f"] == [true; 3000]),
            Err(error) => assert!(matches!(error, Error::Corrupt(at) if at.file == *first)),
        }
    }
}

#[test]
fn accepting_a_loss_starts_a_new_epoch() {
    let rig = crashed(true);
    let epoch = || rig.read_only().unwrap().engine().version().manifest().epoch;
    let (before, place) = (epoch(), places(&rig).remove(5));
    rig.disk.flip_bit(&place.file, place.bytes.end * 8 - 1);
    rig.recover(true).unwrap();
    assert_ne!(epoch(), before);
}

#[test]
fn a_recovery_that_is_cut_at_any_operation_can_be_run_again() {
    // Pages to saturate, pages to rebuild, and a gap in the log.
    let rig = Rig::new(3);
    let process = rig.disk.start_process();
    let store = rig.options_in(&process).open(STORE).unwrap();
    for batch in 0..24 {
        FILTERS.iter().for_each(|name| feed(&store, name, batch));
        if batch == 8 {
            store.checkpoint().unwrap();
        }
    }
    process.kill();
    let is_bits = |file: &PathBuf| rig.disk.read(file)[32] == 0;
    let (bits, log) =
        (rig.files(".pages").into_iter().find(is_bits).unwrap(), &rig.files(".log")[0]);
    rig.disk.truncate(&bits, BLOCK_BYTES);
    rig.disk.flip_bit(log, 5000 * 8);

    let outcome = |rig: &Rig| {
        rig.recover(true).unwrap();
        let store = rig.read_only().unwrap();
        let filters = store.stats().unwrap().filters.into_iter().map(|f| (f.health, f.cursors));
        let quarantine = Path::new(STORE).join("quarantine");
        let kept = [&bits, log].map(|f| rig.disk.read(&quarantine.join(f.file_name().unwrap())));
        (answers(&store, KEYS).unwrap(), filters.collect::<Vec<_>>(), kept, rig.is_clean())
    };
    let uninterrupted = outcome(&rig.fork());
    assert!(uninterrupted.2 == [&bits, log].map(|file| rig.disk.read(file)) && uninterrupted.3);
    let faults = [Fault::PowerCut, Fault::Kill, Fault::PowerCut, Fault::Error, Fault::Full];
    let is_struck = |&(operation, &fault): &(u64, &Fault)| {
        let rig = rig.fork();
        rig.disk.schedule(operation, fault);
        let _ = rig.options().recover(STORE, &crate::RecoverOptions::new().accept_loss(true));
        rig.disk.calm();
        assert!(outcome(&rig) == uninterrupted, "{fault:?} at operation {operation}");
        rig.disk.faults_struck() > 0
    };
    assert!((0..).zip(faults.iter().cycle()).take_while(is_struck).count() > 100);
}
