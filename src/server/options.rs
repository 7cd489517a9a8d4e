//! The server's settings.

use std::path::PathBuf;
use std::time::Duration;

use super::Server;
use super::listener::Listener;
use super::password::{Password, Passwords};
use super::tls::{Tls, TlsFiles};
use crate::setters::setters;
use crate::{Error, FilterConfig, Result};

/// The most that a client may send at once before it has given the password.
pub(super) const UNAUTHENTICATED_BYTES_MAX: usize = 4 << 10;

/// How to set up a [`Server`]. Start from [`Server::options`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ServerOptions {
    pub(super) passwords: Passwords,
    tls: Option<TlsFiles>,
    pub(super) filter_config: FilterConfig,
    pub(super) connections_max: usize,
    pub(super) request_bytes_max: usize,
    pub(super) reply_bytes_max: usize,
    pub(super) buffer_bytes_max: usize,
    pub(super) capacity_max: u64,
    pub(super) stall_timeout: Duration,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self {
            passwords: Passwords::default(),
            tls: None,
            filter_config: FilterConfig::default(),
            connections_max: 10_000,
            request_bytes_max: 64 << 20,
            reply_bytes_max: 64 << 20,
            buffer_bytes_max: 1 << 30,
            capacity_max: 1 << 30,
            stall_timeout: Duration::from_secs(60),
        }
    }
}

impl ServerOptions {
    setters! {
        /// Makes clients give this password, of 1 to 1,024 bytes, with `AUTH` or `HELLO`.
        fn password(password: impl AsRef<[u8]>) {
            self.passwords.write = Some(Password::new(password.as_ref()))
        }
        /// A second password, whose clients can look keys up but change nothing.
        fn read_password(password: impl AsRef<[u8]>) {
            self.passwords.read = Some(Password::new(password.as_ref()))
        }
        /// The settings of a filter that a client creates, as far as the client gives none. The
        /// default capacity is RedisBloom's, 100.
        fn filter_config(filter_config: FilterConfig) { self.filter_config = filter_config }
        /// The most clients at once: 10,000 by default, and never so many that the store runs out
        /// of file descriptors.
        fn max_connections(connections_max: usize) { self.connections_max = connections_max }
        /// The largest request, and the most memory for one transaction's commands: 64 MiB by default.
        fn max_request_bytes(request_bytes_max: usize) {
            self.request_bytes_max = request_bytes_max
        }
        /// The most replies that one client may leave unread: 64 MiB by default.
        fn max_reply_bytes(reply_bytes_max: usize) { self.reply_bytes_max = reply_bytes_max }
        /// The most that all clients together may hold in unfinished requests, open transactions and
        /// unread replies, beyond 64 KiB each: 1 GiB by default.
        fn max_buffer_bytes(buffer_bytes_max: usize) { self.buffer_bytes_max = buffer_bytes_max }
        /// The largest capacity that a client may reserve: 2<sup>30</sup> keys by default.
        fn max_capacity(capacity_max: u64) { self.capacity_max = capacity_max }
        /// How long a client may pause within a request, leave its replies unread, or take to give
        /// the password: a minute by default. A connection that is merely idle stays open.
        fn stall_timeout(stall_timeout: Duration) { self.stall_timeout = stall_timeout }
    }

    /// Takes only TLS connections. The files are PEM: the certificate with its chain, and its key.
    /// When they change, new connections get the new certificate.
    pub fn tls(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { tls: Some(TlsFiles { certificate: certificate.into(), key: key.into() }), ..self }
    }

    /// Listens on `HOST:PORT`, or on a Unix socket if `address` holds a `/`. Port 0 takes a free
    /// one. An address that other machines can reach is refused unless there is a password.
    pub async fn bind(mut self, address: &str) -> Result<Server> {
        self.validate()?;
        self.connections_max = self.connections_max.min(spare_descriptors());
        let tls = self.tls.clone().map(Tls::new).transpose()?;
        let listener = Listener::bind(address, self.passwords.write.is_some(), tls).await?;
        Ok(Server { listener, options: self, remote: None, clients: None })
    }

    /// What a client asked for, with the server's defaults. Clients expect RedisBloom's capacity.
    pub(super) fn new_filter(&self, asked: FilterConfig) -> FilterConfig {
        asked.over(self.filter_config.clone()).or_nominal_capacity(100)
    }

    fn validate(&self) -> Result<()> {
        let limits = [
            (self.connections_max > 0, "the connection limit must be at least 1"),
            (self.request_bytes_max >= 1024, "the request limit must be at least 1 KiB"),
            (self.reply_bytes_max >= 1024, "the reply limit must be at least 1 KiB"),
            (self.capacity_max > 0, "the capacity limit must be at least 1"),
            (!self.stall_timeout.is_zero(), "the stall timeout must be more than zero"),
        ];
        if let Some((_, problem)) = limits.iter().find(|(holds, _)| !holds) {
            return Err(Error::Invalid((*problem).to_owned()));
        }
        self.new_filter(FilterConfig::default()).resolve(0)?;
        self.passwords.validate()
    }
}

/// If clients could take every descriptor, the store's next file would fail, and all writes with it.
fn spare_descriptors() -> usize {
    const KEPT_FOR_THE_STORE: usize = 256;
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    let limit = limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
    limit.saturating_sub(KEPT_FOR_THE_STORE).max(limit / 8)
}
