//! How a filter's keys were read, which the filter remembers so that another way draws a warning.
//!
//! It is the JSON in a cursor. Every release keeps cursors through compactions, snapshots and
//! backups, and one that does not know this name takes no notice of it.

use everbloom::FilterStats;
use everbloom::internal::{Edit, Editor, FilterSummary, KEY_OPTIONS_CURSOR};
use serde::{Deserialize, Serialize};

use super::syntax::{Shape, Syntax};
use crate::console::failure::Result;
use crate::console::{output, text};

const CURSOR_BYTES_MAX: usize = 4096;

/// The options that shape a key, by their names. This is stored, so fields may only be added.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    field: Vec<usize>,
    csv: Vec<String>,
    jsonl: Vec<String>,
    delimiter: Option<String>,
    hex: bool,
    trim: bool,
    lowercase: bool,
}

impl Recipe {
    pub(super) fn new(syntax: &Syntax) -> Self {
        let Syntax { hex, trim, lowercase, .. } = *syntax;
        let mut recipe = Self { hex, trim, lowercase, ..Self::default() };
        match &syntax.shape {
            Shape::Lines => {}
            Shape::Fields { numbers, delimiter } => {
                recipe.field = numbers.iter().map(|number| number.get()).collect();
                recipe.delimiter = Some(delimiter.clone());
            }
            Shape::Csv { columns, .. } => recipe.csv.clone_from(columns),
            Shape::Json { paths } => recipe.jsonl.clone_from(paths),
        }
        recipe
    }

    /// How the keys in a filter were read. Unknown if it has none, or the library put them there.
    pub fn of(filter: &FilterSummary) -> Option<Self> {
        Self::stored(filter.key_options.as_deref(), filter.count)
    }

    fn stored(key_options: Option<&[u8]>, count: u64) -> Option<Self> {
        serde_json::from_slice(key_options.filter(|_| count > 0)?).ok()
    }

    /// The options that a filter's keys were read with, if there were any.
    pub fn options_of(stats: &FilterStats) -> Option<String> {
        Some(Self::stored(stats.key_options.as_deref(), stats.count)?.options())
            .filter(|options| !options.is_empty())
    }

    /// For a filter that holds only keys that were read this way.
    pub fn store_in(&self, editor: &mut Editor, filter: &FilterSummary) -> Result<()> {
        let mut json = serde_json::json!(self);
        // Defaults are left out, so that whole lines take two bytes.
        if let Some(options) = json.as_object_mut() {
            let defaults = serde_json::json!(Self::default());
            options.retain(|name, value| defaults[name] != *value);
        }
        let json = json.to_string().into_bytes();
        // Names too long for a cursor leave the way unknown.
        let value = if json.len() <= CURSOR_BYTES_MAX { json } else { Vec::new() };
        if filter.key_options.as_ref() != Some(&value) {
            editor.apply(&filter.name, Edit::SetCursor(KEY_OPTIONS_CURSOR.into(), value))?;
        }
        Ok(())
    }

    /// Whether keys that are read the two ways can be expected to match. One field is the same key
    /// from any kind of file, so only another name in the same kind counts against that.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let form = |r: &Self| (r.hex, r.trim, r.lowercase, r.field_count().max(1));
        let alike = |ours: &[String], theirs: &[String]| {
            ours.iter().zip(theirs).all(|(a, b)| a.trim().to_lowercase() == b.trim().to_lowercase())
        };
        form(self) == form(other)
            && alike(&self.csv, &other.csv)
            && alike(&self.jsonl, &other.jsonl)
    }

    /// Whether `now` has made a key of what looks like a whole record of the kind that this reads.
    pub fn is_forgotten_in(&self, now: &Self, key: &[u8]) -> bool {
        let line = String::from_utf8_lossy(key).to_lowercase();
        let mut cells = line.split([',', ';', '\t', '|']).map(|cell| cell.trim_matches([' ', '"']));
        now.field_count() == 0
            && (!self.jsonl.is_empty() && line.starts_with("{\"")
                || self.delimiter.as_ref().is_some_and(|delimiter| line.contains(delimiter))
                || self.csv.first().is_some_and(|name| cells.any(|c| c == name.to_lowercase())))
    }

    pub fn warn_of(&self, now: &Self, filter: &str) {
        let how = |recipe: &Self| match recipe.options() {
            options if options.is_empty() => "as whole lines".into(),
            options => format!("with `{options}`"),
        };
        let (then, now) = (how(self), how(now));
        output::alert(
            "warning",
            format_args!("the keys in {filter:?} were read {then}; keys read {now} may not match"),
        );
    }

    fn field_count(&self) -> usize {
        self.field.len() + self.csv.len() + self.jsonl.len()
    }

    /// As they are typed. Empty for whole lines.
    fn options(&self) -> String {
        let mut words = Vec::new();
        if let Some(delimiter) = self.delimiter.as_ref().filter(|&delimiter| delimiter != "\t") {
            words.push(format!("-d {}", text::quoted(delimiter)));
        }
        words.extend(self.field.iter().map(|number| format!("-f {number}")));
        words.extend(self.csv.iter().map(|column| format!("--csv {}", text::quoted(column))));
        words.extend(self.jsonl.iter().map(|path| format!("--jsonl {}", text::quoted(path))));
        let flags = [(self.trim, "--trim"), (self.lowercase, "--lowercase"), (self.hex, "--hex")];
        words.extend(flags.iter().filter(|(given, _)| *given).map(|(_, flag)| flag.to_string()));
        words.join(" ")
    }
}
