//! The STORE argument, and the options for opening it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use everbloom::internal::Editor;
use everbloom::{Error, FilterStats, Options, Result, Store};

use crate::console::output;
use crate::options::{allocator, parse};

/// The `--memory` option.
#[derive(clap::Args)]
pub struct Memory {
    /// The most memory for filters, such as 256MiB; the rest is read from disk
    #[arg(long, value_name = "SIZE", value_parser = parse::bytes, help_heading = "Store")]
    memory: Option<u64>,
}

impl Memory {
    pub fn options(&self) -> Options {
        let Some(limit) = self.memory else { return Store::options() };
        allocator::give_back_promptly();
        Store::options().memory_limit(limit)
    }
}

/// A store that the verb only reads.
#[derive(clap::Args)]
pub struct ReadStore {
    /// The store's directory, or an exported file
    #[arg(value_name = "STORE")]
    pub path: PathBuf,

    #[command(flatten)]
    pub memory: Memory,
}

/// A store that the verb writes to.
#[derive(clap::Args)]
pub struct WriteStore {
    /// The store's directory
    #[arg(value_name = "STORE")]
    pub path: PathBuf,

    #[command(flatten)]
    memory: Memory,

    /// How long to wait for another writer to let go of the store
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse::duration)]
    #[arg(help_heading = "Store")]
    wait: Duration,
}

impl WriteStore {
    /// A verb ends when its own work does, and so would cut off another's edits. Those wait instead.
    pub fn options(&self) -> Options {
        self.memory.options().lock_wait(self.wait).accept_edits(false)
    }

    /// For a verb that only rehearses. `None` if there is no store yet.
    pub fn open_read_only(&self) -> Result<Option<Store>> {
        match self.memory.options().open_read_only(&self.path) {
            Err(Error::StoreNotFound(_)) => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Runs a call that takes the writer's lock, and tells the user if that means waiting.
    pub fn locking<T>(&self, call: impl Fn(Options, &Path) -> Result<T>) -> Result<T> {
        match call(self.options().lock_wait(Duration::ZERO), &self.path) {
            Err(Error::Locked { holder, .. }) if !self.wait.is_zero() => {
                let wait = humantime::format_duration(self.wait);
                output::note(format_args!("Waiting up to {wait} for another writer ({holder})."));
                call(self.options(), &self.path)
            }
            result => result,
        }
    }

    pub fn open_existing(&self) -> Result<Store> {
        self.locking(|options, path| options.auto_compact(false).open_existing(path))
    }

    /// A filter's figures in full, which a store that another process holds must be read for.
    pub fn stats(&self, editor: &Editor, filter: &str) -> Result<FilterStats> {
        let store = match editor.store() {
            Some(store) => store.clone(),
            None => self.options().open_read_only(&self.path)?,
        };
        Ok(store.open_filter(filter)?.stats())
    }

    /// Opens the store, or reaches the service that holds it.
    pub fn edit(&self) -> Result<Editor> {
        self.locking(|options, path| Editor::open(options.auto_compact(false), path))
    }
}
