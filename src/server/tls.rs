//! TLS, with a certificate that can be renewed while the server runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{fs, io};

use memchr::memmem;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::{Error, Result};

/// The first byte that a TLS client sends.
const HANDSHAKE: u8 = 0x16;

#[derive(Debug, Clone)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// When each file was last changed.
type Changed = [Option<SystemTime>; 2];

pub struct Tls {
    files: TlsFiles,
    current: Mutex<(Changed, Arc<ServerConfig>)>,
}

impl Tls {
    pub fn new(files: TlsFiles) -> Result<Self> {
        Ok(Self { current: Mutex::new((files.changed(), files.read()?)), files })
    }

    pub async fn accept(&self, mut stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let mut first = [HANDSHAKE];
        stream.peek(&mut first).await?;
        if first != [HANDSHAKE] {
            stream.write_all(b"-ERR this port needs TLS\r\n").await?;
            stream.shutdown().await?;
            // Closing with input unread would reset the connection, and could destroy that line.
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
            return Err(io::Error::other("the client does not speak TLS"));
        }
        TlsAcceptor::from(self.config()).accept(stream).await
    }

    /// A pair that cannot be used, as when only one file has been renewed yet, changes nothing.
    fn config(&self) -> Arc<ServerConfig> {
        let (changed, mut current) = (self.files.changed(), self.current.lock());
        if changed != current.0 {
            current.0 = changed;
            match self.files.read() {
                Ok(config) => current.1 = config,
                Err(error) => tracing::warn!(%error, "kept the old certificate"),
            }
        }
        current.1.clone()
    }
}

impl TlsFiles {
    fn changed(&self) -> Changed {
        [&self.certificate, &self.key].map(|path| fs::metadata(path).ok()?.modified().ok())
    }

    fn read(&self) -> Result<Arc<ServerConfig>> {
        let (certificate, key) = (self.certificate.display(), self.key.display());
        let chain: Result<Vec<_>, _> =
            CertificateDer::pem_slice_iter(&read_pem(&self.certificate)?).collect();
        let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| {
            Error::Invalid(format!("{certificate} holds no certificate in PEM form"))
        })?;
        let secret = PrivateKeyDer::from_pem_slice(&read_pem(&self.key)?).map_err(|_| {
            Error::Invalid(format!("{key} holds no private key in PEM form, without a passphrase"))
        })?;
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, as the manual says")]
        let ring = || Arc::new(rustls::crypto::ring::default_provider());
        let provider = rustls::crypto::CryptoProvider::get_default().cloned().unwrap_or_else(ring);
        let unusable =
            |error| Error::Invalid(format!("cannot use {certificate} with {key}: {error}"));
        let signer = provider.key_provider.load_private_key(secret).map_err(unusable)?;
        // rustls would parse the certificate for this check, and refuses X.509 version 1, which
        // Redis's own script makes. Every version holds the public key in the same encoding.
        if signer.public_key().is_some_and(|public| memmem::find(&chain[0], &public).is_none()) {
            return Err(Error::Invalid(format!("{key} is not the key of {certificate}")));
        }
        let resolver = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, signer)));
        let builder = ServerConfig::builder_with_provider(provider);
        let builder = builder.with_safe_default_protocol_versions().map_err(unusable)?;
        Ok(Arc::new(builder.with_no_client_auth().with_cert_resolver(resolver)))
    }
}

fn read_pem(path: &Path) -> Result<Vec<u8>> {
    let bytes = fs::read(path).map_err(|cause| Error::io("read", path, cause))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}
