//! Sorting digests in memory. They are evenly spread, so a digest's value says nearly where it goes.

use crate::filter::Digest;
use crate::storage::context::Context;

/// So many are sorted within the second-level cache.
pub(super) const BLOCK: usize = 1 << 14;
/// Past this many in a bucket, the digests are repeats, or not evenly spread after all.
const BUCKET_MAX: u32 = 32;

/// How many digests are sorted in memory at once.
pub(crate) fn sort_digests_max(context: &Context) -> usize {
    let most = context.env.tuning.sort_bytes_max;
    let bytes = context.budget.parts(1).map_or(most, |share| share.min(most));
    (bytes as usize / size_of::<Digest>()).max(1)
}

/// Fills `out` with the digests of all the parts, in order and without repeats.
pub(crate) fn sort_into(parts: &[&[Digest]], out: &mut Vec<Digest>) {
    let len = parts.iter().map(|part| part.len()).sum();
    out.resize(len, Digest::default());
    if len <= 4 * BLOCK {
        sort_block(parts, out);
    } else {
        let (mut start, mut block) = (0, Vec::new());
        for end in distribute(parts, out, 2 * len / BLOCK).0 {
            let bucket = &mut out[start..end as usize];
            block.clear();
            block.extend_from_slice(bucket);
            sort_block(&[&block], bucket);
            start = end as usize;
        }
    }
    out.dedup();
}

fn sort_block(parts: &[&[Digest]], out: &mut [Digest]) {
    // With most buckets empty, few digests have a neighbour to pass.
    let (_, largest) = distribute(parts, out, 4 * out.len());
    if largest > BUCKET_MAX {
        return out.sort_unstable();
    }
    for next in 1..out.len() {
        let (digest, mut place) = (out[next], next);
        if out[next - 1].high >= digest.high {
            while place > 0 && out[place - 1] > digest {
                out[place] = out[place - 1];
                place -= 1;
            }
            out[place] = digest;
        }
    }
}

/// Copies the digests to `out`, grouped in buckets of equal ranges. Gives where each bucket ends,
/// and the size of the largest.
fn distribute(parts: &[&[Digest]], out: &mut [Digest], buckets: usize) -> (Vec<u32>, u32) {
    assert!(u32::try_from(out.len()).is_ok());
    let (mut least, mut most) = (u64::MAX, 0);
    for digest in parts.iter().copied().flatten() {
        (least, most) = (least.min(digest.high), most.max(digest.high));
    }
    let values = u128::from(most.saturating_sub(least)) + 1;
    let scale = u64::try_from(((buckets as u128) << 64) / values).unwrap_or(u64::MAX);
    let bucket =
        |digest: &Digest| ((u128::from(digest.high - least) * u128::from(scale)) >> 64) as usize;

    let mut places = vec![0u32; buckets];
    for part in parts {
        for digest in *part {
            places[bucket(digest)] += 1;
        }
    }
    let (mut start, largest) = (0, places.iter().copied().max().unwrap_or(0));
    for place in &mut places {
        (*place, start) = (start, start + *place);
    }
    for part in parts {
        for digest in *part {
            let place = &mut places[bucket(digest)];
            out[*place as usize] = *digest;
            *place += 1;
        }
    }
    (places, largest)
}
