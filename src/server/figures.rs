//! What the server counts, for `INFO` and the metrics alike.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use metrics::{Counter, counter, gauge};

/// Why the server cut a client off. In lower case, these names are a metric's labels.
#[derive(Debug, Clone, Copy)]
pub enum CutOff {
    Buffers,
    Connections,
    Password,
    Protocol,
    Replies,
    Stalled,
    Tls,
}

impl CutOff {
    const ALL: [Self; 7] = [
        Self::Buffers,
        Self::Connections,
        Self::Password,
        Self::Protocol,
        Self::Replies,
        Self::Stalled,
        Self::Tls,
    ];

    pub fn count(self, cause: &str) {
        tracing::debug!(cause, "closing a connection");
        self.counter().increment(1);
    }

    fn counter(self) -> Counter {
        let reason = format!("{self:?}").to_lowercase();
        counter!("everbloom_server_dropped_connections_total", "reason" => reason)
    }
}

pub struct Figures {
    started: Instant,
    connections: AtomicUsize,
    arrivals: AtomicU64,
    commands: AtomicU64,
    commands_metric: Counter,
    wrong_passwords: Counter,
}

impl Figures {
    /// Every counter starts at 0, since Prometheus sees no increase in one that appears at 1.
    pub fn new() -> Self {
        let from_zero = |counter: Counter| {
            counter.increment(0);
            counter
        };
        for cut in CutOff::ALL {
            cut.counter().increment(0);
        }
        Self {
            started: Instant::now(),
            connections: 0.into(),
            arrivals: 0.into(),
            commands: 0.into(),
            commands_metric: from_zero(counter!("everbloom_server_commands_total")),
            wrong_passwords: from_zero(counter!("everbloom_server_wrong_passwords_total")),
        }
    }

    /// Counts a client that makes `connections` in all, and gives its id.
    pub fn count_arrival(&self, connections: usize) -> u64 {
        self.set_connections(connections);
        self.arrivals.fetch_add(1, Relaxed) + 1
    }

    pub fn set_connections(&self, connections: usize) {
        self.connections.store(connections, Relaxed);
        gauge!("everbloom_server_connections").set(connections as f64);
    }

    pub fn count_commands(&self, commands: usize) {
        self.commands.fetch_add(commands as u64, Relaxed);
        self.commands_metric.increment(commands as u64);
    }

    pub fn count_wrong_password(&self) {
        self.wrong_passwords.increment(1);
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }

    pub fn arrivals(&self) -> u64 {
        self.arrivals.load(Relaxed)
    }

    pub fn commands(&self) -> u64 {
        self.commands.load(Relaxed)
    }
}
