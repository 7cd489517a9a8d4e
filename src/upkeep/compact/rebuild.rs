//! Rebuilding a filter from its kept digests as one layer, while inserts and lookups go on.
//!
//! It reads none of the old layers' pages, so it also restores a filter that has lost some.
//!
//! Sorted by value is sorted by page, so it merges the runs, drops repeats and removed keys, and writes
//! the layer front to back with one page in memory.

use std::sync::Arc;

use super::build::{build_in_memory, build_sorted};
use super::shuffle::for_each_shuffled;
use super::sorter::sorted_without;
use crate::engine::live::{FilterHead, View, Writer};
use crate::engine::{Engine, Staged};
use crate::error::{Error, Result};
use crate::filter::{Digest, LayerSpec, PAGE_BYTES, Room, Settings, next_layer, rebuilt_layer};
use crate::storage::pages::{
    FileKind, Files, FilterDefinition, FilterEntry, LayerDefinition, LayerEntry, PageMap,
    PageWriter, files_by_id,
};
use crate::storage::runs::{DigestList, ListWriter};

/// What a rebuild should change.
#[derive(Debug, Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Goal {
    pub fp_rate: Option<f64>,
    /// Give up the capacity that was asked for and is not used.
    pub shrink: bool,
}

impl Goal {
    pub(super) fn settings(self, filter: &FilterHead) -> Settings {
        let settings = filter.settings().clone();
        Settings { fp_rate: self.fp_rate.unwrap_or(settings.fp_rate), ..settings }
    }

    /// The one layer for a filter with so many keys.
    pub(super) fn layer(self, view: &View, keys: u64, room: Room) -> Result<LayerSpec> {
        let layers = view.layers();
        let held = layers.iter().map(|l| l.definition().spec.capacity).fold(0, u64::saturating_add);
        let asked = self.settings(view.head());
        let reserved = if self.shrink { 1 } else { asked.capacity.min(held / asked.keys_each()) };
        let settings = Settings { capacity: reserved.max(1), ..asked };
        match next_layer(&settings, &[])? {
            Some(first) if keys < settings.key_capacity() => Ok(first),
            _ => rebuilt_layer(&settings, keys, room),
        }
    }
}

/// A small filter is made at once, and is durable with the log. Any other starts from the digests
/// that the last checkpoint stored, and catches up with the rest.
pub(super) fn rebuild(engine: &Arc<Engine>, name: &str, goal: Goal, room: Room) -> Result<()> {
    let slot = engine.directory().get(name)?;
    if engine.remake_filter(&slot, |old| rebuild_small(engine, old, goal, room))? {
        tracing::info!(filter = name, keys = slot.last_view().count(), "rebuilt");
        return Ok(());
    }
    engine.checkpoint()?;
    let turn = engine.rebuild_turn();
    let (staged, (old, list, removed)) = Staged::claim(engine, &turn, &slot, |old| {
        // Since the work was planned, another filter may have taken the name.
        if !old.head().can_rebuild() {
            return Err(Error::Busy(format!(
                "filter {name:?} was replaced or rolled back during the compaction; try again"
            )));
        }
        Ok((old.head().clone(), old.head().kept().stored(), old.removed()))
    })?;

    // A view that was held all along would keep layers in memory after their eviction.
    let layer_for = |keys| goal.layer(&*slot.view()?, keys, room);
    let held = slot.view()?.count();
    // A filter that has only grown has few digests to drop, so its list stays as it is.
    let (spec, mut built, mut tidied) = (layer_for(held)?, None, None);
    let is_lean = list.len() <= spec.capacity.min(held.saturating_add(held / 2));
    if let Some(shape) =
        spec.shape.bloom().filter(|_| room == Room::ToGrow && removed.is_empty() && is_lean)
    {
        built = build_in_memory(engine, &list, shape)?;
    }
    let (layer, bits) = match built {
        Some((bits, count)) => (LayerEntry { count, ..first(spec) }, bits),
        None => {
            let list = tidied.insert(sorted_without(engine, &list, &removed)?);
            let mut layer = first(layer_for(list.len())?);
            let bits = build_sorted(engine, list, &mut layer)?;
            (layer, bits)
        }
    };
    let count = layer.count;

    // Until the new filter is attached, a checkpoint could move pages that it shares with the old.
    let version = engine.version();
    let kept = tidied.map_or_else(|| first_stored(engine, &old, list.len()), Ok)?;
    let (mut entry, files) = rebuilt(&old, goal, layer, &bits, &kept);
    entry.definition.id = staged.id();
    // Otherwise some insert or lookup would have to load it.
    let load = slot.view()?.layers().iter().any(|layer| layer.is_resident() && layer.pages() > 16);
    let (kept_now, removed_now) = staged
        .attach(&version, entry, &files, load, |old| (old.head().kept().now(), old.removed()))?;
    drop(version);

    for_each_shuffled(engine, &kept_now, list.len(), |digests| staged.catch_up(digests, false))?;
    drop(kept_now);
    removed_now.for_each_candidate(|digests| {
        let mut later = digests.to_vec();
        removed.drop_from(&mut later)?;
        staged.catch_up(&later, true)
    })?;
    engine.sync(staged.take_over()?.1)?;
    tracing::info!(filter = name, keys = count, "rebuilt");
    Ok(())
}

