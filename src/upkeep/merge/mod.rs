//! Adding one filter's keys to another: from its digests, or as a union of layers.

mod layers;

use std::sync::Arc;

use layers::{GROWTH_RESERVE, join_bits, join_tables};

use crate::engine::live::{Body, FilterHead, LayerView, TableView, View};
use crate::engine::{Engine, Slot, Staged, Version};
use crate::error::{Error, Result};
use crate::filter::table::TableShape;
use crate::filter::{GrowsBy, LayerSpec, Settings, Shape, next_layer};
use crate::storage::pages::{FilterEntry, LayerDefinition, LayerEntry, PageMap, PageWriter};
use crate::upkeep::compact::for_each_shuffled;

/// A layer that has no twin to be joined with may take this share of the unused error budget.
const UNPAIRED_SHARE: f64 = 0.25;

pub(crate) fn merge(engine: &Arc<Engine>, slot: &Arc<Slot>, other: &View) -> Result<()> {
    let (target, source) = (slot.view()?.head().clone(), other.head());
    engine.check_writable()?;
    let ((to, a), (from, b)) =
        ((target.name(), target.settings()), (source.name(), source.settings()));
    if Arc::ptr_eq(&target, source) {
        Ok(())
    } else if a.imported_from() != b.imported_from() {
        let origin = |settings: &Settings| match settings.imported_from() {
            Some(source) => format!("was imported from {source}"),
            None => "was not imported".into(),
        };
        refuse(format!(
            "{to:?} {} and {from:?} {}, so they hash keys differently; insert the keys instead",
            origin(a),
            origin(b)
        ))
    } else if !a
        .documents
        .zip(b.documents)
        .map_or(a.documents == b.documents, |(a, b)| a.agrees_with(b))
    {
        let reads = |settings: &Settings| match settings.documents {
            Some(documents) => format!("takes documents with {documents}"),
            None => "takes plain keys".into(),
        };
        refuse(format!("{to:?} {} and {from:?} {}; insert the texts instead", reads(a), reads(b)))
    } else if a.documents.is_none()
        && a.form != b.form
        && !(a.form.is_plain() && a.command_form == b.form)
    {
        refuse(format!(
            "the key form of {to:?} is {} and that of {from:?} is {}, so the same text would be \
             another key there; insert the keys instead",
            a.form, b.form
        ))
    } else if (a.hash, a.seed) != (b.hash, b.seed) {
        refuse(format!(
            "{to:?} has seed {} and the {} layout, but {from:?} has seed {} and the {} layout; \
             create filters that will be merged with the same seed, or one like the other",
            a.seed, a.layout, b.seed, b.layout
        ))
    } else if b.keep_digests && source.has_lost_digests() {
        refuse(format!("some digests of {from:?} were lost; insert its keys from their source"))
    } else if b.keep_digests {
        merge_digests(engine, slot, source)
    } else {
        check_union(&target, source)?;
        unite(engine, slot, other)
    }
}

fn refuse(why: String) -> Result<()> {
    Err(Error::Unsupported(format!("cannot merge: {why}")))
}

fn check_union(target: &FilterHead, source: &FilterHead) -> Result<()> {
    if target.settings().keep_digests {
        let (to, from) = (target.name(), source.name());
        refuse(format!("{to:?} keeps digests and {from:?} has none; insert its keys instead"))
    } else if target.settings().window.is_some() || source.settings().window.is_some() {
        refuse("bits cannot be united across a window; insert the keys instead".into())
    } else {
        Ok(())
    }
}

/// Inserts into a staged copy, which shares the target's pages, and lets that take over.
fn merge_digests(engine: &Arc<Engine>, target: &Arc<Slot>, source: &FilterHead) -> Result<()> {
    let staged = Staged::copy(engine, target)?;
    for_each_shuffled(engine, &source.kept().now(), 0, |digests| {
        staged.insert(&source.tombstones().select(digests, false)?).map(drop)
    })?;
    engine.sync(staged.take_over()?.1)
}

fn unite(engine: &Engine, target: &Slot, source: &View) -> Result<()> {
    engine.rewrite_filter(target, |version, entry, out| {
        // A replacement may have taken over while this waited for a checkpoint.
        check_union(target.view()?.head(), source.head())?;
        let layers: Vec<_> = source.layers().iter().filter(|layer| layer.count() > 0).collect();
        let touched = |layer: &LayerView| match layer.body() {
            Body::Bloom(bloom) => {
                layer.bytes().min(layer.count().saturating_mul(bloom.shape().hashes().into()) << 12)
            }
            // The union of two tables is written whole.
            Body::Table(_) => {
                layer.bytes() + entry.layers.last().map_or(0, |mine| mine.page_map.bytes())
            }
        };
        engine.context().dir.check_space(layers.iter().map(|layer| touched(layer)).sum())?;

        // All its tables go into one, and in one pass, since what a pass writes cannot be read yet.
        let (tables, blooms): (Vec<_>, Vec<_>) =
            layers.into_iter().partition(|layer| table_of(layer).is_some());
        let mut joined = Vec::new();
        for group in blooms.chunks(1).chain([&tables[..]]).filter(|group| !group.is_empty()) {
            let (rate, allowed, number) = add_layer(version, entry, group, &joined, &mut out.bits)?;
            if rate > allowed {
                return Err(Error::Unsupported(format!(
                    "cannot merge: a layer of {:?} would have a false-positive rate of \
                     {rate:.2e}, where {allowed:.2e} is allowed; merge into a filter with more \
                     room, or from one that keeps digests",
                    target.name()
                )));
            }
            joined.push(number);
        }
        Ok(())
    })
}

