//! One layer of a filter, as its writer holds it: resident in memory, or read by page.

mod changes;
mod frozen;
mod paged;
mod pending;
mod view;

use std::mem;
use std::sync::Arc;

use changes::{PageSet, Undo};
pub(super) use frozen::FrozenLayer;
use frozen::FrozenPages;
use paged::Paged;
use pending::Pending;
use view::Body;
pub(crate) use view::LayerView;

use super::FilterHead;
use crate::error::Result;
use crate::filter::{BitsMut, Digest, PAGE_BYTES};
use crate::storage::budget::Account;
use crate::storage::pages::{Files, LayerDefinition, LayerEntry, PageMap};

pub(super) struct Layer {
    view: LayerView,
    account: Arc<Account>,
    /// The pages as of the last checkpoint.
    stored: Arc<PageMap>,
    changes: Changes,
}

/// What differs from the stored pages. A checkpoint is writing out what is `frozen`, or failed to.
enum Changes {
    Buffered { buffers: Vec<Arc<Pending>>, frozen: usize },
    Resident { bits: BitsMut, dirty: PageSet, frozen: Option<Arc<FrozenPages>> },
}

/// What a layer does with a run of digests.
pub(super) struct Placement {
    /// For each digest, whether it sets a bit.
    pub new: Vec<bool>,
    /// The places of the absent digests that come after the layer is full.
    pub overflow: Vec<usize>,
}

impl Layer {
    pub fn open(
        head: &FilterHead,
        account: &Arc<Account>,
        entry: LayerEntry,
        files: &Files,
    ) -> Self {
        let stored = PageMap::open(head.context(), entry.page_map.clone(), files);
        let body = Body::Paged(Paged::new(entry.definition.spec.shape, &stored, &[]));
        let view = LayerView::new(&entry, head.expiry(&entry.definition), account.budget(), body);
        let changes = Changes::Buffered { buffers: Vec::new(), frozen: 0 };
        Self { view, account: account.clone(), stored, changes }
    }

    #[inline]
    pub fn view(&self) -> &LayerView {
        &self.view
    }

    #[inline]
    pub fn definition(&self) -> &LayerDefinition {
        self.view.definition()
    }

    #[inline]
    pub fn room(&self) -> u64 {
        self.definition().spec.capacity.saturating_sub(self.view.count())
    }

    /// Works out what [`Layer::insert`] would do, and changes nothing. May read pages.
    pub fn rehearse(&self, digests: &[Digest]) -> Result<Placement> {
        let mut new = self.view.rehearse(digests, digests.len())?;
        let mut absent = (0..digests.len()).filter(|&place| new[place]);
        let mut overflow = Vec::new();
        if let Some(full_at) = absent.nth(usize::try_from(self.room()).unwrap_or(usize::MAX)) {
            new = self.view.rehearse(digests, full_at)?;
            overflow.extend((full_at..digests.len()).filter(|&place| new[place]));
            new[full_at..].fill(false);
        }
        Ok(Placement { new, overflow })
    }

    /// Inserts until the layer is full. A layer on disk needs what [`Layer::rehearse`] gave.
    pub fn insert(&mut self, digests: &[Digest], rehearsed: Option<Placement>) -> Placement {
        if !self.view.is_resident() {
            let outcome = rehearsed.expect("an insert into a layer on disk is rehearsed");
            let new = digests.iter().zip(&outcome.new).filter(|&(_, &new)| new);
            self.buffer(new.map(|(&digest, _)| digest));
            self.view.add_count(count_true(&outcome.new));
            return outcome;
        }
        let (mut new, mut done) = (vec![false; digests.len()], 0);
        while done < digests.len() && self.room() > 0 {
            // So few that they fit even if all are new.
            let end = done + self.room().min((digests.len() - done) as u64) as usize;
            self.insert_in_memory(&digests[done..end], &mut new[done..end]);
            done = end;
        }
        let mut found = vec![false; digests.len() - done];
        if let Some(bits) = self.view.bits() {
            bits.contains_many(&digests[done..], &mut found);
        }
        let overflow = (done..digests.len()).filter(|place| !found[place - done]).collect();
        Placement { new, overflow }
    }

    /// For a resident layer with room for all the digests. Tells for each whether it set a bit.
    #[inline]
    pub fn insert_in_memory(&mut self, digests: &[Digest], new: &mut [bool]) {
        debug_assert!(digests.len() as u64 <= self.room());
        self.set_bits(digests, new);
        self.note_dirty(digests, new);
        self.view.add_count(count_true(new));
    }

    /// Repeats an insert that the log recorded. It reads no page unless it loads the whole layer.
    pub fn replay(&mut self, digests: &[Digest]) {
        self.use_for(digests.len());
        if self.view.is_resident() {
            let mut new = vec![false; digests.len()];
            self.set_bits(digests, &mut new);
            // Adopted memory may hold the bits already, while the stored pages do not.
            new.fill(true);
            self.note_dirty(digests, &new);
        } else {
            self.buffer(digests.iter().copied());
        }
        self.view.add_count(digests.len() as u64);
    }

