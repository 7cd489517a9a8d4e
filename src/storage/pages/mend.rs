//! Reading a damaged page file as it should be, for a copy that must not inherit the damage.

use std::sync::Arc;

use super::file::{GROUP_BLOCKS, parity};
use super::{BlockRef, PageFile, PageMap};
use crate::error::Result;
use crate::filter::{PAGE_WORDS, Page};

/// The checksums of so many blocks are held at a time. They take about 1 MiB.
const WINDOW_BLOCKS: u32 = 4096 * GROUP_BLOCKS;

impl PageFile {
    /// Gives the whole file, a group at a time, with its header and parity made anew and every
    /// block that `page_maps` use verified or rebuilt. Blocks that none uses pass as they are.
    pub fn read_mended(
        &self,
        page_maps: &[Arc<PageMap>],
        sink: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let entry = self.entry();
        for start in (0..entry.blocks).step_by(WINDOW_BLOCKS as usize) {
            let checksums =
                self.checksums(page_maps, start, WINDOW_BLOCKS.min(entry.blocks - start))?;
            let firsts = (start..entry.blocks).step_by(GROUP_BLOCKS as usize);
            for (first, checksums) in firsts.zip(checksums.chunks(GROUP_BLOCKS as usize)) {
                let mut group: Vec<Page> = vec![[0; PAGE_WORDS]; checksums.len()];
                let Some((last, pages)) = group.split_last_mut() else { continue };
                for ((block, page), checksum) in (first..).zip(&mut *pages).zip(checksums) {
                    match *checksum {
                        Some(crc) => self.read(BlockRef { file: self.id, block, crc }, page)?,
                        None if block == 0 => *page = self.header_block(entry.kind),
                        None => self.read_block(block, page)?,
                    }
                }
                *last = parity(pages);
                sink(bytemuck::cast_slice(&group))?;
            }
        }
        Ok(())
    }

    /// What the page maps expect of `count` blocks from `start` on.
    fn checksums(
        &self,
        page_maps: &[Arc<PageMap>],
        start: u32,
        count: u32,
    ) -> Result<Vec<Option<u32>>> {
        let mut checksums = vec![None; count as usize];
        for page_map in
            page_maps.iter().filter(|page_map| page_map.spec.uses.contains_key(&self.id))
        {
            for (&leaf, &at) in &page_map.spec.root {
                let here = page_map.read_leaf(leaf)?.into_iter().chain([at]);
                for at in here.filter(|at| at.file == self.id && at.block >= start) {
                    if let Some(slot) = checksums.get_mut((at.block - start) as usize) {
                        *slot = Some(at.crc);
                    }
                }
            }
        }
        Ok(checksums)
    }
}
