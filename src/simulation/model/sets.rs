//! What a store should hold, as plain sets.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::{FilterConfig, Layout};

/// So low that a false positive is as good as impossible, and absent keys can be checked too.
const RATE: f64 = 1e-12;
const WINDOW_SECONDS: u32 = 8;

/// A filter's name decides its settings.
pub(super) const NAMES: [&str; 18] = [
    "plain",
    "fixed",
    "large",
    "outgrown",
    "bulk",
    "chain",
    "chain-kept",
    "chain-window",
    "bulk-window",
    "kept",
    "classic",
    "classic-kept",
    "large-kept",
    "crowded-kept",
    "crowded-probes",
    "documents",
    "window",
    "event-window",
];

/// Pairs with the same settings, so that one can be renamed to the other.
pub(super) const TWINS: [[Name; 2]; 5] = [
    ["plain", "other-plain"],
    ["kept", "other-kept"],
    ["window", "other-window"],
    ["once-window", "other-once-window"],
    ["event-window", "other-event-window"],
];

pub(super) fn config(name: &str) -> FilterConfig {
    let small = FilterConfig::new(100, RATE).seed(1).keep_digests(name.ends_with("kept"));
    let window = Duration::from_secs(WINDOW_SECONDS.into());
    match name.trim_start_matches("other-") {
        "classic" | "classic-kept" => small.layout(Layout::Classic),
        "chain" | "chain-kept" => small.layout(Layout::Blocked),
        "chain-window" => small.layout(Layout::Blocked).window(window),
        // The strictest rate at which a Bloom layer comes before the table.
        "outgrown" => small.fp_rate(1.1e-9),
        "fixed" => small.capacity(600).fixed(true),
        // More pages than one leaf of a page map holds.
        "large" => small.capacity(130_000).layout(Layout::Blocked),
        "large-kept" => small.capacity(10_000).layout(Layout::Blocked),
        // Many inserts are false positives, which a rebuild must not lose.
        "crowded-kept" => small.bits(1000).hashes(2),
        // So loose that the log holds less than a digest.
        "crowded-probes" => small.capacity(400).fp_rate(0.01),
        "documents" => small.similar(0.8),
        "window" | "bulk-window" => small.window(window),
        "once-window" => small.window(window).renew(false),
        "event-window" => small.window(window).event_time(true),
        _ => small,
    }
}

