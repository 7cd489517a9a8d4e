//! Repacking a table while a batch's sync is under way on another thread.

use crate::engine::Engine;
use crate::engine::door::Pace;
use crate::engine::state::journal::Ticket;
use crate::engine::state::slot::{Slot, SlotGuard};
use crate::error::Result;

/// Fewer would take no longer than it takes to wake a thread.
const REPACKS_MIN: usize = 3;

impl Engine {
    /// Like [`Engine::acknowledge`], for a batch that went into this slot.
    pub fn acknowledge_batch(&self, slot: &Slot, ticket: Ticket) -> Result<()> {
        let due = |mut guard: SlotGuard| guard.all().next().map(|it| it.repacks_due());
        if self.journal.waits_for_syncs() && slot.try_lock().and_then(due) >= Some(REPACKS_MIN) {
            // This thread does the repacks, since its cache has the pages.
            self.journal.wakers().want_flush();
            // A region at a time, so that other writers have their turns. Whatever stops this also
            // stops the next write, which reports it.
            while let Ok((true, _)) = self.submit(Pace::AtOnce, |pass| {
                let had_work = slot.lock_to_write(pass)?.current()?.repack_ahead();
                self.journal.note_change();
                Ok(had_work)
            }) {}
        }
        self.acknowledge(ticket)
    }
}
