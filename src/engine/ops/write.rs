//! The path of every write: share the barrier, take the filter's lock, change memory, queue the
//! frames, let go, and only then wait for the sync.

use crate::engine::life::open::Engine;
use crate::engine::live::{Applied, FilterHead, Insertion, Writer};
use crate::engine::state::journal::{Pass, Ticket};
use crate::engine::state::slot::{Slot, SlotGuard};
use crate::engine::state::successor::Successor;
use crate::error::{Error, Result};
use crate::filter::Digest;
use crate::storage::log::Record;
use crate::storage::pages::{CURSOR_BYTES_MAX, Cursors, NAME_BYTES_MAX};

/// One batch is one frame, which must fit a segment and be read whole.
pub(crate) const BATCH_KEYS_MAX: usize = 1 << 24;
const CURSORS_MAX: usize = 10_000;

/// A batch, hashed.
#[derive(Debug, Default)]
pub(crate) struct Write {
    pub digests: Vec<Digest>,
    pub cursors: Cursors,
    /// If the batch overfills a fixed filter, take the digests that fit instead of none.
    pub partial: bool,
}

/// Shares the barrier, once checkpoints are not too far behind.
#[inline]
pub(in crate::engine) fn admit(engine: &Engine) -> Result<Pass<'_>> {
    let pass = engine.journal().enter()?;
    if !pass.is_behind() {
        return Ok(pass);
    }
    drop(pass);
    engine.versions().catch_up_with_writers()?;
    engine.journal().enter()
}

/// The filter's lock, on a store that takes writes. A write is applied and queued under it, so each
/// filter's records are in the log in the order that they took effect.
#[inline]
pub(in crate::engine) fn lock<'a>(
    engine: &Engine,
    _pass: &'a Pass,
    slot: &'a Slot,
) -> Result<SlotGuard<'a>> {
    let guard = slot.lock();
    // Whoever had the lock before may have panicked, and left bits that are in no frame.
    engine.journal().check_writable()?;
    Ok(guard)
}

/// Inserts one digest, and returns when that may be acknowledged.
#[inline]
pub(crate) fn insert_one(engine: &Engine, slot: &Slot, digest: Digest) -> Result<bool> {
    slot.prefetch(digest);
    let (new, ticket) = {
        let pass = admit(engine)?;
        let mut guard = lock(engine, &pass, slot)?;
        let log = |record| pass.append(&[record]);
        let digests = [digest];
        let new = if let (writer, None) = guard.both()?
            && let Some(new) = Insertion::one(writer, &digests, log)
        {
            new
        } else {
            insert_one_slowly(&pass, &mut guard, digest)?
        };
        (new, pass.ticket_to_sync())
    };
    if let Some(ticket) = ticket {
        engine.journal().sync(ticket)?;
    }
    Ok(new)
}

/// Like [`insert_one`], but `None`, with nothing changed, if it might have to wait.
#[inline]
pub(crate) fn try_insert_one(engine: &Engine, slot: &Slot, digest: Digest) -> Result<Option<bool>> {
    slot.prefetch(digest);
    let Some(pass) = engine.journal().try_enter() else { return Ok(None) };
    let Some(mut guard) = slot.try_lock() else { return Ok(None) };
    engine.journal().check_writable()?;
    if pass.is_behind() || pass.ticket_to_sync().is_some() {
        return Ok(None);
    }
    let digests = [digest];
    let (writer, None) = guard.both()? else { return Ok(None) };
    Ok(Insertion::one(writer, &digests, |record| pass.append(&[record])))
}

#[inline(never)]
fn insert_one_slowly(pass: &Pass, guard: &mut SlotGuard, digest: Digest) -> Result<bool> {
    Ok(insert_locked(pass, guard, &Write { digests: vec![digest], ..Write::default() })?[0])
}

/// Inserts a batch, and tells for each digest that was taken whether it was new.
pub(crate) fn insert(engine: &Engine, slot: &Slot, write: &Write) -> Result<(Vec<bool>, Ticket)> {
    let pass = admit(engine)?;
    let mut guard = lock(engine, &pass, slot)?;
    Ok((insert_locked(&pass, &mut guard, write)?, pass.ticket()))
}

