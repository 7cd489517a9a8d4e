//! The thread that applies a store's async writes.
//!
//! It applies everything that is queued before it waits for any of it, so the writes that arrive
//! during one sync share the next. The server gathers its clients' writes into one job first, on
//! its runtime, since a reply from this thread to each client would cost a wake-up each.

use std::panic::{self, AssertUnwindSafe};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use crate::engine::Ticket;
use crate::{Error, Result, Store};

/// Writers wait once this many writes are queued.
const QUEUED_MAX: usize = 1024;
/// A lone writer often sends its next write within this time. Waking the thread for that would add
/// a third to the time that the write takes.
const STAY_AWAKE: Duration = Duration::from_micros(80);

/// Applies a write, and returns what is left to do once the others have been applied.
type Job = Box<dyn FnOnce() -> Acknowledge + Send>;
type Acknowledge = Box<dyn FnOnce(&Store)>;

/// Fields drop in order: closing the queue is what ends the thread.
#[derive(Debug)]
pub struct Committer {
    queue: mpsc::Sender<Job>,
    _thread: JoinElsewhere,
}

impl Committer {
    /// The thread keeps `store` to the end, so closing it falls to the thread and not to a task.
    pub fn start(store: Store) -> Result<Self> {
        let path = store.path().to_owned();
        let (queue, mut queued) = mpsc::channel::<Job>(QUEUED_MAX);
        let thread = thread::Builder::new().name("everbloom-commit".to_owned()).spawn(move || {
            let mut jobs = Vec::new();
            while queued.blocking_recv_many(&mut jobs, QUEUED_MAX) > 0 {
                let alone = jobs.len() == 1;
                // A job that panics drops its reply, and the thread is needed again after a reopen.
                let apply = |job| panic::catch_unwind(AssertUnwindSafe(job)).ok();
                for acknowledge in jobs.drain(..).filter_map(apply).collect::<Vec<_>>() {
                    acknowledge(&store);
                }
                let done = Instant::now();
                while alone && queued.is_empty() && done.elapsed() < STAY_AWAKE {
                    thread::yield_now();
                }
            }
        });
        let thread = thread.map_err(|cause| Error::io("start a thread for", path, cause))?;
        Ok(Self { queue, _thread: JoinElsewhere(Some(thread)) })
    }

    /// Runs `apply` after all earlier writes, and answers once its tickets have been waited for.
    pub async fn run<T: Send + 'static, I: IntoIterator<Item = Ticket> + 'static>(
        &self,
        apply: impl FnOnce() -> Result<(T, I)> + Send + 'static,
    ) -> Result<T> {
        let (reply, replied) = oneshot::channel();
        let job: Job = Box::new(move || {
            let applied = apply();
            Box::new(move |store| {
                let result = applied.and_then(|(answer, tickets)| {
                    tickets.into_iter().try_for_each(|ticket| store.wait(ticket)).map(|()| answer)
                });
                // The caller may have dropped its future.
                let _ = reply.send(result);
            })
        });
        self.queue.send(job).await.map_err(|_| Error::Closed)?;
        replied.await.map_err(|_| Error::Panicked)?
    }

    /// Runs `work` with nobody waiting for it: in its turn, unless the queue is full.
    pub fn detach(&self, work: impl FnOnce() + Send + 'static) {
        match self.queue.try_reserve() {
            Ok(place) => place.send(Box::new(|| {
                work();
                Box::new(|_| ())
            })),
            Err(_) => off_the_runtime(Box::new(work)),
        }
    }
}

/// Leaves the wait for the thread to the blocking pool, which a runtime's shutdown waits for in
/// turn. So a program that returns from `main` has closed its store, as with the sync API.
#[derive(Debug)]
struct JoinElsewhere(Option<JoinHandle<()>>);

impl Drop for JoinElsewhere {
    fn drop(&mut self) {
        // A job can hold the last handle, and a thread cannot wait for itself.
        if let Some(other) = self.0.take().filter(|it| it.thread().id() != thread::current().id()) {
            off_the_runtime(Box::new(|| drop(other.join())));
        }
    }
}

/// Runs `work` on the blocking pool, or right here if this thread is no runtime's.
fn off_the_runtime(work: Box<dyn FnOnce() + Send>) {
    /// A pool that is shutting down drops its work unrun.
    struct RunOnDrop(Option<Box<dyn FnOnce() + Send>>);

    impl Drop for RunOnDrop {
        fn drop(&mut self) {
            if let Some(work) = self.0.take() {
                work();
            }
        }
    }

    let work = RunOnDrop(Some(work));
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn_blocking(move || drop(work));
    }
}
