//! From a job's name to its pieces: a sorted list with one cell for each piece, whose `high` is the
//! hash of the name and whose `low` is the piece's position.

use crate::error::Result;
use crate::filter::Digest;
use crate::storage::pages::{PAGE_DIGESTS, PageWriter};
use crate::storage::runs::{DigestList, ListWriter};

/// Hashes are spread evenly, so a guess or two finds the page. Names that were made to crowd one
/// place get a binary search after so many.
const GUESSES_MAX: u32 = 3;

pub(crate) fn name_hash(name: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(name.as_bytes())
}

/// Adds the positions that the index has for this hash.
pub(super) fn find(index: &DigestList, hash: u64, positions: &mut Vec<u64>) -> Result<()> {
    let (pages, mut cells, mut held) = (index.pages(), Vec::new(), None);
    let mut load = |page: u64, cells: &mut Vec<Digest>| {
        if held.replace(page) == Some(page) {
            return Ok(());
        }
        index.read_page(page, cells)
    };
    let guess_from = |page: u64, its_first: u64| {
        let cells = ((i128::from(hash) - i128::from(its_first)) * i128::from(index.len())) >> 64;
        (i128::from(page) + cells.div_euclid(PAGE_DIGESTS as i128)).max(0) as u64
    };

    // The first page that ends at or after the hash is in `low..=high`.
    let (mut low, mut high, mut guess, mut guesses) = (0, pages, guess_from(0, 0), 0);
    while low < high {
        let page =
            if guesses < GUESSES_MAX { guess.clamp(low, high - 1) } else { low.midpoint(high) };
        load(page, &mut cells)?;
        let (first, last) = (cells[0].high, cells[cells.len() - 1].high);
        (low, high) = match (first < hash, last < hash) {
            (_, true) => (page + 1, high),
            (true, false) => (page, page),
            (false, false) => (low, page),
        };
        (guess, guesses) = (guess_from(page, first), guesses + 1);
    }
    for page in low..pages {
        load(page, &mut cells)?;
        positions.extend(cells.iter().filter(|cell| cell.high == hash).map(|cell| cell.low));
        if cells[cells.len() - 1].high > hash {
            break;
        }
    }
    Ok(())
}

/// A new index, with the cells of `old` and the sorted ones of `more`.
pub(super) fn merged(
    old: Option<&DigestList>,
    mut more: &[Digest],
    out: &mut PageWriter,
) -> Result<DigestList> {
    let mut writer = ListWriter::new(out);
    if let Some(old) = old {
        old.for_each(0..old.len(), |cells| {
            let now;
            (now, more) = more.split_at(more.partition_point(|cell| Some(cell) <= cells.last()));
            let mut both = [cells, now].concat();
            both.sort();
            writer.push(&both, out)
        })?;
    }
    writer.push(more, out)?;
    writer.finish(out)
}
