//! What a caller asks of a filter, and how that combines with defaults.

pub(super) mod documents;
pub(super) mod limits;
pub(super) mod resolve;

use crate::setters::setters;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{DocumentOptions, GrowsBy, Hashing, KeyForm, Layout, Settings};

/// The settings to create a filter with.
///
/// What is left out takes its default in a new filter, and is not compared with an existing one.
/// Values are checked when the config is used.
///
/// ```
/// use everbloom::FilterConfig;
///
/// let config = FilterConfig::new(1_000_000, 0.001).keep_digests(true);
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct FilterConfig {
    capacity: Option<u64>,
    fp_rate: Option<f64>,
    fixed: Option<bool>,
    keep_digests: Option<bool>,
    window: Option<Duration>,
    event_time: Option<bool>,
    renew: Option<bool>,
    growth: Option<u32>,
    seed: Option<u64>,
    layout: Option<Layout>,
    hashing: Option<Hashing>,
    bits: Option<u64>,
    hashes: Option<u32>,
    trim: Option<bool>,
    lowercase: Option<bool>,
    hex: Option<bool>,
    command_form: Option<KeyForm>,
    documents: DocumentOptions,
}

impl FilterConfig {
    /// A filter that starts with room for `capacity` keys and stays within `fp_rate` as it grows.
    pub fn new(capacity: u64, fp_rate: f64) -> Self {
        Self::default().capacity(capacity).fp_rate(fp_rate)
    }

    setters! {
        /// The keys to make room for, in all or in each window: 1 to 2^40. None is needed, but at a
        /// loose rate it makes a filter smaller and faster. An existing filter ignores it.
        fn capacity(capacity: u64) { self.capacity = Some(capacity) }
        /// The most that absent keys may be reported present: 1e-15 to below 1, by default 1e-12.
        fn fp_rate(fp_rate: f64) { self.fp_rate = Some(fp_rate) }
        /// A fixed filter is smaller than a growing one, and refuses keys past its capacity.
        fn fixed(fixed: bool) { self.fixed = Some(fixed) }
        /// Keeps 16 bytes a key on disk, which allows removing keys and rebuilding the filter.
        fn keep_digests(keep_digests: bool) { self.keep_digests = Some(keep_digests) }
        /// Forgets a key between one and 1.25 windows after its last insert. The window is rounded up
        /// to whole milliseconds, and may be up to 100 years.
        fn window(window: Duration) { self.window = Some(window) }
        /// Measures the window by a clock that the caller advances, in place of the system's.
        fn event_time(event_time: bool) { self.event_time = Some(event_time) }
        /// Whether a repeat starts a key's time in the window again, which is the default. If not, a
        /// key is new again between one and 1.25 windows after the insert that found it new, however
        /// often it repeats. A false positive passes for a repeat, and is not recorded.
        fn renew(renew: bool) { self.renew = Some(renew) }
        /// Asks for a chain of Bloom layers, each for this many times the keys of the last: 1 to 32,768.
        /// From 32 layers on, 1 counts as 2.
        fn growth(growth: u32) { self.growth = Some(growth) }
        /// The hash seed, random by default. Filters must share it to be merged.
        fn seed(seed: u64) { self.seed = Some(seed) }
        /// Asks for a table alone, or for a chain of Bloom layers. By default a filter is one table;
        /// with a capacity and a loose rate, a blocked layer comes first.
        fn layout(layout: Layout) { self.layout = Some(layout) }
        /// How the classic layout derives its probes.
        fn hashing(hashing: Hashing) { self.hashing = Some(hashing) }
        /// Makes one classic array of exactly this many bits, with no key limit and no promised rate.
        fn bits(bits: u64) { self.bits = Some(bits) }
        /// The bits a key sets in an array given by [`bits`](Self::bits): 1 to 128, by default the
        /// best number for the capacity.
        fn hashes(hashes: u32) { self.hashes = Some(hashes) }
        /// Strips the white space around each key that is text. See [`KeyForm`].
        fn trim(trim: bool) { self.trim = Some(trim) }
        /// Puts each key that is text in lower case. See [`KeyForm`].
        fn lowercase(lowercase: bool) { self.lowercase = Some(lowercase) }
        /// Takes each key that is hexadecimal text for the bytes that it spells. See [`KeyForm`].
        fn hex(hex: bool) { self.hex = Some(hex) }
        /// Makes each key a document, which is seen if an earlier one has a Jaccard similarity of about
        /// `threshold` or more, over word 5-grams: 0.2 to 1. The rate and the capacity are for documents.
        ///
        /// ```
        /// use everbloom::{FilterConfig, Store};
        ///
        /// let store = Store::temporary()?;
        /// let pages = store.filter("pages", FilterConfig::default().similar(0.8))?;
        /// let texts = ["A fox ran over the hill.", "a fox ran, over the HILL", "A dog slept."];
        /// assert_eq!(pages.insert_many(texts)?, [true, false, true]);
        /// # Ok::<(), everbloom::Error>(())
        /// ```
        fn similar(threshold: f64) { self.documents.similar = Some(threshold) }
        /// Makes each key a document, which is seen if more than the [`overlap`](Self::overlap) of its
        /// distinct runs of so many words are in the filter: 1 to 200. The rate is for a document of up
        /// to 10,000 words, and the capacity is in n-grams.
        fn ngrams(words: u32) { self.documents.ngrams = Some(words) }
        /// The share for [`ngrams`](Self::ngrams): from 0, for any, to 1, for all; by default 0.8. With
        /// an existing filter it applies to the handle, as [`Filter::with_overlap`](crate::Filter::with_overlap).
        fn overlap(share: f64) { self.documents.overlap = Some(share) }
    }

