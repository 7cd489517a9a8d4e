//! How a publisher or a follower is doing: its status, its events and its metrics.

use std::sync::Arc;
use std::time::Duration;

use metrics::{Counter, counter, gauge};
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::storage::context::Context;
use crate::storage::pages::Stamp;

/// How a [`Publisher`](super::Publisher) or a [`Follower`](super::Follower) is doing.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RemoteStatus {
    /// The backup's version that was last published, or that lookups answer from. It is 0 until a
    /// publisher's first.
    pub version: u64,
    /// How long ago that version was taken, which is how far back keys may be missing from it.
    /// While all is well it stays under a minute plus the two intervals, even with no writes.
    pub age: Option<Duration>,
    /// Why the last attempt failed, or a publisher could not prune. The next interval brings
    /// another.
    pub error: Option<Error>,
}

pub(super) struct Standing {
    context: Arc<Context>,
    role: &'static str,
    started_micros: u64,
    /// Never held across I/O.
    latest: Mutex<Latest>,
}

#[derive(Default, Clone)]
struct Latest {
    stamp: Option<Stamp>,
    failure: Option<Error>,
    /// Why the pruning failed that followed this version.
    prune_error: Option<Error>,
}

impl Standing {
    pub fn new(context: &Arc<Context>, role: &'static str) -> Self {
        let (context, started_micros) = (context.clone(), context.now());
        let standing = Self { context, role, started_micros, latest: Mutex::default() };
        // Prometheus sees no increase in a counter that first appears at 1.
        standing.failures().increment(0);
        standing
    }

    /// Takes note of a round, and of the version that the work is at after it.
    pub fn record(&self, outcome: &Result<()>, stamp: Option<Stamp>, prune_error: Option<Error>) {
        let (role, mut latest) = (self.role, self.latest.lock());
        // The sender has logged it, and it stands until the next version.
        if prune_error.is_some() && stamp != latest.stamp {
            self.failures().increment(1);
        }
        let now = Latest { stamp, failure: outcome.clone().err(), prune_error };
        let had_failed = std::mem::replace(&mut *latest, now).failure.is_some();
        drop(latest);
        match outcome {
            Ok(()) if had_failed => tracing::info!(role, "the backup is in reach again"),
            Ok(()) | Err(Error::Closed) => {}
            Err(error) => {
                tracing::warn!(role, %error, "a round failed, and will be repeated");
                self.failures().increment(1);
            }
        }
        self.set_gauges();
    }

    pub fn status(&self) -> RemoteStatus {
        let Latest { stamp, failure, prune_error } = self.latest.lock().clone();
        RemoteStatus {
            version: stamp.map_or(0, |stamp| stamp.number),
            age: stamp.map(|stamp| self.since(stamp.taken_micros)),
            error: failure.or(prune_error),
        }
    }

    /// Until there is a version the age counts from the start, so that one alert covers that too.
    pub fn set_gauges(&self) {
        let (RemoteStatus { version, age, .. }, labels) = (self.status(), self.labels());
        let age = age.unwrap_or_else(|| self.since(self.started_micros));
        gauge!("everbloom_remote_age_seconds", &labels).set(age);
        gauge!("everbloom_remote_version", &labels).set(version as f64);
    }

    fn since(&self, micros: u64) -> Duration {
        Duration::from_micros(self.context.now().saturating_sub(micros))
    }

    fn failures(&self) -> Counter {
        counter!("everbloom_remote_failures_total", &self.labels())
    }

    fn labels(&self) -> [(&'static str, String); 2] {
        [("store", self.context.label()), ("role", self.role.into())]
    }
}
