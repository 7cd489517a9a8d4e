//! The filter that will take over a name. Until then it gets a copy of every write.

use crate::error::{Error, Result};
use crate::filter::Digest;
use crate::live::{DigestSet, Writer};
use crate::log::Record;

pub(crate) struct Successor {
    id: u64,
    /// `None` while a rebuild is still working from the stored digests.
    writer: Option<Writer>,
    /// Removed meanwhile, and not inserted again.
    removed: DigestSet,
    /// It could not take an insert, and so must never take over.
    spoiled: Option<Error>,
}

impl Successor {
    pub fn new(id: u64) -> Self {
        Self { id, writer: None, removed: DigestSet::default(), spoiled: None }
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn attach(&mut self, writer: Writer) {
        assert!(writer.id() == self.id && writer.is_staged() && self.writer.is_none());
        self.writer = Some(writer);
    }

    pub fn writer(&mut self) -> Option<&mut Writer> {
        self.writer.as_mut()
    }

    pub fn check_unspoiled(&self) -> Result<()> {
        self.spoiled.clone().map_or(Ok(()), Err)
    }

    pub fn spoil(&mut self, why: Error) {
        self.spoiled.get_or_insert(why);
    }

    /// The writer that must get a copy of a write to `current`. Fails if none can be made.
    pub fn mirror(&mut self, current: &Writer) -> Result<Option<&mut Writer>> {
        let Some(next) = self.writer.as_mut().filter(|_| self.spoiled.is_none()) else {
            return Ok(None);
        };
        if next.head().settings().hasher() == current.head().settings().hasher() {
            return Ok(Some(next));
        }
        Err(Error::Busy(format!(
            "filter {:?} is being replaced by one with another seed or layout, and takes no writes \
             until that is done",
            current.head().name()
        )))
    }

    /// A window removes them at once, since one that does not renew must know at the next insert.
    /// That gives a record for the log.
    pub fn note_removed<'d>(&mut self, digests: &'d [Digest]) -> Option<Record<'d>> {
        self.removed.extend(digests);
        Some(self.writer.as_mut()?.remove_from_window(digests)?.1)
    }

    pub fn note_inserted(&mut self, digests: &[Digest]) {
        if !self.removed.is_empty() {
            for digest in digests {
                self.removed.remove(digest);
            }
        }
    }

    /// The writer, and the digests that must still be removed from it, sorted.
    pub fn finish(self) -> (Writer, Vec<Digest>) {
        let mut removed: Vec<Digest> = self.removed.into_iter().collect();
        removed.sort_unstable();
        (self.writer.expect("only a successor that is built takes over"), removed)
    }
}
