//! A table on disk. A region has as many pages as its page map has entries for.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::filter::table::{
    Contents, Crowd, Finding, REGION_PAGES, Region, StoredPage, TableMut, TableShape, Terms,
};
use crate::filter::{Digest, Page};
use crate::storage::pages::{BlockRef, Finder, MANIFESTS, PageMap, TableEntry};

pub(crate) struct StoredTable {
    pub shape: TableShape,
    pub depth: u8,
    pub crowd: Crowd,
    pub page_map: Arc<PageMap>,
}

impl StoredTable {
    pub fn new(shape: TableShape, entry: &TableEntry, page_map: Arc<PageMap>) -> Arc<Self> {
        Arc::new(Self { shape, depth: entry.depth, crowd: entry.crowd.clone(), page_map })
    }

    pub fn has_pages(&self) -> bool {
        !self.page_map.spec.root.is_empty()
    }

    pub fn is_listed(&self) -> bool {
        !self.has_pages() && !self.crowd.is_empty()
    }

    /// Puts a listed table's entries in an empty table, which then counts as stored.
    pub fn load_list(&self, writer: &mut TableMut, terms: &Terms) {
        for region in Region::all(self.depth) {
            let mut contents = Contents::default();
            contents.add(self.crowd.of(region));
            if !contents.is_empty() {
                writer.absorb(region, &contents, 1, terms);
            }
        }
        writer.mark_all(false);
    }

    /// With no entry at all.
    pub fn emptied(&self, depth: u8) -> Arc<Self> {
        let page_map = PageMap::empty(self.page_map.context());
        Arc::new(Self { shape: self.shape, depth, crowd: Crowd::default(), page_map })
    }

    /// The same, without the memory that its page map's cached leaves take.
    pub fn uncached(&self) -> Arc<Self> {
        Arc::new(Self { crowd: self.crowd.clone(), page_map: self.page_map.uncached(), ..*self })
    }

    /// For pages that have their checksums, and still make no sense.
    pub fn unsound(&self) -> Error {
        let manifest = self.page_map.context().dir.join(MANIFESTS[0]);
        Error::corrupt(manifest, 0, "a table has a page that no table can have")
    }

    /// Where a region's pages are.
    pub fn blocks(finder: &mut Finder, region: Region) -> Result<Vec<BlockRef>> {
        let blocks = (0..REGION_PAGES).map(|page| finder.find(region.page_number(page)));
        blocks.take_while(|block| !matches!(block, Ok(BlockRef::ZERO))).collect()
    }

    pub fn pages(&self, finder: &mut Finder, region: Region) -> Result<Vec<Page>> {
        let (count, mut pages) = (Self::blocks(finder, region)?.len(), Vec::new());
        pages.reserve_exact(count);
        self.page_map.for_each_of((0..count).map(|page| region.page_number(page)), |_, page| {
            pages.push(*page);
            Ok(())
        })?;
        Ok(pages)
    }

    /// Adds what a region with these pages holds.
    pub fn unpack(&self, region: Region, pages: &[Page], contents: &mut Contents) -> Result<()> {
        contents.unpack(self.shape, region, pages).ok_or_else(|| self.unsound())?;
        contents.add(self.crowd.of(region));
        Ok(())
    }

    /// Tells `answer` what it holds of each of the digests at `places`. It reads each page once.
    pub fn find(
        &self,
        digests: &[Digest],
        places: impl Iterator<Item = usize>,
        length: u8,
        mut answer: impl FnMut(usize, Finding),
    ) -> Result<()> {
        let mut order: Vec<_> = places.map(|place| (digests[place].high, place as u32)).collect();
        order.sort_unstable();
        let digest = |&(_, place): &(u64, u32)| digests[place as usize];
        let region = |item: &(u64, u32)| Region::of(digest(item), self.depth);
        let (mut finder, mut groups) = (self.page_map.finder(), Vec::new());
        for items in order.chunk_by(|a, b| region(a) == region(b)) {
            let (region, pages) =
                (region(&items[0]), Self::blocks(&mut finder, region(&items[0]))?.len());
            let page = |item: &(u64, u32)| self.shape.page_of(digest(item), self.depth, pages);
            if pages > 0 {
                let by_page = items.chunk_by(|a, b| page(a) == page(b));
                groups.extend(
                    by_page.map(|items| (region.page_number(page(&items[0])), pages, items)),
                );
            }
        }
        let mut next = groups.iter();
        self.page_map.for_each_of(groups.iter().map(|group| group.0), |_, page| {
            let &(_, pages, items) = next.next().expect("there is a group for each page");
            let page = StoredPage::new(page, self.shape, self.depth, pages)
                .ok_or_else(|| self.unsound())?;
            for item in items {
                answer(item.1 as usize, page.find(digest(item), length));
            }
            Ok(())
        })?;
        for item in order.iter().filter(|_| !self.crowd.is_empty()) {
            answer(item.1 as usize, Finding::in_crowd(&self.crowd, digest(item), length));
        }
        Ok(())
    }
}
