//! Putting a small filter's rebuilt form in its place, with one frame and no checkpoint.

use super::write::define;
use crate::engine::Engine;
use crate::engine::door::Pace;
use crate::engine::live::Writer;
use crate::engine::state::slot::Slot;
use crate::error::Result;
use crate::storage::log::Record;
use crate::storage::pages::{Files, FilterEntry};

impl Engine {
    /// `make` runs under the filter's lock, so there is no write to catch up with. Tells whether
    /// the filter was replaced, which it is not if `make` gives none or one too large for the log.
    pub fn remake_filter(
        &self,
        slot: &Slot,
        make: impl Fn(&mut Writer) -> Result<Option<(FilterEntry, Files)>>,
    ) -> Result<bool> {
        let context = self.context();
        let (is_done, ticket) = self.submit_claim(Pace::AfterCheckpoints, |pass| {
            let mut guard = slot.lock_to_write(pass)?;
            guard.check_no_successor()?;
            let old = guard.current()?;
            // Their pages stay on disk, where only a manifest can point.
            if old.head().jobs().any() {
                return Ok(false);
            }
            let Some((mut entry, files)) = make(old)? else { return Ok(false) };
            let filter = context.new_id()?;
            (entry.definition.id, entry.staged) = (filter, true);
            (entry.cursors, entry.expiry_micros) =
                (old.head().cursors(), old.head().expiry_micros());
            let Some(whole) = Record::stage(&entry, &files) else { return Ok(false) };
            let mut writer = Writer::open(context, entry, &files);
            define(pass, &mut writer, &[whole, Record::TakeOver { filter }]);
            self.journal.wakers().add_garbage(guard.bytes());
            self.directory.replace(&mut guard, writer);
            Ok(true)
        })?;
        self.bound_queue(ticket).map(|()| is_done)
    }
}
