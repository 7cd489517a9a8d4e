//! A table so small that the manifest lists its entries, and it has no page on disk.
//!
//! They are stored as its crowd, which lookups and rewrites already read beside the pages. Either
//! all of a table is listed or none, and one that has had pages keeps them.

use super::{Changes, TableLayer};
use crate::filter::table::{Contents, Crowd, Region};

impl TableLayer {
    /// All its entries, if it should be stored as no more than those.
    pub(super) fn list(&self) -> Option<Crowd> {
        if self.stored.has_pages() {
            return None;
        }
        let has_changes = match &self.changes {
            Changes::Resident { memory, .. } => !memory.writer.is_all_stored(),
            Changes::Buffered { frozen, open } => open.is_some() || !frozen.is_empty(),
        };
        if !has_changes {
            return Some(self.stored.crowd.clone());
        }
        // The catalog is always in memory, where pages need not be. So few take no more than a page map.
        let most = if self.account.budget().catalog_is_tight() { 2 } else { Crowd::LISTED_MAX };
        if self.view.count() > most as u64 {
            return None;
        }
        let (mut reader, mut contents) = (self.shown.reader(), Contents::default());
        for region in Region::all(reader.depth()) {
            reader.add_to(&mut contents, region).expect("there is no page to read");
        }
        contents.drop_before(self.generations[0].number);
        let fits = contents.entries().len() <= most && contents.lost_share() == 0.0;
        fits.then(|| contents.entries().iter().copied().collect())
    }
}
