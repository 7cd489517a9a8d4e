//! Locks that are parking_lot's, but inside [`interleave`] let shuttle switch threads instead of
//! blocking. Shuttle's threads share one real thread, and a deadlock shows as too many steps.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::{MutexGuard, RwLockReadGuard, RwLockWriteGuard};

thread_local! {
    static INTERLEAVING: Cell<bool> = const { Cell::new(false) };
    static KEPT: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

pub fn interleave(work: impl FnOnce()) {
    INTERLEAVING.set(true);
    work();
    INTERLEAVING.set(false);
    KEPT.take();
}

/// For what a thread-local held. Shuttle's threads share those, so another may still be using it.
pub fn keep_while_interleaving(value: impl Any) {
    if INTERLEAVING.get() {
        KEPT.with_borrow_mut(|kept| kept.push(Box::new(value)));
    }
}

/// A place where another thread may get its turn.
pub fn switch_point() {
    if INTERLEAVING.get() && !std::thread::panicking() {
        shuttle::thread::sleep(Duration::ZERO);
    }
}

/// Lets another thread run, which this one is waiting for.
pub fn give_way() {
    if INTERLEAVING.get() {
        shuttle::thread::yield_now();
    }
}

/// `None` outside [`interleave`].
fn take_turns<G>(mut attempt: impl FnMut() -> Option<G>) -> Option<G> {
    switch_point();
    while INTERLEAVING.get() {
        match attempt() {
            None => shuttle::thread::yield_now(),
            guard => return guard,
        }
    }
    None
}

#[derive(Debug, Default)]
pub struct Mutex<T>(parking_lot::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(value.into())
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        take_turns(|| self.0.try_lock()).unwrap_or_else(|| self.0.lock())
    }
}

impl<T> Deref for Mutex<T> {
    type Target = parking_lot::Mutex<T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> DerefMut for Mutex<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

#[derive(Debug, Default)]
pub struct RwLock<T> {
    lock: parking_lot::RwLock<T>,
    /// A writer that waits holds back new readers, as in the real lock.
    writers: AtomicUsize,
}

impl<T> RwLock<T> {
    pub fn new(value: T) -> Self {
        Self { lock: value.into(), writers: 0.into() }
    }

    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        let attempt = || self.lock.try_read().filter(|_| self.writers.load(Relaxed) == 0);
        take_turns(attempt).unwrap_or_else(|| self.lock.read())
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.writers.fetch_add(1, Relaxed);
        let guard = take_turns(|| self.lock.try_write());
        self.writers.fetch_sub(1, Relaxed);
        guard.unwrap_or_else(|| self.lock.write())
    }
}

impl<T> Deref for RwLock<T> {
    type Target = parking_lot::RwLock<T>;

    fn deref(&self) -> &Self::Target {
        &self.lock
    }
}

#[derive(Debug, Default)]
pub struct Condvar(parking_lot::Condvar);

impl Condvar {
    pub fn new() -> Self {
        Self::default()
    }

    /// While interleaving it wakes for no reason, which every caller must allow for.
    pub fn wait<T>(&self, guard: &mut MutexGuard<T>) {
        if INTERLEAVING.get() {
            MutexGuard::unlocked(guard, shuttle::thread::yield_now);
        } else {
            self.0.wait(guard);
        }
    }
}

impl Deref for Condvar {
    type Target = parking_lot::Condvar;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
