//! Arbitrary bytes in each kind of file, for property tests and for the fuzzer.
//!
//! The bytes go into a small store, with checksums that are made to fit if the first byte is odd.
//! Then everything is tried on that store. Any error is fine; a panic is not, and neither is a
//! recovery that succeeds and leaves damage that stops calls. The exception is a manifest, page
//! map or page that contradicts itself under good checksums: no disk makes one, and recovery does
//! not mend it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, UNIX_EPOCH};

use super::rig::{Rig, STORE, keys};
use crate::filter::PAGE_BYTES;
use crate::storage::header::Header;
use crate::storage::log::SegmentId;
use crate::storage::pages::{BlockRef, FilterEntry, Manifest, PageFile};
use crate::{
    Batch, CompactOptions, FilterConfig, Layout, Options, RecoverOptions, Result, Store, StoreBatch,
};

/// The kinds of file that hold structure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decoder {
    /// A log segment, after its header.
    Frames,
    /// A manifest, after its header.
    Manifest,
    /// A leaf of a page map, of the kind that the first byte picks.
    PageMap,
    /// The first page of the table, digests or jobs that the first byte picks.
    Page,
}

/// A store with some of everything, as a killed writer left it.
static SAMPLE: LazyLock<Rig> = LazyLock::new(|| {
    let rig = Rig::new(0);
    let process = rig.disk.start_process();
    let build = || {
        let store = rig.options_in(&process).open(STORE)?;
        let small = FilterConfig::new(100, 1e-9);
        let kept = store.filter("kept", small.clone().keep_digests(true))?;
        kept.commit(Batch::new().keys(keys(0..600)).cursor("offset", "1"))?;
        kept.remove_many(keys(0..2))?;
        store.create_snapshot("then")?;
        let window = small.clone().layout(Layout::Classic).window(Duration::from_secs(60));
        let window = store.filter("window", window.renew(false))?;
        store.commit(StoreBatch::new().keys(&window, keys(0..3)).cursor("offset", "1"))?;
        window.remove_many(keys(0..1))?;
        window.set_expiry(Some(UNIX_EPOCH + Duration::from_secs(90)))?;
        let table = FilterConfig::default().window(Duration::from_secs(60));
        let table = store.filter("table", table)?;
        table.commit(Batch::new().keys(keys(0..600)).job("first"))?;
        let documents = store.filter("documents", FilterConfig::default().similar(0.8))?;
        documents.insert_many(keys(0..2))?;
        store.checkpoint()?;
        rig.clock_micros.store(20_000_000, Relaxed);
        table.commit(Batch::new().keys(keys(598..603)).job("second"))?;
        store.filter("loose", FilterConfig::new(2, 0.01))?.insert_many(keys(0..4))?;
        kept.commit(Batch::new().keys(keys(598..603)).cursor("offset", "2"))?;
        kept.remove_many(keys(2..4))?;
        store.filter("plain", small)?.insert_many(keys(0..3))?;
        store.commit(StoreBatch::new().cursor("offset", "2"))?;
        window.remove_many(keys(1..2))?;
        window.set_expiry(None)?;
        store.rename_filter("window", "renamed")?;
        process.kill();
        Result::<()>::Ok(())
    };
    build().expect("nothing fails on a calm disk");
    rig
});

fn manifest_of(rig: &Rig) -> Manifest {
    Manifest::decode(&rig.disk.read(&rig.files("MANIFEST")[0])).expect("the sample is sound")
}

fn segment_of(manifest: &Manifest) -> (SegmentId, PathBuf) {
    let start = manifest.log.expect("the sample was not closed");
    let id = SegmentId { run: start.run, number: start.segment };
    (id, Path::new(STORE).join(id.name()))
}

fn kept_in(manifest: &Manifest) -> FilterEntry {
    manifest.filters.iter().find(|filter| filter.kept.count > 0).expect("one keeps digests")
}

/// The first leaf of one of the filter's page maps, and its file.
fn leaf_of(kept: &mut FilterEntry, mode: u8) -> (&mut BlockRef, PathBuf) {
    let mut leaves: Vec<_> = kept.page_maps_mut().filter_map(|t| t.1.root.get_mut(&0)).collect();
    let leaf = leaves.swap_remove(usize::from(mode / 2) % leaves.len());
    let path = Path::new(STORE).join(PageFile::name(leaf.file));
    (leaf, path)
}

/// Runs `edit` on a page map's first page and on the entry that points to it, and stores both.
fn with_page(rig: &Rig, mode: u8, edit: impl FnOnce(&mut [u8], &mut BlockRef)) {
    let mut manifest = manifest_of(rig);
    let mut filters: Vec<_> = manifest.filters.iter().collect();
    let page_maps = filters.iter_mut().flat_map(FilterEntry::page_maps_mut);
    let mut leaves: Vec<_> = page_maps.filter_map(|(_, it)| it.root.get_mut(&0)).collect();
    let leaf = leaves.swap_remove(usize::from(mode / 2) % leaves.len());
    let path = |block: BlockRef| Path::new(STORE).join(PageFile::name(block.file));
    let read =
        |block| rig.disk.read(&path(block))[block.offset() as usize..][..PAGE_BYTES].to_vec();
    let mut entries = read(*leaf);
    let mut first: BlockRef = bytemuck::pod_read_unaligned(&entries[..size_of::<BlockRef>()]);
    if first.is_stored() {
        let mut page = read(first);
        edit(&mut page, &mut first);
        entries[..size_of::<BlockRef>()].copy_from_slice(bytemuck::bytes_of(&first));
        rig.disk.overwrite(&path(first), first.offset(), &page);
        rig.disk.overwrite(&path(*leaf), leaf.offset(), &entries);
        leaf.crc = crc32fast::hash(&entries);
        filters.iter().for_each(|filter| manifest.filters.put(filter));
        rig.put_manifests(&manifest.encode().expect("it is small"));
    }
}

