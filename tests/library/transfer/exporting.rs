//! A filter as one file: writing it, reading it as it lies, and importing it.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use everbloom::{
    Batch, CompactOptions, Error, ExportOptions, Filter, FilterConfig, ImportOptions, Layout, Store,
};

use crate::support::{Place, assert_holds, fill, hits, keys};

fn export(place: &Place, filter: &Filter, digests: bool) -> PathBuf {
    let path = place.path.with_file_name("filter.ebf");
    let len = filter.export(&path, &ExportOptions::new().digests(digests)).unwrap();
    assert_eq!(len, path.metadata().unwrap().len());
    path
}

fn bytes_of(filter: &Filter) -> Vec<u8> {
    let mut bytes = Vec::new();
    filter.export_to(&mut bytes, &ExportOptions::new()).unwrap();
    bytes
}

#[track_caller]
fn assert_same(copy: &Filter, original: &Filter) {
    let answers = |filter: &Filter| filter.contains_many(keys(0..60_000)).unwrap();
    assert!(answers(copy) == answers(original));
    let [a, b] = [copy.stats(), original.stats()];
    assert_eq!((a.count, a.bytes, a.fp_rate, a.cursors), (b.count, b.bytes, b.fp_rate, b.cursors));
}

#[test]
fn every_kind_of_filter_is_the_same_in_its_file_and_after_an_import() {
    let small = FilterConfig::new(3000, 0.05);
    let configs = [
        small.clone(),
        small.clone().keep_digests(true),
        small.clone().layout(Layout::Classic),
        small.clone().window(Duration::from_secs(3600)),
        FilterConfig::new(30_000, 0.05).fixed(true),
        FilterConfig::default().bits(100_001),
    ];
    for config in configs {
        let (place, other) = (Place::new(), Place::new());
        let (store, target) = (place.open(), other.open());
        let filter = store.filter("f", config).unwrap();
        let empty = target.import_from("empty", &*bytes_of(&filter), &ImportOptions::new());
        assert_same(&empty.unwrap(), &filter);

        fill(&filter, 0..10_000);
        store.checkpoint().unwrap();
        filter.commit(Batch::new().keys(keys(10_000..20_000)).cursor("offset", "7")).unwrap();
        // A reader has the later keys only from the log.
        for source in [place.read().open_filter("f").unwrap(), filter.clone()] {
            let path = export(&place, &source, true);
            assert_same(&source, &filter);
            assert_same(&Store::open_read_only(&path).unwrap().open_filter("f").unwrap(), &filter);
            assert!(Store::verify(&path).unwrap().is_clean());
            let copy = target.import("g", &path, &ImportOptions::new().replace(true)).unwrap();
            assert_same(&copy, &filter);
            assert_eq!(copy.config(), filter.config());
        }
        fill(&target.open_filter("g").unwrap(), 20_000..25_000);
        let killed = other.copy();
        assert_holds(&killed.open().open_filter("g").unwrap(), 0..25_000);
        assert!(Store::verify(&killed.path).unwrap().is_clean());
    }
}

#[test]
fn the_file_is_the_bits_and_a_few_percent() {
    let place = Place::new();
    let filter = place.open().filter("f", FilterConfig::new(1_000_000, 0.001).keep_digests(true));
    let filter = filter.unwrap();
    fill(&filter, 0..50_000);
    let (bits, len) = (filter.stats().bytes, bytes_of(&filter).len() as u64);
    assert!(bits < len && len < bits * 1045 / 1000, "{len} bytes for {bits}");
}

