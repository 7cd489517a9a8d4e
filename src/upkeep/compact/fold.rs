//! Shrinking a filter without digests: by laying a Bloom layer's neighbouring pages over each
//! other, or by repacking a table that made room for far more keys than came.

use std::sync::Arc;

use crate::engine::Engine;
use crate::engine::live::{Body, LayerView, TableReader, TableWriter};
use crate::error::Result;
use crate::filter::table::TableShape;
use crate::filter::{BloomShape, LayerSpec, PAGE_BYTES, PAGE_WORDS, Shape, folded};
use crate::storage::pages::{LayerEntry, PageMap, PageMapEditor, PageWriter};

/// What a Bloom layer can be folded to. Each fold would double a saturated page's share of it.
fn foldable(spec: LayerSpec, count: u64, saturated_pages: u32) -> Option<LayerSpec> {
    folded(&spec, count).filter(|_| saturated_pages == 0)
}

/// What a table of so many pages can be repacked as, and about how many pages that has.
fn repackable(shape: TableShape, pages: u64, count: u64, length: u8) -> Option<(TableShape, u64)> {
    let tight = TableShape { expected: 0, ..shape };
    Some((tight, tight.pages_at(count, length))).filter(|&(_, fewer)| fewer < pages * 3 / 4)
}

/// The size of a layer after a fold.
pub(super) fn folded_bytes(layer: &LayerView) -> u64 {
    let (spec, count) = (layer.definition().spec, layer.count());
    let smaller = match (spec.shape, layer.body()) {
        (Shape::Table(shape), Body::Table(table)) => {
            repackable(shape, layer.pages(), count, table.length())
                .map(|(_, pages)| pages * PAGE_BYTES as u64)
        }
        _ => foldable(spec, count, layer.saturated_pages()).map(|spec| spec.bytes_at(count)),
    };
    smaller.unwrap_or(layer.bytes())
}

/// Folds each of a filter's layers as far as its rate allows.
pub(super) fn fold(engine: &Engine, name: &str) -> Result<()> {
    engine.rewrite_filter(&*engine.directory().get(name)?, |version, entry, out| {
        for layer in &mut entry.layers {
            let (stored, out) = (version.page_map(&layer.page_map), &mut out.bits);
            match layer.definition.spec.shape {
                Shape::Bloom(shape) => fold_bits(layer, shape, &stored, out)?,
                Shape::Table(shape) => repack(layer, shape, stored, out)?,
            }
        }
        Ok(())
    })
}

fn repack(
    layer: &mut LayerEntry,
    shape: TableShape,
    stored: Arc<PageMap>,
    out: &mut PageWriter,
) -> Result<()> {
    let lost = layer.lost_share();
    let table = layer.table.as_mut().expect("a table has an entry");
    let Some((tight, _)) =
        repackable(shape, table.pages.into(), layer.count, table.lengths.length())
    else {
        return Ok(());
    };
    let mut writer = TableWriter::new(stored.context(), tight, layer.count, table, out);
    writer.copy(TableReader::stored(shape, table, stored), out)?;
    table.lost = lost;
    (layer.definition.spec.shape, layer.page_map) =
        (Shape::Table(tight), writer.finish(table, out)?.spec.clone());
    Ok(())
}

fn fold_bits(
    layer: &mut LayerEntry,
    shape: BloomShape,
    stored: &PageMap,
    out: &mut PageWriter,
) -> Result<()> {
    let old = layer.definition.spec;
    let Some(new) = foldable(old, layer.count, layer.page_map.saturated_pages) else {
        return Ok(());
    };
    let halvings = std::iter::successors(Some(shape), |shape| shape.halved());
    let folds = halvings.take_while(|&shape| Shape::Bloom(shape) != new.shape).count();
    let mut editor = PageMapEditor::empty(out);
    let (mut current, mut sum) = (0, [0; PAGE_WORDS]);
    stored.for_each_page(shape.pages(), |number, page| {
        let number = number >> folds;
        if number != current {
            editor.put(current, &sum, out)?;
            (current, sum) = (number, [0; PAGE_WORDS]);
        }
        for (sum, word) in sum.iter_mut().zip(page) {
            *sum |= *word;
        }
        Ok(())
    })?;
    editor.put(current, &sum, out)?;
    (layer.definition.spec, layer.page_map) = (new, editor.finish(out)?.spec.clone());
    Ok(())
}
