//! One commit over several filters and the store's cursors.

use std::sync::Arc;

use super::write::Write;
use crate::engine::Engine;
use crate::engine::limits::check_batch;
use crate::engine::state::journal::Ticket;
use crate::engine::state::slot::Slot;
use crate::error::{Error, Result};
use crate::storage::pages::Cursors;

impl Engine {
    /// Tells for each part, and each of its keys or documents, whether that was new. Parts may share a filter.
    pub fn commit(
        &self,
        parts: &[(Arc<Slot>, Write)],
        cursors: &Cursors,
    ) -> Result<(Vec<Vec<bool>>, Ticket)> {
        parts.iter().try_for_each(|(_, part)| part.check_size())?;
        check_batch(parts.iter().map(|(_, part)| part.digests.len()).sum())?;
        if let Some((slot, _)) = parts.iter().find(|(slot, _)| !slot.is_in(&self.journal)) {
            return Err(Error::Invalid(format!(
                "filter {:?} belongs to another store, or another opening of this one",
                slot.name()
            )));
        }
        let mut order: Vec<usize> = (0..parts.len()).collect();
        order.sort_by_cached_key(|&part| parts[part].0.rank() as u64);
        let by_filter = || order.chunk_by(|&a, &b| Arc::ptr_eq(&parts[a].0, &parts[b].0));
        let joined = |same: &[usize]| {
            same.iter().flat_map(|&part| &parts[part].1.digests).copied().collect()
        };
        let writes: Vec<_> =
            by_filter().map(|same| Write { digests: joined(same), ..Write::default() }).collect();
        let changes: Vec<_> = by_filter().map(|same| &*parts[same[0]].0).zip(&writes).collect();

        let (applied, ticket) = self.change(&changes, cursors)?;
        let mut answers = vec![Vec::new(); parts.len()];
        for (same, applied) in by_filter().zip(applied) {
            let mut new = applied.into_answers().into_iter();
            for &part in same {
                let write = &parts[part].1;
                answers[part] = write.answers(new.by_ref().take(write.digests.len()).collect());
            }
        }
        Ok((answers, ticket))
    }
}
