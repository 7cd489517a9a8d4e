//! Writing a new layer's pages from a list of digests.

use std::sync::Arc;

use crate::engine::Engine;
use crate::engine::live::TableWriter;
use crate::error::{Error, Result};
use crate::filter::table::{Contents, Entry, Region, TableShape};
use crate::filter::{BitsMut, BloomShape, Kind, PAGE_WORDS, Shape, dispatch};
use crate::storage::pages::{FileKind, LayerEntry, PageMap, PageMapEditor, PageWriter};
use crate::storage::runs::DigestList;

/// From digests in any order. Also tells how many set a bit. `None` if the layer does not fit.
pub(super) fn build_in_memory(
    engine: &Engine,
    list: &DigestList,
    shape: BloomShape,
) -> Result<Option<(Arc<PageMap>, u64)>> {
    let Some(_charge) = engine.context().budget.reserve_layer(shape.bytes()) else {
        return Ok(None);
    };
    let Some(mut bits) = BitsMut::zeroed(shape) else { return Ok(None) };
    let (mut new, mut count) = (Vec::new(), 0);
    list.for_each(0..list.len(), |digests| {
        new.resize(digests.len(), false);
        bits.insert(digests, &mut new);
        count += new.iter().filter(|&&new| new).count() as u64;
        engine.check_writable()
    })?;
    let page_map = write_pages(engine, |editor, out| {
        let mut page = [0; PAGE_WORDS];
        for number in 0..shape.pages() {
            bits.shared().copy_page(number, &mut page);
            editor.put(number, &page, out)?;
        }
        Ok(())
    })?;
    Ok(Some((page_map, count)))
}

/// Gives the pages of a new layer, and sets its count.
pub(super) fn build_sorted(
    engine: &Engine,
    list: &DigestList,
    layer: &mut LayerEntry,
) -> Result<Arc<PageMap>> {
    match layer.definition.spec.shape {
        Shape::Table(shape) => build_table(engine, list, shape, layer),
        Shape::Bloom(shape) => {
            layer.count = list.len().min(shape.bits());
            build_bits(engine, list, shape)
        }
    }
}

/// Sorted digests come region by region, so one region is all the memory that this takes.
fn build_table(
    engine: &Engine,
    list: &DigestList,
    shape: TableShape,
    layer: &mut LayerEntry,
) -> Result<Arc<PageMap>> {
    let table = layer.table.as_mut().expect("a table has an entry");
    // All get one length, which must keep the rate even if they are more than the table expects.
    let expected = shape.expected.max(list.len());
    table.lengths = layer.definition.spec.first_lengths(TableShape { expected, ..shape });
    let mut out = PageWriter::for_staging(engine.context(), FileKind::Bits);
    let mut writer = TableWriter::new(engine.context(), shape, list.len(), table, &out);
    let (length, mut contents) = (table.lengths.length(), Contents::default());
    let mut current = writer.regions().next().expect("a table has a region");
    list.for_each(0..list.len(), |digests| {
        let depth = current.depth;
        for digests in digests.chunk_by(|&a, &b| Region::of(a, depth) == Region::of(b, depth)) {
            let region = Region::of(digests[0], depth);
            if region != current {
                assert!(region.number > current.number, "the digests are not sorted");
                writer.put(std::mem::replace(&mut current, region), &mut contents, &mut out)?;
                contents.clear();
            }
            contents.add(digests.iter().map(|&digest| Entry::new(digest, length, 0)));
        }
        engine.check_writable()
    })?;
    writer.put(current, &mut contents, &mut out)?;
    let page_map = writer.finish(table, &mut out)?;
    out.finish()?;
    layer.set_entries(list.len(), list.len() as f64 * Entry::rate(length));
    Ok(page_map)
}

/// Sorted digests come page by page, so one page is all the memory that this takes.
fn build_bits(engine: &Engine, list: &DigestList, shape: BloomShape) -> Result<Arc<PageMap>> {
    if !shape.is_page_local() {
        let (page_map, _) = build_in_memory(engine, list, shape)?.ok_or_else(|| {
            Error::OutOfMemory(format!(
                "rebuilding a classic filter needs {} of memory beside the old one; raise the \
                 memory limit",
                bytesize::ByteSize(shape.bytes())
            ))
        })?;
        return Ok(page_map);
    }
    write_pages(engine, |editor, out| {
        let (mut current, mut page) = (0, [0; PAGE_WORDS]);
        list.for_each(0..list.len(), |digests| {
            dispatch!(shape, kind => {
                for mark in digests.iter().flat_map(|&digest| kind.marks(digest)) {
                    if mark.page() != current {
                        assert!(mark.page() > current, "the digests are not sorted");
                        editor.put(current, &page, out)?;
                        (current, page) = (mark.page(), [0; PAGE_WORDS]);
                    }
                    mark.set(&mut page);
                }
            });
            engine.check_writable()
        })?;
        editor.put(current, &page, out)
    })
}

fn write_pages(
    engine: &Engine,
    fill: impl FnOnce(&mut PageMapEditor, &mut PageWriter) -> Result<()>,
) -> Result<Arc<PageMap>> {
    let mut out = PageWriter::for_staging(engine.context(), FileKind::Bits);
    let mut editor = PageMapEditor::empty(&out);
    fill(&mut editor, &mut out)?;
    let page_map = editor.finish(&mut out)?;
    out.finish()?;
    Ok(page_map)
}
