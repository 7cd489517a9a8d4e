//! Upkeep that works whether or not another process holds the store: if one does, it is asked.

mod mailbox;
mod wire;

use std::thread::sleep;
use std::time::{Duration, Instant};

use mailbox::Posted;
use serde::de::DeserializeOwned;
use wire::{Answer, Refusal, encode};
pub(crate) use wire::{Compacted, Request};

use crate::compact::{CompactOptions, Compactor, Goal};
use crate::context::Context;
use crate::engine::snapshots;
use crate::error::{Error, Result};

/// How long one request waits to be taken: several of the writer's looks, and well within its life.
const PICKUP: Duration = mailbox::LIFETIME.checked_div(3).unwrap();
const POLL: Duration = Duration::from_millis(10);

/// `None` if no writer took the request.
pub(crate) fn ask(context: &Context, request: &Request) -> Result<Option<Vec<u8>>> {
    let posted = Posted::new(context, &encode(request))?;
    let since = Instant::now();
    while !posted.is_taken()? {
        if since.elapsed() >= PICKUP && posted.withdraw()? {
            return Ok(None);
        }
        sleep(POLL);
    }
    loop {
        if let Some(bytes) = posted.answer()? {
            let answer: Answer = decode(&bytes)?;
            return answer.map(Some).map_err(Refusal::into_error);
        }
        sleep(POLL);
    }
}

pub(crate) fn decode<T: DeserializeOwned>(answer: &[u8]) -> Result<T> {
    postcard::from_bytes(answer).map_err(|_| {
        Error::Request(
            "it stopped without an answer; inspect the store to see what was done".into(),
        )
    })
}

/// Carries out what other processes have asked for.
pub(crate) fn serve(compactor: &Compactor) -> Result<()> {
    mailbox::serve(compactor.engine().context(), |bytes| {
        let unknown = |_| Error::Unsupported("the writer is too old for this request".into());
        let result = bytes.and_then(|bytes| {
            tracing::info!("carrying out a request from another process");
            carry_out(compactor, &postcard::from_bytes(&bytes).map_err(unknown)?)
        });
        encode(&result.map_err(Refusal::from))
    })
}

pub(crate) fn carry_out(compactor: &Compactor, request: &Request) -> Result<Vec<u8>> {
    let engine = compactor.engine();
    Ok(match request {
        Request::CreateSnapshot(name) => encode(&snapshots::create(engine, name)?),
        Request::DeleteSnapshot(name) => encode(&snapshots::delete(engine, name)?),
        &Request::Compact { ref filter, shrink, fp_rate } => {
            let (filter, goal) = (filter.clone(), Goal { shrink, fp_rate });
            let report = compactor.compact(&CompactOptions { filter, goal, dry_run: false })?;
            encode(&Compacted::from(report))
        }
    })
}
