//! The only right to change a filter: its layers, cursors, clock, kept digests and tombstones.

use std::sync::Arc;

use super::layer::Layer;
use super::{FilterHead, FrozenFilter, Removed, View};
use crate::error::{Error, Result};
use crate::filter::{Digest, LayerSpec, Layout, PAGE_BYTES, Window, growing_table, next_layer};
use crate::storage::budget::Account;
use crate::storage::context::Context;
use crate::storage::log::{EntryKind, ProbeKind, Record};
use crate::storage::pages::{Files, FilterEntry, LayerDefinition, LayerEntry};

/// The last layer that may start a generation. It leaves that generation numbers to grow into.
const GENERATION_LAYER_MAX: u32 = u32::MAX - 1000;

pub(crate) struct Writer {
    head: Arc<FilterHead>,
    account: Arc<Account>,
    staged: bool,
    /// Oldest first, with those that have expired but are not yet dropped.
    layers: Vec<Layer>,
    next_layer: u32,
}

impl Writer {
    pub fn open(context: &Arc<Context>, entry: FilterEntry, files: &Files) -> Self {
        Self::open_charging(context, &context.budget.account(), entry, files)
    }

    /// What waits for a checkpoint is charged to `account`.
    pub(super) fn open_charging(
        context: &Arc<Context>,
        account: &Arc<Account>,
        mut entry: FilterEntry,
        files: &Files,
    ) -> Self {
        let (staged, next_layer) = (entry.staged, entry.next_layer);
        let stored = std::mem::take(&mut entry.layers);
        let head = FilterHead::open(context, account, entry, files);
        let layers = stored.into_iter().map(|layer| Layer::open(&head, account, layer, files));
        Self { layers: layers.collect(), head, account: account.clone(), staged, next_layer }
    }

    pub fn head(&self) -> &Arc<FilterHead> {
        &self.head
    }

    pub fn id(&self) -> u64 {
        self.head.id()
    }

    /// Whether it is being built, and hidden until it takes over its name.
    pub fn is_staged(&self) -> bool {
        self.staged
    }

    /// About the space that its end would free.
    pub fn bytes(&self) -> u64 {
        let layers: u64 = self.layers.iter().map(|layer| layer.view().bytes()).sum();
        let digests =
            (self.head.kept().len() + self.head.tombstones().len()) * size_of::<Digest>() as u64;
        layers + digests + self.head.jobs().stored_bytes() + PAGE_BYTES as u64
    }

    pub fn layer_count(&self) -> usize {
        self.layers.len()
    }

    /// Whether it has the layer that an insert or its entries went into, of the right kind.
    pub fn has_place_for(&self, record: &Record) -> bool {
        self.layers.iter().any(|held| match (record, held) {
            (Record::Insert { layer, .. }, Layer::Bloom(_)) => held.definition().number == *layer,
            (Record::Probes { kind, .. }, _) => ProbeKind::of(held.definition()) == Some(*kind),
            (Record::Enter { kind, .. }, Layer::Table(table)) => {
                held.definition().number == kind.layer && table.allows(*kind)
            }
            _ => false,
        })
    }

    fn layer_mut(&mut self, number: u32) -> Option<&mut Layer> {
        self.layers.iter_mut().rfind(|held| held.definition().number == number)
    }

    pub(super) fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// With the head, since a borrow of the layers alone would keep it out of reach.
    #[inline]
    pub(super) fn layers_mut(&mut self) -> (&mut [Layer], &FilterHead) {
        (&mut self.layers, &self.head)
    }

    pub fn view(&self) -> View {
        View::new(&self.head, self.layers.iter().map(Layer::view))
    }

    /// Whether lookups through `view` see all that the filter has.
    #[inline]
    pub fn is_shown_by(&self, view: &View) -> bool {
        view.shows(&self.head, self.layers.iter().map(Layer::view))
    }