/// `None` unless its digests and its new layer are few enough pages for the log.
fn rebuild_small(
    engine: &Engine,
    old: &mut Writer,
    goal: Goal,
    room: Room,
) -> Result<Option<(FilterEntry, Files)>> {
    let (context, head, view) = (engine.context(), old.head().clone(), old.view());
    // One page of each file is its page map's leaf.
    let bytes_max = ((context.env.tuning.logged_pages_max - 1) * PAGE_BYTES) as u64;
    if !head.can_rebuild() || head.kept().len() * size_of::<Digest>() as u64 > bytes_max {
        return Ok(None);
    }
    let mut digests = Vec::new();
    head.kept().now().for_each(0, |more| {
        digests.extend_from_slice(more);
        Ok(())
    })?;
    digests.sort_unstable();
    digests.dedup();
    old.removed().drop_from(&mut digests)?;
    let spec = goal.layer(&view, digests.len() as u64, room)?;
    if spec.bytes_at(digests.len() as u64) > bytes_max {
        return Ok(None);
    }
    let mut out = PageWriter::for_staging(context, FileKind::Digests);
    let mut list = ListWriter::new(&out);
    list.push(&digests, &mut out)?;
    let (kept, mut layer) = (list.finish(&mut out)?, first(spec));
    out.finish()?;
    let bits = build_sorted(engine, &kept, &mut layer)?;
    Ok(Some(rebuilt(&head, goal, layer, &bits, &kept)))
}

fn first(spec: LayerSpec) -> LayerEntry {
    LayerEntry::new(LayerDefinition { number: 0, end_micros: None, spec })
}

/// The filter of one layer that is to take over from `old`, whose id it still has.
fn rebuilt(
    old: &FilterHead,
    goal: Goal,
    layer: LayerEntry,
    bits: &PageMap,
    kept: &DigestList,
) -> (FilterEntry, Files) {
    let definition = FilterDefinition { settings: goal.settings(old), ..old.definition() };
    let entry = FilterEntry {
        lossy: old.is_lossy(),
        next_layer: 1,
        layers: vec![LayerEntry { page_map: bits.spec.clone(), ..layer }],
        kept: kept.entry(),
        ..FilterEntry::new(definition, true)
    };
    (entry, files_by_id(bits.files.values().chain(kept.page_map().files.values()).cloned()))
}

/// The first `len` of a filter's stored digests, in the files that hold them now.
fn first_stored(engine: &Engine, filter: &FilterHead, len: u64) -> Result<DigestList> {
    let stored = filter.kept().stored();
    if stored.len() == len {
        return Ok(stored);
    }
    let mut out = PageWriter::new(engine.context(), FileKind::Digests);
    let first = ListWriter::after(&stored, len, &out)?.finish(&mut out)?;
    out.finish()?;
    Ok(first)
}
