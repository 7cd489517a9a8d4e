//! How long a new entry is, which is all that a table's rate depends on.
//!
//! An entry of `n` bits adds 2^-n to the rate. Entries have one length until the sum reaches a
//! ceiling. Then they get longer, and the ceiling rises by a share of the budget. It never reaches
//! the budget, so the rate holds at any size, with no margin for luck.

use serde::{Deserialize, Serialize};

use super::Entry;

/// Each length gets this share of the budget, so that two tables together stay within one budget
/// until each has doubled six times.
const SHARE: f64 = 1.0 / 16.0;
/// It gets no more than this share of what is left.
const SHARE_OF_REST: f64 = 1.0 / 8.0;
/// The first length gets two shares, so that each later one doubles the table. It lasts for at least
/// so many keys, since long entries cost little in a table this small.
const FIRST_KEYS: u64 = 1 << 20;
/// At the strictest rates it lasts for fewer, so that a table can still begin as one page.
const FIRST_KEYS_MIN: u64 = 1 << 10;
const ONE_PAGE_LENGTH_MAX: u8 = 70;
const FIXED_LENGTH_MIN: u8 = 14;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lengths {
    /// It never falls, so no entry is longer.
    length: u8,
    ceiling: f64,
}

impl Lengths {
    /// For a new table that cannot grow, and so can spend its whole budget on its capacity.
    pub fn fixed(budget: f64, capacity: u64) -> Self {
        // At a looser rate, or with fewer keys, an entry would be shorter than its position.
        let length = length_for(capacity, budget.min(SHARE)).max(FIXED_LENGTH_MIN);
        Self { length, ceiling: budget }
    }

    pub fn growing(budget: f64, expected: u64) -> Self {
        // Past what is expected, so that regions grow for room before they must widen.
        let expected = expected.saturating_add(expected / 3);
        let ceiling = 2.0 * SHARE * budget;
        let in_one_page = (ceiling / Entry::rate(ONE_PAGE_LENGTH_MAX)) as u64;
        let keys = in_one_page.clamp(FIRST_KEYS_MIN, FIRST_KEYS).max(expected);
        Self { length: length_for(keys, ceiling), ceiling }
    }

    /// What follows once `count` entries have a rate of `spent`.
    pub fn next(self, budget: f64, spent: f64, count: u64) -> Self {
        Self::lasting(count / 3 + 1, budget, spent, self.length + 1)
    }

    /// For entries that came from two tables, of which the other's were up to `length` bits long.
    pub fn merged(self, length: u8, grows: bool, budget: f64, spent: f64, count: u64) -> Self {
        let longest = self.length.max(length);
        // A table that cannot grow may have spent its whole budget, and no length would then do.
        match !grows || (longest == self.length && spent < self.ceiling) {
            true => Self { length: longest, ..self },
            false => Self::lasting(count / 3 + 1, budget, spent, longest),
        }
    }

    /// The same step, when the log has given the length.
    pub fn at(length: u8, budget: f64, spent: f64) -> Self {
        Self { length, ceiling: spent + share(budget, spent) }
    }

    fn lasting(keys: u64, budget: f64, spent: f64, least: u8) -> Self {
        let length = length_for(keys, share(budget, spent)).max(least).min(Entry::LENGTH_MAX);
        Self::at(length, budget, spent)
    }

    #[inline]
    pub fn length(self) -> u8 {
        self.length
    }

    /// The rate that its entries stay within, until they get longer.
    pub fn ceiling(self) -> f64 {
        self.ceiling
    }

    /// How many more entries may have this length.
    #[inline]
    pub fn room(self, spent: f64) -> u64 {
        ((self.ceiling - spent) / Entry::rate(self.length)) as u64
    }

    /// The lengths and the rate after `keys` distinct keys.
    pub fn after(mut self, budget: f64, keys: u64) -> (Self, f64) {
        let (mut count, mut spent) = (0, 0.0);
        loop {
            let taken = self.room(spent).min(keys - count);
            (count, spent) = (count + taken, spent + taken as f64 * Entry::rate(self.length));
            if count == keys || self.length == Entry::LENGTH_MAX {
                return (self, spent);
            }
            self = self.next(budget, spent, count);
        }
    }

    pub fn is_valid(self) -> bool {
        (1..=Entry::LENGTH_MAX).contains(&self.length) && (0.0..=1.0).contains(&self.ceiling)
    }
}

fn share(budget: f64, spent: f64) -> f64 {
    (budget * SHARE).min((budget - spent) * SHARE_OF_REST).max(0.0)
}

/// The least length at which so many entries stay within `rate`.
fn length_for(keys: u64, rate: f64) -> u8 {
    let holds = |&length: &u8| keys as f64 * Entry::rate(length) <= rate;
    (1..Entry::LENGTH_MAX).find(holds).unwrap_or(Entry::LENGTH_MAX)
}
