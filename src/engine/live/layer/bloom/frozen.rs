//! A Bloom layer at the moment a checkpoint began, and writing that out while inserts go on.

use std::sync::Arc;

use super::changes::{PageSet, STRIDE_PAGES, Undo};
use super::view::{BloomView, Place};
use crate::error::Result;
use crate::filter::{Bits, PAGE_WORDS};
use crate::storage::pages::{PageMap, PageMapEditor, PageWriter};

pub(crate) struct FrozenBits {
    /// Keeps a resident layer's memory, and a paged one's buffers, until the checkpoint is over.
    pub view: BloomView,
    pub stored: Arc<PageMap>,
    /// For a resident layer with changes.
    pub changes: Option<Arc<FrozenPages>>,
}

pub(crate) struct FrozenPages {
    pub pages: PageSet,
    pub undo: Undo,
}

impl FrozenBits {
    /// Writes the changes, and gives the page map that has them.
    pub fn save(&self, out: &mut PageWriter) -> Result<Arc<PageMap>> {
        let mut editor = PageMapEditor::new(&self.stored, out);
        if let Place::Paged(paged) = &self.view.place
            && paged.has_buffers()
        {
            let changed = paged.changed_pages();
            paged.for_each_of(changed.pages(), |number, page| editor.put(number, page, out))?;
        } else if let Some((bits, changes)) = self.view.bits().zip(self.changes.as_ref()) {
            self.save_memory(bits, changes, &mut editor, out)?;
        }
        editor.finish(out)
    }

    fn save_memory(
        &self,
        bits: &Bits,
        changes: &FrozenPages,
        editor: &mut PageMapEditor,
        out: &mut PageWriter,
    ) -> Result<()> {
        let mut copy = vec![[0; PAGE_WORDS]; STRIDE_PAGES.min(self.view.shape().pages()) as usize];
        for (stride, numbers) in changes.pages.strides() {
            let place = |number| (number % STRIDE_PAGES) as usize;
            for number in numbers.clone() {
                bits.copy_page(number, &mut copy[place(number)]);
            }
            changes.undo.clear_later_bits(stride, &mut copy);
            for number in numbers {
                editor.put(number, &copy[place(number)], out)?;
            }
        }
        Ok(())
    }
}
