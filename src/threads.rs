//! Threads that work in the background until their owner stops them.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use crate::error::{Error, Result};

/// Dropping it stops them.
#[derive(Default)]
pub(crate) struct Threads {
    stopped: Arc<AtomicBool>,
    running: Vec<JoinHandle<()>>,
}

/// How a thread passes the time, and learns that it should end.
pub(crate) struct Rest(Arc<AtomicBool>);

impl Rest {
    /// Sleeps for `period`, or until the thread is woken. `false` once it should end.
    pub fn take(&self, period: Duration) -> bool {
        if !self.0.load(Relaxed) {
            thread::park_timeout(period);
        }
        !self.0.load(Relaxed)
    }
}

impl Threads {
    /// `store` is only for an error's message.
    pub fn spawn(
        &mut self,
        name: &str,
        store: &Path,
        run: impl FnOnce(Rest) + Send + 'static,
    ) -> Result<Thread> {
        let rest = Rest(self.stopped.clone());
        let run: Box<dyn FnOnce() + Send> = Box::new(|| run(rest));
        let running = thread::Builder::new().name(name.into()).spawn(run);
        let running = running.map_err(|error| Error::io("start a thread for", store, error))?;
        let thread = running.thread().clone();
        self.running.push(running);
        Ok(thread)
    }

    /// Set once they should end, for work that cannot wait for its next rest to learn that.
    pub fn stopped(&self) -> &Arc<AtomicBool> {
        &self.stopped
    }

    /// Returns when all have ended.
    pub fn stop(&mut self) {
        self.stopped.store(true, Relaxed);
        for running in self.running.drain(..) {
            running.thread().unpark();
            // A thread that panicked has said so itself.
            let _ = running.join();
        }
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.stop();
    }
}
