//! The writes that are not inserts: creating and dropping filters, removing keys, moving time.

use std::sync::Arc;

use super::journal::{Pass, Ticket};
use super::open::Engine;
use super::room;
use super::slot::Slot;
use super::successor::Successor;
use super::write::{admit, check_batch, check_name, define, lock};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::filter::{Digest, FilterConfig, next_layer};
use crate::live::{FilterHead, WindowRemovals, Writer};
use crate::log::Record;
use crate::pages::{Files, FilterDefinition, FilterEntry, LayerDefinition};

/// A remover makes a checkpoint once its tombstones take more memory than this, and more than that
/// checkpoint has pages to write.
const UNSAVED_TOMBSTONE_BYTES: u64 = 8 << 20;

pub(crate) struct Creation {
    /// The new filter, or else the one that already had the name.
    pub slot: Arc<Slot>,
    pub is_new: bool,
    /// Needed in either case, since whoever made the filter may still be waiting for its sync.
    pub ticket: Ticket,
}

/// Checks a config, and decides all that it leaves open.
pub(super) fn define_filter(
    context: &Context,
    name: &str,
    config: &FilterConfig,
) -> Result<FilterDefinition> {
    check_name("filter", name)?;
    let settings = config.resolve((context.env.random)()?)?;
    let bytes_max = context.budget.layer_bytes_max();
    if let Some(first) = next_layer(&settings, &[])?
        && !first.shape.is_page_local()
        && first.shape.bytes() > bytes_max
    {
        let [bytes, bytes_max] = [first.shape.bytes(), bytes_max].map(bytesize::ByteSize);
        return Err(Error::OutOfMemory(format!(
            "a classic filter must fit in memory, but needs {bytes} where the limit leaves \
             {bytes_max} for layers; raise the limit, or use the blocked layout"
        )));
    }
    let id = context.new_id()?;
    Ok(FilterDefinition { id, lineage: id, name: name.into(), settings })
}

/// Makes and logs a filter, with its first layer unless that must wait for a generation to start.
pub(super) fn new_writer(
    context: &Arc<Context>,
    pass: &Pass,
    definition: &FilterDefinition,
    staged: bool,
) -> Result<Writer> {
    let mut records = vec![Record::Create { definition: definition.clone(), staged }];
    if definition.settings.window.is_none()
        && let Some(spec) = next_layer(&definition.settings, &[])?
    {
        let layer = LayerDefinition { number: 0, end_micros: None, spec };
        records.push(Record::AddLayer { filter: definition.id, layer });
    }
    let entry = FilterEntry::new(definition.clone(), staged);
    let mut writer = Writer::open(context, &context.budget.account(), entry, &Files::new());
    define(pass, &mut writer, &records);
    Ok(writer)
}

pub(crate) fn create_filter(
    engine: &Engine,
    name: &str,
    config: &FilterConfig,
) -> Result<Creation> {
    let definition = define_filter(engine.context(), name, config)?;
    let pass = admit(engine)?;
    engine.directory().with_name(&pass, &definition, |slot, guard| {
        let is_new = guard.current_id().is_none();
        if is_new {
            guard.check_no_successor()?;
            guard.set_current(new_writer(engine.context(), &pass, &definition, false)?);
        }
        Ok(Creation { slot: slot.clone(), is_new, ticket: pass.ticket() })
    })
}

/// It works on a full disk too, and is then durable when it returns.
pub(crate) fn drop_filter(engine: &Engine, name: &str) -> Result<Ticket> {
    let journal = engine.journal();
    loop {
        if journal.lack_of_room().is_none() {
            journal.check_writable()?;
        }
        let id = engine.directory().get(name)?.view()?.head().id();
        let logged = log_drop(engine, name).and_then(|ticket| {
            if room::is_low(engine.context()) {
                journal.sync(ticket.clone())?;
            }
            Ok(ticket)
        });
        match logged {
            Err(error) if error.is_full_disk() => {
                if room::drop_filter(engine, name, id)? {
                    return Ok(Ticket::STORED);
                }
            }
            outcome => return outcome,
        }
    }
}

fn log_drop(engine: &Engine, name: &str) -> Result<Ticket> {
    let pass = engine.journal().enter()?;
    loop {
        let slot = engine.directory().get(name)?;
        let mut guard = lock(engine, &pass, &slot)?;
        if guard.is_retired() {
            continue;
        }
        guard.current()?;
        engine.directory().drop_filter(&pass, &mut guard);
        return Ok(pass.ticket());
    }
}

