//! Format 2, as release 0.3.0 wrote it: tables, windows of tables, small filters, jobs and documents.
//! Each filter takes half of its keys before a checkpoint, so a killed store has the rest in its log.

use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

use everbloom::{
    BackupOptions, Batch, CompactOptions, ExportOptions, Filter, FilterConfig, ImportOptions,
    ImportSource, RestoreOptions, Store,
};

use crate::support::{Place, assert_holds, clock, copy_tree, data, fill, hits, keys};

const EXPORTED: [&str; 6] = ["table", "small", "outgrown", "kept", "window", "similar"];
const STRANGERS: Range<u64> = 1_000_000..1_200_000;

/// Each filter's name, settings and number of keys, and how many of the strangers it reports.
fn filters() -> [(&'static str, FilterConfig, u64, u64); 8] {
    let plain = || FilterConfig::default().seed(7);
    [
        ("table", plain(), 12_000, 0),
        ("loose", plain().fp_rate(0.5), 30_000, 354),
        ("small", plain(), 20, 0),
        ("probes", plain().capacity(3000).fp_rate(0.01), 2000, 3),
        ("outgrown", plain().capacity(1000).fp_rate(0.01), 6000, 612),
        ("chain", plain().capacity(1000).fp_rate(0.01).growth(2), 6000, 613),
        ("fixed", plain().capacity(1000).fixed(true), 1000, 0),
        ("kept", plain().keep_digests(true), 1000, 0),
    ]
}

fn text(number: u64) -> String {
    (0..100).map(|word| format!("w{number}x{word} ")).collect()
}

fn advance(window: &Filter, seconds: u64) {
    window.advance_time(UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
}

/// The second half's job repeats 10 keys of the first's.
fn run_job(store: &Store, half: u64) -> Vec<bool> {
    let batch = Batch::new().keys(keys(half * 1490..(half + 1) * 1500)).job(format!("day-{half}"));
    store.open_filter("jobs").unwrap().commit(batch).unwrap()
}

fn write_half(store: &Store, half: u64) {
    let plain = || FilterConfig::default().seed(7);
    for (name, config, count, _) in filters() {
        let filter = store.filter(name, config).unwrap();
        fill(&filter, half * count / 2..(half + 1) * count / 2);
    }
    store.open_filter("kept").unwrap().remove_many(keys(half * 10..half * 10 + 10)).unwrap();

    let window = plain().window(Duration::from_secs(100)).event_time(true);
    let window = store.filter("window", window).unwrap();
    advance(&window, 1000 + half * 60);
    fill(&window, half * 500..half * 500 + 1000);
    window.remove_many(keys(half * 1499..half * 1499 + 1)).unwrap();

    store.filter("jobs", plain()).unwrap();
    run_job(store, half);
    let form = store.filter("form", plain().trim(true).lowercase(true)).unwrap();
    form.commit(Batch::new().keys([format!(" Key-{half} ")]).cursor("at", half.to_string()))
        .unwrap();
    store.filter("similar", plain().similar(0.8)).unwrap().insert(text(half)).unwrap();
    store.filter("ngrams", plain().ngrams(13)).unwrap().insert(text(half)).unwrap();
}

#[test]
#[ignore = "writes the golden files, which release 0.3.0 did once"]
fn write_the_golden_files() {
    let golden = data("format-2");
    std::fs::create_dir(&golden).expect("files of a released format are never written again");
    let place = Place::new();
    let store = place.open_at(&clock());
    write_half(&store, 0);
    store.create_snapshot("half").unwrap();
    write_half(&store, 1);
    let from_redis = ImportOptions::new().source(ImportSource::RedisBloom);
    store.import("imported", data("imports/redisbloom/nonscaling.dump"), &from_redis).unwrap();
    copy_tree(&place.path, &golden.join("killed"));
    for name in EXPORTED {
        let (path, options) = (golden.join(format!("{name}.ebf")), ExportOptions::new());
        store.open_filter(name).unwrap().export(path, &options.digests(name == "kept")).unwrap();
    }
    store.backup(golden.join("backup"), &BackupOptions::new()).unwrap();
    store.close().unwrap();
    copy_tree(&place.path, &golden.join("closed"));
}

fn check_filter(name: &str, filter: &Filter) {
    let has = |keys: &[&str]| filter.contains_many(keys).unwrap();
    match name {
        "window" => assert_eq!((hits(filter, 1..1499), hits(filter, 0..9000)), (1498, 1498)),
        "jobs" => assert_eq!(filter.jobs().unwrap().len(), 2),
        "form" => {
            assert_eq!(has(&["KEY-0", "key-1\t", "key-2"]), [true, true, false]);
            assert_eq!(filter.cursor("at").unwrap().unwrap(), b"1");
        }
        "similar" | "ngrams" => {
            let near = text(0).to_uppercase() + "more";
            assert_eq!(has(&[&near, &text(1), &text(2)]), [true, true, false]);
        }
        "imported" => assert_eq!(has(&["key-0", "key-4999"]), [true; 2]),
        _ => {
            let (.., count, strangers) = filters().into_iter().find(|it| it.0 == name).unwrap();
            let removed = if name == "kept" { 20 } else { 0 };
            assert_holds(filter, removed..count);
            assert_eq!(
                (hits(filter, 0..removed), hits(filter, STRANGERS)),
                (0, strangers),
                "{name}"
            );
        }
    }
}

fn check_whole(place: &Place) {
    let check = |store: &Store| {
        assert_eq!(store.filter_names().len(), 14);
        for name in store.filter_names() {
            check_filter(&name, &store.open_filter(&name).unwrap());
        }
    };
    assert!(Store::verify(&place.path).unwrap().is_clean());
    check(&place.read());
    let store = place.open();
    check(&store);
    for (half, seen, new) in [(0, 0, 1500), (1, 10, 1500)] {
        assert_eq!(run_job(&store, half), [vec![false; seen], vec![true; new]].concat());
    }
    // The keys that were renewed outlast the others of their first generation.
    let window = store.open_filter("window").unwrap();
    advance(&window, 1130);
    assert_eq!((hits(&window, 0..500), hits(&window, 500..1499)), (0, 999));
    // A rebuild reads every kept digest, and growth every entry.
    store.compact(&CompactOptions::new().filter("kept").fp_rate(1e-13)).unwrap();
    check_filter("kept", &store.open_filter("kept").unwrap());
    let table = store.open_filter("table").unwrap();
    assert_eq!(fill(&table, 0..40_000), 28_000);
    assert_holds(&table, 0..40_000);
}

#[test]
fn stores_of_format_2_open_whole() {
    for path in ["format-2/closed", "format-2/killed"] {
        let place = Place::golden(path);
        let half = place.read().at_snapshot("half").unwrap().open_filter("table").unwrap();
        assert_eq!((hits(&half, 0..6000), hits(&half, 6000..12_000)), (6000, 0));
        check_whole(&place);
    }
    let place = Place::new();
    Store::restore(data("format-2/backup"), &place.path, &RestoreOptions::new()).unwrap();
    check_whole(&place);
}

#[test]
fn exports_of_format_2_are_read_and_imported_whole() {
    let store = Store::temporary().unwrap();
    for name in EXPORTED {
        let path = data(&format!("format-2/{name}.ebf"));
        assert!(Store::verify(&path).unwrap().is_clean());
        check_filter(name, &Store::open_read_only(&path).unwrap().open_filter(name).unwrap());
        check_filter(name, &store.import(name, &path, &ImportOptions::new()).unwrap());
    }
}
