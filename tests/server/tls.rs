//! The server behind TLS.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::Arc;

use rcgen::{PublicKeyData, SigningKey};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::support::{ANY_PORT, Identity, Served, encode, refusal, serve};

fn connect(served: &Served, identity: &Identity) -> impl Read + Write {
    let mut roots = RootCertStore::empty();
    roots.add(identity.certificate.clone()).unwrap();
    #[allow(deprecated, reason = "the product uses the same")]
    let config =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap();
    let config = Arc::new(config.with_root_certificates(roots).with_no_client_auth());
    let tls = ClientConnection::new(config, "127.0.0.1".try_into().unwrap()).unwrap();
    let stream = TcpStream::connect(&served.address).unwrap();
    stream.set_read_timeout(Some(crate::support::PATIENCE)).unwrap();
    StreamOwned::new(tls, stream)
}

#[test]
fn replies_larger_than_any_buffer_arrive_whole() {
    let identity = Identity::new();
    let served = Served::new(&identity.options());
    let mut client = connect(&served, &identity);
    // No further request may be needed to push the end of a reply out.
    for len in [10, 12 << 20] {
        client.write_all(&encode(["ECHO", &"x".repeat(len)])).unwrap();
        let expected = format!("${len}\r\n{}\r\n", "x".repeat(len));
        let mut reply = vec![0; expected.len()];
        std::thread::sleep(std::time::Duration::from_millis(300));
        client.read_exact(&mut reply).unwrap();
        assert!(reply == expected.as_bytes());
    }
    client.write_all(b"BF.ADD f a\nQUIT\n").unwrap();
    assert_eq!(io::read_to_string(client).unwrap(), ":1\r\n+OK\r\n");
}

#[test]
fn a_plain_or_silent_client_is_dropped_and_holds_up_no_other() {
    let identity = Identity::new();
    let served = Served::new(&[&identity.options()[..], &["--stall-timeout", "2s"]].concat());
    let (silent, mut plain) = (served.client(), served.client());
    plain.send("BF.ADD f a\n").unwrap();
    assert_eq!(plain.rest(), "-ERR this port needs TLS\r\n");
    let mut client = connect(&served, &identity);
    client.write_all(b"DBSIZE\nQUIT\n").unwrap();
    assert_eq!(io::read_to_string(client).unwrap(), ":0\r\n+OK\r\n");
    assert_eq!(silent.rest(), "");
}

#[test]
fn wrong_files_are_named() {
    let (dir, ours, other) = (tempfile::tempdir().unwrap(), Identity::new(), Identity::new());
    let store = dir.path().join("store");
    let refused = |address: &str, certificate: &str, key: &str| {
        refusal(serve(&store, address).args(["--tls-cert", certificate, "--tls-key", key]))
    };
    let (certificate, key) = (&ours.certificate_file, &ours.key_file);
    assert!(refused(ANY_PORT, "missing.pem", key).contains("missing.pem"));
    assert!(refused(ANY_PORT, key, key).contains("holds no certificate"));
    assert!(refused(ANY_PORT, certificate, certificate).contains("holds no private key"));
    assert!(refused(ANY_PORT, certificate, &other.key_file).contains("is not the key of"));
    let socket = dir.path().join("socket");
    assert!(refused(socket.to_str().unwrap(), certificate, key).contains("Unix socket"));
    assert!(refusal(serve(&store, ANY_PORT).args(["--tls-key", key])).contains("--tls-cert"));
    assert!(!store.exists());
}

#[test]
fn a_renewed_certificate_is_taken_up_once_its_key_is_there_too() {
    let (old, new) = (Identity::new(), Identity::new());
    let served = Served::new(&old.options());
    let answers = |identity: &Identity| {
        let mut client = connect(&served, identity);
        client.write_all(b"QUIT\n").and_then(|()| io::read_to_string(client)).is_ok()
    };
    assert!(answers(&old) && !answers(&new));
    std::fs::copy(&new.certificate_file, &old.certificate_file).unwrap();
    assert!(answers(&old));
    std::fs::copy(&new.key_file, &old.key_file).unwrap();
    assert!(answers(&new) && !answers(&old));
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    let len = match body.len() {
        len @ ..128 => vec![len as u8],
        len @ ..256 => vec![0x81, len as u8],
        len => vec![0x82, (len >> 8) as u8, len as u8],
    };
    [vec![tag], len, body].concat()
}

/// A certificate with no version and no extensions, which rcgen and OpenSSL 3.2 do not make.
fn version_1_certificate(key: &rcgen::KeyPair) -> Vec<u8> {
    const SEQUENCE: u8 = 0x30;
    let ecdsa_with_sha256 = der(SEQUENCE, &[b"\x06\x08\x2a\x86\x48\xce\x3d\x04\x03\x02"]);
    let common_name = der(SEQUENCE, &[b"\x06\x03\x55\x04\x03", &der(0x0c, &[b"localhost"])]);
    let name = der(SEQUENCE, &[&der(0x31, &[&common_name])]);
    let dates = der(SEQUENCE, &[b"\x17\x0d200101000000Z", b"\x18\x0f99991231235959Z"]);
    let (serial, public) = (b"\x02\x01\x01", key.subject_public_key_info());
    let signed = der(SEQUENCE, &[serial, &ecdsa_with_sha256, &name, &dates, &name, &public]);
    let signature = der(0x03, &[b"\0", &key.sign(&signed).unwrap()]);
    der(SEQUENCE, &[&signed, &ecdsa_with_sha256, &signature])
}

fn openssl(arguments: &[&str], input: &[u8]) -> String {
    let mut command = Command::new("openssl");
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().expect("openssl is installed");
    child.stdin.take().unwrap().write_all(input).unwrap();
    String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn a_version_1_certificate_serves_with_its_own_key_only() {
    let (ours, other, key) =
        (Identity::new(), Identity::new(), rcgen::KeyPair::generate().unwrap());
    let certificate = &ours.certificate_file;
    let pem = openssl(&["x509", "-inform", "DER", "-text"], &version_1_certificate(&key));
    assert!(pem.contains("Version: 1 "), "{pem}");
    std::fs::write(certificate, pem).unwrap();
    std::fs::write(&ours.key_file, key.serialize_pem()).unwrap();

    let served = Served::new(&ours.options());
    let client = ["s_client", "-quiet", "-verify_return_error", "-CAfile", certificate];
    let client = [&client[..], &["-connect", &served.address]].concat();
    assert_eq!(openssl(&client, b"BF.ADD f a\nQUIT\n"), ":1\r\n+OK\r\n");

    let (dir, options) = (tempfile::tempdir().unwrap(), ["--tls-cert", certificate, "--tls-key"]);
    let said = refusal(serve(dir.path(), ANY_PORT).args(options).arg(&other.key_file));
    assert!(said.contains("is not the key of"), "{said}");
}
