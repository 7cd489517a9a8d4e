//! A filter's kept digests. Each checkpoint adds those since the last to the stored list, sorted.

use std::sync::Arc;

use super::flags::chosen;
use crate::error::{Error, Result};
use crate::filter::Digest;
use crate::storage::budget::{Account, Charge};
use crate::storage::context::Context;
use crate::storage::pages::{DigestsEntry, Files, PageWriter};
use crate::storage::runs::{
    DigestList, ListIndex, ListWriter, Sought, sort_digests_max, sort_into,
};
use crate::sync::Mutex;

/// Growing one long vector would hold up an insert while it is copied.
const CHUNK_DIGESTS: usize = 1 << 13;
const DIGEST_BYTES: u64 = size_of::<Digest>() as u64;

pub(crate) struct Kept(Mutex<KeptParts>);

struct KeptParts {
    sealed: KeptDigests,
    open: Vec<Digest>,
    /// In the chunks and the open one.
    unsaved: u64,
    charge: Charge,
    /// Of the stored list. It is empty until the first search.
    index: ListIndex,
}

/// The kept digests at one moment. The stored list only ever grows at its end.
#[derive(Clone)]
pub(crate) struct KeptDigests {
    stored: DigestList,
    chunks: Vec<Arc<Vec<Digest>>>,
}

impl Kept {
    pub(super) fn open(
        context: &Arc<Context>,
        account: &Arc<Account>,
        entry: DigestsEntry,
        files: &Files,
    ) -> Self {
        let sealed =
            KeptDigests { stored: DigestList::open(context, entry, files), chunks: vec![] };
        Self(Mutex::new(KeptParts {
            sealed,
            open: Vec::new(),
            unsaved: 0,
            charge: account.charge(),
            index: ListIndex::default(),
        }))
    }

    /// With repeats, and those that were removed.
    pub fn len(&self) -> u64 {
        let parts = self.0.lock();
        parts.sealed.stored.len() + parts.unsaved
    }

    /// As of the last checkpoint.
    pub fn stored(&self) -> DigestList {
        self.0.lock().sealed.stored.clone()
    }

    pub fn now(&self) -> KeptDigests {
        let mut parts = self.0.lock();
        parts.seal();
        parts.sealed.clone()
    }

    /// Clears `found` for each digest that is not among them. It is for the filter's writer, and
    /// may read pages. If one is lost, no digest is ruled out.
    pub fn confirm(&self, digests: &[Digest], found: &mut [bool]) -> Result<()> {
        let mut sought = Sought::new(chosen(digests, found, true));
        let (sealed, mut index) = {
            let mut parts = self.0.lock();
            sought.tick_off(&parts.open);
            (parts.sealed.clone(), std::mem::take(&mut parts.index))
        };
        for chunk in sealed.chunks.iter().rev() {
            sought.tick_off(chunk);
        }
        let searched = index.search(&sealed.stored, &mut sought);
        self.0.lock().index = index;
        match searched {
            Err(Error::Corrupt(_)) => return Ok(()),
            searched => searched?,
        }
        for (digest, found) in digests.iter().zip(found) {
            *found = *found && !sought.is_missing(digest);
        }
        Ok(())
    }

    pub(super) fn extend(&self, mut digests: &[Digest]) {
        while !digests.is_empty() {
            let (mut parts, now);
            parts = self.0.lock();
            (now, digests) = digests.split_at(digests.len().min(CHUNK_DIGESTS - parts.open.len()));
            parts.open.extend_from_slice(now);
            parts.unsaved += now.len() as u64;
            parts.charge.add(size_of_val(now) as u64);
            if parts.open.len() == CHUNK_DIGESTS {
                parts.seal();
            }
        }
    }

    /// Puts the list that `saved` was stored as in its place.
    pub(super) fn thaw(&self, saved: &KeptDigests, stored: &DigestList) {
        let mut parts = self.0.lock();
        assert!(saved.chunks.iter().zip(&parts.sealed.chunks).all(|(a, b)| Arc::ptr_eq(a, b)));
        parts.sealed.chunks.drain(..saved.chunks.len());
        parts.sealed.stored = stored.clone();
        parts.unsaved -= saved.chunks.iter().map(|chunk| chunk.len() as u64).sum::<u64>();
        let bytes = parts.unsaved * DIGEST_BYTES;
        parts.charge.set(bytes);
    }
}

impl KeptParts {
    fn seal(&mut self) {
        if !self.open.is_empty() {
            self.open.shrink_to_fit();
            self.sealed.chunks.push(Arc::new(std::mem::take(&mut self.open)));
        }
    }
}

impl KeptDigests {
    /// Visits all but the first `skip` of the stored list, in batches of a good size to insert.
    pub fn for_each(
        &self,
        skip: u64,
        mut visit: impl FnMut(&[Digest]) -> Result<()>,
    ) -> Result<()> {
        self.stored.for_each(skip..self.stored.len(), &mut visit)?;
        self.chunks.iter().try_for_each(|chunk| visit(chunk))
    }

    pub(super) fn save(&self, context: &Context, out: &mut PageWriter) -> Result<DigestList> {
        if self.chunks.is_empty() {
            return self.stored.moved(out);
        }
        let mut writer = ListWriter::after(&self.stored, self.stored.len(), out)?;
        let (most, mut run) = (sort_digests_max(context), Vec::new());
        let parts: Vec<&[Digest]> =
            self.chunks.iter().flat_map(|chunk| chunk.chunks(most)).collect();
        for parts in parts.chunks((most / CHUNK_DIGESTS).max(1)) {
            sort_into(parts, &mut run);
            writer.push(&run, out)?;
        }
        writer.finish(out)
    }
}
