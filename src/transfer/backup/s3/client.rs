//! An S3 client for code that blocks: its thread, and when it repeats a request.
//!
//! object_store's own retries are off. They pass over a reset or a timeout in a conditional put or
//! a deletion, a 409, and any listing whose body is cut short. A crate for retries would not shorten
//! the loop here, whose patience changes as soon as any request has reached the server.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use object_store::multipart::MultipartStore;
use object_store::{ObjectStore, RetryConfig};
use tokio::runtime::{Builder, Runtime};

use super::fault::Fault;
use super::settings::Settings;
use crate::error::{Error, Result};

/// The pause before a request is repeated doubles from the first of these to the second.
const PAUSE_MIN: Duration = Duration::from_millis(100);
const PAUSE_MAX: Duration = Duration::from_secs(3);
/// An address that has never taken a connection is more likely wrong than down.
const UNREACHED_PATIENCE: Duration = Duration::from_secs(2);
/// How long a request may still take once the work has been cancelled.
const GRACE: Duration = Duration::from_secs(1);

pub(super) trait Storage: ObjectStore + MultipartStore {}

impl<T: ObjectStore + MultipartStore> Storage for T {}

pub(super) struct Client {
    storage: Arc<dyn Storage>,
    /// Requests run on its thread, so that a caller may be inside another runtime.
    runtime: Option<Runtime>,
    /// No try begins later than this after a request's first.
    patience: Duration,
    /// Whether any request has got as far as a connection.
    reached: Arc<AtomicBool>,
    cancelled: Arc<AtomicBool>,
    /// What to check when no server has answered.
    advice: String,
}

/// A request that is under way.
pub(super) struct Pending<T>(mpsc::Receiver<Result<T, Fault>>);

impl Client {
    /// Takes its settings from `in_code`, and the rest from the `AWS_` variables.
    pub fn connect(url: &str, bucket: &str, in_code: &[(String, String)]) -> Result<Self> {
        let invalid = |problem: String| Error::Invalid(format!("cannot use {url}: {problem}"));
        let settings = Settings::new(in_code).map_err(invalid)?;
        // Fails only if the program has chosen a provider itself, which is then used.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, as the manual says")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let never = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let built = settings.builder().with_bucket_name(bucket).with_retry(never).build();
        let storage = built.map_err(|error| invalid(Fault(error).root()))?;
        Self::new(Arc::new(storage), settings.timeout(), settings.advice())
    }

    /// `timeout` is the storage's limit on one try. A try that reaches it is followed by another.
    pub fn new(storage: Arc<dyn Storage>, timeout: Duration, advice: String) -> Result<Self> {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("everbloom-s3").enable_all().build();
        let runtime = Some(runtime.map_err(|e| Error::io("start a thread for", "S3", e))?);
        let patience = timeout.saturating_add(timeout / 2);
        let (reached, cancelled) = Default::default();
        Ok(Self { storage, runtime, patience, reached, cancelled, advice })
    }

    pub fn stop_when(&mut self, cancelled: Arc<AtomicBool>) {
        self.cancelled = cancelled;
    }

    /// Makes `request` until it succeeds or fails for good. It must be safe to repeat.
    pub fn start<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send>(
        &self,
        request: impl FnOnce(Arc<dyn Storage>) -> F + Clone + Send + 'static,
    ) -> Pending<T> {
        let (storage, reached, patience) =
            (self.storage.clone(), self.reached.clone(), self.patience);
        let (sender, receiver) = mpsc::channel();
        let tries = async move {
            let (started, mut pause) = (Instant::now(), PAUSE_MIN);
            loop {
                let outcome = request.clone()(storage.clone()).await.map_err(Fault);
                if !outcome.as_ref().is_err_and(Fault::is_unreachable) {
                    reached.store(true, Relaxed);
                }
                let patience = if reached.load(Relaxed) { patience } else { UNREACHED_PATIENCE };
                let left = patience.saturating_sub(started.elapsed());
                if left.is_zero() || !outcome.as_ref().is_err_and(Fault::may_pass) {
                    return sender.send(outcome).is_ok();
                }
                // Clients that were turned away together should not come back together.
                let percent = 50 + getrandom::u32().unwrap_or(0) % 51;
                tokio::time::sleep(left.min(pause * percent / 100)).await;
                pause = PAUSE_MAX.min(2 * pause);
            }
        };
        if let Some(runtime) = &self.runtime {
            runtime.spawn(tries);
        }
        Pending(receiver)
    }

    /// The request's outcome, or [`Error::Closed`] if the work was cancelled and it is slow.
    pub fn wait<T>(&self, request: Pending<T>) -> Result<Result<T, Fault>> {
        loop {
            match request.0.recv_timeout(GRACE) {
                Ok(outcome) => return Ok(outcome),
                Err(RecvTimeoutError::Timeout) if self.cancelled.load(Relaxed) => {
                    return Err(Error::Closed);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(lost) => {
                    let lost = object_store::Error::Generic { store: "S3", source: lost.into() };
                    return Ok(Err(Fault(lost)));
                }
            }
        }
    }

    /// What went wrong, and what to check.
    pub fn cause(&self, fault: &Fault) -> String {
        fault.explain(&self.advice)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // A plain drop waits, which panics inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