    /// Repeats a record about this filter. It makes no decision of its own.
    pub fn apply(&mut self, record: &Record) -> Result<()> {
        assert_eq!(record.filter(), Some(self.id()), "a record went to another filter");
        match record {
            Record::Padding(_)
            | Record::NextSegment { .. }
            | Record::StoreCursor { .. }
            | Record::Create { .. }
            | Record::Stage { .. }
            | Record::Drop { .. } => {}
            Record::TakeOver { .. } => self.staged = false,
            Record::AddLayer { layer, .. } => self.add_layer(*layer),
            Record::Time { micros, .. } => {
                self.head.advance_logged_time(*micros);
                self.layers.retain(|layer| layer.view().expiry() > *micros);
                for layer in &mut self.layers {
                    if let Layer::Table(table) = layer {
                        table.expire(*micros);
                    }
                }
                self.head.removals().expire(*micros);
            }
            Record::Cursor { name, value, .. } => self.head.set_cursor(name, value),
            Record::AddGeneration { layer, number, end_micros, .. } => {
                let head = self.head.clone();
                if let Some(Layer::Table(table)) = self.layer_mut(*layer) {
                    table.add_generation(&head, *number, *end_micros);
                }
            }
            Record::Insert { .. } | Record::Probes { .. } | Record::Enter { .. }
                if !self.has_place_for(record) =>
            {
                let problem = format!("the log fills a layer that {:?} lacks", self.head.name());
                return Err(Error::corrupt(self.head.context().dir.path(), 0, problem));
            }
            Record::Insert { layer, digests, .. } => {
                let removed = self.head.tombstones().which(digests)?;
                if let Some(Layer::Bloom(layer)) = self.layer_mut(*layer) {
                    layer.replay(digests);
                }
                self.keep(digests, removed);
            }
            Record::Probes { kind, probes, .. } => {
                if let Some(Layer::Bloom(layer)) = self.layer_mut(kind.layer()) {
                    layer.replay(&kind.digests(probes));
                }
            }
            Record::Enter { kind, entries, .. } => {
                let digests = kind.digests(entries);
                let removed =
                    kind.whole.then(|| self.head.tombstones().which(&digests)).transpose()?;
                if let Some(Layer::Table(table)) = self.layer_mut(kind.layer) {
                    table.replay(*kind, &digests);
                }
                if let Some(removed) = removed {
                    self.keep(&digests, removed);
                }
            }
            Record::Keep { digests, .. } => {
                self.keep(digests, self.head.tombstones().which(digests)?);
            }
            Record::Remove { digests, .. } => {
                let tombstones = self.head.tombstones();
                let stay = tombstones.select(digests, false)?;
                tombstones.set(&stay, &mut vec![true; stay.len()], true);
            }
            Record::RemoveUntil { micros, digests, .. } => {
                if self.head.settings().window.is_some() {
                    self.head.removals().add(*micros, digests);
                }
            }
            Record::Expiry { micros, .. } => self.head.set_expiry_micros(*micros),
            Record::Job { piece, .. } => self.head.jobs().add(&self.account, piece),
            Record::Rename { name, .. } => self.head.rename(name),
        }
        Ok(())
    }

    /// Counts a record's entries in their table's figures, and does nothing else.
    pub fn count_entries(&mut self, kind: EntryKind, entries: &[u8]) {
        if let Some(Layer::Table(table)) = self.layer_mut(kind.layer) {
            table.count(kind, entries.len() / kind.bytes());
        }
    }

    /// Puts entries whose table or generation is lost in the newest, as if they came now. The
    /// [`Writer::opening_records`] have been applied.
    pub fn enter_anew(&mut self, kind: EntryKind, entries: &[u8]) -> Result<()> {
        let chain: Vec<_> = self.layers.iter().map(|layer| layer.definition().spec).collect();
        if let Some(Layer::Bloom(_)) = self.layers.last()
            && let Some(spec) = next_layer(self.head.settings(), &chain)?
        {
            self.add_layer(self.define_layer(None, spec));
        }
        if let Some(Layer::Table(table)) = self.layers.last_mut() {
            let (layer, generation) = (table.view().definition().number, table.newest().number);
            let anew = EntryKind { layer, generation, renewed_by: 0, ..kind };
            if table.allows(anew) {
                table.replay(anew, &kind.digests(entries));
            }
        }
        Ok(())
    }

