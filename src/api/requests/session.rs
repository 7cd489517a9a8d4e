//! Carrying out one asker's requests, in the process that holds the store.

use std::sync::Arc;

use super::wire::{Cut, Edit, FilterSummary, JobAnswers, Request, encode};
use crate::engine::report::{FilterStats, filter_stats};
use crate::engine::{JobRun, Slot, Staged, Ticket, Write};
use crate::error::{Error, Result};
use crate::filter::{FilterConfig, Hasher, Numbers};
use crate::health::Health;
use crate::storage::context::micros;
use crate::transfer::import::{ImportOptions, Input, Spool, import};
use crate::upkeep::compact::{CompactOptions, Compactor};

pub(crate) struct Session {
    compactor: Arc<Compactor>,
    replacement: Option<(Staged, Hasher)>,
    upload: Option<Spool>,
    job: Option<JobRun>,
}

impl Session {
    pub fn new(compactor: &Arc<Compactor>) -> Self {
        Self { compactor: compactor.clone(), replacement: None, upload: None, job: None }
    }

    /// The encoded result, which holds once the ticket has been waited for.
    pub fn carry_out(&mut self, request: Request) -> Result<(Vec<u8>, Option<Ticket>)> {
        let engine = &self.compactor.engine().clone();
        engine.check_open()?;
        let _turn = match request {
            // It shows nothing yet, and may wait for a whole rebuild.
            Request::Edit(_, Edit::Stage(_)) => None,
            Request::Edit(..) | Request::Keys { .. } | Request::Job { .. } => {
                Some(engine.transaction_turn())
            }
            _ => None,
        };
        let (result, ticket) = match request {
            Request::Hello => (encode(&()), None),
            Request::CreateSnapshot(name) => (encode(&engine.create_snapshot(&name)?), None),
            Request::DeleteSnapshot(name) => (encode(&engine.delete_snapshot(&name)?), None),
            Request::Compact(filter, goal) => {
                let options = CompactOptions { filter, goal, dry_run: false };
                (encode(&self.compactor.compact(&options)?), None)
            }
            Request::Edit(name, edit) => {
                let (summary, ticket) = self.edit(name, edit)?;
                (encode(&summary), ticket)
            }
            Request::Keys { filter, remove, hasher, write } => {
                let (changed, ticket) = self.write(&filter, remove, hasher, &write)?;
                (encode(&changed.iter().filter(|&&changed| changed).count()), ticket)
            }
            Request::ReplacementCount => {
                let count =
                    self.replacement.as_ref().map_or(Ok(0), |(staged, _)| staged.count())?;
                (encode(&count), None)
            }
            Request::Job { filter, job, hasher, write, is_last, cut_bytes } => {
                let mut run = self.job.take().map_or_else(|| JobRun::new(&job), Ok)?;
                let slot = self.slot(&filter, hasher)?;
                run.note_cut(cut_bytes);
                let (new, ticket) = run.answer(&*self.compactor, &slot, write, is_last)?;
                let answers = JobAnswers { new, repeated: run.repeated() };
                self.job = Some(run).filter(|_| !is_last);
                (encode(&answers), Some(ticket))
            }
            Request::JobCuts { filter, job } => {
                let view = engine.directory().get(&filter)?.view()?;
                let cuts = view.head().jobs().find(&job, |_| true)?.into_iter().rev().filter_map(
                    |(head, _)| head.cut_bytes.map(|bytes| Cut { key: head.end.keys - 1, bytes }),
                );
                (encode(&cuts.collect::<Vec<_>>()), None)
            }
            Request::Upload(bytes) => {
                let mut upload = self.take_upload()?;
                upload.append(&bytes)?;
                self.upload = Some(upload);
                (encode(&()), None)
            }
            Request::Import { filter, file, source, terms } => {
                let input = Input::file(self.take_upload()?.into_file(), file.as_ref())?;
                import(engine, &filter, input, &ImportOptions { source, terms })?;
                (encode(&()), None)
            }
        };
        Ok((result?, ticket))
    }

    fn take_upload(&mut self) -> Result<Spool> {
        let context = self.compactor.engine().context();
        self.upload.take().map_or_else(|| Spool::new(context, context.dir.clone()), Ok)
    }

