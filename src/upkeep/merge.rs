//! Adding one filter's keys to another: from its digests, or as a union of bits.

use std::sync::Arc;

use crate::engine::live::{FilterHead, LayerView, View};
use crate::engine::{Engine, Slot, Staged};
use crate::error::{Error, Result};
use crate::filter::{LayerSpec, PAGE_WORDS, RateMeter, Settings, keys_for_fill};
use crate::storage::context::Context;
use crate::storage::pages::{
    FilterEntry, LayerDefinition, LayerEntry, PageMap, PageMapEditor, PageWriter,
};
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
    let context = engine.context();
    engine.rewrite_filter(target, |version, entry, out| {
        // A replacement may have taken over while this waited for a checkpoint.
        check_union(target.view()?.head(), source.head())?;
        let layers: Vec<_> = source.layers().iter().filter(|layer| layer.count() > 0).collect();
        let touched = |l: &LayerView| l.count().saturating_mul(l.shape().hashes().into()) << 12;
        context.dir.check_space(layers.iter().map(|l| l.shape().bytes().min(touched(l))).sum())?;

        let mut joined = Vec::new();
        for layer in &layers {
            let is_twin = |mine: &&mut LayerEntry| {
                mine.definition.spec.shape == layer.shape()
                    && !joined.contains(&mine.definition.number)
            };
            let (rate, allowed, number) = match entry.layers.iter_mut().find(is_twin) {
                Some(mine) => {
                    let rate = join(mine, &version.page_map(&mine.page_map), layer, &mut out.bits)?;
                    (rate, mine.definition.spec.budget, mine.definition.number)
                }
                None => adopt_layer(context, entry, layer, &mut out.bits)?,
            };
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

/// Copies a layer in as a sealed one. Gives its rate, the rate it may have, and its number.
fn adopt_layer(
    context: &Arc<Context>,
    entry: &mut FilterEntry,
    layer: &LayerView,
    out: &mut PageWriter,
) -> Result<(f64, f64, u32)> {
    let spent: f64 = entry.layers.iter().map(|layer| layer.definition.spec.budget).sum();
    let allowed = (entry.definition.settings.key_rate() - spent).max(0.0) * UNPAIRED_SHARE;
    let spec = LayerSpec { capacity: layer.count(), ..layer.definition().spec };
    let definition = LayerDefinition { number: entry.next_layer, end_micros: None, spec };
    let mut copy = LayerEntry { definition, count: 0, page_map: Default::default() };
    let rate = join(&mut copy, &PageMap::empty(context), layer, out)?;
    copy.definition.spec.budget = rate.max(f64::MIN_POSITIVE);
    entry.next_layer += 1;
    entry.layers.insert(0, copy);
    Ok((rate, allowed, definition.number))
}

/// Sets the bits of `other` in `mine`, whose pages are `stored`, and gives the rate of the result.
fn join(
    mine: &mut LayerEntry,
    stored: &Arc<PageMap>,
    other: &LayerView,
    out: &mut PageWriter,
) -> Result<f64> {
    let LayerSpec { shape, capacity, .. } = mine.definition.spec;
    let (mut editor, mut meter) = (PageMapEditor::new(stored, out), RateMeter::new(shape));
    let (mut page, mut theirs) = ([0; PAGE_WORDS], [0; PAGE_WORDS]);
    for number in 0..shape.pages() {
        stored.read(number, &mut page)?;
        other.read_page(number, &mut theirs)?;
        if page.iter().zip(&theirs).any(|(mine, theirs)| theirs & !mine != 0) {
            for (mine, theirs) in page.iter_mut().zip(&theirs) {
                *mine |= theirs;
            }
            editor.put(number, &page, out)?;
        }
        meter.add(number, &page);
    }
    let page_map = editor.finish(out)?.spec.clone();
    if page_map != mine.page_map {
        // The keys that both had cannot be counted, only estimated.
        let (least, most) = (mine.count.max(other.count()), mine.count + other.count());
        let keys = keys_for_fill(shape, meter.set_bits()).clamp(least, most);
        (mine.count, mine.page_map) = (keys.min(capacity).min(shape.bits()), page_map);
    }
    Ok(meter.rate())
}
