//! Shrinking a filter without digests, by laying neighbouring pages over each other.

use std::sync::Arc;

use crate::engine::Engine;
use crate::error::Result;
use crate::filter::{LayerSpec, PAGE_WORDS, folded};
use crate::storage::context::Context;
use crate::storage::pages::{LayerEntry, PageMap, PageMapEditor, PageWriter};

/// What a layer can be folded to. Each fold would double a saturated page's share of it.
pub(super) fn foldable(spec: LayerSpec, count: u64, saturated_pages: u32) -> Option<LayerSpec> {
    folded(&spec, count).filter(|_| saturated_pages == 0)
}

/// Folds each of a filter's layers as far as its rate allows.
pub(super) fn fold(engine: &Engine, name: &str) -> Result<()> {
    engine.rewrite_filter(&*engine.directory().get(name)?, |version, entry, out| {
        for layer in &mut entry.layers {
            fold_layer(engine.context(), layer, &version.page_map(&layer.page_map), &mut out.bits)?;
        }
        Ok(())
    })
}

fn fold_layer(
    context: &Arc<Context>,
    layer: &mut LayerEntry,
    stored: &PageMap,
    out: &mut PageWriter,
) -> Result<()> {
    let old = layer.definition.spec;
    let Some(new) = foldable(old, layer.count, layer.page_map.saturated_pages) else {
        return Ok(());
    };
    let halvings = std::iter::successors(Some(old.shape), |shape| shape.halved());
    let folds = halvings.take_while(|&shape| shape != new.shape).count();
    let mut editor = PageMapEditor::new(&PageMap::empty(context), out);
    let (mut current, mut sum) = (0, [0; PAGE_WORDS]);
    stored.for_each_page(old.shape.pages(), |number, page| {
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
