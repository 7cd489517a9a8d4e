use std::time::Duration;

use super::settings;
use crate::filter::{FilterConfig, GrowsBy, Hashing, Layout, Settings, Window};

const HOUR: Duration = Duration::from_secs(3600);

fn config() -> FilterConfig {
    FilterConfig::default()
}

#[test]
fn nothing_given_means_the_defaults_and_the_random_seed() {
    let got = config().resolve(7).unwrap();
    assert_eq!((got.capacity, got.fp_rate, got.growth, got.seed), (100_000, 1e-12, 2, 7));
    assert_eq!((got.layout, got.fixed, got.keep_digests), (Layout::Table, false, false));
    assert_eq!(config().seed(1).resolve(7).unwrap().seed, 1);
}

#[test]
fn impossible_settings_are_refused_with_the_reason() {
    let rates = [0.0, 1.0, -1.0, f64::NAN, 1e-320, f64::INFINITY]
        .map(|rate| (config().fp_rate(rate), "at least 1e-15 and below 1"));
    let others = [
        (config().capacity(0), "capacity must be from 1 to 1099511627776"),
        (config().capacity(u64::MAX), "capacity must be from 1 to"),
        (config().growth(0), "growth must be from 1 to 32768"),
        (config().growth(2).layout(Layout::Table), "no growth factor"),
        (config().bits(0), "bits must be from 1 to"),
        (config().bits(64).hashes(0), "hashes must be from 1 to 128"),
        (config().hashes(7), "hashes needs bits"),
        (config().bits(64).fixed(false), "cannot grow"),
        (config().hashing(Hashing::Triple).layout(Layout::Blocked), "classic layout"),
        (config().event_time(true), "needs a window"),
        (config().window(Duration::ZERO), "from 1 ms to 100 years"),
        (config().window(Duration::MAX), "from 1 ms to 100 years"),
        (config().window(HOUR).fixed(true), "cannot be fixed"),
        (config().window(HOUR).keep_digests(true), "cannot keep digests"),
        (config().window(HOUR).bits(64), "cannot have explicit bits"),
    ];
    for (config, reason) in rates.into_iter().chain(others) {
        let error = config.resolve(0).unwrap_err().to_string();
        assert!(error.contains(reason), "{config:?}: {error}");
    }
}

#[test]
fn only_an_option_that_was_given_chooses_the_chain() {
    let (loose, sized) = (|| config().fp_rate(0.01), || FilterConfig::new(1000, 0.01));
    let (table, chain) = ((Layout::Table, GrowsBy::Table), (Layout::Blocked, GrowsBy::Chain));
    for (config, layers) in [
        (loose(), table),
        (config().capacity(1000), table),
        (config().fixed(true), table),
        (config().keep_digests(true), table),
        (sized().window(HOUR), table),
        (sized().layout(Layout::Table).keep_digests(true), table),
        (sized(), (Layout::Blocked, GrowsBy::Table)),
        (loose().keep_digests(true), chain),
        (config().growth(2), chain),
        (config().layout(Layout::Blocked).window(HOUR), chain),
        (config().hashing(Hashing::Triple), (Layout::Classic, GrowsBy::Chain)),
    ] {
        let got = settings(config.clone());
        assert_eq!((got.layout, got.grows_by), layers, "{config:?}");
    }
}

#[test]
fn a_replacement_keeps_a_chain_only_if_that_was_asked_for() {
    let asked = settings(FilterConfig::new(1000, 0.01).growth(2));
    let former = Settings { grows_by: GrowsBy::FormerDefault, ..asked.clone() };
    assert_eq!(settings(config().replacing(&asked)), asked);
    assert_eq!(settings(config().replacing(&former)).layout, Layout::Table);
    assert_eq!(settings(config().growth(4).replacing(&former)).grows_by, GrowsBy::Chain);
    assert_eq!(settings(config().or((&former).into())).grows_by, GrowsBy::Chain);
}

#[test]
fn bits_make_a_fixed_classic_array_with_the_best_hashes() {
    let got = settings(config().bits(35_599).capacity(3_714));
    assert_eq!((got.layout, got.fixed, got.explicit), (Layout::Classic, true, Some((35_599, 7))));
}

#[test]
fn a_window_is_rounded_up_and_still_matches_what_was_asked() {
    let asked = config().window(Duration::from_micros(1_001));
    let got = settings(asked.clone());
    assert_eq!(got.window, Some(Window { micros: 2_000, event_time: false, renew: true }));
    asked.check("f", &got).unwrap();
}

#[test]
fn only_given_settings_are_compared_and_capacity_never() {
    let existing = Settings { fp_rate: 0.001, ..settings(FilterConfig::new(10, 0.01).seed(5)) };
    for fine in [config(), FilterConfig::new(99, 0.01), config().fp_rate(0.001).fixed(false)] {
        fine.check("f", &existing).unwrap();
    }
    for (asked, difference) in [
        (config().fp_rate(0.02), "false-positive rate 0.001, but 0.02"),
        (config().layout(Layout::Classic), "layout blocked, but classic"),
        (config().hashing(Hashing::Triple), "hashing unset, but triple"),
        (config().bits(64), "bits unset, but 64"),
        (config().hashes(3), "hashes unset, but 3"),
        (config().fixed(true), "fixed false, but true"),
        (config().keep_digests(true), "keep-digests false, but true"),
        (config().window(HOUR), "window unset, but 1h"),
        (config().event_time(true), "event-time false, but true"),
        (config().growth(4), "growth 2, but 4"),
        (config().seed(6), "seed 5, but 6"),
    ] {
        let error = asked.check("f", &existing).unwrap_err().to_string();
        assert!(error.contains(difference), "{error}");
    }
}

#[test]
fn a_filter_like_another_has_its_settings_except_those_given() {
    let array = settings(config().bits(99).hashing(Hashing::Triple).keep_digests(true).seed(3));
    let windowed = settings(FilterConfig::new(5, 0.2).window(HOUR).event_time(true).growth(3));
    let (table, outgrown) = (settings(config().fp_rate(0.1)), settings(FilterConfig::new(5, 0.1)));
    for original in [&array, &windowed, &table, &outgrown] {
        assert_eq!(&config().or(original.into()).resolve(9).unwrap(), original);
    }
    let blocked = settings(config().layout(Layout::Blocked).or((&array).into()));
    assert_eq!((blocked.layout, blocked.explicit, blocked.seed), (Layout::Blocked, None, 3));
}

#[test]
fn settings_from_a_file_are_held_to_the_same_rules() {
    let good = settings(config());
    assert!(good.is_valid());
    assert!(!Settings { created_fp_rate: f64::NAN, ..good.clone() }.is_valid());
    assert!(!Settings { explicit: Some((64, 3)), fixed: true, ..good.clone() }.is_valid());
    assert!(
        !Settings { window: Some(Window { micros: 3, event_time: false, renew: true }), ..good }
            .is_valid()
    );
}

#[test]
fn names_parse_back_and_a_wrong_one_lists_the_right_ones() {
    assert_eq!(Hashing::EnhancedDouble.to_string(), "enhanced-double");
    assert_eq!("classic".parse::<Layout>().unwrap(), Layout::Classic);
    let error = "double".parse::<Hashing>().unwrap_err().to_string();
    assert!(error.contains("enhanced-double") && error.contains("triple"), "{error}");
}
