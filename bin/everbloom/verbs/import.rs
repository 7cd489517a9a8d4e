//! `everbloom import`

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use everbloom::internal::Editor;
use everbloom::{Error, ImportOptions, ImportSource, Store};

use crate::console::blocking::{Blocking, stdin};
use crate::console::confirm::Confirm;
use crate::console::failure::{Failure, Result};
use crate::console::output::Format;
use crate::console::{progress, text};
use crate::options::store::WriteStore;
use crate::options::{Given, parse};

/// Reading a file of this size twice takes a moment.
const REHEARSED_BYTES_MAX: u64 = 32 << 20;

/// Make a filter from an export, or from RedisBloom's or Guava's
///
/// The filter appears whole or not at all, and the store is created if it is missing. Another
/// library's filter answers exactly as it did there, and goes on growing. Its stated rate is twice
/// the one that it came with: half for its old bits, and half for all growth.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  everbloom import seen.db urls urls.ebf --replace
  redis-cli --raw DUMP urls | everbloom import seen.db urls - --from redisbloom
  everbloom import seen.db urls urls.bin --from guava --expect https://example.com/")]
pub struct Args {
    #[command(flatten)]
    store: WriteStore,

    /// The name to give the filter
    #[arg(value_parser = parse::name)]
    filter: String,

    /// The file to read, or - for standard input
    file: PathBuf,

    /// The file is the payload of RedisBloom's DUMP, or what Guava's BloomFilter.writeTo wrote
    #[arg(long, value_name = "SOURCE", help_heading = None, ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(["guava", "redisbloom"])
        .try_map(|name| name.to_lowercase().parse::<ImportSource>()))]
    from: Option<ImportSource>,

    /// Import nothing unless this key is present; may be repeated
    #[arg(long, value_name = "KEY", allow_hyphen_values = true, help_heading = None)]
    expect: Vec<OsString>,

    /// The expected keys are written in hexadecimal
    #[arg(long, requires = "expect", help_heading = None)]
    hex: bool,

    /// Take the place of a filter of that name, atomically; under a tenth of its keys needs --yes
    #[arg(long, help_heading = None)]
    replace: bool,

    #[command(flatten)]
    confirm: Confirm,

    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result {
        let options = self.options()?.shrink(self.confirm.is_given());
        let from_stdin = self.file.as_os_str() == "-";
        if from_stdin && io::stdin().is_terminal() {
            return Err(Failure::new("a filter is not text; name a file, or redirect the input"));
        }
        if !from_stdin {
            self.check_file(&options)?;
        }
        let mut editor = self.store.locking(|options, path| {
            let options = options.auto_compact(false);
            match Editor::open(options.clone(), path) {
                Err(Error::StoreNotFound(_)) => options.open(path).map(Editor::from),
                reached => reached,
            }
        })?;
        let stdin = stdin().map_err(|error| self.refuse(error))?;
        let spinner = progress::spinner("Importing");
        let (name, path, stdin) = (&self.filter, &self.file, &mut Blocking(stdin));
        let imported = match editor.store() {
            Some(store) if from_stdin => store.import_from(name, stdin, &options).map(drop),
            Some(store) => store.import(name, path, &options).map(drop),
            None if from_stdin => editor.import(name, stdin, "the input".as_ref(), &options),
            None => {
                let mut file = File::open(path).map_err(|error| self.refuse(error))?;
                editor.import(name, &mut file, path, &options)
            }
        };
        imported.map_err(explained)?;
        let stats = self.store.stats(&editor, name)?;
        editor.close()?;
        drop(spinner);

        let line = format!(
            "Imported {:?}: {}{} in {}, with a target rate of {}.",
            self.filter,
            if stats.imported_from == Some(ImportSource::Guava) { "about " } else { "" },
            text::counted(stats.count, "key"),
            text::bytes(stats.bytes),
            text::rate(stats.fp_rate),
        );
        self.format.summary(&stats, line)
    }

    fn options(&self) -> Result<ImportOptions> {
        let mut options =
            ImportOptions::new().replace(self.replace).given(self.from, ImportOptions::source);
        for key in &self.expect {
            let key =
                if self.hex { hex::decode(key.as_bytes()) } else { Ok(key.as_bytes().into()) };
            options = options.expect(key.map_err(|error| {
                Failure::new(format_args!("--hex needs pairs of hexadecimal digits ({error})"))
            })?);
        }
        Ok(options)
    }

    fn refuse(&self, why: impl Display) -> Failure {
        Failure::new(format_args!("cannot import {}: {why}", self.file.display()))
    }

    /// A wrong file should leave no empty store behind, so a small one is tried elsewhere first.
    fn check_file(&self, options: &ImportOptions) -> Result<()> {
        let path = &self.file;
        let file = path.metadata().map_err(|error| self.refuse(error))?;
        if file.is_dir() {
            return Err(
                self.refuse("it is a directory; `everbloom export` makes a store's filter a file")
            );
        }
        if file.is_file()
            && file.len() <= REHEARSED_BYTES_MAX
            && !self.store.path.exists()
            && let Ok(scratch) = Store::temporary()
            && let Err(error @ (Error::Invalid(_) | Error::ExportDamaged(_))) =
                scratch.import(&self.filter, path, options)
        {
            return Err(explained(error));
        }
        Ok(())
    }
}

/// The library speaks of a source, which is an option here.
fn explained(error: Error) -> Failure {
    match &error {
        Error::FilterExists(_) => Failure::new(error).and("--replace swaps the file in for it"),
        Error::Invalid(message) if message.ends_with(" source") => {
            Failure::new(format_args!("{message} (--from)"))
        }
        _ => error.into(),
    }
}
