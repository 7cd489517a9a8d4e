//! A backup under a prefix of an S3 bucket.
//!
//! It relies on what S3 documents: an object appears whole or not at all, reads and listings see
//! every finished write, and of the puts with `If-None-Match: *` for one name, one succeeds.

mod client;
mod fault;
mod parts;
mod settings;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use client::{Client, Pending};
use fault::Fault;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, PutMode, PutPayload};
use parts::Parts;

use super::destination::{Destination, LOCK, Listing, Sink};
use super::version::number_in;
use crate::error::{Error, Result};
use crate::storage::disk::File;

/// Every part but the last has the same size, at least 5 MiB, and an upload has at most 10,000.
const PART_BYTES_MIN: u64 = 5 << 20;
const PARTS_MAX: u64 = 10_000;
/// Each request reads this much at most, so that one time limit suits objects of any size.
const RANGE_BYTES: u64 = 8 << 20;
const RANGE_BYTES_MIN: u64 = 1 << 20;
/// One request deletes so many objects at most.
const DELETES_MAX: usize = 1000;
/// A listing gives up after so many names that are no part of a backup.
const STRANGERS_MAX: usize = 1000;

pub(super) struct Bucket {
    client: Client,
    url: String,
    prefix: Path,
    /// What the memory limit leaves for ranges and parts.
    buffer_bytes: u64,
    /// The server is known to honour a put's condition.
    is_checked: AtomicBool,
}

impl Bucket {
    /// `rest` is the URL after `s3://`.
    pub fn new(rest: &str, settings: &[(String, String)], limit: Option<u64>) -> Result<Self> {
        let url = format!("s3://{}", rest.trim_end_matches('/'));
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let prefix = Path::parse(prefix).ok().filter(|_| {
            bucket.starts_with(|c: char| c.is_ascii_alphanumeric()) && bucket.chars().all(is_name)
        });
        let prefix = prefix.ok_or_else(|| {
            Error::Invalid(format!("s3://{rest} is not of the form s3://bucket/prefix"))
        })?;
        let client = Client::connect(&url, bucket, settings)?;
        let buffer_bytes = limit.map_or(u64::MAX, |limit| limit / 8);
        Ok(Self { client, url, prefix, buffer_bytes, is_checked: false.into() })
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.clone().join(name)
    }

    fn wait<T>(&self, action: &'static str, name: &str, request: Pending<T>) -> Result<T> {
        self.client.wait(request)?.map_err(|fault| self.failed(action, name, &fault))
    }

    fn failed(&self, action: &'static str, name: &str, fault: &Fault) -> Error {
        Error::Remote {
            action,
            url: format!("{}/{name}", self.url),
            cause: self.client.cause(fault),
        }
    }

    /// `false` if a conditional put finds the name taken, which its own first try may have done.
    fn put_whole(&self, name: &str, bytes: Vec<u8>, mode: PutMode) -> Result<bool> {
        let (path, bytes) = (self.path(name), PutPayload::from(bytes));
        let put =
            self.client.start(|s3| async move { s3.put_opts(&path, bytes, mode.into()).await });
        match self.client.wait(put)? {
            Ok(_) => Ok(true),
            Err(fault) if fault.is_taken() => Ok(false),
            Err(fault) => Err(self.failed("write", name, &fault)),
        }
    }
}

impl Destination for Bucket {
    fn location(&self) -> String {
        self.url.clone()
    }

    fn stop_when(&mut self, cancelled: Arc<AtomicBool>) {
        self.client.stop_when(cancelled);
    }

    fn list(&self, after: &str) -> Result<Listing> {
        let (prefix, after) = (self.prefix.clone(), (!after.is_empty()).then(|| self.path(after)));
        let list = self.client.start(|s3| async move {
            // The stream asks for page after page, and need not be in order.
            let mut objects = match after {
                None => s3.list(Some(&prefix)),
                Some(after) => s3.list_with_offset(Some(&prefix), &after),
            };
            let (mut listing, mut strangers) = (Listing::new(), 0);
            while let Some(object) = objects.try_next().await?.filter(|_| strangers < STRANGERS_MAX)
            {
                let path = object.location.as_ref();
                let name =
                    path.strip_prefix(prefix.as_ref()).unwrap_or(path).trim_start_matches('/');
                strangers += usize::from(number_in(name).is_none());
                // Consoles show a folder by an empty object that is named like the prefix.
                listing.extend((!name.is_empty()).then(|| (name.to_owned(), object.size)));
            }
            Ok(listing)
        });
        self.wait("list", "", list)
    }

    fn get(&self, name: &str, sink: Sink) -> Result<bool> {
        let range_bytes = self.buffer_bytes.clamp(RANGE_BYTES_MIN, RANGE_BYTES);
        let (mut start, mut len) = (0, u64::MAX);
        while start < len {
            let path = self.path(name);
            let options = GetOptions::new().with_range(Some(start..start + range_bytes));
            let get = self.client.start(|s3| async move {
                let got = s3.get_opts(&path, options).await?;
                Ok((got.meta.size, got.bytes().await?))
            });
            let (size, bytes) = match self.client.wait(get)? {
                Ok(got) => got,
                Err(fault) if fault.is_missing() => return Ok(false),
                // An empty object has no range to give.
                Err(fault) if fault.has_code("InvalidRange") => break,
                Err(fault) => return Err(self.failed("read", name, &fault)),
            };
            sink(&bytes)?;
            (start, len) = (start + range_bytes, size);
        }
        Ok(true)
    }

    /// Nothing is locked. But some servers ignore a put's condition, which must not go unseen.
    fn claim(&self) -> Result<Option<File>> {
        let create = || self.put_whole(LOCK, Vec::new(), PutMode::Create);
        if !self.is_checked.load(Relaxed) && create()? && create()? {
            return Err(Error::Unsupported(format!(
                "the server of {} ignores conditional puts, so two publishers could overwrite \
                 each other; use one that honours If-None-Match",
                self.url
            )));
        }
        self.is_checked.store(true, Relaxed);
        Ok(None)
    }

    fn put(&self, name: &str, bytes: u64, fill: &mut dyn FnMut(Sink) -> Result<()>) -> Result<()> {
        let part_bytes = bytes.div_ceil(PARTS_MAX).max(PART_BYTES_MIN);
        if bytes <= part_bytes {
            let mut whole = Vec::with_capacity(bytes as usize);
            fill(&mut |more| {
                whole.extend_from_slice(more);
                Ok(())
            })?;
            return self.put_whole(name, whole, PutMode::Overwrite).map(drop);
        }
        let mut parts = Parts::begin(self, name)?;
        if let Err(error) = parts.send(part_bytes as usize, fill) {
            parts.abort();
            return Err(error);
        }
        parts.complete()
    }

    fn commit(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        self.put_whole(name, bytes.to_vec(), PutMode::Create)
    }

    fn remove(&self, names: &[&str]) -> Result<()> {
        for names in names.chunks(DELETES_MAX) {
            let paths: Vec<_> = names.iter().map(|name| self.path(name)).collect();
            let delete = self.client.start(|s3| async move {
                s3.delete_stream(stream::iter(paths).map(Ok).boxed()).try_collect::<Vec<_>>().await
            });
            self.wait("prune", "", delete)?;
        }
        Ok(())
    }
}
