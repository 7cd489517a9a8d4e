//! A manifest's sections, written and read a few at a time, since with many filters and snapshots
//! the whole is far longer than what memory holds of it.

use std::collections::BTreeSet;
use std::mem;

use super::{Cursors, FilterEntry, FilterList, Imported, Manifest, PackedFilter};
use crate::error::Result;
use crate::filter::Digest;
use crate::storage::header::{self, Unreadable};

const SUMMARY: u32 = 1;
const FILTER: u32 = 2;
const SNAPSHOT: u32 = 3;
const ORIGIN: u32 = 4;
const STORE_CURSORS: u32 = 5;
const NO_RENEW: u32 = 6;
const EXPIRY: u32 = 7;
const REMOVALS: u32 = 8;
const IMPORTED: u32 = 9;

/// Those that say more about the filter before them.
const OF_A_FILTER: &[u32] = &[NO_RENEW, EXPIRY, REMOVALS, IMPORTED];

/// Gives the sections to `sink` in order.
pub(super) fn put_all(
    manifest: &Manifest,
    mut sink: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let Manifest { version, epoch, log, files, .. } = manifest;
    let mut head = Vec::new();
    header::put_value(&mut head, SUMMARY, &(version, epoch, log, files));
    if let Some(origin) = &manifest.origin {
        header::put_value(&mut head, ORIGIN, origin);
    }
    put_contents(&head, &manifest.filters, &manifest.cursors, &mut sink)?;
    for snapshot in &manifest.snapshots {
        head.clear();
        header::put_value(&mut head, SNAPSHOT, snapshot);
        put_contents(&head, &snapshot.filters, &snapshot.cursors, &mut sink)?;
    }
    Ok(())
}

fn put_contents(
    head: &[u8],
    filters: &FilterList,
    cursors: &Cursors,
    sink: &mut impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    sink(head)?;
    for filter in filters.packed() {
        sink(filter.sections())?;
    }
    let mut section = Vec::new();
    if !cursors.is_empty() {
        header::put_value(&mut section, STORE_CURSORS, cursors);
    }
    sink(&section)
}

/// A section for a later feature is written only where that is used, so that earlier releases go on
/// opening the stores that use none.
pub(super) fn put_filter(out: &mut Vec<u8>, filter: &FilterEntry) {
    header::put_value(out, FILTER, filter);
    if let Some(imported) = Imported::of(&filter.definition, &filter.layers) {
        header::put_value(out, IMPORTED, &imported);
    }
    if !filter.definition.settings.renews() {
        header::put_section(out, NO_RENEW, &[]);
    }
    if let Some(micros) = &filter.expiry_micros {
        header::put_value(out, EXPIRY, micros);
    }
    for (micros, digests) in &filter.removals {
        let digests: Vec<Digest> = digests.iter().copied().collect();
        header::put_section(
            out,
            REMOVALS,
            &[&micros.to_le_bytes(), bytemuck::cast_slice(&digests)],
        );
    }
}

/// Decodes a filter's section, and those that say more about it.
pub(super) fn take_filter(mut sections: &[u8]) -> Result<FilterEntry, Unreadable> {
    let mut filter: FilterEntry = header::value(header::take_section(&mut sections)?.1)?;
    while !sections.is_empty() {
        match header::take_section(&mut sections)? {
            (NO_RENEW, _) => filter.definition.stop_renewing()?,
            (EXPIRY, section) => filter.expiry_micros = Some(header::value(section)?),
            (REMOVALS, section) => filter.removals.extend([removals_in(section)?]),
            (IMPORTED, section) => {
                let imported: Imported = header::value(section)?;
                imported.apply(&mut filter.definition, &mut filter.layers)?;
            }
            (tag, _) => return Err(unknown(tag)),
        }
    }
    Ok(filter)
}

fn unknown(tag: u32) -> Unreadable {
    Unreadable::Newer(format!("manifest section {tag}"))
}

