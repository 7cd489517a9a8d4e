//! Letting clients in, and seeing them out.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{interval, sleep, timeout};

use super::listener::Listener;
use super::state::State;
use super::writes::{self, Queue, Writes};
use super::{ServerOptions, connection};

/// How long clients get to read their last replies once the server is told to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// Accepting fails for want of descriptors or memory, which retrying at once does not mend.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// A recorder may forget a gauge that is not set again.
const GAUGE_EVERY: Duration = Duration::from_secs(1);

pub struct Clients {
    state: Arc<State>,
    writes: Writes,
    connections: JoinSet<()>,
    /// Dropping it tells the connections to finish.
    stop: watch::Sender<()>,
}

impl Clients {
    /// Their writes go to the queue.
    pub fn new(options: &ServerOptions) -> (Self, Queue) {
        let (writes, queue) = writes::queue();
        let state = Arc::new(State::new(options.clone()));
        (Self { state, writes, connections: JoinSet::new(), stop: watch::Sender::new(()) }, queue)
    }

    pub fn state(&self) -> &Arc<State> {
        &self.state
    }

    /// Accepts connections until `end` completes. Those that are open then stay so.
    pub async fn accept_until<T>(
        &mut self,
        listener: &Listener,
        end: impl Future<Output = T>,
    ) -> T {
        let Self { state, writes, connections, stop } = self;
        let (mut end, mut ticks) = (pin!(end), interval(GAUGE_EVERY));
        loop {
            tokio::select! {
                biased;
                outcome = &mut end => return outcome,
                Some(_) = connections.join_next() => {}
                _ = ticks.tick() => {}
                accepted = listener.accept() => match accepted {
                    Ok(socket) if connections.len() < state.options().connections_max => {
                        let id = state.figures().count_arrival(connections.len() + 1);
                        let (state, writes) = (state.clone(), writes.clone());
                        connections.spawn(connection::serve(socket, id, state, writes, stop.subscribe()));
                    }
                    Ok(socket) => connection::turn_away(socket).await,
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        sleep(ACCEPT_PAUSE).await;
                    }
                },
            }
            state.figures().set_connections(connections.len());
        }
    }

    /// Answers the requests that have been read, and closes every connection.
    pub async fn drain(self) {
        drop(self.stop);
        if timeout(DRAIN_TIMEOUT, self.connections.join_all()).await.is_err() {
            tracing::warn!("closed connections that did not read their last replies");
        }
        self.state.figures().set_connections(0);
    }
}
