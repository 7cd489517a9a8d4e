//! The pipelines that write, handed to the store's commit thread a group at a time.
//!
//! Waking another thread costs more than an insert. A group takes one wake-up each way and one
//! sync, however many clients are in it. Its pipelines run one after another on that one thread,
//! which is what keeps a transaction apart from other clients' writes.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::commands::Context;
use super::pipeline::{Pipeline, Replies};
use super::state::State;
use crate::AsyncStore;

/// Unbounded, since a connection waits for each pipeline before it sends the next.
#[derive(Clone)]
pub struct Writes(mpsc::UnboundedSender<Waiting>);

pub struct Queue(mpsc::UnboundedReceiver<Waiting>);

type Waiting = (Pipeline, oneshot::Sender<Replies>);

pub fn queue() -> (Writes, Queue) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (Writes(sender), Queue(receiver))
}

impl Writes {
    /// Gives the replies once the pipeline's writes are durable.
    pub async fn run(&self, pipeline: Pipeline) -> Replies {
        let (reply, replied) = oneshot::channel();
        self.0.send((pipeline, reply)).ok()?;
        replied.await.ok()?
    }
}

impl Queue {
    /// Runs until it is dropped.
    pub async fn work_off(mut self, state: Arc<State>, store: AsyncStore) {
        let mut waiting = Vec::new();
        while self.0.recv_many(&mut waiting, usize::MAX).await > 0 {
            let (pipelines, clients): (Vec<_>, Vec<_>) = waiting.drain(..).unzip();
            let replies = commit(&state, &store, Arc::new(pipelines)).await;
            for (client, replies) in clients.into_iter().zip(replies) {
                // The client may have gone.
                let _ = client.send(replies);
            }
        }
    }
}

async fn commit(
    state: &Arc<State>,
    store: &AsyncStore,
    pipelines: Arc<Vec<Pipeline>>,
) -> Vec<Replies> {
    let (state, group) = (state.clone(), pipelines.clone());
    let apply = move || {
        let mut context = Context::new(&state, state.loaded(), true);
        let replies = group.iter().map(|pipeline| pipeline.execute(&mut context).ok().flatten());
        Ok((replies.collect(), context.into_tickets()))
    };
    match store.write(apply).await {
        Ok(replies) => replies,
        Err(error) => pipelines.iter().map(|pipeline| pipeline.refuse(error.clone())).collect(),
    }
}
