//! What programs hold and call: the handles, and the threads that work for them.

#[cfg(feature = "tokio")]
pub(crate) mod asynchronous;
mod backup;
#[cfg(feature = "sled")]
pub(crate) mod gate;
pub(crate) mod remote;
mod repair;
pub(crate) mod requests;
pub(crate) mod store;