    /// Applies records that hold no digests, which need no page.
    pub fn apply_own(&mut self, records: &[Record]) {
        for record in records {
            self.apply(record).expect("only a record with digests can fail");
        }
    }

    /// Adds a layer, unless this one was added before.
    pub(super) fn add_layer(&mut self, definition: LayerDefinition) {
        if definition.number >= self.next_layer {
            let entry = LayerEntry::new(definition);
            self.layers.push(Layer::open(&self.head, &self.account, entry, &Files::new()));
            self.next_layer = definition.number + 1;
        }
    }

    pub(super) fn define_layer(&self, end_micros: Option<u64>, spec: LayerSpec) -> LayerDefinition {
        LayerDefinition { number: self.next_layer, end_micros, spec }
    }

    /// What must be logged and applied before an insert: the first layer, or a new generation's.
    pub fn opening_records(&self) -> Result<Vec<Record<'static>>> {
        let settings = self.head.settings();
        let newest = self.layers.last();
        let (filter, mut records, mut end_micros) = (self.id(), Vec::new(), None);
        if let Some(window) = settings.window {
            let micros = self.head.now().ok_or_else(|| {
                Error::Invalid(format!(
                    "filter {:?} runs on event time, and has none yet; call advance_time first",
                    self.head.name()
                ))
            })?;
            if newest.is_some_and(|layer| layer.end_micros() > Some(micros)) {
                return Ok(records);
            }
            if self.next_layer > GENERATION_LAYER_MAX {
                return Err(Error::Unsupported(format!(
                    "filter {:?} has had four billion layers, the most there can be; replace \
                     it, with a longer window",
                    self.head.name()
                )));
            }
            records.push(Record::Time { filter, micros });
            let end = *end_micros.insert(micros.saturating_add(window.micros / Window::PARTS));
            if settings.layout == Layout::Table {
                records.push(self.next_generation(micros, end)?);
                return Ok(records);
            }
        } else if newest.is_some() {
            return Ok(records);
        }
        if let Some(spec) = next_layer(settings, &[])? {
            records.push(Record::AddLayer { filter, layer: self.define_layer(end_micros, spec) });
        }
        Ok(records)
    }

    /// What begins a generation in a window of tables.
    fn next_generation(&self, now: u64, end_micros: u64) -> Result<Record<'static>> {
        let (filter, mut tables) = (self.id(), self.layers.iter().filter_map(Layer::as_table));
        let spent = tables.clone().map(|table| table.rate(now)).sum();
        if let Some(table) = tables.next_back().filter(|table| table.takes_next_generation(now)) {
            let (layer, number) = (table.view().definition().number, table.newest().number + 1);
            return Ok(Record::AddGeneration { filter, layer, number, end_micros });
        }
        let spec = growing_table(self.head.settings(), spent)?;
        Ok(Record::AddLayer { filter, layer: self.define_layer(Some(end_micros), spec) })
    }

    /// Notes that these were inserted, of which those that `removed` flags had tombstones. Tells for
    /// each whether that undid a removal; empty if none did.
    #[inline]
    pub(super) fn keep(&mut self, digests: &[Digest], mut removed: Vec<bool>) -> Vec<bool> {
        if !self.head.settings().keep_digests {
            return self.head.removals().lift(digests);
        }
        self.head.kept().extend(digests);
        self.head.tombstones().set(digests, &mut removed, false);
        removed
    }

    /// Gives a tombstone to each digest that [`Writer::contains_many`] has `found`. Of repeats, only
    /// the first keeps its flag.
    pub fn remove_found(&mut self, digests: &[Digest], found: &mut [bool]) {
        self.head.tombstones().set(digests, found, true);
    }

    /// Takes on the jobs of the filter that this is a rebuild of.
    pub fn inherit_jobs(&mut self, old: &FilterHead) {
        if let Some(jobs) = old.jobs().now() {
            self.head.jobs().start_from(&self.account, jobs);
        }
    }

    /// The tombstones as they are now.
    pub fn removed(&mut self) -> Removed {
        self.head.tombstones().now()
    }

    /// Removes digests from a window. Tells for each whether it was not removed already, and gives
    /// the time by which their bits are gone. `None` if there is no generation to remove them from.
    pub fn remove_from_window(&mut self, digests: &[Digest]) -> Option<(Vec<bool>, u64)> {
        self.head.settings().window?;
        let micros = self.layers.last()?.view().expiry();
        Some((self.head.removals().add(micros, digests), micros))
    }

    /// Tells for each digest whether the filter reports it. May read pages.
    pub fn contains_many(&mut self, digests: &[Digest]) -> Result<Vec<bool>> {
        self.use_layers(digests.len());
        self.view().contains_many(digests)
    }

    /// Counts a use of so many digests in each current layer, and loads those that it pays for.
    pub fn use_layers(&mut self, digests: usize) {
        let now = self.head.now().unwrap_or(0);
        let Some((newest, older)) = self.layers.split_last_mut() else { return };
        if newest.view().expiry() > now {
            newest.use_for(digests);
        }
        // Each time that the buffers of a layer on disk fill, all its pages are written. Room for
        // them, or for that layer, saves more than room for an older one, which is only read.
        let budget = self.account.budget();
        let small_bytes = budget.parts(1).filter(|_| !newest.view().is_resident());
        for layer in older.iter_mut().filter(|layer| layer.view().expiry() > now) {
            if small_bytes.is_none_or(|small| layer.view().bytes() <= small) {
                layer.use_for(digests);
            } else if budget.buffered() > budget.buffered_max() / 2 {
                layer.evict();
            }
        }
    }

    /// How many regions of its table are nearly full.
    pub fn repacks_due(&self) -> usize {
        self.layers.last().and_then(Layer::as_table).map_or(0, |table| table.repacks_due())
    }

    /// Repacks one of them, which changes no answer. `false` if none is left.
    pub fn repack_ahead(&mut self) -> bool {
        match self.layers.last_mut() {
            Some(Layer::Table(table)) => table.repack_ahead(),
            Some(Layer::Bloom(_)) | None => false,
        }
    }

    /// Takes in the layers that lookups have loaded.
    pub fn take_loaded(&mut self) {
        for layer in &mut self.layers {
            layer.take_loaded();
        }
    }

    /// Counts a tick, and gives back the memory of the layers that have been idle for so many.
    /// `false` if one has changes to store first.
    pub fn evict_idle(&mut self, idle_ticks: u32) -> bool {
        let mut all = true;
        for layer in &mut self.layers {
            layer.take_loaded();
            if layer.view().idleness().is_some_and(|idleness| idleness.age() >= idle_ticks) {
                all &= layer.evict();
            }
        }
        all
    }

    /// Takes over the memory of the same filter in an earlier version of one epoch, within which a
    /// layer only ever gains keys.
    pub fn adopt(&mut self, earlier: Self) -> Result<()> {
        for old in earlier.layers {
            let same = self.layers.iter_mut().find(|layer| layer.definition() == old.definition());
            match same.map(|layer| layer.adopt(old)) {
                // The damage may be the earlier version's. The layer then starts on disk.
                None | Some(Ok(()) | Err(Error::Corrupt(_))) => {}
                Some(Err(error)) => return Err(error),
            }
        }
        Ok(())
    }

    /// Marks the moment that a checkpoint will store.
    pub fn freeze(&mut self) -> FrozenFilter {
        let layers = self.layers.iter_mut().map(Layer::freeze).collect();
        FrozenFilter::new(&self.head, self.staged, self.next_layer, layers)
    }

    /// Forgets the changes that `saved` has stored. It must follow the latest freeze.
    pub fn thaw(&mut self, saved: &FrozenFilter) {
        assert!(saved.is_of(&self.head), "another filter was frozen");
        for (entry, page_map) in saved.layer_page_maps() {
            // It may have expired meanwhile.
            if let Some(layer) = self.layer_mut(entry.definition.number) {
                layer.thaw(entry, page_map);
            }
        }
        saved.thaw_digests();
    }
}
