//! One exchange of bytes with a store's writer, through files in the store's directory.
//!
//! 1. The asker puts `<time>-<id>.request` in place.
//! 2. The writer locks `.answer`, and then claims the request by renaming it to `.taken`. The asker
//!    withdraws it by removing it. Only one of the two can succeed.
//! 3. The writer works, writes the answer and unlocks it. Its death unlocks it too, so the asker
//!    never waits for a writer that is gone.
//!
//! A request is good for a few seconds, so one whose asker died cannot fire later; a patient asker
//! posts it again. Nothing is synced, since a power cut ends both sides.

use std::time::Duration;

use crate::context::Context;
use crate::error::Result;

/// How long after it was posted a request may be claimed.
pub(super) const LIFETIME: Duration = Duration::from_secs(3);
/// When the files of an exchange that its asker left are removed.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);
const MESSAGE_BYTES_MAX: u64 = 1 << 30;

const DRAFT: &str = "draft";
const REQUEST: &str = "request";
const TAKEN: &str = "taken";
const ANSWER: &str = "answer";

/// The files that share one `<time>-<id>`.
struct Exchange<'a> {
    context: &'a Context,
    stem: String,
}

impl Exchange<'_> {
    fn name(&self, stage: &str) -> String {
        format!("{}.{stage}", self.stem)
    }

    fn advance(&self, from: &str, to: &str) -> Result<()> {
        self.context.dir.rename(&self.name(from), &self.context.dir, &self.name(to))
    }

    fn remove(&self, stage: &str) -> Result<()> {
        self.context.dir.remove(&self.name(stage))
    }

    fn answer(&self, work: impl Fn(Result<Vec<u8>>) -> Vec<u8>) -> Result<()> {
        let dir = &self.context.dir;
        let Some(answer) = dir.lock(&self.name(ANSWER))? else { return Ok(()) };
        if self.advance(REQUEST, TAKEN).is_err() {
            return self.remove(ANSWER);
        }
        let request = dir.open(&self.name(TAKEN)).and_then(|file| match file {
            Some(file) => Ok(file.read_all(MESSAGE_BYTES_MAX)?.unwrap_or_default()),
            None => Ok(Vec::new()),
        });
        answer.write_at(&work(request), 0)
    }
}

/// The asker's side. Dropping it removes the exchange's files.
pub(super) struct Posted<'a>(Exchange<'a>);

impl<'a> Posted<'a> {
    pub fn new(context: &'a Context, request: &[u8]) -> Result<Self> {
        let stem = format!("{}-{:016x}", context.now(), context.new_id()?);
        let posted = Self(Exchange { context, stem });
        context.dir.create(&posted.0.name(DRAFT))?.write_at(request, 0)?;
        posted.0.advance(DRAFT, REQUEST)?;
        Ok(posted)
    }

    pub fn is_taken(&self) -> Result<bool> {
        Ok(self.0.context.dir.open(&self.0.name(TAKEN))?.is_some())
    }

    /// True if the request will never be carried out, and false if it is too late for that.
    pub fn withdraw(&self) -> Result<bool> {
        self.0.remove(REQUEST)?;
        Ok(!self.is_taken()?)
    }

    /// For a request that was taken: `None` while the writer works, and then what it wrote, which
    /// is empty or cut short if it died.
    pub fn answer(&self) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.0.context.dir.lock(&self.0.name(ANSWER))? else { return Ok(None) };
        Ok(Some(file.read_all(MESSAGE_BYTES_MAX)?.unwrap_or_default()))
    }
}

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        for stage in [DRAFT, REQUEST, TAKEN, ANSWER] {
            // The writer sweeps up what stays.
            let _ = self.0.remove(stage);
        }
    }
}

