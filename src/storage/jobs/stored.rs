//! A filter's jobs as one version has them, and making the next version's.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::index::{self, name_hash};
use super::{JobHead, JobPiece};
use crate::error::{Error, Result};
use crate::filter::Digest;
use crate::storage::context::Context;
use crate::storage::pages::{Files, JobsEntry, NAME_BYTES_MAX, PageMap, PageWriter, VolumeEntry};
use crate::storage::runs::{DigestList, ListWriter};

const CELL_BYTES: usize = size_of::<Digest>();
/// Four that are full, and the one that is being filled. The same goes for the indexes.
const VOLUMES_MAX: usize = 5;
const VOLUME_CELLS: u64 = (64 << 20) / CELL_BYTES as u64;
/// An index is full with the jobs of so many volumes.
const INDEX_VOLUMES: u64 = 4;
const LATEST_NAMES: usize = 32;
/// A piece's length and its head fit in so many.
const HEAD_CELLS: u64 = (NAME_BYTES_MAX / CELL_BYTES) as u64 + 5;
/// Twice what the largest batch makes.
const PIECE_BYTES_MAX: usize = 5 << 20;
/// The position of a piece that was lost, which comes after all that are not.
const LOST: u64 = u64::MAX;

/// It never changes.
#[derive(Clone, Default)]
pub(crate) struct StoredJobs {
    /// Oldest first, like the indexes.
    volumes: Vec<Volume>,
    indexes: Vec<DigestList>,
    end: u64,
    latest: Vec<u64>,
}

#[derive(Clone)]
struct Volume {
    start: u64,
    jobs: u64,
    cells: DigestList,
}

impl Volume {
    fn end(&self) -> u64 {
        self.start + self.cells.len()
    }

    /// Appending writes the last page again. If that is lost, the checkpoint must go on all the same.
    fn can_grow(&self) -> bool {
        let len = self.cells.len();
        self.cells.read(len.saturating_sub(1)..len, &mut Vec::new()).is_ok()
    }
}

/// Where a stored piece is. It can be read even after a later version has dropped it.
pub(crate) struct PieceAt {
    cells: DigestList,
    offset: u64,
}

impl PieceAt {
    pub fn head(&self) -> Result<JobHead> {
        let (_, start) = self.start()?;
        let head = postcard::take_from_bytes(&start).ok().map(|(head, _)| head);
        head.filter(JobHead::is_valid).ok_or_else(|| self.impossible())
    }

    pub fn piece(&self) -> Result<JobPiece> {
        let bytes = self.read(self.start()?.0)?;
        let piece = postcard::take_from_bytes(&bytes[4..]).ok().map(|(piece, _)| piece);
        piece.filter(JobPiece::is_valid).ok_or_else(|| self.impossible())
    }

    /// How many cells it takes, and enough of it for its head.
    fn start(&self) -> Result<(u64, Vec<u8>)> {
        let left = self.cells.len() - self.offset;
        let bytes = self.read(HEAD_CELLS.min(left))?;
        let (length, rest) = bytes.split_first_chunk().expect("a cell is longer than a length");
        let length = u32::from_le_bytes(*length) as usize;
        let cells = (4 + length).div_ceil(CELL_BYTES) as u64;
        if length > PIECE_BYTES_MAX || cells > left {
            return Err(self.impossible());
        }
        Ok((cells, rest.into()))
    }

    fn read(&self, count: u64) -> Result<Vec<u8>> {
        let mut cells = Vec::new();
        self.cells.read(self.offset..self.offset + count, &mut cells)?;
        Ok(bytemuck::cast_slice(&cells).into())
    }

    fn impossible(&self) -> Error {
        let store = self.cells.page_map().context().dir.path();
        Error::corrupt(store, 0, "the record of a job holds an impossible value")
    }
}

fn to_cells(piece: &JobPiece) -> Vec<Digest> {
    let mut bytes = postcard::to_extend(piece, vec![0; 4]).expect("a vector takes any length");
    let length = bytes.len() as u32 - 4;
    bytes[..4].copy_from_slice(&length.to_le_bytes());
    bytes.resize(bytes.len().next_multiple_of(CELL_BYTES), 0);
    bytes.chunks_exact(CELL_BYTES).map(bytemuck::pod_read_unaligned).collect()
}

impl StoredJobs {
    pub fn open(context: &Arc<Context>, entry: JobsEntry, files: &Files) -> Self {
        let list = |entry| DigestList::open(context, entry, files);
        let volume =
            |VolumeEntry { start, jobs, cells }| Volume { start, jobs, cells: list(cells) };
        Self {
            volumes: entry.volumes.into_iter().map(volume).collect(),
            indexes: entry.indexes.into_iter().map(list).collect(),
            end: entry.end,
            latest: entry.latest,
        }
    }

    pub fn entry(&self) -> JobsEntry {
        let volume =
            |it: &Volume| VolumeEntry { start: it.start, jobs: it.jobs, cells: it.cells.entry() };
        JobsEntry {
            volumes: self.volumes.iter().map(volume).collect(),
            indexes: self.indexes.iter().map(DigestList::entry).collect(),
            end: self.end,
            latest: self.latest.clone(),
        }
    }

