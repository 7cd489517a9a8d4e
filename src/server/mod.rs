//! The Redis protocol server: Redis's Bloom filter commands on an [`AsyncStore`].
//!
//! A `connection` turns bytes into `request`s. Its `session` admits each as a step of a `pipeline`,
//! which runs the `commands` and encodes each `reply`. Batches that change the store go through
//! `writes`.

mod clients;
mod commands;
mod connection;
mod figures;
mod listener;
mod name;
mod options;
mod password;
mod pipeline;
mod remote;
mod reply;
mod request;
mod scan_order;
mod session;
mod state;
#[cfg(test)]
mod tests;
mod tls;
mod transfers;
mod writes;

use std::fmt;
use std::pin::pin;
use std::time::Duration;

use tokio::task::JoinSet;

use self::clients::Clients;
use self::listener::Listener;
pub use self::options::ServerOptions;
use self::remote::Remote;
use self::scan_order::ScanOrder;
use self::state::Loaded;
use self::writes::Queue;
use crate::{AsyncStore, Result};

/// Most stores open sooner, and a client that was early then only waits.
const LOADING_GRACE: Duration = Duration::from_secs(1);

/// Lets Redis clients use a store's filters, with `BF.ADD`, `BF.EXISTS` and the rest.
///
/// The program that runs it can go on using the same store.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> everbloom::Result<()> {
/// # let dir = tempfile::tempdir().unwrap();
/// # let (path, shutdown) = (dir.path().join("seen.db"), async {});
/// let store = everbloom::AsyncStore::open(path).await?;
/// let server = everbloom::Server::bind("127.0.0.1:0").await?;
/// println!("listening on {}", server.address());
/// server.run(&store, shutdown).await;
/// store.close().await
/// # }
/// ```
pub struct Server {
    remote: Option<Remote>,
    listener: Listener,
    options: ServerOptions,
    /// Made on first use, by when the program has installed its metrics recorder.
    clients: Option<(Clients, Queue)>,
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address()).finish_non_exhaustive()
    }
}

impl Server {
    /// The default settings, to change and then [`bind`](ServerOptions::bind) with.
    pub fn options() -> ServerOptions {
        ServerOptions::default()
    }

    /// Listens on a loopback address or a Unix socket, with no password and the default limits.
    pub async fn bind(address: &str) -> Result<Self> {
        Self::options().bind(address).await
    }

    /// Where it listens: `IP:PORT` with the port that it got, or the socket's path.
    pub fn address(&self) -> &str {
        self.listener.address()
    }

    /// Awaits `opening`, such as that of a large store or a follower's first download. After the
    /// first second, clients are let in and told `LOADING`; [`run`](Self::run) goes on with them.
    #[doc(hidden)]
    pub async fn while_loading<T>(&mut self, opening: impl Future<Output = T>) -> T {
        let (clients, _) = self.clients.get_or_insert_with(|| Clients::new(&self.options));
        let mut opening = pin!(opening);
        match tokio::time::timeout(LOADING_GRACE, &mut opening).await {
            Ok(opened) => opened,
            Err(_) => clients.accept_until(&self.listener, opening).await,
        }
    }

    /// Serves `store` until `shutdown` completes, then answers the requests that it has read and
    /// returns. The store stays open. If it is read-only, writes are answered with `READONLY`.
    pub async fn run(self, store: &AsyncStore, shutdown: impl Future<Output = ()>) {
        let Self { listener, options, remote, clients } = self;
        let (mut clients, queue) = clients.unwrap_or_else(|| Clients::new(&options));
        let state = clients.state();
        state.load(Loaded { store: store.clone(), remote, scan_order: ScanOrder::default() });
        // A set, so that the tasks end even if this future is dropped.
        let mut writing = JoinSet::new();
        writing.spawn(queue.work_off(state.clone(), store.clone()));
        writing.spawn(transfers::keep_tidy(state.clone(), store.clone()));
        clients.accept_until(&listener, shutdown).await;
        drop(listener);
        clients.drain().await;
        writing.shutdown().await;
    }
}
