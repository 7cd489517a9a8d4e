//! Batches that can be committed again.

use std::ops::Range;
use std::time::Duration;

use everbloom::internal::NamedJob;
use everbloom::{Batch, CompactOptions, Error, Filter, FilterConfig, Result, Store, StoreBatch};

use crate::support::{Place, clock, count_true, fill, hits, keys};

fn run(filter: &Filter, job: &str, numbers: Range<u64>) -> Result<Vec<bool>> {
    filter.commit(Batch::new().keys(keys(numbers)).job(job))
}

fn new_from(first_new: u64, numbers: Range<u64>) -> Vec<bool> {
    numbers.map(|number| number >= first_new).collect()
}

fn names(filter: &Filter) -> Vec<String> {
    filter.jobs().unwrap().into_iter().map(|job| job.name).collect()
}

#[track_caller]
fn assert_conflict<T: std::fmt::Debug>(outcome: Result<T>, words: &str) {
    assert!(matches!(&outcome, Err(Error::Conflict(why)) if why.contains(words)), "{outcome:?}");
}

#[test]
fn a_job_answers_the_same_after_later_jobs_upkeep_and_a_restore() {
    let (dir, elsewhere) = (Place::new(), tempfile::tempdir().unwrap());
    let store = dir.open();
    let config = FilterConfig::default().capacity(100).keep_digests(true);
    let filter = store.filter("f", config).unwrap();
    let check = |store: &Store| {
        let filter = store.open_filter("f").unwrap();
        assert_eq!(run(&filter, "mon", 0..3000).unwrap(), new_from(0, 0..3000));
        assert_eq!(run(&filter, "tue", 2001..5000).unwrap(), new_from(3000, 2001..5000));
        assert_eq!(filter.stats().count, 5000);
        let jobs = filter.jobs().unwrap();
        let jobs: Vec<_> = jobs.iter().map(|j| (&*j.name, j.keys, j.new, j.finished)).collect();
        assert_eq!(jobs, [("mon", 3000, 3000, true), ("tue", 2999, 2000, true)]);
    };
    check(&store);
    check(&store);
    check(&dir.copy().open());
    store.compact(&CompactOptions::new()).unwrap();
    assert_eq!(filter.stats().layers.len(), 1);
    check(&store);
    let (backup, copy) = (elsewhere.path().join("backup"), elsewhere.path().join("copy"));
    store.backup(&*backup, &Default::default()).unwrap();
    Store::restore(&*backup, &copy, &Default::default()).unwrap();
    check(&Store::open(copy).unwrap());
    store.close().unwrap();
    check(&dir.open());
}

#[test]
fn other_keys_are_refused_and_none_is_added() {
    let store = Store::temporary().unwrap();
    let filter = store.filter("f", FilterConfig::default()).unwrap();
    run(&filter, "j", 0..2500).unwrap();
    let swapped = keys(0..1500).chain(keys(1501..1502)).chain(keys(1500..1501));
    let swapped = Batch::new().keys(swapped).keys(keys(1502..3000)).job("j");
    assert_conflict(filter.commit(swapped), "keys 1025 to 2048 differ");
    let last = Batch::new().keys(keys(0..2499)).keys(keys(2600..3000)).job("j");
    assert_conflict(filter.commit(last), "keys 2049 to 2500 differ");
    for shorter in [0, 1, 2048, 2499] {
        assert_conflict(run(&filter, "j", 0..shorter), &format!("had 2500, and now has {shorter}"));
    }
    assert_eq!(hits(&filter, 0..3000), 2500);
    assert!(matches!(run(&filter, "", 0..1), Err(Error::Invalid(_))));
}

#[test]
fn a_job_goes_on_where_its_keys_have_grown_and_only_then_sets_its_cursor() {
    let store = Store::temporary().unwrap();
    let filter = store.filter("f", FilterConfig::default()).unwrap();
    let commit = |end, cursor: &str| {
        filter.commit(Batch::new().keys(keys(0..end)).cursor("at", cursor).job("j")).unwrap()
    };
    assert!(commit(0, "a").is_empty());
    assert_eq!(count_true(commit(13, "b")), 13);
    store.checkpoint().unwrap();
    fill(&filter, 13..20);
    let grown: Vec<_> = (0..2000).map(|number| !(13..20).contains(&number)).collect();
    assert_eq!(commit(2000, "c"), grown);
    assert_eq!(commit(2000, "d"), grown);
    assert_eq!(filter.cursor("at").unwrap().unwrap(), b"c");
}