/// The writer's side: answers the live requests, oldest first, and sweeps up after dead askers.
pub(super) fn serve(context: &Context, work: impl Fn(Result<Vec<u8>>) -> Vec<u8>) -> Result<()> {
    for name in context.dir.list()?.unwrap_or_default() {
        let Some((stem, stage, posted_micros)) = parse(&name) else { continue };
        let exchange = Exchange { context, stem: stem.into() };
        // A time far ahead is as stale as one far behind: the clock has stepped back.
        let age = Duration::from_micros(context.now().abs_diff(posted_micros));
        match stage {
            REQUEST if age <= LIFETIME => exchange.answer(&work)?,
            REQUEST => exchange.remove(stage)?,
            DRAFT | TAKEN | ANSWER if age > ABANDONED => exchange.remove(stage)?,
            _ => {}
        }
    }
    Ok(())
}

fn parse(name: &str) -> Option<(&str, &str, u64)> {
    let (stem, stage) = name.rsplit_once('.')?;
    Some((stem, stage, stem.split_once('-')?.0.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::context::Env;

    const START: u64 = 1_800_000_000_000_000;

    fn setting() -> (tempfile::TempDir, Arc<Context>, Arc<AtomicU64>) {
        let directory = tempfile::tempdir().unwrap();
        let now = Arc::new(AtomicU64::new(START));
        let clock = now.clone();
        let env = Env { clock: Arc::new(move || clock.load(Relaxed)), ..Env::default() };
        let context =
            Context::new(env.clone(), crate::disk::Dir::new(env.disk, directory.path()), None);
        (directory, context, now)
    }

    fn files(context: &Context) -> usize {
        context.dir.list().unwrap().unwrap().len()
    }

    #[test]
    fn a_request_is_answered_once_and_leaves_nothing() {
        let (_directory, context, _) = setting();
        let posted = Posted::new(&context, b"ping").unwrap();
        assert!(!posted.is_taken().unwrap());
        serve(&context, |request| {
            assert!(!posted.withdraw().unwrap());
            assert_eq!(posted.answer().unwrap(), None);
            request.unwrap().to_ascii_uppercase()
        })
        .unwrap();
        serve(&context, |_| panic!("answered twice")).unwrap();
        assert_eq!(posted.answer().unwrap().unwrap(), b"PING");
        drop(posted);
        assert_eq!(files(&context), 0);
    }

    #[test]
    fn a_request_withdrawn_after_the_writer_saw_it_is_not_carried_out() {
        let (_directory, context, now) = setting();
        let _first = Posted::new(&context, b"first").unwrap();
        now.fetch_add(1, Relaxed);
        let second = Posted::new(&context, b"second").unwrap();
        serve(&context, |request| {
            assert_eq!(request.unwrap(), b"first");
            assert!(second.withdraw().unwrap());
            Vec::new()
        })
        .unwrap();
        assert!(!second.is_taken().unwrap());
    }

    #[test]
    fn a_dead_askers_request_does_not_fire_later_whichever_way_the_clock_went() {
        let (_directory, context, now) = setting();
        for later in [START + 4_000_000, START - 4_000_000] {
            now.store(START, Relaxed);
            std::mem::forget(Posted::new(&context, b"ping").unwrap());
            now.store(later, Relaxed);
            serve(&context, |_| panic!("fired")).unwrap();
            assert_eq!(files(&context), 0);
        }
    }

    #[test]
    fn an_answer_that_nobody_fetches_is_swept_up() {
        let (_directory, context, now) = setting();
        std::mem::forget(Posted::new(&context, b"ping").unwrap());
        serve(&context, Result::unwrap).unwrap();
        assert_eq!(files(&context), 2);
        now.fetch_add(ABANDONED.as_micros() as u64 + 1, Relaxed);
        serve(&context, |_| panic!("answered twice")).unwrap();
        assert_eq!(files(&context), 0);
    }

    #[test]
    fn a_writer_that_dies_at_work_ends_the_wait() {
        let (_directory, context, _) = setting();
        let posted = Posted::new(&context, b"ping").unwrap();
        let writer = context.clone();
        std::thread::spawn(move || serve(&writer, |_| panic!("died"))).join().unwrap_err();
        assert_eq!(posted.answer().unwrap(), Some(Vec::new()));
    }
}
