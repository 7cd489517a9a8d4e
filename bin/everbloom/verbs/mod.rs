//! The verbs. A verb's help is the comment on its `Args`, or here if two share those.

mod add;
mod backup;
mod check;
mod common;
mod compact;
mod completions;
mod create;
mod dedupe;
mod destroy;
mod expire;
mod export;
mod import;
mod inspect;
mod merge;
mod plan;
mod recover;
mod remove;
mod rename;
mod restore;
#[cfg(feature = "server")]
mod serve;
mod snapshot;
mod verify;

use std::time::Duration;

use crate::console::failure::Result;

#[derive(clap::Subcommand)]
pub enum Verb {
    Add(add::Args),
    Backup(backup::Args),
    Check(check::Args),
    Create(create::Args),
    Dedupe(dedupe::Args),
    /// Delete a filter and its keys
    ///
    /// Snapshots that hold the filter keep it.
    #[command(after_help = "Example:\n  everbloom drop seen.db urls --yes")]
    Drop(destroy::Args),
    Export(export::Args),
    Import(import::Args),
    Rename(rename::Args),
    /// Take every key out of a filter, and keep its settings
    ///
    /// Its cursors go too, and its expiry time stays. Snapshots that hold the keys keep them.
    #[command(after_help = "Example:\n  everbloom clear seen.db urls --yes")]
    Clear(destroy::Args),
    Expire(expire::Args),
    Inspect(inspect::Args),
    Recover(recover::Args),
    Remove(remove::Args),
    Restore(restore::Args),
    Verify(verify::Args),
    Snapshot(snapshot::Args),
    #[cfg(feature = "server")]
    Serve(serve::Args),
    Compact(compact::Args),
    Merge(merge::Args),
    Completions(completions::Args),
    Plan(plan::Args),
}

impl Verb {
    /// How long it has to end after a signal. `None` if it handles signals itself.
    pub fn grace(&self) -> Option<Duration> {
        Some(match self {
            #[cfg(feature = "server")]
            Self::Serve(_) => return None,
            // These have no files to delete.
            Self::Inspect(_) | Self::Verify(_) => Duration::ZERO,
            // Its last sync may be of the whole file, and no later writer sweeps its directory.
            Self::Export(_) => Duration::from_secs(60),
            // Within the ten seconds that a container is given.
            _ => Duration::from_secs(8),
        })
    }

    pub fn run(self) -> Result {
        match self {
            Self::Add(args) => args.run(),
            Self::Backup(args) => args.run(),
            Self::Check(args) => args.run(),
            Self::Create(args) => args.run(),
            Self::Dedupe(args) => args.run(),
            Self::Drop(args) => args.drop(),
            Self::Export(args) => args.run(),
            Self::Import(args) => args.run(),
            Self::Rename(args) => args.run(),
            Self::Clear(args) => args.clear(),
            Self::Expire(args) => args.run(),
            Self::Inspect(args) => args.run(),
            Self::Recover(args) => args.run(),
            Self::Remove(args) => args.run(),
            Self::Restore(args) => args.run(),
            Self::Verify(args) => args.run(),
            Self::Snapshot(args) => args.run(),
            #[cfg(feature = "server")]
            Self::Serve(args) => args.run(),
            Self::Compact(args) => args.run(),
            Self::Merge(args) => args.run(),
            Self::Completions(args) => args.run(),
            Self::Plan(args) => args.run(),
        }
    }
}