    #[inline]
    fn set_bits(&mut self, digests: &[Digest], new: &mut [bool]) {
        let Changes::Resident { bits, frozen, .. } = &mut self.changes else {
            panic!("bits are set in a layer that is not in memory");
        };
        bits.shared().touch();
        match frozen {
            Some(frozen) => frozen.undo.insert(bits, digests, new),
            None => bits.insert(digests, new),
        }
    }

    #[inline]
    fn note_dirty(&mut self, digests: &[Digest], new: &[bool]) {
        if let Changes::Resident { dirty, .. } = &mut self.changes {
            let pages = dirty.add_new(self.view.shape(), digests, new);
            self.account.budget().add_dirty(pages * PAGE_BYTES as u64);
        }
    }

    fn buffer(&mut self, digests: impl Iterator<Item = Digest>) {
        let Changes::Buffered { buffers, frozen } = &mut self.changes else {
            panic!("inserts are buffered for a layer that is in memory");
        };
        let (shape, mut digests) = (self.view.shape(), digests.peekable());
        if digests.peek().is_none() {
            return;
        }
        if buffers.len() == *frozen {
            buffers.push(Arc::new(Pending::new(shape, &self.account)));
            self.view.set_body(Body::Paged(Paged::new(shape, &self.stored, buffers)));
        }
        let pages = buffers[*frozen].add(digests);
        self.account.budget().add_dirty(pages * PAGE_BYTES as u64);
    }

    /// Counts a use of so many digests, and brings the layer into memory if that pays by now.
    pub fn use_for(&mut self, digests: usize) {
        self.view.use_for(digests);
        self.take_loaded();
    }

    /// Makes the layer resident, if someone has loaded its pages.
    pub fn take_loaded(&mut self) {
        let Some(loaded) = self.view.take_loaded() else { return };
        let Changes::Buffered { buffers, .. } = &self.changes else { return };
        // A checkpoint that got in between has made the copy stale. A later use tries again.
        if !Arc::ptr_eq(&loaded.from, &self.stored) {
            return;
        }
        // Frozen buffers count as dirty too, since their checkpoint may yet fail.
        let (mut bits, mut dirty) = (loaded.bits, PageSet::new(self.view.shape()));
        for buffer in buffers {
            buffer.for_each_mark(|mark| {
                bits.set(mark);
                dirty.add(mark.page());
            });
        }
        self.changes = Changes::Resident { bits, dirty, frozen: None };
        self.view.set_body(Body::Resident(loaded.resident));
        self.stored = self.stored.uncached();
    }

    /// Gives the layer's memory back, unless it has changes to store first.
    pub fn evict(&mut self) -> bool {
        let Changes::Resident { dirty, frozen: None, .. } = &self.changes else { return false };
        if !dirty.is_empty() {
            return false;
        }
        self.changes = Changes::Buffered { buffers: Vec::new(), frozen: 0 };
        self.view.set_body(Body::Paged(Paged::new(self.view.shape(), &self.stored, &[])));
        true
    }

    /// Takes over the memory of the same layer in an earlier version, and reads only what has
    /// changed. This layer has taken no insert yet.
    pub fn adopt(&mut self, earlier: Self) -> Result<()> {
        assert!(matches!(&self.changes, Changes::Buffered { buffers, .. } if buffers.is_empty()));
        let Changes::Resident { mut bits, .. } = earlier.changes else { return Ok(()) };
        let shape = self.view.shape();
        self.stored.for_each_change(&earlier.stored, shape.pages(), |number, page| {
            bits.or_page(number, page);
        })?;
        self.changes = Changes::Resident { bits, dirty: PageSet::new(shape), frozen: None };
        self.view.set_body(earlier.view.body().clone());
        Ok(())
    }

    /// Sets aside the changes so far, with those of a checkpoint that failed.
    pub fn freeze(&mut self) -> FrozenLayer {
        let pages = match &mut self.changes {
            Changes::Buffered { buffers, frozen } => {
                *frozen = buffers.len();
                None
            }
            Changes::Resident { dirty, frozen: None, .. } if dirty.is_empty() => None,
            Changes::Resident { dirty, frozen, .. } => {
                let mut pages = mem::replace(dirty, PageSet::new(self.view.shape()));
                if let Some(earlier) = frozen {
                    pages.add_all(&earlier.pages);
                }
                let undo = Undo::new(&pages, &self.account);
                Some(frozen.insert(Arc::new(FrozenPages { pages, undo })).clone())
            }
        };
        FrozenLayer::new(&self.view, &self.stored, pages)
    }

    /// Puts the saved page map in place of the frozen changes.
    pub fn thaw(&mut self, page_map: &Arc<PageMap>) {
        match &mut self.changes {
            Changes::Resident { frozen, .. } => *frozen = None,
            Changes::Buffered { frozen: 0, .. } if Arc::ptr_eq(page_map, &self.stored) => {}
            Changes::Buffered { buffers, frozen } => {
                buffers.drain(..mem::take(frozen));
                self.view.set_body(Body::Paged(Paged::new(self.view.shape(), page_map, buffers)));
            }
        }
        self.view.set_stored_bytes(page_map.spec.bytes());
        self.stored = page_map.clone();
    }
}

#[inline]
fn count_true(answers: &[bool]) -> u64 {
    answers.iter().map(|&answer| u64::from(answer)).sum()
}
