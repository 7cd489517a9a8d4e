//! Ending all of a process's work on files, for a command that was told to stop.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Makes every later write and lock in this process fail. Whatever is under way then ends as it does
/// on a full disk, and deletes its unfinished files. Reads go on, since one that failed would be
/// taken for damage.
pub fn interrupt() {
    INTERRUPTED.store(true, Relaxed);
}

/// Fails after [`interrupt`]. The kind is not `Interrupted`, which callers would try again.
pub(crate) fn check_interrupt() -> io::Result<()> {
    if INTERRUPTED.load(Relaxed) {
        Err(io::Error::other("interrupted by a signal"))
    } else {
        Ok(())
    }
}
