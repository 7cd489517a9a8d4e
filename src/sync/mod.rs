//! The locks of the store's core. In tests, a model checker can choose who gets each.

#[cfg(test)]
pub(crate) mod checked;

#[cfg(test)]
pub(crate) use checked::{Condvar, Mutex, RwLock};
#[cfg(not(test))]
pub(crate) use parking_lot::{Condvar, Mutex, RwLock};
pub(crate) use parking_lot::{MutexGuard, RwLockReadGuard, RwLockWriteGuard};

/// Waits a moment for another thread to finish a few stores, and longer if it was put aside.
pub(crate) fn back_off(tries: &mut u32) {
    const SPINS: u32 = 200;
    #[cfg(test)]
    checked::give_way();
    *tries += 1;
    if *tries < SPINS { std::hint::spin_loop() } else { std::thread::yield_now() }
}
