//! Group commit. Writers queue frames; whoever first needs them durable writes and syncs the whole
//! queue, while the next group gathers behind it.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::frame::FrameHeader;
use super::synced::SyncedFile;
use super::tail::Tail;
use super::{Frames, Record, SegmentId};
use crate::error::{Error, Result};
use crate::storage::context::Context;
use crate::storage::pages::{LogPlace, LogStart};
use crate::sync::{Condvar, Mutex, MutexGuard};

/// A larger buffer is freed after use, not kept for the next group.
const SPARE_BYTES_MAX: u64 = 16 << 20;

/// Stands for everything that was queued up to some moment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn(u64);

pub(crate) struct Log {
    queue: Mutex<Queue>,
    written: Condvar,
    synced_file: Mutex<SyncedFile>,
    /// The bytes queued since the last cut, and those that wait now. Both change under the lock.
    bytes: AtomicU64,
    waiting_bytes: AtomicU64,
    spare_bytes_max: u64,
    sync_seconds: metrics::Histogram,
}

#[derive(Default)]
struct Queue {
    frames: Frames,
    spare: Frames,
    /// Where in `frames` a new segment must start.
    cut_at: Option<usize>,
    /// Where the log goes on after the last cut that was carried out.
    cut: Option<LogStart>,
    queued: Turn,
    synced: Turn,
    /// Where the synced frames end, but for an empty last one. A copy of an idle store is then
    /// whole, in whatever order its files are taken.
    synced_end: LogPlace,
    /// The log's last frame is an empty one, which vouches for all before it.
    marked: Turn,
    /// `None` while a thread is writing, and for good after a failure.
    tail: Option<Tail>,
    failure: Option<Error>,
}

impl Log {
    /// Starts a new run. It must take no frame until a manifest names the start.
    pub fn start(context: &Arc<Context>) -> Result<(Arc<Self>, LogStart)> {
        let id = SegmentId { run: context.new_id()?, number: 0 };
        let tail = Tail::create(context, id, context.env.tuning.segment_bytes_min, 0)?;
        let start = tail.position();
        let log = Self {
            queue: Mutex::new(Queue { tail: Some(tail), ..Queue::default() }),
            written: Condvar::new(),
            synced_file: Mutex::new(SyncedFile::new(context, id.run)),
            bytes: AtomicU64::new(0),
            waiting_bytes: AtomicU64::new(0),
            spare_bytes_max: context
                .budget
                .parts(1)
                .map_or(u64::MAX, |part| part / 2)
                .min(SPARE_BYTES_MAX),
            sync_seconds: metrics::histogram!("everbloom_sync_seconds", "store" => context.label()),
        };
        Ok((Arc::new(log), start))
    }

    pub fn append(&self, frames: &Frames) {
        self.queue_with(|queued| queued.append(frames));
    }

    /// Queues records that are replayed all or none. Tells whether they joined the last frame,
    /// which small writes to one layer do.
    #[inline]
    pub fn append_records(&self, records: &[Record]) -> bool {
        self.queue_with(|queued| queued.push_sharing(records))
    }

    #[inline]
    fn queue_with<T>(&self, push: impl FnOnce(&mut Frames) -> T) -> T {
        let mut queue = self.queue.lock();
        let before = queue.frames.len();
        let pushed = push(&mut queue.frames);
        queue.queued.0 += 1;
        self.bytes.store(self.bytes_since_cut() + (queue.frames.len() - before) as u64, Relaxed);
        self.waiting_bytes.store(queue.frames.len() as u64, Relaxed);
        pushed
    }

    /// Asks that whatever is queued from now on go to a new segment. [`Log::wait_cut`] must follow
    /// before the next cut.
    pub fn cut(&self) -> Turn {
        let mut queue = self.queue.lock();
        assert!(queue.failure.is_some() || (queue.cut_at.is_none() && queue.cut.is_none()));
        self.bytes.store(0, Relaxed);
        queue.cut_at = Some(queue.frames.end_frame());
        if queue.marked == queue.queued {
            queue.marked.0 += 1;
        }
        queue.queued.0 += 1;
        queue.queued
    }

