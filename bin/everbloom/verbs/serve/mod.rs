//! `everbloom serve`

mod fleet;
mod metrics;
mod options;

use std::net::SocketAddr;
use std::time::Duration;
use std::{io, thread};

use everbloom::{AsyncStore, Durability, KeyForm, Server};
use fleet::FleetOptions;
use options::{Access, Limits, with_variable};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::console::failure::{Failure, Outcome, Result};
use crate::console::output;
use crate::options::filter::FilterOptions;
use crate::options::key_form::{FormOptions, with_form};
use crate::options::parse;
use crate::options::store::WriteStore;

/// How often a store whose writes have stopped is reopened.
const REOPEN_INTERVAL: Duration = Duration::from_secs(5);

/// Serve a store to Redis clients
///
/// Answers the Bloom filter commands (BF.ADD, BF.EXISTS and the rest) over the Redis protocol, and
/// creates the store if it is missing. A write is on disk before its reply is sent. SIGTERM or
/// Ctrl-C finishes the requests in hand and closes the store.
///
/// The filter options are the settings of a filter that a client's write creates. Each option can
/// be given as a variable too: EVERBLOOM_LISTEN for --listen, and so on.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  everbloom serve seen.db
  redis-cli BF.ADD urls https://example.com/
  everbloom serve seen.db --listen 0.0.0.0:6379 --password-file /etc/everbloom/password
  everbloom serve seen.db --window 24h --capacity 1M --fp-rate 1e-6
  everbloom serve seen.db --publish s3://bucket/seen --every 10s
  everbloom serve copy.db --follow s3://bucket/seen")]
#[command(mut_args(with_variable))]
#[command(mut_arg("capacity", |it| it.help("Keys to make room for at first [default: 100]")))]
pub struct Args {
    /// HOST:PORT, or a Unix socket's path with a / in it. Any host but loopback needs a password
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:6379")]
    listen: String,

    /// Serve Prometheus metrics over HTTP on this IP:PORT, with no password
    #[arg(long, value_name = "ADDR")]
    metrics: Option<SocketAddr>,

    /// Reply before the sync, and sync this often. A crash can lose that much
    #[arg(long, value_name = "TIME", value_parser = parse::duration, conflicts_with = "follow")]
    sync_every: Option<Duration>,

    #[command(flatten)]
    store: WriteStore,

    #[command(flatten)]
    access: Access,

    #[command(flatten)]
    filter: FilterOptions,

    #[command(flatten)]
    form: FormOptions,

    #[command(flatten)]
    fleet: FleetOptions,

    #[command(flatten)]
    limits: Limits,
}

impl Args {
    pub fn run(self) -> Result {
        tracing_subscriber::fmt()
            .with_writer(io::stderr)
            .with_target(false)
            .log_internal_errors(false)
            .init();
        allow_more_descriptors();
        runtime().map_err(cannot_start)?.block_on(self.serve())
    }

    async fn serve(self) -> Result {
        let mut stop = Box::pin(stop_signal().map_err(cannot_start)?);
        let config = with_form(self.filter.config(), self.form.form(), KeyForm::default());
        let options = Server::options().filter_config(config);
        let options = self.access.apply(self.limits.apply(options))?;
        // Listening comes first, so that a wrong address leaves no new store behind.
        let mut server = options.bind(&self.listen).await?;
        if let Some(address) = self.metrics {
            metrics::export(address)?;
        }
        let durability = self.sync_every.map_or(Durability::Sync, Durability::Interval);
        let opening = unawaited_at_exit(move || self.fleet.open(&self.store, durability));
        let (store, role) = tokio::select! {
            opened = server.while_loading(opening) => opened?,
            // To the store this is a crash, which it is safe from at any moment.
            () = &mut stop => return Ok(Outcome::Fine),
        };
        let store = AsyncStore::from_sync(store)?;
        output::note(format_args!("Serving {} on {}", store.path().display(), server.address()));
        let stop = async {
            tokio::select! {
                () = stop => {}
                () = keep_writable(&store) => {}
            }
        };
        role.report_in(server).run(&store, stop).await;
        let published = role.finish();
        store.close().await?;
        published?;
        output::note("Closed the store.");
        Ok(Outcome::Fine)
    }
}

/// Completes at SIGTERM or SIGINT. SIGHUP, as from a terminal that closes, does nothing from now on.
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let _handler_stays = signal(SignalKind::hangup())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Runs `work` on a thread of its own, since the runtime's shutdown would wait for one of its pool.
async fn unawaited_at_exit<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (done, outcome) = oneshot::channel();
    thread::Builder::new().spawn(move || drop(done.send(work()))).map_err(cannot_start)?;
    outcome.await.map_err(|lost| cannot_start(io::Error::other(lost)))?
}

/// Leaves one core to the thread that commits. On two cores, a second thread for connections
/// lowers the rate of lookups by a third.
fn runtime() -> io::Result<Runtime> {
    match thread::available_parallelism().map_or(1, usize::from) {
        ..=2 => Builder::new_current_thread().enable_all().build(),
        cores => Builder::new_multi_thread().worker_threads(cores - 1).enable_all().build(),
    }
}

/// Resumes writing once the cause of a failed write, most often a full disk, has gone.
async fn keep_writable(store: &AsyncStore) {
    loop {
        tokio::time::sleep(REOPEN_INTERVAL).await;
        let health = store.health();
        if !health.writable && health.error.is_some() {
            // Events tell of the stop and of the resumption.
            let _ = store.reopen().await;
        }
    }
}

/// The usual soft limit of 1,024 is too low for a server. If it stays, fewer clients are let in.
fn allow_more_descriptors() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

fn cannot_start(error: io::Error) -> Failure {
    Failure::new(format_args!("cannot start the server: {error}"))
}
