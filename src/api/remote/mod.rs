//! One writer, many copies: a [`Publisher`] backs a store up again and again, and each
//! [`Follower`] keeps a local copy of the newest version. They share nothing but the backup.

mod follower;
mod publisher;
mod rounds;
mod status;

pub use follower::Follower;
pub use publisher::Publisher;
pub use status::RemoteStatus;