    pub fn page_maps(&self) -> impl Iterator<Item = &Arc<PageMap>> {
        let volumes = self.volumes.iter().map(|volume| &volume.cells);
        volumes.chain(&self.indexes).map(DigestList::page_map)
    }

    /// The pieces of the jobs whose names have this hash, newest first. `None` stands for one that
    /// is no longer kept.
    pub fn find(&self, hash: u64) -> Result<Vec<Option<PieceAt>>> {
        let mut positions = Vec::new();
        for index in &self.indexes {
            index::find(index, hash, &mut positions)?;
        }
        let positions = BTreeSet::from_iter(positions).into_iter().rev();
        Ok(positions.map(|position| self.at(position)).collect())
    }

    /// The last piece of each of the newest jobs that are kept, newest first.
    pub fn newest(&self, most: usize) -> Result<Vec<PieceAt>> {
        let mut last = foldhash::HashMap::<u64, u64>::default();
        let oldest = self.volumes.first().map_or(LOST, |volume| volume.start);
        for index in self.indexes.iter().rev() {
            if last.len() >= most {
                break;
            }
            index.for_each(0..index.len(), |cells| {
                for cell in cells.iter().filter(|cell| cell.low >= oldest) {
                    let position = last.entry(cell.high).or_default();
                    *position = cell.low.max(*position);
                }
                Ok(())
            })?;
        }
        let mut positions: Vec<_> = last.into_values().collect();
        positions.sort_unstable();
        Ok(positions
            .into_iter()
            .rev()
            .filter_map(|position| self.at(position))
            .take(most)
            .collect())
    }

    fn at(&self, position: u64) -> Option<PieceAt> {
        let volume = self.volumes.iter().find(|it| (it.start..it.end()).contains(&position))?;
        Some(PieceAt { cells: volume.cells.clone(), offset: position - volume.start })
    }

    /// Adds pieces, drops what is then too old, and moves the rest out of the files that `out`
    /// empties. The result may be read once `out` is finished.
    pub fn save<'a>(
        &self,
        context: &Arc<Context>,
        pieces: impl Iterator<Item = &'a JobPiece>,
        out: &mut PageWriter,
    ) -> Result<Self> {
        let (mut next, mut pieces, mut cells) = (self.clone(), pieces.peekable(), Vec::new());
        let (jobs_max, has_more) = (context.env.tuning.volume_jobs, pieces.peek().is_some());
        let mut open = next.volumes.pop_if(|it| has_more && it.end() == self.end && it.can_grow());
        let index = next.indexes.pop_if(|it| has_more && it.len() < jobs_max * INDEX_VOLUMES);
        for list in next.volumes.iter_mut().map(|it| &mut it.cells).chain(&mut next.indexes) {
            *list = list.moved(out)?;
        }

        while pieces.peek().is_some() {
            let empty = || Volume { start: next.end, jobs: 0, cells: DigestList::empty(context) };
            let mut volume = open.take().unwrap_or_else(empty);
            let mut writer = ListWriter::after(&volume.cells, volume.cells.len(), out)?;
            // Only a new job ends a volume, so that no job is ever pushed out by its own size.
            while let Some(piece) = pieces.next_if(|piece| {
                piece.head.from > 0
                    || volume.jobs < jobs_max && next.end - volume.start < VOLUME_CELLS
            }) {
                let (hash, stored) = (name_hash(&piece.head.name), to_cells(piece));
                writer.push(&stored, out)?;
                cells.push(Digest { high: hash, low: next.end });
                next.end += stored.len() as u64;
                if piece.head.from == 0 {
                    volume.jobs += 1;
                    next.latest.push(hash);
                }
            }
            volume.cells = writer.finish(out)?;
            next.volumes.push(volume);
        }

        if has_more {
            cells.sort_unstable();
            let merged = match (index::merged(index.as_ref(), &cells, out), index) {
                // It stays as it is, for `recover`.
                (Err(Error::Corrupt(_)), Some(damaged)) => {
                    next.indexes.push(damaged.moved(out)?);
                    index::merged(None, &cells, out)?
                }
                (merged, _) => merged?,
            };
            next.indexes.push(merged);
            keep_last(&mut next.volumes, VOLUMES_MAX);
            keep_last(&mut next.indexes, VOLUMES_MAX);
            keep_last(&mut next.latest, LATEST_NAMES);
            next.latest.shrink_to_fit();
        }
        Ok(next)
    }

    /// An index of all that the volumes hold, to stand in for lost pages of the others. With no
    /// volume, it says of the latest jobs that they ran.
    pub fn index_anew(&self, out: &mut PageWriter) -> Result<DigestList> {
        let mut cells = Vec::new();
        for volume in &self.volumes {
            let mut at = PieceAt { cells: volume.cells.clone(), offset: 0 };
            while at.offset < volume.cells.len() {
                let high = name_hash(&at.head()?.name);
                cells.push(Digest { high, low: volume.start + at.offset });
                at.offset += at.start()?.0;
            }
        }
        if cells.is_empty() {
            cells.extend(self.latest.iter().map(|&high| Digest { high, low: LOST }));
        }
        cells.sort_unstable();
        index::merged(None, &cells, out)
    }
}

fn keep_last<T>(items: &mut Vec<T>, most: usize) {
    items.drain(..items.len().saturating_sub(most));
}
