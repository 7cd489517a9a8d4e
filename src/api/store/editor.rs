//! Changing a store whether or not another process holds it.

use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::filter::hashed;
use super::{Options, Store};
use crate::api::requests::{
    self, Channel, Cut, EDITS, Edit, FilterSummary, JobAnswers, Request, Session,
};
use crate::engine::Write;
use crate::error::{Error, Result};
use crate::filter::{DocumentKeys, with_overlap};
use crate::transfer::import::ImportOptions;

/// The least that a writer is given to answer: several of its looks.
const PICKUP: Duration = Duration::from_secs(1);
const UPLOAD_BYTES: u64 = 1 << 20;

/// The command line's way to change filters: in a store of its own, or through the process that
/// holds the store. It is no part of the stable interface.
pub struct Editor(Route);

enum Route {
    /// The session goes first, since abandoning a replacement is a write.
    Own(Session, Store),
    Asked(Channel),
}

impl From<Store> for Editor {
    fn from(store: Store) -> Self {
        Self(Route::Own(Session::new(&store.0.compactor), store))
    }
}

impl Editor {
    /// Opens a store that exists, or reaches its writer.
    pub fn open(options: Options, path: &Path) -> Result<Self> {
        Ok(Self::begin(options, path, EDITS, &Request::Hello)?.0)
    }

    /// The store, unless another process holds it.
    pub fn store(&self) -> Option<&Store> {
        match &self.0 {
            Route::Own(_, store) => Some(store),
            Route::Asked(_) => None,
        }
    }

    /// Makes a change to the filter of this name.
    pub fn apply(&mut self, filter: &str, edit: Edit) -> Result<FilterSummary> {
        self.ask(Request::Edit(filter.into(), edit))
    }

    /// Tells how many of the keys were new. Here they are already in the filter's form.
    pub fn insert(&mut self, filter: &FilterSummary, keys: &[&[u8]]) -> Result<u64> {
        let mut new = 0;
        in_batches(filter, keys, &mut |write| {
            self.ask(request(filter, write, false)).map(|more: u64| new += more)
        })?;
        Ok(new)
    }

    /// Stores a new value for [`Numbers::CURSOR`](crate::internal::Numbers::CURSOR), if there is one.
    pub fn note_numbers(&mut self, filter: &str, value: Option<&[u8]>) -> Result<()> {
        value.map_or(Ok(()), |value| self.apply(filter, Edit::SetNumbers(value.into())).map(drop))
    }

    /// The count that the replacement which is being built would have now.
    pub fn replacement_count(&mut self) -> Result<u64> {
        self.ask(Request::ReplacementCount)
    }

    /// Where earlier runs of a job ended in the middle of a line, in order.
    pub fn job_cuts(&mut self, filter: &FilterSummary, job: &str) -> Result<Vec<Cut>> {
        self.ask(Request::JobCuts { filter: filter.name.clone(), job: job.into() })
    }

    /// Inserts the next keys of a job, or with `None` ends it, perhaps in the middle of a line whose
    /// key has `cut_bytes`. The answers are durable, in either mode.
    pub fn run_job(
        &mut self,
        filter: &FilterSummary,
        job: &str,
        keys: Option<&[&[u8]]>,
        cut_bytes: Option<u32>,
    ) -> Result<JobAnswers> {
        let (mut all, hasher, is_last) = (JobAnswers::default(), filter.hasher, keys.is_none());
        in_batches(filter, keys.unwrap_or_default(), &mut |write| {
            let (filter, job) = (filter.name.clone(), job.into());
            let request = Request::Job { filter, job, hasher, write, is_last, cut_bytes };
            let JobAnswers { mut new, repeated } = self.ask(request)?;
            all.new.append(&mut new);
            all.repeated = repeated;
            Ok(())
        })?;
        self.store().map_or(Ok(()), Store::flush).map(|()| all)
    }

    /// Tells how many of the keys were present.
    pub fn remove(&mut self, filter: &FilterSummary, keys: &[&[u8]]) -> Result<u64> {
        self.ask(request(filter, hashed(filter.hasher.verbatim(), keys), true))
    }

    /// As [`Store::import_from`]. The bytes are sent, since the writer may have other rights to
    /// `file`, which only names them in errors.
    pub fn import(
        &mut self,
        filter: &str,
        reader: &mut dyn Read,
        file: &Path,
        options: &ImportOptions,
    ) -> Result<()> {
        loop {
            let mut bytes = Vec::new();
            let read = reader.take(UPLOAD_BYTES).read_to_end(&mut bytes);
            if read.map_err(|error| Error::io("read", file, error))? == 0 {
                break;
            }
            self.ask::<()>(Request::Upload(bytes))?;
        }
        let ImportOptions { source, terms } = options.clone();
        let (filter, file) = (filter.into(), file.display().to_string());
        self.ask(Request::Import { filter, file, source, terms })
    }

    /// Once this succeeds, every change is durable.
    pub fn close(self) -> Result<()> {
        let Route::Own(session, store) = self.0 else { return Ok(()) };
        drop(session);
        store.close()
    }

    /// Makes the first request, of the store or of whichever writer answers, and gives its encoded result.
    pub(super) fn begin(
        options: Options,
        path: &Path,
        ending: &str,
        request: &Request,
    ) -> Result<(Self, Vec<u8>)> {
        let (started, context) = (Instant::now(), options.context(path)?);
        let wait = options.lock_wait.max(PICKUP);
        let options = options.lock_wait(Duration::ZERO).accept_edits(false);
        let new_channel =
            || Ok(Channel::new(&context.dir, format!("{:016x}{ending}", context.new_id()?)));
        let mut channel = new_channel()?;
        loop {
            // Each try at the lock waits a little, which paces the loop.
            let mut editor = match options.clone().open_existing(path) {
                Ok(store) => Self::from(store),
                Err(Error::Locked { .. }) if channel.call()? => {
                    Self(Route::Asked(std::mem::replace(&mut channel, new_channel()?)))
                }
                Err(Error::Locked { .. }) if started.elapsed() < wait => continue,
                Err(error) => return Err(error),
            };
            match editor.exchange(request.clone()) {
                Err(Error::Closed) => {}
                result => return Ok((editor, result?)),
            }
        }
    }

    fn ask<T: DeserializeOwned>(&mut self, request: Request) -> Result<T> {
        requests::decode(&self.exchange(request)?)
    }

    fn exchange(&mut self, request: Request) -> Result<Vec<u8>> {
        match &mut self.0 {
            Route::Own(session, store) => {
                let (result, ticket) = session.carry_out(request)?;
                ticket.map_or(Ok(()), |ticket| store.wait(ticket)).map(|()| result)
            }
            Route::Asked(channel) => requests::ask(channel, &request),
        }
    }
}

/// Hashes keys that are in the filter's form, as one batch. Documents may make several.
fn in_batches(
    filter: &FilterSummary,
    keys: &[&[u8]],
    take: &mut dyn FnMut(Write) -> Result<()>,
) -> Result<()> {
    let Some(mut documents) = filter.hasher.documents else {
        return take(hashed(filter.hasher.verbatim(), keys));
    };
    if let Some(share) = filter.config.overlap_given() {
        documents = with_overlap(Some(documents), share)?;
    }
    let mut texts = keys.iter();
    loop {
        take(DocumentKeys::next_part(documents, filter.hasher, &mut texts).into())?;
        if texts.len() == 0 {
            return Ok(());
        }
    }
}

fn request(filter: &FilterSummary, write: Write, remove: bool) -> Request {
    Request::Keys { filter: filter.name.clone(), remove, hasher: filter.hasher, write }
}
