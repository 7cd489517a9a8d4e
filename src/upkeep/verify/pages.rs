//! Checking page files: each page through the page maps that point to it, then each file whole.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::engine::{BlockSet, Version};
use crate::error::{Damage, Error, Result};
use crate::filter::PAGE_WORDS;
use crate::storage::context::Context;
use crate::storage::pages::{
    BlockRef, DigestsEntry, FilterEntry, LEAF_PAGES, PAGE_DIGESTS, PageMapSpec,
};

/// A file that is gone or wrecked would otherwise be listed once for each of its pages.
const PLACES_PER_FILE_MAX: usize = 10;

pub(crate) struct PageCheck<'a> {
    version: &'a Version,
    /// So that a page that snapshots share is read once.
    readable: BlockSet,
    past_repair: BTreeMap<PathBuf, Vec<Damage>>,
}

/// What is past repair in one filter.
#[derive(Default)]
pub(crate) struct Losses {
    pub pages: u64,
    pub digests: u64,
    pub tombstones: u64,
    pub job_pages: u64,
    /// For each layer, its pages that are lost or were saturated before.
    pub saturated: Vec<u32>,
}

impl<'a> PageCheck<'a> {
    pub fn new(version: &'a Version) -> Self {
        Self { version, readable: BlockSet::default(), past_repair: BTreeMap::new() }
    }

    /// Visits in order each of a page map's pages that is not zero, with `None` for a lost one. A
    /// lost leaf takes all its pages with it.
    pub fn walk(
        &mut self,
        spec: &PageMapSpec,
        pages: u32,
        visit: &mut dyn FnMut(u32, Option<BlockRef>) -> Result<()>,
    ) -> Result<()> {
        let (page_map, mut page) = (self.version.page_map(spec), [0; PAGE_WORDS]);
        for &leaf in spec.root.keys() {
            let Some(entries) = self.unless_lost(page_map.leaf_entries(leaf, pages))? else {
                let mut numbers = (leaf * LEAF_PAGES..pages).take(LEAF_PAGES as usize);
                numbers.try_for_each(|number| visit(number, None))?;
                continue;
            };
            for (number, at) in entries {
                let readable = self.readable.contains(at)
                    || self.unless_lost(page_map.read_at(at, &mut page))?.is_some();
                if readable {
                    self.readable.add(at);
                }
                visit(number, readable.then_some(at))?;
            }
        }
        Ok(())
    }

    fn unless_lost<T>(&mut self, read: Result<T>) -> Result<Option<T>> {
        let Err(Error::Corrupt(damage)) = read else { return read.map(Some) };
        let places = self.past_repair.entry(damage.file.clone()).or_default();
        if places.len() < PLACES_PER_FILE_MAX && !places.contains(&damage) {
            places.push(damage);
        }
        Ok(None)
    }

    pub fn losses(&mut self, filter: &FilterEntry) -> Result<Losses> {
        let mut lost = Losses {
            digests: self.lost_digests(&filter.kept)?,
            tombstones: self.lost_digests(&filter.tombstones)?,
            ..Losses::default()
        };
        for list in filter.jobs.lists() {
            lost.job_pages += self.lost_pages(list)?;
        }
        for layer in &filter.layers {
            let mut saturated = 0;
            self.walk(&layer.page_map, layer.page_numbers(), &mut |_, at| {
                lost.pages += u64::from(at.is_none());
                saturated += u32::from(at.is_none_or(|at| !at.is_stored()));
                Ok(())
            })?;
            lost.saturated.push(saturated);
        }
        Ok(lost)
    }

    pub fn lost_pages(&mut self, list: &DigestsEntry) -> Result<u64> {
        Ok(self.lost_digests(list)?.div_ceil(PAGE_DIGESTS as u64))
    }

    fn lost_digests(&mut self, list: &DigestsEntry) -> Result<u64> {
        let mut lost = 0;
        self.walk(&list.page_map, list.pages() as u32, &mut |number, at| {
            lost += if at.is_none() { list.count_in_page(number) } else { 0 };
            Ok(())
        })?;
        Ok(lost)
    }

    /// Checks what no page map points to: headers, parity and garbage. Gives all the damage that
    /// stops calls, and all that is repairable.
    pub fn finish(mut self, context: &Context) -> Result<(Vec<Damage>, Vec<Damage>)> {
        let mut repairable = Vec::new();
        for file in self.version.files().values() {
            let path = context.dir.join(&file.entry().name());
            match file.check_length() {
                Err(Error::Corrupt(damage)) => drop(self.past_repair.insert(path, vec![damage])),
                Err(error) => return Err(error),
                Ok(()) if self.past_repair.contains_key(&path) => {}
                Ok(()) => {
                    // A read that needed parity knows the very block.
                    let mut places = context.repairs.list();
                    places.retain(|place| place.file == path);
                    if places.is_empty() {
                        places.extend(file.check_whole()?);
                    }
                    repairable.extend(places.into_iter().take(PLACES_PER_FILE_MAX));
                }
            }
        }
        Ok((self.past_repair.into_values().flatten().collect(), repairable))
    }
}
