//! The publisher or follower that `INFO` and `HELLO` report on.

use std::sync::Arc;

use super::Server;
use crate::{Follower, Publisher, RemoteStatus};

pub enum Remote {
    Publisher(Arc<Publisher>),
    Follower(Arc<Follower>),
}

impl Server {
    /// Makes `INFO` show the publisher's version, its age and the last failure.
    #[must_use]
    pub fn with_publisher(self, publisher: Arc<Publisher>) -> Self {
        Self { remote: Some(Remote::Publisher(publisher)), ..self }
    }

    /// Makes `INFO` show the follower's version, its age and the last failure.
    #[must_use]
    pub fn with_follower(self, follower: Arc<Follower>) -> Self {
        Self { remote: Some(Remote::Follower(follower)), ..self }
    }
}

impl Remote {
    pub fn follows(&self) -> bool {
        matches!(self, Self::Follower(_))
    }

    pub fn status(&self) -> RemoteStatus {
        match self {
            Self::Publisher(publisher) => publisher.status(),
            Self::Follower(follower) => follower.status(),
        }
    }
}
