//! The writes to a filter as a whole, between its creation and its drop: a new name, a fresh start,
//! and a time to go.

use super::create::new_writer;
use super::write::define;
use crate::engine::Engine;
use crate::engine::door::Pace;
use crate::engine::limits::check_name;
use crate::engine::state::journal::Ticket;
use crate::engine::state::slot::Slot;
use crate::error::{Error, Result};
use crate::storage::context::YEAR_9999;
use crate::storage::log::Record;
use crate::storage::pages::FilterDefinition;

pub(crate) const EXPIRY_MICROS_MAX: u64 = YEAR_9999;

impl Engine {
    /// With `overwrite`, a filter that has the new name is dropped in the same step. Its handles
    /// follow the name if both filters hash keys the same way, and end otherwise.
    pub fn rename_filter(&self, from: &str, to: &str, overwrite: bool) -> Result<Ticket> {
        check_name("filter", to)?;
        let taken = || Err(Error::FilterExists(to.into()).into());
        let ((), ticket) = self.submit_claim(Pace::AtOnce, |pass| {
            if from == to {
                self.directory.get(from)?;
                return if overwrite { Ok(()) } else { taken() };
            }
            self.directory.with_names(pass, from, to, |source, target| {
                let filter = source.current()?.id();
                match (target.current_id(), overwrite) {
                    (Some(_), false) => return taken(),
                    (Some(_), true) => self.journal.wakers().add_garbage(target.bytes()),
                    (None, false) => target.check_no_successor()?,
                    (None, true) => {}
                }
                // The record drops whatever has the new name, but not what was built for the old one.
                target.take_successor();
                if let Some(successor) = source.take_successor() {
                    pass.append_definition(&[Record::Drop { filter: successor.id() }]);
                }
                let mut writer = source.take_current().expect("it was there, under this lock");
                define(pass, &mut writer, &[Record::Rename { filter, name: to.into() }]);
                self.directory.replace(target, writer);
                // In this order, so that a lookup finds the filter under one name at least.
                target.republish();
                self.directory.remove(source);
                Ok(())
            })
        })?;
        Ok(ticket)
    }

    /// An empty filter takes over, with the old one's settings, expiry and event time.
    pub fn clear_filter(&self, slot: &Slot) -> Result<Ticket> {
        let ((), ticket) = self.submit(Pace::AtOnce, |pass| {
            let (id, mut guard) = (self.context().new_id()?, slot.lock_to_write(pass)?);
            let old = guard.current()?.head().clone();
            let definition = FilterDefinition { id, lineage: id, ..old.definition() };
            let mut writer = new_writer(self.context(), pass, &definition, true)?;
            let mut records = vec![Record::TakeOver { filter: id }];
            if let Some(micros) = old.now().filter(|_| old.settings().is_on_event_time()) {
                records.push(Record::Time { filter: id, micros });
            }
            if let micros @ Some(_) = old.expiry_micros() {
                records.push(Record::Expiry { filter: id, micros });
            }
            define(pass, &mut writer, &records);
            self.journal.wakers().add_garbage(guard.bytes());
            guard.take_successor();
            guard.set_current(writer);
            Ok(())
        })?;
        Ok(ticket)
    }

    /// A time that has passed drops the filter.
    pub fn set_expiry(&self, slot: &Slot, micros: Option<u64>) -> Result<Ticket> {
        if micros > Some(EXPIRY_MICROS_MAX) {
            return Err(Error::Invalid("an expiry time may be in the year 9999 at most".into()));
        }
        let ((), ticket) = self.submit(Pace::AtOnce, |pass| {
            let mut guard = slot.lock_to_write(pass)?;
            let writer = guard.current()?;
            if micros.is_some_and(|micros| micros <= self.context().now()) {
                self.directory.drop_filter(pass, &mut guard);
            } else if writer.head().expiry_micros() != micros {
                let records = [Record::Expiry { filter: writer.id(), micros }];
                writer.apply_own(&records);
                pass.append(&records);
                guard.republish();
            }
            Ok(())
        })?;
        Ok(ticket)
    }

    /// Logs the drop of a filter that has expired, which frees its memory and pages.
    pub(in crate::engine) fn drop_if_expired(&self, slot: &Slot) -> Result<()> {
        if !slot.last_view().head().has_expired() {
            return Ok(());
        }
        let dropped = self.submit(Pace::AtOnce, |pass| {
            self.directory.drop_if_expired(pass, &mut slot.lock_to_write(pass)?);
            Ok(())
        });
        dropped.map(drop)
    }
}
