//! A backup in a directory.

use super::destination::{Destination, LOCK, Listing, Sink};
use super::transfer::{file_sink, read_file};
use super::version::number_in;
use crate::error::{Error, Result};
use crate::storage::disk::{Dir, File};

pub(super) struct Directory(pub Dir);

impl Directory {
    fn names(&self) -> Result<Vec<String>> {
        match self.0.list() {
            Err(Error::NotAStore(path)) => {
                Err(Error::Invalid(format!("{} is a file, not a directory", path.display())))
            }
            names => Ok(names?.unwrap_or_default()),
        }
    }
}

fn is_unfinished(name: &str) -> bool {
    Dir::unfinished(name).and_then(number_in).is_some()
}

impl Destination for Directory {
    fn location(&self) -> String {
        self.0.path().display().to_string()
    }

    fn list(&self, after: &str) -> Result<Listing> {
        let mut listing = Listing::new();
        let names = self.names()?.into_iter().filter(|name| name.as_str() > after);
        for name in names.filter(|name| !is_unfinished(name)) {
            // What is not ours is not opened. What has been pruned meanwhile shows as empty.
            let file = number_in(&name).map(|_| self.0.open(&name)).transpose()?.flatten();
            listing.insert(name, file.map_or(Ok(0), |file| file.len())?);
        }
        Ok(listing)
    }

    fn get(&self, name: &str, sink: Sink) -> Result<bool> {
        self.0
            .open(name)?
            .map_or(Ok(false), |file| read_file(&file, file.len()?, sink).map(|()| true))
    }

    fn claim(&self) -> Result<Option<File>> {
        // The last claim has ended, so it is no loss if the directory has changed since.
        self.0.unheld().make()?;
        let lock = self.0.hold(LOCK)?.ok_or_else(|| {
            Error::Busy(format!("another backup to {} is running; wait for it", self.location()))
        })?;
        let names = self.names()?;
        names.iter().filter(|name| is_unfinished(name)).try_for_each(|name| self.0.remove(name))?;
        Ok(Some(lock))
    }

    fn put(&self, name: &str, _: u64, fill: &mut dyn FnMut(Sink) -> Result<()>) -> Result<()> {
        self.0.replace(name, |file| fill(&mut file_sink(file)))
    }

    fn commit(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        if self.0.open(name)?.is_some() {
            return Ok(false);
        }
        // An earlier attempt may have died between naming an object and syncing the name.
        self.0.sync()?;
        self.put(name, bytes.len() as u64, &mut |sink| sink(bytes)).map(|()| true)
    }

    fn remove(&self, names: &[&str]) -> Result<()> {
        names.iter().try_for_each(|name| self.0.remove(name))?;
        self.0.sync()
    }
}
