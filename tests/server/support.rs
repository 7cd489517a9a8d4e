//! A server process on a port of its own, and a client that shows exactly what it sends.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// Only a hung server takes this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const ANY_PORT: &str = "127.0.0.1:0";

pub fn serve(store: &Path, address: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_everbloom"));
    command.arg("serve").arg(store).args(["--listen", address]).env_remove("EVERBLOOM_PASSWORD");
    command
}

/// What a server that must not start says.
pub fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < 2 * PATIENCE, "never came about: {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// For a program that cannot be told to take any port and report it.
pub fn free_port() -> u16 {
    TcpListener::bind(ANY_PORT).unwrap().local_addr().unwrap().port()
}

/// A child process that does not outlive its test.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Served {
    pub address: String,
    process: Process,
    stderr: Option<JoinHandle<io::Result<String>>>,
    _dir: Option<TempDir>,
}

impl Served {
    /// Serves a new store.
    pub fn new(options: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        let served = Self::start(serve(dir.path(), ANY_PORT).args(options));
        Self { _dir: Some(dir), ..served }
    }

    pub fn start(command: &mut Command) -> Self {
        let mut process = Process(command.stderr(Stdio::piped()).spawn().unwrap());
        let mut stderr = BufReader::new(process.0.stderr.take().unwrap());
        let mut line = String::new();
        // Events may come first.
        while !line.lines().any(|line| line.starts_with("Serving ")) {
            assert!(stderr.read_line(&mut line).unwrap() > 0, "{line}");
        }
        let address = line.trim_end().rsplit_once(" on ").unwrap().1.to_owned();
        let stderr = Some(thread::spawn(move || io::read_to_string(stderr)));
        Self { address, process, stderr, _dir: None }
    }

    /// What a server that has ended said after it had started.
    pub fn said(&mut self) -> String {
        self.stderr.take().unwrap().join().unwrap().unwrap()
    }

    pub fn port(&self) -> &str {
        self.address.rsplit_once(':').unwrap().1
    }

    pub fn client(&self) -> Client {
        Client::connect(&self.address).unwrap()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.process.0)
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        kill_process(self.pid(), signal).unwrap();
        self.process.0.wait().unwrap()
    }
}

/// A place for a server's metrics.
pub struct Metrics {
    pub address: String,
}

impl Metrics {
    pub fn new() -> Self {
        Self { address: format!("127.0.0.1:{}", free_port()) }
    }

    pub fn page(&self) -> String {
        let mut scraper = Client::connect_soon(&self.address);
        scraper.send("GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        scraper.rest()
    }

    /// The first sample of a metric, whatever its labels.
    pub fn value(&self, name: &str) -> Option<f64> {
        let page = self.page();
        let line = page.lines().find(|line| line.split(['{', ' ']).next() == Some(name))?;
        line.rsplit_once(' ')?.1.parse().ok()
    }
}

/// A new key, and a certificate for 127.0.0.1 that it has signed.
pub struct Identity {
    pub certificate: rustls::pki_types::CertificateDer<'static>,
    pub certificate_file: String,
    pub key_file: String,
    _dir: TempDir,
}

impl Identity {
    pub fn new() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let dir = TempDir::new().unwrap();
        let save = |name: &str, text: String| {
            let path = format!("{}/{name}", dir.path().display());
            std::fs::write(&path, text).map(|()| path).unwrap()
        };
        Self {
            certificate: made.cert.der().clone(),
            certificate_file: save("cert.pem", made.cert.pem()),
            key_file: save("key.pem", made.signing_key.serialize_pem()),
            _dir: dir,
        }
    }

    pub fn options(&self) -> [&str; 4] {
        ["--tls-cert", &self.certificate_file, "--tls-key", &self.key_file]
    }
}

/// A command as clients encode it.
pub fn encode(words: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let words: Vec<_> = words.into_iter().collect();
    let mut out = format!("*{}\r\n", words.len()).into_bytes();
    for word in words.iter().map(AsRef::as_ref) {
        out.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
    }
    out
}

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(address: &str) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(stream)))
    }

    /// For a program that has only just been started.
    pub fn connect_soon(address: &str) -> Self {
        for _ in 0..3000 {
            if let Ok(client) = Self::connect(address) {
                return client;
            }
            thread::sleep(Duration::from_millis(20));
        }
        panic!("nothing listens on {address}");
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())
    }

    /// Sends the words of `command`, and returns the reply.
    pub fn call(&mut self, command: &str) -> String {
        self.try_call(command).unwrap()
    }

    pub fn try_call(&mut self, command: &str) -> io::Result<String> {
        self.send(encode(command.split(' ')))?;
        self.reply()
    }

    /// The next reply on one line: `+OK`, `:1`, `#t`, `"bulk"`, `[:1, :0]`, `{+key, :1}`.
    pub fn reply(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        let line = line.strip_suffix("\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut items = |count| (0..count).map(|_| self.reply()).collect::<io::Result<Vec<_>>>();
        Ok(match (&line[..1], line[1..].parse::<usize>()) {
            ("*", Ok(count)) => format!("[{}]", items(count)?.join(", ")),
            ("~", Ok(count)) => format!("~[{}]", items(count)?.join(", ")),
            ("%", Ok(count)) => format!("{{{}}}", items(2 * count)?.join(", ")),
            ("$" | "=", Ok(len)) => {
                let mut bytes = vec![0; len + 2];
                self.0.read_exact(&mut bytes)?;
                format!("\"{}\"", bytes[..len].escape_ascii())
            }
            _ => line.to_owned(),
        })
    }

    /// All that the server sends until it closes the connection.
    pub fn rest(mut self) -> String {
        io::read_to_string(&mut self.0).unwrap()
    }
}
