//! `everbloom serve` beside the verbs under test, with one client.

#![cfg(feature = "server")]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

pub struct Service {
    process: Child,
    client: BufReader<TcpStream>,
}

impl Service {
    /// The command's standard error is piped.
    pub fn start(mut command: Command) -> Self {
        let mut process = command.args(["--listen", "127.0.0.1:0"]).spawn().unwrap();
        let (mut stderr, mut said) =
            (BufReader::new(process.stderr.take().unwrap()), String::new());
        while !said.lines().any(|line| line.starts_with("Serving ")) {
            assert!(stderr.read_line(&mut said).unwrap() > 0, "{said}");
        }
        std::thread::spawn(move || io::copy(&mut stderr, &mut io::sink()));
        let client = TcpStream::connect(said.trim_end().rsplit_once(" on ").unwrap().1).unwrap();
        client.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self { process, client: BufReader::new(client) }
    }

    /// Sends the words of `command`, and gives the first line of the reply.
    pub fn call(&mut self, command: &str) -> String {
        let mut request = format!("*{}\r\n", command.split(' ').count());
        for word in command.split(' ') {
            request += &format!("${}\r\n{word}\r\n", word.len());
        }
        self.client.get_mut().write_all(request.as_bytes()).unwrap();
        let first = self.line();
        for _ in 0..first.strip_prefix('*').map_or(0, |items| items.parse().unwrap()) {
            self.line();
        }
        first
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.client.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    pub fn info(&mut self) -> String {
        let mut text = vec![0; self.call("INFO")[1..].parse::<usize>().unwrap() + 2];
        self.client.read_exact(&mut text).unwrap();
        String::from_utf8(text).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// Gives its exit status.
    pub fn stop(&mut self, signal: Signal) -> Option<i32> {
        self.signal(signal);
        self.process.wait().unwrap().code()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
