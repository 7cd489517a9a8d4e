//! Keys out of JSON lines. A whole record is checked, but only the wanted values are kept.

mod search;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use super::collector::{Collector, Written};
use super::syntax::unmarked;
use crate::console::text;
use search::{Found, search, unescaped};

const NESTING_MAX: usize = 1000;

/// Reads the lines of one buffer. Its lists serve each record in turn.
pub struct Json<'l> {
    paths: &'l [String],
    found: Vec<Option<Found>>,
    fields: Vec<Cow<'l, [u8]>>,
}

impl<'l> Json<'l> {
    pub fn new(paths: &'l [String]) -> Self {
        Self { paths, found: vec![None; paths.len()], fields: Vec::new() }
    }

    /// Takes the record on a line that is not blank.
    pub fn take(&mut self, line: Written<'l>, out: &mut Collector) -> Result<(), String> {
        if is_too_deep(line.text) {
            return Err("the JSON is nested more than 1,000 levels deep".into());
        }
        if search(line.text, self.paths, &mut self.found).is_ok() {
            return self.take_record(line, out);
        }
        let (json, mut start) = (with_finite_numbers(line.text), 0);
        while start < json.len() {
            // Where a file with no last line break was joined to the next, records share a line.
            let (length, gap) = first_of_several(&json[start..]).unwrap_or((json.len() - start, 0));
            let record = Written { text: &line.text[start..start + length], ..line };
            match search(&json[start..start + length], self.paths, &mut self.found) {
                Ok(()) => self.take_record(record, out)?,
                // The record is sound but for its encoding, so it must not be passed over.
                Err(error) if error.to_string().contains("unicode") => {
                    return Err("the key is not UTF-8 text; save the file as UTF-8".into());
                }
                Err(error) => out.lacking(record, || explained(&error, line.text, start))?,
            }
            start += length + gap;
        }
        Ok(())
    }

    fn take_record(&mut self, record: Written<'l>, out: &mut Collector) -> Result<(), String> {
        self.fields.clear();
        for (path, found) in self.paths.iter().zip(&self.found) {
            let Some(Found { place, .. }) = found else {
                return out
                    .lacking(record, || format!("no {path:?} in {}", described(record.text)));
            };
            self.fields.push(match &record.text[place.clone()] {
                b"null" => return out.lacking(record, || format!("{path:?} is null")),
                b"NaN" => return out.lacking(record, || format!("{path:?} is NaN")),
                value @ [b'{' | b'[', ..] => {
                    let found = described(value);
                    return Err(format!("{path:?} is {found}; give the path of one value in it"));
                }
                [b'"', plain @ .., b'"'] if memchr::memchr(b'\\', plain).is_none() => plain.into(),
                value @ [b'"', ..] => unescaped(value)
                    .map_err(|error| format!("the JSON at {path:?} cannot be read: {error}"))?,
                written => written.into(),
            });
        }
        out.keyed(record, self.fields.iter().map(|field| &**field))
    }
}

/// The length of an object that another follows, and of the gap between them.
fn first_of_several(text: &[u8]) -> Option<(usize, usize)> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (first, rest) = text.split_at(values.byte_offset());
    let next = unmarked(rest.trim_ascii_start());
    (first.ends_with(b"}") && next.starts_with(b"{"))
        .then(|| (first.len(), rest.len() - next.len()))
}

/// The bytes that are in no string, and their places.
fn outside_strings(json: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let (mut in_string, mut is_escaped) = (false, false);
    json.iter().copied().enumerate().filter(move |&(_, byte)| {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        !in_string
    })
}

/// Python writes `NaN` and `Infinity`, which JSON lacks. Digits stand in, so that nothing moves.
fn with_finite_numbers(json: &[u8]) -> Vec<u8> {
    let mut finite = json.to_vec();
    for (at, _) in outside_strings(json).filter(|(_, byte)| matches!(byte, b'N' | b'I')) {
        let word = ["NaN", "Infinity"].into_iter().find(|w| json[at..].starts_with(w.as_bytes()));
        finite[at..at + word.map_or(0, str::len)].fill(b'1');
    }
    finite
}

/// The parser has no limit of its own for what it skips.
fn is_too_deep(json: &[u8]) -> bool {
    let mut depth = 0_usize;
    json.len() > NESTING_MAX
        && memchr::memchr2_iter(b'{', b'[', json).nth(NESTING_MAX).is_some()
        && outside_strings(json).any(|(_, byte)| {
            depth += usize::from(matches!(byte, b'{' | b'['));
            depth = depth.saturating_sub(matches!(byte, b'}' | b']').into());
            depth > NESTING_MAX
        })
}

/// What a value is, for a user who expected something else there.
fn described(json: &[u8]) -> String {
    if let Ok(members) = serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(json) {
        return format!("an object that has {}", text::listed(members.keys()));
    }
    match json.trim_ascii_start() {
        [b'[', ..] => "an array (`jq -c '.[]'` gives each of its elements a line)".into(),
        [b'{', ..] => "an object".into(),
        _ => "a value that is no object".into(),
    }
}

/// The parser started `offset` bytes into the line, and counts its own lines and columns.
fn explained(error: &serde_json::Error, line: &[u8], offset: usize) -> String {
    if error.is_eof() {
        return "the JSON is cut short, or goes on in the next line; --jsonl needs one record a \
                line, as `jq -c` writes them"
            .into();
    }
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    let byte = (offset + error.column()).clamp(1, line.len());
    let found = String::from_utf8_lossy(&line[byte - 1..line.len().min(byte + 15)]);
    format!("not valid JSON: {cause} at byte {byte}, where it has `{found}`")
}
