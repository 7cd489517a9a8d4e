//! From a connection's bytes to requests.
//!
//! The parser resumes where it stopped, so a request costs the same however it is cut into
//! packets, and it judges each declared length before the bytes behind it arrive.
//! The fuzz target compiles this module by itself: it must need only `std`.

mod inline;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::{fmt, mem};

/// The longest inline command, which is one line of text.
const INLINE_BYTES_MAX: usize = 64 << 10;
/// An empty argument, `$0\r\n\r\n`.
const ARGUMENT_BYTES_MIN: usize = 6;
/// Enough for any length that could be within a limit, and too few to overflow.
const DIGITS_MAX: usize = 18;
/// A read is offered at least this much room.
const READ_BYTES_MIN: usize = 4 << 10;
/// The buffer is larger than this only while one request needs it.
const KEPT_BYTES_MAX: usize = 64 << 10;

/// A command's name and its arguments. It always has the name.
#[derive(Debug)]
pub struct Request {
    bytes: Vec<u8>,
    spans: Vec<Range<usize>>,
}

impl Request {
    /// How many words it has, the command's name included.
    pub fn word_count(&self) -> usize {
        self.spans.len()
    }

    /// The word at `index`, or nothing past the end. The command's name is word 0.
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        self.spans.get(index).map(|span| &self.bytes[span.clone()])
    }

    /// A word that the command's arity guarantees.
    pub fn word(&self, index: usize) -> &[u8] {
        self.get(index).unwrap_or_default()
    }

    /// The words from `index` on.
    pub fn words_from(&self, index: usize) -> impl ExactSizeIterator<Item = &[u8]> {
        self.spans.iter().skip(index).map(|span| &self.bytes[span.clone()])
    }

    /// The memory it takes.
    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + size_of_val(self.spans.as_slice())
    }
}

/// Input after which the start of the next request cannot be found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProtocolError {
    TooLarge { bytes_max: usize },
    Malformed(&'static str),
}

impl fmt::Display for ProtocolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge { bytes_max } => {
                write!(f, "request is over the limit of {bytes_max} bytes")
            }
            Self::Malformed(problem) => f.write_str(problem),
        }
    }
}

/// Holds what a client has sent until it makes whole requests.
#[derive(Debug, Default)]
pub struct Parser {
    buffer: Vec<u8>,
    /// Where the current request starts in the buffer. Other offsets count from there.
    start: usize,
    /// How much of the current request is understood.
    parsed: usize,
    /// The words that its header announced.
    announced: usize,
    spans: Vec<Range<usize>>,
}

impl Parser {
    /// The buffer to append input to, with room to spare.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        // What one read brings shares a sync, so a pipeline that fills the buffer earns a larger one.
        let filled = self.buffer.len() == self.buffer.capacity();
        let wanted = if filled { KEPT_BYTES_MAX.min(2 * self.buffer.len()) } else { 0 };
        self.buffer.drain(..mem::take(&mut self.start));
        if self.buffer.len() + READ_BYTES_MIN <= KEPT_BYTES_MAX {
            self.buffer.shrink_to(KEPT_BYTES_MAX);
        }
        self.buffer.reserve(wanted.saturating_sub(self.buffer.len()).max(READ_BYTES_MIN));
        &mut self.buffer
    }

    /// The memory taken by input that has not been returned yet; zero between requests.
    pub fn pending_bytes(&self) -> usize {
        self.buffer.len() - self.start + size_of_val(self.spans.as_slice())
    }

    /// The next request of at most `bytes_max`, or `None` until more input comes.
    pub fn next(&mut self, bytes_max: usize) -> Result<Option<Request>, ProtocolError> {
        loop {
            let request = match self.buffer.get(self.start) {
                None => return Ok(None),
                Some(b'*') => self.array(bytes_max)?,
                Some(_) => self.line(bytes_max.min(INLINE_BYTES_MAX))?,
            };
            let Some(request) = request else { return Ok(None) };
            self.start += mem::take(&mut self.parsed);
            // Redis passes over empty lines and arrays, and `redis-cli --pipe` relies on it.
            if request.word_count() > 0 {
                return Ok(Some(request));
            }
        }
    }

    fn array(&mut self, bytes_max: usize) -> Result<Option<Request>, ProtocolError> {
        let input = &self.buffer[self.start..];
        if self.parsed == 0 {
            let Some((count, end)) = length(input, 1, "invalid multibulk length")? else {
                return Ok(None);
            };
            if count.saturating_mul(ARGUMENT_BYTES_MIN).saturating_add(end) > bytes_max {
                return Err(ProtocolError::TooLarge { bytes_max });
            }
            (self.announced, self.parsed) = (count, end);
            self.spans.reserve(count.min(input.len() / ARGUMENT_BYTES_MIN));
        }
        while self.spans.len() < self.announced {
            let Some(span) = bulk(input, self.parsed, bytes_max)? else { return Ok(None) };
            self.parsed = span.end + 2;
            self.spans.push(span);
        }
        let bytes = if self.start == 0 && self.parsed > KEPT_BYTES_MAX {
            // A large request takes the buffer along, so as not to be in memory twice.
            let rest = self.buffer.split_off(mem::take(&mut self.parsed));
            mem::replace(&mut self.buffer, rest)
        } else {
            input[..self.parsed].to_vec()
        };
        Ok(Some(Request { bytes, spans: mem::take(&mut self.spans) }))
    }

    fn line(&mut self, bytes_max: usize) -> Result<Option<Request>, ProtocolError> {
        let input = &self.buffer[self.start..];
        let input = &input[..input.len().min(bytes_max)];
        match input.iter().skip(self.parsed).position(|&byte| byte == b'\n') {
            Some(distance) => {
                self.parsed += distance + 1;
                inline::split(&input[..self.parsed]).map(Some)
            }
            None if input.len() == bytes_max => Err(ProtocolError::TooLarge { bytes_max }),
            None => {
                self.parsed = input.len();
                Ok(None)
            }
        }
    }
}

/// Where the bytes of the bulk string at `at` lie, once all of it is there.
#[inline]
fn bulk(input: &[u8], at: usize, bytes_max: usize) -> Result<Option<Range<usize>>, ProtocolError> {
    match input.get(at) {
        None => return Ok(None),
        Some(b'$') => {}
        Some(_) => return Err(ProtocolError::Malformed("expected '$' before an argument")),
    }
    let Some((len, start)) = length(input, at + 1, "invalid bulk length")? else {
        return Ok(None);
    };
    if len.saturating_add(start + 2) > bytes_max {
        return Err(ProtocolError::TooLarge { bytes_max });
    }
    let end = start + len;
    match input.get(end..end + 2) {
        None => Ok(None),
        Some(b"\r\n") => Ok(Some(start..end)),
        Some(_) => Err(ProtocolError::Malformed("an argument is longer than its stated length")),
    }
}

/// The decimal number at `at`, and the offset past the CRLF that ends it.
#[inline]
fn length(
    input: &[u8],
    at: usize,
    problem: &'static str,
) -> Result<Option<(usize, usize)>, ProtocolError> {
    let mut value = 0u64;
    let mut end = at;
    while end - at < DIGITS_MAX
        && let Some(digit @ b'0'..=b'9') = input.get(end)
    {
        value = value * 10 + u64::from(digit - b'0');
        end += 1;
    }
    match input[end..] {
        [] | [b'\r'] => Ok(None),
        [b'\r', b'\n', ..] if end > at => {
            Ok(Some((usize::try_from(value).unwrap_or(usize::MAX), end + 2)))
        }
        _ => Err(ProtocolError::Malformed(problem)),
    }
}
