//! One simulated file: what the cache holds, what the disk holds, and what lies between.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{BLOCK_BYTES, Fate};

/// The most that the disk writes atomically.
const SECTOR_BYTES: usize = 512;

type Block = Arc<[u8; BLOCK_BYTES as usize]>;

/// A sparse file. Blocks are shared between copies, so a copy is cheap.
#[derive(Clone, Default)]
struct Image {
    len: u64,
    blocks: BTreeMap<u64, Block>,
}

#[derive(Clone, Default)]
pub(super) struct Contents {
    cached: Image,
    durable: Image,
    /// Each state that a block has had since the last sync, oldest first. The system may have
    /// written any of them back.
    dirty: BTreeMap<u64, Vec<Block>>,
    /// Likewise for the length.
    lens: Vec<u64>,
}

fn zeros() -> Block {
    Arc::new([0; BLOCK_BYTES as usize])
}

/// Splits a range at block boundaries: the block, the range in it, and the range in the whole.
fn pieces(offset: u64, len: usize) -> impl Iterator<Item = (u64, usize, std::ops::Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let at = offset + done as u64;
        let start = (at % BLOCK_BYTES) as usize;
        let whole = done..len.min(done + BLOCK_BYTES as usize - start);
        done = whole.end;
        (!whole.is_empty()).then_some((at / BLOCK_BYTES, start, whole))
    })
}

impl Image {
    fn set_len(&mut self, len: u64) {
        self.len = len;
        self.blocks.split_off(&len.div_ceil(BLOCK_BYTES));
        if let Some(last) = self.blocks.get_mut(&(len / BLOCK_BYTES)) {
            Arc::make_mut(last)[(len % BLOCK_BYTES) as usize..].fill(0);
        }
    }

    fn write(&mut self, bytes: &[u8], offset: u64) {
        for (index, start, whole) in pieces(offset, bytes.len()) {
            let block = Arc::make_mut(self.blocks.entry(index).or_insert_with(zeros));
            block[start..start + whole.len()].copy_from_slice(&bytes[whole]);
        }
    }
}

impl Contents {
    pub fn len(&self) -> u64 {
        self.cached.len
    }

    /// The blocks that take room.
    pub fn blocks(&self) -> impl ExactSizeIterator<Item = u64> {
        self.cached.blocks.keys().copied()
    }

    pub fn read(&self, buffer: &mut [u8], offset: u64) -> usize {
        let len = buffer.len().min(self.len().saturating_sub(offset) as usize);
        for (index, start, whole) in pieces(offset, len) {
            let piece = &mut buffer[whole];
            match self.cached.blocks.get(&index) {
                Some(block) => piece.copy_from_slice(&block[start..start + piece.len()]),
                None => piece.fill(0),
            }
        }
        len
    }

    /// How many of `len` bytes at `offset` fit, if the file may take `room` more blocks.
    pub fn fitting(&self, offset: u64, len: usize, room: u64) -> usize {
        let mut fresh = pieces(offset, len).filter(|p| !self.cached.blocks.contains_key(&p.0));
        fresh.nth(room as usize).map_or(len, |(_, _, whole)| whole.start)
    }

    pub fn write(&mut self, bytes: &[u8], offset: u64) {
        self.cached.write(bytes, offset);
        for (index, ..) in pieces(offset, bytes.len()) {
            self.dirty.entry(index).or_default().push(self.cached.blocks[&index].clone());
        }
        if !bytes.is_empty() {
            self.extend(offset + bytes.len() as u64);
        }
    }

    pub fn extend(&mut self, len: u64) {
        if len > self.cached.len {
            self.cached.len = len;
            self.lens.push(len);
        }
    }

    pub fn set_len(&mut self, len: u64) {
        let cut: Vec<u64> = self.cached.blocks.range(len / BLOCK_BYTES..).map(|b| *b.0).collect();
        self.cached.set_len(len);
        self.lens.push(len);
        for index in cut {
            let left = self.cached.blocks.get(&index).cloned().unwrap_or_else(zeros);
            self.dirty.entry(index).or_default().push(left);
        }
    }

    /// Writes back as much as `fate` allows, sector by sector, and marks everything clean. Linux
    /// does that when a sync fails too, so the cache then holds bytes that the disk never will.
    pub fn write_back(&mut self, fate: &mut Fate) {
        for (index, mut states) in std::mem::take(&mut self.dirty) {
            if let Fate::Kept = fate {
                self.durable.blocks.extend(states.pop().map(|newest| (index, newest)));
                continue;
            }
            for start in (0..BLOCK_BYTES as usize).step_by(SECTOR_BYTES) {
                if let Some(state) = fate.pick(&states) {
                    let offset = index * BLOCK_BYTES + start as u64;
                    self.durable.write(&state[start..start + SECTOR_BYTES], offset);
                }
            }
        }
        if let Some(&len) = fate.pick(&std::mem::take(&mut self.lens)) {
            self.durable.len = len;
        }
    }

    pub fn sync(&mut self) {
        self.write_back(&mut Fate::Kept);
        self.durable.len = self.cached.len;
    }

    /// Drops clean blocks from the cache, which shows what a failed sync lost.
    pub fn evict(&mut self) {
        let mut blocks = self.durable.blocks.clone();
        blocks.extend(self.dirty.iter().filter_map(|(&i, s)| Some((i, s.last()?.clone()))));
        self.cached.blocks = blocks;
        self.cached.set_len(self.cached.len);
    }

    pub fn cut_power(&mut self, fate: &mut Fate) {
        self.write_back(fate);
        self.durable.set_len(self.durable.len);
        self.cached = self.durable.clone();
    }

    /// Changes bytes on the disk and in the cache, but not the length.
    pub fn overwrite(&mut self, bytes: &[u8], offset: u64) {
        let bytes = &bytes[..bytes.len().min(self.len().saturating_sub(offset) as usize)];
        self.cached.write(bytes, offset);
        self.durable.write(bytes, offset);
    }
}
