//! Finding digests in a list that is made of any number of sorted runs.
//!
//! A page within a long run spans a narrow range of values. So a search that knows each page's range
//! reads about two pages for each run, and need not know where the runs are.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::DigestList;
use crate::error::Result;
use crate::filter::Digest;
use crate::storage::pages::PAGE_DIGESTS;

/// The digests that have not been found yet.
pub(crate) struct Sought(BTreeSet<Digest>);

impl Sought {
    pub fn new(digests: Vec<Digest>) -> Self {
        Self(digests.into_iter().collect())
    }

    pub fn is_missing(&self, digest: &Digest) -> bool {
        self.0.contains(digest)
    }

    pub fn tick_off(&mut self, held: &[Digest]) {
        // For so few, a plain comparison with each is the quicker.
        if self.0.len() <= 4 {
            return self.0.retain(|digest| !held.contains(digest));
        }
        for digest in held {
            self.0.remove(digest);
        }
    }

    fn has_any_within(&self, highs: &RangeInclusive<u64>) -> bool {
        let first = self.0.range(Digest { high: *highs.start(), low: 0 }..).next();
        first.is_some_and(|digest| digest.high <= *highs.end())
    }
}

/// The range of the digests' high words in each full page of a list that only grows at its end.
#[derive(Default)]
pub(crate) struct ListIndex(Vec<RangeInclusive<u64>>);

impl ListIndex {
    /// It reads the pages that it has not seen yet only if the others leave a digest missing.
    pub fn search(&mut self, list: &DigestList, sought: &mut Sought) -> Result<()> {
        let mut page = Vec::new();
        for number in 0..list.pages() {
            if sought.0.is_empty() {
                break;
            }
            let known = self.0.get(number as usize);
            if known.is_some_and(|highs| !sought.has_any_within(highs)) {
                continue;
            }
            list.read_page(number, &mut page)?;
            sought.tick_off(&page);
            if known.is_none() && page.len() == PAGE_DIGESTS {
                let highs = || page.iter().map(|digest| digest.high);
                self.0.push(highs().fold(u64::MAX, u64::min)..=highs().fold(0, u64::max));
            }
        }
        Ok(())
    }
}
