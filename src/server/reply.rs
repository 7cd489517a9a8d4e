//! Replies, and their encoding in RESP2 and RESP3.

use std::fmt::Display;

use crate::Error;

/// The protocol version that a connection speaks. `HELLO` changes it.
#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Resp2 = 2,
    Resp3 = 3,
}

/// An error reply: a code such as `ERR`, then the cause.
pub struct Refusal(String);

impl Refusal {
    pub fn new(cause: impl Display) -> Self {
        Self::coded("ERR", cause)
    }

    /// A line break in the cause, which may quote the client, would forge a second reply.
    pub fn coded(code: &str, cause: impl Display) -> Self {
        Self(format!("{code} {cause}").replace(char::is_control, " "))
    }

    pub fn syntax() -> Self {
        Self::new("syntax error")
    }

    pub fn arity(command: &str) -> Self {
        Self::new(format_args!("wrong number of arguments for '{command}' command"))
    }

    /// For a word that is no `kind` that the server knows, such as "command".
    pub fn unknown(kind: &str, word: &[u8]) -> Self {
        let shown = String::from_utf8_lossy(&word[..word.len().min(128)]);
        Self::new(format_args!("unknown {kind} '{shown}'"))
    }
}

/// Clients match on the codes.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::ReadOnly => Self::coded("READONLY", error),
            Error::OutOfMemory(_) => Self::coded("OOM", error),
            other => Self::new(other),
        }
    }
}

pub enum Reply {
    Status(&'static str),
    Error(Refusal),
    Integer(i64),
    Bool(bool),
    Bulk(Vec<u8>),
    /// Lines for people to read.
    Text(String),
    Null,
    /// An answer for each key. If the filter filled up, an error stands for the remaining keys.
    Answers {
        answers: Vec<bool>,
        full: bool,
    },
    Array(Vec<Reply>),
    /// RESP2 has it as an array.
    Set(Vec<Reply>),
    Map(Vec<(Reply, Reply)>),
    /// A map of one, whose label RESP2 leaves out.
    Field(&'static str, Box<Reply>),
}

impl Reply {
    pub const OK: Self = Self::Status("OK");

    pub fn bulk(bytes: impl Into<Vec<u8>>) -> Self {
        Self::Bulk(bytes.into())
    }

    pub fn count(count: impl TryInto<i64>) -> Self {
        Self::Integer(count.try_into().unwrap_or(i64::MAX))
    }

    pub fn labelled(fields: impl IntoIterator<Item = (&'static str, Self)>) -> Self {
        Self::Map(fields.into_iter().map(|(label, value)| (Self::bulk(label), value)).collect())
    }

    pub fn full() -> Self {
        Self::Error(Refusal::new("non scaling filter is full"))
    }

    pub fn encode(&self, protocol: Protocol, out: &mut Vec<u8>) {
        match (self, protocol) {
            (Self::Status(text), _) => line(out, b'+', text),
            (Self::Error(Refusal(text)), _) => line(out, b'-', text),
            (Self::Integer(value), _) => number(out, b':', *value),
            (Self::Bool(value), _) => booleans(out, &[*value], protocol),
            (Self::Bulk(bytes), _) => string(out, b'$', bytes),
            (Self::Text(text), Protocol::Resp2) => string(out, b'$', text.as_bytes()),
            (Self::Text(text), Protocol::Resp3) => {
                string(out, b'=', format!("txt:{text}").as_bytes())
            }
            (Self::Null, Protocol::Resp2) => line(out, b'$', "-1"),
            (Self::Null, Protocol::Resp3) => line(out, b'_', ""),
            (Self::Answers { answers, full }, _) => {
                array_header(out, answers.len() + usize::from(*full));
                booleans(out, answers, protocol);
                if *full {
                    Self::full().encode(protocol, out);
                }
            }
            (Self::Array(items) | Self::Set(items), _) => {
                let is_set = matches!(self, Self::Set(_)) && protocol == Protocol::Resp3;
                number(out, if is_set { b'~' } else { b'*' }, items.len());
                for item in items {
                    item.encode(protocol, out);
                }
            }
            (Self::Field(_, value), Protocol::Resp2) => {
                array_header(out, 1);
                value.encode(protocol, out);
            }
            (Self::Field(label, value), Protocol::Resp3) => {
                number(out, b'%', 1);
                line(out, b'+', label);
                value.encode(protocol, out);
            }
            (Self::Map(pairs), _) => {
                match protocol {
                    Protocol::Resp2 => array_header(out, 2 * pairs.len()),
                    Protocol::Resp3 => number(out, b'%', pairs.len()),
                }
                for (key, value) in pairs {
                    key.encode(protocol, out);
                    value.encode(protocol, out);
                }
            }
        }
    }
}

pub fn array_header(out: &mut Vec<u8>, len: usize) {
    number(out, b'*', len);
}

fn line(out: &mut Vec<u8>, kind: u8, text: &str) {
    out.push(kind);
    out.extend_from_slice(text.as_bytes());
    out.extend_from_slice(b"\r\n");
}

fn number(out: &mut Vec<u8>, kind: u8, value: impl itoa::Integer) {
    line(out, kind, itoa::Buffer::new().format(value));
}

fn string(out: &mut Vec<u8>, kind: u8, bytes: &[u8]) {
    number(out, kind, bytes.len());
    out.extend_from_slice(bytes);
    out.extend_from_slice(b"\r\n");
}

fn booleans(out: &mut Vec<u8>, values: &[bool], protocol: Protocol) {
    let encoded = match protocol {
        Protocol::Resp2 => [*b":0\r\n", *b":1\r\n"],
        Protocol::Resp3 => [*b"#f\r\n", *b"#t\r\n"],
    };
    out.extend(values.iter().flat_map(|&value| encoded[usize::from(value)]));
}
