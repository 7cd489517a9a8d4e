//! A filter's jobs: those in its pages, and the pieces that wait for a checkpoint.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::storage::budget::{Account, Charge};
use crate::storage::context::Context;
use crate::storage::jobs::{JobHead, JobPiece, PieceAt, StoredJobs, name_hash};
use crate::storage::pages::{Files, JobsEntry, PageWriter};
use crate::sync::Mutex;

/// A piece takes in the next up to this size, since a repeat reads each one whole.
const PIECE_KEYS: u64 = 1 << 20;
/// What a piece takes in memory, besides its name and answers.
const PIECE_OVERHEAD_BYTES: usize = 256;

/// `None` for a filter that has never had a job.
pub(crate) struct Jobs(Mutex<Option<Box<JobParts>>>);

struct JobParts {
    sealed: JobsNow,
    open: Recent,
    charge: Charge,
}

/// The jobs at one moment.
#[derive(Clone, Default)]
pub(crate) struct JobsNow {
    stored: Arc<StoredJobs>,
    recent: Vec<Arc<Recent>>,
}

/// Pieces that no checkpoint has stored, oldest first.
#[derive(Default)]
struct Recent {
    pieces: Vec<Arc<JobPiece>>,
    /// The hash of each piece's name, and its place in `pieces`.
    places: BTreeSet<(u64, usize)>,
    bytes: u64,
}

impl Recent {
    /// Newest first.
    fn places_of(&self, name: &str) -> impl Iterator<Item = usize> {
        let hash = name_hash(name);
        let places = self.places.range((hash, 0)..=(hash, usize::MAX)).rev().map(|it| it.1);
        places.filter(move |&place| self.pieces[place].head.name == name)
    }

    /// Tells how much memory that took.
    fn add(&mut self, piece: &JobPiece) -> u64 {
        let JobHead { name, from, .. } = &piece.head;
        let (last, mut bytes) = (self.places_of(name).next(), piece.bytes());
        match last.map(|place| &mut self.pieces[place]) {
            Some(last)
                if last.head.end.keys == *from
                    && last.head.len() < PIECE_KEYS
                    && last.head.cut_bytes.is_none() =>
            {
                Arc::make_mut(last).extend(piece);
            }
            _ => {
                self.places.insert((name_hash(name), self.pieces.len()));
                self.pieces.push(Arc::new(piece.clone()));
                bytes += name.len() + PIECE_OVERHEAD_BYTES;
            }
        }
        self.bytes += bytes as u64;
        bytes as u64
    }
}

/// One piece of a job, wherever it is.
pub(crate) enum Piece {
    Recent(Arc<JobPiece>),
    Stored(PieceAt),
}

impl Piece {
    pub fn load(self) -> Result<Arc<JobPiece>> {
        match self {
            Self::Recent(piece) => Ok(piece),
            Self::Stored(at) => at.piece().map(Arc::new),
        }
    }
}

impl Jobs {
    pub(super) fn open(
        context: &Arc<Context>,
        account: &Arc<Account>,
        entry: JobsEntry,
        files: &Files,
    ) -> Self {
        let jobs = Self(Mutex::new(None));
        if entry != JobsEntry::default() {
            let stored = Arc::new(StoredJobs::open(context, entry, files));
            jobs.start_from(account, JobsNow { stored, recent: Vec::new() });
        }
        jobs
    }

    /// For a filter that has none yet.
    pub(super) fn start_from(&self, account: &Arc<Account>, jobs: JobsNow) {
        let mut parts = JobParts::new(account, jobs);
        parts.recharge();
        *self.0.lock() = Some(parts);
    }

    pub(super) fn add(&self, account: &Arc<Account>, piece: &JobPiece) {
        let mut parts = self.0.lock();
        let parts = parts.get_or_insert_with(|| JobParts::new(account, JobsNow::default()));
        let bytes = parts.open.add(piece);
        parts.charge.add(bytes);
    }

    /// The space that their pages took at the last checkpoint.
    pub fn stored_bytes(&self) -> u64 {
        let parts = self.0.lock();
        let page_maps = parts.iter().flat_map(|parts| parts.sealed.stored.page_maps());
        page_maps.map(|page_map| page_map.spec.bytes()).sum()
    }

    pub fn any(&self) -> bool {
        self.0.lock().is_some()
    }