    /// Makes all before the cut durable, and gives the place where the log goes on.
    pub fn wait_cut(&self, turn: Turn) -> Result<LogStart> {
        self.wait(turn)?;
        Ok(self.queue.lock().cut.take().expect("the group that held the cut recorded it"))
    }

    #[inline]
    pub fn bytes_since_cut(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    #[inline]
    pub fn queued_bytes(&self) -> u64 {
        self.waiting_bytes.load(Relaxed)
    }

    /// Where the next frame will go. `None` while a group is being written, or after a failure.
    pub fn position(&self) -> Option<LogStart> {
        self.queue.lock().tail.as_ref().map(Tail::position)
    }

    pub fn latest(&self) -> Turn {
        self.queue.lock().queued
    }

    /// Returns once everything that the turn stands for is durable.
    pub fn wait(&self, turn: Turn) -> Result<()> {
        let mut queue = self.queue.lock();
        while queue.synced < turn {
            if let Some(failure) = &queue.failure {
                return Err(failure.clone());
            }
            match queue.tail.take() {
                Some(tail) => self.write_group(&mut queue, tail),
                None => self.written.wait(&mut queue),
            }
        }
        Ok(())
    }

    pub fn flush(&self) -> Result<()> {
        self.wait(self.latest())
    }

    /// Says outside the log how far it is synced. No write waits for this, or depends on it.
    pub fn note_end(&self) {
        let end = self.queue.lock().synced_end;
        if let Err(error) = self.synced_file.lock().write(end) {
            tracing::debug!(%error, "could not note the end of the log");
        }
    }

    /// Appends a frame that only says how far the log is synced, unless the last one does.
    pub fn mark(&self) -> Result<()> {
        let mut queue = self.queue.lock();
        if queue.marked == queue.queued || queue.synced < queue.queued {
            return Ok(());
        }
        // The log is idle, so its buffers can go.
        (queue.frames, queue.spare) = Default::default();
        queue.frames.push(&[]);
        queue.queued.0 += 1;
        queue.marked = queue.queued;
        drop(queue);
        self.flush()
    }

    /// Ends all writing, once the group that is being written is done.
    pub fn abandon(&self, why: Error) {
        let mut queue = self.queue.lock();
        while queue.tail.take().is_none() && queue.failure.is_none() {
            self.written.wait(&mut queue);
        }
        queue.failure.get_or_insert(why);
        self.written.notify_all();
    }

    fn write_group(&self, queue: &mut MutexGuard<Queue>, mut tail: Tail) {
        let spare = std::mem::take(&mut queue.spare);
        let mut frames = std::mem::replace(&mut queue.frames, spare);
        let (cut_at, turn) = (queue.cut_at.take(), queue.queued);
        let has_records = frames.len() > FrameHeader::BYTES as usize;
        self.waiting_bytes.store(0, Relaxed);
        let write = || {
            let (started, len) = (Instant::now(), frames.len());
            let (before, after) = frames.bytes_mut().split_at_mut(cut_at.unwrap_or(len));
            tail.write(before)?;
            let mut cut = None;
            if cut_at.is_some() {
                tail.roll(0)?;
                cut = Some(tail.position());
            }
            tail.write(after)?;
            tail.sync()?;
            self.sync_seconds.record(started.elapsed());
            Ok(cut)
        };
        // After a panic, those who wait for this group must still hear of it.
        let outcome = MutexGuard::unlocked(queue, || {
            panic::catch_unwind(AssertUnwindSafe(write)).unwrap_or(Err(Error::Panicked))
        });
        match outcome {
            Ok(cut) => {
                queue.cut = cut.or(queue.cut);
                queue.synced = turn;
                if has_records {
                    queue.synced_end = tail.position().place();
                }
                queue.tail = Some(tail);
            }
            // A sync is never tried again: the cache may now look clean without being so.
            Err(error) => queue.failure = Some(error),
        }
        if frames.capacity() as u64 <= self.spare_bytes_max {
            frames.clear();
            queue.spare = frames;
        }
        self.written.notify_all();
    }
}
