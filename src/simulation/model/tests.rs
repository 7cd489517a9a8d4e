//! The model-based tests.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use super::oracle::BROKEN;
use super::steps::{Dealer, Ending, Step};
use super::{Simulation, Tally};
use crate::storage::disk::simulated::{Action, Fault, Operation};

/// A schedule takes milliseconds, and one with a fault at every operation up to a minute.
const HANG: Duration = Duration::from_secs(900);

/// Runs `schedule` for each seed, and names the seed that fails or hangs.
fn for_seeds(seeds: Range<u64>, schedule: fn(u64) -> Tally) -> Tally {
    let (sender, tallies) = channel();
    let all = seeds.clone();
    std::thread::spawn(move || all.into_iter().try_for_each(|seed| sender.send(schedule(seed))));
    let mut total = Tally::new();
    for seed in seeds {
        let tally = tallies.recv_timeout(HANG).unwrap_or_else(|why| {
            let what = if why == RecvTimeoutError::Timeout { "hangs" } else { "fails" };
            panic!("seed {seed} {what}; replay it with EVERBLOOM_REPLAY={seed}")
        });
        tally.into_iter().for_each(|(what, times)| *total.entry(what).or_default() += times);
    }
    total
}

/// The seeds that the environment asks for, or else the first `quick`.
fn seeds(quick: u64) -> Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    if let Some(seed) = number("EVERBLOOM_REPLAY") {
        return seed..seed + 1;
    }
    let first = number("EVERBLOOM_FIRST_SEED").unwrap_or(0);
    first..first + number("EVERBLOOM_SCHEDULES").unwrap_or(quick)
}

#[test]
fn random_schedules_keep_every_promise() {
    let seeds = seeds(1000);
    let tally = for_seeds(seeds.clone(), |seed| {
        let simulation = Simulation::new(seed, true);
        let mut tally = simulation.run_random();
        tally.insert("fault", simulation.rig.disk.faults_struck());
        tally
    });
    println!("seeds {seeds:?}: {tally:?}");
    // A kind of step that was always refused would prove nothing.
    let expected = "advance time,background,checkpoint,close,create,delete snapshot,drop,fault,\
                    flush,insert,open,racing write,read,remove,reopen,rollback,snapshot,fold,\
                    rebuild,merge bits,merge digests,replace,verify,recover,interrupted recover,\
                    recover by rebuild,accepted loss,backup,restore";
    for what in expected.split(',').filter(|_| seeds.end - seeds.start >= 1000) {
        assert!(tally.contains_key(what), "no {what}");
    }
}

#[test]
fn random_schedules_of_a_service_keep_every_promise() {
    let seeds = seeds(400);
    let tally = for_seeds(seeds.clone(), |seed| {
        let simulation = Simulation::new(seed, true);
        *simulation.dealer.lock() = Dealer::for_service(!seed);
        simulation.run_random()
    });
    println!("seeds {seeds:?}: {tally:?}");
    let expected = "commit,remove from window,rename,clear,set expiry,racing write,read,rollback,\
                    import,rebuild,replace,recover,backup,restore";
    for what in expected.split(',').filter(|_| seeds.end - seeds.start >= 400) {
        assert!(tally.contains_key(what), "no {what}");
    }
}

