//! The writer's lock, and telling a store's directory from any other.

use std::cell::RefCell;
use std::sync::Weak;
use std::time::{Duration, Instant};

use super::writer_status::{NOTICE_BYTES_MAX, Notice, Trouble};
use crate::engine::state::stored_version::RESTORING;
use crate::error::{Error, Result};
use crate::storage::context::{Context, YEAR_9999, system_time};
use crate::storage::disk::{Dir, File};
use crate::storage::log::SegmentId;
use crate::storage::pages::{MANIFESTS, PageFile};
use crate::stray_files::is_litter;

const LOCK: &str = "LOCK";
const RETRY_EVERY: Duration = Duration::from_millis(5);
/// Asking who holds the lock takes it for an instant, which must not turn a writer away.
const WAIT_MIN: Duration = Duration::from_millis(50);

/// Whether the directory holds a store. `false` if it is missing or empty, and an error if it
/// holds something else.
pub(crate) fn holds_store(dir: &Dir) -> Result<bool> {
    let names = dir.list()?.unwrap_or_default();
    let is_data = |name: &String| {
        MANIFESTS.contains(&name.as_str())
            || PageFile::id_in(name).is_some()
            || SegmentId::in_name(name).is_some()
    };
    // What a creation that was cut short leaves, and what other programs do.
    let is_harmless = |name: &String| {
        name == LOCK
            || is_litter(name)
            || Dir::unfinished(name).is_some_and(|name| MANIFESTS.contains(&name))
    };
    if names.iter().any(|name| name == RESTORING) {
        Ok(names.iter().any(|name| MANIFESTS.contains(&name.as_str())))
    } else if names.iter().any(is_data) {
        Ok(true)
    } else if names.iter().all(is_harmless) {
        Ok(false)
    } else {
        Err(Error::NotAStore(dir.path().into()))
    }
}

/// Fails unless the directory holds a store.
pub(crate) fn require_store(dir: &Dir) -> Result<()> {
    if holds_store(dir)? { Ok(()) } else { Err(Error::StoreNotFound(dir.path().into())) }
}

thread_local! {
    /// Gone once nobody wants the outcome of what this thread is doing.
    static WANTED: RefCell<Option<Weak<()>>> = const { RefCell::new(None) };
}

/// Runs `work`, in which a wait for a writer's lock ends once `wanted` is gone. That goes through
/// the thread, since `work` is a user's closure with options of its own.
#[cfg(feature = "tokio")]
pub(crate) fn wait_while_wanted<T>(wanted: Weak<()>, work: impl FnOnce() -> T) -> T {
    struct Reset;

    impl Drop for Reset {
        fn drop(&mut self) {
            WANTED.set(None);
        }
    }

    WANTED.set(Some(wanted));
    let _reset = Reset;
    work()
}

fn is_wanted() -> bool {
    WANTED.with_borrow(|wanted| wanted.as_ref().is_none_or(|wanted| wanted.strong_count() > 0))
}

/// The right to write to a store, until this is dropped.
pub(crate) struct WriterLock {
    file: File,
    holder: String,
}

impl WriterLock {
    pub fn take(context: &Context, wait: Duration) -> Result<Self> {
        let wait = if context.env.threads { wait.max(WAIT_MIN) } else { wait };
        let started = Instant::now();
        let file = loop {
            match context.dir.hold(LOCK)? {
                Some(file) => break file,
                None if started.elapsed() < wait && is_wanted() => std::thread::sleep(RETRY_EVERY),
                None => {
                    let holder = holder(&context.dir).unwrap_or_else(|| "unknown".into());
                    return Err(Error::Locked { path: context.dir.path().into(), holder });
                }
            }
        };
        let program = std::env::current_exe().unwrap_or_default();
        let program = program.file_name().unwrap_or_default().display();
        let since = humantime::format_rfc3339_seconds(system_time(context.now().min(YEAR_9999)));
        let holder = format!("process {}, {program}, since {since}", std::process::id());
        // Only a courtesy, which a full disk must not turn into a failure.
        let _ = file.set_len(0).and_then(|()| file.write_at(holder.as_bytes(), 0));
        Ok(Self { file, holder })
    }

    /// Lets other processes see the writer's trouble.
    pub fn post(&self, trouble: &Trouble) -> Result<()> {
        let text = Notice { holder: self.holder.clone(), trouble: trouble.clone() }.encode();
        self.file.write_at(text.as_bytes(), 0)?;
        self.file.set_len(text.len() as u64)
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        let _ = self.file.set_len(0);
    }
}

/// The live writer, as it described itself.
pub(crate) fn holder(dir: &Dir) -> Option<String> {
    notice(dir).map(|notice| notice.holder)
}

/// All that the live writer says.
pub(crate) fn notice(dir: &Dir) -> Option<Notice> {
    let file = dir.open(LOCK).ok()?.filter(File::is_locked)?;
    Notice::decode(dir, &file.read_all(NOTICE_BYTES_MAX as u64).ok()??)
}
