//! A filter's kept digests: a list that only grows, stored in pages but for its newest end.

use std::sync::Arc;

use crate::budget::{Account, Charge};
use crate::context::Context;
use crate::error::Result;
use crate::filter::{Digest, PAGE_WORDS};
use crate::pages::{DigestsEntry, Editor, Files, PAGE_DIGESTS, PageWriter, Table};
use crate::sync::Mutex;

pub(crate) struct Kept(Mutex<Parts>);

struct Parts {
    stored: Arc<Table>,
    stored_count: u64,
    /// The digests since the last checkpoint.
    recent: Vec<Digest>,
    charge: Charge,
}

impl Kept {
    pub(super) fn open(
        context: &Arc<Context>,
        account: &Arc<Account>,
        entry: DigestsEntry,
        files: &Files,
    ) -> Self {
        Self(Mutex::new(Parts {
            stored: Table::open(context, entry.table, files),
            stored_count: entry.count,
            recent: Vec::new(),
            charge: account.charge(),
        }))
    }

    pub fn len(&self) -> u64 {
        let parts = self.0.lock();
        parts.stored_count + parts.recent.len() as u64
    }

    pub(super) fn extend(&self, digests: &[Digest]) {
        let mut parts = self.0.lock();
        parts.recent.extend_from_slice(digests);
        parts.charge.add(size_of_val(digests) as u64);
    }

    /// Visits the digests with indexes from `start` up to `end`, a page's worth at a time.
    pub fn for_each(
        &self,
        mut start: u64,
        end: u64,
        mut visit: impl FnMut(&[Digest]) -> Result<()>,
    ) -> Result<()> {
        while start < end {
            let parts = self.0.lock();
            let Some(skip) = start.checked_sub(parts.stored_count) else {
                let (table, stop) = (parts.stored.clone(), parts.stored_count.min(end));
                drop(parts);
                read_digests(&table, start, stop, &mut visit)?;
                start = stop;
                continue;
            };
            let count = (end - start).min(PAGE_DIGESTS as u64);
            let copy = parts.recent[skip as usize..][..count as usize].to_vec();
            drop(parts);
            visit(&copy)?;
            start += count;
        }
        Ok(())
    }

    /// Like [`Kept::for_each`], in batches of a good size to insert.
    pub fn for_each_batch(
        &self,
        start: u64,
        end: u64,
        mut visit: impl FnMut(Vec<Digest>) -> Result<()>,
    ) -> Result<()> {
        const BATCH: usize = 8192;
        (start..end).step_by(BATCH).try_for_each(|start| {
            let mut batch = Vec::with_capacity(BATCH);
            self.for_each(start, end.min(start + BATCH as u64), |some| {
                batch.extend_from_slice(some);
                Ok(())
            })?;
            visit(batch)
        })
    }

    /// Writes the list as it was when it had `count` digests.
    pub(super) fn save(&self, count: u64, out: &mut PageWriter) -> Result<Arc<Table>> {
        let (stored, stored_count) = {
            let parts = self.0.lock();
            (parts.stored.clone(), parts.stored_count)
        };
        // A page that was not full is written again.
        let whole_pages = stored_count / PAGE_DIGESTS as u64;
        let mut writer = DigestWriter::after(&stored, whole_pages as u32, out);
        if count > stored_count {
            self.for_each(whole_pages * PAGE_DIGESTS as u64, count, |some| writer.push(some, out))?;
        }
        writer.finish(out)
    }

    pub(super) fn thaw(&self, table: Arc<Table>, count: u64) {
        let mut parts = self.0.lock();
        let recent = parts.recent[(count - parts.stored_count) as usize..].to_vec();
        parts.charge.set(size_of_val(recent.as_slice()) as u64);
        (parts.stored, parts.stored_count, parts.recent) = (table, count, recent);
    }
}

/// Visits the digests with indexes from `start` up to `end` in a table of them.
pub(crate) fn read_digests(
    table: &Table,
    mut start: u64,
    end: u64,
    mut visit: impl FnMut(&[Digest]) -> Result<()>,
) -> Result<()> {
    let mut page = [0; PAGE_WORDS];
    while start < end {
        let (number, skip) = (start / PAGE_DIGESTS as u64, start as usize % PAGE_DIGESTS);
        table.read(number as u32, &mut page)?;
        let count = (end - start).min((PAGE_DIGESTS - skip) as u64);
        visit(&bytemuck::cast_slice(&page)[skip..][..count as usize])?;
        start += count;
    }
    Ok(())
}

/// Packs digests into the pages of a table.
pub(crate) struct DigestWriter {
    editor: Editor,
    number: u32,
    page: Vec<Digest>,
}

impl DigestWriter {
    /// Keeps the first `pages` of `base`, and writes on from there.
    pub fn after(base: &Arc<Table>, pages: u32, out: &PageWriter) -> Self {
        Self { editor: Editor::new(base, out), number: pages, page: Vec::new() }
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
        let mut page = [0; PAGE_WORDS];
        bytemuck::cast_slice_mut(&mut page)[..self.page.len()].copy_from_slice(&self.page);
        self.editor.put(self.number, &page, out)?;
        self.page.clear();
        self.number += 1;
        Ok(())
    }

    pub fn finish(mut self, out: &mut PageWriter) -> Result<Arc<Table>> {
        if !self.page.is_empty() {
            self.write_page(out)?;
        }
        self.editor.finish(out)
    }
}
