//! All that the async API, the server, the gate, backups and followers need of a store beyond its
//! public methods.

#![cfg_attr(
    not(all(feature = "server", feature = "sled")),
    allow(dead_code, reason = "each front is a feature, and uses only some")
)]

use std::path::Path;
use std::sync::Arc;

use super::{Options, Store, StoreBatch};
use crate::engine::{self, Creation, Ticket};
use crate::error::Result;
use crate::filter::FilterConfig;
use crate::storage::context::Context;
use crate::storage::pages::LogStart;
use crate::sync::MutexGuard;

impl Store {
    pub(crate) fn context(&self) -> &Arc<Context> {
        self.engine().context()
    }

    pub(crate) fn opened_with(&self) -> &Options {
        &self.0.options
    }

    /// For opening the store again, whatever the working directory is by then.
    pub(crate) fn absolute_path(&self) -> &Path {
        self.context().dir.absolute_path()
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        self.engine().check_open()
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        self.engine().check_writable()
    }

    pub(crate) fn transaction_turn(&self) -> MutexGuard<'_, ()> {
        self.engine().transaction_turn()
    }

    /// Unlike [`Store::stats`], it never waits.
    pub(crate) fn disk_and_log_bytes(&self) -> (u64, u64) {
        self.engine().disk_and_log_bytes()
    }

    /// All the filters, and those of them that have an expiry time.
    pub(crate) fn count_filters(&self) -> (usize, usize) {
        let (mut filters, mut expiring) = (0, 0);
        self.engine().directory().for_each_name(|_, expires| {
            filters += 1;
            expiring += usize::from(expires);
        });
        (filters, expiring)
    }

    pub(crate) fn submit_creation(&self, name: &str, config: &FilterConfig) -> Result<Creation> {
        self.engine().create_filter(name, config)
    }

    pub(crate) fn submit_drop(&self, name: &str) -> Result<Ticket> {
        self.engine().drop_filter(name)
    }

    /// With `overwrite`, a filter that has the new name is dropped in the same step. Its handles
    /// follow the name if both filters hash keys the same way, and end otherwise.
    pub(crate) fn submit_rename(&self, from: &str, to: &str, overwrite: bool) -> Result<Ticket> {
        self.engine().rename_filter(from, to, overwrite)
    }

    pub(crate) fn submit_commit(&self, batch: StoreBatch) -> Result<(Vec<Vec<bool>>, Ticket)> {
        self.making_room(|| batch.submit(self.engine()))
    }

    /// Returns when the durability mode lets a write be acknowledged.
    pub(crate) fn wait(&self, ticket: Ticket) -> Result<()> {
        self.engine().acknowledge(ticket)
    }

    /// Returns when a write is durable, in either mode.
    pub(crate) fn sync(&self, ticket: Ticket) -> Result<()> {
        self.engine().sync(ticket)
    }

    /// Like [`Store::refresh`], for a read-only store whose log has only grown, from `from` on.
    pub(crate) fn catch_up(&self, from: LogStart) -> Result<()> {
        engine::catch_up(self.engine(), from)
    }

    /// Tests do the background threads' work, and look inside.
    #[cfg(any(test, fuzzing))]
    pub(crate) fn insides(&self) -> &Arc<engine::Engine> {
        self.engine()
    }
}
