//! Bringing a filter into a store from a file: an export, or another library's.
//!
//! Its pages go to new page files, under a claim on the name. Only when all are there and checked
//! does it become a staged filter, and take over in one step. So it never answers half loaded, and
//! a crash leaves only files that the next writer sweeps away. A small one goes into the log instead.

mod exported;
mod foreign;
mod guava;
mod input;
mod lzf;
mod mislabelled;
mod rdb;
mod redisbloom;
mod spool;

use std::sync::Arc;

pub(crate) use input::Input;
pub(crate) use redisbloom::ChunkHeader;
pub(crate) use spool::Spool;

use crate::engine::live::Writer;
use crate::engine::{Engine, Slot, Staged};
use crate::error::{Error, Result};
use crate::filter::{Digest, DocumentKeys, ImportSource};
use crate::setters::setters;
use crate::storage::log::Record;
use crate::storage::pages::{Files, FilterEntry, cursor_memory};
use crate::transfer::export::damaged;

/// More than a key takes at any rate.
const KEY_BITS_MAX: u64 = 256;

/// How [`Store::import`](crate::Store::import) should read a file, and what it may replace.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ImportOptions {
    pub(crate) source: Option<ImportSource>,
    pub(crate) terms: Terms,
}

impl ImportOptions {
    /// The default: the file is an export, and the name must be free.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// The file is this library's.
        fn source(source: ImportSource) { self.source = Some(source) }
        /// Takes the place of any filter of that name, atomically.
        fn replace(replace: bool) { self.terms.replace = replace }
        /// Lets it replace a filter with under a tenth of that one's keys, which is otherwise refused.
        fn shrink(shrink: bool) { self.terms.shrink = shrink }
    }

    /// Refuses the import unless this key is present, which shows that keys become bytes here as
    /// they did there. It may be given several times.
    pub fn expect(mut self, key: impl AsRef<[u8]>) -> Self {
        self.terms.expected.push(key.as_ref().into());
        self
    }
}

/// The conditions on which a filter is taken in.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Terms {
    pub replace: bool,
    pub shrink: bool,
    pub expected: Vec<Vec<u8>>,
    /// When the filter is to be dropped.
    pub expiry_micros: Option<u64>,
    /// The server's limit.
    pub capacity_max: Option<u64>,
}

impl Terms {
    pub fn check_capacity(&self, capacity: u64) -> Result<()> {
        match self.capacity_max {
            Some(max) if capacity > max => Err(Error::Invalid(format!(
                "the filter has room for {capacity} keys, over the limit of {max} (--max-capacity)"
            ))),
            _ => Ok(()),
        }
    }
}

/// What the input holds.
pub(crate) enum Format {
    Export,
    RedisDump,
    /// The chunks that came after this header, end to end.
    #[cfg_attr(not(feature = "server"), allow(dead_code))]
    RedisChunks(ChunkHeader),
    Guava,
}

/// A filter whose pages are in no version yet.
struct Copied {
    entry: FilterEntry,
    files: Files,
}

/// Gives the filter's slot, once it is durable.
pub(crate) fn import(
    engine: &Arc<Engine>,
    name: &str,
    input: Input,
    options: &ImportOptions,
) -> Result<Arc<Slot>> {
    let format = match options.source {
        None => Format::Export,
        Some(ImportSource::RedisBloom) => Format::RedisDump,
        Some(ImportSource::Guava) => Format::Guava,
    };
    let (slot, ticket) = stage(engine, name, input, format, &options.terms)?.take_over()?;
    engine.sync(ticket)?;
    Ok(slot)
}

/// Does all but the last step.
pub(crate) fn stage(
    engine: &Arc<Engine>,
    name: &str,
    input: Input,
    format: Format,
    terms: &Terms,
) -> Result<Staged> {
    let (context, path) = (engine.context(), input.path().to_owned());
    let mut staged = Staged::reserve(engine, name, terms.replace)?;
    let Copied { mut entry, files } = match format {
        Format::Export => exported::copy(engine, input),
        Format::RedisDump => redisbloom::copy_dump(engine, input),
        Format::RedisChunks(header) => header.copy_chunks(engine, input),
        Format::Guava => guava::copy(engine, input),
    }?;
    // Pages of zeros are not stored, so a small file can hold a layer of any size.
    let bits = entry
        .layers
        .iter()
        .filter_map(|layer| Some(layer.definition.spec.shape.bloom()?.bits()))
        .max();
    terms
        .check_capacity(entry.definition.settings.capacity.max(bits.unwrap_or(0) / KEY_BITS_MAX))?;
    let definition = &mut entry.definition;
    (definition.id, definition.lineage, definition.name) = (staged.id(), staged.id(), name.into());
    (entry.staged, entry.expiry_micros) = (true, terms.expiry_micros);

    context.budget.grow_catalog(entry.cursors.iter().map(cursor_memory).sum())?;
    let whole = Record::stage(&entry, &files);
    let writer = Writer::open(context, entry, &files);
    // The first use of the tombstones checks their order, which a checkpoint relies on.
    let removals = writer.head().tombstones().select(&[Digest::default()], true);
    removals.map_err(|error| match error {
        Error::Corrupt(damage) => damaged(&path, 0, &damage.problem),
        other => other,
    })?;
    let hasher = writer.head().settings().hasher();
    for key in &terms.expected {
        let found = match hasher.documents {
            // It may be given as text, or as the bytes that the filter made of that.
            None => writer.view().contains_many(&[hasher.digest_of(key), hasher.digest(key)])?,
            Some(documents) => {
                let keys = DocumentKeys::next_part(documents, hasher, &mut [key].into_iter());
                keys.extents.seen(&writer.view().contains_many(&keys.digests)?)
            }
        };
        if !found.contains(&true) {
            return Err(Error::Invalid(format!(
                "the expected key \"{}\" is absent from {}, so nothing was imported; the filter \
                 never had it, or its keys became bytes in another way",
                key.escape_ascii(),
                path.display()
            )));
        }
    }
    staged.attach_whole(writer, whole)?;
    if !terms.shrink {
        staged.check_not_far_smaller(path.display())?;
    }
    Ok(staged)
}
