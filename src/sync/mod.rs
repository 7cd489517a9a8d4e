//! The locks of the store's core. In tests, a model checker can choose who gets each.

#[cfg(test)]
pub(crate) mod checked;

#[cfg(test)]
pub(crate) use checked::{Condvar, Mutex, RwLock};
#[cfg(not(test))]
pub(crate) use parking_lot::{Condvar, Mutex, RwLock};
pub(crate) use parking_lot::{MutexGuard, RwLockReadGuard, RwLockWriteGuard};
