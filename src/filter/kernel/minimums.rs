//! The inner loop of a MinHash. It is plain integer arithmetic, which the compiler turns into each
//! instruction set's vectors, so every CPU gives the same values.

use super::{Job, Kernel, Lanes};

/// So many minimums are lowered in one pass over the hashes. They stay in registers.
pub(crate) const MINIMUMS: usize = 64;
/// The lanes of the widest vector.
const VECTOR: usize = 16;

struct Lower<'a> {
    hashes: &'a [[u32; 4]],
    multipliers: &'a [u32; MINIMUMS],
    minimums: &'a mut [u32; MINIMUMS],
}

impl Job for Lower<'_> {
    type Output = ();

    #[inline(always)]
    fn run(self, _: impl Lanes) {
        let (multipliers, mut minimums) = (*self.multipliers, *self.minimums);
        for hash in self.hashes {
            // Without this step by whole vectors, the compiler uses none, and takes 20 times as long.
            let quarters: [u32; VECTOR] = std::array::from_fn(|lane| hash[lane % 4]);
            let vectors = minimums.as_chunks_mut::<VECTOR>().0.iter_mut();
            for (least, factors) in vectors.zip(multipliers.as_chunks::<VECTOR>().0) {
                for lane in 0..VECTOR {
                    least[lane] = least[lane].min(quarters[lane].wrapping_mul(factors[lane]));
                }
            }
        }
        *self.minimums = minimums;
    }
}

impl Kernel {
    /// Lowers minimum `i` to the least product of multiplier `i` and quarter `i % 4` of a hash.
    pub fn lower_minimums(
        self,
        hashes: &[[u32; 4]],
        multipliers: &[u32; MINIMUMS],
        minimums: &mut [u32; MINIMUMS],
    ) {
        self.run(Lower { hashes, multipliers, minimums });
    }
}
