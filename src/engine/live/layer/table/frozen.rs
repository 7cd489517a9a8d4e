//! A table at the moment a checkpoint began, and writing that out while inserts go on.

use std::sync::Arc;

use super::rewrite::{TableReader, TableWriter};
use super::stored::StoredTable;
use super::view::{Place, TableView};
use crate::error::Result;
use crate::filter::table::{Contents, Crowd, FrozenTable};
use crate::storage::pages::{LayerEntry, PageMap, PageMapEditor, PageWriter, TableEntry};

pub(crate) struct FrozenTableLayer {
    /// Keeps a resident table's memory, and a paged one's buffers, until the checkpoint is over.
    pub view: TableView,
    pub stored: Arc<StoredTable>,
    pub stored_pages: u32,
    /// For a resident table.
    pub moment: Option<Arc<FrozenTable>>,
    /// All its entries, if they are to be stored with no page.
    pub listed: Option<Crowd>,
}

impl FrozenTableLayer {
    /// Writes the changes, and makes the table's entry describe the result.
    pub fn save(&self, layer: &mut LayerEntry, out: &mut PageWriter) -> Result<Arc<PageMap>> {
        let entry = layer.table.as_mut().expect("a table has an entry");
        if let Some(listed) = &self.listed {
            // The count of pages still tells what it takes in memory.
            entry.pages = if listed.is_empty() { 0 } else { entry.pages.max(1) };
            entry.crowd.clone_from(listed);
            return Ok(self.stored.page_map.clone());
        }
        match (&self.moment, self.view.place()) {
            (Some(moment), _) => self.save_memory(moment, entry, out),
            (None, Place::Paged { buffers, .. }) if !buffers.is_empty() => {
                self.save_buffers(TableReader::new(None, buffers), layer.count, entry, out)
            }
            (None, _) => PageMapEditor::new(&self.stored.page_map, out).finish(out),
        }
    }

    fn save_memory(
        &self,
        moment: &FrozenTable,
        entry: &mut TableEntry,
        out: &mut PageWriter,
    ) -> Result<Arc<PageMap>> {
        (entry.depth, entry.crowd) = (moment.depth(), moment.crowd().clone());
        let has_doubled = entry.depth != self.stored.depth;
        let base = if has_doubled { self.stored.emptied(entry.depth) } else { self.stored.clone() };
        let mut editor = PageMapEditor::new(&base.page_map, out);
        moment.for_each_change(|number, page| editor.replace(number, page, out))?;
        editor.finish(out)
    }

    /// A table on disk grows here, since this rewrites nearly all of it in any case.
    fn save_buffers(
        &self,
        mut buffers: TableReader,
        count: u64,
        entry: &mut TableEntry,
        out: &mut PageWriter,
    ) -> Result<Arc<PageMap>> {
        let (stored, length, kept) =
            (&self.stored, entry.lengths.length(), entry.generations[0].number);
        if stored.is_listed() || stored.shape.depth_for(count, length) > stored.depth {
            let mut writer =
                TableWriter::new(stored.page_map.context(), stored.shape, count, entry, out);
            writer.copy(self.view.reader(), out)?;
            return writer.finish(entry, out);
        }
        let mut writer = TableWriter::over(stored, self.stored_pages, length, kept, out);
        let mut finder = stored.page_map.finder();
        let (mut added, mut contents) = (Contents::default(), Contents::default());
        for region in writer.regions() {
            added.clear();
            buffers.add_to(&mut added, region)?;
            if !added.is_empty() {
                let before = stored.pages(&mut finder, region)?;
                contents.clear();
                stored.unpack(region, &before, &mut contents)?;
                contents.add_part(&added, region);
                writer.replace(region, &before, &mut contents, out)?;
            }
        }
        writer.finish(entry, out)
    }
}
