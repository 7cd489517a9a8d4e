//! One commit over several filters and the store's cursors. Every filter is prepared before any is
//! changed, and one frame holds it all.

use std::sync::Arc;

use super::write::{admit, carry_out, check_batch, copy_to_successor, lock, prepare};
use crate::engine::life::open::Engine;
use crate::engine::live::Applied;
use crate::engine::state::journal::Ticket;
use crate::engine::state::slot::{Slot, SlotGuard};
use crate::error::{Error, Result};
use crate::filter::Digest;
use crate::storage::log::Record;
use crate::storage::pages::Cursors;

/// Tells for each part, and each of its digests, whether that was new. Parts may share a filter.
pub(crate) fn commit(
    engine: &Engine,
    parts: &[(Arc<Slot>, Vec<Digest>)],
    cursors: &Cursors,
) -> Result<(Vec<Vec<bool>>, Ticket)> {
    check_batch(parts.iter().map(|(_, digests)| digests.len()).sum())?;
    if let Some((slot, _)) = parts.iter().find(|(slot, _)| !slot.is_in(engine.journal())) {
        return Err(Error::Invalid(format!(
            "filter {:?} belongs to another store, or another opening of this one",
            slot.name()
        )));
    }
    let mut order: Vec<usize> = (0..parts.len()).collect();
    order.sort_by_key(|&part| parts[part].0.rank());
    let by_filter = || order.chunk_by(|&a, &b| Arc::ptr_eq(&parts[a].0, &parts[b].0));
    let joined = |same: &[usize]| same.iter().flat_map(|&part| &parts[part].1).copied().collect();
    let writes: Vec<(&Slot, Vec<Digest>)> =
        by_filter().map(|same| (&*parts[same[0]].0, joined(same))).collect();

    let (applied, ticket) = commit_in_order(engine, &writes, cursors)?;
    let mut answers = vec![Vec::new(); parts.len()];
    for (same, applied) in by_filter().zip(applied) {
        let mut new = applied.into_answers().into_iter();
        for &part in same {
            answers[part] = new.by_ref().take(parts[part].1.len()).collect();
        }
    }
    Ok((answers, ticket))
}

/// The slots differ, and are sorted by rank.
fn commit_in_order(
    engine: &Engine,
    writes: &[(&Slot, Vec<Digest>)],
    cursors: &Cursors,
) -> Result<(Vec<Applied>, Ticket)> {
    let pass = admit(engine)?;
    let mut guards: Vec<SlotGuard> =
        writes.iter().map(|(slot, _)| lock(engine, &pass, slot)).collect::<Result<_>>()?;
    let mut filters: Vec<_> = guards.iter_mut().map(SlotGuard::both).collect::<Result<_>>()?;
    let mut prepared = Vec::new();
    for ((writer, successor), (_, digests)) in filters.iter_mut().zip(writes) {
        if let Some(successor) = successor {
            successor.mirror(writer)?;
        }
        prepared.push(prepare(&pass, writer, digests, false)?);
    }
    let change =
        if cursors.is_empty() { None } else { Some(engine.cursors().begin(&pass, cursors)?) };

    // From here on nothing may fail, since the filters' memory is ahead of the log.
    let applied: Vec<_> = prepared.into_iter().map(|prepared| carry_out(&pass, prepared)).collect();
    let mut copied = Vec::new();
    for ((writer, successor), (_, digests)) in filters.into_iter().zip(writes) {
        if let Some(successor) = successor {
            copied.push(copy_to_successor(&pass, writer, successor, digests));
        }
    }
    let mut records: Vec<_> =
        applied.iter().chain(&copied).flat_map(Applied::digest_records).collect();
    records.extend(
        cursors.clone().into_iter().map(|(name, value)| Record::StoreCursor { name, value }),
    );
    if !records.is_empty() {
        pass.append(&records);
    }
    // Whoever sees a cursor then finds the keys that came with it.
    drop((records, guards));
    if let Some(change) = change {
        change.show();
    }
    Ok((applied, pass.ticket()))
}
