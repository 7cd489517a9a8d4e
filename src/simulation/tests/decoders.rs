//! Property tests on arbitrary bytes. `fuzz/` guides the same checks by coverage.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::simulation::decoders::Decoder;
use crate::storage::log::Record;

const DECODERS: [Decoder; 4] =
    [Decoder::Frames, Decoder::Manifest, Decoder::PageMap, Decoder::Page];

#[test]
fn valid_bytes_get_past_the_checksums() {
    for decoder in DECODERS {
        assert!(decoder.samples().iter().all(|sample| decoder.feed(sample)), "{decoder:?}");
    }
    // The checksum is made to fit, so what refuses this is the section's length.
    assert!(!Decoder::Manifest.feed(&[1, 1, 0, 0, 0, 255, 255, 255, 255]));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn arbitrary_bytes_cause_no_panic_and_no_dead_end(
        decoder in select(&DECODERS), bytes in vec(any::<u8>(), 0..300),
    ) {
        decoder.feed(&bytes);
    }

    /// Random bytes seldom get past the first field.
    #[test]
    fn nor_do_valid_bytes_with_some_changed(
        decoder in select(&DECODERS),
        sample: Index,
        edits in vec((any::<Index>(), prop_oneof![any::<u8>(), select(&[0, 1, 255])]), 1..4),
    ) {
        let mut bytes = sample.get(&decoder.samples()).clone();
        let in_use: Vec<_> = (1..bytes.len()).filter(|&i| bytes[i - 1] != 0 || bytes[i] != 0).collect();
        edits.iter().for_each(|(place, byte)| bytes[*place.get(&in_use)] = *byte);
        decoder.feed(&bytes);
    }

    #[test]
    fn a_record_takes_no_more_than_its_frame_holds(tag in 0..52u32, words in vec(0..4u64, 0..9)) {
        let head = u64::from(tag) | (words.len() as u64 * 8) << 32;
        let body = [&[head], words.as_slice()].concat();
        for record in Record::decode_all(bytemuck::cast_slice(&body)).into_iter().flatten() {
            if let Record::Insert { digests, .. } | Record::Keep { digests, .. } = record {
                prop_assert_eq!(digests.len() * 2 + 2, words.len());
            }
        }
    }
}
