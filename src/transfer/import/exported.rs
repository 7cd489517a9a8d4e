//! Importing an export.

use std::path::Path;
use std::sync::Arc;

use super::mislabelled::mislabelled;
use super::{Copied, Input};
use crate::engine::live::Outputs;
use crate::engine::{Engine, Version};
use crate::error::{Error, Result};
use crate::filter::PAGE_WORDS;
use crate::storage::context::Context;
use crate::storage::pages::{
    BlockRef, FileKind, FilterEntry, PageMap, PageMapEditor, PageMapSpec, PageWriter,
};
use crate::transfer::export::{ExportFile, MAGIC, as_dir, damaged};

/// Leaves the filter numbers for the layers that it grows by.
const NEXT_LAYER_MAX: u32 = u32::MAX - 500;

pub(super) fn copy(engine: &Engine, input: Input) -> Result<Copied> {
    let (context, path) = (engine.context(), input.path().to_owned());
    let other_kind = mislabelled(&input, "an Everbloom export");
    if !input.start().starts_with(&MAGIC) {
        return Err(other_kind);
    }
    let file = ExportFile::open(input.into_file(context)?, &path)?.ok_or(other_kind)?;
    let version = Version::open(&Context::new(context.env.clone(), as_dir(file, &path), None))?;
    let mut entry = version.manifest().filters.packed()[0].unpack();
    if !is_consistent(&entry) {
        return Err(damaged(&path, 0, "the filter's layers contradict its settings"));
    }

    let mut blocks_left = 0;
    for file in version.files().values() {
        context.dir.check_space(file.entry().bytes())?;
        // Parity might make it good, but a file that changed on its way is not taken unnoticed.
        if let Some(damage) = file.check_whole()? {
            return Err(damaged(&path, damage.offset, "it fails its checksum"));
        }
        blocks_left += file.entry().data_blocks();
    }
    let writer = |kind| PageWriter::for_staging(context, kind);
    let mut out = Outputs { bits: writer(FileKind::Bits), digests: writer(FileKind::Digests) };
    for (kind, spec) in entry.page_maps_mut() {
        *spec =
            copy_page_map(engine, &version.page_map(spec), out.of(kind), &mut blocks_left, &path)
                .map_err(|error| match error {
                Error::Corrupt(damage) => Error::ExportDamaged(damage),
                other => other,
            })?;
    }
    if !entry.is_valid() {
        return Err(damaged(&path, 0, "the filter's page maps contradict its manifest"));
    }
    Ok(Copied { entry, files: out.finish()? })
}

/// What a store's own files have by the way that they were written, and inserts rely on.
fn is_consistent(entry: &FilterEntry) -> bool {
    let settings = &entry.definition.settings;
    let layers = || entry.layers.iter().map(|layer| layer.definition);
    let mut numbers: Vec<u64> = layers().map(|layer| layer.number.into()).collect();
    numbers.sort_unstable();
    entry.next_layer <= NEXT_LAYER_MAX
        && entry.jobs == Default::default()
        && numbers.windows(2).all(|pair| pair[0] != pair[1])
        && layers().all(|layer| layer.end_micros.is_some() == settings.window.is_some())
        && layers().is_sorted_by_key(|layer| layer.end_micros)
        && (settings.keep_digests || entry.kept.count + entry.tombstones.count == 0)
}

fn copy_page_map(
    engine: &Engine,
    from: &Arc<PageMap>,
    out: &mut PageWriter,
    blocks_left: &mut u64,
    path: &Path,
) -> Result<PageMapSpec> {
    let (mut editor, mut page) = (PageMapEditor::empty(out), [0; PAGE_WORDS]);
    for &leaf in from.spec.root.keys() {
        engine.check_writable()?;
        let entries = from.leaf_entries(leaf, u32::MAX)?;
        // Entries that share a block would let a small file fill the disk.
        let blocks = 1 + entries.iter().filter(|(_, at)| at.is_stored()).count() as u64;
        *blocks_left = blocks_left
            .checked_sub(blocks)
            .ok_or_else(|| damaged(path, 0, "its page maps name more pages than it holds"))?;
        for (number, at) in entries {
            if at.is_stored() {
                from.read_at(at, &mut page)?;
                editor.put(number, &page, out)?;
            } else {
                editor.point(number, BlockRef::SATURATED, from, out)?;
            }
        }
    }
    Ok(editor.finish(out)?.spec.clone())
}
