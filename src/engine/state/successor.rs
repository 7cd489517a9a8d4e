//! The filter that will take over a name. Until then it gets a copy of every write.

use crate::engine::live::Writer;
use crate::error::{Error, Result};

pub(crate) struct Successor {
    id: u64,
    /// `None` while a rebuild is still working from the stored digests.
    writer: Option<Writer>,
    /// It could not take a write, and so must never take over.
    spoiled: Option<Error>,
    claim: Claim,
}

/// What a successor is to the filter that has the name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    Replacement,
    /// Its maker holds the engine's turn to rebuild.
    Rebuild,
    /// It gets no copy of any write. It lacks some earlier ones, so a cursor from a later one would
    /// claim too much.
    Apart,
}

impl Successor {
    pub fn new(id: u64, claim: Claim) -> Self {
        Self { id, writer: None, spoiled: None, claim }
    }

    pub fn claim(&self) -> Claim {
        self.claim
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

    /// See [`Writer::bytes`].
    pub fn bytes(&self) -> u64 {
        self.writer.as_ref().map_or(0, Writer::bytes)
    }

    pub fn check_unspoiled(&self) -> Result<()> {
        self.spoiled.clone().map_or(Ok(()), Err)
    }

    /// The writer that gets a copy of each write, if there is one.
    pub fn follower(&mut self) -> Option<&mut Writer> {
        self.writer.as_mut().filter(|_| self.spoiled.is_none() && self.claim != Claim::Apart)
    }

    /// Fails if it needs a copy of each write to `current`, and none can be made.
    pub fn check_follows(&mut self, current: &Writer) -> Result<()> {
        let hasher = |writer: &Writer| writer.head().settings().hasher();
        if self.follower().is_none_or(|next| hasher(next) == hasher(current)) {
            return Ok(());
        }
        Err(Error::Busy(format!(
            "filter {:?} is being replaced by one with another seed, layout or way to read \
             keys, and takes no writes until that is done",
            current.head().name()
        )))
    }

    /// Gives it a copy of a write. If it cannot take that, it never takes over.
    pub fn follow<T>(&mut self, copy: impl FnOnce(&mut Writer) -> Result<T>) -> Option<T> {
        copy(self.follower()?).map_err(|why| self.spoiled = Some(why)).ok()
    }

    pub fn into_writer(self) -> Writer {
        self.writer.expect("only a successor that is built takes over")
    }
}
