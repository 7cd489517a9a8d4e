//! Keys out of JSON lines. A whole record is checked, but only the wanted values are kept.

mod search;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use super::collector::{Collector, Written};
use super::syntax::unmarked;
use crate::console::text;
use search::{Step, first_steps, follow, unescaped};

const NESTING_MAX: usize = 1000;

/// Reads the lines of one buffer. Its lists serve each record in turn.
pub struct Json<'l> {
    paths: &'l [String],
    steps: Vec<Option<Step<'l>>>,
    fields: Vec<Cow<'l, [u8]>>,
}

impl<'l> Json<'l> {
    pub fn new(paths: &'l [String]) -> Self {
        Self { paths, steps: vec![None; paths.len()], fields: Vec::new() }
    }

    /// Takes the record on a line that is not blank.
    pub fn take(&mut self, line: Written<'l>, out: &mut Collector) -> Result<(), String> {
        if is_too_deep(line.text) {
            return Err("the JSON is nested more than 1,000 levels deep".into());
        }
        let mut rest = line.text;
        while let Err(error) = first_steps(rest, self.paths, &mut self.steps) {
            // Where a file with no last line break was joined to the next, records share a line.
            let Some((first, others)) = split_objects(rest) else {
                return Err(explained(&error, line.text, line.text.len() - rest.len()));
            };
            self.take(Written { text: first, ..line }, out)?;
            rest = others;
        }
        self.take_record(Written { text: rest, ..line }, out)
    }

    fn take_record(&mut self, record: Written, out: &mut Collector) -> Result<(), String> {
        self.fields.clear();
        for (path, &step) in self.paths.iter().zip(&self.steps) {
            let unreadable = |error| format!("the JSON at {path:?} cannot be read: {error}");
            let Some(value) = follow(path, step).map_err(unreadable)? else {
                return out
                    .lacking(record, || format!("no {path:?} in {}", described(record.text)));
            };
            self.fields.push(match value.as_bytes() {
                b"null" => return out.lacking(record, || format!("{path:?} is null")),
                [b'{' | b'[', ..] => {
                    let found = described(value.as_bytes());
                    return Err(format!("{path:?} is {found}; give the path of one value in it"));
                }
                [b'"', plain @ .., b'"'] if memchr::memchr(b'\\', plain).is_none() => {
                    Cow::Borrowed(plain)
                }
                [b'"', ..] => unescaped(value).map_err(unreadable)?,
                written => Cow::Borrowed(written),
            });
        }
        out.keyed(record, &self.fields)
    }
}

fn split_objects(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (first, others) = text.split_at(values.byte_offset());
    let others = unmarked(others.trim_ascii_start());
    (first.ends_with(b"}") && others.starts_with(b"{")).then_some((first, others))
}

/// The parser has no limit of its own for what it skips.
fn is_too_deep(json: &[u8]) -> bool {
    if json.len() <= NESTING_MAX
        || memchr::memchr2_iter(b'{', b'[', json).nth(NESTING_MAX).is_none()
    {
        return false;
    }
    let (mut depth, mut in_string, mut bytes) = (0_usize, false, json.iter());
    while depth <= NESTING_MAX {
        match bytes.next() {
            None => return false,
            Some(b'"') => in_string = !in_string,
            Some(b'\\') => _ = bytes.next(),
            Some(b'{' | b'[') if !in_string => depth += 1,
            Some(b'}' | b']') if !in_string => depth = depth.saturating_sub(1),
            Some(_) => {}
        }
    }
    true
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
    let advice = if cause.contains("unicode") { "; save the file as UTF-8" } else { "" };
    let byte = (offset + error.column()).clamp(1, line.len());
    let found = String::from_utf8_lossy(&line[byte - 1..line.len().min(byte + 15)]);
    format!("not valid JSON: {cause} at byte {byte}, where it has `{found}`{advice}")
}
