//! Property tests on files from outside. `fuzz/` guides the same checks by coverage.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::simulation::imports::Importer;

const IMPORTERS: [Importer; 4] =
    [Importer::Export, Importer::RedisDump, Importer::RedisChunks, Importer::Guava];

#[test]
fn the_samples_are_taken_and_no_part_of_one_is() {
    for importer in IMPORTERS {
        for sample in importer.samples() {
            assert!(importer.feed(&sample), "{importer:?}");
            let is_taken = |len| importer.feed(&sample[..len]);
            assert!(importer == Importer::Export || !(0..sample.len()).any(is_taken));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn a_changed_file_is_refused_or_works(
        importer in select(&IMPORTERS),
        sample: Index,
        edits in vec((any::<Index>(), prop_oneof![any::<u8>(), select(&[0, 1, 255])]), 1..4),
    ) {
        let mut bytes = sample.get(&importer.samples()).clone();
        for (place, byte) in edits {
            *place.get_mut(&mut bytes) = byte;
        }
        importer.feed(&bytes);
    }
}
