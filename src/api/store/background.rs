//! The threads that work for a store beside the engine's own: reports, requests and rebuilds.

use std::sync::Arc;
use std::thread::{self, ScopedJoinHandle};
use std::time::Duration;

use parking_lot::Mutex;

use super::Options;
use super::telemetry::run_reporter;
use crate::api::requests::{self, Channel, EDITS, UPKEEP};
use crate::error::{Error, Result};
use crate::threads::{Rest, Threads};
use crate::upkeep::compact::Compactor;

/// How often to look for a filter worth rebuilding, and how long to wait after one failed.
const COMPACT_EVERY: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(300);
/// How often to look for requests from other processes, and how many to serve at once.
const LISTEN_EVERY: Duration = Duration::from_millis(200);
const SESSIONS_MAX: usize = 64;

/// Each thread is kept as it starts, so that all are joined even if one cannot.
pub(super) fn start(
    threads: &mut Threads,
    compactor: &Arc<Compactor>,
    options: &Options,
) -> Result<()> {
    let (engine, context) = (compactor.engine(), compactor.engine().context());
    if !context.env.threads {
        return Ok(());
    }
    engine.start_threads(threads)?;
    let mut spawn = |name, run: fn(&Arc<Compactor>, &Options, &Rest)| {
        let (compactor, options) = (compactor.clone(), options.clone());
        threads.spawn(name, context.dir.path(), move |rest| run(&compactor, &options, &rest))
    };
    let writes = engine.access().writes();
    if writes || options.follows || context.budget.limit().is_some() {
        spawn("everbloom-report", |compactor, _, rest| run_reporter(compactor.engine(), rest))?;
    }
    if writes {
        spawn("everbloom-listen", run_listener)?;
    }
    if writes && options.auto_compact {
        spawn("everbloom-compact", |compactor, _, rest| run_housekeeper(compactor, rest))?;
    }
    Ok(())
}

/// Long work, which must not hold up checkpoints.
fn run_housekeeper(compactor: &Compactor, rest: &Rest) {
    let mut pause = COMPACT_EVERY;
    while rest.take(pause) {
        let went_well = compactor.engine().attempt("compact", &|| compactor.settle_unless_busy());
        pause = if went_well { COMPACT_EVERY } else { RETRY };
    }
}

/// Gives each process that asks for something a thread, so that none waits for another's work.
fn run_listener(compactor: &Arc<Compactor>, options: &Options, rest: &Rest) {
    let dir = &compactor.engine().context().dir;
    let is_call =
        |name: &String| name.ends_with(UPKEEP) || options.accept_edits && name.ends_with(EDITS);
    let turn = Mutex::new(());
    thread::scope(|scope| {
        let mut sessions: Vec<ScopedJoinHandle<()>> = Vec::new();
        while rest.take(LISTEN_EVERY) {
            sessions.retain(|session| !session.is_finished());
            // Whatever keeps the directory from being listed shows in the next write.
            let calls = dir.list().ok().flatten().unwrap_or_default().into_iter().filter(is_call);
            for name in calls.take(SESSIONS_MAX - sessions.len()) {
                let started = Channel::accept(dir, name).and_then(|channel| {
                    let Some(channel) = channel else { return Ok(None) };
                    let serve = || requests::serve(compactor, channel, &turn).unwrap_or_else(warn);
                    let thread = thread::Builder::new().name("everbloom-request".into());
                    let session = thread.spawn_scoped(scope, serve);
                    session.map(Some).map_err(|e| Error::io("start a thread for", dir.path(), e))
                });
                match started {
                    Ok(session) => sessions.extend(session),
                    Err(error) => warn(error),
                }
            }
        }
    });
}

/// The asker sees the failure too, and the store is none the worse.
fn warn(error: Error) {
    tracing::warn!(%error, "could not answer another process");
}
