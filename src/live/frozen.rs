//! A filter at the moment a checkpoint began.

use std::sync::Arc;

use super::FilterHead;
use super::layer::FrozenLayer;
use super::tombstones::FrozenTombstones;
use crate::error::Result;
use crate::pages::{DigestsEntry, FileKind, Files, FilterEntry, PageFile, PageWriter, Table};

/// The page files that one version adds.
pub(crate) struct Outputs {
    pub bits: PageWriter,
    pub digests: PageWriter,
}

impl Outputs {
    pub fn of(&mut self, kind: FileKind) -> &mut PageWriter {
        match kind {
            FileKind::Bits => &mut self.bits,
            FileKind::Digests => &mut self.digests,
        }
    }

    /// Makes the files' contents durable, and gives those that took any page.
    pub fn finish(self) -> Result<Files> {
        let files = [self.bits.finish()?, self.digests.finish()?];
        Ok(files.into_iter().flatten().map(|file| (file.entry().id, file)).collect())
    }
}

pub(crate) struct FrozenFilter {
    head: Arc<FilterHead>,
    /// Its tables are empty until it is saved.
    entry: FilterEntry,
    layers: Vec<FrozenLayer>,
    tombstones: FrozenTombstones,
    /// Once saved, in the order of the entry's.
    tables: Vec<Arc<Table>>,
}

impl FrozenFilter {
    pub(super) fn new(
        head: &Arc<FilterHead>,
        staged: bool,
        next_layer: u32,
        layers: Vec<FrozenLayer>,
    ) -> Self {
        let tombstones = head.tombstones().freeze();
        let entry = FilterEntry {
            lossy: head.is_lossy(),
            digests_incomplete: head.has_lost_digests(),
            time_micros: head.logged_time(),
            next_layer,
            layers: layers.iter().map(FrozenLayer::entry).collect(),
            cursors: head.cursors(),
            kept: DigestsEntry { count: head.kept().len(), ..Default::default() },
            tombstones: DigestsEntry { count: tombstones.count, ..Default::default() },
            expiry_micros: head.expiry_micros(),
            removals: head.removals().to_entry(),
            ..FilterEntry::new(head.definition(), staged)
        };
        Self { head: head.clone(), entry, layers, tombstones, tables: Vec::new() }
    }

    pub fn id(&self) -> u64 {
        self.head.id()
    }

    pub(super) fn is_of(&self, head: &Arc<FilterHead>) -> bool {
        Arc::ptr_eq(&self.head, head)
    }

    pub fn entry(&self) -> &FilterEntry {
        &self.entry
    }

    pub fn mark_lossy(&mut self) {
        self.entry.lossy = true;
    }

    pub fn save(&mut self, out: &mut Outputs) -> Result<()> {
        let head = &self.head;
        for layer in &self.layers {
            self.tables.push(layer.save(&mut out.bits)?);
        }
        self.tables.push(head.kept().save(self.entry.kept.count, &mut out.digests)?);
        let tombstones =
            head.tombstones().save(head.context(), &mut self.tombstones, &mut out.digests);
        self.tables.push(tombstones?);
        for ((_, spec), table) in self.entry.tables_mut().zip(&self.tables) {
            spec.clone_from(&table.spec);
        }
        Ok(())
    }

    /// The files that its saved tables use.
    pub fn files(&self) -> impl Iterator<Item = (u64, Arc<PageFile>)> {
        self.tables.iter().flat_map(|table| table.files.clone())
    }

    /// Each saved layer's number and table.
    pub(super) fn layer_tables(&self) -> impl Iterator<Item = (u32, &Arc<Table>)> {
        self.entry.layers.iter().map(|layer| layer.definition.number).zip(&self.tables)
    }

    pub(super) fn thaw_digests(&self) {
        let [.., kept, tombstones] = self.tables.as_slice() else {
            panic!("a filter is thawed before it is saved");
        };
        self.head.kept().thaw(kept.clone(), self.entry.kept.count);
        self.head.tombstones().thaw(tombstones.clone(), &self.tombstones);
    }
}
