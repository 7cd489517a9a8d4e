//! The states that a store may be in, now and after a crash.
//!
//! A call that fails may or may not have happened, and one that races with others happened at
//! some point among them. The oracle follows each possibility, until a look rules it out. So every
//! call must be atomic, and a crash may lose only the newest of the writes that were not durable.

use std::collections::BTreeSet;

use super::sets::{Change, Name, Set, State};
use super::view::Sighting;

/// Starts the message of a failure that is the store's fault.
pub(super) const BROKEN: &str = "a promise is broken";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    /// Acknowledged, along with all before it, as safe from a crash.
    Durable,
    Acknowledged,
    Refused,
    Failed,
}

/// What holds in every state.
#[derive(Clone, Default)]
pub(super) struct Facts {
    /// Every reading of the clock so far, in seconds.
    pub clock: Vec<u32>,
    /// How many readings there were when a recovery first announced false positives.
    blurred_after: Option<u32>,
    /// A recovery announced that it had lost pages of jobs.
    pub has_lost_jobs: bool,
}

impl Facts {
    pub fn blur(&mut self) {
        self.blurred_after.get_or_insert(self.clock.len() as u32);
        // One more reading tells the inserts that follow from those before.
        self.clock.extend(self.clock.last().copied());
    }

    pub fn is_blurred(&self) -> bool {
        self.blurred_after.is_some()
    }

    /// The first key, counting from `start`, whose answer the set does not allow.
    pub fn first_wrong(
        &self,
        name: Name,
        set: &Set,
        start: usize,
        found: impl Iterator<Item = bool>,
    ) -> Option<usize> {
        // A window that does not renew takes a false positive for a repeat, and does not record it.
        let may_be_unrecorded =
            |key, after| name.ends_with("once-window") && set.stamp_of(key) > after;
        let is_excused = |key, found| {
            self.blurred_after.is_some_and(|after| found || may_be_unrecorded(key, after))
        };
        let wrong = |&(key, found): &(usize, bool)| {
            set.expects(name, key, &self.clock) == Some(!found) && !is_excused(key, found)
        };
        (start..).zip(found).find(wrong).map(|(key, _)| key)
    }
}

#[derive(Clone, Default)]
pub(super) struct States(pub Vec<State>);

impl States {
    pub fn add(&mut self, more: &Self) {
        for state in &more.0 {
            if !self.0.contains(state) {
                self.0.push(state.clone());
            }
        }
    }

    fn after(&self, change: &Change, facts: &Facts) -> Self {
        Self(self.0.iter().map(|state| state.after(change, &facts.clock)).collect())
    }

    /// The states that agree with the view. Panics if there is none.
    pub fn matching(&self, view: &Sighting, facts: &Facts) -> Self {
        let (mut matching, mut differences) = (Self::default(), Vec::new());
        for state in &self.0 {
            match view.difference(state, facts) {
                None => matching.0.push(state.clone()),
                Some(difference) => differences.push(difference),
            }
        }
        assert!(!matching.0.is_empty(), "{BROKEN}: against each possible state, {differences:#?}");
        matching
    }
}

/// A call that has begun and not yet returned.
struct Call {
    change: Change,
    /// The states that it may find: those when it began, and after each write that raced with it.
    met: States,
    /// The states now, if it has taken effect.
    done: States,
    /// Those, and the earlier ones with its effect that a crash could go back to.
    done_after_crash: States,
}

#[derive(Default)]
pub(super) struct Oracle {
    pub facts: Facts,
    /// The states now, if no running call has taken effect.
    idle: States,
    pub after_crash: States,
    /// Every state since a reader began.
    pub watched: Option<States>,
    /// What the newest backup holds. Empty if there is none.
    pub backed_up: States,
    /// At most two: a call, and one that races with it.
    running: Vec<Call>,
}

impl Oracle {
    pub fn new() -> Self {
        let empty = States(vec![State::default()]);
        Self { idle: empty.clone(), after_crash: empty, ..Self::default() }
    }

    pub fn now(&self) -> States {
        let mut all = self.idle.clone();
        for call in &self.running {
            all.add(&call.done);
        }
        all
    }

    /// Whether a call that inserts or removes keys is running.
    pub fn is_in_batch(&self) -> bool {
        use Change::{Commit, Insert, Job, Remove};
        let is_batch =
            |call: &Call| matches!(call.change, Insert(..) | Job(..) | Commit(..) | Remove(..));
        self.running.iter().any(is_batch)
    }

    /// Narrows the states down to those that were seen. `durable` says that the store has just
    /// stored what it holds.
    pub fn settle(&mut self, seen: States, durable: bool) {
        if durable {
            self.after_crash = seen.clone();
        }
        self.idle = seen;
    }

    /// Lets a crash keep this change, and any drop before it, and lose other writes that came
    /// before and were not durable.
    pub fn allow_overtaking(&mut self, change: &Change) {
        let states = &self.after_crash.0;
        let gone = states.windows(2).flat_map(|pair| {
            pair[0].filters.keys().filter(|&name| !pair[1].filters.contains_key(name))
        });
        let drops: Vec<_> = gone.map(|&name| Change::Drop(name)).collect();
        for states in self.watched.iter_mut().chain([&mut self.after_crash]) {
            for change in drops.iter().chain([change]) {
                states.add(&states.after(change, &self.facts));
            }
        }
    }

    /// A reopening that finds no room drops the filters that have expired, ahead of the writes that wait.
    pub fn allow_expired_filters_to_go_first(&mut self) {
        let filters = self.after_crash.0.iter().flat_map(|state| &state.filters);
        let expired = filters.filter(|(_, set)| set.has_expired(&self.facts.clock));
        for name in expired.map(|(&name, _)| name).collect::<BTreeSet<_>>() {
            self.allow_overtaking(&Change::Drop(name));
        }
    }

    pub fn begin(&mut self, change: Change) {
        let (met, done) = (self.now(), self.idle.after(&change, &self.facts));
        self.after_crash.add(&done);
        for watched in self.watched.iter_mut() {
            watched.add(&done);
        }
        self.running.push(Call { change, met, done_after_crash: done.clone(), done });
    }

    /// The states that the latest running call may have found.
    pub fn met(&self) -> States {
        self.running.last().expect("a call has begun").met.clone()
    }

    pub fn end(&mut self, outcome: Outcome) {
        let call = self.running.pop().expect("a call has begun");
        if outcome == Outcome::Refused {
            return;
        }
        if outcome == Outcome::Durable {
            self.after_crash = call.done_after_crash;
        }
        let advance = |states: &mut States, done: States| match outcome {
            Outcome::Failed => states.add(&done),
            _ => *states = done,
        };
        advance(&mut self.idle, call.done);
        if let Some(outer) = self.running.last_mut() {
            outer.met.add(&self.idle);
            let outer_first = outer.done.after(&call.change, &self.facts);
            advance(&mut outer.done, outer_first);
            outer.done.add(&self.idle.after(&outer.change, &self.facts));
            if outcome == Outcome::Durable {
                outer.done_after_crash = States::default();
            }
            outer.done_after_crash.add(&outer.done);
            self.after_crash.add(&outer.done);
        }
    }
}