/// Tells for each digest whether the filter reported it until now.
pub(crate) fn remove(
    engine: &Engine,
    slot: &Slot,
    digests: &[Digest],
) -> Result<(Vec<bool>, Ticket)> {
    check_batch(digests.len())?;
    let unsaved = slot.view()?.head().tombstones().unsaved_bytes();
    if unsaved > UNSAVED_TOMBSTONE_BYTES.max(engine.context().budget.dirty()) {
        engine.versions().checkpoint()?;
    }
    let pass = admit(engine)?;
    let mut guard = lock(engine, &pass, slot)?;
    let ((writer, mut successor), name) = (guard.both()?, slot.name());
    if writer.head().settings().window.is_some() {
        return Ok((remove_from_window(engine, &pass, writer, successor, digests)?, pass.ticket()));
    }
    if let Some(source) = writer.head().settings().imported_from() {
        return Err(Error::Unsupported(format!(
            "filter {name:?} was imported from {source} and has no digests, so keys cannot be \
             removed from it; replace it with one built from the keys that should stay"
        )));
    }
    if !writer.head().settings().keep_digests {
        return Err(Error::Unsupported(format!(
            "filter {name:?} keeps no digests, so keys cannot be removed from it; create it with \
             kept digests or a window, or replace it with one built from the keys that should stay"
        )));
    }
    if let Some(successor) = &mut successor {
        successor.mirror(writer)?;
    }
    let (found, present) = writer.remove(digests)?;
    if present.is_empty() {
        return Ok((found, pass.ticket()));
    }
    let mut copied = Vec::new();
    let mut records = vec![Record::Remove { filter: writer.id(), digests: &present }];
    records.extend(successor.and_then(|successor| successor.copy_removal(&present, &mut copied)));
    pass.append(&records);
    Ok((found, pass.ticket()))
}

fn remove_from_window(
    engine: &Engine,
    pass: &Pass,
    writer: &mut Writer,
    mut successor: Option<&mut Successor>,
    digests: &[Digest],
) -> Result<Vec<bool>> {
    if let Some(successor) = &mut successor {
        successor.mirror(writer)?;
    }
    let mut found = writer.contains_many(digests)?;
    let present = digests.iter().zip(&found).filter(|&(_, &found)| found);
    let present: Vec<Digest> = present.map(|(&digest, _)| digest).collect();
    if present.is_empty() {
        return Ok(found);
    }
    let most = WindowRemovals::max(engine.context());
    if writer.head().removals().len() + present.len() as u64 > most {
        return Err(Error::OutOfMemory(format!(
            "filter {:?} would have more than {most} removed keys to remember; wait for its \
             window to pass, or clear it",
            writer.head().name()
        )));
    }
    let (first, record) = writer.remove_from_window(&present).expect("a layer reported them");
    for (found, first) in found.iter_mut().filter(|found| **found).zip(first) {
        *found = first;
    }
    let (mut copied, mut records) = (Vec::new(), vec![record]);
    records.extend(successor.and_then(|successor| successor.copy_removal(&present, &mut copied)));
    pass.append(&records);
    Ok(found)
}

pub(crate) fn advance_event_time(engine: &Engine, slot: &Slot, micros: u64) -> Result<Ticket> {
    log_time(engine, slot, |filter| {
        if filter.settings().is_on_event_time() {
            return Ok(Some(micros));
        }
        Err(Error::Unsupported(format!(
            "filter {:?} does not run on event time; create it with a window and event time",
            filter.name()
        )))
    })
}

/// Moves a window's logged time forward, which drops the generations that have expired. `time` sees
/// the filter under its lock, since one on another clock may take the slot at any other moment.
pub(super) fn log_time(
    engine: &Engine,
    slot: &Slot,
    time: impl FnOnce(&FilterHead) -> Result<Option<u64>>,
) -> Result<Ticket> {
    let pass = engine.journal().enter()?;
    let mut guard = lock(engine, &pass, slot)?;
    let (writer, successor) = guard.both()?;
    let Some(micros) = time(writer.head())? else { return Ok(pass.ticket()) };
    let clock = |writer: &Writer| writer.head().settings().window.map(|window| window.event_time);
    let mirror = successor.map_or(Ok(None), |successor| successor.mirror(writer))?;
    let mirror = mirror.filter(|next| clock(next) == clock(writer));
    let mut records = Vec::new();
    for writer in [writer].into_iter().chain(mirror) {
        let (layers, record) =
            (writer.layer_count(), [Record::Time { filter: writer.id(), micros }]);
        writer.apply_own(&record);
        records.extend(record);
        if writer.layer_count() < layers {
            engine.journal().wakers().want_checkpoint();
        }
    }
    pass.append(&records);
    Ok(pass.ticket())
}
