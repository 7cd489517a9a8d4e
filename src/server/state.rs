//! What all connections share.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::ServerOptions;
use super::figures::Figures;
use super::remote::Remote;
use super::scan_order::ScanOrder;
use super::transfers::Transfers;
use crate::AsyncStore;

pub struct State {
    options: ServerOptions,
    figures: Figures,
    /// What connections have charged against `options.buffer_bytes_max`.
    buffer_bytes: AtomicUsize,
    loaded: OnceLock<Loaded>,
    transfers: Transfers,
}

/// What there is once the store has been opened.
pub struct Loaded {
    pub store: AsyncStore,
    pub remote: Option<Remote>,
    pub scan_order: ScanOrder,
}

impl State {
    pub fn new(options: ServerOptions) -> Self {
        Self {
            options,
            figures: Figures::new(),
            buffer_bytes: 0.into(),
            loaded: OnceLock::new(),
            transfers: Transfers::default(),
        }
    }

    pub fn options(&self) -> &ServerOptions {
        &self.options
    }

    pub fn figures(&self) -> &Figures {
        &self.figures
    }

    pub fn transfers(&self) -> &Transfers {
        &self.transfers
    }

    pub fn loaded(&self) -> Option<&Loaded> {
        self.loaded.get()
    }

    pub fn load(&self, loaded: Loaded) {
        assert!(self.loaded.set(loaded).is_ok(), "a server runs once");
    }

    /// Changes one connection's part of the buffers. `false` if it grew, and they are overfull.
    pub fn charge(&self, before: usize, now: usize) -> bool {
        if now > before {
            let others = self.buffer_bytes.fetch_add(now - before, Relaxed) - before;
            return others + now <= self.options.buffer_bytes_max;
        }
        if now < before {
            self.buffer_bytes.fetch_sub(before - now, Relaxed);
        }
        true
    }
}
