//! Writing a new page file, front to back.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::file::{GROUP_BLOCKS, block_of, checksum, parity};
use super::{BlockRef, FileEntry, FileKind, LoggedFile, PageFile};
use crate::error::{Error, Result};
use crate::filter::{PAGE_BYTES, Page};
use crate::storage::context::Context;
use crate::storage::header::Header;

/// Syncing as the file grows keeps the log's syncs from queueing behind one huge flush.
const SYNC_EVERY_GROUPS: u32 = 64;

type Sink = Box<dyn FnMut(&[u8]) -> Result<()> + Send>;

/// Makes its file when the first page arrives.
pub(crate) struct PageWriter {
    context: Arc<Context>,
    kind: FileKind,
    file: Option<Arc<PageFile>>,
    /// Takes the blocks in place of a file in the store.
    sink: Option<Sink>,
    /// The blocks of the group that is being filled.
    group: Vec<Page>,
    /// With no more pages than this, the file stays off the disk.
    logged_pages_max: usize,
    written_blocks: u32,
    crc: crc32fast::Hasher,
    /// Files whose pages move to this one, in every page map that is edited through it.
    pub(super) emptying: BTreeSet<u64>,
    /// Where blocks went, so that page maps which shared a block still do. `None` if none share.
    pub(super) moved: Option<HashMap<(u64, u32), BlockRef>>,
}

impl PageWriter {
    pub fn new(context: &Arc<Context>, kind: FileKind) -> Self {
        Self {
            context: context.clone(),
            kind,
            file: None,
            sink: None,
            group: Vec::new(),
            logged_pages_max: 0,
            written_blocks: 0,
            crc: crc32fast::Hasher::new(),
            emptying: BTreeSet::new(),
            moved: None,
        }
    }

    /// For a staged filter. If its pages are few, it makes a [`LoggedFile`] of them.
    pub fn for_staging(context: &Arc<Context>, kind: FileKind) -> Self {
        Self { logged_pages_max: context.env.tuning.logged_pages_max, ..Self::new(context, kind) }
    }

    /// Gives a file with this id and header to `sink`, a group at a time. Its page maps cannot be
    /// read.
    pub fn streaming(
        context: &Arc<Context>,
        id: u64,
        header: Header,
        sink: impl FnMut(&[u8]) -> Result<()> + Send + 'static,
    ) -> Self {
        Self {
            file: Some(Arc::new(PageFile::new(context, id, None))),
            sink: Some(Box::new(sink)),
            group: vec![block_of(header)],
            ..Self::new(context, FileKind::Bits)
        }
    }

    /// Also takes in the pages of these files. `shared` says that snapshots may share them.
    pub fn emptying(self, files: BTreeSet<u64>, shared: bool) -> Self {
        Self { emptying: files, moved: shared.then(HashMap::new), ..self }
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub(super) fn file(&self) -> Option<&Arc<PageFile>> {
        self.file.as_ref()
    }

    pub(super) fn put(&mut self, page: &Page) -> Result<BlockRef> {
        if page.iter().all(|&word| word == 0) {
            return Ok(BlockRef::ZERO);
        }
        let file = match &self.file {
            Some(file) => file.id,
            None => self.begin()?,
        };
        // The header is the first of the group.
        if self.group.len() > self.logged_pages_max {
            self.create()?;
        }
        if self.group.len() as u32 == GROUP_BLOCKS - 1 {
            self.write_group()?;
        }
        let block = self.written_blocks + self.group.len() as u32;
        self.group.push(*page);
        Ok(BlockRef { file, block, crc: checksum(page) })
    }

    fn begin(&mut self) -> Result<u64> {
        let file = PageFile::new(&self.context, self.context.new_id()?, None);
        self.group.push(file.header_block(self.kind));
        Ok(self.file.insert(Arc::new(file)).id)
    }

    /// The file, if it has begun and is neither on disk nor a stream.
    fn unwritten(&self) -> Option<&Arc<PageFile>> {
        self.file.as_ref().filter(|file| self.sink.is_none() && file.file.get().is_none())
    }

    fn create(&mut self) -> Result<()> {
        if let Some(file) = self.unwritten() {
            let handle = self.context.dir.create(&PageFile::name(file.id))?;
            file.file.get_or_init(|| handle);
            file.provisional.store(true, Relaxed);
            self.group.reserve_exact(GROUP_BLOCKS as usize - self.group.len());
        }
        Ok(())
    }

    fn write_group(&mut self) -> Result<()> {
        let Some(file) = self.file.as_ref().filter(|_| !self.group.is_empty()) else {
            return Ok(());
        };
        if self.written_blocks > u32::MAX - 3 * GROUP_BLOCKS {
            return Err(Error::Invalid("one checkpoint can write at most 16 TiB".into()));
        }
        self.group.push(parity(&self.group));
        let bytes = bytemuck::cast_slice(&self.group);
        self.crc.update(bytes);
        let offset = u64::from(self.written_blocks) * PAGE_BYTES as u64;
        match &mut self.sink {
            Some(sink) => sink(bytes)?,
            None => file.handle()?.write_at(bytes, offset)?,
        }
        self.written_blocks += self.group.len() as u32;
        self.group.clear();
        if self.sink.is_none()
            && self.written_blocks.is_multiple_of(SYNC_EVERY_GROUPS * GROUP_BLOCKS)
        {
            file.handle()?.sync()?;
        }
        Ok(())
    }

    /// Makes the contents of a file on disk durable. Only then may the page maps that use it be read.
    pub fn finish(mut self) -> Result<Option<Arc<PageFile>>> {
        if let Some(file) = self.unwritten() {
            let logged = LoggedFile::new(file.id, self.kind, &self.group[1..]);
            file.hold(logged, &self.context.budget.account());
            return Ok(self.file);
        }
        self.write_group()?;
        let Some(file) = self.file else { return Ok(None) };
        if self.sink.is_none() {
            file.handle()?.sync()?;
        }
        let (blocks, crc) = (self.written_blocks, self.crc.finalize());
        file.entry.get_or_init(|| FileEntry { id: file.id, kind: self.kind, blocks, crc });
        Ok(Some(file))
    }
}
