//! The listening socket, TCP or Unix.

use std::net::SocketAddr;
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixStream};

use super::tls::Tls;
use crate::{Error, Result};

/// A silent peer is probed after this long, and gives its place back after as long again.
pub const KEEPALIVE_AFTER: Duration = Duration::from_secs(300);
const KEEPALIVE_PROBES: u32 = 3;

/// Both directions of a connection.
pub struct Stream {
    pub reader: Box<dyn AsyncRead + Send + Unpin>,
    pub writer: Box<dyn AsyncWrite + Send + Unpin>,
}

impl Stream {
    fn new(
        (reader, writer): (
            impl AsyncRead + Send + Unpin + 'static,
            impl AsyncWrite + Send + Unpin + 'static,
        ),
    ) -> Self {
        Self { reader: Box::new(reader), writer: Box::new(writer) }
    }
}

/// A connection on which nothing has been said yet.
pub enum Accepted {
    Plain(Stream),
    Tls(TcpStream, Arc<Tls>),
}

impl Accepted {
    pub async fn handshake(self) -> io::Result<Stream> {
        match self {
            Self::Plain(stream) => Ok(stream),
            // Boxed, or every connection's task would have room for it.
            Self::Tls(stream, tls) => {
                Ok(Stream::new(tokio::io::split(Box::pin(tls.accept(stream)).await?)))
            }
        }
    }

    pub fn without_handshake(self) -> Stream {
        match self {
            Self::Plain(stream) => stream,
            Self::Tls(stream, _) => Stream::new(stream.into_split()),
        }
    }
}

pub struct Listener {
    socket: Socket,
    address: String,
}

enum Socket {
    Tcp(TcpListener, Option<Arc<Tls>>),
    Unix(UnixListener),
}

impl Listener {
    pub async fn bind(address: &str, has_password: bool, tls: Option<Tls>) -> Result<Self> {
        let failed = |cause| Error::io("listen on", address, cause);
        if address.contains('/') {
            if tls.is_some() {
                return Err(Error::Invalid("TLS is for HOST:PORT, not for a Unix socket".into()));
            }
            let socket = Socket::Unix(bind_unix(address).await.map_err(failed)?);
            return Ok(Self { socket, address: address.to_owned() });
        }
        let resolved = resolve(address).await?;
        check_exposure(resolved, has_password)?;
        let listener = bind_tcp(resolved).map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?.to_string();
        Ok(Self { socket: Socket::Tcp(listener, tls.map(Arc::new)), address })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub async fn accept(&self) -> io::Result<Accepted> {
        Ok(match &self.socket {
            Socket::Tcp(listener, tls) => {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                let keepalive = TcpKeepalive::new()
                    .with_time(KEEPALIVE_AFTER)
                    .with_interval(KEEPALIVE_AFTER / KEEPALIVE_PROBES)
                    .with_retries(KEEPALIVE_PROBES);
                SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
                match tls {
                    Some(tls) => Accepted::Tls(stream, tls.clone()),
                    None => Accepted::Plain(Stream::new(stream.into_split())),
                }
            }
            Socket::Unix(listener) => {
                Accepted::Plain(Stream::new(listener.accept().await?.0.into_split()))
            }
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Socket::Unix(_) = self.socket {
            // The next server clears a socket that is left behind.
            let _ = fs::remove_file(&self.address);
        }
    }
}

/// Prefers IPv4, since clients told nothing else try 127.0.0.1.
async fn resolve(address: &str) -> Result<SocketAddr> {
    let found = tokio::net::lookup_host(address).await.and_then(|found| {
        found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| io::ErrorKind::NotFound.into())
    });
    found.map_err(|cause| {
        Error::Invalid(format!(
            "cannot listen on {address:?}: {cause}; give HOST:PORT, or a socket's path with a / in it"
        ))
    })
}

fn check_exposure(address: SocketAddr, has_password: bool) -> Result<()> {
    if has_password || address.ip().to_canonical().is_loopback() {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "other machines can reach {address}, so it needs a password; \
         set one, or listen on 127.0.0.1 or a Unix socket"
    )))
}

fn bind_tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(1024)
}

/// Takes over a socket that a killed server left, but no live socket and no other kind of file.
async fn bind_unix(path: &str) -> io::Result<UnixListener> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket());
    let refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    if is_socket && UnixStream::connect(path).await.is_err_and(refused) {
        fs::remove_file(path)?;
    }
    UnixListener::bind(path)
}

#[cfg(test)]
mod tests {
    /// Judges the addresses alone, and opens no socket.
    #[test]
    fn only_loopback_may_go_without_a_password() {
        let check =
            |address: &str, password| super::check_exposure(address.parse().unwrap(), password);
        for address in ["127.0.0.1:0", "127.8.9.1:0", "[::1]:0", "[::ffff:127.0.0.1]:0"] {
            assert!(check(address, false).is_ok());
        }
        for address in ["0.0.0.0:0", "[::]:0", "192.0.2.1:0", "[::ffff:192.0.2.1]:0"] {
            assert!(check(address, false).unwrap_err().to_string().contains("needs a password"));
            assert!(check(address, true).is_ok());
        }
    }
}
