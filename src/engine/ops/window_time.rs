//! Moving a window's time.

use super::write::lock;
use crate::engine::life::open::Engine;
use crate::engine::live::{FilterHead, Writer};
use crate::engine::state::journal::Ticket;
use crate::engine::state::slot::Slot;
use crate::error::{Error, Result};
use crate::storage::log::Record;

pub(crate) fn advance_event_time(engine: &Engine, slot: &Slot, micros: u64) -> Result<Ticket> {
    log_time(engine, slot, |filter| {
        if filter.settings().is_on_event_time() {
            return Ok(Some(micros));
        }
        Err(Error::Unsupported(format!(
            "filter {:?} does not run on event time; create it with a window and event time",
            filter.name()
        )))
    })
}

/// Moves a window's logged time forward, which drops the generations that have expired. `time` sees
/// the filter under its lock, since one on another clock may take the slot at any other moment.
pub(in crate::engine) fn log_time(
    engine: &Engine,
    slot: &Slot,
    time: impl FnOnce(&FilterHead) -> Result<Option<u64>>,
) -> Result<Ticket> {
    let pass = engine.journal().enter()?;
    let mut guard = lock(engine, &pass, slot)?;
    let (writer, successor) = guard.both()?;
    let Some(micros) = time(writer.head())? else { return Ok(pass.ticket()) };
    let clock = |writer: &Writer| writer.head().settings().window.map(|window| window.event_time);
    let mirror = successor.map_or(Ok(None), |successor| successor.mirror(writer))?;
    let mirror = mirror.filter(|next| clock(next) == clock(writer));
    let mut records = Vec::new();
    for writer in [writer].into_iter().chain(mirror) {
        let (layers, record) =
            (writer.layer_count(), [Record::Time { filter: writer.id(), micros }]);
        writer.apply_own(&record);
        records.extend(record);
        if writer.layer_count() < layers {
            engine.journal().wakers().want_checkpoint();
        }
    }
    pass.append(&records);
    Ok(pass.ticket())
}
