//! The union of two layers, in one pass over both.

use std::sync::Arc;

use crate::engine::live::{BloomView, TableReader, TableView, TableWriter};
use crate::error::Result;
use crate::filter::table::{Contents, Entry, TableShape};
use crate::filter::{PAGE_WORDS, RateMeter, keys_for_fill};
use crate::storage::pages::{LayerEntry, PageMap, PageMapEditor, PageWriter};

/// A table that grows keeps this share of its budget for the keys that are still to come.
pub(super) const GROWTH_RESERVE: f64 = 1.0 / 64.0;

/// Sets the bits of `other` in its twin `mine`, whose pages are `stored`, and gives the rate of the result.
pub(super) fn join_bits(
    mine: &mut LayerEntry,
    stored: &Arc<PageMap>,
    other: &BloomView,
    other_count: u64,
    out: &mut PageWriter,
) -> Result<f64> {
    let (shape, capacity) = (other.shape(), mine.definition.spec.capacity);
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
        let (least, most) = (mine.count.max(other_count), mine.count + other_count);
        let keys = keys_for_fill(shape, meter.set_bits()).clamp(least, most);
        (mine.count, mine.page_map) = (keys.min(capacity).min(shape.bits()), page_map);
    }
    Ok(meter.rate())
}

/// Adds the `others`, each with its count, to the table `mine`, whose pages are `stored`. Gives the rate
/// of the result, which is the sum over its entries, and the rate that it may have.
pub(super) fn join_tables(
    mine: &mut LayerEntry,
    shape: TableShape,
    stored: Arc<PageMap>,
    others: &[(&TableView, u64)],
    out: &mut PageWriter,
) -> Result<(f64, f64)> {
    let counts = others.iter().map(|&(_, count)| count).chain([mine.count]);
    let (spec, both, least) =
        (mine.definition.spec, counts.clone().sum(), counts.max().unwrap_or(0));
    let table = mine.table.as_mut().expect("a table has an entry");
    let mut readers = vec![TableReader::stored(shape, table, stored.clone())];
    readers.extend(others.iter().map(|(other, _)| other.reader()));
    let mut longest = others.iter().map(|(other, _)| other.length()).max().unwrap_or(0);
    let own_lengths = table.lengths;
    // The pages should have room for the longest entry, which decides how many regions they need.
    table.lengths = own_lengths.merged(longest, spec.is_growing_table(), spec.budget, 0.0, 0);
    let mut writer = TableWriter::new(stored.context(), shape, both, table, out);
    let (mut rate, mut lost, mut shared) = (0.0, 0.0, 0);
    for region in writer.regions() {
        let (mut union, mut part, mut apart) = (Contents::default(), Contents::default(), 0);
        for reader in &mut readers {
            part.clear();
            reader.add_to(&mut part, region)?;
            union.add_part(&part, region);
            apart += part.entries().len();
        }
        union.drop_covered();
        shared += (apart - union.entries().len()) as u64;
        (rate, longest) = (rate + union.rate(0) + union.lost_share(), longest.max(union.longest()));
        lost += union.lost_share();
        writer.put(region, &mut union, out)?;
    }
    table.lost = f64::min(lost, 1.0);
    let count = both.saturating_sub(shared).max(least);
    table.lengths = own_lengths.merged(longest, spec.is_growing_table(), spec.budget, rate, count);
    let to_come = match spec.capacity.checked_sub(count) {
        _ if spec.is_growing_table() => spec.budget * GROWTH_RESERVE,
        Some(room) => room as f64 * Entry::rate(table.lengths.length()),
        None => spec.budget,
    };
    mine.page_map = writer.finish(table, out)?.spec.clone();
    mine.set_entries(count, rate);
    Ok((rate, spec.budget - to_come))
}
