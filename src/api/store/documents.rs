//! What a handle does for a filter of documents.

use super::Filter;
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
}