pub(super) type Name = &'static str;
pub(super) type Filters = BTreeMap<Name, Arc<Set>>;

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Set {
    /// For each key, 0 if it is absent, and else when it was last inserted: the event time, or
    /// how many readings the system's clock had given.
    stamps: Vec<u32>,
    /// Keys in a window that may have gone before their stamp says so.
    doubtful: BTreeSet<usize>,
    pub cursor: Option<u32>,
    /// By number, with whether each key was present when the job first ran, where that is certain.
    pub jobs: BTreeMap<usize, Vec<Option<bool>>>,
    expiry_seconds: Option<u32>,
    event_seconds: u32,
    /// After a union of bits, or a removal during a replacement, the count is an estimate.
    pub estimated: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct State {
    pub filters: Filters,
    /// The store's own.
    pub cursor: Option<u32>,
    pub snapshots: BTreeMap<Name, (Filters, Option<u32>)>,
    /// The latest replacement. One that was abandoned is simply never used.
    staged: Option<(Name, Arc<Set>)>,
}

#[derive(Debug, Clone)]
pub(super) enum Change {
    Nothing,
    Create(Name),
    Drop(Name),
    Insert(Name, Range<usize>, Option<u32>),
    Job(Name, Range<usize>, usize),
    Remove(Name, Range<usize>),
    /// The same keys into each filter, with the store's cursor.
    Commit(Vec<Name>, Range<usize>, u32),
    Rename {
        from: Name,
        to: Name,
        overwrite: bool,
    },
    Clear(Name),
    SetExpiry(Name, Option<u32>),
    AdvanceTime(Name, u32),
    CreateSnapshot(Name),
    DeleteSnapshot(Name),
    Rollback(Name),
    RollbackFilter {
        snapshot: Name,
        filter: Name,
    },
    Merge {
        to: Name,
        from: Name,
    },
    Import {
        from: Name,
        to: Name,
    },
    Stage(Name),
    InsertStaged(Range<usize>),
    TakeOver,
}

impl Set {
    fn stamp(&mut self, keys: Range<usize>, stamp: u32) {
        self.stamps.resize(self.stamps.len().max(keys.end), 0);
        self.doubtful.retain(|key| !keys.contains(key));
        self.stamps[keys].fill(stamp);
    }

    fn insert(&mut self, name: Name, keys: Range<usize>, cursor: Option<u32>, clock: &[u32]) {
        let stamp =
            if name.ends_with("event-window") { self.event_seconds } else { clock.len() as u32 };
        self.cursor = cursor.or(self.cursor);
        if !name.ends_with("once-window") {
            return self.stamp(keys, stamp);
        }
        for key in keys {
            let was_present = self.expects(name, key, clock);
            if was_present != Some(true) {
                self.stamp(key..key + 1, stamp);
            }
            if was_present.is_none() {
                self.doubtful.insert(key);
            }
        }
    }

    /// The clock never steps back in a schedule that gives filters an expiry time.
    pub fn has_expired(&self, clock: &[u32]) -> bool {
        self.expiry_seconds.is_some_and(|seconds| Some(&seconds) <= clock.last())
    }

    pub fn stamp_of(&self, key: usize) -> u32 {
        self.stamps.get(key).copied().unwrap_or(0)
    }

    fn present(&self) -> impl Iterator<Item = usize> {
        (0..self.stamps.len()).filter(|&key| self.stamps[key] > 0)
    }

    /// What a lookup must answer, or `None` if the promises allow both. `clock` is every reading
    /// of the system's clock so far, in seconds.
    pub fn expects(&self, name: Name, key: usize, clock: &[u32]) -> Option<bool> {
        let stamp = self.stamp_of(key);
        let (oldest_age, youngest_age) = match name {
            _ if stamp == 0 && name.starts_with("crowded") => return None,
            _ if stamp == 0 => return Some(false),
            _ if name.ends_with("event-window") => {
                (self.event_seconds - stamp, self.event_seconds - stamp)
            }
            _ if name.ends_with("window") => {
                // A clock that steps back may keep a key longer, but never less long.
                let (until, since) = (&clock[..stamp as usize], &clock[stamp as usize - 1..]);
                let now = since.last()?;
                (since.iter().max()? - since[0], now.saturating_sub(*until.iter().max()?))
            }
            _ => return Some(true),
        };
        let present = oldest_age < WINDOW_SECONDS && !self.doubtful.contains(&key);
        let gone = youngest_age * 4 >= WINDOW_SECONDS * 5;
        (present || gone).then_some(present)
    }
}

impl State {
    pub fn after(&self, change: &Change, clock: &[u32]) -> Self {
        let mut next = self.clone();
        next.filters.retain(|_, set| !set.has_expired(clock));
        match *change {
            Change::Nothing => {}
            Change::Create(name) => drop(next.filters.entry(name).or_default()),
            Change::Drop(name) => drop(next.filters.remove(name)),
            Change::Insert(name, ref keys, cursor) => {
                for set in next.both(name) {
                    set.insert(name, keys.clone(), cursor, clock);
                }
            }
            Change::Job(name, ref keys, job) => {
                if let Some(set) = next.filters.get(name).filter(|it| !it.jobs.contains_key(&job)) {
                    let found: Vec<_> =
                        keys.clone().map(|key| set.expects(name, key, clock)).collect();
                    for set in next.both(name) {
                        set.insert(name, keys.clone(), None, clock);
                        set.jobs.insert(job, found.clone());
                    }
                }
            }
            Change::Remove(name, ref keys) => next.remove(name, keys.clone(), clock),
            Change::Commit(ref names, ref keys, cursor) => {
                for &name in names {
                    for set in next.both(name) {
                        set.insert(name, keys.clone(), None, clock);
                    }
                }
                next.cursor = Some(cursor);
            }
            Change::Rename { from, to, overwrite } => {
                if (overwrite || !next.filters.contains_key(to))
                    && let Some(set) = next.filters.remove(from)
                {
                    next.filters.insert(to, set);
                }
            }
            Change::Clear(name) => {
                if let Some(set) = next.filters.get_mut(name) {
                    let Set { expiry_seconds, event_seconds, .. } = **set;
                    *set = Arc::new(Set { expiry_seconds, event_seconds, ..Set::default() });
                }
            }
            Change::SetExpiry(name, seconds) => {
                if let Some(set) = next.filters.get_mut(name) {
                    Arc::make_mut(set).expiry_seconds = seconds;
                }
            }
            Change::AdvanceTime(name, seconds) => {
                for set in next.both(name) {
                    set.event_seconds = set.event_seconds.max(seconds);
                }
            }
            Change::CreateSnapshot(name) => {
                next.snapshots.entry(name).or_insert_with(|| (self.filters.clone(), self.cursor));
            }
            Change::DeleteSnapshot(name) => drop(next.snapshots.remove(name)),
            Change::Rollback(name) => {
                if let Some(snapshot) = self.snapshots.get(name) {
                    (next.filters, next.cursor) = snapshot.clone();
                }
            }
            Change::RollbackFilter { snapshot, filter } => {
                let then =
                    self.snapshots.get(snapshot).and_then(|(filters, _)| filters.get(filter));
                next.filters.extend(then.map(|set| (filter, set.clone())));
            }
            Change::Merge { to, from } => {
                if let Some((set, source)) = next.both(to).next().zip(self.filters.get(from)) {
                    for key in source.present() {
                        set.insert(to, key..key + 1, None, clock);
                    }
                    set.estimated |= !from.ends_with("kept");
                }
            }
            Change::Import { from, to } => {
                if let Some(set) = next.filters.get(from) {
                    let copy =
                        Set { jobs: BTreeMap::new(), expiry_seconds: None, ..(**set).clone() };
                    next.filters.insert(to, Arc::new(copy));
                }
            }
            Change::Stage(name) => {
                let event_seconds = next.filters.get(name).map_or(0, |old| old.event_seconds);
                next.staged = Some((name, Arc::new(Set { event_seconds, ..Set::default() })));
            }
            Change::InsertStaged(ref keys) => {
                if let Some((name, set)) = &mut next.staged {
                    Arc::make_mut(set).insert(name, keys.clone(), None, clock);
                }
            }
            Change::TakeOver => next.filters.extend(next.staged.take()),
        }
        next
    }

    /// The filter of this name, and then the replacement that gets its writes.
    fn both(&mut self, name: Name) -> impl Iterator<Item = &mut Set> {
        let filter = self.filters.get_mut(name);
        let staged = self.staged.as_mut().filter(|staged| staged.0 == name && filter.is_some());
        filter.into_iter().chain(staged.map(|staged| &mut staged.1)).map(Arc::make_mut)
    }

    fn remove(&mut self, name: Name, keys: Range<usize>, clock: &[u32]) {
        let mut both = self.both(name);
        let Some(set) = both.next() else { return };
        if let Some(staged) = both.next() {
            // A replacement loses only the keys that the filter reported.
            for key in keys.clone() {
                match set.expects(name, key, clock) {
                    Some(false) => {}
                    None if name.ends_with("window") => drop(staged.doubtful.insert(key)),
                    _ => staged.stamp(key..key + 1, 0),
                }
            }
            staged.estimated = true;
        }
        set.stamp(keys, 0);
    }
}
