//! The one loop over a log, for opening, catching up, salvaging and backing up.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::{Event, Record, Scanner};
use crate::error::{Damage, Result};
use crate::storage::context::Context;
use crate::storage::pages::LogStart;

/// The most harmless places that are listed.
const PLACES_MAX: usize = 1000;

/// What the caller of [`replay`] must decide about.
pub(crate) enum Step<'a> {
    /// A good frame, and the place just after it.
    Frame(&'a [Record<'a>], LogStart),
    /// Frames that had been synced are gone.
    Gap(Damage),
}

#[derive(Debug, Default)]
pub(crate) struct Replayed {
    /// The size of the good frames.
    pub bytes: u64,
    /// Damage that cost no record.
    pub harmless: Vec<Damage>,
    pub torn_tail: Option<Damage>,
    /// The caller broke off before the log's end.
    pub broke_off: bool,
}

pub(crate) fn replay(
    context: &Arc<Context>,
    start: Option<LogStart>,
    mut step: impl FnMut(Step) -> Result<ControlFlow<()>>,
) -> Result<Replayed> {
    let mut replayed = Replayed::default();
    let Some(mut at) = start else { return Ok(replayed) };
    let mut scanner = Scanner::open(context, at)?;
    while !replayed.broke_off
        && let Some(event) = scanner.next()?
    {
        match event {
            Event::Frame { records, end } => {
                replayed.bytes += end.bytes_after(at);
                at = end;
                replayed.broke_off = step(Step::Frame(&records, end))?.is_break();
            }
            Event::Gap(damage) => replayed.broke_off = step(Step::Gap(damage))?.is_break(),
            Event::Harmless(_) if replayed.harmless.len() == PLACES_MAX => {}
            Event::Harmless(damage) => replayed.harmless.push(damage),
            Event::TornTail(damage) => replayed.torn_tail = Some(damage),
        }
    }
    Ok(replayed)
}
