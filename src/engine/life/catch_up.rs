//! A quicker refresh, for a reader that knows that only the log has grown.

use crate::engine::Engine;
use crate::error::Result;
use crate::storage::log::{Event, Record, Scanner};
use crate::storage::pages::LogStart;

/// Like [`Engine::refresh`], for a read-only store that has replayed its log up to `from`.
pub(crate) fn catch_up(engine: &Engine, from: LogStart) -> Result<()> {
    if replay_additions(engine, from)? { Ok(()) } else { engine.refresh() }
}

/// Applies frames to the filters in view, as long as that takes no key away. Tells whether it
/// reached the log's end.
fn replay_additions(engine: &Engine, from: LogStart) -> Result<bool> {
    let (version, budget) = (engine.versions.lock(), &engine.context().budget);
    engine.journal.check_open()?;
    let slots = engine.directory().slots().into_iter();
    let mut by_id: foldhash::HashMap<_, _> =
        slots.map(|slot| (slot.last_view().head().id(), slot)).collect();
    let mut scanner = Scanner::open(engine.context(), Some(from))?;
    while let Some(event) = scanner.next()? {
        let Event::Frame { records, .. } = event else { return Ok(false) };
        let is_full = budget.limit().is_some() && budget.buffered() > budget.buffered_max();
        if is_full || !records.iter().all(only_adds) {
            return Ok(false);
        }
        for record in &records {
            if let Record::StoreCursor { name, value } = record {
                engine.cursors().replay(name, value);
            }
            let Some(id) = record.filter() else { continue };
            if !by_id.contains_key(&id)
                && let Some(stored) = version.manifest().filters.get(id)
                && let Some(slot) = engine.directory().find(stored.name())
                && slot.last_view().head().id() == id
            {
                by_id.insert(id, slot);
            }
            let Some(slot) = by_id.get(&id) else { continue };
            let mut guard = slot.lock();
            // A refresh that failed may have taken the writer.
            let Ok(writer) = guard.current() else { return Ok(false) };
            writer.apply(record)?;
            if let Record::Expiry { .. } = record {
                guard.republish();
            }
        }
    }
    let replayed = scanner.finish();
    Ok(replayed.harmless.is_empty() && replayed.torn_tail.is_none())
}

fn only_adds(record: &Record) -> bool {
    use Record as R;
    match record {
        R::Insert { .. } | R::Probes { .. } | R::Enter { .. } | R::Keep { .. } => true,
        R::AddLayer { .. } | R::AddGeneration { .. } | R::Time { .. } | R::Expiry { .. } => true,
        R::Cursor { .. } | R::StoreCursor { .. } | R::Job { .. } => true,
        R::NextSegment { .. } | R::Padding(_) => true,
        R::Create { .. } | R::Stage { .. } | R::TakeOver { .. } | R::Rename { .. } => false,
        R::Drop { .. } | R::Remove { .. } | R::RemoveUntil { .. } => false,
    }
}