#[test]
fn a_repeat_may_be_cut_into_any_batches() {
    let store = Store::temporary().unwrap();
    let filter = store.filter("f", FilterConfig::default()).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let numbers: Vec<_> = (0..6000).map(|_| rng.u64(..4000).to_le_bytes()).collect();
    let mut seen = std::collections::HashSet::new();
    let expected: Vec<_> = numbers.iter().map(|key| seen.insert(key)).collect();
    // Each run gets a little further than the one before, and is then given up.
    for (round, end) in (0..=6000).step_by(250).enumerate() {
        let (mut job, mut answers) = (NamedJob::new(&filter, "j").unwrap(), Vec::new());
        for batch in numbers[..end].chunks(rng.usize(1..[30, 3000][round % 2])) {
            answers.extend(job.insert_many(batch).unwrap());
        }
        assert_eq!(answers, expected[..end]);
        if round % 3 == 0 {
            store.checkpoint().unwrap();
        }
    }
    assert!(!filter.jobs().unwrap()[0].finished);
    assert_eq!(filter.commit(Batch::new().keys(&numbers).job("j")).unwrap(), expected);
    assert!(filter.jobs().unwrap()[0].finished);
}

#[test]
fn runs_of_one_job_at_the_same_time_all_get_its_answers() {
    let store = Store::temporary().unwrap();
    let filter = store.filter("f", FilterConfig::default()).unwrap();
    std::thread::scope(|scope| {
        for batch in [70, 111, 500, 1300] {
            let mut job = NamedJob::new(&filter, "j").unwrap();
            scope.spawn(move || {
                let all: Vec<_> = keys(0..5000).collect();
                let mut new = 0;
                for keys in all.chunks(batch) {
                    new += count_true(job.insert_many(keys).unwrap());
                }
                assert_eq!(new + count_true(job.finish(keys(0..0)).unwrap()), 5000);
            });
        }
    });
}

#[test]
fn a_repeat_undoes_neither_a_removal_nor_an_expiry() {
    let (dir, clock) = (Place::new(), clock());
    let store = dir.open_at(&clock);
    let filter =
        store.filter("f", FilterConfig::default().window(Duration::from_secs(60))).unwrap();
    run(&filter, "j", 0..10).unwrap();
    filter.remove_many(keys(0..3)).unwrap();
    assert_eq!((run(&filter, "j", 0..10).unwrap(), hits(&filter, 0..10)), (vec![true; 10], 7));
    clock.advance(Duration::from_secs(100));
    assert_eq!((run(&filter, "j", 0..10).unwrap(), hits(&filter, 0..10)), (vec![true; 10], 0));
}

#[test]
fn a_job_that_overfills_a_fixed_filter_changes_nothing_until_there_is_room() {
    let store = Store::temporary().unwrap();
    let config = FilterConfig::default().capacity(100).fixed(true).keep_digests(true);
    let filter = store.filter("f", config).unwrap();
    run(&filter, "j", 0..90).unwrap();
    assert!(matches!(run(&filter, "j", 0..120), Err(Error::Full { .. })));
    assert_eq!((hits(&filter, 0..120), filter.jobs().unwrap()[0].keys), (90, 90));
    filter.remove_many(keys(0..30)).unwrap();
    assert_eq!(run(&filter, "j", 0..120).unwrap(), [true; 120]);
    assert_eq!(hits(&filter, 0..120), 90);
}

#[test]
fn a_clear_a_replacement_and_an_export_leave_jobs_behind() {
    let (store, dir) = (Store::temporary().unwrap(), tempfile::tempdir().unwrap());
    let filter = store.filter("f", FilterConfig::default()).unwrap();
    let mut running = NamedJob::new(&filter, "running").unwrap();
    running.insert_many(keys(0..5)).unwrap();
    filter.clear().unwrap();
    assert_conflict(running.insert_many(keys(5..9)), "was cleared");
    assert_eq!(run(&filter, "running", 3..6).unwrap(), [true; 3]);

    filter.export(dir.path().join("f.ebf"), &Default::default()).unwrap();
    let copy = store.import("copy", dir.path().join("f.ebf"), &Default::default()).unwrap();
    assert_eq!((names(&copy), hits(&copy, 0..9)), (vec![], 3));

    // What is written meanwhile carries over, and so must its answers.
    let next = store.replace_filter("f", FilterConfig::default()).unwrap();
    run(&filter, "meanwhile", 5..8).unwrap();
    next.commit().unwrap();
    assert_eq!(names(&filter), ["meanwhile"]);
    assert_eq!(run(&filter, "meanwhile", 5..8).unwrap(), [false, true, true]);
}

