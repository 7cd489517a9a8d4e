//! Deleting the versions whose grace period is over, and the objects that only they name.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::transfer::backup::destination::{Destination, Listing};
use crate::transfer::backup::version::{BackupVersion, Object, number_in};

/// Remembers when versions were committed, so that it reads each for that at most once.
#[derive(Default)]
pub(super) struct Pruner(BTreeMap<u64, u64>);

impl Pruner {
    /// `listing` is from before `newest` was put. Tells the bytes that were deleted.
    pub fn prune(
        &mut self,
        at: &dyn Destination,
        listing: &Listing,
        newest: &BackupVersion,
        keep: Duration,
    ) -> Result<u64> {
        let now = newest.committed_micros;
        self.0.insert(newest.stamp.number, now);
        // The oldest version to keep is the last one that replaced its predecessor long enough ago.
        let earlier;
        let oldest = if keep.is_zero() {
            newest
        } else {
            let Some(number) = self.last_settled(at, listing, now, keep)? else { return Ok(0) };
            earlier = BackupVersion::read(at, number)?;
            &earlier
        };
        let first = oldest.stamp.number;
        self.0 = self.0.split_off(&first);

        // No later version can name an object from before this one that this one does not.
        let mut needed: HashSet<String> = oldest.objects().map(Object::name).collect();
        needed.insert(BackupVersion::name(first));
        needed.extend(newest.objects().map(Object::name));
        let is_expired = |name: &&str| !needed.contains(*name) && number_in(name) <= Some(first);
        let expired = listing.keys().map(String::as_str).filter(is_expired);
        let (objects, versions): (Vec<_>, Vec<_>) = expired.partition(|name| name.contains('.'));
        // Versions first, so that none is left without its objects.
        for names in [&versions, &objects].into_iter().filter(|names| !names.is_empty()) {
            at.remove(names)?;
        }
        Ok(versions.iter().chain(&objects).map(|&name| listing[name]).sum())
    }

    /// The last version that was committed at least `keep` before `now`, by bisection.
    fn last_settled(
        &mut self,
        at: &dyn Destination,
        listing: &Listing,
        now: u64,
        keep: Duration,
    ) -> Result<Option<u64>> {
        let numbers: Vec<u64> = BackupVersion::numbers(listing).collect();
        let (mut unknown, mut last) = (numbers.as_slice(), None);
        while let (earlier, [number, later @ ..]) = unknown.split_at(unknown.len() / 2) {
            let is_settled = match self.committed(at, *number) {
                Ok(micros) => Duration::from_micros(now.saturating_sub(micros)) >= keep,
                // It goes once a later version has settled.
                Err(Error::BackupDamaged(_)) => false,
                Err(error) => return Err(error),
            };
            (unknown, last) = if is_settled { (later, Some(*number)) } else { (earlier, last) };
        }
        Ok(last)
    }

    fn committed(&mut self, at: &dyn Destination, number: u64) -> Result<u64> {
        if let Some(&micros) = self.0.get(&number) {
            return Ok(micros);
        }
        Ok(*self.0.entry(number).or_insert(BackupVersion::read(at, number)?.committed_micros))
    }
}
