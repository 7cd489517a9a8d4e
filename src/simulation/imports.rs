//! Arbitrary bytes as a file to import, for property tests and for the fuzzer.
//!
//! Checksums are made to fit if the first byte is odd. Any refusal is fine if it leaves nothing
//! behind. A filter that is taken must work: it holds the keys that it is given, through a reopen.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use crc::{CRC_64_REDIS, Crc};

use super::rig::{Rig, STORE, keys};
use crate::filter::PAGE_BYTES;
use crate::storage::header::Header;
use crate::storage::pages::Manifest;
use crate::transfer::import::{ChunkHeader, Format, Input, Terms, stage};
use crate::{CompactOptions, ExportOptions, FilterConfig, ImportOptions, Layout, Result, Store};

/// The readers of files that come from outside.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Importer {
    /// With fitting checksums, the manifest's body of the export that the first byte picks.
    Export,
    /// The payload of `DUMP`.
    RedisDump,
    /// The length of the header as one byte, and the chunks of `BF.SCANDUMP` end to end.
    RedisChunks,
    /// What `BloomFilter.writeTo` writes.
    Guava,
}

/// One layer of 128 bits, whose bytes are LZF: a literal, and a repeat of it.
const DUMP: &[u8] = b"\x07\x81\x30\x16\xe5\xa2\x89\xbe\xf8\x04\x02\x03\x02\x01\x02\x05\x02\x02\
    \x02\x0a\x04\x7b\x14\xae\x47\xe1\x7a\x74\x3f\x02\x08\x04\0\0\0\0\0\0\x26\x40\x02\x40\x80\x02\0\
    \x05\xc3\x05\x10\0\x11\xe0\x06\0\x02\x03\0\x0d\0CHECKSUM";
const GUAVA: &[u8] = b"\x01\x07\0\0\0\x02\x11\x11\x11\x11\0\0\0\0\x22\x22\x22\x22\0\0\0\0";

/// Of a filter with some of everything, of a window, and of an imported one that has grown.
static EXPORTS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let build = || {
        let (store, small) = (Rig::new(0).options().open(STORE)?, FilterConfig::new(100, 1e-9));
        let window = small.clone().layout(Layout::Classic).window(Duration::from_secs(60));
        let from_guava = ImportOptions::new().source(crate::ImportSource::Guava);
        let mut files = Vec::new();
        for filter in [
            store.filter("kept", small.keep_digests(true))?,
            store.filter("window", window)?,
            store.import_from("guava", GUAVA, &from_guava)?,
        ] {
            filter.insert_many(keys(0..600))?;
            // The imported one refuses.
            let (_, mut file) = (filter.remove_many(keys(0..2)), Vec::new());
            filter.export_to(&mut file, &ExportOptions::new().digests(true))?;
            files.push(file);
        }
        Result::<_>::Ok(files)
    };
    build().expect("nothing fails on a calm disk")
});

/// An export's pages, its manifest, and its trailer.
fn parts(file: &[u8]) -> (&[u8], &[u8], Header) {
    let (rest, trailer) = file.split_at(file.len() - Header::BYTES);
    let trailer: Header = bytemuck::pod_read_unaligned(trailer);
    let (pages, manifest) = rest.split_at(trailer.fields[0] as usize);
    (pages, manifest, trailer)
}

fn with_manifest_body(file: &[u8], body: &[u8]) -> Vec<u8> {
    let (pages, old, trailer) = parts(file);
    let magic = |header: &[u8]| *header.first_chunk().expect("it is a header");
    let mut manifest = [&old[..Header::BYTES], body].concat();
    Header::seal(&mut manifest, magic(old), trailer.store, 0);
    let lengths = [pages.len() as u64, manifest.len() as u64, 0, 0];
    [pages, &manifest, Header::new(magic(trailer.bytes()), trailer.store, lengths).bytes()].concat()
}

/// The same file with the start of its first leaf written over.
fn with_leaf(file: &[u8], bytes: &[u8]) -> Vec<u8> {
    let (mut manifest, mut file) =
        (Manifest::decode(parts(file).1).expect("it is sound"), file.to_vec());
    let mut filter = manifest.filters.packed()[0].unpack();
    let leaf = filter.layers[0].page_map.root.get_mut(&0).expect("it has keys");
    // It has one group of blocks, whose last is the parity.
    let (start, parity) = (leaf.offset() as usize, parts(&file).0.len() - PAGE_BYTES);
    for (index, &byte) in bytes.iter().take(PAGE_BYTES).enumerate() {
        file[parity + index] ^= std::mem::replace(&mut file[start + index], byte) ^ byte;
    }
    leaf.crc = crc32fast::hash(&file[start..][..PAGE_BYTES]);
    manifest.filters.put(&filter);
    manifest.files[0].crc = crc32fast::hash(parts(&file).0);
    with_manifest_body(&file, &manifest.encode().expect("it is small")[Header::BYTES..])
}

