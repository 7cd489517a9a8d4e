//! The options that make `serve` a publisher or a follower.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use everbloom::{BackupOptions, Durability, Follower, Publisher, Server, Store};

use crate::console::failure::{Failure, Result};
use crate::console::progress;
use crate::options::store::WriteStore;
use crate::options::{Given, parse};

#[derive(clap::Args)]
#[command(next_help_heading = "Fleet")]
pub struct FleetOptions {
    /// Publish the store's changes to s3://bucket/prefix or a directory
    #[arg(long, value_name = "URL", group = "role")]
    publish: Option<PathBuf>,

    /// Keep STORE a read-only copy of what is published there
    #[arg(long, value_name = "URL", group = "role")]
    follow: Option<PathBuf>,

    /// How often to publish, or to look for a new version
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse::duration)]
    #[arg(requires = "role")]
    every: Duration,

    /// How long replaced versions stay published [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = parse::duration)]
    #[arg(requires = "publish", conflicts_with = "follow")]
    keep: Option<Duration>,
}

pub enum Role {
    Alone,
    Publisher(Arc<Publisher>),
    Follower(Arc<Follower>),
}

impl FleetOptions {
    pub fn open(&self, store: &WriteStore, durability: Durability) -> Result<(Store, Role)> {
        if let Some(url) = &self.follow {
            let _spinner = progress::spinner("fetching the first version");
            let follower = store.locking(|options, path| options.follow(url, path, self.every))?;
            return Ok((follower.store().clone(), Role::Follower(follower.into())));
        }
        let store = store.locking(|options, path| {
            options.accept_edits(true).durability(durability).open(path)
        })?;
        let Some(url) = &self.publish else { return Ok((store, Role::Alone)) };
        let options = BackupOptions::new().given(self.keep, BackupOptions::keep);
        let publisher = store.publish(url, self.every, &options)?;
        Ok((store, Role::Publisher(publisher.into())))
    }
}

impl Role {
    pub fn report_in(&self, server: Server) -> Server {
        match self {
            Self::Alone => server,
            Self::Publisher(publisher) => server.with_publisher(publisher.clone()),
            Self::Follower(follower) => server.with_follower(follower.clone()),
        }
    }

    /// Publishes the last writes. No client is being served any more, so it may block.
    pub fn finish(&self) -> Result<()> {
        let Self::Publisher(publisher) = self else { return Ok(()) };
        let unpublished = |error| Failure::from(error).and("the last writes are in the store only");
        publisher.publish_now().map(drop).map_err(unpublished)
    }
}