fn insert_locked(pass: &Pass, guard: &mut SlotGuard, write: &Write) -> Result<Vec<bool>> {
    let (writer, mut successor) = guard.both()?;
    write.check(writer.head())?;
    if let Some(successor) = &mut successor {
        successor.mirror(writer)?;
    }
    let applied = apply(pass, writer, &write.digests, write.partial)?;
    let taken = &write.digests[..applied.taken()];

    // From here on nothing may fail, since the filter's memory is ahead of the log.
    let writers = 1 + usize::from(successor.is_some());
    let copied =
        successor.map(|next| copy_to_successor(pass, writer, next, taken)).unwrap_or_default();
    let mut cursors = Vec::new();
    if !write.cursors.is_empty() {
        // Whoever sees a cursor then finds the keys that came with it.
        guard.show_changes();
        for writer in guard.all().take(writers) {
            cursors.extend(set_cursors(writer, write));
        }
    }
    #[cfg(test)]
    crate::engine::tests::panic_if_asked();
    let records: Vec<_> =
        applied.digest_records().chain(copied.digest_records()).chain(cursors).collect();
    if !records.is_empty() {
        pass.append(&records);
    }
    drop(records);
    Ok(applied.into_answers())
}

/// Gives the successor what `current` has just taken. If it cannot take that, it never takes over.
pub(in crate::engine) fn copy_to_successor(
    pass: &Pass,
    current: &Writer,
    successor: &mut Successor,
    digests: &[Digest],
) -> Applied {
    let Ok(Some(next)) = successor.mirror(current) else { return Applied::default() };
    apply(pass, next, digests, false).unwrap_or_else(|error| {
        successor.spoil(error);
        Applied::default()
    })
}

/// Inserts into one filter's memory, and logs the layers that this adds, but not the digests.
pub(in crate::engine) fn apply(
    pass: &Pass,
    writer: &mut Writer,
    digests: &[Digest],
    partial: bool,
) -> Result<Applied> {
    Ok(carry_out(pass, prepare(pass, writer, digests, partial)?))
}

/// The part of [`apply`] that may fail. It changes no answer. `None` if there is nothing to insert.
pub(in crate::engine) fn prepare<'w, 'd>(
    pass: &Pass,
    writer: &'w mut Writer,
    digests: &'d [Digest],
    partial: bool,
) -> Result<Option<Insertion<'w, 'd>>> {
    if digests.is_empty() {
        return Ok(None);
    }
    let opening = writer.opening_records()?;
    define(pass, writer, &opening);
    Insertion::prepare(writer, digests, partial).map(Some)
}

pub(in crate::engine) fn carry_out(pass: &Pass, prepared: Option<Insertion>) -> Applied {
    let applied = prepared.map(Insertion::apply).unwrap_or_default();
    let layers = applied.layer_records();
    if !layers.is_empty() {
        pass.append_definition(&layers);
    }
    applied
}

/// Applies and logs records that later ones depend on.
pub(in crate::engine) fn define(pass: &Pass, writer: &mut Writer, records: &[Record]) {
    if !records.is_empty() {
        writer.apply_own(records);
        pass.append_definition(records);
    }
}

fn set_cursors(writer: &mut Writer, write: &Write) -> Vec<Record<'static>> {
    let filter = writer.id();
    let cursors = write.cursors.clone().into_iter();
    let records: Vec<_> =
        cursors.map(|(name, value)| Record::Cursor { filter, name, value }).collect();
    writer.apply_own(&records);
    records
}

pub(in crate::engine) fn check_name(what: &str, name: &str) -> Result<()> {
    if (1..=NAME_BYTES_MAX).contains(&name.len()) {
        return Ok(());
    }
    let len = name.len();
    Err(Error::Invalid(format!(
        "a {what}'s name must be 1 to {NAME_BYTES_MAX} bytes, but is {len}"
    )))
}

pub(in crate::engine) fn check_batch(keys: usize) -> Result<()> {
    if keys <= BATCH_KEYS_MAX {
        return Ok(());
    }
    Err(Error::Invalid(format!("a batch may hold at most {BATCH_KEYS_MAX} keys; split it")))
}

impl Write {
    fn check(&self, filter: &FilterHead) -> Result<()> {
        check_batch(self.digests.len())?;
        check_cursors("filter", &self.cursors, |more| filter.cursor_count_with(more))
    }
}

/// `count_with` tells how many cursors the owner would have with these among them.
pub(in crate::engine) fn check_cursors(
    owner: &str,
    cursors: &Cursors,
    count_with: impl FnOnce(&Cursors) -> usize,
) -> Result<()> {
    for (name, value) in cursors {
        check_name("cursor", name)?;
        if value.len() > CURSOR_BYTES_MAX {
            return Err(Error::Invalid(format!(
                "cursor {name:?} may hold at most {CURSOR_BYTES_MAX} bytes, but is given {}",
                value.len()
            )));
        }
    }
    if !cursors.is_empty() && count_with(cursors) > CURSORS_MAX {
        return Err(Error::Invalid(format!("a {owner} may have at most {CURSORS_MAX} cursors")));
    }
    Ok(())
}
