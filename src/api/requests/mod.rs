//! Work on a store that another process holds: that process is asked to do it.

mod channel;
mod session;
mod wire;

use std::sync::Arc;

pub(crate) use channel::Channel;
use parking_lot::Mutex;
pub(crate) use session::{Session, summary};
pub use wire::{Cut, Edit, FilterSummary, JobAnswers};
pub(crate) use wire::{Request, decode};

use crate::error::{Error, Result};
use crate::storage::disk::check_interrupt;
use crate::upkeep::compact::Compactor;

/// How the name of an asker's file ends, by what it will ask for. A writer may leave edits
/// unanswered, and their askers then wait for the store itself.
pub(crate) const UPKEEP: &str = ".upkeep";
pub(crate) const EDITS: &str = ".edits";
/// Upkeep, which may take long, is always asked for in less.
const SMALL_REQUEST_BYTES: usize = 16 << 10;

/// Sends a request, and waits for its encoded result.
pub(crate) fn ask(channel: &mut Channel, request: &Request) -> Result<Vec<u8>> {
    channel.send(&request.encode()?)?;
    if let Some(answer) = channel.receive(|| check_interrupt().is_ok())? {
        return wire::decode_answer(&answer);
    }
    let cause = match channel.is_out_of_room() {
        true => "the disk is full, so it could not answer; free some space or stop it, and",
        false => "it stopped without an answer;",
    };
    Err(Error::Request(format!("{cause} inspect the store to see what was done")))
}

/// Answers one asker until it goes or the store closes. Each answer waits for a sync, in either
/// mode of durability.
///
/// The askers take a `turn` for each large request, which waits in its file meanwhile. So however
/// many they are, memory holds one batch.
pub(crate) fn serve(
    compactor: &Arc<Compactor>,
    mut channel: Channel,
    turn: &Mutex<()>,
) -> Result<()> {
    let (engine, mut session) = (compactor.engine(), Session::new(compactor));
    let (mut is_first, mut logged) = (true, None);
    while let Some(len) = channel.await_message(|| engine.check_open().is_ok())? {
        let turn = (len > SMALL_REQUEST_BYTES).then(|| turn.lock());
        let request = Request::decode(&channel.read_message(len)?);
        let result = request.and_then(|request| {
            if let Some(asked @ (action, name)) = &request.describe()
                && logged.as_ref() != Some(asked)
            {
                tracing::info!(action, name, "carrying out a request from another process");
                logged = Some(asked.clone());
            }
            let (result, ticket) = session.carry_out(request)?;
            ticket.clone().map_or(Ok(()), |ticket| engine.bound_queue(ticket))?;
            drop(turn);
            ticket.map_or(Ok(()), |ticket| engine.sync(ticket)).map(|()| result)
        });
        if let Err(Error::Closed) = result {
            break;
        }
        channel.send(&wire::encode_answer(result)?)?;
        is_first = false;
    }
    // An asker that has had no answer yet may go on to whoever holds the store next.
    if is_first { channel.send(&wire::encode_answer(Err(Error::Closed))?) } else { Ok(()) }
}
