//! Moving a window's logged time forward, which drops the generations that have expired.

use crate::engine::Engine;
use crate::engine::door::{Change, Pace};
use crate::engine::live::Writer;
use crate::engine::state::journal::{Pass, Ticket};
use crate::engine::state::slot::Slot;
use crate::error::{Error, Result};
use crate::storage::log::Record;

impl Engine {
    pub fn advance_event_time(&self, slot: &Slot, micros: u64) -> Result<Ticket> {
        Ok(self.change_one(slot, &Advance::To(micros))?.1)
    }

    pub(in crate::engine) fn expire_generations(&self, slot: &Slot) -> Result<()> {
        self.change_one(slot, &Advance::ToNow).map(drop)
    }
}

enum Advance {
    To(u64),
    /// By the filter's own clock. That is read under its lock, since a filter on another clock may
    /// take the slot at any other moment.
    ToNow,
}

/// The time, if there is one, and whether it is event time.
type Reading = (Option<u64>, bool);

impl Change for Advance {
    const PACE: Pace = Pace::AtOnce;
    type Plan<'a> = Reading;
    type Done = Reading;

    fn prepare(&self, _pass: &Pass, writer: &mut Writer) -> Result<Reading> {
        let (filter, event_time) = (writer.head(), writer.head().settings().is_on_event_time());
        match *self {
            Self::ToNow => Ok((filter.now(), event_time)),
            Self::To(micros) if event_time => Ok((Some(micros), true)),
            Self::To(_) => Err(Error::Unsupported(format!(
                "filter {:?} does not run on event time; create it with a window and event time",
                filter.name()
            ))),
        }
    }

    fn apply(&self, _pass: &Pass, reading: Reading) -> Reading {
        reading
    }

    /// A successor on another clock keeps its own time.
    fn notes(&self, &(micros, event_time): &Reading, writer: &Writer) -> Vec<Record<'static>> {
        let window =
            writer.head().settings().window.filter(|window| window.event_time == event_time);
        window
            .and(micros)
            .map(|micros| Record::Time { filter: writer.id(), micros })
            .into_iter()
            .collect()
    }
}
