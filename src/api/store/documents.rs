//! What a handle does for a filter of documents.

use foldhash::HashSet;

use super::{Filter, UnnamedJob};
use crate::engine::Write;
use crate::error::Result;
use crate::filter::{DocumentKeys, DocumentOptions, Documents};

impl Filter {
    /// This handle with the overlap that `earlier` was given, for a front whose handles follow a name.
    #[doc(hidden)]
    pub fn succeeding(self, earlier: &Self) -> Self {
        let (has, stored) = (earlier.hasher().documents, earlier.slot().hasher().documents);
        let given = DocumentOptions::of(has).overlap.filter(|_| has != stored);
        given.and_then(|share| self.with_overlap(share).ok()).unwrap_or(self)
    }

    /// Looks the documents up a part at a time, so that memory does not grow with the batch.
    pub(super) fn look_up_documents(
        &self,
        documents: Documents,
        mut texts: impl Iterator<Item: AsRef<[u8]>>,
    ) -> Result<Vec<bool>> {
        let mut answers = Vec::new();
        loop {
            let part = DocumentKeys::next_part(documents, self.hasher(), &mut texts);
            // Even for none, since that fails if the filter is gone.
            answers.extend(part.extents.seen(&self.contains_digests(&part.digests)?));
            if part.digests.is_empty() {
                return Ok(answers);
            }
        }
    }

    /// For a filter of documents, how many of the first texts make one batch of modest size.
    #[doc(hidden)]
    pub fn documents_at_once(&self, texts: impl IntoIterator<Item: AsRef<[u8]>>) -> Option<usize> {
        Some(self.hasher().documents?.part(&mut texts.into_iter()).count())
    }

    /// For a filter of documents, the keys of as many of the first texts as make one batch.
    #[doc(hidden)]
    pub fn hash_documents(&self, texts: &[&[u8]]) -> Option<HashedDocuments> {
        let hasher = self.hasher();
        let keys = DocumentKeys::next_part(hasher.documents?, hasher, &mut texts.iter());
        Some(HashedDocuments { write: keys.into(), new_keys: 0 })
    }
}

/// Documents that are hashed once, for a caller that must know the answers before it records them.
pub struct HashedDocuments {
    write: Write,
    new_keys: u64,
}

impl HashedDocuments {
    /// For each document, whether it is new to `filters` and to those before it. It leaves out the
    /// first document that brings the new keys to more than `room`, and all after it.
    pub fn rehearse(&mut self, filters: &[&Filter], room: u64) -> Result<Vec<bool>> {
        self.write.check_size()?;
        let Write { digests, extents, .. } = &mut self.write;
        let mut new = vec![true; digests.len()];
        for filter in filters {
            for (new, present) in new.iter_mut().zip(filter.contains_digests(digests)?) {
                *new &= !present;
            }
        }
        let mut earlier = HashSet::with_capacity_and_hasher(digests.len(), Default::default());
        for (new, digest) in new.iter_mut().zip(&*digests) {
            *new = *new && earlier.insert(digest);
        }
        let too_many = (0..new.len()).filter(|&key| new[key]).nth(room as usize);
        if let Some((too_many, extents)) = too_many.zip(extents.as_mut()) {
            digests.truncate(extents.keep_within(too_many));
            new.truncate(digests.len());
        }
        self.new_keys = new.iter().filter(|&&new| new).count() as u64;
        Ok(self.write.answers(new))
    }

    /// Records the documents as one batch, and tells how many keys the rehearsal found new.
    pub fn record_in(self, job: &mut UnnamedJob, printed: &[bool]) -> Result<u64> {
        job.record_hashed(&self.write, printed).map(|()| self.new_keys)
    }
}