impl Importer {
    /// Valid inputs, to start from.
    pub fn samples(self) -> Vec<Vec<u8>> {
        match self {
            Self::Export => {
                let body = |file| &parts(file).1[Header::BYTES..];
                let bodies = [1, 3, 5].into_iter().zip(EXPORTS.iter());
                let mut all: Vec<_> = bodies.map(|(mode, f)| [&[mode], body(f)].concat()).collect();
                let manifest = Manifest::decode(parts(&EXPORTS[0]).1).expect("it is sound");
                let filter = manifest.filters.packed()[0].unpack();
                let leaf = filter.layers[0].page_map.root[&0].offset() as usize;
                all.push([&[7], &EXPORTS[0][leaf..][..64]].concat());
                all
            }
            Self::RedisDump => vec![[&[1], DUMP].concat()],
            Self::RedisChunks => {
                let words = |words: &[u64]| bytemuck::cast_slice(words).to_vec();
                let chain = [words(&[3, 1 | 5 << 32]), vec![2, 0, 0, 0]].concat();
                let link = words(&[16, 128, 3, 0.005f64.to_bits(), 11f64.to_bits()]);
                let rest = [vec![8, 0, 0, 0], words(&[10]), vec![0]].concat();
                vec![[vec![0, 73], chain, link, rest, vec![0x11; 16]].concat()]
            }
            Self::Guava => vec![[&[0], GUAVA].concat()],
        }
    }

    /// Tells whether the filter was taken.
    pub fn feed(self, input: &[u8]) -> bool {
        let Some((&mode, bytes)) = input.split_first() else { return false };
        let (sealed, mut bytes) = (mode % 2 == 1, bytes.to_vec());
        let format = match self {
            Self::Export => {
                match EXPORTS.get(usize::from(mode / 2 % 4)) {
                    Some(file) if sealed => bytes = with_manifest_body(file, &bytes),
                    None if sealed => bytes = with_leaf(&EXPORTS[0], &bytes),
                    _ => {}
                }
                Format::Export
            }
            Self::RedisDump => {
                if let Some((summed, crc)) = bytes.split_last_chunk_mut().filter(|_| sealed) {
                    *crc = Crc::<u64>::new(&CRC_64_REDIS).checksum(summed).to_le_bytes();
                }
                Format::RedisDump
            }
            Self::RedisChunks => {
                let Some((&len, rest)) = bytes.split_first() else { return false };
                let Some((header, rest)) = rest.split_at_checked(len.into()) else { return false };
                let Ok(header) = ChunkHeader::parse(header) else { return false };
                bytes = rest.into();
                Format::RedisChunks(header)
            }
            Self::Guava => Format::Guava,
        };
        import_and_use(&bytes, format)
    }
}

fn import_and_use(bytes: &[u8], format: Format) -> bool {
    let rig = Rig::new(0);
    let open = || rig.options().memory_limit(1 << 20).open(STORE).expect("the store is sound");
    let store = open();
    // As in the server. Without it, measuring a layer of 2^40 empty pages would look like a hang.
    let terms = Terms { capacity_max: Some(1 << 20), ..Terms::default() };
    let input = Input::stream(bytes, Path::new("input")).expect("a slice can be read");
    let staged = stage(store.engine(), "f", input, format, &terms);
    if staged.and_then(|staged| staged.take_over()).is_err() {
        assert!(store.filter_names().is_empty() && rig.files(".pages").is_empty());
        return false;
    }
    let filter = store.open_filter("f").expect("it has taken over");
    // A filter may be full, or too large for the memory limit.
    let took_keys = filter.insert_many(keys(700..708)).is_ok();
    let check = |store: &Store| {
        let filter = store.open_filter("f").expect("it is durable");
        if let Ok(found) = filter.contains_many(keys(700..708)) {
            assert!(!took_keys || found == [true; 8]);
        }
    };
    check(&store);
    let _ = (filter.measure(), filter.remove_many(keys(4..6)));
    let _ = store.compact(&CompactOptions::new().shrink(true));
    store.close().expect("no file stops the store");
    check(&open());
    true
}