fn removals_in(section: &[u8]) -> Result<(u64, BTreeSet<Digest>), Unreadable> {
    let cut_short = Unreadable::Damaged("a list of removals is cut short");
    let (micros, digests) = section.split_first_chunk().ok_or(cut_short.clone())?;
    let (digests, []) = digests.as_chunks::<{ size_of::<Digest>() }>() else {
        return Err(cut_short);
    };
    Ok((u64::from_le_bytes(*micros), digests.iter().map(|&bytes| bytemuck::cast(bytes)).collect()))
}

/// Takes a manifest's body in pieces of any size.
#[derive(Default)]
pub(super) struct SectionReader {
    manifest: Manifest,
    /// The start of a section that the next piece goes on with.
    unfinished: Vec<u8>,
    /// The last filter's sections, which more may follow.
    filter: Vec<u8>,
    /// Those of the last snapshot, or else of this version.
    filters: Vec<PackedFilter>,
    /// This version's list and the one before, each with how far its ids have been passed.
    earlier: [(FilterList, usize); 2],
}

impl SectionReader {
    pub fn read(&mut self, piece: &[u8]) -> Result<(), Unreadable> {
        let mut bytes = mem::take(&mut self.unfinished);
        bytes.extend_from_slice(piece);
        let (mut rest, mut after) = (&bytes[..], &bytes[..]);
        while let Ok((tag, section)) = header::take_section(&mut after) {
            self.take(tag, section, &rest[..rest.len() - after.len()])?;
            rest = after;
        }
        bytes.drain(..bytes.len() - rest.len());
        self.unfinished = bytes;
        Ok(())
    }

    fn take(&mut self, tag: u32, section: &[u8], whole: &[u8]) -> Result<(), Unreadable> {
        if OF_A_FILTER.contains(&tag) {
            if self.filter.is_empty() {
                return Err(Unreadable::Damaged("a section follows no filter"));
            }
            self.filter.extend_from_slice(whole);
            return Ok(());
        }
        if ![SUMMARY, FILTER, SNAPSHOT, ORIGIN, STORE_CURSORS].contains(&tag) {
            // First, since it may be what makes sense of the last filter.
            return Err(unknown(tag));
        }
        self.end_filter()?;
        let manifest = &mut self.manifest;
        match (tag, manifest.snapshots.last_mut()) {
            (FILTER, _) => self.filter.extend_from_slice(whole),
            (STORE_CURSORS, Some(snapshot)) => snapshot.cursors = header::value(section)?,
            (STORE_CURSORS, None) => manifest.cursors = header::value(section)?,
            (ORIGIN, _) => manifest.origin = Some(header::value(section)?),
            (SNAPSHOT, _) => {
                self.end_list();
                self.manifest.snapshots.push(header::value(section)?);
            }
            _ => {
                (manifest.version, manifest.epoch, manifest.log, manifest.files) =
                    header::value(section)?;
            }
        }
        Ok(())
    }

    fn end_filter(&mut self) -> Result<(), Unreadable> {
        let Ok((_, section)) = header::take_section(&mut &self.filter[..]) else { return Ok(()) };
        // A filter's section starts with its id.
        let id = postcard::take_from_bytes(section).map_or(0, |(id, _)| id);
        let mut shared = None;
        for (list, passed) in &mut self.earlier {
            let rest = &list.packed()[*passed..];
            *passed += rest.iter().take_while(|filter| filter.id() < id).count();
            let same = list.packed().get(*passed).filter(|filter| filter.sections() == self.filter);
            shared = shared.or(same.cloned());
        }
        self.filters.push(shared.map_or_else(|| PackedFilter::decode(&self.filter), Ok)?);
        self.filter.clear();
        Ok(())
    }

    fn end_list(&mut self) {
        let list: FilterList = mem::take(&mut self.filters).into_iter().collect();
        match self.manifest.snapshots.last_mut() {
            Some(snapshot) => snapshot.filters = list.clone(),
            None => self.manifest.filters = list.clone(),
        }
        self.earlier = [(self.manifest.filters.clone(), 0), (list, 0)];
    }

    pub fn finish(mut self) -> Result<Manifest, Unreadable> {
        if !self.unfinished.is_empty() {
            return Err(Unreadable::Damaged("a section is longer than what holds it"));
        }
        self.end_filter()?;
        self.end_list();
        Ok(self.manifest)
    }
}
