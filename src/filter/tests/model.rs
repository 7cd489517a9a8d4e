use super::{Array, LAYOUTS, assert_close, bloom, first_layer, random_digest};
use crate::filter::{Blocked, Classic};
use crate::filter::{BloomShape, FilterConfig, Hashing, PAGE_WORDS, RateMeter};
use crate::filter::{expected_fill, expected_rate, keys_for_fill};

/// Three pages, the last of which takes a quarter of the keys of each other.
const UNEVEN: BloomShape = BloomShape::Blocked(Blocked { unfolded_pages: 9, folds: 2, lines: 1 });

#[test]
fn the_model_predicts_fill_and_rate() {
    for layout in LAYOUTS {
        for rate in [0.4, 0.1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-9] {
            let layer = first_layer(FilterConfig::new(200_000, rate).fixed(true).layout(layout));
            let array = Array::filled(bloom(&layer), layer.capacity, 1);
            let (meter, shape) = (array.meter(), bloom(&layer));
            let fill = meter.set_bits() as f64 / shape.bits() as f64;
            let tolerance = if rate < 1e-4 { 0.15 } else { 0.03 };
            assert_close(expected_rate(shape, layer.capacity), meter.rate(), tolerance, shape);
            assert_close(expected_fill(shape, layer.capacity), fill, 0.005, shape);
            let keys = keys_for_fill(shape, meter.set_bits());
            assert_close(keys as f64, array.offered as f64, 0.005, shape);
        }
    }
}

#[test]
fn the_model_minds_a_light_last_page() {
    let meter = Array::filled(UNEVEN, 7_000, 2).meter();
    assert_close(expected_rate(UNEVEN, 7_000), meter.rate(), 0.15, UNEVEN);
    assert_close(keys_for_fill(UNEVEN, meter.set_bits()) as f64, 7_000.0, 0.02, UNEVEN);
}

#[test]
fn the_meter_gives_the_rate_that_probes_meet() {
    const PROBES: usize = 400_000;
    let two_lines = BloomShape::Blocked(Blocked { unfolded_pages: 2, folds: 0, lines: 2 });
    let classic = |hashing| BloomShape::Classic(Classic { bits: 50_001, hashes: 5, hashing });
    for shape in [UNEVEN, two_lines, classic(Hashing::EnhancedDouble), classic(Hashing::Triple)] {
        let array = Array::filled(shape, 7_000, 3);
        let mut random = fastrand::Rng::with_seed(4);
        let hits = (0..PROBES).filter(|_| array.contains(random_digest(&mut random))).count();
        let expected = array.meter().rate() * PROBES as f64;
        assert_close(hits as f64, expected, 4.0 / expected.sqrt(), shape);
    }
}

#[test]
fn a_saturated_page_counts_only_the_bits_of_its_layer() {
    let mut meter = RateMeter::new(BloomShape::Classic(Classic {
        bits: 70,
        hashes: 3,
        hashing: Hashing::Triple,
    }));
    meter.add(0, &[u64::MAX; PAGE_WORDS]);
    assert_eq!((meter.set_bits(), meter.rate()), (70, 1.0));

    let mut meter = RateMeter::new(UNEVEN);
    meter.add(2, &[u64::MAX; PAGE_WORDS]);
    assert_eq!(meter.rate(), 1.0 / 9.0);
}

#[test]
fn any_valid_shape_and_count_give_a_probability() {
    let mut shapes = Vec::new();
    for (unfolded_pages, folds) in [(1, 0), (1, 31), (u32::MAX, 0), (u32::MAX, 31)] {
        shapes.extend(
            [1, 8].map(|lines| BloomShape::Blocked(Blocked { unfolded_pages, folds, lines })),
        );
    }
    for bits in [1, 64, BloomShape::BITS_MAX] {
        let hashing = Hashing::Triple;
        shapes
            .extend([1, 128].map(|hashes| BloomShape::Classic(Classic { bits, hashes, hashing })));
    }
    for shape in shapes {
        assert_eq!((expected_rate(shape, 0), keys_for_fill(shape, 0)), (0.0, 0), "{shape:?}");
        for count in (0..64).map(|shift| u64::MAX >> shift) {
            assert!((0.0..=1.0).contains(&expected_rate(shape, count)), "{shape:?} {count}");
            assert!((0.0..=1.0).contains(&expected_fill(shape, count)), "{shape:?} {count}");
            assert!(keys_for_fill(shape, count) <= keys_for_fill(shape, shape.bits()));
        }
    }
}