#[test]
fn removals_come_along_with_or_without_the_digests() {
    for digests in [false, true] {
        let place = Place::new();
        let store = place.open();
        let filter = store.filter("f", FilterConfig::new(5000, 1e-9).keep_digests(true)).unwrap();
        fill(&filter, 0..3000);
        filter.remove_many(keys(0..1000)).unwrap();
        store.checkpoint().unwrap();
        fill(&filter, 0..400);
        filter.remove_many(keys(1000..1100)).unwrap();
        for source in [place.read().open_filter("f").unwrap(), filter.clone()] {
            let path = export(&place, &source, digests);
            let copy = store.import("g", &path, &ImportOptions::new().replace(true)).unwrap();
            assert_same(&copy, &filter);
            assert_eq!(copy.stats().kept_digests > 0, digests);
            assert_eq!(fill(&copy, 400..500), 100, "a removed key is new again");
            let rebuilt = store.compact(&CompactOptions::new().filter("g"));
            assert_eq!(rebuilt.is_ok(), digests, "{rebuilt:?}");
            assert_holds(&copy, 0..500);
            assert_eq!(hits(&copy, 500..1100), 0);
            assert_holds(&copy, 1100..3000);
        }
    }
}

#[test]
fn a_window_goes_on_expiring() {
    let place = Place::new();
    let store = place.open();
    let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
    let config = FilterConfig::new(1000, 1e-9)
        .window(Duration::from_secs(100))
        .event_time(true)
        .renew(false);
    let filter = store.filter("f", config).unwrap();
    for (time, numbers) in [(1000, 0..10), (1060, 10..20)] {
        filter.advance_time(at(time)).unwrap();
        fill(&filter, numbers);
    }
    filter.remove_many(keys(19..20)).unwrap();
    filter.set_expiry(Some(at(1 << 35))).unwrap();
    let copy = store.import_from("g", &*bytes_of(&filter), &ImportOptions::new()).unwrap();
    assert_holds(&copy, 0..19);
    assert_eq!((copy.config(), copy.expiry().unwrap()), (filter.config(), None));
    copy.advance_time(at(1130)).unwrap();
    assert_eq!((hits(&copy, 0..10), hits(&copy, 10..20)), (0, 9));
}

#[test]
fn an_export_beside_a_writer_is_of_one_moment() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(1000, 1e-12)).unwrap();
    let done = AtomicBool::new(false);
    let commit = |end: u64| {
        filter.commit(Batch::new().keys(keys(end - 100..end)).cursor("end", end.to_le_bytes()))
    };
    commit(100).unwrap();
    let files: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            for end in (200..200_000).step_by(100).take_while(|_| !done.load(Relaxed)) {
                commit(end).unwrap();
            }
        });
        let reader = || place.read().open_filter("f").unwrap();
        let files = (0..5).flat_map(|_| [bytes_of(&filter), bytes_of(&reader())]).collect();
        done.store(true, Relaxed);
        files
    });
    for file in files {
        let copy = store.import_from("g", &*file, &ImportOptions::new().replace(true)).unwrap();
        let end = u64::from_le_bytes(copy.cursor("end").unwrap().unwrap().try_into().unwrap());
        assert_eq!((copy.stats().count, hits(&copy, 0..end + 1000)), (end, end));
    }
}

#[test]
fn a_file_is_read_by_page_never_changed_and_refreshed_when_replaced() {
    let place = Place::new();
    let filter = place.open().filter("f", FilterConfig::new(10_000_000, 0.001)).unwrap();
    fill(&filter, 0..100);
    let path = export(&place, &filter, false);
    let reader = Store::open_read_only(&path).unwrap();
    let shipped = reader.open_filter("f").unwrap();
    assert_holds(&shipped, 0..100);
    assert_eq!(shipped.stats().memory_bytes, 0);
    assert!(matches!(shipped.insert("a"), Err(Error::ReadOnly)));
    let refusal = Store::open(&path).unwrap_err().to_string();
    assert!(refusal.contains("exported filter"), "{refusal}");

    fill(&filter, 100..200);
    export(&place, &filter, false);
    assert_eq!(hits(&shipped, 0..200), 100);
    reader.refresh().unwrap();
    assert_holds(&shipped, 0..200);
    assert_same(
        &Store::open_read_only(export(&place, &shipped, false)).unwrap().open_filter("f").unwrap(),
        &filter,
    );

    let inside = filter.export(place.path.join("MANIFEST.0"), &ExportOptions::new());
    assert!(inside.unwrap_err().to_string().contains("inside the store"));
}