#[test]
fn random_schedules_of_jobs_keep_every_promise() {
    let seeds = seeds(300);
    let tally = for_seeds(seeds.clone(), |seed| {
        let simulation = Simulation::new(seed, true);
        *simulation.dealer.lock() = Dealer::with_jobs(!seed);
        simulation.run_random()
    });
    println!("seeds {seeds:?}: {tally:?}");
    let expected = "job,repeated job,rollback of a filter,racing write,rebuild,replace,recover,\
                    merge digests,backup,restore";
    for what in expected.split(',').filter(|_| seeds.end - seeds.start >= 300) {
        assert!(tally.contains_key(what), "no {what}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let story = |seed| {
        let simulation = Simulation::new(seed, true);
        let tally = simulation.run_random();
        let disk = &simulation.rig.disk;
        let pages: Vec<_> = simulation.rig.files(".pages").iter().map(|f| disk.read(f)).collect();
        (tally, disk.operations(), pages)
    };
    assert!((0..20).all(|seed| story(seed) == story(seed)));
}

/// Creates, inserts, grows and checkpoints, across a restart.
fn workload() -> Vec<Step> {
    vec![
        Step::Create("plain"),
        Step::Insert("plain", 0..10, true),
        Step::Create("kept"),
        Step::Insert("kept", 0..300, true),
        Step::Checkpoint,
        Step::Insert("plain", 5..700, true),
        Step::Remove("kept", 100..120),
        Step::Background,
        Step::Insert("kept", 110..600, false),
        Step::CreateSnapshot("first"),
        Step::Insert("plain", 700..705, true),
        Step::Restart(Ending::Kill),
        Step::Insert("kept", 700..710, true),
        Step::Compact(true, None),
        Step::Merge { to: "plain", from: "kept" },
        Step::Replace("kept", 50..90),
        Step::Rollback("first"),
        Step::Drop("plain"),
        Step::Insert("kept", 710..720, true),
        Step::Restart(Ending::Close),
    ]
}

/// Writes each record that only a service needs, before and after a checkpoint.
fn service_workload() -> Vec<Step> {
    let [once, other] = ["once-window", "other-once-window"];
    vec![
        Step::Create("plain"),
        Step::Create(once),
        Step::Commit(vec!["plain", once], 0..300),
        Step::Remove(once, 10..50),
        Step::SetExpiry("plain", Some(6)),
        Step::CreateSnapshot("first"),
        Step::Clock(3),
        Step::Rename { from: once, to: other, overwrite: false },
        Step::Commit(vec![other, "plain"], 40..320),
        Step::Clear("plain"),
        Step::Create(once),
        Step::Restart(Ending::Kill),
        Step::Rename { from: other, to: once, overwrite: true },
        Step::Clock(3),
        Step::Background,
        Step::Create("plain"),
        Step::Rollback("first"),
        Step::Restart(Ending::Close),
    ]
}

/// Lists a table and outgrows that, and imports and rebuilds through the log and past it.
fn small_workload() -> Vec<Step> {
    let [kept, other] = ["kept", "other-kept"];
    vec![
        Step::Create(kept),
        Step::Insert(kept, 0..20, true),
        Step::Import { from: kept, to: other },
        Step::Insert(other, 20..70, true),
        Step::Restart(Ending::Kill),
        Step::Remove(other, 0..5),
        Step::Compact(false, Some(other)),
        Step::Import { from: other, to: kept },
        Step::Insert(other, 70..900, false),
        Step::Import { from: other, to: kept },
        Step::Restart(Ending::Close),
    ]
}

/// Repeats jobs from the log, from pages, and after each way of making a filter anew.
fn job_workload() -> Vec<Step> {
    let [first, second] = [Step::Job("kept", 0..300, 0), Step::Job("kept", 250..400, 1)];
    vec![
        Step::Create("kept"),
        first.clone(),
        Step::Restart(Ending::Kill),
        first.clone(),
        Step::CreateSnapshot("first"),
        second.clone(),
        Step::Remove("kept", 100..120),
        Step::Compact(true, None),
        first.clone(),
        second.clone(),
        Step::RollbackFilter { snapshot: "first", filter: "kept" },
        second,
        Step::Restart(Ending::Close),
        first,
        Step::Job("kept", 390..420, 2),
        Step::Checkpoint,
        Step::Replace("kept", 0..90),
        Step::Job("kept", 390..420, 2),
        Step::Restart(Ending::PowerCut),
        Step::Job("kept", 390..420, 2),
    ]
}

/// Runs the workload once for each of its disk operations, with a fault at that one.
fn strike_every_operation(seed: u64, workload: &[Step]) -> Tally {
    let struck_at = |&operation: &u64| {
        let others = [Fault::Kill, Fault::Error, Fault::Full];
        let other = others[((seed / 2 + operation) % 3) as usize];
        // Paging would add a read for each key. The random schedules have it.
        let simulation = Simulation::new(seed, false);
        let disk = &simulation.rig.disk;
        disk.schedule(operation, if seed.is_multiple_of(2) { Fault::PowerCut } else { other });
        simulation.run(workload);
        disk.faults_struck() > 0
    };
    let operations = (0..).take_while(struck_at).count() as u64;
    assert!(operations > 200, "the workload has only {operations} operations");
    Tally::from([("operations struck", operations)])
}

/// The seed also decides the durability mode, and what each power cut loses. Six seeds in a row
/// put every kind of fault at every operation.
#[test]
fn a_workload_survives_a_fault_at_every_operation() {
    println!("{:?}", for_seeds(seeds(2), |seed| strike_every_operation(seed, &workload())));
}

#[test]
fn a_services_workload_survives_a_fault_at_every_operation() {
    println!("{:?}", for_seeds(seeds(2), |seed| strike_every_operation(seed, &service_workload())));
}

#[test]
fn small_filters_survive_a_fault_at_every_operation() {
    println!("{:?}", for_seeds(seeds(2), |seed| strike_every_operation(seed, &small_workload())));
}

#[test]
fn jobs_survive_a_fault_at_every_operation() {
    println!("{:?}", for_seeds(seeds(2), |seed| strike_every_operation(seed, &job_workload())));
}

#[test]
fn leaving_out_any_kind_of_sync_is_caught() {
    fn of_file(sync: Operation, part: &str) -> bool {
        sync.action == Action::SyncFile && sync.path.to_string_lossy().contains(part)
    }
    let kinds: [fn(Operation) -> bool; 5] = [
        |sync| of_file(sync, ".log"),
        |sync| of_file(sync, ".pages"),
        |sync| of_file(sync, "MANIFEST"),
        |sync| sync.action == Action::SyncDir && sync.path.ends_with("store"),
        |sync| sync.action == Action::SyncDir && !sync.path.ends_with("store"),
    ];
    for (kind, ignored) in kinds.into_iter().enumerate() {
        let failure = (0..200).find_map(|seed| {
            let simulation = Simulation::new(seed, true);
            simulation.rig.disk.ignore_syncs(ignored);
            catch_unwind(AssertUnwindSafe(|| simulation.run_random())).err()
        });
        let message = failure.and_then(|panic| panic.downcast::<String>().ok());
        assert!(message.is_some_and(|message| message.starts_with(BROKEN)), "kind {kind}");
    }
}

/// The frames after a rollback must not be replayed on the version before it.
#[test]
fn a_reader_that_a_rollback_overtakes_sees_one_state() {
    let steps = [
        Step::Create("plain"),
        Step::CreateSnapshot("first"),
        Step::Insert("plain", 0..10, false),
        Step::Checkpoint,
    ];
    for overtaken_at in 0..20 {
        let simulation = Simulation::new(0, false);
        simulation.run(&steps);
        let (writer, mut operations) = (simulation.clone(), 0..);
        let turn = move |_: Operation| {
            if operations.next() == Some(overtaken_at) {
                writer.run(&[
                    Step::Rollback("first"),
                    Step::Insert("plain", 10..20, false),
                    Step::Flush,
                ]);
            }
        };
        let tally = simulation.rig.disk.with_hook(turn, || simulation.run(&[Step::Read]));
        assert_eq!(tally["read"], 1);
    }
}
