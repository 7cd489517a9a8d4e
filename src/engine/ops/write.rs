//! Inserting a batch into one filter.

use std::borrow::Cow;

use crate::engine::Engine;
use crate::engine::door::Change;
use crate::engine::limits::{check_batch, check_documents};
use crate::engine::live::{Applied, Insertion, Writer};
use crate::engine::state::journal::{Pass, Ticket};
use crate::engine::state::slot::Slot;
use crate::error::Result;
use crate::filter::{Digest, DocumentKeys, Extents};
use crate::storage::log::Record;
use crate::storage::pages::Cursors;

/// A batch, hashed.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Write {
    pub digests: Vec<Digest>,
    pub cursors: Cursors,
    /// If the batch overfills a fixed filter, take the digests that fit instead of none. It does
    /// not apply to documents, which go in whole.
    pub partial: bool,
    /// If the digests are the keys of documents, which are whose.
    pub extents: Option<Extents>,
}

impl From<DocumentKeys> for Write {
    fn from(DocumentKeys { digests, extents }: DocumentKeys) -> Self {
        Self { digests, extents: Some(extents), ..Self::default() }
    }
}

impl Write {
    /// Whether each key or document that the caller gave was new, from whether each digest was.
    pub fn answers(&self, new: Vec<bool>) -> Vec<bool> {
        self.extents.as_ref().map(|extents| extents.new_ones(&new)).unwrap_or(new)
    }

    /// A digest for each key or document that the caller gave.
    pub fn one_digest_each(&self) -> Cow<'_, [Digest]> {
        let documents = self.extents.as_ref();
        documents.map_or(Cow::Borrowed(&self.digests), |it| it.summed(&self.digests).into())
    }

    /// Leaves out all but the last so many keys or documents.
    pub fn keep_last(&mut self, count: usize) {
        let start = match &mut self.extents {
            Some(extents) => extents.keep_last(count),
            None => self.digests.len() - count,
        };
        self.digests.drain(..start);
    }

    pub fn check_size(&self) -> Result<()> {
        let check = if self.extents.is_some() { check_documents } else { check_batch };
        check(self.digests.len())
    }
}

impl Engine {
    /// Tells for each key or document that was taken whether it was new.
    pub fn insert(&self, slot: &Slot, write: &Write) -> Result<(Vec<bool>, Ticket)> {
        let (applied, ticket) = self.change_one(slot, write)?;
        Ok((write.answers(applied.into_answers()), ticket))
    }

    #[inline(never)]
    pub(in crate::engine) fn insert_one_slowly(&self, slot: &Slot, digest: Digest) -> Result<bool> {
        let (new, ticket) =
            self.insert(slot, &Write { digests: vec![digest], ..Write::default() })?;
        self.acknowledge(ticket).map(|()| new[0])
    }
}

impl Change for Write {
    type Plan<'a> = Option<Insertion<'a, 'a>>;
    type Done = Applied;

    fn prepare<'a>(&'a self, pass: &Pass, writer: &'a mut Writer) -> Result<Self::Plan<'a>> {
        self.check_size()?;
        writer.head().admit_cursors(&self.cursors)?;
        prepare(pass, writer, &self.digests, self.partial && self.extents.is_none())
    }

    fn apply<'a>(&'a self, pass: &Pass, plan: Self::Plan<'a>) -> Applied {
        carry_out(pass, plan)
    }

    fn copy(&self, pass: &Pass, done: &Applied, next: &mut Writer) -> Result<Applied> {
        insert_into(pass, next, &self.digests[..done.taken()])
    }

    fn notes(&self, _done: &Applied, writer: &Writer) -> Vec<Record<'static>> {
        let (filter, cursors) = (writer.id(), self.cursors.clone().into_iter());
        cursors.map(|(name, value)| Record::Cursor { filter, name, value }).collect()
    }

    fn records(done: &Applied) -> impl Iterator<Item = Record<'_>> {
        done.digest_records()
    }
}

/// Inserts into one filter's memory, and logs the layers that this adds, but not the digests.
pub(super) fn insert_into(pass: &Pass, writer: &mut Writer, digests: &[Digest]) -> Result<Applied> {
    Ok(carry_out(pass, prepare(pass, writer, digests, false)?))
}

/// `None` if there is nothing to insert.
fn prepare<'a>(
    pass: &Pass,
    writer: &'a mut Writer,
    digests: &'a [Digest],
    partial: bool,
) -> Result<Option<Insertion<'a, 'a>>> {
    if digests.is_empty() {
        return Ok(None);
    }
    let opening = writer.opening_records()?;
    define(pass, writer, &opening);
    Insertion::prepare(writer, digests, partial).map(Some)
}

fn carry_out(pass: &Pass, prepared: Option<Insertion>) -> Applied {
    let applied = prepared.map(Insertion::apply).unwrap_or_default();
    let layers = applied.layer_records();
    if !layers.is_empty() {
        pass.append_definition(&layers);
    }
    applied
}

/// Applies and logs records that later ones depend on.
pub(super) fn define(pass: &Pass, writer: &mut Writer, records: &[Record]) {
    if !records.is_empty() {
        writer.apply_own(records);
        pass.append_definition(records);
    }
}
