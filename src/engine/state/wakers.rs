//! How the core calls on the background threads.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::Thread;

/// Does nothing until it has a thread.
#[derive(Default)]
pub(crate) struct Waker(OnceLock<Thread>);

impl Waker {
    pub fn attach(&self, thread: Thread) {
        self.0.get_or_init(|| thread);
    }

    pub fn wake(&self) {
        if let Some(thread) = self.0.get() {
            thread.unpark();
        }
    }
}

#[derive(Default)]
pub(crate) struct Wakers {
    pub flusher: Waker,
    pub checkpointer: Waker,
    flush_wanted: AtomicBool,
    checkpoint_wanted: AtomicBool,
    garbage_bytes: AtomicU64,
}

impl Wakers {
    /// For a writer that has other work to do before it waits for its sync.
    pub fn want_flush(&self) {
        self.flush_wanted.store(true, Relaxed);
        self.flusher.wake();
    }

    pub fn take_flush_wanted(&self) -> bool {
        self.flush_wanted.swap(false, Relaxed)
    }

    /// There is space to free, which the next tick should do.
    pub fn want_checkpoint(&self) {
        self.checkpoint_wanted.store(true, Relaxed);
    }

    /// A filter has ended, and a checkpoint would free about so much. A tick decides if that pays.
    pub fn add_garbage(&self, bytes: u64) {
        self.garbage_bytes.fetch_add(bytes, Relaxed);
    }

    pub fn garbage_bytes(&self) -> u64 {
        self.garbage_bytes.load(Relaxed)
    }

    pub fn forget_garbage(&self) {
        self.garbage_bytes.store(0, Relaxed);
    }

    pub fn take_checkpoint_wanted(&self) -> bool {
        self.checkpoint_wanted.swap(false, Relaxed)
    }
}
