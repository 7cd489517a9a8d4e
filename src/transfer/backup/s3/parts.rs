//! Putting a large object in parts, several at a time.

use std::collections::VecDeque;

use object_store::multipart::PartId;
use object_store::{MultipartId, ObjectStoreExt, PutPayload};

use super::Bucket;
use super::client::Pending;
use crate::error::Result;
use crate::transfer::backup::destination::Sink;

/// The parts in memory at once, if the memory limit allows.
const HELD_MAX: u64 = 4;

pub(super) struct Parts<'a> {
    bucket: &'a Bucket,
    name: &'a str,
    upload: MultipartId,
    under_way: VecDeque<Pending<PartId>>,
    done: Vec<PartId>,
}

impl<'a> Parts<'a> {
    pub fn begin(bucket: &'a Bucket, name: &'a str) -> Result<Self> {
        let path = bucket.path(name);
        let begin = bucket.client.start(|s3| async move { s3.create_multipart(&path).await });
        let upload = bucket.wait("write", name, begin)?;
        Ok(Self { bucket, name, upload, under_way: VecDeque::new(), done: Vec::new() })
    }

    /// Sends all that `fill` gives.
    pub fn send(
        &mut self,
        part_bytes: usize,
        fill: &mut dyn FnMut(Sink) -> Result<()>,
    ) -> Result<()> {
        let fit = self.bucket.buffer_bytes / part_bytes as u64;
        let mut part = Vec::new();
        fill(&mut |mut bytes| {
            while !bytes.is_empty() {
                let (now, later) = bytes.split_at(bytes.len().min(part_bytes - part.len()));
                part.reserve_exact(part_bytes - part.len());
                part.extend_from_slice(now);
                if part.len() == part_bytes {
                    self.start(std::mem::take(&mut part).into());
                    self.wait_until(fit.clamp(1, HELD_MAX) as usize - 1)?;
                }
                bytes = later;
            }
            Ok(())
        })?;
        if !part.is_empty() {
            self.start(part.into());
        }
        self.wait_until(0)
    }

    fn start(&mut self, part: PutPayload) {
        let (path, upload) = (self.bucket.path(self.name), self.upload.clone());
        let index = self.done.len() + self.under_way.len();
        let client = &self.bucket.client;
        let put =
            client.start(move |s3| async move { s3.put_part(&path, &upload, index, part).await });
        self.under_way.push_back(put);
    }

    fn wait_until(&mut self, under_way_max: usize) -> Result<()> {
        for request in self.under_way.drain(..self.under_way.len().saturating_sub(under_way_max)) {
            self.done.push(self.bucket.wait("write", self.name, request)?);
        }
        Ok(())
    }

    pub fn complete(self) -> Result<()> {
        let Self { bucket, name, upload, done, .. } = self;
        let path = bucket.path(name);
        let complete = bucket.client.start(|s3| async move {
            match s3.complete_multipart(&path, &upload, done).await {
                // An earlier try may have completed it. The name holds the object's checksum.
                Err(unknown @ object_store::Error::NotFound { .. }) => match s3.head(&path).await {
                    Err(object_store::Error::NotFound { .. }) => Err(unknown),
                    found => found.map(drop),
                },
                completed => completed.map(drop),
            }
        });
        bucket.wait("write", name, complete)
    }

    /// Tries once. Parts that stay are invisible, and the bucket's lifecycle rule drops them.
    pub fn abort(self) {
        let (client, path, upload) =
            (&self.bucket.client, self.bucket.path(self.name), self.upload);
        let abort = client.start(|s3| async move { Ok(s3.abort_multipart(&path, &upload).await) });
        let _ = client.wait(abort);
    }
}
