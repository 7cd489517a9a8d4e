use std::time::Duration;

use super::{
    Array, LAYOUTS, assert_close, bloom, first_layer, for_each_bit, random_digest, settings,
};
use crate::filter::{Blocked, Classic};
use crate::filter::{BloomShape, FilterConfig, Hashing, LayerSpec, Settings};
use crate::filter::{Room, expected_rate, folded, next_layer, plan, rebuilt_layer};

fn chain_for(settings: &Settings, keys: u64) -> Vec<LayerSpec> {
    let mut chain = Vec::new();
    while capacity(&chain) < keys {
        chain.push(next_layer(settings, &chain).unwrap().unwrap());
    }
    chain
}

fn capacity(chain: &[LayerSpec]) -> u64 {
    chain.iter().map(|layer| layer.capacity).sum()
}

fn budget(chain: &[LayerSpec]) -> f64 {
    chain.iter().map(|layer| layer.budget).sum()
}

#[track_caller]
fn assert_meets_its_budget(layer: LayerSpec, seeds: u64) {
    for seed in 0..seeds {
        let rate = Array::filled(bloom(&layer), layer.capacity, seed).meter().rate();
        assert!(rate <= layer.budget, "{rate:e} with seed {seed} in {layer:?}");
    }
}

fn small_layers_meet_their_budget(seeds: u64) {
    for layout in LAYOUTS {
        for rate in [0.999, 0.5, 0.1, 1e-2, 2e-3, 1e-4, 1e-6, 1e-9, 1e-15] {
            for capacity in [1, 5_000] {
                let config = FilterConfig::new(capacity, rate).layout(layout);
                assert_meets_its_budget(first_layer(config), seeds);
            }
        }
    }
}

#[test]
fn small_layers_meet_their_budget_whatever_the_seed() {
    small_layers_meet_their_budget(30);
}

#[test]
#[ignore = "takes half a minute"]
fn small_layers_meet_their_budget_with_thousands_of_seeds() {
    small_layers_meet_their_budget(3_000);
}

#[test]
fn a_fixed_filter_is_within_12_percent_of_the_textbook_size() {
    // Ten rates to a decade, from 1e-2 to 1e-9.
    for rate in (20..=90).map(|tenths| 10_f64.powf(-f64::from(tenths) / 10.0)) {
        let plan = plan(&FilterConfig::new(1_000_000, rate).fixed(true).growth(2)).unwrap();
        assert_close(plan.bits as f64, plan.textbook_bits as f64, 0.12, rate);
    }
}

#[test]
fn a_chain_grown_a_thousandfold_takes_at_most_20_bits_a_key() {
    let chain = chain_for(&settings(FilterConfig::new(10_000, 0.01).growth(2)), 10_000_000);
    let bits: u64 = chain.iter().map(|layer| bloom(layer).bits()).sum();
    assert!(bits <= 20 * capacity(&chain), "{bits} bits for {} keys", capacity(&chain));
}

#[test]
fn growth_from_100_to_2_to_the_40_keys_stays_in_budget_and_then_ends_in_an_error() {
    for layout in LAYOUTS {
        for (rate, growth) in [(0.01, 2), (1e-9, 2), (0.9, 4), (0.01, 1)] {
            let settings = settings(FilterConfig::new(100, rate).growth(growth).layout(layout));
            let mut chain = chain_for(&settings, 1 << 40);
            let error = loop {
                match next_layer(&settings, &chain) {
                    Ok(layer) => chain.push(layer.unwrap()),
                    Err(error) => break error,
                }
            };
            assert!(error.to_string().contains("16 TiB"), "{error}");
            assert!(budget(&chain) < rate);
            for layer in chain {
                assert!(layer.is_valid(), "{layer:?}");
                assert!(expected_rate(bloom(&layer), layer.capacity) <= layer.budget, "{layer:?}");
            }
        }
    }
}

#[test]
fn a_chain_that_has_spent_its_budget_is_an_error() {
    let config = FilterConfig::new(100, 0.01);
    for (budget, config) in
        [(0.01, config.clone()), (0.01, config.clone().growth(2)), (1.0, config)]
    {
        let layer = LayerSpec { budget, ..first_layer(config.clone()) };
        assert!(next_layer(&settings(config.clone()), &[layer]).is_err());
    }
}

