//! Finding the values at dotted paths, while building nothing else.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// A value that lies on a path.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    value: &'a str,
    /// How much of the path its name is.
    length: usize,
}

/// The value at the end of a path, as it is written.
pub fn follow<'a>(
    mut path: &str,
    mut step: Option<Step<'a>>,
) -> serde_json::Result<Option<&'a str>> {
    while let Some(Step { value, length }) = step {
        let Some(rest) = path[length..].strip_prefix('.') else {
            return Ok(Some(value));
        };
        path = rest;
        first_steps(value.as_bytes(), &[path], std::slice::from_mut(&mut step))?;
    }
    Ok(None)
}

/// One pass over a JSON value, for the member or element that each path leads into.
pub fn first_steps<'a>(
    json: &'a [u8],
    paths: &[impl AsRef<str>],
    steps: &mut [Option<Step<'a>>],
) -> serde_json::Result<()> {
    steps.fill(None);
    let mut parser = serde_json::Deserializer::from_slice(json);
    if let [b'{' | b'[', ..] = json.trim_ascii_start() {
        parser.deserialize_any(Search { paths, steps })?;
    } else {
        IgnoredAny::deserialize(&mut parser)?;
    }
    parser.end()
}

struct Search<'s, 'a, P> {
    paths: &'s [P],
    steps: &'s mut [Option<Step<'a>>],
}

/// A name may hold dots itself, as in `{"source.ip": ...}`.
fn leads_into(path: &str, name: &[u8]) -> bool {
    matches!(path.as_bytes().strip_prefix(name), Some([] | [b'.', ..]))
}

impl<'a, P: AsRef<str>> Search<'_, 'a, P> {
    fn wants(&self, name: &[u8]) -> bool {
        self.paths.iter().any(|path| leads_into(path.as_ref(), name))
    }

    /// The longest name wins, so the order of members does not matter. Of two alike, the last does.
    fn note(&mut self, name: &[u8], value: &'a RawValue) {
        for (path, step) in self.paths.iter().zip(self.steps.iter_mut()) {
            if leads_into(path.as_ref(), name) && step.is_none_or(|s| s.length <= name.len()) {
                *step = Some(Step { value: value.get(), length: name.len() });
            }
        }
    }
}

impl<'a, P: AsRef<str>> Visitor<'a> for Search<'_, 'a, P> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut members: M) -> Result<(), M::Error> {
        while let Some(Text(name)) = members.next_key()? {
            if self.wants(&name) {
                self.note(&name, members.next_value()?);
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'a>>(mut self, mut elements: S) -> Result<(), S::Error> {
        let mut index = 0_usize;
        while let Some(value) = elements.next_element()? {
            self.note(index.to_string().as_bytes(), value);
            index += 1;
        }
        Ok(())
    }
}

pub fn unescaped(string: &str) -> serde_json::Result<Cow<'_, [u8]>> {
    serde_json::from_str(string).map(|Text(bytes)| bytes)
}

/// A string, unescaped. As bytes, since half of a surrogate pair is legal JSON and no `str`.
struct Text<'a>(Cow<'a, [u8]>);

impl<'a> Deserialize<'a> for Text<'a> {
    fn deserialize<D: Deserializer<'a>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_bytes(TextVisitor)
    }
}

struct TextVisitor;

impl<'a> Visitor<'a> for TextVisitor {
    type Value = Text<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'a [u8]) -> Result<Text<'a>, E> {
        Ok(Text(Cow::Borrowed(bytes)))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Text<'a>, E> {
        Ok(Text(Cow::Owned(bytes.into())))
    }
}
