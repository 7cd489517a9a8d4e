//! LZF, unpacked a little at a time. The crates for it unpack a whole string into memory that they
//! take on its header's word, and one string here may be gigabytes.

/// How far back a repeat can reach.
const WINDOW_BYTES: usize = 8192;
/// The most that one step takes: a byte, and 32 literal ones.
pub(super) const STEP_BYTES_MAX: usize = 33;

#[derive(Default)]
pub(super) struct Unpacker {
    /// The latest bytes, of which those from `given` on have not been taken.
    out: Vec<u8>,
    given: usize,
}

impl Unpacker {
    /// How many bytes can be taken.
    pub fn ready(&self) -> usize {
        self.out.len() - self.given
    }

    /// Unpacks the first step of `packed`, and tells how long it was. `None` if it is not valid.
    pub fn step(&mut self, packed: &[u8]) -> Option<usize> {
        let (&control, rest) = packed.split_first()?;
        let (control, byte) = (usize::from(control), |at| rest.get(at).copied().map(usize::from));
        let (len, low, used) = match control >> 5 {
            0 => {
                self.out.extend_from_slice(rest.get(..=control)?);
                return Some(control + 2);
            }
            7 => (9 + byte(0)?, byte(1)?, 3),
            short => (2 + short, byte(0)?, 2),
        };
        let from = self.out.len().checked_sub(((control & 31) << 8 | low) + 1)?;
        // A repeat may overlap what it adds.
        let end = self.out.len() + len;
        while self.out.len() < end {
            let run = (end - self.out.len()).min(self.out.len() - from);
            self.out.extend_from_within(from..from + run);
        }
        Some(used)
    }

    /// So many are ready.
    pub fn take(&mut self, bytes: &mut [u8]) {
        bytes.copy_from_slice(&self.out[self.given..][..bytes.len()]);
        self.given += bytes.len();
        if self.given > 8 * WINDOW_BYTES {
            self.out.drain(..self.given - WINDOW_BYTES);
            self.given = WINDOW_BYTES;
        }
    }
}