#[test]
fn keys_spread_evenly_over_2_to_the_34_bits() {
    const KEYS: u64 = 64_000;
    let classic = |hashing| BloomShape::Classic(Classic { bits: 1 << 34, hashes: 8, hashing });
    let blocked = BloomShape::Blocked(Blocked { unfolded_pages: 1 << 19, folds: 0, lines: 1 });
    for shape in [blocked, classic(Hashing::EnhancedDouble), classic(Hashing::Triple)] {
        // Every four-bit slice of a bit's number must be uniform, from the lowest to the highest.
        let mut counts = [[0_u32; 16]; 31];
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..KEYS {
            for_each_bit(shape, random_digest(&mut random), |bit| {
                (0..31).for_each(|shift| counts[shift][(bit >> shift) as usize % 16] += 1);
            });
        }
        for &count in counts.as_flattened() {
            assert_close(f64::from(count), (KEYS * 8 / 16) as f64, 0.08, shape);
        }
    }
}

#[test]
fn a_fixed_filter_has_one_layer_of_exactly_its_capacity() {
    let settings = settings(FilterConfig::new(1_000, 0.01).fixed(true));
    let chain = chain_for(&settings, 1);
    assert_eq!((chain[0].capacity, chain[0].budget), (1_000, 0.01));
    assert_eq!(next_layer(&settings, &chain).unwrap(), None);
    assert_eq!(rebuilt_layer(&settings, 10, Room::Little).unwrap(), chain[0]);
}

#[test]
fn five_generations_share_the_budget_and_each_starts_with_a_quarter_of_the_capacity() {
    let settings =
        settings(FilterConfig::new(4_000_000, 0.01).growth(2).window(Duration::from_secs(60)));
    let chain = chain_for(&settings, 1 << 32);
    assert_close(chain[0].capacity as f64, 1e6, 0.005, chain[0]);
    assert!(5.0 * budget(&chain) <= 0.01);
}

#[test]
fn a_rebuilt_layer_is_small_and_has_room_to_spare() {
    let settings = settings(FilterConfig::new(10_000, 0.01).keep_digests(true));
    let layer = rebuilt_layer(&settings, 10_000_000, Room::Little).unwrap();
    assert!(layer.capacity >= 10_800_000 && bloom(&layer).bits() <= 135_000_000, "{layer:?}");
    assert_eq!(layer.budget, 0.005);
    assert!(rebuilt_layer(&settings, 0, Room::Little).unwrap().is_valid());
    assert!(rebuilt_layer(&settings, u64::MAX, Room::Little).is_err());
}

#[test]
fn a_layer_that_is_rebuilt_to_grow_takes_at_most_sixteen_bits_a_key() {
    let settings = settings(FilterConfig::new(10_000, 0.01).keep_digests(true));
    for keys in [1_000_000, 18_000_000, 1 << 32] {
        let layer = rebuilt_layer(&settings, keys, Room::ToGrow).unwrap();
        assert!(
            layer.capacity >= keys + keys / 2 && bloom(&layer).bits() <= 16 * keys,
            "{layer:?}"
        );
        let next = next_layer(&settings, &[layer]).unwrap().unwrap();
        assert!(next.capacity < keys / 2 && layer.budget + next.budget < 0.01, "{next:?}");
    }
}

#[test]
fn a_layer_folds_as_far_as_its_keys_allow() {
    // Among them are page counts just over a power of two, whose last page is nearly unused.
    for capacity in [8_000, 13_000, 25_000, 47_000, 100_000] {
        let layer = first_layer(FilterConfig::new(capacity, 0.01));
        assert_eq!(folded(&layer, layer.capacity), None);
        assert_eq!(bloom(&folded(&layer, 0).unwrap()).pages(), 1);
        for keys in [capacity / 3, capacity / 5, capacity / 11] {
            let small = folded(&layer, keys).unwrap();
            assert!((keys..layer.capacity).contains(&small.capacity), "{small:?}");
            assert!(bloom(&small).pages() == 1 || small.capacity < keys * 5 / 2, "{small:?}");
            assert_eq!(folded(&small, keys), None);
            assert_meets_its_budget(small, 3);
        }
    }
    assert_eq!(folded(&first_layer(FilterConfig::default().hashing(Hashing::Triple)), 1), None);
}
