//! A page map: where each page of a layer, or of a list of digests, is stored.
//!
//! The root is in the manifest. Its leaves are pages like any other, read when first needed and
//! shared between versions.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::file::checksum;
use super::{BlockRef, Files, MANIFESTS, PageFile, files_by_id};
use crate::error::{Error, Result};
use crate::filter::{PAGE_BYTES, PAGE_WORDS, Page};
use crate::storage::budget::Charge;
use crate::storage::context::Context;

pub(crate) const LEAF_PAGES: u32 = (PAGE_BYTES / size_of::<BlockRef>()) as u32;

/// The most blocks that one read takes.
const RUN_BLOCKS: u32 = 32;
/// Reading past so many unwanted blocks costs less than another read.
const GAP_BLOCKS: u32 = 2;

pub(super) type Leaf = [BlockRef; LEAF_PAGES as usize];

/// A page map as the manifest holds it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PageMapSpec {
    /// Leaves by number. A leaf of nothing but zero pages is left out.
    pub root: BTreeMap<u32, BlockRef>,
    /// How many pages and leaves each file holds.
    pub uses: BTreeMap<u64, u32>,
    pub saturated_pages: u32,
}

impl PageMapSpec {
    /// Whether the page map could describe so many pages.
    pub fn is_valid(&self, pages: u64) -> bool {
        let fits = |(&leaf, at): (&u32, &BlockRef)| {
            u64::from(leaf) * u64::from(LEAF_PAGES) < pages && self.uses.contains_key(&at.file)
        };
        pages <= u64::from(u32::MAX) && self.root.iter().all(fits)
    }

    /// The space that its pages and leaves take, without parity.
    pub fn bytes(&self) -> u64 {
        self.uses.values().map(|&blocks| u64::from(blocks) * PAGE_BYTES as u64).sum()
    }
}

/// An immutable page map with its files open.
pub(crate) struct PageMap {
    pub(super) context: Arc<Context>,
    pub spec: PageMapSpec,
    pub files: Files,
    cache: foldhash::HashMap<u32, OnceLock<(Box<Leaf>, Charge)>>,
}

/// Tells where pages are. Asked in order, it reads no leaf twice.
pub(crate) struct Finder<'a> {
    page_map: &'a PageMap,
    /// The last leaf that the cache had no room for.
    uncached: Option<(u32, Box<Leaf>)>,
}

impl Finder<'_> {
    pub fn find(&mut self, page: u32) -> Result<BlockRef> {
        let (number, slot) = (page / LEAF_PAGES, (page % LEAF_PAGES) as usize);
        let Some(cached) = self.page_map.cache.get(&number) else { return Ok(BlockRef::ZERO) };
        if let Some((leaf, _)) = cached.get() {
            return Ok(leaf[slot]);
        }
        if let Some((_, leaf)) = self.uncached.as_ref().filter(|(held, _)| *held == number) {
            return Ok(leaf[slot]);
        }
        let leaf = Box::new(self.page_map.read_leaf(number)?);
        let entry = leaf[slot];
        match self.page_map.context.budget.reserve_cache(PAGE_BYTES as u64) {
            // Another thread may have cached the same leaf meanwhile.
            Some(charge) => drop(cached.set((leaf, charge))),
            None => self.uncached = Some((number, leaf)),
        }
        Ok(entry)
    }
}

impl PageMap {
    pub fn empty(context: &Arc<Context>) -> Arc<Self> {
        Self::open(context, PageMapSpec::default(), &Files::new())
    }

    pub fn open(context: &Arc<Context>, spec: PageMapSpec, all: &Files) -> Arc<Self> {
        let files = files_by_id(spec.uses.keys().filter_map(|id| all.get(id).cloned()));
        let cache = spec.root.keys().map(|&leaf| (leaf, OnceLock::new())).collect();
        Arc::new(Self { context: context.clone(), spec, files, cache })
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    /// The same page map, without the memory that its cached leaves take.
    pub fn uncached(self: &Arc<Self>) -> Arc<Self> {
        if self.cache.values().all(|leaf| leaf.get().is_none()) {
            return self.clone();
        }
        Self::open(&self.context, self.spec.clone(), &self.files)
    }

    /// Reads the verified page that an entry of this page map points to.
    pub fn read_at(&self, at: BlockRef, page: &mut Page) -> Result<()> {
        if !at.is_stored() {
            page.fill(if at.file == BlockRef::ZERO.file { 0 } else { u64::MAX });
            return Ok(());
        }
        let Some(file) = self.files.get(&at.file) else {
            let problem =
                format!("a page map needs {}, which is not listed", PageFile::name(at.file));
            return Err(Error::corrupt(self.context.dir.join(MANIFESTS[0]), 0, problem));
        };
        file.read(at, page)
    }

    pub(super) fn read_leaf(&self, number: u32) -> Result<Leaf> {
        let mut page = [0; PAGE_WORDS];
        self.read_at(self.spec.root.get(&number).copied().unwrap_or(BlockRef::ZERO), &mut page)?;
        Ok(bytemuck::cast(page))
    }

    pub fn finder(&self) -> Finder<'_> {
        Finder { page_map: self, uncached: None }
    }

