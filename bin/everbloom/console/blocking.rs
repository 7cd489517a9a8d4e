//! Streams that wait until they are ready, and no longer than until a signal.
//!
//! Another program may have left one non-blocking, as Node.js does with its pipes. The flag stays as
//! it is, since other processes share it.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use super::signals;

/// How often a wait looks for a signal. Output gets longer, so that a slow reader has whole lines.
const INPUT_LOOK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
const OUTPUT_LOOK: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

pub struct Blocking<S>(pub S);

/// Not `Stdin`, whose buffer would hide bytes from a wait.
pub fn stdin() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

/// Not `Stdout`, which looks for line ends in all that it writes and cannot sync.
pub fn stdout() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

impl<S: AsFd> Blocking<S> {
    fn when_ready<T>(
        &mut self,
        event: PollFlags,
        look: &Timespec,
        mut attempt: impl FnMut(&mut S) -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            while retry_on_intr(|| poll(&mut [PollFd::new(&self.0, event)], Some(look)))? == 0 {
                signals::check()?;
            }
            match attempt(&mut self.0) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                done => return done,
            }
        }
    }
}

impl<S: AsFd + Read> Read for Blocking<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.when_ready(PollFlags::IN, &INPUT_LOOK, |stream| stream.read(buffer))?;
        // Ctrl-C also ends the program that feeds a pipe, and that end is not the input's.
        signals::check().map(|()| read)
    }
}

impl<S: AsFd + Write> Write for Blocking<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A pipe that is ready takes this much without a wait, which no later signal would end.
        let bytes = if signals::check().is_ok() { bytes } else { &bytes[..bytes.len().min(512)] };
        self.when_ready(PollFlags::OUT, &OUTPUT_LOOK, |stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        match self.0.flush() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.when_ready(PollFlags::OUT, &OUTPUT_LOOK, S::flush)
            }
            done => done,
        }
    }
}
