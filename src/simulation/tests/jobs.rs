//! Jobs that have grown old, and jobs whose pages or frames are damaged.

use std::ops::Range;

use crate::simulation::rig::{Rig, STORE, keys};
use crate::storage::disk::simulated::BLOCK_BYTES;
use crate::storage::pages::{FileKind, Manifest};
use crate::{Batch, CompactOptions, Error, Filter, FilterConfig, Result, Store};

fn filter_in(store: &Store) -> Filter {
    store.filter("f", FilterConfig::new(20_000, 1e-12)).unwrap()
}

/// Each job shares its first key with the one before.
fn numbers(job: usize, size: usize) -> Range<usize> {
    job * size..(job + 1) * size + 1
}

fn run(filter: &Filter, job: usize, size: usize) -> Result<Vec<bool>> {
    filter.commit(Batch::new().keys(keys(numbers(job, size))).job(format!("job {job}")))
}

fn first_answers(job: usize, size: usize) -> Vec<bool> {
    (0..=size).map(|place| place > 0 || job == 0).collect()
}

fn is_too_late(outcome: &Result<Vec<bool>>) -> bool {
    matches!(outcome, Err(Error::Conflict(why)) if why.contains("no longer kept"))
}

/// Here a volume is full with 4 jobs, and an index with 16.
#[test]
fn old_jobs_lose_their_answers_and_then_their_names_so_that_space_is_bounded() {
    let rig = Rig::new(1);
    let store = rig.options().open(STORE).unwrap();
    let (filter, mut sizes) = (filter_in(&store), Vec::new());
    for job in 0..400 {
        assert_eq!(run(&filter, job, 2).unwrap(), first_answers(job, 2));
        if job % 7 == 0 {
            store.checkpoint().unwrap();
        }
        let Some([kept, late, named]) = job.checked_sub(64).map(|_| [16, 28, 64].map(|n| job - n))
        else {
            continue;
        };
        assert_eq!(run(&filter, kept, 2).unwrap(), first_answers(kept, 2));
        assert!(is_too_late(&run(&filter, late, 2)) && is_too_late(&run(&filter, named, 2)));
        let entry = store.engine().version().manifest().filters.iter().next().unwrap();
        sizes.push(entry.jobs.lists().map(|list| list.count).sum::<u64>());
    }
    let (early, late) = sizes.split_at(sizes.len() / 2);
    assert!(late.iter().max() <= early.iter().max(), "{sizes:?}");
    assert!(filter.jobs().unwrap().len() <= 27);
}

#[test]
fn each_of_many_jobs_is_found_in_an_index_of_many_pages() {
    let rig = Rig::new(2);
    let mut options = rig.options();
    options.env.tuning.volume_jobs = 1 << 16;
    options.env.tuning.checkpoint_log_bytes_max = 1 << 30;
    let store = options.open(STORE).unwrap();
    let filter = filter_in(&store);
    for round in [0..1000, 1000..3000, 0..3000] {
        for job in round {
            assert_eq!(run(&filter, job, 1).unwrap(), first_answers(job, 1), "{job}");
        }
        store.checkpoint().unwrap();
    }
    let names: Vec<_> = filter.jobs().unwrap().into_iter().map(|job| job.name).collect();
    assert_eq!(names, Vec::from_iter((0..3000).map(|job| format!("job {job}"))));
}

/// Destroys each pair of neighbouring blocks, which parity cannot make good, and then all of them.
#[test]
fn lost_pages_give_an_error_and_never_other_answers() {
    const SIZE: usize = 1500;
    let rig = Rig::new(3);
    let store = rig.options().open(STORE).unwrap();
    for job in 0..10 {
        run(&filter_in(&store), job, SIZE).unwrap();
    }
    store.compact(&CompactOptions::new()).unwrap();
    let manifest: Manifest = store.engine().version().manifest().clone();
    store.close().unwrap();

    let (mut refused, mut saved) = (0, 0);
    for file in manifest.files.iter().filter(|file| file.kind == FileKind::Digests) {
        let (path, blocks) = (rig.files(&file.name()).remove(0), u64::from(file.blocks));
        for (first, count) in (1..blocks - 1).map(|first| (first, 2)).chain([(1, blocks - 1)]) {
            let rig = rig.fork();
            let noise = vec![7; (count * BLOCK_BYTES) as usize];
            rig.disk.overwrite(&path, first * BLOCK_BYTES, &noise);
            let store = rig.options().open(STORE).unwrap();
            let mut was_damaged = false;
            for job in 0..10 {
                match run(&filter_in(&store), job, SIZE) {
                    Err(Error::Corrupt(_)) => was_damaged = true,
                    answers => assert_eq!(answers.unwrap(), first_answers(job, SIZE)),
                }
            }
            store.close().unwrap();

            let found = rig.recover(false).unwrap().found;
            assert_eq!(found.filters.iter().any(|it| it.lost_job_pages > 0), was_damaged);
            assert!(rig.is_clean());
            let store = rig.options().open(STORE).unwrap();
            let outcomes: Vec<_> = (0..=10).map(|job| run(&filter_in(&store), job, SIZE)).collect();
            assert!(outcomes[10].is_ok());
            saved += usize::from(was_damaged && outcomes.iter().all(Result::is_ok));
            for (job, outcome) in outcomes.into_iter().enumerate() {
                match is_too_late(&outcome) {
                    true => refused += 1,
                    false => assert_eq!(outcome.unwrap(), first_answers(job, SIZE)),
                }
            }
        }
    }
    assert!(refused > 0 && saved > 0, "{refused}, {saved}");
}

#[test]
fn a_job_with_a_gap_in_the_log_is_refused() {
    let rig = Rig::new(4);
    let process = rig.disk.start_process();
    let mut options = rig.options_in(&process);
    options.env.tuning.segment_bytes_min = 256 << 10;
    options.env.tuning.segment_bytes_max = 256 << 10;
    let store = options.open(STORE).unwrap();
    let filter = filter_in(&store);
    let mut job = crate::internal::NamedJob::new(&filter, "job 0").unwrap();
    for start in (0..3000).step_by(100) {
        job.insert_many(keys(start..start + 100)).unwrap();
    }
    store.engine().mark_log().unwrap();
    process.kill();
    rig.disk.overwrite(&rig.files(".log")[0], 3 * BLOCK_BYTES, &[7; 64]);
    assert!(rig.recover(true).unwrap().found.loses_keys);
    assert!(is_too_late(&run(&filter_in(&rig.options().open(STORE).unwrap()), 0, 2999)));
}