fn table_of(layer: &LayerView) -> Option<&TableView> {
    match layer.body() {
        Body::Table(table) => Some(table),
        Body::Bloom(_) => None,
    }
}

fn count(layers: &[&LayerView]) -> u64 {
    layers.iter().map(|layer| layer.count()).sum()
}

/// Joins a Bloom layer, or some tables, with the layer of the target that suits them, or else copies
/// them in as one. Gives the rate of the result, the rate that it may have, and its number.
fn add_layer(
    version: &Version,
    entry: &mut FilterEntry,
    layers: &[&LayerView],
    joined: &[u32],
    out: &mut PageWriter,
) -> Result<(f64, f64, u32)> {
    let (shape, is_table) = (layers[0].definition().spec.shape, table_of(layers[0]).is_some());
    let chain: Vec<_> = entry.layers.iter().map(|mine| mine.definition.spec).collect();
    let settings = &entry.definition.settings;
    if is_table
        && settings.grows_by == GrowsBy::Table
        && entry.layers.last().is_none_or(|last| last.table.is_none())
        && let Some(spec) = next_layer(settings, &chain)?
    {
        entry.layers.push(LayerEntry::new(LayerDefinition {
            number: entry.next_layer,
            end_micros: None,
            spec,
        }));
        entry.next_layer += 1;
    }
    let twin = match is_table {
        true => entry.layers.last_mut().filter(|last| last.table.is_some()),
        false => entry.layers.iter_mut().find(|mine| {
            mine.definition.spec.shape == shape && !joined.contains(&mine.definition.number)
        }),
    };
    let Some(mine) = twin else { return adopt_layer(entry, layers, out) };
    let (rate, allowed) = join(mine, version.page_map(&mine.page_map), layers, out)?;
    Ok((rate, allowed, mine.definition.number))
}

/// Gives the rate of the result, and the rate that it may have.
fn join(
    mine: &mut LayerEntry,
    stored: Arc<PageMap>,
    others: &[&LayerView],
    out: &mut PageWriter,
) -> Result<(f64, f64)> {
    let LayerSpec { shape, budget, .. } = mine.definition.spec;
    match (shape, others[0].body()) {
        (Shape::Table(shape), Body::Table(_)) => {
            let tables: Vec<_> =
                others.iter().filter_map(|it| Some((table_of(it)?, it.count()))).collect();
            join_tables(mine, shape, stored, &tables, out)
        }
        (Shape::Bloom(_), Body::Bloom(bloom)) => {
            Ok((join_bits(mine, &stored, bloom, count(others), out)?, budget))
        }
        (Shape::Table(_), Body::Bloom(_)) | (Shape::Bloom(_), Body::Table(_)) => {
            unreachable!("twins are of one kind")
        }
    }
}

/// Copies a layer in as a sealed one. Gives its rate, the rate it may have, and its number.
fn adopt_layer(
    entry: &mut FilterEntry,
    layers: &[&LayerView],
    out: &mut PageWriter,
) -> Result<(f64, f64, u32)> {
    // A table that grows holds all the budget that is left, and can spare what it has not reached.
    let claim = |layer: &LayerEntry| match (&layer.table, layer.definition.spec) {
        (Some(table), spec) if spec.is_growing_table() => {
            table.lengths.ceiling() + spec.budget * GROWTH_RESERVE
        }
        (_, spec) => spec.budget,
    };
    let spent: f64 = entry.layers.iter().map(claim).sum();
    let allowed = (entry.definition.settings.key_rate() - spent).max(0.0) * UNPAIRED_SHARE;
    let spec = LayerSpec { capacity: count(layers), ..layers[0].definition().spec };
    let mut copy =
        LayerEntry::new(LayerDefinition { number: entry.next_layer, end_micros: None, spec });
    let (rate, _) = join(&mut copy, PageMap::empty(out.context()), layers, out)?;
    let budget =
        rate.max(if copy.table.is_some() { TableShape::RATE_MIN } else { f64::MIN_POSITIVE });
    copy.definition.spec.budget = budget;
    if let Some(table) =
        entry.layers.last_mut().filter(|last| last.definition.spec.is_growing_table())
    {
        table.definition.spec.budget =
            (table.definition.spec.budget - budget).max(TableShape::RATE_MIN);
    }
    let number = copy.definition.number;
    entry.next_layer += 1;
    entry.layers.insert(0, copy);
    Ok((rate, allowed, number))
}
