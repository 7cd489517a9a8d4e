//! `everbloom serve` and the library's `Server`, used over their sockets.

#![allow(clippy::unwrap_used)]

mod clients;
mod commands;
mod documents;
mod dumps;
mod embedded;
mod fleet;
mod guards;
mod keys;
mod lifecycle;
mod settings;
mod support;
mod tls;
mod transactions;
