//! What the commands of a batch run with.

use super::{Failure, Outcome};
use crate::engine::Ticket;
use crate::server::name;
use crate::server::reply::Refusal;
use crate::server::state::{Loaded, State};
use crate::server::transfers::Caller;
use crate::sync::MutexGuard;
use crate::{Error, Filter, Store};

/// Each try after the first means that another writer dropped the filter within microseconds.
const TRIES_MAX: usize = 100;

pub struct Context<'a> {
    state: &'a State,
    loaded: Option<&'a Loaded>,
    may_block: bool,
    caller: Caller,
    /// The writes that must be durable before the batch is answered.
    tickets: Vec<Ticket>,
}

impl<'a> Context<'a> {
    pub fn new(state: &'a State, loaded: Option<&'a Loaded>, may_block: bool) -> Self {
        Self { state, loaded, may_block, caller: Caller::default(), tickets: Vec::new() }
    }

    /// Whose commands come next.
    pub fn set_caller(&mut self, caller: &Caller) {
        self.caller = caller.clone();
    }

    pub(super) fn caller(&self) -> &Caller {
        &self.caller
    }

    pub fn into_tickets(self) -> Vec<Ticket> {
        self.tickets
    }

    /// Fails on a store that takes no writes, even for a write that would change nothing.
    pub fn check_writable(&self) -> Outcome<()> {
        Ok(self.store()?.engine().check_writable()?)
    }

    /// Holds back other processes' edits, which do not come through the commit thread.
    pub fn transaction_turn(&self) -> Option<MutexGuard<'a, ()>> {
        self.store().ok().map(|store| store.engine().transaction_turn())
    }

    pub(super) fn state(&self) -> &'a State {
        self.state
    }

    pub(super) fn loaded(&self) -> Outcome<&'a Loaded> {
        self.loaded.ok_or_else(|| Refusal::coded("LOADING", "the store is being opened").into())
    }

    pub(super) fn store(&self) -> Outcome<&'a Store> {
        Ok(self.loaded()?.store.as_sync())
    }

    /// For work that must not hold up one of the runtime's threads.
    pub(super) fn check_may_block(&self) -> Outcome<()> {
        if self.may_block { Ok(()) } else { Err(Failure::WouldBlock) }
    }

    /// Work that grows with the number of filters stays off the runtime's threads.
    pub(super) fn store_to_walk(&self) -> Outcome<&'a Store> {
        let store = self.store()?;
        self.check_may_block().map(|()| store)
    }

    pub(super) fn wait_for(&mut self, ticket: Ticket) {
        // One pipeline can queue more than memory may hold. A failure shows again in the last wait.
        if let Ok(store) = self.store() {
            let _ = store.engine().bound_queue(ticket.clone());
        }
        self.tickets.push(ticket);
    }

    /// The filter of this name, if there is one.
    pub(super) fn filter(&self, name: &[u8]) -> Outcome<Option<Filter>> {
        let store = self.store()?;
        let Ok(name) = name::stored(name) else { return Ok(None) };
        match store.open_filter(&name) {
            Ok(filter) => Ok(Some(filter)),
            Err(Error::FilterNotFound(_)) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// The same, for a command that would take no filter to mean no keys.
    pub(super) fn filter_to_read(&self, name: &[u8]) -> Outcome<Option<Filter>> {
        if let Some(filter) = self.filter(name)? {
            return Ok(Some(filter));
        }
        self.state.transfers().check_not_loading(name)?;
        // A load may have ended since the first look.
        self.filter(name)
    }

    /// Runs a command again if its filter went between being found and being used. The name may
    /// be free by then, but may as well have a new filter, for which "absent" would be a guess.
    pub fn retrying<T>(&mut self, run: impl Fn(&mut Self) -> Outcome<T>) -> Outcome<T> {
        for _ in 1..TRIES_MAX {
            match run(self) {
                Err(Failure::Store(Error::FilterNotFound(_))) => {}
                outcome => return outcome,
            }
        }
        run(self)
    }
}
