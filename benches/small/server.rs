//! The command and its server, seen from outside.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

/// Small enough that neither side's socket fills while the other is still writing.
const PIPELINE: usize = 500;

/// An empty directory for the store `s.db`, on the disk that holds the build.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new() -> Self {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("small");
        let _ = std::fs::remove_dir_all(&path);
        std::fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("s.db")
    }

    fn shell(&self, script: &str) -> Command {
        let program = std::env::var("EVERBLOOM").unwrap_or(env!("CARGO_BIN_EXE_everbloom").into());
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).env("E", program).current_dir(&self.0);
        shell
    }

    /// What a script prints. `$E` is the command.
    pub fn run(&self, script: &str) -> String {
        let output = self.shell(script).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    /// The most that a verb holds, in MiB, where `feed` is its input.
    pub fn peak_mib(&self, feed: &str, verb: &str) -> f64 {
        let script = format!("{feed} | /usr/bin/time -o peak -f %M $E {verb} >/dev/null; cat peak");
        self.run(&script).parse::<f64>().unwrap() / 1024.0
    }

    pub fn disk_kib(&self) -> f64 {
        self.run("du -sk s.db | cut -f1").parse().unwrap()
    }

    pub fn serve(&self, options: &str) -> Server {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let script = format!("exec $E serve s.db -q --listen {address} {options} 2>log");
        let (mut process, started) = (self.shell(&script).spawn().unwrap(), Instant::now());
        let stream = loop {
            match TcpStream::connect(address) {
                Ok(stream) => break stream,
                Err(_) if started.elapsed().as_secs() < 60 => pause(0.01),
                Err(error) => panic!("{error}, {:?}", process.kill().and_then(|()| process.wait())),
            }
        };
        stream.set_nodelay(true).unwrap();
        let mut server = Server { process, stream: BufReader::new(stream) };
        while server.try_call(&words("DBSIZE")).is_err() {
            pause(0.01);
        }
        server
    }
}

pub fn pause(seconds: f64) {
    std::thread::sleep(Duration::from_secs_f64(seconds));
}

/// A number from one of the files that Linux has on a process.
pub fn figure(process: u32, file: &str, name: &str) -> f64 {
    let text = std::fs::read_to_string(format!("/proc/{process}/{file}")).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line[1..].split_whitespace().next().unwrap().parse().unwrap()
}

pub type Request = Vec<Vec<u8>>;

pub fn words(line: &str) -> Request {
    line.split(' ').map(Vec::from).collect()
}

pub struct Server {
    process: Child,
    stream: BufReader<TcpStream>,
}

impl Server {
    fn send(&mut self, requests: &[Request]) {
        let mut bytes = Vec::new();
        for request in requests {
            bytes.extend(format!("*{}\r\n", request.len()).bytes());
            for word in request {
                bytes.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
            }
        }
        self.stream.get_mut().write_all(&bytes).unwrap();
    }

    /// Of an array, it gives the first item.
    fn receive(&mut self) -> Result<Vec<u8>, String> {
        let mut line = String::new();
        self.stream.read_line(&mut line).unwrap();
        match line.trim_end().split_at(1) {
            ("-", error) => Err(error.into()),
            ("$", len) => {
                let mut bytes = vec![0; len.parse::<usize>().unwrap() + 2];
                self.stream.read_exact(&mut bytes).unwrap();
                Ok(bytes[..bytes.len() - 2].into())
            }
            ("*", len) => {
                let items = (0..len.parse().unwrap()).map(|_: u32| self.receive());
                Ok(items.collect::<Result<Vec<_>, _>>()?.into_iter().next().unwrap_or_default())
            }
            (_, value) => Ok(value.into()),
        }
    }

    fn try_call(&mut self, request: &Request) -> Result<Vec<u8>, String> {
        self.send(std::slice::from_ref(request));
        self.receive()
    }

    pub fn call(&mut self, request: &Request) -> Vec<u8> {
        self.try_call(request).unwrap()
    }

    pub fn pipeline(&mut self, requests: impl Iterator<Item = Request>) {
        for requests in requests.collect::<Vec<_>>().chunks(PIPELINE) {
            self.send(requests);
            for _ in requests {
                self.receive().unwrap();
            }
        }
    }

    /// Goes through all the names.
    pub fn scan(&mut self, pattern: &str) {
        let mut cursor = String::from("0");
        while {
            let next = self.call(&words(&format!("SCAN {cursor} MATCH {pattern}")));
            cursor = String::from_utf8(next).unwrap();
            cursor != "0"
        } {}
    }

    pub fn figure(&self, file: &str, name: &str) -> f64 {
        figure(self.process.id(), file, name)
    }

    pub fn peak_mib(&self) -> f64 {
        self.figure("status", "VmHWM") / 1024.0
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = Command::new("sh").args(["-c", &format!("kill {}", self.process.id())]).status();
        let _ = self.process.wait();
    }
}
