//! What a store answers, and how that differs from a model's state.

use std::collections::{BTreeMap, BTreeSet};

use super::oracle::Facts;
use super::sets::{Filters, Name, Set, State};
use crate::simulation::rig::keys;
use crate::{Health, Result, Store};

pub(super) const CURSOR: &str = "offset";

pub(super) struct Answers {
    found: Vec<bool>,
    cursor: Option<Vec<u8>>,
    jobs: BTreeSet<String>,
    count: u64,
    pub health: Health,
}

pub(super) struct Sighting {
    pub filters: BTreeMap<String, Answers>,
    cursor: Option<Vec<u8>>,
    /// `None` if they were not looked at.
    snapshots: Option<BTreeMap<String, Sighting>>,
}

impl Sighting {
    /// Asks every filter for the keys below `keys_used`.
    pub fn of_filters(store: &Store, keys_used: usize) -> Result<Self> {
        let answers = |name: String| {
            let filter = store.open_filter(&name)?;
            let (found, stats) = (filter.contains_many(keys(0..keys_used))?, filter.stats());
            let cursor = filter.cursor(CURSOR)?;
            let jobs = filter.jobs()?.into_iter().map(|job| job.name).collect();
            Ok((name, Answers { found, cursor, jobs, count: stats.count, health: stats.health }))
        };
        let filters = store.filter_names().into_iter().map(answers).collect::<Result<_>>()?;
        Ok(Self { filters, cursor: store.cursor(CURSOR)?, snapshots: None })
    }

    pub fn with_snapshots(store: &Store, keys_used: usize) -> Result<Self> {
        let view = |name: String| {
            Self::of_filters(&store.at_snapshot(&name)?, keys_used).map(|view| (name, view))
        };
        let names = store.snapshots()?.into_iter().map(|snapshot| snapshot.name);
        let snapshots = Some(names.map(view).collect::<Result<_>>()?);
        Ok(Self { snapshots, ..Self::of_filters(store, keys_used)? })
    }

    pub fn difference(&self, state: &State, facts: &Facts) -> Option<String> {
        self.filters_difference(&state.filters, state.cursor, facts).or_else(|| {
            pairwise(
                "snapshot",
                self.snapshots.as_ref()?,
                &state.snapshots,
                |_, view, (filters, cursor)| view.filters_difference(filters, *cursor, facts),
            )
        })
    }

    fn filters_difference(
        &self,
        filters: &Filters,
        cursor: Option<u32>,
        facts: &Facts,
    ) -> Option<String> {
        if self.cursor != cursor.map(|cursor| cursor.to_le_bytes().into()) {
            return Some(format!("the store's cursor is {:?}, not {cursor:?}", self.cursor));
        }
        let mut filters = filters.clone();
        filters.retain(|_, set| !set.has_expired(&facts.clock));
        pairwise("filter", &self.filters, &filters, |name, answers, set| {
            answers.difference(name, set, facts)
        })
    }
}

impl Answers {
    pub fn difference(&self, name: Name, set: &Set, facts: &Facts) -> Option<String> {
        if self.cursor != set.cursor.map(|cursor| cursor.to_le_bytes().into()) {
            return Some(format!("the cursor is {:?}, not {:?}", self.cursor, set.cursor));
        }
        if !facts.has_lost_jobs && self.jobs != set.jobs.keys().map(usize::to_string).collect() {
            return Some(format!("the jobs are {:?}, not {:?}", self.jobs, set.jobs.keys()));
        }
        if let Some(key) = facts.first_wrong(name, set, 0, self.found.iter().copied()) {
            let answer = if self.found[key] { "present" } else { "ABSENT" };
            return Some(format!("key {key} is {answer}"));
        }
        let found = self.found.iter().filter(|&&found| found).count() as u64;
        let estimated = name.ends_with("window") || name.starts_with("crowded") || set.estimated;
        (self.count != found && !estimated && !facts.is_blurred())
            .then(|| format!("it counts {} keys, and holds {found}", self.count))
    }
}

/// The first difference between two maps' names, or else between their values.
fn pairwise<A, B>(
    what: &str,
    seen: &BTreeMap<String, A>,
    expected: &BTreeMap<Name, B>,
    differ: impl Fn(Name, &A, &B) -> Option<String>,
) -> Option<String> {
    if !seen.keys().eq(expected.keys()) {
        return Some(format!("the {what}s are {:?}, not {:?}", seen.keys(), expected.keys()));
    }
    let mut pairs = seen.values().zip(expected);
    pairs.find_map(|(a, (name, b))| Some(format!("{what} {name}: {}", differ(name, a, b)?)))
}