    fn edit(&mut self, name: String, edit: Edit) -> Result<(FilterSummary, Option<Ticket>)> {
        let engine = self.compactor.engine();
        let named = |name: &str| engine.directory().get(name);
        let (slot, ticket) = match edit {
            Edit::Look => return Ok((summary(&*named(&name)?), None)),
            Edit::Open(config) => {
                let (slot, ticket) = match named(&name) {
                    Ok(slot) => (slot, None),
                    Err(_) => {
                        engine.create_filter(&name, &config).map(|it| (it.slot, Some(it.ticket)))?
                    }
                };
                config.check(&name, slot.view()?.head().settings())?;
                // As with a handle, an overlap that is given holds for this asker.
                let found = summary(&slot);
                return Ok((FilterSummary { config: config.or(found.config), ..found }, ticket));
            }
            Edit::Create(config) => match engine.create_filter(&name, &config)? {
                creation if creation.is_new => (creation.slot, creation.ticket),
                _ => return Err(Error::FilterExists(name)),
            },
            Edit::Stage(config) => {
                let (staged, hasher) = Staged::empty(engine, &name, &config)?;
                self.replacement = Some((staged, hasher));
                let old = named(&name).map(|old| summary(&old).config).unwrap_or_default();
                let empty = FilterSummary {
                    name,
                    count: 0,
                    bytes: 0,
                    command_form: config.clone().or(old).command_form(),
                    numbers: None,
                    past_rate: None,
                    config,
                    hasher,
                };
                return Ok((empty, None));
            }
            Edit::TakeOver => match self.replacement.take() {
                Some((staged, _)) => staged.take_over()?,
                None => return Err(Error::Invalid("no replacement was started".into())),
            },
            Edit::Drop => (named(&name)?, engine.drop_filter(&name)?),
            Edit::Clear => (named(&name)?, engine.clear_filter(&*named(&name)?)?),
            Edit::Rename(to) => {
                let ticket = engine.rename_filter(&name, &to, false)?;
                (named(&to)?, ticket)
            }
            Edit::Expire(time) => {
                (named(&name)?, engine.set_expiry(&*named(&name)?, time.map(micros))?)
            }
            Edit::SetNumbers(value) => {
                let write =
                    Write { cursors: [(Numbers::CURSOR.into(), value)].into(), ..Write::default() };
                (named(&name)?, engine.insert(&*named(&name)?, &write)?.1)
            }
        };
        Ok((summary(&slot), Some(ticket)))
    }

    fn write(
        &self,
        name: &str,
        remove: bool,
        hasher: Hasher,
        write: &Write,
    ) -> Result<(Vec<bool>, Option<Ticket>)> {
        let engine = self.compactor.engine();
        if let Some((staged, its_hasher)) = &self.replacement
            && (staged.name(), *its_hasher, remove) == (name, hasher, false)
        {
            write.check_size()?;
            return Ok((write.answers(staged.insert(&write.digests)?), None));
        }
        let slot = self.slot(name, hasher)?;
        let (changed, ticket) = match remove {
            true => engine.remove(&slot, &write.digests)?,
            false => self.compactor.making_room(|| engine.insert(&slot, write))?,
        };
        Ok((changed, Some(ticket)))
    }

    /// The filter that keys with this hasher are for.
    fn slot(&self, name: &str, hasher: Hasher) -> Result<Arc<Slot>> {
        // A slot's hasher never changes: a filter with another gets another slot.
        let slot = self.compactor.engine().directory().get(name)?;
        if slot.hasher() != hasher {
            return Err(Error::Busy(format!(
                "filter {name:?} now has another hash or seed than these keys were hashed with; \
                 run the command again"
            )));
        }
        Ok(slot)
    }
}

pub(crate) fn summary(slot: &Slot) -> FilterSummary {
    let view = slot.last_view();
    let stats = filter_stats(&view);
    let past_rate = (stats.health != Health::Ok && stats.estimated_fp_rate > stats.fp_rate)
        .then_some((stats.estimated_fp_rate, stats.fp_rate));
    let FilterStats { name, count, bytes, command_form, .. } = stats;
    let numbers = view.head().cursor(Numbers::CURSOR);
    let config = FilterConfig::from(view.head().settings());
    FilterSummary {
        name,
        count,
        bytes,
        command_form,
        numbers,
        past_rate,
        config,
        hasher: slot.hasher(),
    }
}
