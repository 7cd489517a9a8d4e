//! Removing keys, from a filter that keeps digests or from a window.

use super::write::{admit, check_batch, lock};
use crate::engine::life::open::Engine;
use crate::engine::live::Writer;
use crate::engine::state::journal::{Pass, Ticket};
use crate::engine::state::slot::Slot;
use crate::engine::state::successor::Successor;
use crate::error::{Error, Result};
use crate::filter::Digest;
use crate::storage::log::Record;

/// A remover makes a checkpoint once its tombstones take more memory than this, and more than that
/// checkpoint has pages to write.
const UNSAVED_TOMBSTONE_BYTES: u64 = 8 << 20;

/// Tells for each digest whether the filter reported it until now.
pub(crate) fn remove(
    engine: &Engine,
    slot: &Slot,
    digests: &[Digest],
) -> Result<(Vec<bool>, Ticket)> {
    check_batch(digests.len())?;
    let unsaved = slot.view()?.head().tombstones().unsaved_bytes();
    if unsaved > UNSAVED_TOMBSTONE_BYTES.max(engine.context().budget.dirty()) {
        engine.versions().checkpoint()?;
    }
    let pass = admit(engine)?;
    let mut guard = lock(engine, &pass, slot)?;
    let ((writer, mut successor), name) = (guard.both()?, slot.name());
    if writer.head().settings().window.is_some() {
        return Ok((remove_from_window(engine, &pass, writer, successor, digests)?, pass.ticket()));
    }
    if let Some(source) = writer.head().settings().imported_from() {
        return Err(Error::Unsupported(format!(
            "filter {name:?} was imported from {source} and has no digests, so keys cannot be \
             removed from it; replace it with one built from the keys that should stay"
        )));
    }
    if !writer.head().settings().keep_digests {
        return Err(Error::Unsupported(format!(
            "filter {name:?} keeps no digests, so keys cannot be removed from it; create it with \
             kept digests or a window, or replace it with one built from the keys that should stay"
        )));
    }
    if let Some(successor) = &mut successor {
        successor.mirror(writer)?;
    }
    let (found, present) = writer.remove(digests)?;
    if present.is_empty() {
        return Ok((found, pass.ticket()));
    }
    let mut copied = Vec::new();
    let mut records = vec![Record::Remove { filter: writer.id(), digests: &present }];
    records.extend(successor.and_then(|successor| successor.copy_removal(&present, &mut copied)));
    pass.append(&records);
    Ok((found, pass.ticket()))
}

fn remove_from_window(
    engine: &Engine,
    pass: &Pass,
    writer: &mut Writer,
    mut successor: Option<&mut Successor>,
    digests: &[Digest],
) -> Result<Vec<bool>> {
    if let Some(successor) = &mut successor {
        successor.mirror(writer)?;
    }
    let mut found = writer.contains_many(digests)?;
    let present = digests.iter().zip(&found).filter(|&(_, &found)| found);
    let present: Vec<Digest> = present.map(|(&digest, _)| digest).collect();
    if present.is_empty() {
        return Ok(found);
    }
    writer.head().removals().check_room(
        engine.context(),
        &writer.head().name(),
        present.len() as u64,
    )?;
    let (first, record) = writer.remove_from_window(&present).expect("a layer reported them");
    for (found, first) in found.iter_mut().filter(|found| **found).zip(first) {
        *found = first;
    }
    let (mut copied, mut records) = (Vec::new(), vec![record]);
    records.extend(successor.and_then(|successor| successor.copy_removal(&present, &mut copied)));
    pass.append(&records);
    Ok(found)
}