#[test]
fn a_changed_or_cut_file_is_never_imported_and_never_misread() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(10_000, 0.01)).unwrap();
    fill(&filter, 0..5000);
    let (good, path) = (bytes_of(&filter), place.path.with_file_name("bad.ebf"));
    let files = place.files("");
    let places =
        (0..good.len()).filter(|at| at % 1021 == 0 || at + 300 > good.len() && at % 7 == 0);
    for at in places {
        let mut flipped = good.clone();
        flipped[at] ^= 0x10;
        for bad in [&flipped, &good[..at]] {
            fs::write(&path, bad).unwrap();
            let error = store.import("f", &path, &ImportOptions::new().replace(true)).unwrap_err();
            assert!(at < 8 || matches!(error, Error::ExportDamaged(_)), "{at}: {error}");
            assert!(!Store::verify(&path).is_ok_and(|report| report.is_clean()), "{at}");
            if let Ok(opened) = Store::open_read_only(&path) {
                assert_holds(&opened.open_filter("f").unwrap(), 0..5000);
            }
        }
    }
    assert_eq!(
        place.files(".pages").len(),
        files.iter().filter(|f| f.extension().is_some_and(|e| e == "pages")).count()
    );
    assert_holds(&filter, 0..5000);
}

#[test]
fn a_page_past_repair_fails_the_export_and_leaves_the_old_file() {
    let place = Place::new();
    let filter = place.open().filter("f", FilterConfig::new(100_000, 0.01)).unwrap();
    fill(&filter, 0..5000);
    let path = export(&place, &filter, false);
    drop(filter);
    let (old, pages) = (fs::read(&path).unwrap(), place.files(".pages").remove(0));
    let mut bytes = fs::read(&pages).unwrap();
    bytes[4096..3 * 4096].fill(0x55);
    fs::write(&pages, bytes).unwrap();
    let failed = place.read().open_filter("f").unwrap().export(&path, &ExportOptions::new());
    assert!(matches!(failed, Err(Error::Corrupt(_))), "{failed:?}");
    assert!(fs::read(&path).unwrap() == old);
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 2);
}

#[test]
fn an_import_takes_a_name_only_when_told_to_and_handles_follow() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(1000, 1e-9)).unwrap();
    fill(&filter, 0..10);
    let file = bytes_of(&filter);
    fill(&filter, 10..20);
    let taken = store.import_from("f", &*file, &ImportOptions::new());
    assert!(matches!(taken, Err(Error::FilterExists(_))));
    assert_holds(&filter, 0..20);
    store.import_from("f", &*file, &ImportOptions::new().replace(true)).unwrap();
    assert_eq!(hits(&filter, 0..20), 10);
    assert!(matches!(
        place.read().import_from("g", &*file, &ImportOptions::new()),
        Err(Error::ReadOnly)
    ));
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn the_async_twins_do_the_same() {
    let place = Place::new();
    let store = everbloom::AsyncStore::open(&place.path).await.unwrap();
    let filter = store.filter("f", FilterConfig::default()).await.unwrap();
    filter.insert("a").await.unwrap();
    let (path, out, how) =
        (place.path.with_file_name("f.ebf"), ExportOptions::new(), ImportOptions::new());
    filter.export(&path, &out).await.unwrap();
    let bytes = std::io::Cursor::new(filter.export_to(Vec::new(), &out).await.unwrap());
    for copy in [store.import("g", &path, &how).await, store.import_from("h", bytes, &how).await] {
        assert_eq!(copy.unwrap().contains_many(["a", "b"]).await.unwrap(), [true, false]);
    }
    store.close().await.unwrap();
}
