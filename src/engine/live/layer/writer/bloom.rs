//! A Bloom layer, as its writer holds it: resident in memory, or read by page.

use std::mem;
use std::sync::Arc;

use super::{Placement, count_true};
use crate::engine::live::FilterHead;
use crate::engine::live::layer::bloom::changes::{PageSet, Undo};
use crate::engine::live::layer::bloom::frozen::{FrozenBits, FrozenPages};
use crate::engine::live::layer::bloom::paged::Paged;
use crate::engine::live::layer::bloom::pending::Pending;
use crate::engine::live::layer::bloom::view::{BloomView, Place};
use crate::engine::live::layer::view::{Body, LayerView, Loaded};
use crate::error::Result;
use crate::filter::{BitsMut, BloomShape, Digest, PAGE_BYTES};
use crate::storage::budget::Account;
use crate::storage::log::ProbeKind;
use crate::storage::pages::{LayerEntry, PageMap};

pub(in crate::engine::live) struct BloomLayer {
    view: LayerView,
    /// The same as the view's body.
    bloom: BloomView,
    account: Arc<Account>,
    /// The pages as of the last checkpoint.
    stored: Arc<PageMap>,
    changes: Changes,
    probes: Option<ProbeKind>,
}

/// What differs from the stored pages. A checkpoint is writing out what is `frozen`, or failed to.
enum Changes {
    Buffered { buffers: Vec<Arc<Pending>>, frozen: usize },
    Resident { bits: BitsMut, dirty: PageSet, frozen: Option<Arc<FrozenPages>> },
}

impl BloomLayer {
    pub fn open(
        head: &FilterHead,
        account: &Arc<Account>,
        entry: &LayerEntry,
        shape: BloomShape,
        stored: Arc<PageMap>,
    ) -> Self {
        let bloom = BloomView { shape, place: Place::Paged(Paged::new(shape, &stored, &[])) };
        let expiry = head.expiry(entry.definition.end_micros);
        let view = LayerView::new(entry, expiry, account.budget(), Body::Bloom(bloom.clone()));
        let changes = Changes::Buffered { buffers: Vec::new(), frozen: 0 };
        // Keeping a digest or lifting its removal needs all of it. So does moving it to another layer
        // when the log has lost this one's definition, but the first follows from the settings.
        let settings = head.settings();
        let probes = ProbeKind::of(&entry.definition).filter(|kind| {
            kind.layer() == 0 && !settings.keep_digests && settings.window.is_none()
        });
        Self { view, bloom, account: account.clone(), stored, changes, probes }
    }

    /// `None` if its inserts are logged as whole digests.
    #[inline]
    pub fn logs_probes(&self) -> Option<ProbeKind> {
        self.probes
    }

    #[inline]
    pub fn view(&self) -> &LayerView {
        &self.view
    }

    #[inline]
    fn add_count(&mut self, keys: u64) {
        self.view.set_count((self.view.count() + keys).min(self.bloom.shape.bits()));
    }

    fn show(&mut self, place: Place) {
        self.bloom.place = place;
        self.view.set_body(Body::Bloom(self.bloom.clone()));
    }

    /// Works out what [`BloomLayer::insert`] would do, and changes nothing. May read pages.
    pub fn rehearse(&self, digests: &[Digest]) -> Result<Placement> {
        let mut new = self.bloom.rehearse(digests, digests.len())?;
        let mut absent = (0..digests.len()).filter(|&place| new[place]);
        let mut overflow = Vec::new();
        if let Some(full_at) = absent.nth(usize::try_from(self.view.room()).unwrap_or(usize::MAX)) {
            new = self.bloom.rehearse(digests, full_at)?;
            overflow.extend((full_at..digests.len()).filter(|&place| new[place]));
            new[full_at..].fill(false);
        }
        Ok(Placement { new, overflow, ..Placement::default() })
    }

    /// Inserts until the layer is full. A layer on disk needs what [`BloomLayer::rehearse`] gave.
    pub fn insert(&mut self, digests: &[Digest], rehearsed: Option<Placement>) -> Placement {
        if !self.view.is_resident() {
            let outcome = rehearsed.expect("an insert into a layer on disk is rehearsed");
            let new = digests.iter().zip(&outcome.new).filter(|&(_, &new)| new);
            self.buffer(new.map(|(&digest, _)| digest));
            self.add_count(count_true(&outcome.new));
            return outcome;
        }
        let (mut new, mut done) = (vec![false; digests.len()], 0);
        while done < digests.len() && self.view.room() > 0 {
            // So few that they fit even if all are new.
            let end = done + self.view.room().min((digests.len() - done) as u64) as usize;
            self.insert_in_memory(&digests[done..end], &mut new[done..end]);
            done = end;
        }
        let mut found = vec![false; digests.len() - done];
        if let Some(bits) = self.view.bits() {
            bits.contains_many(&digests[done..], &mut found);
        }
        let overflow = (done..digests.len()).filter(|place| !found[place - done]).collect();
        Placement { new, overflow, ..Placement::default() }
    }

    /// For a resident layer with room for all the digests. Tells for each whether it set a bit.
    #[inline]
    pub fn insert_in_memory(&mut self, digests: &[Digest], new: &mut [bool]) {
        debug_assert!(digests.len() as u64 <= self.view.room());
        self.set_bits(digests, new);
        self.note_dirty(digests, new);
        self.add_count(count_true(new));
    }

