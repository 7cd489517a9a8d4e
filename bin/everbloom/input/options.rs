//! The arguments that say where keys come from, and how they are written.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::Keys;
use super::chunk::Chunk;
use super::source::Source;
use super::syntax::{Missing, Shape, Syntax};
use crate::console::failure::{Failure, Result};
use crate::options::key_form::FormOptions;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("record").args(["field", "csv", "jsonl"]))]
pub struct KeyOptions {
    /// Files of keys or records, plain or in gzip, zstd, xz or bzip2; `-`, or none, for standard input
    #[arg(value_name = "KEYS", help_heading = None)]
    files: Vec<PathBuf>,

    /// One key; may be repeated
    #[arg(short, long, value_name = "K", allow_hyphen_values = true, help_heading = "Keys")]
    key: Vec<OsString>,

    /// Keys are raw bytes that end with NUL, in and out
    #[arg(short = '0', long, help_heading = "Keys")]
    null: bool,

    /// Take bytes as they are, where they would be refused as not text or as ambiguous
    #[arg(long, help_heading = "Keys")]
    raw: bool,

    #[command(flatten)]
    form: FormOptions,

    /// The key is each line's Nth field, from 1; may be repeated
    #[arg(short, long, value_name = "N", value_parser = field_number, help_heading = "Records")]
    field: Vec<NonZeroUsize>,

    /// The key is the CSV cell under this header; may be repeated
    #[arg(long, value_name = "COLUMN", conflicts_with = "null", help_heading = "Records")]
    csv: Vec<String>,

    /// The key is the JSON value at a path such as meta.url; may be repeated
    #[arg(long, value_name = "PATH", help_heading = "Records")]
    jsonl: Vec<String>,

    /// What separates fields [default: a tab; for --csv, what the header has]
    #[arg(short, long, value_name = "C", value_parser = delimiter, conflicts_with = "jsonl")]
    #[arg(help_heading = "Records")]
    delimiter: Option<char>,

    /// What becomes of a record with no key or an empty one, or a broken line [default: it is an error]
    #[arg(long, value_name = "WHAT", help_heading = "Records")]
    missing: Option<Missing>,
}

impl KeyOptions {
    /// Looks for the files now, so that a slip in a name fails before a store is touched.
    pub fn open(self) -> Result<Keys> {
        let Self { null, raw, missing, .. } = self;
        let form = self.form.form();
        let syntax = Syntax {
            shape: self.shape()?,
            null,
            raw,
            asked: form,
            form,
            documents: false,
            missing,
        };
        given(&self.key, &syntax)?;
        let mut files = self.files;
        if files.is_empty() && self.key.is_empty() {
            files.push("-".into());
        }
        let sources = files.into_iter().map(Source::find).collect::<Result<_>>()?;
        Ok(Keys { given: self.key, sources, syntax, printing: false, numbers: None })
    }

    fn shape(&self) -> Result<Shape> {
        if !self.field.is_empty() {
            let delimiter = self.delimiter.unwrap_or('\t').into();
            return Ok(Shape::Fields { numbers: self.field.clone(), delimiter });
        }
        if !self.csv.is_empty() {
            if self.delimiter.is_some_and(|c| !c.is_ascii() || c == '"') {
                return Err(Failure::new("with --csv, the delimiter must be ASCII, and no quote"));
            }
            let delimiter = self.delimiter.map(|c| c as u8);
            return Ok(Shape::Csv { columns: self.csv.clone(), delimiter });
        }
        if !self.jsonl.is_empty() {
            return Ok(Shape::Json { paths: self.jsonl.clone() });
        }
        if self.delimiter.is_some() {
            return Err(Failure::new(
                "--delimiter needs --field or --csv, to say which is the key",
            ));
        }
        if self.missing.is_some() {
            return Err(Failure::new("--missing needs --field, --csv or --jsonl"));
        }
        Ok(Shape::Lines)
    }
}

/// The keys of `--key`.
pub fn given(keys: &[OsString], syntax: &Syntax) -> Result<Chunk> {
    let refuse = |problem: &str| Failure::new(format_args!("--key: {problem}"));
    if !keys.is_empty() && syntax.shape.field_count() > 1 {
        return Err(refuse("a key of several fields must come from a record; pipe one in"));
    }
    let mut chunk = Chunk::default();
    for key in keys.iter().map(|key| key.as_encoded_bytes()) {
        chunk.push_key(|bytes| syntax.append_field(key, bytes)).map_err(|why| refuse(&why))?;
        chunk.push_record(key, syntax.ending());
    }
    Ok(chunk)
}

fn field_number(text: &str) -> std::result::Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "expected one number, from 1; repeat the option for several fields")
}

fn delimiter(text: &str) -> std::result::Result<char, &'static str> {
    match text.parse() {
        Ok('\n' | '\r') => Err("a line break cannot separate fields"),
        Ok(character) => Ok(character),
        Err(_) if text == r"\t" => Ok('\t'),
        Err(_) => Err(r"expected one character, or \t for a tab"),
    }
}
