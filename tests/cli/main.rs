//! The `everbloom` binary, run as its users run it. One module a verb or topic.

#![cfg(feature = "cli")]

mod add;
mod backup;
mod beside;
mod check;
mod compact;
mod compressed;
mod consumer;
mod create;
mod csv;
mod damage;
mod dedupe;
mod drop;
mod dry_run;
mod export;
mod fields;
mod help;
mod hosts;
mod import;
mod inspect;
mod jsonl;
mod key_files;
mod kill;
mod lifetimes;
mod lost_store;
mod manual;
mod many_filters;
mod merge;
mod plan;
mod recipes;
mod recover;
mod remove;
mod service;
mod snapshot;
mod soak;
mod support;
mod verify;
mod working_directory;
mod wrong_files;
