//! Particular kinds of damage, each against the outcome that `docs/recovery.md` promises.

mod clock;
mod closed_store;
mod conversion;
mod decoders;
mod full_disk;
mod imports;
mod jobs;
mod log;
mod lost_store;
mod second_fault;
mod shelf;
mod small;
mod upkeep;

use std::collections::BTreeMap;

use super::rig::{Rig, STORE, keys};
use crate::{RecoverOptions, RecoverReport, Result, Store};

/// For each filter, which of the first so many keys it reports.
fn answers(store: &Store, count: usize) -> Result<BTreeMap<String, Vec<bool>>> {
    let ask = |name: String| {
        store.open_filter(&name)?.contains_many(keys(0..count)).map(|found| (name, found))
    };
    store.filter_names().into_iter().map(ask).collect()
}

impl Rig {
    fn read_only(&self) -> Result<Store> {
        self.options().open_read_only(STORE)
    }

    /// With so little memory that replaying spills.
    fn recover(&self, accept_loss: bool) -> Result<RecoverReport> {
        let how = RecoverOptions::new().accept_loss(accept_loss);
        self.options().memory_limit(32 << 10).recover(STORE, &how)
    }

    fn is_clean(&self) -> bool {
        self.options().verify(STORE).unwrap().is_clean()
    }
}
