//! Creating and dropping filters.

use std::sync::Arc;

use super::full_disk;
use super::write::define;
use crate::engine::Engine;
use crate::engine::door::Pace;
use crate::engine::limits::check_name;
use crate::engine::live::Writer;
use crate::engine::state::journal::{Pass, Ticket};
use crate::engine::state::slot::Slot;
use crate::engine::state::stored_version::disk_is_low;
use crate::error::{Error, Result};
use crate::filter::{FilterConfig, next_layer};
use crate::storage::context::Context;
use crate::storage::log::Record;
use crate::storage::pages::{Files, FilterDefinition, FilterEntry};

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
    if let Some(first) = next_layer(&settings, &[])?.and_then(|first| first.shape.bloom())
        && !first.is_page_local()
        && first.bytes() > bytes_max
    {
        let [bytes, bytes_max] = [first.bytes(), bytes_max].map(bytesize::ByteSize);
        return Err(Error::OutOfMemory(format!(
            "a classic filter must fit in memory, but needs {bytes} where the limit leaves \
             {bytes_max} for layers; raise the limit, or use the blocked layout"
        )));
    }
    let id = context.new_id()?;
    Ok(FilterDefinition { id, lineage: id, name: name.into(), settings })
}

/// Fails if the memory limit has no room for one more filter.
pub(super) fn admit_filter(context: &Context, name: &str) -> Result<()> {
    /// About what the catalog holds of a filter, beside two copies of its name.
    const LISTED_BYTES: usize = 320;
    context.budget.grow_catalog((LISTED_BYTES + 2 * name.len()) as u64)
}

/// Makes and logs a filter, with its first layer unless that must wait for a generation to start.
pub(super) fn new_writer(
    context: &Arc<Context>,
    pass: &Pass,
    definition: &FilterDefinition,
    staged: bool,
) -> Result<Writer> {
    let entry = FilterEntry::new(definition.clone(), staged);
    let mut writer = Writer::open(context, entry, &Files::new());
    let mut records = vec![Record::Create { definition: definition.clone(), staged }];
    if definition.settings.window.is_none() {
        records.extend(writer.opening_records()?);
    }
    define(pass, &mut writer, &records);
    Ok(writer)
}

impl Engine {
    pub fn create_filter(&self, name: &str, config: &FilterConfig) -> Result<Creation> {
        let definition = define_filter(self.context(), name, config)?;
        let ((slot, is_new), ticket) = self.submit_claim(Pace::AfterCheckpoints, |pass| {
            self.directory.with_name(pass, &definition, |slot, guard| {
                let is_new = guard.current_id().is_none();
                if is_new {
                    guard.check_no_successor()?;
                    admit_filter(self.context(), name)?;
                    guard.set_current(new_writer(self.context(), pass, &definition, false)?);
                }
                Ok((slot.clone(), is_new))
            })
        })?;
        Ok(Creation { slot, is_new, ticket })
    }

    /// It works on a full disk too, and is then durable when it returns.
    pub fn drop_filter(&self, name: &str) -> Result<Ticket> {
        loop {
            if !self.lacks_room() {
                self.check_writable()?;
            }
            let id = self.directory.get(name)?.view()?.head().id();
            let logged = self.submit(Pace::AtOnce, |pass| self.log_drop(pass, name));
            let logged = logged.and_then(|((), ticket)| {
                if disk_is_low(self.context()) {
                    self.sync(ticket.clone())?;
                }
                Ok(ticket)
            });
            match logged {
                Err(error) if error.is_full_disk() => {
                    if full_disk::drop_filter(self, name, id)? {
                        return Ok(Ticket::STORED);
                    }
                }
                outcome => return outcome,
            }
        }
    }

    fn log_drop(&self, pass: &Pass, name: &str) -> Result<()> {
        loop {
            let slot = self.directory.get(name)?;
            let mut guard = slot.lock_to_write(pass)?;
            if !guard.is_retired() {
                guard.current()?;
                self.directory.drop_filter(pass, &mut guard);
                return Ok(());
            }
        }
    }
}
