//! Reading tables in the order of their digests, and writing one, with a region in memory at a time.

use std::sync::Arc;

use super::memory::Memory;
use super::stored::StoredTable;
use crate::error::Result;
use crate::filter::Page;
use crate::filter::table::{Contents, Crowd, Generation, Region, TableShape, Terms};
use crate::storage::context::Context;
use crate::storage::pages::{PageMap, PageMapEditor, PageWriter, TableEntry};

/// Gives what some tables hold together, in regions of any one depth, in order.
pub(crate) struct TableReader(Vec<Source>);

struct Source {
    table: Origin,
    /// The part that was read last, which may be more than was asked for.
    held: Option<Region>,
    contents: Contents,
}

enum Origin {
    Stored(Arc<StoredTable>),
    Memory(Arc<Memory>),
}

impl TableReader {
    pub(super) fn new(stored: Option<&Arc<StoredTable>>, in_memory: &[Arc<Memory>]) -> Self {
        let origins = stored.cloned().map(Origin::Stored).into_iter();
        let origins = origins.chain(in_memory.iter().cloned().map(Origin::Memory));
        Self(
            origins
                .map(|table| Source { table, held: None, contents: Contents::default() })
                .collect(),
        )
    }

    pub fn stored(shape: TableShape, entry: &TableEntry, page_map: Arc<PageMap>) -> Self {
        Self::new(Some(&StoredTable::new(shape, entry, page_map)), &[])
    }

    /// That of the deepest table.
    pub fn depth(&self) -> u8 {
        self.0.iter().map(Source::depth).max().unwrap_or(0)
    }

    pub fn add_to(&mut self, contents: &mut Contents, region: Region) -> Result<()> {
        for source in &mut self.0 {
            // A table in memory may double while it is read.
            while !source.held.is_some_and(|held| held.includes(region)) {
                source.read(region)?;
            }
            contents.add_part(&source.contents, region);
        }
        Ok(())
    }
}

impl Source {
    fn depth(&self) -> u8 {
        match &self.table {
            Origin::Stored(stored) => stored.depth,
            Origin::Memory(memory) => memory.table().depth(),
        }
    }

    fn read(&mut self, wanted: Region) -> Result<()> {
        let (depth, mut is_whole) = (self.depth(), true);
        self.held = None;
        self.contents.clear();
        for region in wanted.at_depth(depth) {
            let mut own = Contents::default();
            match &self.table {
                Origin::Stored(stored) => {
                    let pages = stored.pages(&mut stored.page_map.finder(), region)?;
                    stored.unpack(region, &pages, &mut own)?;
                }
                Origin::Memory(memory) => is_whole &= memory.table().read(region, &mut own),
            }
            self.contents.add_part(&own, region);
        }
        self.contents.lengthen(wanted.depth);
        self.held = wanted.at_depth(depth.min(wanted.depth)).next().filter(|_| is_whole);
        Ok(())
    }
}

/// Takes a table's regions in order.
pub(crate) struct TableWriter {
    shape: TableShape,
    depth: u8,
    terms: Terms,
    editor: PageMapEditor,
    crowd: Crowd,
    pages: u32,
}

impl TableWriter {
    /// For about `count` entries, of the lengths and the generations that `entry` has.
    pub fn new(
        context: &Arc<Context>,
        shape: TableShape,
        count: u64,
        entry: &TableEntry,
        out: &PageWriter,
    ) -> Self {
        let (length, kept) = (entry.lengths.length(), entry.generations[0].number);
        let (depth, page_map) = (shape.depth_for(count, length), PageMap::empty(context));
        let base = StoredTable { shape, depth, crowd: Crowd::default(), page_map };
        Self::over(&base, 0, length, kept, out)
    }

    /// The regions that it is not given stay as they are in `base`, which has so many pages.
    pub(super) fn over(
        base: &StoredTable,
        pages: u32,
        length: u8,
        kept: Generation,
        out: &PageWriter,
    ) -> Self {
        let editor = PageMapEditor::new(&base.page_map, out);
        let terms = Terms::settled(length, kept, kept);
        Self {
            shape: base.shape,
            depth: base.depth,
            terms,
            editor,
            crowd: base.crowd.clone(),
            pages,
        }
    }

    pub fn regions(&self) -> impl Iterator<Item = Region> + use<> {
        Region::all(self.depth)
    }

    /// Writes every region, with what the reader has for it.
    pub fn copy(&mut self, mut reader: TableReader, out: &mut PageWriter) -> Result<()> {
        let mut contents = Contents::default();
        for region in self.regions() {
            contents.clear();
            reader.add_to(&mut contents, region)?;
            self.put(region, &mut contents, out)?;
        }
        Ok(())
    }

    pub fn put(
        &mut self,
        region: Region,
        contents: &mut Contents,
        out: &mut PageWriter,
    ) -> Result<()> {
        self.replace(region, &[], contents, out)
    }

    /// Writes only the pages that differ from those `before`.
    pub(super) fn replace(
        &mut self,
        region: Region,
        before: &[Page],
        contents: &mut Contents,
        out: &mut PageWriter,
    ) -> Result<()> {
        contents.drop_before(self.terms.kept);
        if contents.is_empty() && before.is_empty() {
            return Ok(());
        }
        let packed = contents.pack(self.shape, region, before.len(), &self.terms);
        for (index, page) in packed.pages.iter().enumerate() {
            if before.get(index) != Some(page) {
                self.editor.replace(region.page_number(index), page, out)?;
            }
        }
        self.crowd.replace(region, &packed.crowd);
        self.pages = self.pages.saturating_add((packed.pages.len() - before.len()) as u32);
        Ok(())
    }

    /// Makes `entry` describe the pages, which may be read once `out` is finished.
    pub fn finish(self, entry: &mut TableEntry, out: &mut PageWriter) -> Result<Arc<PageMap>> {
        (entry.depth, entry.pages, entry.crowd) = (self.depth, self.pages, self.crowd);
        self.editor.finish(out)
    }
}
