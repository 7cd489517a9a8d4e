//! Inserting keys as a job, whose answers are logged in the same frames. Where the job has been
//! before, it inserts nothing and gives those answers again. A document counts as one key here.
//!
//! The job is looked up under the slot's lock. If it stands where this run does, the keys go in. If it
//! is further on, the run reads its pieces back with no lock held. So two runs of one job may race.

use std::sync::Arc;

use super::write::Write;
use crate::engine::Engine;
use crate::engine::door::Change;
use crate::engine::limits::check_name;
use crate::engine::live::{Applied, Piece, Writer};
use crate::engine::state::journal::{Pass, Ticket};
use crate::engine::state::slot::Slot;
use crate::error::{Error, Result};
use crate::filter::Digest;
use crate::storage::jobs::{JobHead, JobPiece, Progress};
use crate::storage::log::Record;

/// The store that a job writes to. Making room in a full filter is the work of a higher floor.
pub(crate) trait JobStore {
    fn engine(&self) -> &Engine;

    /// Runs a write that changes nothing if it does not fit, and again once there may be room.
    fn with_room<T>(&self, write: impl Fn() -> Result<T>) -> Result<T>;
}

/// One run of a job, which may take many batches. After an error it must not go on.
pub(crate) struct JobRun {
    name: String,
    /// The keys that have been answered.
    at: Progress,
    /// How many of them an earlier run had answered.
    repeated: u64,
    /// Keys of a repeat that wait for the next checksum.
    held: Vec<Digest>,
    /// What earlier runs answered, while this one is behind them.
    past: Option<Past>,
    cut_bytes: Option<u32>,
}

impl JobRun {
    pub fn new(name: &str) -> Result<Self> {
        check_name("job", name)?;
        let (at, held) = (Progress::default(), Vec::new());
        Ok(Self { name: name.into(), at, repeated: 0, held, past: None, cut_bytes: None })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn progress(&self) -> Progress {
        self.at
    }

    pub fn repeated(&self) -> u64 {
        self.repeated
    }

    /// Before the last call, if the input ends in the middle of a line: the length of that key.
    pub fn note_cut(&mut self, bytes: Option<u32>) {
        self.cut_bytes = bytes;
    }

    /// Answers for the keys that come next. A repeat answers only up to the last checksum that it
    /// could compare, and for the rest in a later call. With `is_last`, none is left.
    pub fn answer(
        &mut self,
        store: &impl JobStore,
        slot: &Slot,
        mut write: Write,
        is_last: bool,
    ) -> Result<(Vec<bool>, Ticket)> {
        write.check_size()?;
        let (mut answers, mut ticket) = (Vec::new(), Ticket::STORED);
        loop {
            if let Some(mut past) = self.past.take() {
                self.held.extend_from_slice(&write.one_digest_each());
                self.repeat(&mut past, &mut answers)?;
                if self.at.keys < past.end {
                    if is_last {
                        let (had, has) = (past.end, self.at.keys + self.held.len() as u64);
                        return Err(self.other_keys(format!("it had {had}, and now has {has}")));
                    }
                    self.past = Some(past);
                    return Ok((answers, ticket));
                }
                if self.held.is_empty() && (past.finished || !is_last) {
                    return Ok((answers, ticket));
                }
                write.keep_last(std::mem::take(&mut self.held).len());
            }
            // Another run of the job may have got further meanwhile, and then this goes round again.
            let step = Step { run: self, write: &write, given: None, is_last };
            let mut taken;
            (taken, ticket) = store.with_room(|| store.engine().change_one(slot, &step))?;
            self.past = taken.past;
            if self.past.is_none() {
                self.at = taken.piece.map_or(self.at, |piece| piece.head.end);
                answers.append(&mut taken.answers);
                return Ok((answers, ticket));
            }
        }
    }

    /// Inserts keys whose answers the caller has already acted on. The job must be a new one.
    pub fn record(
        &mut self,
        store: &impl JobStore,
        slot: &Slot,
        write: &Write,
        answers: &[bool],
        is_last: bool,
    ) -> Result<Ticket> {
        let step = Step { run: self, write, given: Some(answers), is_last };
        let (taken, ticket) = store.with_room(|| store.engine().change_one(slot, &step))?;
        if taken.past.is_some() {
            return Err(self.other_keys("its name is taken".into()));
        }
        self.at = taken.piece.map_or(self.at, |piece| piece.head.end);
        Ok(ticket)
    }

    /// Takes answers from the past, for as many of the held keys as a checksum vouches for.
    fn repeat(&mut self, past: &mut Past, answers: &mut Vec<bool>) -> Result<()> {
        let mut used = 0;
        while self.at.keys < past.end {
            let (from, stop) = (self.at.keys, self.at.next_stop().min(past.end));
            let Some(block) = self.held[used..].get(..(stop - from) as usize) else { break };
            let reached = self.at.after(block);
            if past.read(from, stop, answers)? != reached.sum {
                return Err(self.other_keys(format!("keys {} to {stop} differ", from + 1)));
            }
            (self.at, used) = (reached, used + block.len());
        }
        self.repeated += used as u64;
        self.held.drain(..used);
        Ok(())
    }

    fn other_keys(&self, how: String) -> Error {
        Error::Conflict(format!(
            "job {:?} ran before with other keys ({how}); give it the same keys in the same order, \
             or give these a job of another name",
            self.name
        ))
    }
}

/// What earlier runs answered, read one piece at a time.
struct Past {
    /// How many keys they had.
    end: u64,
    finished: bool,
    /// Newest first, and with no gap.
    later: Vec<(JobHead, Piece)>,
    piece: Option<Arc<JobPiece>>,
}

impl Past {
    /// Adds the answers for the keys `from..to`, and gives the checksum after them.
    fn read(&mut self, mut from: u64, to: u64, answers: &mut Vec<bool>) -> Result<u64> {
        loop {
            let Some(piece) = self.piece.as_ref().filter(|it| from < it.head.end.keys) else {
                let (_, next) = self.later.pop().expect("the pieces reach to the end");
                self.piece = Some(next.load()?);
                continue;
            };
            let end = to.min(piece.head.end.keys);
            answers.extend((from..end).map(|key| piece.was_new(key)));
            if end == to {
                return Ok(piece.sum_after(to));
            }
            from = end;
        }
    }
}

/// A batch that goes in only if the job stands just where this run of it does.
struct Step<'a> {
    run: &'a JobRun,
    write: &'a Write,
    given: Option<&'a [bool]>,
    is_last: bool,
}

