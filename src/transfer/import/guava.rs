//! Reading what Guava's `BloomFilter.writeTo` writes: a strategy, the hashes, a count of words, and
//! the words, all big-endian.

use std::f64::consts::LN_2;

use super::foreign::{Builder, Design, rounded_up};
use super::mislabelled::mislabelled;
use super::{Copied, Input};
use crate::engine::Engine;
use crate::error::Result;
use crate::filter::{BloomShape, Guava, ImportSource, keys_for_fill};

/// Strategy 0 reaches no further, however long the array is.
const NARROW_BITS_MAX: u64 = 1 << 31;

pub(super) fn copy(engine: &Engine, mut input: Input) -> Result<Copied> {
    if !matches!(input.start(), [0 | 1, ..]) {
        return Err(mislabelled(&input, "a filter from Guava's BloomFilter.writeTo"));
    }
    let [strategy, hashes] = input.array()?;
    let words = i32::from_be_bytes(input.array()?);
    if hashes == 0 || words < 1 {
        return Err(input.refuse(format!(
            "it is not a filter from Guava's BloomFilter.writeTo: it has {hashes} hashes and \
             {words} words"
        )));
    }
    let (bytes, narrow) = (words as u64 * 8, strategy == 0);
    input.check_left(bytes)?;
    let bits = if narrow { NARROW_BITS_MAX.min(bytes * 8) } else { bytes * 8 };
    let shape = BloomShape::Guava(Guava { bits, hashes: hashes.into(), narrow });

    let mut builder = Builder::new(engine);
    let array = builder.store(shape, bytes, &mut |page| {
        input.read(page)?;
        for word in page.as_chunks_mut::<8>().0 {
            word.reverse();
        }
        Ok(())
    })?;
    input.check_end(&[b""])?;
    let keys = keys_for_fill(shape, array.set_bits());
    builder.add(array, keys);

    // The file has neither, but Guava sizes a filter to be half ones when it is full.
    let capacity = keys.max((bits as f64 * LN_2 / f64::from(hashes)) as u64);
    let fp_rate = rounded_up(0.5f64.powi(hashes.into()));
    builder.finish(&input, Design { source: ImportSource::Guava, capacity, fp_rate, growth: None })
}
