//! A file of keys, or standard input.

use std::fmt;
use std::fs::{File, Metadata};
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;

use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;

use super::decompress::unpacked;
use super::syntax::Syntax;
use crate::console::blocking::{Blocking, stdin};
use crate::console::failure::{Failure, Result};

pub struct Source {
    /// `None` is standard input.
    path: Option<PathBuf>,
    pub metadata: Metadata,
}

impl Source {
    /// Opens nothing yet, since there may be more files than descriptors.
    pub fn find(path: PathBuf) -> Result<Self> {
        let is_stdin = path.as_os_str() == "-";
        let metadata = if is_stdin { stdin().and_then(|f| f.metadata()) } else { path.metadata() };
        let problem = match metadata {
            Ok(metadata) if !metadata.is_dir() => {
                return Ok(Self { path: (!is_stdin).then_some(path), metadata });
            }
            Ok(_) => "it is a directory; name the files in it".into(),
            Err(error) => format!("{error}; name a file, or give one key with --key"),
        };
        Err(Failure::new(format_args!("cannot read keys from {}: {problem}", path.display())))
    }

    pub fn len(&self) -> Option<u64> {
        self.metadata.is_file().then_some(self.metadata.len())
    }

    pub fn is_terminal(&self) -> bool {
        self.path.is_none() && io::stdin().is_terminal()
    }

    /// Such as `keys.csv` or `KEYS.CSV.GZ`.
    pub fn is_named_csv(&self) -> bool {
        let name = self.path.as_ref().and_then(|path| path.file_name()).unwrap_or_default();
        let name = name.to_string_lossy().to_lowercase();
        ["", ".gz", ".zst", ".xz", ".bz2"].iter().any(|end| name.ends_with(&format!(".csv{end}")))
    }

    /// Such as "keys.txt, line 3".
    pub fn place(&self, syntax: &Syntax, number: u64) -> String {
        format!("{self}, {} {number}", if syntax.null { "key" } else { "line" })
    }

    /// The source's bytes, decompressed. Lines are decoded as a byte-order mark says, if there is one.
    pub fn open(&self, syntax: &Syntax, bar: &ProgressBar) -> Result<Box<dyn Read>> {
        let file = self.path.as_ref().map_or_else(stdin, File::open).map_err(|e| self.failed(e))?;
        let mut raw = unpacked(bar.wrap_read(Blocking(file))).map_err(|e| self.failed(e))?;
        // The decoder waits for three bytes, which would hold back a first line such as "a\n".
        if syntax.null || raw.fill_buf().map_err(|e| self.failed(e))?.first() < Some(&0x80) {
            return Ok(raw);
        }
        Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(raw)))
    }

    pub fn failed(&self, error: io::Error) -> Failure {
        Failure::new(format_args!("cannot read keys from {self}: {error}"))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) => path.display().fmt(f),
            None => f.write_str("standard input"),
        }
    }
}
