//! The writes to a filter as a whole, between its creation and its drop: a new name, a fresh start,
//! and a time to go.

use super::create::new_writer;
use super::write::{check_name, define, lock};
use crate::engine::life::open::Engine;
use crate::engine::state::journal::Ticket;
use crate::engine::state::slot::Slot;
use crate::error::{Error, Result};
use crate::storage::context::YEAR_9999;
use crate::storage::log::Record;
use crate::storage::pages::FilterDefinition;

pub(crate) const EXPIRY_MICROS_MAX: u64 = YEAR_9999;

/// With `overwrite`, a filter that has the new name is dropped in the same step.
pub(crate) fn rename_filter(
    engine: &Engine,
    from: &str,
    to: &str,
    overwrite: bool,
) -> Result<Ticket> {
    check_name("filter", to)?;
    let (pass, directory) = (engine.journal().enter()?, engine.directory());
    if from == to {
        directory.get(from)?;
        return if overwrite { Ok(pass.ticket()) } else { Err(Error::FilterExists(to.into())) };
    }
    directory.with_names(&pass, from, to, |source, target| {
        let filter = source.current()?.id();
        if !overwrite {
            if target.current_id().is_some() {
                return Err(Error::FilterExists(to.into()));
            }
            target.check_no_successor()?;
        }
        if target.current_id().is_some() {
            engine.journal().wakers().want_checkpoint();
        }
        // The record drops whatever has the new name, but not what was built for the old one.
        target.take_successor();
        if let Some(successor) = source.take_successor() {
            pass.append_definition(&[Record::Drop { filter: successor.id() }]);
        }
        let mut writer = source.take_current().expect("it was there, under this lock");
        define(&pass, &mut writer, &[Record::Rename { filter, name: to.into() }]);
        directory.replace(target, writer);
        // In this order, so that a lookup finds the filter under one name at least.
        target.republish();
        directory.remove(source);
        Ok(pass.ticket())
    })
}

/// An empty filter takes over, with the old one's settings, expiry and event time.
pub(crate) fn clear_filter(engine: &Engine, slot: &Slot) -> Result<Ticket> {
    let (pass, id) = (engine.journal().enter()?, engine.context().new_id()?);
    let mut guard = lock(engine, &pass, slot)?;
    let old = guard.current()?.head().clone();
    let definition = FilterDefinition { id, lineage: id, ..old.definition() };
    let mut writer = new_writer(engine.context(), &pass, &definition, true)?;
    let mut records = vec![Record::TakeOver { filter: id }];
    if let Some(micros) = old.now().filter(|_| old.settings().is_on_event_time()) {
        records.push(Record::Time { filter: id, micros });
    }
    if let micros @ Some(_) = old.expiry_micros() {
        records.push(Record::Expiry { filter: id, micros });
    }
    define(&pass, &mut writer, &records);
    guard.take_successor();
    guard.set_current(writer);
    engine.journal().wakers().want_checkpoint();
    Ok(pass.ticket())
}

/// A time that has passed drops the filter.
pub(crate) fn set_expiry(engine: &Engine, slot: &Slot, micros: Option<u64>) -> Result<Ticket> {
    if micros > Some(EXPIRY_MICROS_MAX) {
        return Err(Error::Invalid("an expiry time may be in the year 9999 at most".into()));
    }
    let pass = engine.journal().enter()?;
    let mut guard = lock(engine, &pass, slot)?;
    let writer = guard.current()?;
    if micros.is_some_and(|micros| micros <= engine.context().now()) {
        engine.directory().drop_filter(&pass, &mut guard);
    } else if writer.head().expiry_micros() != micros {
        let records = [Record::Expiry { filter: writer.id(), micros }];
        writer.apply_own(&records);
        pass.append(&records);
        guard.republish();
    }
    Ok(pass.ticket())
}

/// Logs the drop of a filter that has expired, which frees its memory and pages.
pub(in crate::engine) fn drop_if_expired(engine: &Engine, slot: &Slot) -> Result<()> {
    if slot.last_view().head().has_expired() {
        let pass = engine.journal().enter()?;
        engine.directory().drop_if_expired(&pass, &mut lock(engine, &pass, slot)?);
    }
    Ok(())
}
