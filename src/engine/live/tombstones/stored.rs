//! The tombstones on disk: a few sorted runs, in which no digest comes twice.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::error::{Error, Result};
use crate::filter::{BitsMut, Blocked, BloomShape, Digest, PAGE_BITS};
use crate::storage::budget::Charge;
use crate::storage::context::Context;
use crate::storage::pages::{MANIFESTS, PAGE_DIGESTS, PageWriter};
use crate::storage::runs::{DigestList, ListWriter, Run, merge, sort_digests_max, sort_into};

const PAGE: u64 = PAGE_DIGESTS as u64;
/// A run is merged into the next unless it is so many times longer, which keeps runs few.
const RUN_RATIO: u64 = 2;
/// More than that ratio can lead to.
const RUNS_MAX: usize = 64;
/// One in a hundred of the digests that a run lacks then costs a read.
const SIEVE_BITS_PER_DIGEST: u64 = 10;

pub(in crate::engine::live) struct StoredTombstones {
    list: DigestList,
    /// Made at the first use, so that opening and rolling back read nothing. Oldest first.
    runs: OnceLock<Vec<Arc<IndexedRun>>>,
}

/// What finds a digest in a run with one read at most.
struct IndexedRun {
    range: Range<u64>,
    /// The run's first digest in each of its pages.
    fences: Vec<Digest>,
    /// A filter over the run, unless the memory limit leaves no room for one.
    sieve: Option<(BitsMut, Charge)>,
}

impl IndexedRun {
    fn empty(context: &Context, start: u64, capacity: u64) -> Self {
        let pages = (capacity * SIEVE_BITS_PER_DIGEST).div_ceil(PAGE_BITS).max(1);
        let shape =
            BloomShape::Blocked(Blocked { unfolded_pages: pages as u32, folds: 0, lines: 1 });
        let charge = context.budget.reserve_cache(shape.bytes());
        let sieve = charge.and_then(|charge| Some((BitsMut::zeroed(shape)?, charge)));
        Self { range: start..start, fences: Vec::new(), sieve }
    }

    fn extend(&mut self, digests: &[Digest]) {
        for (index, &digest) in (self.range.end..).zip(digests) {
            if index == self.range.start || index % PAGE == 0 {
                self.fences.push(digest);
            }
        }
        self.range.end += digests.len() as u64;
        if let Some((sieve, _)) = &mut self.sieve {
            sieve.insert(digests, &mut vec![false; digests.len()]);
        }
    }

    fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    #[inline]
    fn may_have(&self, digest: Digest) -> bool {
        self.sieve.as_ref().is_none_or(|(sieve, _)| sieve.shared().contains(digest))
    }

    /// The part of one page in which the digest would be.
    fn place_of(&self, digest: Digest) -> Option<Range<u64>> {
        let index = self.fences.partition_point(|&fence| fence <= digest).checked_sub(1)?;
        let start = (self.range.start / PAGE + index as u64) * PAGE;
        Some(start.max(self.range.start)..self.range.end.min(start + PAGE))
    }
}

impl StoredTombstones {
    pub(super) fn new(list: DigestList) -> Self {
        Self { list, runs: OnceLock::new() }
    }

    pub fn list(&self) -> &DigestList {
        &self.list
    }

    #[inline]
    pub(super) fn may_have(&self, digest: Digest) -> bool {
        match self.runs.get() {
            Some(runs) => runs.iter().any(|run| run.may_have(digest)),
            None => self.list.len() > 0,
        }
    }

    fn runs(&self) -> Result<&[Arc<IndexedRun>]> {
        if let Some(runs) = self.runs.get() {
            return Ok(runs);
        }
        let (context, mut runs) = (self.list.page_map().context(), Vec::new());
        self.list.for_each_run(|range| {
            if runs.len() == RUNS_MAX {
                let manifest = context.dir.join(MANIFESTS[0]);
                return Err(Error::corrupt(manifest, 0, "a filter's tombstones are out of order"));
            }
            let mut run = IndexedRun::empty(context, range.start, range.end - range.start);
            self.list.for_each(range, |digests| {
                run.extend(digests);
                Ok(())
            })?;
            runs.push(Arc::new(run));
            Ok(())
        })?;
        // Another thread may have done the same meanwhile.
        Ok(self.runs.get_or_init(|| runs))
    }

