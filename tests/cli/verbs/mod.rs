//! One module a verb.

mod add;
mod backup;
mod check;
mod compact;
mod create;
mod dedupe;
mod drop;
mod dry_run;
mod export;
mod help;
mod import;
mod inspect;
mod jobs;
mod lifetimes;
mod merge;
mod plan;
mod recover;
mod remove;
mod snapshot;
mod verify;
