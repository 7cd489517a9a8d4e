//! Hashes and bit positions are part of the file format: if one of these fails, stored keys would
//! read as absent. The values come from the hashes' C implementations and from the format's
//! formulas worked in Python, not from this crate.

use super::{for_each_bit, settings};
use crate::filter::{Blocked, BloomShape, Classic, Digest, FilterConfig, Hashing, Layout};

const SEED: u64 = 0x0123_4567_89ab_cdef;
const DIGEST: Digest = Digest { high: 0xfedc_ba98_7654_3210, low: 0x0f1e_2d3c_4b5a_6978 };

fn hash(layout: Layout, seed: u64, key: &[u8]) -> u128 {
    let hasher = settings(FilterConfig::default().layout(layout).seed(seed)).hasher();
    let digest = hasher.digest(key);
    u128::from(digest.high) << 64 | u128::from(digest.low)
}

fn bits_in(shape: BloomShape) -> Vec<u64> {
    let mut bits = Vec::new();
    for_each_bit(shape, DIGEST, |bit| bits.push(bit));
    bits
}

#[test]
fn digests() {
    let long = b"\x00\xff".repeat(150);
    for (key, xxh3, murmur) in [
        (&b""[..], 0xa4cb05dbbf09907aaaa287af24a9bb3a, 0x35ecdd9445970a19f1aaeac1176b0d88),
        (b"a", 0x80aaf8f6eb40cdadfcf369f9e7541d1b, 0x58a8a66ac28448f1f459934244f7924a),
        (
            b"https://example.com/",
            0x8977563b6d8b7d95a8f7104965b2134e,
            0xf1cd2925161d7dc57c0c6ec07f9b4449,
        ),
        (&long, 0x76d456b965c7ab1d7d223f717eabb92d, 0x1f69a0ca4451378215935e13ea0ca0a4),
    ] {
        assert_eq!(hash(Layout::Blocked, SEED, key), xxh3, "{key:?}");
        assert_eq!(hash(Layout::Classic, SEED, key), murmur, "{key:?}");
    }
}

/// SMHasher, the reference implementation, publishes one value that covers 256 lengths and seeds.
#[test]
fn the_classic_hash_is_murmur3_x64_128() {
    let bytes: Vec<u8> = (0..=255).collect();
    let hashes: Vec<u8> = (0..256)
        .flat_map(|len| hash(Layout::Classic, 256 - len as u64, &bytes[..len]).to_le_bytes())
        .collect();
    assert_eq!(hash(Layout::Classic, 0, &hashes) as u32, 0x6384_ba69);

    let fox = b"The quick brown fox jumps over the lazy dog";
    assert_eq!(hash(Layout::Classic, 0, fox), 0x7a433ca9c49a9347e34bbc7bbc071b6c);
}

#[test]
fn blocked_pages_and_bits() {
    let pages = [(1, 0), (1000, 0), (1000, 3), (u32::MAX, 0)]
        .map(|(unfolded_pages, folds)| Blocked { unfolded_pages, folds, lines: 1 }.page(DIGEST));
    assert_eq!(pages, [0, 995, 124, 4_275_878_551]);
    let lines = [
        [1592, 1637, 1702, 1750, 1803, 1905, 1939, 1995],
        [14851, 14965, 15017, 15067, 15134, 15179, 15232, 15323],
        [5139, 5201, 5309, 5348, 5401, 5472, 5551, 5582],
    ];
    assert_eq!(
        bits_in(BloomShape::Blocked(Blocked { unfolded_pages: 1, folds: 0, lines: 3 })),
        lines.as_flattened()
    );
}

#[test]
fn classic_bits() {
    let bits = |bits, hashing| bits_in(BloomShape::Classic(Classic { bits, hashes: 5, hashing }));
    assert_eq!(bits(35_599, Hashing::EnhancedDouble), [23870, 24454, 3519, 4579, 27883]);
    assert_eq!(bits(35_599, Hashing::Triple), [23870, 24454, 28481, 9645, 27774]);
    assert_eq!(
        bits((1 << 40) + 1, Hashing::EnhancedDouble),
        [737251329338, 755287762240, 108717573792, 141441933605, 861200018180]
    );
}

/// The sum comes from libstdc++, whose `_Hash_bytes` is MurmurHash64A.
#[test]
fn redisbloom_digests_of_every_length() {
    let mut sum = 0u64;
    for len in 0..300 {
        let key: Vec<u8> = (0..len).map(|index| (len + index * 131) as u8).collect();
        let Digest { high, low } = crate::filter::digest::redisbloom(&key);
        sum = sum.wrapping_mul(31).wrapping_add(high).wrapping_mul(31).wrapping_add(low);
    }
    assert_eq!(sum, 0xe80b_aecd_a2bf_b097);
}
