//! What a store does once a second: expire filters and generations, evict idle layers, free space,
//! and rewrite files that were healed or deleted.

use std::sync::Arc;

use crate::engine::Engine;
use crate::engine::live::LayerView;
use crate::engine::state::slot::Slot;
use crate::error::{Error, Result};

/// Under a memory limit, a layer unused for so many ticks leaves memory; sooner if another needs it.
const EVICT_TICKS: u32 = 30;
const EVICT_TICKS_PRESSED: u32 = 2;
/// Of many filters that expire together, so many are opened in one tick.
const DUE_FILTERS_MAX: usize = 2000;

pub(crate) fn tick(engine: &Engine) -> Result<()> {
    if engine.access().writes() {
        engine.directory().open_due(DUE_FILTERS_MAX);
    }
    let (slots, budget) = (engine.directory().slots(), &engine.context().budget);
    if budget.limit().is_some() {
        let idle_ticks = if budget.take_pressed() { EVICT_TICKS_PRESSED } else { EVICT_TICKS };
        for slot in &slots {
            evict_idle(engine, slot, idle_ticks);
        }
    }
    for slot in slots {
        // The directory has one hold on it, and this another.
        let is_held = Arc::strong_count(&slot) > 2;
        slot.set_idle_ticks(if is_held { 0 } else { slot.idle_ticks().saturating_add(1) });
        if engine.access().writes() {
            engine.drop_if_expired(&slot)?;
            expire(engine, &slot)?;
        }
    }
    if !engine.access().writes() {
        // Evictions must go on during a long refresh.
        if let Some(version) = engine.versions.try_lock() {
            version.shelve();
        }
        return Ok(());
    }
    let mut version = engine.versions.lock();
    version.shelve();
    if let Err(error @ Error::Conflict(_)) = version.check_in_place() {
        return Err(engine.journal.stop(error));
    }
    if version.note_deleted_files(engine.journal.log()?.position())? {
        engine.journal.note_change();
        engine.journal.wakers().want_checkpoint();
    }
    let wakers = engine.journal.wakers();
    let garbage = wakers.garbage_bytes();
    let frees_enough = garbage > 0 && (budget.catalog_is_tight() || version.pays_to_free(garbage));
    if wakers.take_checkpoint_wanted() || frees_enough || version.has_healed_file() {
        version.checkpoint()?;
    }
    Ok(())
}

fn evict_idle(engine: &Engine, slot: &Slot, idle_ticks: u32) {
    for writer in slot.lock().all() {
        if !writer.evict_idle(idle_ticks) {
            engine.journal.wakers().want_checkpoint();
        }
    }
}

fn expire(engine: &Engine, slot: &Slot) -> Result<()> {
    let view = slot.last_view();
    let Some(now) = view.head().now() else { return Ok(()) };
    if view.all_layers().first().map(LayerView::first_expiry).is_none_or(|expiry| expiry > now) {
        return Ok(());
    }
    match engine.expire_generations(slot) {
        Ok(()) | Err(Error::FilterNotFound(_) | Error::Busy(_)) => Ok(()),
        Err(error) => Err(error),
    }
}
