//! Which settings a filter may have, whether a caller gave them or a file.

use std::fmt::Display;
use std::ops::RangeInclusive;

use crate::filter::{BloomShape, GrowsBy, Layout, Settings, Window, classic};
use crate::{Error, Result};

pub(super) const CAPACITY_MAX: u64 = 1 << 40;
pub(super) const FP_RATE_MIN: f64 = 1e-15;
pub(super) const GROWTH_MAX: u32 = 32_768;
const WINDOW_MICROS_MAX: u64 = 100 * 31_557_600 * 1_000_000;

impl Settings {
    /// Whether settings that were read from a file may be used.
    pub fn is_valid(&self) -> bool {
        self.validate().is_ok()
    }

    pub(super) fn validate(&self) -> Result<()> {
        in_range("capacity", self.capacity, 1..=CAPACITY_MAX)?;
        check_fp_rate(self.fp_rate)?;
        check_fp_rate(self.created_fp_rate)?;
        in_range("growth", self.growth, 1..=GROWTH_MAX)?;
        refuse(
            self.layout == Layout::Table && self.grows_by != GrowsBy::Table,
            "a chain cannot be made of tables",
        )?;
        if let Some((bits, hashes)) = self.explicit {
            in_range("bits", bits, 1..=BloomShape::BITS_MAX)?;
            in_range("hashes", hashes, 1..=classic::HASHES_MAX)?;
            refuse(
                !self.fixed || self.layout != Layout::Classic,
                "a filter with explicit bits is a fixed classic array, and cannot grow",
            )?;
        }
        if let Some(Window { micros, .. }) = self.window {
            refuse(
                !(1..=WINDOW_MICROS_MAX).contains(&micros) || !micros.is_multiple_of(1000),
                "the window must be from 1 ms to 100 years",
            )?;
            refuse(self.explicit.is_some(), "a filter with a window cannot have explicit bits")?;
            refuse(self.fixed, "a filter with a window cannot be fixed")?;
            refuse(self.keep_digests, "a filter with a window cannot keep digests")?;
        }
        self.check_documents()
    }
}

pub(crate) fn check_fp_rate(rate: f64) -> Result<()> {
    if (FP_RATE_MIN..1.0).contains(&rate) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "the false-positive rate must be at least {FP_RATE_MIN:e} and below 1, but is {rate:?}"
    )))
}

pub(super) fn refuse(wrong: bool, message: &str) -> Result<()> {
    if wrong { Err(Error::Invalid(message.to_owned())) } else { Ok(()) }
}

pub(super) fn in_range<T: PartialOrd + Display>(
    name: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    let (min, max) = range.into_inner();
    Err(Error::Invalid(format!("{name} must be from {min} to {max}, but is {value}")))
}
