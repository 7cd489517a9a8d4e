//! Rebuilding a filter from its kept digests as one layer, while inserts and lookups go on.
//!
//! It reads none of the old layers' pages, so it also restores a filter that has lost some.

use std::sync::Arc;

use super::sort::{Sorted, sort_digests};
use crate::engine::{Engine, Staged};
use crate::error::{Error, Result};
use crate::filter::{
    BitsMut, Kind, LayerSpec, PAGE_WORDS, Settings, Shape, dispatch, next_layer, rebuilt_layer,
};
use crate::live::{View, read_digests};
use crate::pages::{
    DigestsEntry, Editor, FileKind, Files, FilterDefinition, FilterEntry, LayerDefinition,
    LayerEntry, PageWriter, Table,
};

/// What a rebuild should change.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Goal {
    pub fp_rate: Option<f64>,
    /// Give up the capacity that was asked for and is not used.
    pub shrink: bool,
}

impl Goal {
    fn settings(self, view: &View) -> Settings {
        let settings = view.head().settings().clone();
        Settings { fp_rate: self.fp_rate.unwrap_or(settings.fp_rate), ..settings }
    }

    /// The one layer for a filter with so many keys.
    pub(super) fn layer(self, view: &View, keys: u64) -> Result<LayerSpec> {
        let layers = view.layers();
        let held = layers.iter().map(|l| l.definition().spec.capacity).fold(0, u64::saturating_add);
        let reserved =
            if self.shrink { 1 } else { view.head().settings().capacity.min(held).max(1) };
        let settings = Settings { capacity: reserved, ..self.settings(view) };
        match next_layer(&settings, &[])? {
            Some(first) if keys < reserved => Ok(first),
            _ => rebuilt_layer(&settings, keys),
        }
    }
}

pub(super) fn rebuild(engine: &Arc<Engine>, name: &str, goal: Goal) -> Result<()> {
    let slot = engine.directory().get(name)?;
    let (staged, (old, sorted_count, removed)) = Staged::claim(engine, &slot, |old| {
        // Since the work was planned, another filter may have taken the name.
        if !old.head().can_rebuild() {
            return Err(Error::Busy(format!(
                "filter {name:?} was replaced or rolled back during the compaction; try again"
            )));
        }
        let (count, removed) = (old.head().kept().len(), old.head().tombstones().to_vec());
        Ok((old, count, removed))
    })?;
    let sorted = sort_digests(engine, old.head(), sorted_count, removed)?;
    let spec = goal.layer(&old, sorted.count)?;
    let bits = write_layer(engine, &sorted, spec.shape)?;

    let settings = goal.settings(&old);
    let definition = FilterDefinition { id: staged.id(), settings, ..old.head().definition() };
    let entry = FilterEntry {
        lossy: old.head().is_lossy(),
        next_layer: 1,
        layers: vec![LayerEntry {
            definition: LayerDefinition { number: 0, end_micros: None, spec },
            count: sorted.count.min(spec.shape.bits()),
            table: bits.spec.clone(),
        }],
        kept: DigestsEntry { count: sorted.count, table: sorted.table.spec.clone() },
        ..FilterEntry::new(definition, true)
    };
    let files: Files = bits.files.clone().into_iter().chain(sorted.table.files.clone()).collect();
    // Otherwise some insert or lookup would have to load it.
    let load = old.layers().iter().any(|layer| layer.is_resident() && layer.shape().pages() > 16);
    let copied_from = staged.attach(entry, &files, load, |old| old.kept().len())?;
    old.head().kept().for_each_batch(sorted_count, copied_from, |digests| {
        staged.insert(&digests, false).map(drop)
    })?;
    engine.journal().sync(staged.take_over()?.1)?;
    tracing::info!(filter = name, keys = sorted.count, "rebuilt");
    Ok(())
}

fn write_layer(engine: &Engine, sorted: &Sorted, shape: Shape) -> Result<Arc<Table>> {
    let context = engine.context();
    let mut out = PageWriter::new(context, FileKind::Bits);
    let mut editor = Editor::new(&Table::empty(context), &out);
    let mut page = [0; PAGE_WORDS];
    if shape.is_page_local() {
        // Sorted digests come page by page, so one page is all the memory that this takes.
        let mut current = 0;
        read_digests(&sorted.table, 0, sorted.count, |digests| {
            engine.journal().check_writable()?;
            for &digest in digests {
                dispatch!(shape, kind => for mark in kind.marks(digest) {
                    if mark.page() != current {
                        editor.put(current, &page, &mut out)?;
                        (current, page) = (mark.page(), [0; PAGE_WORDS]);
                    }
                    mark.set(&mut page);
                });
            }
            Ok(())
        })?;
        editor.put(current, &page, &mut out)?;
    } else {
        let memory = context.budget.reserve_layer(shape.bytes());
        let (_charge, mut bits) = memory.zip(BitsMut::zeroed(shape)).ok_or_else(|| {
            Error::OutOfMemory(format!(
                "rebuilding a classic filter needs {} of memory beside the old one; raise the \
                 memory limit",
                bytesize::ByteSize(shape.bytes())
            ))
        })?;
        read_digests(&sorted.table, 0, sorted.count, |digests| {
            bits.insert(digests, &mut vec![false; digests.len()]);
            engine.journal().check_writable()
        })?;
        for number in 0..shape.pages() {
            bits.shared().copy_page(number, &mut page);
            editor.put(number, &page, &mut out)?;
        }
    }
    let table = editor.finish(&mut out)?;
    out.finish().map(|_| table)
}
