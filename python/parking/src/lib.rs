//! Stands in for the crate `parking_lot_core`, in the Python package alone.
//!
//! parking_lot keeps every waiting thread of a process in one table. A forked child inherits that
//! table with its locks held and with entries of threads that it does not have, so even a new store
//! can hang there. The real crate has no way to start afresh, and this one has [`forget_all`].
//!
//! The other items are those that parking_lot calls, and mean what the real crate documents. One
//! queue serves all locks, since a Python process has few threads that wait.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ParkToken(pub usize);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct UnparkToken(pub usize);

pub const DEFAULT_PARK_TOKEN: ParkToken = ParkToken(0);
pub const DEFAULT_UNPARK_TOKEN: UnparkToken = UnparkToken(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ParkResult {
    Unparked(UnparkToken),
    Invalid,
    TimedOut,
}

impl ParkResult {
    pub fn is_unparked(self) -> bool {
        matches!(self, Self::Unparked(_))
    }
}

#[derive(Clone, Copy, Default)]
pub struct UnparkResult {
    pub unparked_threads: usize,
    pub requeued_threads: usize,
    pub have_more_threads: bool,
    pub be_fair: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RequeueOp {
    Abort,
    UnparkOneRequeueRest,
    RequeueAll,
    UnparkOne,
    RequeueOne,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FilterOp {
    Unpark,
    Skip,
    Stop,
}

/// A thread that has waited so long is handed the lock, so that busy threads cannot starve it.
const FAIR_AFTER: Duration = Duration::from_micros(500);

struct Waiter {
    /// The address of the lock that it waits for.
    key: usize,
    token: ParkToken,
    since: Instant,
    bell: Arc<Bell>,
}

#[derive(Default)]
struct Bell {
    rung: OnceLock<UnparkToken>,
    sleep: Condvar,
}

/// Oldest first.
type Queue = Mutex<Vec<Waiter>>;

/// Null until it is first needed. No queue is ever freed.
static QUEUE: AtomicPtr<Queue> = AtomicPtr::new(std::ptr::null_mut());

/// Leaves the queue behind. Only a forked child may call it, before it starts any thread.
pub fn forget_all() {
    QUEUE.store(std::ptr::null_mut(), Release);
}

fn queue() -> MutexGuard<'static, Vec<Waiter>> {
    loop {
        // SAFETY: the pointer is null, or comes from a box that is never freed.
        if let Some(queue) = unsafe { QUEUE.load(Acquire).as_ref() } {
            return queue.lock().unwrap_or_else(PoisonError::into_inner);
        }
        let fresh = Box::into_raw(Box::default());
        let _ = QUEUE.compare_exchange(std::ptr::null_mut(), fresh, AcqRel, Acquire);
    }
}

pub fn park(
    key: usize,
    validate: impl FnOnce() -> bool,
    before_sleep: impl FnOnce(),
    timed_out: impl FnOnce(usize, bool),
    token: ParkToken,
    deadline: Option<Instant>,
) -> ParkResult {
    let bell = Arc::<Bell>::default();
    let mut waiters = queue();
    if !validate() {
        return ParkResult::Invalid;
    }
    waiters.push(Waiter { key, token, since: Instant::now(), bell: bell.clone() });
    drop(waiters);
    before_sleep();

    let is_waiting = |_: &mut Vec<Waiter>| bell.rung.get().is_none();
    let mut waiters = match deadline.map(|at| at.saturating_duration_since(Instant::now())) {
        None => bell.sleep.wait_while(queue(), is_waiting).unwrap_or_else(PoisonError::into_inner),
        Some(left) => {
            let woken = bell.sleep.wait_timeout_while(queue(), left, is_waiting);
            woken.unwrap_or_else(PoisonError::into_inner).0
        }
    };
    if let Some(&token) = bell.rung.get() {
        return ParkResult::Unparked(token);
    }
    // It may have been moved to another key meanwhile.
    let own = waiters.extract_if(.., |waiter| Arc::ptr_eq(&waiter.bell, &bell)).next();
    let key = own.map_or(key, |waiter| waiter.key);
    timed_out(key, waiters.iter().all(|waiter| waiter.key != key));
    ParkResult::TimedOut
}

/// Wakes the threads that have been taken out of the queue. `callback` runs under its lock.
fn wake(
    waiters: MutexGuard<'_, Vec<Waiter>>,
    key: usize,
    chosen: &[Waiter],
    requeued_threads: usize,
    callback: impl FnOnce(UnparkResult) -> UnparkToken,
) -> UnparkResult {
    let result = UnparkResult {
        unparked_threads: chosen.len(),
        requeued_threads,
        have_more_threads: waiters.iter().any(|waiter| waiter.key == key),
        be_fair: chosen.first().is_some_and(|waiter| waiter.since.elapsed() >= FAIR_AFTER),
    };
    let token = callback(result);
    for waiter in chosen {
        waiter.bell.rung.get_or_init(|| token);
    }
    drop(waiters);
    for waiter in chosen {
        waiter.bell.sleep.notify_one();
    }
    result
}

pub fn unpark_filter(
    key: usize,
    mut filter: impl FnMut(ParkToken) -> FilterOp,
    callback: impl FnOnce(UnparkResult) -> UnparkToken,
) -> UnparkResult {
    let (mut waiters, mut last) = (queue(), FilterOp::Skip);
    let is_chosen = |waiter: &mut Waiter| {
        waiter.key == key && last != FilterOp::Stop && {
            last = filter(waiter.token);
            last == FilterOp::Unpark
        }
    };
    let chosen: Vec<_> = waiters.extract_if(.., is_chosen).collect();
    wake(waiters, key, &chosen, 0, callback)
}

pub fn unpark_one(key: usize, callback: impl FnOnce(UnparkResult) -> UnparkToken) -> UnparkResult {
    let mut next = FilterOp::Unpark;
    unpark_filter(key, |_| std::mem::replace(&mut next, FilterOp::Stop), callback)
}

pub fn unpark_all(key: usize, token: UnparkToken) -> usize {
    unpark_filter(key, |_| FilterOp::Unpark, |_| token).unparked_threads
}

pub fn unpark_requeue(
    from: usize,
    to: usize,
    validate: impl FnOnce() -> RequeueOp,
    callback: impl FnOnce(RequeueOp, UnparkResult) -> UnparkToken,
) -> UnparkResult {
    let mut waiters = queue();
    let operation = validate();
    let (to_wake, to_move) = match operation {
        RequeueOp::Abort => return UnparkResult::default(),
        RequeueOp::UnparkOneRequeueRest => (1, usize::MAX),
        RequeueOp::RequeueAll => (0, usize::MAX),
        RequeueOp::UnparkOne => (1, 0),
        RequeueOp::RequeueOne => (0, 1),
    };
    let chosen: Vec<_> = waiters.extract_if(.., |w| w.key == from).take(to_wake).collect();
    let mut moved = 0;
    for waiter in waiters.iter_mut().filter(|waiter| waiter.key == from).take(to_move) {
        waiter.key = to;
        moved += 1;
    }
    wake(waiters, from, &chosen, moved, |result| callback(operation, result))
}

/// A few short waits, which are cheaper than sleeping if the lock is about to be free.
#[derive(Default)]
pub struct SpinWait(u32);

impl SpinWait {
    pub fn new() -> Self {
        Self(0)
    }

    pub fn reset(&mut self) {
        self.0 = 0;
    }

    /// False once it is time to sleep.
    pub fn spin(&mut self) -> bool {
        let goes_on = self.0 < 6;
        if goes_on {
            self.spin_no_yield();
        }
        goes_on
    }

    pub fn spin_no_yield(&mut self) {
        self.0 = (self.0 + 1).min(8);
        (0..1 << self.0).for_each(|_| std::hint::spin_loop());
    }
}

/// The hooks of a deadlock detector, which is not built.
pub mod deadlock {
    #[inline]
    pub fn acquire_resource(_key: usize) {}

    #[inline]
    pub fn release_resource(_key: usize) {}
}
