//! The files under `data/` that earlier releases wrote, which every later one must read whole.

mod corners;
mod exports;
mod growth;
mod services;
mod stores;
mod tables;