enum Plan<P> {
    Behind(Past),
    /// There is nothing that the job lacks.
    Level,
    Ahead {
        insertion: P,
        before: Option<JobHead>,
        micros: u64,
    },
}

#[derive(Default)]
struct Taken {
    applied: Applied,
    answers: Vec<bool>,
    piece: Option<JobPiece>,
    past: Option<Past>,
}

impl Change for Step<'_> {
    type Plan<'a>
        = Plan<<Write as Change>::Plan<'a>>
    where
        Self: 'a;
    type Done = Taken;

    fn prepare<'a>(&'a self, pass: &Pass, writer: &'a mut Writer) -> Result<Self::Plan<'a>> {
        let (JobRun { name, at, .. }, head) = (self.run, writer.head());
        let pieces = head.jobs().find(name, |piece| piece.from > at.keys)?;
        let before = pieces.first().map(|(last, _)| last.clone());
        let reached = before.as_ref().map(|last| last.end).unwrap_or_default();
        if reached.keys > at.keys {
            let finished = before.is_some_and(|last| last.finished);
            return Ok(Plan::Behind(Past {
                end: reached.keys,
                finished,
                later: pieces,
                piece: None,
            }));
        }
        if reached != *at {
            return Err(Error::Conflict(format!(
                "filter {:?} was cleared, replaced or rolled back during job {name:?}; run the job \
                 again from its start",
                head.name()
            )));
        }
        if self.write.digests.is_empty()
            && before.as_ref().map_or(!self.is_last, |last| last.finished || !self.is_last)
        {
            return Ok(Plan::Level);
        }
        let micros = head.context().now();
        Ok(Plan::Ahead { insertion: self.write.prepare(pass, writer)?, before, micros })
    }

    fn apply<'a>(&'a self, pass: &Pass, plan: Self::Plan<'a>) -> Taken {
        match plan {
            Plan::Behind(past) => Taken { past: Some(past), ..Taken::default() },
            Plan::Level => Taken::default(),
            Plan::Ahead { insertion, before, micros } => {
                let applied = self.write.apply(pass, insertion);
                let (name, digests) = (&self.run.name, &self.write.one_digest_each());
                let own = || self.write.answers(applied.answers().into());
                let answers = self.given.map_or_else(own, Vec::from);
                let mut piece =
                    JobPiece::new(name, before.as_ref(), digests, &answers, micros, self.is_last);
                piece.head.cut_bytes = self.run.cut_bytes.filter(|_| piece.head.end.keys > 0);
                Taken { applied, answers, piece: Some(piece), past: None }
            }
        }
    }

    fn copy(&self, pass: &Pass, done: &Taken, next: &mut Writer) -> Result<Taken> {
        Ok(Taken { applied: self.write.copy(pass, &done.applied, next)?, ..Taken::default() })
    }

    /// A mere repeat sets no cursor, since a later job may have moved it on.
    fn notes(&self, done: &Taken, writer: &Writer) -> Vec<Record<'static>> {
        let Some(piece) = done.piece.clone() else { return Vec::new() };
        let mut notes = self.write.notes(&done.applied, writer);
        notes.push(Record::Job { filter: writer.id(), piece });
        notes
    }

    fn records(done: &Taken) -> impl Iterator<Item = Record<'_>> {
        Write::records(&done.applied)
    }
}
