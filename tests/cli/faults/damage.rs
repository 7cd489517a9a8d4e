//! Random damage to the files of a server that was killed while idle. None may be silent.
//!
//! `EVERBLOOM_DAMAGE_CASES=10000 cargo test --test cli damage:: -- --nocapture` is the long run.

#![cfg(feature = "server")]

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;
use std::{env, fs, thread};

use everbloom::{Error, Health, RecoverOptions, Store};
use rustix::process::Signal;

use crate::support::service::Service;
use crate::support::{Scratch, keys};

const FILTERS: [&str; 2] = ["plain", "kept"];
const STORED: u64 = 4000;
const ALL: u64 = 8000;

fn add(service: &mut Service, filter: &str, numbers: Range<u64>) {
    let command = format!("BF.MADD {filter} {}", keys(numbers).trim_end().replace('\n', " "));
    assert!(service.call(&command).starts_with('*'));
}

/// Kills the server once the mark outside the log has stopped changing.
fn kill_when_idle(dir: &Scratch, mut service: Service) {
    let mut before = BTreeMap::new();
    for _ in 0..60 {
        thread::sleep(Duration::from_millis(1200));
        let now = dir.files("s");
        if now == before {
            break;
        }
        before = now;
    }
    service.stop(Signal::KILL);
}

#[test]
fn a_log_zeroed_to_its_end_is_refused() {
    let dir = Scratch::new();
    let mut service = Service::start(dir.command("serve s"));
    assert_eq!(service.call("BF.RESERVE f 1e-6 100000"), "+OK");
    for start in (0..7000).step_by(1000) {
        add(&mut service, "f", start..start + 1000);
    }
    kill_when_idle(&dir, service);
    let (name, mut log) =
        dir.files("s").into_iter().find(|(name, _)| name.ends_with(".log")).unwrap();
    log[4096..].fill(0);
    dir.write(&name, log);

    dir.run("verify s").status(1).shows(&name);
    for verb in ["check s f -k key-6999", "add s f -k more", "backup s b"] {
        dir.run(verb).fails(&name);
    }
}

/// Tells what it did.
fn harm(file: &Path, rng: &mut fastrand::Rng) -> String {
    let mut bytes = fs::read(file).unwrap();
    // Most of a log segment is zeros already.
    let used = bytes.iter().rposition(|&byte| byte != 0).map_or(1, |last| last + 1);
    let at = rng.usize(..used);
    let what = match rng.u8(..5) {
        0 => {
            bytes[at] ^= 1 << rng.u8(..8);
            "flipped"
        }
        1 => {
            bytes[at..used.min(at + (1 << rng.u8(..17)))].fill(0);
            "zeroed"
        }
        2 => {
            bytes[at..].fill(0);
            "zeroed to the end"
        }
        3 => {
            bytes.truncate(at);
            "cut"
        }
        _ => {
            fs::remove_file(file).unwrap();
            return format!("{file:?} deleted");
        }
    };
    fs::write(file, bytes).unwrap();
    format!("{file:?} {what} at {at}")
}

/// Whether every key is present, and whether every absent one is absent too.
fn answers(path: &Path) -> Result<(bool, bool), Error> {
    let (store, asked) = (Store::open_read_only(path)?, keys(0..ALL + 500));
    let (mut whole, mut exact) = (true, true);
    for name in FILTERS {
        let found = store.open_filter(name)?.contains_many(asked.lines())?;
        let (added, others) = found.split_at(ALL as usize);
        whole &= !added.contains(&false);
        exact &= !others.contains(&true);
    }
    Ok((whole, exact))
}

fn outcome(path: &Path, case: &str) -> &'static str {
    let found = Store::verify(path).unwrap();
    match answers(path) {
        Ok(answers) => assert_eq!(answers, (true, true), "{case}"),
        Err(Error::Corrupt(_)) => assert_eq!(found.health, Health::Damaged, "{case}"),
        Err(error) => panic!("{case}: {error}"),
    }
    match Store::recover(path, &RecoverOptions::new()) {
        Err(Error::KeysLost(_)) => return "refused, as keys are lost",
        recovered => drop(recovered.unwrap()),
    }
    let ((whole, exact), after) = (answers(path).unwrap(), Store::verify(path).unwrap());
    assert!(whole && after.is_clean(), "{case}");
    match after.health {
        Health::Degraded => "reported, and saturated",
        Health::Ok if exact && found.is_clean() => "nothing of use was hit",
        Health::Ok if exact => "reported, and repaired exactly",
        health => panic!("{case}: {health}, with other answers"),
    }
}

#[test]
fn random_damage_is_repaired_exactly_or_reported() {
    let dir = Scratch::new();
    dir.pipe("add s plain --capacity 1000 --fp-rate 1e-9", keys(0..STORED)).ok();
    dir.pipe("add s kept --capacity 20k --fp-rate 1e-9 --keep-digests", keys(0..STORED)).ok();
    let mut service = Service::start(dir.command("serve s"));
    for start in (STORED..ALL).step_by(200) {
        for name in FILTERS {
            add(&mut service, name, start..start + 200);
        }
    }
    kill_when_idle(&dir, service);
    let mut files = dir.files("s");
    files.remove("s/LOCK");
    // The log is one file of several, and has the most to lose.
    let mut targets: Vec<_> = files.keys().collect();
    targets.extend(files.keys().filter(|name| name.ends_with(".log")).cycle().take(3));

    let cases = env::var("EVERBLOOM_DAMAGE_CASES").map_or(500, |cases| cases.parse().unwrap());
    let mut tally = BTreeMap::<_, u64>::new();
    for seed in 0..cases {
        fs::remove_dir_all(dir.path("s")).unwrap();
        fs::create_dir(dir.path("s")).unwrap();
        for (name, bytes) in &files {
            dir.write(name, bytes);
        }
        let mut rng = fastrand::Rng::with_seed(seed);
        let case = harm(&dir.path(rng.choice(&targets).unwrap()), &mut rng);
        *tally.entry(outcome(&dir.path("s"), &case)).or_default() += 1;
    }
    println!("{tally:#?}");
    assert_eq!(tally.len(), 4, "the cases should reach every outcome");
}