    /// Takes from `other` whatever is not given here.
    pub fn or(self, mut other: Self) -> Self {
        if let Some(Layout::Blocked | Layout::Table) = self.layout {
            (other.hashing, other.bits, other.hashes) = (None, None, None);
        }
        if self.layout == Some(Layout::Table) {
            other.growth = None;
        }
        if self.asks_for_chain() {
            other.layout = other.layout.filter(|&layout| layout != Layout::Table);
        }
        Self {
            capacity: self.capacity.or(other.capacity),
            fp_rate: self.fp_rate.or(other.fp_rate),
            fixed: self.fixed.or(other.fixed),
            keep_digests: self.keep_digests.or(other.keep_digests),
            window: self.window.or(other.window),
            event_time: self.event_time.or(other.event_time),
            renew: self.renew.or(other.renew),
            growth: self.growth.or(other.growth),
            seed: self.seed.or(other.seed),
            layout: self.layout.or(other.layout),
            hashing: self.hashing.or(other.hashing),
            bits: self.bits.or(other.bits),
            hashes: self.hashes.or(other.hashes),
            trim: self.trim.or(other.trim),
            lowercase: self.lowercase.or(other.lowercase),
            hex: self.hex.or(other.hex),
            command_form: self.command_form.or(other.command_form),
            documents: self.documents.or(other.documents),
        }
    }

    /// For a replacement: takes from the old filter whatever is not given here, but for a chain
    /// that nobody asked for.
    pub(crate) fn replacing(self, old: &Settings) -> Self {
        let mut inherited = Self::from(old);
        if old.grows_by == GrowsBy::FormerDefault {
            let is_plain = self.capacity.is_none()
                && !self.fixed.unwrap_or(old.fixed)
                && !self.keep_digests.unwrap_or(old.keep_digests);
            (inherited.layout, inherited.growth) = (is_plain.then_some(Layout::Table), None);
        }
        self.or(inherited)
    }

    /// Gives a capacity for reports to show if there is none, without letting it choose the layers.
    #[cfg(feature = "server")]
    pub(crate) fn or_nominal_capacity(self, capacity: u64) -> Self {
        // With explicit bits, the capacity chooses the number of hashes.
        if self.capacity.is_some() || self.bits.is_some() {
            return self;
        }
        let table = Some(self.layers().0).filter(|&layout| layout == Layout::Table);
        Self { capacity: Some(capacity), layout: self.layout.or(table), ..self }
    }

    fn asks_for_chain(&self) -> bool {
        self.growth.is_some() || self.hashing.is_some() || self.bits.is_some()
    }

    /// Like [`or`](Self::or), but passes over the defaults that what is given here rules out.
    #[cfg(feature = "server")]
    pub(crate) fn over(self, mut defaults: Self) -> Self {
        if self.keep_digests == Some(true) || self.fixed == Some(true) {
            (defaults.window, defaults.event_time, defaults.renew) = (None, None, None);
        }
        if self.window.is_some() {
            (defaults.fixed, defaults.keep_digests) = (None, None);
        }
        let is_sized = self.capacity.is_some() || self.fp_rate.is_some() || self.growth.is_some();
        if self.has_documents() {
            defaults.hex = None;
        }
        if self.documents.ngrams.is_some() {
            defaults.renew = None;
        }
        if is_sized || self.window.is_some() || self.has_documents() {
            (defaults.bits, defaults.hashes) = (None, None);
        }
        self.or(defaults)
    }

    #[cfg(feature = "sled")]
    pub(crate) fn has_window(&self) -> bool {
        self.window.is_some()
    }

    /// Whether it makes each key a document.
    #[doc(hidden)]
    pub fn has_documents(&self) -> bool {
        self.documents.similar.is_some() || self.documents.ngrams.is_some()
    }

    pub(crate) fn overlap_given(&self) -> Option<f64> {
        self.documents.overlap
    }

    pub(crate) fn command_form(&self) -> KeyForm {
        self.command_form.unwrap_or_default()
    }
}

impl From<&Settings> for FilterConfig {
    fn from(settings: &Settings) -> Self {
        let is_chain = settings.grows_by != GrowsBy::Table;
        Self {
            capacity: Some(settings.capacity),
            fp_rate: Some(settings.fp_rate),
            fixed: Some(settings.fixed),
            keep_digests: Some(settings.keep_digests),
            window: settings.window.map(|window| Duration::from_micros(window.micros)),
            event_time: Some(settings.window.is_some_and(|window| window.event_time)),
            renew: Some(settings.renews()),
            growth: is_chain.then_some(settings.growth),
            // An imported filter has none to pass on.
            seed: settings.imported_from().is_none().then_some(settings.seed),
            layout: Some(settings.layout).filter(|&layout| is_chain || layout == Layout::Table),
            hashing: (settings.layout == Layout::Classic).then_some(settings.hashing),
            bits: settings.explicit.map(|(bits, _)| bits),
            hashes: settings.explicit.map(|(_, hashes)| hashes),
            trim: Some(settings.form.trim),
            lowercase: Some(settings.form.lowercase),
            hex: Some(settings.form.hex),
            command_form: Some(settings.command_form),
            documents: DocumentOptions::of(settings.documents),
        }
    }
}
