//! The answers that an insert would give, for a caller that must act on them before it records them.

use foldhash::HashSet;

use super::Filter;
use super::filter::hashed;
use crate::engine::Write;
use crate::error::Result;
use crate::filter::DocumentKeys;

/// The first of some keys or documents, hashed, for [`UnnamedJob::record`](super::UnnamedJob::record).
pub struct Rehearsal {
    pub(super) write: Write,
    /// For each, whether it is new to the filters and to those before it.
    pub new: Vec<bool>,
    /// The new keys, of which a document has several.
    pub new_keys: u64,
}

impl Rehearsal {
    /// Takes as many as make one batch, hashed for the first filter. It leaves out the first that
    /// brings the new keys to more than `room`, and all after it.
    pub fn new(filters: &[&Filter], keys: &[&[u8]], room: Option<u64>) -> Result<Self> {
        let hasher = filters[0].hasher();
        let mut write = match hasher.documents {
            Some(documents) => DocumentKeys::next_part(documents, hasher, &mut keys.iter()).into(),
            None => hashed(hasher, keys),
        };
        write.check_size()?;
        let Write { digests, extents, .. } = &mut write;
        let mut new = vec![true; digests.len()];
        for filter in filters {
            for (new, present) in new.iter_mut().zip(filter.contains_digests(digests)?) {
                *new &= !present;
            }
        }
        let mut earlier = HashSet::with_capacity_and_hasher(digests.len(), Default::default());
        for (new, digest) in new.iter_mut().zip(&*digests) {
            *new = *new && earlier.insert(digest);
        }
        let too_many = |room| (0..new.len()).filter(|&key| new[key]).nth(room as usize);
        if let Some(key) = room.and_then(too_many) {
            digests.truncate(extents.as_mut().map_or(key, |extents| extents.keep_within(key)));
            new.truncate(digests.len());
        }
        let new_keys = new.iter().filter(|&&new| new).count() as u64;
        Ok(Self { new: write.answers(new), write, new_keys })
    }
}
