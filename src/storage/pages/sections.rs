//! A manifest's sections, written and read a few at a time, since with many filters and snapshots
//! the whole is far longer than what memory holds of it.

use std::borrow::Cow;
use std::{iter, mem};

use serde::Serialize;

use super::{FilterEntry, FilterList, Manifest, PackedFilter};
use crate::storage::header::{self, Unreadable};

const SUMMARY: u32 = 1;
/// It belongs to the last snapshot before it, or else to the current version.
const FILTER: u32 = 2;
const SNAPSHOT: u32 = 3;

/// The manifest's body, in order.
pub(super) fn sections(manifest: &Manifest) -> impl Iterator<Item = Cow<'_, [u8]>> {
    let current = (section(SUMMARY, manifest), &manifest.filters);
    let past = manifest.snapshots.iter().map(|it| (section(SNAPSHOT, it), &it.filters));
    iter::once(current).chain(past).flat_map(|(head, filters)| {
        let filters = filters.packed().iter().map(|filter| filter.section().into());
        iter::once(head.into()).chain(filters)
    })
}

fn section(tag: u32, value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    header::put_value(&mut bytes, tag, value);
    bytes
}

pub(super) fn filter_section(filter: &FilterEntry) -> Vec<u8> {
    section(FILTER, filter)
}

pub(super) fn take_filter(mut section: &[u8]) -> Result<FilterEntry, Unreadable> {
    header::value(header::take_section(&mut section)?.1)
}

/// Takes a manifest's body in pieces of any size.
#[derive(Default)]
pub(crate) struct SectionReader {
    manifest: Manifest,
    /// The start of a section that the next piece goes on with.
    unfinished: Vec<u8>,
    /// The filters of the last snapshot, or else of this version.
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
        match tag {
            SUMMARY => self.manifest = header::value(section)?,
            FILTER => self.add_filter(section, whole)?,
            SNAPSHOT => {
                self.end_list();
                self.manifest.snapshots.push(header::value(section)?);
            }
            _ => return Err(Unreadable::Newer(format!("manifest section {tag}"))),
        }
        Ok(())
    }

    fn add_filter(&mut self, section: &[u8], whole: &[u8]) -> Result<(), Unreadable> {
        // A filter's section starts with its id.
        let id = postcard::take_from_bytes(section).map_or(0, |(id, _)| id);
        let mut shared = None;
        for (list, passed) in &mut self.earlier {
            let rest = &list.packed()[*passed..];
            *passed += rest.iter().take_while(|filter| filter.id() < id).count();
            let same = list.packed().get(*passed).filter(|filter| filter.section() == whole);
            shared = shared.or(same.cloned());
        }
        self.filters.push(shared.map_or_else(|| PackedFilter::decode(whole), Ok)?);
        Ok(())
    }

    fn end_list(&mut self) {
        let list: FilterList = mem::take(&mut self.filters).into_iter().collect();
        *self.manifest.last_contents().0 = list.clone();
        self.earlier = [(self.manifest.filters.clone(), 0), (list, 0)];
    }

    pub fn finish(mut self) -> Result<Manifest, Unreadable> {
        if !self.unfinished.is_empty() {
            return Err(Unreadable::Damaged("a section is longer than what holds it"));
        }
        self.end_list();
        Ok(self.manifest)
    }
}
