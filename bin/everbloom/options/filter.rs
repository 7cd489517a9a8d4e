//! The options that describe a filter.

use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use everbloom::{FilterConfig, FilterStats, Hashing, Layout};

use crate::options::{Given, parse};

// No option has a default here, because only those given are compared with an existing filter.
#[derive(clap::Args)]
#[command(next_help_heading = "Filter")]
pub struct FilterOptions {
    /// Keys to make room for at first, such as 10M; none is needed
    #[arg(long, value_name = "N", value_parser = parse::count, allow_negative_numbers = true)]
    capacity: Option<u64>,

    /// The most false positives, such as 0.1% or 1e-6 [default: 1e-12]
    #[arg(long, value_name = "P", value_parser = parse::rate, allow_negative_numbers = true)]
    fp_rate: Option<f64>,

    /// Never grow: take less space, and refuse keys past the capacity
    #[arg(long)]
    fixed: bool,

    /// Keep 16 bytes a key on disk, for remove, merge and rebuilds
    #[arg(long)]
    keep_digests: bool,

    /// Forget a key this long after its last insert, such as 24h
    #[arg(long, value_name = "TIME", value_parser = parse::duration)]
    window: Option<Duration>,

    /// With --window: a repeat does not extend a key's life
    #[arg(long)]
    no_renew: bool,

    /// Keys are documents: one is seen if an earlier one is this alike, such as 0.8
    #[arg(long, value_name = "J", value_parser = parse::share, conflicts_with = "ngrams", allow_negative_numbers = true)]
    similar: Option<f64>,

    /// Keys are documents: one is seen if enough of its runs of N words are, such as 13
    #[arg(long, value_name = "N")]
    ngrams: Option<u32>,

    /// With --ngrams: more than this share makes a match, and 0 means any [default: 0.8]
    #[arg(long, value_name = "SHARE", value_parser = parse::share, allow_negative_numbers = true)]
    overlap: Option<f64>,

    /// Grow by a chain of Bloom layers, each this many times larger
    #[arg(long, value_name = "N", hide_short_help = true)]
    growth: Option<u32>,

    /// The hash seed; filters can be merged only if they share it [default: random]
    #[arg(long, value_name = "N", hide_short_help = true)]
    seed: Option<u64>,

    /// A table alone, or a chain of Bloom layers [default: a table, after a blocked layer if there is
    /// a capacity and a loose rate]
    #[arg(long, value_parser = layouts(), hide_short_help = true)]
    layout: Option<Layout>,

    /// How the classic layout derives its probes [default: enhanced-double]
    #[arg(long, value_parser = hashings(), hide_short_help = true)]
    hashing: Option<Hashing>,

    /// The size of a classic filter, given outright
    #[arg(long, value_name = "M", value_parser = parse::count, hide_short_help = true)]
    bits: Option<u64>,

    /// The probes for each key of a classic filter, given outright
    #[arg(long, value_name = "K", hide_short_help = true)]
    hashes: Option<u32>,
}

fn layouts() -> impl TypedValueParser<Value = Layout> {
    let table = "Grows in place. The smallest and fastest at a strict rate";
    let blocked = "Bloom bits in a few cache lines of one page: the fastest at a loose rate";
    let classic =
        "Bloom bits anywhere in the layer: the smallest at a loose rate, and it must fit in memory";
    let all = [("table", table), ("blocked", blocked), ("classic", classic)];
    let all = all.map(|(name, help)| PossibleValue::new(name).help(help));
    PossibleValuesParser::new(all).try_map(|name| name.parse::<Layout>())
}

fn hashings() -> impl TypedValueParser<Value = Hashing> {
    PossibleValuesParser::new(["enhanced-double", "triple"]).try_map(|name| name.parse::<Hashing>())
}

/// Whether a filter was made with `--bits`, and so has no key limit and promises no rate.
pub fn has_explicit_bits(stats: &FilterStats) -> bool {
    stats.layers.iter().any(|layer| layer.budget >= 1.0)
}

/// What a filter's count and capacity count.
pub fn unit(stats: &FilterStats) -> &'static str {
    match (stats.similar, stats.ngrams) {
        (Some(_), _) => "document",
        (_, Some(_)) => "n-gram",
        _ => "key",
    }
}

impl FilterOptions {
    /// The settings that were given, and no others.
    pub fn config(&self) -> FilterConfig {
        FilterConfig::default()
            .given(self.capacity, FilterConfig::capacity)
            .given(self.fp_rate, FilterConfig::fp_rate)
            .given(self.fixed.then_some(true), FilterConfig::fixed)
            .given(self.keep_digests.then_some(true), FilterConfig::keep_digests)
            .given(self.window, FilterConfig::window)
            .given(self.no_renew.then_some(false), FilterConfig::renew)
            .given(self.similar, FilterConfig::similar)
            .given(self.ngrams, FilterConfig::ngrams)
            .given(self.overlap, FilterConfig::overlap)
            .given(self.growth, FilterConfig::growth)
            .given(self.seed, FilterConfig::seed)
            .given(self.layout, FilterConfig::layout)
            .given(self.hashing, FilterConfig::hashing)
            .given(self.bits, FilterConfig::bits)
            .given(self.hashes, FilterConfig::hashes)
    }
}
