//! Stopping at SIGTERM and SIGINT.
//!
//! A signal makes the verb's input and the library's writes fail. The verb then ends as after any
//! other error, which deletes what it had begun. The process must end itself, since a container's
//! first process is not ended by a signal that it does not handle.

use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{process, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

/// The signal's number, or 0. The handler itself sets it, so it is never late.
static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
static WRITES_SPARED: AtomicBool = AtomicBool::new(false);

/// From now on, a signal gives the verb this long to end. A second signal gives it no more.
pub fn watch(grace: Duration) -> io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        flag::register_usize(signal, RECEIVED.clone(), signal as usize)?;
    }
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let watcher = thread::Builder::new().spawn(move || {
        signals.forever().next();
        interrupt_if_due();
        // `timeout` sends its signal twice, to the process and to its group.
        thread::sleep(grace.min(Duration::from_millis(200)));
        signals.pending().for_each(drop);
        // Without this thread, a second signal still ends the wait.
        let _ = thread::Builder::new().spawn(move || {
            thread::sleep(grace);
            die_if_received();
        });
        signals.forever().next();
        die_if_received();
    });
    watcher.map(drop)
}

/// Whether a signal lets the library go on writing, for a verb that has keys to make durable.
pub fn spare_writes(spared: bool) {
    WRITES_SPARED.store(spared, SeqCst);
    interrupt_if_due();
}

fn interrupt_if_due() {
    if received().is_some() && !WRITES_SPARED.load(SeqCst) {
        everbloom::internal::interrupt();
    }
}

fn received() -> Option<i32> {
    Some(RECEIVED.load(SeqCst) as i32).filter(|&signal| signal != 0)
}

/// Fails once a signal has come.
pub fn check() -> io::Result<()> {
    received().map_or(Ok(()), |_| Err(io::Error::other("interrupted by a signal")))
}

/// Ends the process as the signal would have, so that a shell's loop stops too.
pub fn die_if_received() {
    let Some(signal) = received() else { return };
    if process::id() != 1 {
        let _ = low_level::emulate_default_handler(signal);
    }
    low_level::exit(128 + signal)
}
