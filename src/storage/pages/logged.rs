//! A page file so small that the log holds it, and memory does until the next checkpoint.
//!
//! A filter that is imported or rebuilt as such files needs no sync and no manifest of its own. No
//! manifest ever names one, since every page map that is saved moves its pages out of them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::file::GROUP_BLOCKS;
use super::{FileEntry, FileKind, PageFile};
use crate::filter::{PAGE_BYTES, Page};
use crate::storage::budget::Account;
use crate::storage::context::{Context, LOGGED_PAGES_MAX};

/// What memory takes for a file, beside its pages.
const OVERHEAD_BYTES: usize = 512;

// With the header and the parity that it would have on disk, a file is one group.
const _: () = assert!(LOGGED_PAGES_MAX + 2 == GROUP_BLOCKS as usize);

/// It is part of the file format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct LoggedFile {
    pub id: u64,
    kind: FileKind,
    /// From block 1 on, each without the zeros that it ends in.
    pages: Vec<Vec<u8>>,
}

impl LoggedFile {
    pub(super) fn new(id: u64, kind: FileKind, pages: &[Page]) -> Self {
        let trimmed = |page: &Page| {
            let words = page.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1);
            bytemuck::cast_slice(&page[..words]).to_vec()
        };
        Self { id, kind, pages: pages.iter().map(trimmed).collect() }
    }

    pub fn is_valid(&self) -> bool {
        self.id > 1
            && self.pages.len() <= LOGGED_PAGES_MAX
            && self.pages.iter().all(|page| page.len() <= PAGE_BYTES)
    }

    /// The blocks that it lacks read as zeros.
    pub(super) fn read(&self, first: u32, blocks: &mut [Page]) {
        for (number, block) in (first as usize..).zip(blocks) {
            block.fill(0);
            if let Some(page) = number.checked_sub(1).and_then(|index| self.pages.get(index)) {
                bytemuck::bytes_of_mut(block)[..page.len()].copy_from_slice(page);
            }
        }
    }

    pub fn open(&self, context: &Arc<Context>, account: &Arc<Account>) -> Arc<PageFile> {
        let file = PageFile::new(context, self.id, None);
        file.hold(self.clone(), account);
        Arc::new(file)
    }
}

impl PageFile {
    /// Finishes a file that is not on disk.
    pub(super) fn hold(&self, logged: LoggedFile, account: &Arc<Account>) {
        let (pages, mut charge) = (logged.pages.len(), account.charge());
        charge.set((OVERHEAD_BYTES + logged.pages.iter().map(Vec::len).sum::<usize>()) as u64);
        account.budget().add_dirty((pages * PAGE_BYTES) as u64);
        let entry = FileEntry { id: self.id, kind: logged.kind, blocks: pages as u32 + 2, crc: 0 };
        self.entry.get_or_init(|| entry);
        self.logged.get_or_init(|| (logged, charge));
    }

    /// `None` for a file on disk.
    pub fn logged(&self) -> Option<&LoggedFile> {
        self.logged.get().map(|(logged, _)| logged)
    }
}
