//! One layer of a filter, as its writer holds it: Bloom bits or a table, in memory or on disk.

mod bloom;
mod table;

use std::sync::Arc;

use bloom::BloomLayer;
use table::TableLayer;

use super::LayerView;
use super::bloom::frozen::FrozenBits;
use super::table::frozen::FrozenTableLayer;
use crate::engine::live::FilterHead;
use crate::engine::live::flags::chosen;
use crate::error::Result;
use crate::filter::table::Finding;
use crate::filter::{Digest, Shape};
use crate::storage::budget::Account;
use crate::storage::log::{EntryKind, ProbeKind, Record};
use crate::storage::pages::{Files, LayerDefinition, LayerEntry, PageMap, PageWriter};

pub(in crate::engine::live) enum Layer {
    Bloom(BloomLayer),
    Table(TableLayer),
}

/// What a layer does with a run of digests.
#[derive(Default)]
pub(in crate::engine::live) struct Placement {
    /// For each digest, whether it changes the layer.
    pub new: Vec<bool>,
    /// For each digest, whether an earlier generation of a table has it. Empty if there is none.
    pub seen_earlier: Vec<bool>,
    /// The places of the absent digests that come after the layer is full.
    pub overflow: Vec<usize>,
    /// What the stored pages of a table on disk have of each digest.
    stored: Vec<Finding>,
}

/// What the log must say of an insert into one layer.
pub(in crate::engine::live) enum Logged {
    Digests(u32, Vec<Digest>),
    Probes(ProbeKind, Vec<u8>),
    Entries(EntryKind, Vec<u8>),
}

impl Logged {
    /// `None` if there is nothing to say.
    pub fn record(&self, filter: u64) -> Option<Record<'_>> {
        match *self {
            Self::Digests(layer, ref digests) => {
                (!digests.is_empty()).then_some(Record::Insert { filter, layer, digests })
            }
            Self::Probes(kind, ref probes) => {
                (!probes.is_empty()).then_some(Record::Probes { filter, kind, probes })
            }
            Self::Entries(kind, ref entries) => Some(Record::Enter { filter, kind, entries }),
        }
    }
}

/// Runs the same code for either kind.
macro_rules! either {
    ($layer:expr, $name:ident => $body:expr) => {
        match $layer {
            Layer::Bloom($name) => $body,
            Layer::Table($name) => $body,
        }
    };
}

impl Layer {
    pub fn open(
        head: &FilterHead,
        account: &Arc<Account>,
        entry: LayerEntry,
        files: &Files,
    ) -> Self {
        let stored = PageMap::open(head.context(), entry.page_map.clone(), files);
        match entry.definition.spec.shape {
            Shape::Bloom(shape) => {
                Self::Bloom(BloomLayer::open(head, account, &entry, shape, stored))
            }
            Shape::Table(shape) => {
                Self::Table(TableLayer::open(head, account, &entry, shape, stored))
            }
        }
    }

    #[inline]
    pub fn view(&self) -> &LayerView {
        either!(self, layer => layer.view())
    }

    #[inline]
    pub fn definition(&self) -> &LayerDefinition {
        self.view().definition()
    }

    #[inline]
    pub fn as_table(&self) -> Option<&TableLayer> {
        match self {
            Self::Bloom(_) => None,
            Self::Table(table) => Some(table),
        }
    }

    /// When it stops taking inserts, if the filter has a window.
    #[inline]
    pub fn end_micros(&self) -> Option<u64> {
        self.as_table().map_or(self.definition().end_micros, |table| table.newest().end_micros)
    }

    /// Works out what [`Layer::insert`] would do, and changes nothing. May read pages.
    pub fn rehearse(&self, digests: &[Digest]) -> Result<Placement> {
        either!(self, layer => layer.rehearse(digests))
    }

    /// Inserts until the layer is full. A layer on disk needs what [`Layer::rehearse`] gave.
    pub fn insert(
        &mut self,
        digests: &[Digest],
        now: Option<u64>,
        rehearsed: Option<Placement>,
        log: &mut Vec<Logged>,
    ) -> Placement {
        match self {
            Self::Bloom(bloom) => {
                let (number, done) =
                    (bloom.view().definition().number, bloom.insert(digests, rehearsed));
                log.push(match bloom.logs_probes() {
                    Some(kind) => Logged::Probes(kind, kind.probes(digests, &done.new)),
                    None => Logged::Digests(number, chosen(digests, &done.new, true)),
                });
                done
            }
            Self::Table(table) => table.insert(digests, now, rehearsed, log),
        }
    }

    /// Counts a use of so many digests, and brings the layer into memory if that pays by now.
    pub fn use_for(&mut self, digests: usize) {
        self.view().use_for(digests);
        self.take_loaded();
    }

    /// Makes the layer resident, if someone has loaded its pages.
    pub fn take_loaded(&mut self) {
        either!(self, layer => layer.take_loaded());
    }

    /// Gives the layer's memory back, unless it has changes to store first.
    pub fn evict(&mut self) -> bool {
        either!(self, layer => layer.evict())
    }

    /// Takes over the memory of the same layer in an earlier version, and reads only what has
    /// changed. This layer has taken no insert yet.
    pub fn adopt(&mut self, earlier: Self) -> Result<()> {
        match (self, earlier) {
            (Self::Bloom(layer), Self::Bloom(earlier)) => layer.adopt(earlier),
            (Self::Table(layer), Self::Table(earlier)) => layer.adopt(earlier),
            (Self::Bloom(_), Self::Table(_)) | (Self::Table(_), Self::Bloom(_)) => Ok(()),
        }
    }

    /// Sets aside the changes so far, with those of a checkpoint that failed. The entry has no
    /// pages until they are saved.
    pub fn freeze(&mut self) -> (LayerEntry, FrozenLayer) {
        let (definition, count) = (*self.definition(), self.view().count());
        let (table, pages) = match self {
            Self::Bloom(bloom) => (None, FrozenLayer::Bloom(bloom.freeze())),
            Self::Table(table) => (Some(table.entry()), FrozenLayer::Table(table.freeze())),
        };
        (LayerEntry { definition, count, page_map: Default::default(), table }, pages)
    }

    /// Puts what was saved in place of the frozen changes.
    pub fn thaw(&mut self, entry: &LayerEntry, page_map: &Arc<PageMap>) {
        match self {
            Self::Bloom(bloom) => bloom.thaw(page_map),
            Self::Table(table) => table.thaw(entry, page_map),
        }
    }
}

/// A layer at the moment a checkpoint began.
pub(in crate::engine::live) enum FrozenLayer {
    Bloom(FrozenBits),
    Table(FrozenTableLayer),
}

impl FrozenLayer {
    /// Writes the changes, and makes `entry` describe the result.
    pub fn save(&self, entry: &mut LayerEntry, out: &mut PageWriter) -> Result<Arc<PageMap>> {
        let page_map = match self {
            Self::Bloom(bits) => bits.save(out)?,
            Self::Table(table) => table.save(entry, out)?,
        };
        entry.page_map.clone_from(&page_map.spec);
        Ok(page_map)
    }
}

#[inline]
fn count_true(answers: &[bool]) -> u64 {
    answers.iter().map(|&answer| u64::from(answer)).sum()
}
