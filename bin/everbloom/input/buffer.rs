//! A buffered reader that can read more while it still holds some, which `BufReader` cannot.

use std::io::{self, BufRead, Read};

const READ_BYTES: usize = 64 << 10;

pub struct Buffer<R> {
    stream: R,
    buffer: Vec<u8>,
    /// `buffer[start..end]` is read and not yet consumed.
    start: usize,
    end: usize,
    /// A terminal would wait again after its end, so the end is read only once.
    is_ended: bool,
}

impl<R: Read> Buffer<R> {
    pub fn new(stream: R) -> Self {
        Self { stream, buffer: Vec::new(), start: 0, end: 0, is_ended: false }
    }

    pub fn held(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Adds one read to what is held, and gives its length. That is 0 at the end of the stream.
    pub fn read_more(&mut self) -> io::Result<usize> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        let room = self.end..self.end + READ_BYTES;
        self.buffer.resize(self.buffer.len().max(room.end), 0);
        let read = if self.is_ended { 0 } else { self.stream.read(&mut self.buffer[room])? };
        self.is_ended = read == 0;
        self.end += read;
        Ok(read)
    }
}

impl<R: Read> BufRead for Buffer<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.start == self.end {
            self.read_more()?;
        }
        Ok(self.held())
    }

    fn consume(&mut self, amount: usize) {
        self.start += amount;
    }
}

impl<R: Read> Read for Buffer<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.start == self.end && !self.is_ended {
            return self.stream.read(buffer);
        }
        let read = self.held().read(buffer)?;
        self.consume(read);
        Ok(read)
    }
}
