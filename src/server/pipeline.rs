//! The commands that arrived together, run in order as one piece of work.
//!
//! A pipeline that only reads runs where it is, unless it needs the disk. A pipeline that writes runs
//! whole on the store's commit thread, so that it shares one sync with all pipelines queued there,
//! and no other client's write comes between its commands.

use std::sync::Arc;

use super::commands::{Context, Failure, Handler};
use super::reply::{Protocol, Reply, array_header};
use super::request::Request;
use super::state::State;
use super::transfers::Caller;
use super::writes::Writes;
use crate::Error;

/// Bounds the time for which one client's pipeline keeps the others waiting.
const STEPS_MAX: usize = 4096;

/// A command that is ready to run.
pub struct Call {
    pub run: Handler,
    pub writes: bool,
    pub request: Request,
}

/// What one request came to. Each step gives one reply.
pub enum Step {
    Reply(Reply),
    Call(Call),
    Transaction(Vec<Call>),
}

pub struct Pipeline {
    caller: Caller,
    steps: Vec<(Step, Protocol)>,
    writes: bool,
    /// The most bytes that the replies may take.
    room: usize,
}

/// Encoded replies, or `None` if they are over the limit.
pub type Replies = Option<Vec<u8>>;

/// A lookup needs the disk, and this thread may not wait for it.
pub struct WouldBlock;

impl Pipeline {
    pub fn new(caller: Caller) -> Self {
        Self { caller, steps: Vec::new(), writes: false, room: 0 }
    }

    pub fn push(&mut self, step: Step, protocol: Protocol) {
        self.writes |= match &step {
            Step::Reply(_) => false,
            Step::Call(call) => call.writes,
            Step::Transaction(calls) => calls.iter().any(|call| call.writes),
        };
        self.steps.push((step, protocol));
    }

    pub fn is_full(&self) -> bool {
        self.steps.len() >= STEPS_MAX
    }

    /// Runs the commands, and returns their replies once the writes among them are durable.
    pub async fn run(mut self, state: &Arc<State>, writes: &Writes, room: usize) -> Replies {
        state.figures().count_commands(self.steps.len());
        self.room = room;
        let loaded = state.loaded();
        if self.writes && loaded.is_some() {
            return writes.run(self).await;
        }
        if let Ok(replies) = self.execute(&mut Context::new(state, loaded, false)) {
            return replies;
        }
        let (pipeline, state) = (Arc::new(self), state.clone());
        let waiting = pipeline.clone();
        let replies = loaded?.store.unblock(move |_| {
            Ok(waiting.execute(&mut Context::new(&state, state.loaded(), true)).ok().flatten())
        });
        replies.await.unwrap_or_else(|error| pipeline.refuse(error))
    }

    pub fn execute(&self, context: &mut Context) -> Result<Replies, WouldBlock> {
        context.set_caller(&self.caller);
        let mut out = Vec::new();
        for (step, protocol) in &self.steps {
            let isolates = self.writes && matches!(step, Step::Transaction(_));
            let _turn = if isolates { context.transaction_turn() } else { None };
            let calls = match step {
                Step::Reply(reply) => {
                    reply.encode(*protocol, &mut out);
                    &[]
                }
                Step::Call(call) => std::slice::from_ref(call),
                Step::Transaction(calls) => {
                    array_header(&mut out, calls.len());
                    calls.as_slice()
                }
            };
            for call in calls {
                // Past the limit nobody will hear a reply, but a transaction must not stop halfway.
                if out.len() <= self.room {
                    call.reply(context)?.encode(*protocol, &mut out);
                } else if call.writes {
                    call.reply(context)?;
                }
            }
        }
        Ok((out.len() <= self.room).then_some(out))
    }

    /// After a failed sync, no answer that depended on the pipeline's writes may stand.
    pub fn refuse(&self, error: Error) -> Replies {
        let (mut out, error) = (Vec::new(), Reply::Error(error.into()));
        for (step, protocol) in &self.steps {
            let reply = if let Step::Reply(reply) = step { reply } else { &error };
            reply.encode(*protocol, &mut out);
        }
        Some(out)
    }
}

impl Call {
    /// These are how a client frees space.
    fn only_drops(&self) -> bool {
        let is_named = |name: &&str| self.request.word(0).eq_ignore_ascii_case(name.as_bytes());
        ["del", "unlink", "flushdb", "flushall"].iter().any(is_named)
    }

    fn reply(&self, context: &mut Context) -> Result<Reply, WouldBlock> {
        let allowed = match if self.writes { context.check_writable() } else { Ok(()) } {
            Err(Failure::Store(error)) if error.is_full_disk() && self.only_drops() => Ok(()),
            allowed => allowed,
        };
        match allowed.and_then(|()| context.retrying(|context| (self.run)(context, &self.request)))
        {
            Ok(reply) => Ok(reply),
            Err(Failure::Refused(refusal)) => Ok(Reply::Error(refusal)),
            Err(Failure::Store(error)) => Ok(Reply::Error(error.into())),
            Err(Failure::WouldBlock) => Err(WouldBlock),
        }
    }
}
