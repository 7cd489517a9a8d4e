//! A Bloom layer's bits as lookups see them, in memory or on disk.

use std::sync::Arc;

use super::paged::{Paged, rehearse_by_mark};
use crate::error::Result;
use crate::filter::{Bits, BitsMut, BloomShape, Digest, PAGE_WORDS, Page, RateMeter};
use crate::storage::budget::{Budget, Charge};
use crate::storage::pages::PageMap;

#[derive(Clone)]
pub(crate) struct BloomView {
    pub(in crate::engine::live::layer) shape: BloomShape,
    pub(in crate::engine::live::layer) place: Place,
}

/// Both give the same answers.
#[derive(Clone)]
pub(crate) enum Place {
    Resident(Arc<Resident>),
    Paged(Arc<Paged>),
}

/// A layer's bits, and their place in the memory budget. They are valid for as long as this lives.
pub(crate) struct Resident {
    bits: Arc<Bits>,
    _charge: Charge,
}

impl Drop for Resident {
    fn drop(&mut self) {
        // A sleeping thread's shortcut must not keep the memory.
        self.bits.release();
    }
}

pub(crate) struct LoadedBits {
    pub from: Arc<PageMap>,
    pub bits: BitsMut,
    pub resident: Arc<Resident>,
}

impl BloomView {
    pub fn shape(&self) -> BloomShape {
        self.shape
    }

    #[inline]
    pub fn bits(&self) -> Option<&Arc<Bits>> {
        match &self.place {
            Place::Resident(resident) => Some(&resident.bits),
            Place::Paged(_) => None,
        }
    }

    #[inline]
    pub(in crate::engine::live::layer) fn is_same(&self, other: &Self) -> bool {
        match (&self.place, &other.place) {
            (Place::Resident(a), Place::Resident(b)) => Arc::ptr_eq(a, b),
            (Place::Paged(a), Place::Paged(b)) => Arc::ptr_eq(a, b),
            (Place::Resident(_), Place::Paged(_)) | (Place::Paged(_), Place::Resident(_)) => false,
        }
    }

    /// Looks for the digests that are not found yet, unless the layer is in memory.
    pub(in crate::engine::live::layer) fn contains_on_disk(
        &self,
        digests: &[Digest],
        found: &mut [bool],
    ) -> Result<()> {
        let Place::Paged(paged) = &self.place else { return Ok(()) };
        let found = std::cell::Cell::from_mut(found).as_slice_of_cells();
        let open = (0..digests.len()).filter(|&place| !found[place].get());
        paged.rehearse(digests, open, 0, |place, present| found[place].set(present))
    }

    /// Tells for each digest whether it would lack a bit, if the first `inserted` went in in order.
    pub(in crate::engine::live::layer) fn rehearse(
        &self,
        digests: &[Digest],
        inserted: usize,
    ) -> Result<Vec<bool>> {
        let (mut absent, places) = (vec![false; digests.len()], 0..digests.len());
        let answer = |place: usize, present: bool| absent[place] = !present;
        match &self.place {
            Place::Paged(paged) => paged.rehearse(digests, places, inserted, answer)?,
            Place::Resident(resident) => {
                let has_mark = |mark| Ok(resident.bits.has_mark(mark));
                rehearse_by_mark(self.shape, has_mark, digests, places, inserted, answer)?;
            }
        }
        Ok(absent)
    }

    /// Reads one page, with the changes made before the call.
    pub fn read_page(&self, number: u32, page: &mut Page) -> Result<()> {
        match &self.place {
            Place::Resident(resident) => resident.bits.copy_page(number, page),
            Place::Paged(paged) => paged.for_each_of([number], |_, read| {
                *page = *read;
                Ok(())
            })?,
        }
        Ok(())
    }

    /// Counts every page that may have a bit, with the changes made before the call.
    pub fn measure(&self) -> Result<RateMeter> {
        let mut meter = RateMeter::new(self.shape);
        match &self.place {
            Place::Resident(resident) => {
                let mut page = [0; PAGE_WORDS];
                for number in 0..self.shape.pages() {
                    resident.bits.copy_page(number, &mut page);
                    meter.add(number, &page);
                }
            }
            Place::Paged(paged) => {
                let mut pages = paged.changed_pages();
                for &leaf in paged.stored().spec.root.keys() {
                    for (number, _) in paged.stored().leaf_entries(leaf, self.shape.pages())? {
                        pages.add(number);
                    }
                }
                paged.for_each_of(pages.pages(), |number, page| {
                    meter.add(number, page);
                    Ok(())
                })?;
            }
        }
        Ok(meter)
    }

    /// `None` if it does not fit, or is in memory.
    pub(in crate::engine::live::layer) fn load(
        &self,
        budget: &Arc<Budget>,
    ) -> Result<Option<LoadedBits>> {
        let (Place::Paged(paged), shape) = (&self.place, self.shape) else { return Ok(None) };
        let Some(charge) = budget.reserve_layer(shape.bytes()) else { return Ok(None) };
        let Some(mut bits) = BitsMut::zeroed(shape) else { return Ok(None) };
        paged.stored().for_each_page(shape.pages(), |number, page| {
            bits.or_page(number, page);
            Ok(())
        })?;
        let resident = Arc::new(Resident { bits: bits.shared().clone(), _charge: charge });
        Ok(Some(LoadedBits { from: paged.stored().clone(), bits, resident }))
    }
}
