//! Stores among other processes, other users and a host's limits.

mod hosts;
mod live_writer;
mod many_filters;
mod soak;
mod working_directory;
