//! Reading and writing a list of digests.

use std::ops::Range;
use std::sync::Arc;

use crate::error::Result;
use crate::filter::{Digest, PAGE_WORDS};
use crate::storage::context::Context;
use crate::storage::pages::{
    DigestsEntry, Files, PAGE_DIGESTS, PageMap, PageMapEditor, PageWriter,
};

const PAGE: u64 = PAGE_DIGESTS as u64;
/// A good number to read at once, and to insert at once.
const BATCH: u64 = 32 * PAGE;

/// It never changes, and clones share it.
#[derive(Clone)]
pub(crate) struct DigestList {
    page_map: Arc<PageMap>,
    len: u64,
}

impl DigestList {
    pub fn empty(context: &Arc<Context>) -> Self {
        Self { page_map: PageMap::empty(context), len: 0 }
    }

    pub fn open(context: &Arc<Context>, entry: DigestsEntry, files: &Files) -> Self {
        Self { page_map: PageMap::open(context, entry.page_map, files), len: entry.count }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn pages(&self) -> u64 {
        self.len.div_ceil(PAGE)
    }

    pub fn page_map(&self) -> &Arc<PageMap> {
        &self.page_map
    }

    pub fn entry(&self) -> DigestsEntry {
        DigestsEntry { count: self.len, page_map: self.page_map.spec.clone() }
    }

    /// Adds the digests with these indexes to `out`.
    pub fn read(&self, range: Range<u64>, out: &mut Vec<Digest>) -> Result<()> {
        assert!(range.end <= self.len);
        if range.is_empty() {
            return Ok(());
        }
        let pages = (range.start / PAGE) as u32..range.end.div_ceil(PAGE) as u32;
        self.page_map.for_each_of(pages, |number, page| {
            let first = u64::from(number) * PAGE;
            let (start, end) = (range.start.saturating_sub(first), PAGE.min(range.end - first));
            out.extend_from_slice(&bytemuck::cast_slice(page)[start as usize..end as usize]);
            Ok(())
        })
    }

    /// Fills `out` with the digests of one page.
    pub fn read_page(&self, number: u64, out: &mut Vec<Digest>) -> Result<()> {
        out.clear();
        self.read(number * PAGE..self.len.min((number + 1) * PAGE), out)
    }

    /// Visits the digests with these indexes, a batch at a time.
    pub fn for_each(
        &self,
        range: Range<u64>,
        mut visit: impl FnMut(&[Digest]) -> Result<()>,
    ) -> Result<()> {
        let (mut batch, mut start) = (Vec::new(), range.start);
        while start < range.end {
            let end = range.end.min((start + 1).next_multiple_of(BATCH));
            batch.clear();
            self.read(start..end, &mut batch)?;
            visit(&batch)?;
            start = end;
        }
        Ok(())
    }

    /// Visits each longest stretch in which every digest is greater than the one before.
    pub fn for_each_run(&self, mut visit: impl FnMut(Range<u64>) -> Result<()>) -> Result<()> {
        let (mut start, mut index, mut last) = (0, 0, None);
        self.for_each(0..self.len, |digests| {
            for &digest in digests {
                if last >= Some(digest) {
                    visit(start..index)?;
                    start = index;
                }
                (index, last) = (index + 1, Some(digest));
            }
            Ok(())
        })?;
        if start < index { visit(start..index) } else { Ok(()) }
    }

    /// The same list, with its pages out of the files that `out` empties.
    pub fn moved(&self, out: &mut PageWriter) -> Result<Self> {
        Ok(Self { page_map: PageMapEditor::new(&self.page_map, out).finish(out)?, len: self.len })
    }
}

/// Makes a list, which may share its start with another.
pub(crate) struct ListWriter {
    editor: PageMapEditor,
    base_pages: u32,
    /// Of the page that is being filled.
    number: u32,
    page: Vec<Digest>,
}

impl ListWriter {
    pub fn new(out: &PageWriter) -> Self {
        Self { editor: PageMapEditor::empty(out), base_pages: 0, number: 0, page: Vec::new() }
    }

    /// Keeps the first `len` digests of `base`, and writes on from there.
    pub fn after(base: &DigestList, len: u64, out: &PageWriter) -> Result<Self> {
        // A page that was not full is written again.
        let mut page = Vec::new();
        base.read(len - len % PAGE..len, &mut page)?;
        let (number, base_pages) = ((len / PAGE) as u32, base.pages() as u32);
        Ok(Self { editor: PageMapEditor::new(&base.page_map, out), base_pages, number, page })
    }

    pub fn push(&mut self, mut digests: &[Digest], out: &mut PageWriter) -> Result<()> {
        while !digests.is_empty() {
            let (now, later) = digests.split_at(digests.len().min(PAGE_DIGESTS - self.page.len()));
            self.page.extend_from_slice(now);
            if self.page.len() == PAGE_DIGESTS {
                self.write_page(out)?;
            }
            digests = later;
        }
        Ok(())
    }

    fn write_page(&mut self, out: &mut PageWriter) -> Result<()> {
        self.page.resize(PAGE_DIGESTS, Digest::default());
        let page = bytemuck::cast_slice::<Digest, u64>(&self.page).as_chunks::<PAGE_WORDS>().0;
        self.editor.put(self.number, &page[0], out)?;
        self.page.clear();
        self.number += 1;
        Ok(())
    }

    /// The list may be read once `out` is finished.
    pub fn finish(mut self, out: &mut PageWriter) -> Result<DigestList> {
        let len = u64::from(self.number) * PAGE + self.page.len() as u64;
        // A page of zeros takes no space, which is how the rest of a longer base goes.
        while !self.page.is_empty() || self.number < self.base_pages {
            self.write_page(out)?;
        }
        Ok(DigestList { page_map: self.editor.finish(out)?, len })
    }
}
