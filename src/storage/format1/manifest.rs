//! The manifest of format 1, in a store, a backup or an export.

use std::collections::HashMap;
use std::mem;

use serde::Deserialize;

use super::filter::{Filter, Imported, stop_renewing};
use crate::filter::Digest;
use crate::storage::header::{Unreadable, take_section, value};
use crate::storage::pages::{
    self, FileEntry, FilterEntry, LogStart, Manifest, Origin, PackedFilter, SnapshotEntry, Stamp,
};

const SUMMARY: u32 = 1;
/// It belongs to the last snapshot before it, or else to the current version.
const FILTER: u32 = 2;
const SNAPSHOT: u32 = 3;
const ORIGIN: u32 = 4;
/// They belong where a filter would.
const STORE_CURSORS: u32 = 5;
// These say more about the filter before them.
const NO_RENEW: u32 = 6;
const EXPIRY: u32 = 7;
const REMOVALS: u32 = 8;
const IMPORTED: u32 = 9;

const IMPOSSIBLE: Unreadable = Unreadable::Damaged("the manifest holds an impossible value");

#[derive(Deserialize)]
struct Summary {
    version: u64,
    epoch: u64,
    /// The run, the segment, its length, and an offset in it.
    log: Option<(u64, u32, u32, u32)>,
    /// Each with its id, kind, blocks and checksum.
    files: Vec<(u64, FileKind, u32, u32)>,
}

#[derive(Deserialize)]
enum FileKind {
    Bits,
    Digests,
}

/// Converts what follows a manifest's header.
pub(crate) fn manifest(mut body: &[u8]) -> Result<Manifest, Unreadable> {
    let (mut manifest, mut filters) = (Manifest::default(), Vec::new());
    // The versions in which a filter is the same share one copy of it.
    let mut known = HashMap::<&[u8], PackedFilter>::new();
    while !body.is_empty() {
        let start = body;
        match take_section(&mut body)? {
            (SUMMARY, section) => value::<Summary>(section)?.apply(&mut manifest),
            (FILTER, section) => {
                let entry = filter(section, &mut body)?;
                let same = known.entry(&start[..start.len() - body.len()]);
                filters.push(same.or_insert_with(|| PackedFilter::of(&entry)).clone());
            }
            (SNAPSHOT, section) => {
                *manifest.last_contents().0 = mem::take(&mut filters).into_iter().collect();
                let ((name, version, created_micros), (filters, cursors)) =
                    (value(section)?, Default::default());
                let snapshot = SnapshotEntry { name, version, created_micros, filters, cursors };
                manifest.snapshots.push(snapshot);
            }
            (ORIGIN, section) => {
                let (branch, serial, number, id, taken_micros) = value(section)?;
                let source = Stamp { number, id, taken_micros };
                manifest.origin = Some(Origin { branch, serial, source });
            }
            (STORE_CURSORS, section) => *manifest.last_contents().1 = value(section)?,
            _ => return Err(IMPOSSIBLE),
        }
    }
    *manifest.last_contents().0 = filters.into_iter().collect();
    Ok(manifest)
}

impl Summary {
    fn apply(self, manifest: &mut Manifest) {
        let file = |(id, kind, blocks, crc)| {
            let kind = match kind {
                FileKind::Bits => pages::FileKind::Bits,
                FileKind::Digests => pages::FileKind::Digests,
            };
            FileEntry { id, kind, blocks, crc }
        };
        let start = |(run, segment, segment_bytes, offset)| LogStart {
            run,
            segment,
            segment_bytes,
            offset,
        };
        (manifest.version, manifest.epoch) = (self.version, self.epoch);
        manifest.log = self.log.map(start);
        manifest.files = self.files.into_iter().map(file).collect();
    }
}

/// Converts a filter's section, and takes those that say more about it off the front of `rest`.
fn filter(section: &[u8], rest: &mut &[u8]) -> Result<FilterEntry, Unreadable> {
    let (mut entry, mut after) = (value::<Filter>(section)?.convert(), *rest);
    while !after.is_empty() {
        match take_section(&mut after)? {
            (NO_RENEW, _) => stop_renewing(&mut entry.definition)?,
            (EXPIRY, section) => entry.expiry_micros = Some(value(section)?),
            (REMOVALS, section) => {
                let (micros, digests) = section.split_first_chunk().ok_or(IMPOSSIBLE)?;
                let (digests, []) = digests.as_chunks::<16>() else { return Err(IMPOSSIBLE) };
                let digests = digests.iter().map(|&bytes| bytemuck::cast::<_, Digest>(bytes));
                entry.removals.insert(u64::from_le_bytes(*micros), digests.collect());
            }
            (IMPORTED, section) => {
                value::<Imported>(section)?.apply(&mut entry.definition, &mut entry.layers)?;
            }
            _ => break,
        }
        *rest = after;
    }
    entry.is_valid().then_some(entry).ok_or(IMPOSSIBLE)
}
