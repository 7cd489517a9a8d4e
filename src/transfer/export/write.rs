//! Exporting: a checkpoint of one filter that moves every page, and goes to a stream.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::{panic, thread};

use super::ExportOptions;
use super::file::{MAGIC, ending};
use crate::engine::live::{FrozenFilter, Writer};
use crate::engine::{Engine, Slot};
use crate::error::{Damage, Error, Result};
use crate::storage::context::Context;
use crate::storage::disk::check_interrupt;
use crate::storage::header::Header;
use crate::storage::pages::{FileKind, FilterEntry, Manifest, PageWriter};

/// How many groups of blocks may wait to be written.
const GROUPS_AHEAD: usize = 4;

/// Gives the file's length. `path` names `out` in messages.
pub(crate) fn export(
    engine: &Engine,
    slot: &Slot,
    options: &ExportOptions,
    out: &mut dyn Write,
    path: &Path,
) -> Result<u64> {
    let (context, mut version) = (engine.context(), engine.version());
    engine.check_open()?;
    slot.view()?;
    if engine.check_writable().is_err() {
        // What the log added is only in memory.
        let (frozen, files) = (version.freeze(slot)?, version.files().keys().copied());
        return stream(context, frozen, files.collect(), options, out, path);
    }
    // A copy of what the checkpoint stored holds up no one, however slowly `out` takes it.
    version.checkpoint()?;
    let mut stored = version.manifest().filters.packed().iter();
    let entry = stored.find(|filter| !filter.is_staged() && filter.name() == slot.name());
    let entry = entry.ok_or_else(|| Error::FilterNotFound(slot.name().into()))?.unpack();
    let files = version.files().clone();
    drop(version);
    let frozen = Writer::open(context, entry, &files).freeze();
    stream(context, frozen, files.into_keys().collect(), options, out, path)
}

/// One thread reads and sums the pages while the caller's writes them.
fn stream(
    context: &Arc<Context>,
    frozen: FrozenFilter,
    files: BTreeSet<u64>,
    options: &ExportOptions,
    out: &mut dyn Write,
    path: &Path,
) -> Result<u64> {
    let (sender, receiver) = sync_channel(GROUPS_AHEAD);
    let failed = |error| Error::io("write", path, error);
    thread::scope(|scope| {
        let producer = thread::Builder::new()
            .name("everbloom-export".into())
            .spawn_scoped(scope, || produce(context, frozen, files, options, sender))
            .map_err(|error| Error::io("start a thread for", path, error))?;
        let mut len = 0;
        for bytes in receiver {
            check_interrupt().and_then(|()| out.write_all(&bytes)).map_err(failed)?;
            len += bytes.len() as u64;
        }
        producer.join().unwrap_or_else(|panic| panic::resume_unwind(panic))?;
        out.flush().map_err(failed)?;
        Ok(len)
    })
}

fn produce(
    context: &Arc<Context>,
    mut frozen: FrozenFilter,
    files: BTreeSet<u64>,
    options: &ExportOptions,
    sender: SyncSender<Vec<u8>>,
) -> Result<()> {
    // A send fails only when the writing has, whose error is the one that is reported.
    let send = move |bytes: &[u8]| sender.send(bytes.into()).map_err(|_| Error::Closed);
    let (store, id) = (context.new_id()?, context.new_id()?);
    let header = Header::new(MAGIC, store, [id, FileKind::Bits as u64, 0, 0]);
    let mut pages = PageWriter::streaming(context, id, header, send.clone()).emptying(files, false);
    frozen.save_whole(&mut pages, options.digests)?;
    let pages = pages.finish()?.expect("a stream has its file from the start").entry();

    // A page that is past repair is not moved.
    if frozen.entry().page_maps().any(|page_map| page_map.uses.keys().any(|&file| file != id)) {
        let unnamed = || Damage::new(context.dir.path(), 0, "a page cannot be read");
        return Err(Error::Corrupt(context.damage.list().pop().unwrap_or_else(unnamed)));
    }
    // When a filter goes is its store's affair, and a file that expired would be lost.
    let filter = FilterEntry { expiry_micros: None, ..frozen.entry().clone() };
    let manifest = Manifest {
        store,
        version: 1,
        epoch: context.new_id()?,
        files: vec![pages],
        filters: [filter].into_iter().collect(),
        ..Manifest::default()
    };
    send(&ending(&manifest, pages)?)
}
