//! SIGKILL at random points of a job, and then one whole run.
//!
//! `EVERBLOOM_JOB_RECORDS=3000000 EVERBLOOM_KILL_ROUNDS=200 cargo test --release --test cli killed_job::`
//! is the long run.

use std::io::Read;
use std::time::Duration;
use std::{env, thread};

use crate::support::Scratch;

const ROUNDS_PER_STORE: u64 = 10;

#[test]
fn a_job_that_was_killed_again_and_again_prints_what_an_undisturbed_one_does() {
    let number = |name, usual| env::var(name).map_or(usual, |text| text.parse::<u64>().unwrap());
    let (records, rounds) =
        (number("EVERBLOOM_JOB_RECORDS", 200_000), number("EVERBLOOM_KILL_ROUNDS", 10));
    let (dir, mut rng) = (Scratch::new(), fastrand::Rng::with_seed(1));
    let record = |n| format!("{{\"id\":\"key-{}\",\"n\":{n}}}\n", rng.u64(..records));
    dir.write("in", (0..records).map(record).collect::<String>());
    let line = |store: &str| format!("dedupe {store} f --job day --jsonl id in");
    let undisturbed = dir.run(&line("calm")).ok().stdout().into_bytes();

    let mut cut_short = 0;
    for store in (0..rounds.div_ceil(ROUNDS_PER_STORE)).map(|store| format!("s{store}")) {
        // In order, so that most kills come while the job is getting further.
        let mut points: Vec<_> =
            (1..ROUNDS_PER_STORE).map(|_| rng.usize(..undisturbed.len())).chain([0]).collect();
        points.sort_unstable();
        for point in points {
            let mut child = dir.command(&line(&store)).spawn().unwrap();
            let (mut stdout, mut printed) = (child.stdout.take().unwrap(), vec![0; point]);
            stdout.read_exact(&mut printed).unwrap();
            let rest = thread::spawn(move || stdout.read_to_end(&mut printed).map(|_| printed));
            thread::sleep(Duration::from_micros(rng.u64(..20_000)));
            child.kill().unwrap();
            child.wait().unwrap();
            let printed = rest.join().unwrap().unwrap();
            assert!(undisturbed.starts_with(&printed));
            cut_short += u64::from(printed.len() < undisturbed.len());
        }
        for _ in 0..2 {
            assert!(dir.run(&line(&store)).ok().stdout().as_bytes() == undisturbed);
        }
        dir.run(&format!("verify {store}")).ok();
        std::fs::remove_dir_all(dir.path(&store)).unwrap();
    }
    assert!(cut_short > 0, "every run had ended before it was killed");
}
