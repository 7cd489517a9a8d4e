//! Saying what a file is, when it is not what it was taken for.

use super::Input;
use crate::error::Error;
use crate::transfer::export;

/// How each kind of file starts, and what to say of it.
const KINDS: &[(&[u8], &str)] = &[
    (&export::MAGIC, "it is an Everbloom export; import it without naming a source"),
    (
        b"\x07\x81\x30\x16\xe5\xa2\x89",
        "it is a DUMP from RedisBloom; give redisbloom as its source",
    ),
    (b"\"\\a\\x81", "it is redis-cli's quoted text; save the DUMP with `redis-cli --raw`"),
    (
        b"*4\r\n$12\r\nBF.LOAD",
        "it is BF.LOADCHUNK commands; send them to `everbloom serve` with `redis-cli --pipe`",
    ),
    (b"REDIS", "it is a whole Redis database; load it in Redis, and DUMP or MIGRATE the filter"),
    (
        b"\xac\xed\x00\x05",
        "it is a serialized Java object; save the filter with BloomFilter.writeTo",
    ),
    (b"\x1f\x8b", "it is compressed with gzip; decompress it first"),
    (b"\x28\xb5\x2f\xfd", "it is compressed with zstd; decompress it first"),
    (b"\xfd7zXZ", "it is compressed with xz; decompress it first"),
    (b"BZh", "it is compressed with bzip2; decompress it first"),
    (b"PK\x03\x04", "it is a zip archive; unpack it first"),
    (
        b"\xff\xfe",
        "it is UTF-16 text, as a redirection in PowerShell makes; save the bytes unchanged",
    ),
];

/// The error for a file that does not start as `wanted` does.
pub(super) fn mislabelled(input: &Input, wanted: &str) -> Error {
    let start = input.start();
    if let Some((_, what)) = KINDS.iter().find(|(magic, _)| start.starts_with(magic)) {
        return input.refuse(what);
    }
    match start {
        [] | b"\n" | b"\r\n" | b"(nil)\n" => input.refuse("it is empty"),
        // A strategy, some hashes, and a count of words under 2^28.
        [0 | 1, 1..=64, 0..16, _, _, _, _, ..] => {
            input.refuse(format!("it is not {wanted}; if Guava wrote it, give guava as its source"))
        }
        _ => input.refuse(format!("it is not {wanted}")),
    }
}
