//! From a config to the settings of a new filter, and comparing it with those of an existing one.

use std::fmt::Display;
use std::time::Duration;

use super::FilterConfig;
use super::limits::{CAPACITY_MAX, FP_RATE_MIN, GROWTH_MAX, refuse};
use crate::filter::{
    GrowsBy, Hash, ImportSource, KeyForm, Layout, Settings, Window, classic, with_overlap,
};
use crate::{Error, Result};

/// A table grows to this size so quickly that it makes no room for it ahead.
pub(in crate::filter) const CAPACITY_DEFAULT: u64 = 100_000;
/// So strict that no one who names no rate loses a record to it.
const FP_RATE_DEFAULT: f64 = 1e-12;
const GROWTH_DEFAULT: u32 = 2;
/// From this rate down, a table is smaller than a Bloom layer that was told its size.
const TABLE_RATE_MAX: f64 = 1e-9;

impl FilterConfig {
    /// The first layer of a new filter, and what follows it.
    pub(super) fn layers(&self) -> (Layout, GrowsBy) {
        let is_strict = self.fp_rate.unwrap_or(FP_RATE_DEFAULT) <= TABLE_RATE_MAX;
        // Such a filter is always one layer of the right size, or soon is again.
        let fits_itself = self.fixed == Some(true) || self.keep_digests == Some(true);
        match self.layout {
            Some(Layout::Table) => (Layout::Table, GrowsBy::Table),
            Some(layout) => (layout, GrowsBy::Chain),
            None if self.hashing.is_some() || self.bits.is_some() => {
                (Layout::Classic, GrowsBy::Chain)
            }
            None if self.growth.is_some() || (fits_itself && !is_strict) => {
                (Layout::Blocked, GrowsBy::Chain)
            }
            None if is_strict || self.capacity.is_none() || self.window.is_some() => {
                (Layout::Table, GrowsBy::Table)
            }
            None => (Layout::Blocked, GrowsBy::Table),
        }
    }

    /// The settings of a new filter.
    pub(crate) fn resolve(&self, random_seed: u64) -> Result<Settings> {
        let capacity = self.capacity.unwrap_or(CAPACITY_DEFAULT);
        let fp_rate = self.fp_rate.unwrap_or(FP_RATE_DEFAULT);
        let event_time = self.event_time.unwrap_or(false);
        let wants_classic = self.hashing.is_some() || self.bits.is_some();
        let (layout, grows_by) = self.layers();
        refuse(
            self.growth.is_some() && layout == Layout::Table,
            "a table grows in place, and has no growth factor; leave out the layout or the growth",
        )?;
        refuse(
            wants_classic && layout != Layout::Classic,
            "hashing, bits and hashes are settings of the classic layout; choose it or leave them out",
        )?;
        refuse(
            self.hashes.is_some() && self.bits.is_none(),
            "hashes needs bits as well; give both, or a capacity and a rate",
        )?;
        refuse(event_time && self.window.is_none(), "event time needs a window")?;
        let renew = self.renew.unwrap_or(true);
        refuse(!renew && self.window.is_none(), "no-renew needs a window")?;
        let hashes_for =
            |bits| self.hashes.unwrap_or(classic::best_hashes(bits as f64 / capacity as f64));
        let mut settings = Settings {
            capacity,
            fp_rate,
            created_fp_rate: fp_rate,
            fixed: self.fixed.unwrap_or(self.bits.is_some()),
            keep_digests: self.keep_digests.unwrap_or(false),
            growth: self.growth.unwrap_or(GROWTH_DEFAULT),
            seed: self.seed.unwrap_or(random_seed),
            hash: match layout {
                Layout::Blocked | Layout::Table => Hash::Xxh3,
                Layout::Classic => Hash::Murmur3,
            },
            layout,
            grows_by,
            hashing: self.hashing.unwrap_or_default(),
            explicit: self.bits.map(|bits| (bits, hashes_for(bits))),
            window: self.window.map(|window| Window {
                micros: window_micros(window),
                event_time,
                renew,
            }),
            form: KeyForm {
                trim: self.trim.unwrap_or(false),
                lowercase: self.lowercase.unwrap_or(false),
                hex: self.hex.unwrap_or(false),
            },
            command_form: self.command_form(),
            documents: self.documents.resolve()?,
        };
        if self.capacity.is_none() && !settings.fixed {
            settings.capacity /= settings.keys_each();
        }
        settings.validate()?;
        Ok(settings)
    }

    /// Fails if a given setting contradicts those of the existing filter `name`.
    pub(crate) fn check(&self, name: &str, settings: &Settings) -> Result<()> {
        let has = Self::from(settings);
        let fp_rate = self.fp_rate.filter(|&rate| rate != settings.created_fp_rate);
        let shown =
            |window| humantime::Duration::from(Duration::from_micros(window_micros(window)));
        same(name, "false-positive rate", has.fp_rate, fp_rate)?;
        same(name, "layout", Some(settings.layout), self.layout)?;
        same(name, "hashing", has.hashing, self.hashing)?;
        same(name, "bits", has.bits, self.bits)?;
        same(name, "hashes", has.hashes, self.hashes)?;
        same(name, "fixed", has.fixed, self.fixed)?;
        same(name, "keep-digests", has.keep_digests, self.keep_digests)?;
        same(name, "window", has.window.map(shown), self.window.map(shown))?;
        same(name, "event-time", has.event_time, self.event_time)?;
        same(name, "renew", has.renew, self.renew)?;
        same(name, "trim", has.trim, self.trim)?;
        same(name, "lowercase", has.lowercase, self.lowercase)?;
        same(name, "hex", has.hex, self.hex)?;
        same(name, "similar", has.documents.similar, self.documents.similar)?;
        same(name, "ngrams", has.documents.ngrams, self.documents.ngrams)?;
        if let Some(overlap) = self.documents.overlap {
            with_overlap(settings.documents, overlap)?;
        }
        same(name, "growth", Some(settings.growth), self.growth)?;
        same(name, "seed", has.seed, self.seed)
    }
}

impl Settings {
    /// For another library's filter. Its figures are brought within our limits.
    pub fn imported(
        source: ImportSource,
        capacity: u64,
        fp_rate: f64,
        growth: Option<u64>,
    ) -> Result<Self> {
        let growth = growth.filter(|&growth| growth > 0).unwrap_or(GROWTH_DEFAULT.into());
        let config = FilterConfig::new(capacity.clamp(1, CAPACITY_MAX), fp_rate.max(FP_RATE_MIN))
            .growth(growth.min(GROWTH_MAX.into()) as u32);
        Ok(Self { hash: Hash::Imported(source), grows_by: GrowsBy::Table, ..config.resolve(0)? })
    }
}

fn window_micros(window: Duration) -> u64 {
    u64::try_from(window.as_nanos().div_ceil(1_000_000) * 1000).unwrap_or(u64::MAX)
}

fn same<T: PartialEq + Display>(
    filter: &str,
    setting: &'static str,
    existing: Option<T>,
    requested: Option<T>,
) -> Result<()> {
    match requested {
        Some(requested) if existing.as_ref() != Some(&requested) => Err(Error::Mismatch {
            filter: filter.to_owned(),
            setting,
            existing: existing.map_or_else(|| "unset".to_owned(), |value| value.to_string()),
            requested: requested.to_string(),
        }),
        _ => Ok(()),
    }
}