    /// Repeats an insert that the log recorded. It reads no page unless it loads the whole layer.
    pub fn replay(&mut self, digests: &[Digest]) {
        self.view.use_for(digests.len());
        self.take_loaded();
        if self.view.is_resident() {
            let mut new = vec![false; digests.len()];
            self.set_bits(digests, &mut new);
            // Adopted memory may hold the bits already, while the stored pages do not.
            new.fill(true);
            self.note_dirty(digests, &new);
        } else {
            self.buffer(digests.iter().copied());
        }
        self.add_count(digests.len() as u64);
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
            let pages = dirty.add_new(self.bloom.shape, digests, new);
            self.account.budget().add_dirty(pages * PAGE_BYTES as u64);
        }
    }

    fn buffer(&mut self, digests: impl Iterator<Item = Digest>) {
        let Changes::Buffered { buffers, frozen } = &mut self.changes else {
            panic!("inserts are buffered for a layer that is in memory");
        };
        let (shape, mut digests) = (self.bloom.shape, digests.peekable());
        if digests.peek().is_none() {
            return;
        }
        let mut shown = None;
        if buffers.len() == *frozen {
            buffers.push(Arc::new(Pending::new(shape, &self.account)));
            shown = Some(Paged::new(shape, &self.stored, buffers));
        }
        let buffer = buffers[*frozen].clone();
        if let Some(paged) = shown {
            self.show(Place::Paged(paged));
        }
        let pages = buffer.add(digests);
        self.account.budget().add_dirty(pages * PAGE_BYTES as u64);
    }

    /// Makes the layer resident, if someone has loaded its pages.
    pub fn take_loaded(&mut self) {
        let Some(Loaded::Bloom(loaded)) = self.view.take_loaded() else { return };
        let Changes::Buffered { buffers, .. } = &self.changes else { return };
        // A checkpoint that got in between has made the copy stale. A later use tries again.
        if !Arc::ptr_eq(&loaded.from, &self.stored) {
            return;
        }
        // Frozen buffers count as dirty too, since their checkpoint may yet fail.
        let (mut bits, mut dirty) = (loaded.bits, PageSet::new(self.bloom.shape));
        for buffer in buffers {
            buffer.for_each_mark(|mark| {
                bits.set(mark);
                dirty.add(mark.page());
            });
        }
        self.changes = Changes::Resident { bits, dirty, frozen: None };
        self.show(Place::Resident(loaded.resident));
        self.stored = self.stored.uncached();
    }

    /// Gives the layer's memory back, unless it has changes to store first.
    pub fn evict(&mut self) -> bool {
        let Changes::Resident { dirty, frozen: None, .. } = &self.changes else { return false };
        if !dirty.is_empty() {
            return false;
        }
        self.changes = Changes::Buffered { buffers: Vec::new(), frozen: 0 };
        self.show(Place::Paged(Paged::new(self.bloom.shape, &self.stored, &[])));
        true
    }

    /// Takes over the memory of the same layer in an earlier version, and reads only what has
    /// changed. This layer has taken no insert yet.
    pub fn adopt(&mut self, earlier: Self) -> Result<()> {
        assert!(matches!(&self.changes, Changes::Buffered { buffers, .. } if buffers.is_empty()));
        let Changes::Resident { mut bits, .. } = earlier.changes else { return Ok(()) };
        let shape = self.bloom.shape;
        self.stored.for_each_change(&earlier.stored, shape.pages(), |number, page| {
            bits.or_page(number, page);
        })?;
        self.changes = Changes::Resident { bits, dirty: PageSet::new(shape), frozen: None };
        self.show(earlier.bloom.place);
        Ok(())
    }

    /// Sets aside the changes so far, with those of a checkpoint that failed.
    pub(super) fn freeze(&mut self) -> FrozenBits {
        let pages = match &mut self.changes {
            Changes::Buffered { buffers, frozen } => {
                *frozen = buffers.len();
                None
            }
            Changes::Resident { dirty, frozen: None, .. } if dirty.is_empty() => None,
            Changes::Resident { dirty, frozen, .. } => {
                let mut pages = mem::replace(dirty, PageSet::new(self.bloom.shape));
                if let Some(earlier) = frozen {
                    pages.add_all(&earlier.pages);
                }
                let undo = Undo::new(&pages, &self.account);
                Some(frozen.insert(Arc::new(FrozenPages { pages, undo })).clone())
            }
        };
        FrozenBits { view: self.bloom.clone(), stored: self.stored.clone(), changes: pages }
    }

    /// Puts the saved page map in place of the frozen changes.
    pub fn thaw(&mut self, page_map: &Arc<PageMap>) {
        match &mut self.changes {
            Changes::Resident { frozen, .. } => *frozen = None,
            Changes::Buffered { frozen: 0, .. } if Arc::ptr_eq(page_map, &self.stored) => {}
            Changes::Buffered { buffers, frozen } => {
                buffers.drain(..mem::take(frozen));
                let paged = Paged::new(self.bloom.shape, page_map, buffers);
                self.show(Place::Paged(paged));
            }
        }
        self.view.set_stored_bytes(page_map.spec.bytes());
        self.stored = page_map.clone();
    }
}
