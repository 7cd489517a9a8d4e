//! Processes that are stopped, and files that are damaged.

mod consumer;
mod damage;
mod kill;
mod killed_job;
mod lost_store;
mod signals;
