//! Running the real binary in a scratch directory.

pub mod damage;
pub mod service;

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_everbloom");

/// The working directory of the commands in one test.
pub struct Scratch(tempfile::TempDir);

/// A command that has ended.
pub struct Run {
    line: String,
    output: Output,
}

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A filter that keeps digests and has grown, as a program that never settles it leaves it.
    pub fn chain(&self, store: &str, name: &str) {
        let store = everbloom::Store::options().auto_compact(false).open(self.path(store)).unwrap();
        let config = everbloom::FilterConfig::default().capacity(100).growth(2).keep_digests(true);
        store.filter(name, config).unwrap().insert_many(keys(0..30_000).lines()).unwrap();
        store.close().unwrap();
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// `everbloom` with these arguments, split at spaces, and its three streams piped.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str) -> Run {
        self.pipe(line, "")
    }

    pub fn pipe(&self, line: &str, input: impl AsRef<[u8]>) -> Run {
        Run::of(&mut self.command(line), input.as_ref())
    }

    /// Runs a command whose reader has already gone.
    pub fn to_closed_pipe(&self, line: &str, input: &str) -> Run {
        let (_, mut writer) = std::io::pipe().unwrap();
        // Another test's child may hold the reading end from its fork until its exec.
        while writer.write(b"x").is_ok() {}
        Run::of(self.command(line).stdout(writer), input.as_bytes())
    }

    /// What `inspect --json` says of the first filter, given `STORE [FILTER]`.
    pub fn filter(&self, arguments: &str) -> Value {
        self.run(&format!("inspect {arguments} --json")).ok().json()["filters"][0].take()
    }

    /// Runs a script in which `everbloom` is the binary under test.
    pub fn shell(&self, script: &str) -> Run {
        let binaries = Path::new(BINARY).parent().unwrap().display();
        let mut command = Command::new("bash");
        command.args(["-euc", script]).current_dir(self.0.path());
        command.env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap()));
        Run::of(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()), b"")
    }

    /// Every file under a directory, to show that a command changed nothing.
    pub fn files(&self, directory: &str) -> BTreeMap<String, Vec<u8>> {
        let mut files = BTreeMap::new();
        for entry in fs::read_dir(self.path(directory)).unwrap() {
            let name = format!("{directory}/{}", entry.unwrap().file_name().display());
            if self.path(&name).is_dir() {
                files.extend(self.files(&name));
            } else {
                files.insert(name.clone(), fs::read(self.path(&name)).unwrap());
            }
        }
        files
    }
}

impl Run {
    pub fn of(command: &mut Command, input: &[u8]) -> Self {
        let mut child = command.spawn().unwrap();
        let stdin = child.stdin.take();
        let output = std::thread::scope(|scope| {
            // A command that refuses its input may end before it has read it all.
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
            child.wait_with_output().unwrap()
        });
        Self { line: format!("{:?}", command.get_args().collect::<Vec<_>>()), output }
    }

    #[track_caller]
    pub fn status(self, expected: i32) -> Self {
        assert_eq!(self.output.status.code(), Some(expected), "{}: {}", self.line, self.stderr());
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.status(0)
    }

    /// Exit status 2, with a message that holds `cause`.
    #[track_caller]
    pub fn fails(self, cause: &str) -> Self {
        self.status(2).says(cause)
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr().contains(words), "{}: no {words:?} in {}", self.line, self.stderr());
        self
    }

    /// All of stdout is `expected`.
    #[track_caller]
    pub fn prints(self, expected: impl AsRef<[u8]>) -> Self {
        let shown = |bytes: &[u8]| bytes.escape_ascii().to_string();
        assert_eq!(shown(&self.output.stdout), shown(expected.as_ref()), "{}", self.line);
        self
    }

    /// Some of stdout is `words`.
    #[track_caller]
    pub fn shows(self, words: &str) -> Self {
        assert!(self.stdout().contains(words), "{}: no {words:?} in {}", self.line, self.stdout());
        self
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.output.stdout).into()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.output.stderr).into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.output.stdout).unwrap()
    }
}

/// One line for each number: `key-0`, `key-1`, ...
pub fn keys(numbers: std::ops::Range<u64>) -> String {
    numbers.map(|n| format!("key-{n}\n")).collect()
}

/// The next line from a running command. Fails, rather than hangs, if none comes.
pub fn next_line(stream: &mut impl AsFd) -> String {
    let stream = fs::File::from(stream.as_fd().try_clone_to_owned().unwrap());
    let (sender, line) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(BufReader::with_capacity(1, stream).lines().next()));
    line.recv_timeout(Duration::from_secs(60)).unwrap().unwrap().unwrap()
}

/// Pins a JSON object's fields, which scripts depend on. `expected` is split at spaces.
#[track_caller]
pub fn assert_fields(object: &Value, expected: &str) {
    let mut found: Vec<&str> = object.as_object().unwrap().keys().map(String::as_str).collect();
    let mut expected: Vec<&str> = expected.split_whitespace().collect();
    found.sort_unstable();
    expected.sort_unstable();
    assert_eq!(found, expected);
}