    pub fn read(&self, number: u32, page: &mut Page) -> Result<()> {
        self.read_at(self.finder().find(number)?, page)
    }

    /// A leaf's pages that are not zero, among the first `pages`.
    pub fn leaf_entries(&self, leaf: u32, pages: u32) -> Result<Vec<(u32, BlockRef)>> {
        let entries = (leaf.saturating_mul(LEAF_PAGES)..pages).zip(self.read_leaf(leaf)?);
        Ok(entries.filter(|(_, at)| at.file != BlockRef::ZERO.file).collect())
    }

    /// Visits the pages with these numbers in order, and reads neighbours together.
    pub fn for_each_of(
        &self,
        numbers: impl IntoIterator<Item = u32>,
        mut visit: impl FnMut(u32, &mut Page) -> Result<()>,
    ) -> Result<()> {
        let (mut numbers, mut finder) = (numbers.into_iter(), self.finder());
        let (mut entries, mut blocks) = (SmallVec::<[_; 1]>::new(), Vec::new());
        loop {
            entries.clear();
            for number in numbers.by_ref().take(LEAF_PAGES as usize) {
                entries.push((number, finder.find(number)?));
            }
            if entries.is_empty() {
                return Ok(());
            }
            self.read_entries(&entries, &mut blocks, &mut visit)?;
        }
    }

    /// Visits, in order, each of the first `pages` that is not zero.
    pub fn for_each_page(
        &self,
        pages: u32,
        mut visit: impl FnMut(u32, &mut Page) -> Result<()>,
    ) -> Result<()> {
        let mut blocks = Vec::new();
        for &leaf in self.spec.root.keys() {
            self.read_entries(&self.leaf_entries(leaf, pages)?, &mut blocks, &mut visit)?;
        }
        Ok(())
    }

    fn read_entries(
        &self,
        mut entries: &[(u32, BlockRef)],
        blocks: &mut Vec<Page>,
        visit: &mut dyn FnMut(u32, &mut Page) -> Result<()>,
    ) -> Result<()> {
        while let Some(&(_, first)) = entries.first() {
            let follows = |pair: &[(u32, BlockRef)]| {
                let (before, at) = (pair[0].1, pair[1].1);
                at.file == first.file
                    && (1..=GAP_BLOCKS + 1).contains(&at.block.saturating_sub(before.block))
                    && at.block - first.block < RUN_BLOCKS
            };
            let run;
            (run, entries) =
                entries.split_at(1 + entries.windows(2).take_while(|p| follows(p)).count());
            let (Some(file), [_, .., (_, last)]) = (self.files.get(&first.file), run) else {
                let mut page = [0; PAGE_WORDS];
                for &(number, at) in run {
                    self.read_at(at, &mut page)?;
                    visit(number, &mut page)?;
                }
                continue;
            };
            let count = (last.block - first.block) as usize + 1;
            blocks.resize(count.max(blocks.len()), [0; PAGE_WORDS]);
            file.read_blocks(first.block, &mut blocks[..count])?;
            for &(number, at) in run {
                let page = &mut blocks[(at.block - first.block) as usize];
                if checksum(page) != at.crc {
                    file.read(at, page)?;
                }
                visit(number, page)?;
            }
        }
        Ok(())
    }

    /// Visits each of the first `pages` that is not zero, and not the same block in `older`.
    pub fn for_each_change(
        &self,
        older: &PageMap,
        pages: u32,
        mut visit: impl FnMut(u32, &Page),
    ) -> Result<()> {
        let mut page = [0; PAGE_WORDS];
        for (&leaf, _) in self.spec.root.iter().filter(|(n, at)| older.spec.root.get(n) != Some(at))
        {
            let old = older.read_leaf(leaf)?;
            for (number, at) in self.leaf_entries(leaf, pages)? {
                if at != old[(number % LEAF_PAGES) as usize] {
                    self.read_at(at, &mut page)?;
                    visit(number, &page);
                }
            }
        }
        Ok(())
    }
}