impl Decoder {
    /// Valid inputs, to start from.
    pub fn samples(self) -> Vec<Vec<u8>> {
        let (disk, manifest) = (&SAMPLE.disk, manifest_of(&SAMPLE));
        let trimmed = |mode: u8, bytes: &[u8]| {
            let end = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            [&[mode], &bytes[..end.next_multiple_of(8).min(bytes.len())]].concat()
        };
        let after_header = |path: &Path| vec![trimmed(1, &disk.read(path)[Header::BYTES..])];
        match self {
            Self::Frames => after_header(&segment_of(&manifest).1),
            Self::Manifest => {
                vec![[&[1], &disk.read(&SAMPLE.files("MANIFEST")[0])[Header::BYTES..]].concat()]
            }
            Self::PageMap => Vec::from([1, 3, 5, 7].map(|mode| {
                let mut kept = kept_in(&manifest);
                let (leaf, path) = leaf_of(&mut kept, mode);
                trimmed(mode, &disk.read(&path)[leaf.offset() as usize..][..PAGE_BYTES])
            })),
            Self::Page => {
                let mut samples = Vec::new();
                for mode in (1..20).step_by(2) {
                    with_page(&SAMPLE.fork(), mode, |page, _| samples.push(trimmed(mode, page)));
                }
                samples
            }
        }
    }

    /// Tells whether the store opened as it was.
    pub fn feed(self, input: &[u8]) -> bool {
        let Some((&mode, bytes)) = input.split_first() else { return false };
        let (rig, sealed) = (SAMPLE.fork(), mode % 2 == 1);
        let (mut manifest, mut bytes) = (manifest_of(&rig), bytes.to_vec());
        match self {
            Self::Frames => {
                let (id, path) = segment_of(&manifest);
                if sealed {
                    crate::storage::log::reseal(manifest.store, id, &mut bytes);
                }
                bytes.resize(rig.disk.len(&path) as usize, 0);
                rig.disk.overwrite(&path, Header::BYTES as u64, &bytes);
            }
            Self::Manifest if sealed => {
                let old = rig.disk.read(&rig.files("MANIFEST")[0]);
                let mut file = [&old[..Header::BYTES], &bytes].concat();
                let magic = *old.first_chunk().expect("it has a header");
                Header::seal(&mut file, magic, manifest.store, manifest.serial);
                rig.put_manifests(&file);
            }
            Self::Manifest => rig.put_manifests(&bytes),
            Self::Page => with_page(&rig, mode, |page, entry| {
                bytes.resize(PAGE_BYTES, 0);
                page.copy_from_slice(&bytes);
                if sealed {
                    entry.crc = crc32fast::hash(page);
                }
            }),
            Self::PageMap => {
                bytes.resize(PAGE_BYTES, 0);
                let mut kept = kept_in(&manifest);
                let (leaf, path) = leaf_of(&mut kept, mode);
                rig.disk.overwrite(&path, leaf.offset(), &bytes);
                if sealed {
                    leaf.crc = crc32fast::hash(&bytes);
                    manifest.filters.put(&kept);
                    rig.put_manifests(&manifest.encode().expect("it is small"));
                }
            }
        }
        try_everything(|| rig.options().memory_limit(1 << 20), !sealed || self == Self::Frames)
    }
}

fn try_everything(options: impl Fn() -> Options, must_heal: bool) -> bool {
    let look = |store: &Store| {
        for filter in store.filter_names().iter().flat_map(|name| store.open_filter(name)) {
            let _ = (filter.contains_many(keys(0..8)), filter.measure(), filter.jobs());
        }
    };
    let opened = options().open_read_only(STORE).inspect(look).is_ok();
    let _ = options().inspect(STORE);
    let _ = options().open_snapshot(STORE, "then").inspect(look);
    if options().recover(STORE, &RecoverOptions::new().accept_loss(true)).is_ok() {
        let report = options().verify(STORE);
        let is_healed = report.as_ref().is_ok_and(|report| report.damage.is_empty());
        assert!(is_healed || !must_heal, "{report:?}");
    }
    if let Ok(store) = options().open_existing(STORE) {
        for filter in store.filter_names().iter().flat_map(|name| store.open_filter(name)) {
            let _ = (filter.insert_many(keys(700..708)), filter.remove_many(keys(4..6)));
            let _ = filter.commit(Batch::new().keys(keys(0..600)).job("first"));
        }
        let _ = (store.compact(&CompactOptions::new().shrink(true)), store.rollback("then"));
        look(&store);
    }
    opened
}