    /// Tells `found` each of the places whose digest is here, with the index of its run. It reads
    /// each page once.
    pub(super) fn find(
        &self,
        digests: &[Digest],
        places: &mut [usize],
        found: &mut dyn FnMut(usize, usize),
    ) -> Result<()> {
        if places.is_empty() {
            return Ok(());
        }
        places.sort_unstable_by_key(|&place| digests[place]);
        let (mut read, mut page) = (0..0, Vec::new());
        for (index, run) in self.runs()?.iter().enumerate() {
            for &place in places.iter().filter(|&&place| run.may_have(digests[place])) {
                let Some(wanted) = run.place_of(digests[place]) else { continue };
                if wanted != read {
                    page.clear();
                    self.list.read(wanted.clone(), &mut page)?;
                    read = wanted;
                }
                if page.binary_search(&digests[place]).is_ok() {
                    found(place, index);
                }
            }
        }
        Ok(())
    }

    /// For each of the sorted digests, the index of the run that has it.
    fn run_of_each(&self, digests: &[Digest]) -> Result<Vec<Option<u8>>> {
        let mut places: Vec<_> =
            (0..digests.len()).filter(|&at| self.may_have(digests[at])).collect();
        let mut runs = vec![None; digests.len()];
        self.find(digests, &mut places, &mut |place, run| runs[place] = Some(run as u8))?;
        Ok(runs)
    }

    /// Writes the list that has `added` and lacks `lifted`. It may be read once `out` is finished.
    pub(super) fn with_changes(
        self: &Arc<Self>,
        added: &[Digest],
        lifted: &[Digest],
        out: &mut PageWriter,
    ) -> Result<Arc<Self>> {
        let (mut new, mut gone) = (Vec::new(), Vec::new());
        sort_into(&[added], &mut new);
        sort_into(&[lifted], &mut gone);
        // A key may have come back and gone again.
        let mut held = self.run_of_each(&new)?.into_iter();
        new.retain(|_| held.next() == Some(None));
        let first_with_gone = self.run_of_each(&gone)?.into_iter().flatten().min();
        if new.is_empty() && first_with_gone.is_none() {
            let list = self.list.moved(out)?;
            let is_same = Arc::ptr_eq(list.page_map(), self.list.page_map());
            let moved = || Arc::new(Self { list, runs: self.runs.clone() });
            return Ok(if is_same { self.clone() } else { moved() });
        }

        let (context, mut runs) = (self.list.page_map().context(), self.runs()?.to_vec());
        let (mut len, mut start) = (new.len() as u64, self.list.len());
        let (mut merged, unharmed) =
            (vec![Run::in_memory(new)], first_with_gone.unwrap_or(u8::MAX));
        while let Some(last) = runs.last()
            && (runs.len() > unharmed.into() || last.len() <= RUN_RATIO * len + PAGE)
        {
            (len, start) = (len + last.len(), last.range.start);
            merged.push(Run::stored(&self.list, last.range.clone()));
            runs.pop();
        }
        let mut writer = ListWriter::after(&self.list, start, out)?;
        let (mut run, mut gone) = (IndexedRun::empty(context, start, len), gone.as_slice());
        merge(merged, sort_digests_max(context), &mut |block| {
            block.retain(|digest| {
                gone = &gone[gone.iter().take_while(|&earlier| earlier < digest).count()..];
                gone.first() != Some(digest)
            });
            run.extend(block);
            writer.push(block, out)
        })?;
        if run.len() > 0 {
            runs.push(Arc::new(run));
        }
        Ok(Arc::new(Self { list: writer.finish(out)?, runs: runs.into() }))
    }
}
