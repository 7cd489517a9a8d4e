//! From a key to its digest, which is all that the store sees of it.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::{Documents, ImportSource, KeyForm, Makeup};

/// A key's 128-bit hash. Digests sort by `high` first, which is also the order of their pages.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Pod,
    Zeroable,
    Serialize,
    Deserialize,
)]
#[repr(C)]
pub(crate) struct Digest {
    #[serde(with = "postcard::fixint::le")]
    pub high: u64,
    #[serde(with = "postcard::fixint::le")]
    pub low: u64,
}

impl From<Digest> for u128 {
    #[inline(always)]
    fn from(digest: Digest) -> Self {
        Self::from(digest.high) << 64 | Self::from(digest.low)
    }
}

impl From<u128> for Digest {
    #[inline(always)]
    fn from(bits: u128) -> Self {
        Self { high: (bits >> 64) as u64, low: bits as u64 }
    }
}

/// From key to digest. Any hash can feed any kind of layer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Hash {
    Xxh3,
    Murmur3,
    /// That library's own, which takes no seed.
    Imported(ImportSource),
}

/// A filter's key form, hash and seed. Filters with equal hashers give a key the same digest.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Hasher {
    pub hash: Hash,
    pub seed: u64,
    pub form: KeyForm,
    /// If set, a caller gives documents, and it is their keys that are hashed.
    pub documents: Option<Documents>,
}

impl Hasher {
    /// For keys that are already in the filter's form.
    pub fn verbatim(self) -> Self {
        Self { form: KeyForm::default(), ..self }
    }

    /// The digest of a key as a caller gives it.
    #[inline(always)]
    pub fn digest_of(self, key: impl AsRef<[u8]>) -> Digest {
        if self.form.is_plain() {
            return self.digest(key.as_ref());
        }
        self.digest_formed(key.as_ref(), Makeup::of(&key))
    }

    #[cold]
    #[inline(never)]
    pub fn digest_formed(self, key: &[u8], makeup: Makeup) -> Digest {
        self.digest(&makeup.formed(key, self.form))
    }

    /// The digest of a key that is already in the filter's form.
    #[inline(always)]
    pub fn digest(self, key: &[u8]) -> Digest {
        match self.hash {
            Hash::Xxh3 => xxh3(key, self.seed),
            Hash::Murmur3 => murmur(key, self.seed),
            Hash::Imported(source) => imported(key, source),
        }
    }

    /// Hashes keys until they or the slots run out, and tells how many it did.
    pub fn fill(self, keys: &mut impl Iterator<Item: AsRef<[u8]>>, slots: &mut [Digest]) -> usize {
        let mut count = 0;
        for (slot, key) in slots.iter_mut().zip(keys) {
            *slot = self.digest(key.as_ref());
            count += 1;
        }
        count
    }
}

#[inline(always)]
pub(super) fn xxh3(key: &[u8], seed: u64) -> Digest {
    xxhash_rust::xxh3::xxh3_128_with_seed(key, seed).into()
}

/// MurmurHash3 x64-128. Its seed has 32 bits, so the halves of ours are folded together.
#[inline(never)]
fn murmur(key: &[u8], seed: u64) -> Digest {
    let (low, high) = mur3::murmurhash3_x64_128(key, (seed ^ (seed >> 32)) as u32);
    Digest { high, low }
}

#[inline(never)]
fn imported(key: &[u8], source: ImportSource) -> Digest {
    match source {
        ImportSource::RedisBloom => redisbloom(key),
        ImportSource::Guava => murmur(key, 0),
    }
}

/// MurmurHash64A twice. The second is the better mixed, and a blocked layer takes most from `low`.
pub(super) fn redisbloom(key: &[u8]) -> Digest {
    let high = murmur2::murmur64a(key, 0xc6a4_a793_5bd1_e995);
    Digest { high, low: murmur2::murmur64a(key, high) }
}

/// The SplitMix64 finaliser: a bijection in which every input bit moves every output bit.
#[inline(always)]
pub(super) fn mix(mut x: u64) -> u64 {
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}
