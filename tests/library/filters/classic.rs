//! The textbook filter, against the textbook's formula.

use everbloom::{Filter, FilterConfig, Hashing};

use super::rates::false_hits;
use crate::support::{Place, assert_holds, fill};

const HASHINGS: [Hashing; 2] = [Hashing::EnhancedDouble, Hashing::Triple];

/// The measured rate over (1 - e^(-kn/m))^k, from enough probes to expect 2,000 hits.
fn measured_over_formula(filter: &Filter, keys: u64) -> f64 {
    let layer = &filter.stats().layers[0];
    let hashes = f64::from(layer.hashes);
    let formula = (1.0 - (-hashes * keys as f64 / layer.bits as f64).exp()).powf(hashes);
    false_hits(filter, (2_000.0 / formula) as u64) as f64 / 2_000.0
}

fn check_a_million_keys(rate: f64) {
    for hashing in HASHINGS {
        let config = FilterConfig::new(1_000_000, rate).fixed(true).hashing(hashing).seed(1);
        let place = Place::new();
        let filter = place.open().filter("f", config).unwrap();
        fill(&filter, 0..1_000_000);
        let ratio = measured_over_formula(&filter, 1_000_000);
        println!("{hashing} at {rate:e}: {ratio:.3} times the formula");
        assert!((0.9..=1.1).contains(&ratio), "{hashing} at {rate:e}: {ratio}");
    }
}

#[test]
fn both_schemes_match_the_formula_at_1e_2_and_1e_3() {
    check_a_million_keys(1e-2);
    check_a_million_keys(1e-3);
}

#[test]
fn both_schemes_match_the_formula_at_1e_4() {
    check_a_million_keys(1e-4);
}

#[test]
fn explicit_bits_are_not_rounded_and_take_any_number_of_keys() {
    let place = Place::new();
    let store = place.open();
    let array = |name, bits| {
        let filter = store.filter(name, FilterConfig::default().bits(bits).hashes(7).seed(1));
        let filter = filter.unwrap();
        fill(&filter, 0..3_714);
        assert_eq!(filter.stats().layers.iter().map(|l| l.bits).collect::<Vec<_>>(), [bits]);
        filter
    };
    let tight = array("tight", 26_048);
    let hits = false_hits(&tight, 100_000);
    println!("{hits} hits");
    assert!((3_700..=4_300).contains(&hits), "{hits}");
    assert!((0.037..=0.043).contains(&tight.stats().estimated_fp_rate));

    let saturated = array("saturated", 64);
    assert_eq!(false_hits(&saturated, 10_000), 10_000);
    assert_eq!(saturated.measure().unwrap().estimated_fp_rate, 1.0);
}

#[test]
fn a_classic_chain_comes_back_from_its_pages_and_from_its_log() {
    for hashing in HASHINGS {
        let place = Place::new();
        let store = place.open();
        let filter = store.filter("f", FilterConfig::new(1_000, 0.01).hashing(hashing)).unwrap();
        fill(&filter, 0..20_000);
        store.checkpoint().unwrap();
        fill(&filter, 20_000..50_000);
        let (killed, before) = (place.copy(), filter.measure().unwrap());
        store.close().unwrap();
        for place in [&place, &killed] {
            let filter = place.open().open_filter("f").unwrap();
            assert_holds(&filter, 0..50_000);
            let after = filter.measure().unwrap();
            assert_eq!((after.count, after.hashing), (before.count, hashing));
            assert_eq!(after.estimated_fp_rate, before.estimated_fp_rate);
        }
    }
}