#[test]
fn a_job_takes_about_a_bit_a_key_on_disk_and_no_memory_once_stored() {
    let sizes = [false, true].map(|as_job| {
        let dir = Place::new();
        let store = dir.open();
        let filter = store.filter("f", FilterConfig::new(400_000, 0.1).seed(1)).unwrap();
        let batch = Batch::new().keys(keys(0..400_000));
        filter.commit(if as_job { batch.job("j") } else { batch }).unwrap();
        store.checkpoint().unwrap();
        let memory = store.stats().unwrap().memory_bytes;
        store.close().unwrap();
        (dir.page_bytes(), memory)
    });
    // A file's header, its parity, two leaves and the index take a page each.
    let bits_a_key = (sizes[1].0 - sizes[0].0 - 5 * 4096) as f64 * 8.0 / 400_000.0;
    assert!((1.0..1.2).contains(&bits_a_key), "{bits_a_key}");
    assert_eq!(sizes[1].1, sizes[0].1);
}

#[test]
fn one_filter_is_rolled_back_with_its_cursors_and_jobs() {
    let dir = Place::new();
    let store = dir.open();
    let [bad, good] = ["bad", "good"].map(|name| store.filter(name, Default::default()).unwrap());
    let day = |name: &str, numbers: Range<u64>| {
        for filter in [&bad, &good] {
            let batch = Batch::new().keys(keys(numbers.clone())).cursor("day", name).job(name);
            filter.commit(batch).unwrap();
        }
    };
    day("mon", 0..100);
    store.create_snapshot("s").unwrap();
    day("tue", 100..200);
    store.checkpoint().unwrap();
    let reader = dir.read();
    assert_eq!(hits(&reader.open_filter("bad").unwrap(), 0..200), 200);

    store.rollback_filter("s", "bad").unwrap();
    reader.refresh().unwrap();
    for store in [&store, &reader, &dir.copy().open()] {
        let [bad, good] = ["bad", "good"].map(|name| store.open_filter(name).unwrap());
        assert_eq!((hits(&bad, 0..200), hits(&good, 0..200)), (100, 200));
        assert_eq!((names(&bad).len(), names(&good).len()), (1, 2));
        assert_eq!(bad.cursor("day").unwrap().unwrap(), b"mon");
    }
    assert_eq!(run(&bad, "tue", 90..110).unwrap(), new_from(100, 90..110));
    assert_eq!(run(&bad, "mon", 0..100).unwrap(), [true; 100]);

    // It comes back under its old name, beside what it was renamed to.
    store.rename_filter("good", "renamed").unwrap();
    store.rollback_filter("s", "good").unwrap();
    let held = ["good", "renamed"].map(|name| hits(&store.open_filter(name).unwrap(), 0..200));
    assert_eq!(held, [100, 200]);
    assert!(matches!(store.rollback_filter("s", "renamed"), Err(Error::Invalid(_))));
}

#[test]
fn one_filter_is_not_rolled_back_behind_a_cursor_of_the_store() {
    let store = Store::temporary().unwrap();
    let filter = store.filter("f", FilterConfig::default()).unwrap();
    store.commit(StoreBatch::new().cursor("offset", "0")).unwrap();
    store.create_snapshot("s").unwrap();
    store.commit(StoreBatch::new().keys(&filter, keys(0..9)).cursor("offset", "9")).unwrap();
    assert_conflict(store.rollback_filter("s", "f"), "\"offset\" has moved");
    assert_eq!(hits(&filter, 0..9), 9);
    store.commit(StoreBatch::new().cursor("offset", "0")).unwrap();
    store.rollback_filter("s", "f").unwrap();
    assert_eq!(hits(&filter, 0..9), 0);
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn the_async_handles_run_jobs_and_roll_a_filter_back() {
    let store = everbloom::AsyncStore::from_sync(Store::temporary().unwrap()).unwrap();
    let filter = store.filter("f", FilterConfig::default()).await.unwrap();
    store.create_snapshot("s").await.unwrap();
    let batch = Batch::new().keys(["a", "b", "a"]).job("j");
    for _ in 0..2 {
        assert_eq!(filter.commit(batch.clone()).await.unwrap(), [true, true, false]);
    }
    assert_eq!(filter.jobs().await.unwrap()[0].name, "j");
    store.rollback_filter("s", "f").await.unwrap();
    assert!(filter.jobs().await.unwrap().is_empty());
}
