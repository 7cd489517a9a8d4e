//! Reading a page file: immutable 4 KiB blocks, in groups that end with their XOR.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::LoggedFile;
use crate::error::{Damage, Error, Result};
use crate::filter::{PAGE_BYTES, PAGE_WORDS, Page};
use crate::storage::budget::Charge;
use crate::storage::context::Context;
use crate::storage::disk::File;
use crate::storage::header::Header;

pub(super) const MAGIC: [u8; 8] = *b"EVBLPAGE";
/// The blocks in a full group, its parity block included.
pub(super) const GROUP_BLOCKS: u32 = 33;

/// Where a page is, and its checksum.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub(crate) struct BlockRef {
    pub file: u64,
    pub block: u32,
    pub crc: u32,
}

impl BlockRef {
    /// A page with no bit set. It takes no space.
    pub const ZERO: Self = Self { file: 0, block: 0, crc: 0 };
    /// A page that was lost, and reads as all ones.
    pub const SATURATED: Self = Self { file: 1, block: 0, crc: 0 };

    pub fn is_stored(self) -> bool {
        self.file > 1
    }

    pub fn offset(self) -> u64 {
        u64::from(self.block) * PAGE_BYTES as u64
    }
}

/// Bits and digests never share a file, so that losing one leaves the other to rebuild from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum FileKind {
    Bits,
    Digests,
}

/// A finished page file, as the manifest lists it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileEntry {
    pub id: u64,
    pub kind: FileKind,
    pub blocks: u32,
    /// Of the whole file, so that a copy can be checked without following its page maps.
    pub crc: u32,
}

impl FileEntry {
    pub fn name(&self) -> String {
        PageFile::name(self.id)
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.blocks) * PAGE_BYTES as u64
    }

    /// The blocks that are neither header nor parity.
    pub fn data_blocks(&self) -> u64 {
        u64::from(self.blocks - self.blocks.div_ceil(GROUP_BLOCKS)).saturating_sub(1)
    }
}

/// Open page files by id.
pub(crate) type Files = BTreeMap<u64, Arc<PageFile>>;

/// Not by `collect`, which would compile a sort for each caller.
pub(crate) fn files_by_id(files: impl IntoIterator<Item = Arc<PageFile>>) -> Files {
    let mut by_id = Files::new();
    by_id.extend(files.into_iter().map(|file| (file.id, file)));
    by_id
}

pub(crate) struct PageFile {
    pub(super) context: Arc<Context>,
    pub(super) id: u64,
    /// Unset if the file is missing, or is not on disk.
    pub(super) file: OnceLock<File>,
    /// Set if its pages are only in memory and in the log, until a checkpoint moves them.
    pub(super) logged: OnceLock<(LoggedFile, Charge)>,
    /// Unset while the file is being written.
    pub(super) entry: OnceLock<FileEntry>,
    /// No manifest has named the file, so it is deleted with its last handle.
    pub(super) provisional: AtomicBool,
    /// A block was bad. The next checkpoint moves the pages to a new file.
    suspect: AtomicBool,
    /// A block is past repair, so moving the pages is left to `recover`.
    past_repair: AtomicBool,
}

impl PageFile {
    pub fn name(id: u64) -> String {
        format!("{id:016x}.pages")
    }

    /// The id in a page file's name.
    pub fn id_in(name: &str) -> Option<u64> {
        let id = u64::from_str_radix(name.strip_suffix(".pages")?, 16).ok()?;
        (Self::name(id) == name).then_some(id)
    }

    pub(super) fn new(context: &Arc<Context>, id: u64, file: Option<File>) -> Self {
        Self {
            context: context.clone(),
            id,
            file: file.map_or_else(OnceLock::new, OnceLock::from),
            logged: OnceLock::new(),
            entry: OnceLock::new(),
            provisional: false.into(),
            suspect: false.into(),
            past_repair: false.into(),
        }
    }

    /// Opens a file that a manifest lists. If it is missing, every read of it is damage.
    pub fn open(context: &Arc<Context>, entry: FileEntry) -> Result<Arc<Self>> {
        let file = Self::new(context, entry.id, context.dir.open(&entry.name())?);
        file.entry.get_or_init(|| entry);
        Ok(Arc::new(file))
    }

    /// What the file's first block holds.
    pub(super) fn header_block(&self, kind: FileKind) -> Page {
        block_of(Header::new(MAGIC, self.context.store_id(), [self.id, kind as u64, 0, 0]))
    }

    pub fn entry(&self) -> FileEntry {
        *self.entry.get().expect("a page map is only used once its files are finished")
    }

    /// Keeps the file on disk, now that a manifest may name it.
    pub fn keep(&self) {
        self.provisional.store(false, Relaxed);
    }

    /// Has the next checkpoint move the pages to a new file.
    pub fn suspect(&self) {
        self.suspect.store(true, Relaxed);
    }