    /// `None` if there has never been one.
    pub fn now(&self) -> Option<JobsNow> {
        let mut parts = self.0.lock();
        let parts = parts.as_mut()?;
        if !parts.open.pieces.is_empty() {
            parts.sealed.recent.push(Arc::new(std::mem::take(&mut parts.open)));
        }
        Some(parts.sealed.clone())
    }

    /// Puts what `saved` was stored as in its place.
    pub(super) fn thaw(&self, saved: &JobsNow, stored: &Arc<StoredJobs>) {
        let mut parts = self.0.lock();
        let parts = parts.as_mut().expect("it had jobs when it was frozen");
        assert!(saved.recent.iter().zip(&parts.sealed.recent).all(|(a, b)| Arc::ptr_eq(a, b)));
        parts.sealed.recent.drain(..saved.recent.len());
        parts.sealed.stored = stored.clone();
        parts.recharge();
    }

    /// A job's pieces, newest first, for as long as `wants_more` says so of the last one's head.
    /// Empty if there is no such job. It fails if a piece that is wanted is gone.
    pub fn find(
        &self,
        name: &str,
        wants_more: impl Fn(&JobHead) -> bool,
    ) -> Result<Vec<(JobHead, Piece)>> {
        let (recent, stored) = {
            let parts = self.0.lock();
            let Some(parts) = parts.as_ref() else { return Ok(Vec::new()) };
            let recent = parts.recent().flat_map(|it| it.places_of(name).map(|at| &it.pieces[at]));
            (recent.cloned().collect::<Vec<_>>(), parts.sealed.stored.clone())
        };
        let gone = || {
            Error::Conflict(format!(
                "job {name:?} ran before, but its answers are no longer kept, since it is too old \
                 or they were lost to damage; under another name, its keys will count as seen"
            ))
        };
        let mut found: Vec<(JobHead, Piece)> = Vec::new();
        let mut take = |head: JobHead, piece| {
            if found.last().is_some_and(|(later, _)| later.from != head.end.keys) {
                return Err(gone());
            }
            let goes_on = head.from > 0 && wants_more(&head);
            found.push((head, piece));
            Ok(goes_on)
        };
        for piece in recent {
            if !take(piece.head.clone(), Piece::Recent(piece))? {
                return Ok(found);
            }
        }
        for at in stored.find(name_hash(name))? {
            let at = at.ok_or_else(gone)?;
            let head = at.head()?;
            if head.name == name && !take(head, Piece::Stored(at))? {
                return Ok(found);
            }
        }
        if found.is_empty() { Ok(found) } else { Err(gone()) }
    }

    /// How the newest jobs stand, newest first.
    pub fn newest(&self, most: usize) -> Result<Vec<JobHead>> {
        let (recent, stored) = {
            let parts = self.0.lock();
            let Some(parts) = parts.as_ref() else { return Ok(Vec::new()) };
            let recent = parts.recent().flat_map(|it| it.pieces.iter().rev());
            (recent.take(most).cloned().collect::<Vec<_>>(), parts.sealed.stored.clone())
        };
        let (mut heads, mut listed) = (Vec::new(), foldhash::HashSet::default());
        let stored = stored.newest(most)?.into_iter().map(|at| at.head());
        for head in recent.iter().map(|piece| Ok(piece.head.clone())).chain(stored) {
            let head = head?;
            if listed.insert(name_hash(&head.name)) {
                heads.push(head);
            }
        }
        heads.truncate(most);
        Ok(heads)
    }
}

impl JobParts {
    fn new(account: &Arc<Account>, sealed: JobsNow) -> Box<Self> {
        Box::new(Self { sealed, open: Recent::default(), charge: account.charge() })
    }

    /// Newest first.
    fn recent(&self) -> impl Iterator<Item = &Recent> {
        [&self.open].into_iter().chain(self.sealed.recent.iter().rev().map(Arc::as_ref))
    }

    fn recharge(&mut self) {
        let bytes = self.recent().map(|recent| recent.bytes).sum();
        self.charge.set(bytes);
    }
}

impl JobsNow {
    pub(super) fn save(
        &self,
        context: &Arc<Context>,
        out: &mut PageWriter,
    ) -> Result<Arc<StoredJobs>> {
        let pieces = self.recent.iter().flat_map(|recent| &recent.pieces).map(Arc::as_ref);
        self.stored.save(context, pieces, out).map(Arc::new)
    }
}
