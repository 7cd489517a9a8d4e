//! Repacking a table on a second core, while a batch waits for its sync.

use std::thread;

use crate::engine::Engine;
use crate::engine::door::Pace;
use crate::engine::state::journal::Ticket;
use crate::engine::state::slot::{Slot, SlotGuard};
use crate::error::Result;

/// Fewer would take no longer than it takes to start a thread.
const REPACKS_MIN: usize = 3;

impl Engine {
    /// Like [`Engine::acknowledge`], for a batch that went into this slot.
    pub fn acknowledge_batch(&self, slot: &Slot, ticket: Ticket) -> Result<()> {
        let due = |mut guard: SlotGuard| guard.all().next().map(|it| it.repacks_due());
        if !self.journal.waits_for_syncs() || slot.try_lock().and_then(due) < Some(REPACKS_MIN) {
            return self.acknowledge(ticket);
        }
        // A region at a time, so that other writers have their turns. Whatever stops this also
        // stops the next write, which reports it.
        let repack = || {
            while let Ok((true, _)) = self.submit(Pace::AtOnce, |pass| {
                let had_work = slot.lock_to_write(pass)?.current()?.repack_ahead();
                self.journal.note_change();
                Ok(had_work)
            }) {}
        };
        if !self.context().env.threads {
            repack();
            return self.acknowledge(ticket);
        }
        thread::scope(|scope| {
            // With no thread to be had, the inserts repack as they need to.
            drop(
                thread::Builder::new().name("everbloom-repack".into()).spawn_scoped(scope, repack),
            );
            self.acknowledge(ticket)
        })
    }
}