    /// Whether a block was bad and could be made good.
    pub fn is_suspect(&self) -> bool {
        self.suspect.load(Relaxed)
    }

    pub fn is_past_repair(&self) -> bool {
        self.past_repair.load(Relaxed)
    }

    /// The open file, which stays readable after a later checkpoint has deleted it.
    pub fn handle(&self) -> Result<&File> {
        self.file.get().ok_or_else(|| Error::Corrupt(self.damage(0, "the file is missing")))
    }

    /// Fails if the file is missing, or has lost more than parity could make good.
    pub fn check_length(&self) -> Result<()> {
        let (len, expected) = (self.handle()?.len()?, self.entry().bytes());
        if len + (PAGE_BYTES as u64) < expected {
            return Err(Error::Corrupt(self.damage(len, "the file is cut short")));
        }
        if len != expected {
            self.suspect.store(true, Relaxed);
            self.context.repaired(self.damage(len.min(expected), "the file has the wrong length"));
        }
        Ok(())
    }

    /// Reads every block, those that no page map points to included, and tells where the first group
    /// of them that has changed starts.
    pub fn check_whole(&self) -> Result<Option<Damage>> {
        let (entry, mut crc) = (self.entry(), crc32fast::Hasher::new());
        let mut group: Vec<Page> = vec![[0; PAGE_WORDS]; GROUP_BLOCKS as usize];
        let changed = |offset| self.damage(offset, "a block that holds no live page has changed");
        for first in (0..entry.blocks).step_by(GROUP_BLOCKS as usize) {
            let offset = u64::from(first) * PAGE_BYTES as u64;
            group.truncate((entry.blocks - first) as usize);
            let bytes = bytemuck::cast_slice_mut(&mut group);
            let whole = self.handle()?.read_at(bytes, offset)? == bytes.len();
            crc.update(bytes);
            if !whole || parity(&group) != [0; PAGE_WORDS] {
                return Ok(Some(changed(offset)));
            }
        }
        Ok((crc.finalize() != entry.crc).then(|| changed(0)))
    }

    pub fn damage(&self, offset: u64, problem: &str) -> Damage {
        Damage::new(self.context.dir.join(&Self::name(self.id)), offset, problem)
    }

    /// Reads a block unchecked. What lies past the end of the file reads as zeros.
    pub fn read_block(&self, block: u32, page: &mut Page) -> Result<()> {
        self.read_blocks(block, std::slice::from_mut(page))
    }

    /// Reads neighbouring blocks unchecked. What lies past the end of the file reads as zeros.
    pub(super) fn read_blocks(&self, first: u32, blocks: &mut [Page]) -> Result<()> {
        if let Some((logged, _)) = self.logged.get() {
            logged.read(first, blocks);
            return Ok(());
        }
        let bytes = bytemuck::cast_slice_mut(blocks);
        let read = self.handle()?.read_at(bytes, u64::from(first) * PAGE_BYTES as u64)?;
        bytes[read..].fill(0);
        Ok(())
    }

    /// Reads a verified page, rebuilding it from the rest of its group if it is bad.
    pub fn read(&self, at: BlockRef, page: &mut Page) -> Result<()> {
        self.read_block(at.block, page)?;
        if checksum(page) == at.crc {
            return Ok(());
        }
        page.fill(0);
        let mut other = [0; PAGE_WORDS];
        let first = at.block - at.block % GROUP_BLOCKS;
        let end = first.saturating_add(GROUP_BLOCKS).min(self.entry().blocks);
        for block in (first..end).filter(|&block| block != at.block) {
            self.read_block(block, &mut other)?;
            xor_into(page, &other);
        }
        if checksum(page) == at.crc {
            self.suspect.store(true, Relaxed);
            self.context.repaired(self.damage(at.offset(), "a page was rebuilt from parity"));
            return Ok(());
        }
        self.past_repair.store(true, Relaxed);
        let problem = "a page fails its checksum, and parity cannot rebuild it";
        Err(self.context.damaged(self.damage(at.offset(), problem)))
    }
}

impl Drop for PageFile {
    fn drop(&mut self) {
        // If this fails, the next writer to open the store sweeps the file away.
        if *self.provisional.get_mut() {
            let _ = self.context.dir.remove(&Self::name(self.id));
        }
    }
}

pub(super) fn block_of(header: Header) -> Page {
    let mut block = [0; PAGE_WORDS];
    bytemuck::bytes_of_mut(&mut block)[..Header::BYTES].copy_from_slice(header.bytes());
    block
}

pub(super) fn checksum(page: &Page) -> u32 {
    crc32fast::hash(bytemuck::bytes_of(page))
}

pub(super) fn parity(pages: &[Page]) -> Page {
    let mut sum = [0; PAGE_WORDS];
    pages.iter().for_each(|page| xor_into(&mut sum, page));
    sum
}

fn xor_into(sum: &mut Page, page: &Page) {
    for (sum, word) in sum.iter_mut().zip(page) {
        *sum ^= word;
    }
}
