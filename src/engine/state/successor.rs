//! The filter that will take over a name. Until then it gets a copy of every write.

use crate::engine::live::Writer;
use crate::error::{Error, Result};
use crate::filter::Digest;
use crate::storage::log::Record;

pub(crate) struct Successor {
    id: u64,
    /// `None` while a rebuild is still working from the stored digests.
    writer: Option<Writer>,
    /// It could not take a write, and so must never take over.
    spoiled: Option<Error>,
    /// It lacks some earlier writes, so a cursor from a later one would claim too much.
    is_apart: bool,
}

impl Successor {
    pub fn new(id: u64) -> Self {
        Self { id, writer: None, spoiled: None, is_apart: false }
    }

    /// It gets no copy of any write.
    pub fn keep_apart(&mut self) {
        self.is_apart = true;
    }

    pub fn takes_copies(&self) -> bool {
        !self.is_apart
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

    /// Takes out what the current filter has just lost, if it can remove keys at all. Gives what the
    /// log must say, for which it may need `room`.
    pub fn copy_removal<'d>(
        &mut self,
        digests: &'d [Digest],
        room: &'d mut Vec<Digest>,
    ) -> Option<Record<'d>> {
        let next = self.writer.as_mut().filter(|_| self.spoiled.is_none())?;
        if !next.head().settings().keep_digests {
            return Some(next.remove_from_window(digests)?.1);
        }
        match next.remove(digests) {
            Ok((_, removed)) => *room = removed,
            Err(error) => self.spoiled = Some(error),
        }
        (!room.is_empty()).then_some(Record::Remove { filter: self.id, digests: room })
    }

    pub fn into_writer(self) -> Writer {
        self.writer.expect("only a successor that is built takes over")
    }
}
