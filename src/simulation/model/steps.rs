//! The steps of a schedule, and drawing them at random.

use std::ops::Range;

use fastrand::Rng;

use super::sets::{NAMES, Name, TWINS};
use crate::storage::disk::simulated::Fault;

/// Mostly the same one, so that a rollback tends to find it.
const SNAPSHOTS: [Name; 4] = ["first", "first", "first", "second"];
/// As many as the rig's stores are sure to keep.
const JOBS_MAX: usize = 16;

#[derive(Debug, Clone)]
pub(super) enum Step {
    Create(Name),
    Drop(Name),
    /// With a cursor, or without.
    Insert(Name, Range<usize>, bool),
    /// With its number. It may have run before.
    Job(Name, Range<usize>, usize),
    Remove(Name, Range<usize>),
    /// The same keys into each filter, with the store's cursor.
    Commit(Vec<Name>, Range<usize>),
    Rename {
        from: Name,
        to: Name,
        overwrite: bool,
    },
    Clear(Name),
    /// In so many seconds, or never.
    SetExpiry(Name, Option<u32>),
    /// Moves the system's clock by so many seconds, and event time with it.
    Clock(i32),
    Flush,
    Checkpoint,
    /// What the store's threads would do.
    Background,
    CreateSnapshot(Name),
    DeleteSnapshot(Name),
    Rollback(Name),
    RollbackFilter {
        snapshot: Name,
        filter: Name,
    },
    /// Shrinking or not, and perhaps giving one filter a new rate.
    Compact(bool, Option<Name>),
    Merge {
        to: Name,
        from: Name,
    },
    Replace(Name, Range<usize>),
    /// Exports one filter, and puts that in the place of its twin.
    Import {
        from: Name,
        to: Name,
    },
    Verify,
    Backup,
    Restore,
    Harm(Harm),
    /// Opens or refreshes a read-only store in another process, and checks it.
    Read,
    Check,
    Restart(Ending),
    /// Strikes after so many more operations.
    Schedule(u64, Fault),
    /// Runs a step while others insert, remove and look.
    Racing(Box<Step>),
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Ending {
    Close,
    Kill,
    PowerCut,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Harm {
    Bit,
    Block,
    Cut,
    Delete,
    /// A lost or misdirected one.
    Write(Fault),
}

/// Deals out steps that are likely to meet: a few filters, and keys that often repeat.
pub(super) struct Dealer {
    pub rng: Rng,
    names: Vec<Name>,
    /// The first two names are twins, and the steps include those of [`Dealer::for_service`].
    service: bool,
    /// Those that were dealt, if the steps include those of [`Dealer::with_jobs`].
    jobs: Option<Vec<Step>>,
    next_key: usize,
}

impl Dealer {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        // Some schedules keep to filters whose bits can be united.
        let (pool, least) = if rng.u8(..8) == 0 { (&NAMES[..6], 2) } else { (&NAMES[..], 1) };
        let count = rng.usize(least..=3);
        Self {
            names: rng.choose_multiple(pool.iter().copied(), count),
            rng,
            service: false,
            jobs: None,
            next_key: 0,
        }
    }

    /// Also commits to several filters, removes from windows, renames, imports, clears and sets expiry
    /// times. Its clock only goes forward.
    pub fn for_service(seed: u64) -> Self {
        let mut dealer = Self { service: true, ..Self::new(seed) };
        dealer.names = dealer.pick(&TWINS).into();
        let third = dealer.pick(&["fixed", "classic-kept"]);
        dealer.names.push(third);
        dealer
    }

    /// Also runs and repeats jobs, and rolls single filters back.
    pub fn with_jobs(seed: u64) -> Self {
        Self { jobs: Some(Vec::new()), ..Self::new(seed) }
    }

    fn job(&mut self) -> Step {
        let mut jobs = self.jobs.take().unwrap_or_default();
        let number = if self.rng.bool() { jobs.len() } else { self.rng.usize(..=jobs.len()) };
        if number == jobs.len() && number < JOBS_MAX {
            let name = self.name();
            let most = if name == "large" { 20 } else { self.pick(&[1, 8, 40, 40, 600, 1500]) };
            jobs.push(Step::Job(name, self.keys(most), number));
        }
        self.jobs.insert(jobs)[number % JOBS_MAX].clone()
    }

    fn service_write(&mut self) -> Step {
        let (name, first) = (self.name(), self.rng.usize(..2));
        match self.rng.u8(..16) {
            0..7 => {
                let names = (0..self.rng.usize(..=3)).map(|_| self.name()).collect();
                let most = self.pick(&[8, 40, 600]);
                Step::Commit(names, self.keys(most))
            }
            7..10 => {
                let start = self.rng.usize(..=self.next_key);
                Step::Remove(self.names[first], start..self.next_key.min(start + 100))
            }
            10..12 => {
                let (from, to) = (self.names[first], self.names[1 - first]);
                Step::Rename { from, to, overwrite: self.rng.bool() }
            }
            12..13 => Step::Clear(name),
            13..14 => Step::Create(name),
            _ => Step::SetExpiry(name, self.pick(&[None, Some(0), Some(3), Some(8), Some(20)])),
        }
    }

    pub fn names(&self) -> &[Name] {
        &self.names
    }

    pub fn pick<T: Clone>(&mut self, from: &[T]) -> T {
        from[self.rng.usize(..from.len())].clone()
    }

    fn name(&mut self) -> Name {
        self.names[self.rng.usize(..self.names.len())]
    }

    fn keys(&mut self, most: usize) -> Range<usize> {
        let start = match self.rng.u8(..3) {
            0 => self.rng.usize(..=self.next_key),
            _ => self.next_key.saturating_sub(self.rng.usize(..4)),
        };
        let end = start + self.rng.usize(1..=most);
        self.next_key = self.next_key.max(end);
        start..end
    }

    pub fn fault(&mut self) -> Step {
        use Fault::{Error, Full, Kill, PowerCut};
        let within = self.pick(&[4, 20, 60, 150]);
        let fault = self.pick(&[PowerCut, PowerCut, Kill, Error, Error, Full]);
        Step::Schedule(self.rng.u64(..within), fault)
    }

    pub fn ending(&mut self) -> Ending {
        self.pick(&[Ending::Close, Ending::Kill, Ending::PowerCut])
    }

    /// An insert or, less often, a remove.
    pub fn write(&mut self) -> Step {
        if self.service && self.rng.u8(..3) > 0 {
            return self.service_write();
        }
        if self.jobs.is_some() && self.rng.u8(..4) > 0 {
            return self.job();
        }
        let name = self.name();
        if name.ends_with("kept") && self.rng.u8(..4) == 0 {
            let end = self.next_key.saturating_sub(self.rng.usize(..300));
            return Step::Remove(name, end.saturating_sub(self.rng.usize(1..200))..end);
        }
        // Each key of a large filter dirties a page of its own, which is slow to simulate.
        let most = match name {
            "large" => 20,
            // So that faults fall among a table's repacks and doublings.
            "bulk" | "bulk-window" => self.pick(&[8, 600, 3000]),
            _ => self.pick(&[1, 8, 8, 40, 40, 600]),
        };
        Step::Insert(name, self.keys(most), self.rng.bool())
    }

    /// Work that takes long enough for others to race with it.
    fn long_step(&mut self) -> Step {
        let (name, other) = (self.name(), self.name());
        if self.jobs.is_some() && self.rng.u8(..8) == 0 {
            return Step::RollbackFilter { snapshot: self.pick(&SNAPSHOTS), filter: name };
        }
        match self.rng.u8(..25) {
            0..3 => Step::Checkpoint,
            3..5 => Step::CreateSnapshot(self.pick(&SNAPSHOTS)),
            5..7 => Step::Rollback(self.pick(&SNAPSHOTS)),
            7..8 => Step::DeleteSnapshot(self.pick(&SNAPSHOTS)),
            8..12 => Step::Compact(self.rng.bool(), (self.rng.u8(..4) == 0).then_some(name)),
            12..16 if name != other => Step::Merge { to: name, from: other },
            16..19 => Step::Replace(name, self.keys(if name == "large" { 20 } else { 500 })),
            19..20 => Step::Verify,
            20..22 => Step::Backup,
            _ => Step::Read,
        }
    }

    /// Something that commits a version.
    pub fn commit(&mut self) -> Step {
        let commits = |step: &Step| !matches!(step, Step::Read | Step::Verify | Step::Backup);
        std::iter::repeat_with(|| self.long_step()).find(commits).unwrap_or(Step::Checkpoint)
    }

    fn step(&mut self) -> Step {
        if self.service && self.rng.u8(..16) == 0 {
            let first = self.rng.usize(..2);
            return Step::Import { from: self.names[first], to: self.names[1 - first] };
        }
        if self.service && self.rng.u8(..3) == 0 {
            let (write, clock) = (self.write(), Step::Clock(self.rng.i32(1..6)));
            return if self.rng.u8(..4) == 0 { clock } else { write };
        }
        match self.rng.u8(..105) {
            0..36 => self.write(),
            36..48 => self.long_step(),
            48..60 => Step::Racing(Box::new(self.long_step())),
            60..72 => self.fault(),
            72..77 => Step::Restart(self.ending()),
            77..83 => Step::Background,
            83..90 => Step::Clock(self.rng.i32(if self.service { 0..8 } else { -4..8 })),
            90..94 => Step::Create(self.name()),
            94..96 => Step::Drop(self.name()),
            96..98 => Step::Flush,
            98..99 => Step::Check,
            99..102 => Step::Restore,
            _ => {
                use Harm::{Bit, Block, Cut, Delete, Write};
                let (lost, astray) = (Write(Fault::LostWrite), Write(Fault::MisdirectedWrite));
                Step::Harm(self.pick(&[Bit, Block, Cut, Delete, lost, astray]))
            }
        }
    }

    pub fn schedule(&mut self) -> Vec<Step> {
        let mut steps = Vec::from_iter((self.rng.u8(..8) == 0).then(|| self.fault()));
        steps.extend(self.names.iter().map(|name| Step::Create(name)));
        steps.push(Step::Clock(0));
        if self.rng.u8(..3) == 0 {
            steps.extend([self.write(), Step::CreateSnapshot(SNAPSHOTS[0])]);
        }
        let most = if self.rng.u8(..10) == 0 { 60 } else { 18 };
        steps.extend((0..self.rng.usize(6..most)).map(|_| self.step()));
        steps.push(Step::Restart(Ending::PowerCut));
        steps.extend(self.jobs.iter().flatten().cloned());
        steps
    }
}
