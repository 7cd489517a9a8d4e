//! Exports of format 1, which every later release must read and import whole.

use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use everbloom::{
    Batch, CompactOptions, ExportOptions, Filter, FilterConfig, ImportOptions, ImportSource, Store,
};

use crate::support::{assert_holds, count_true, data, fill, hits, keys};

/// Each is imported, and then grows by a layer of our own.
const FOREIGN: [(&str, ImportSource, &str); 3] = [
    ("redisbloom", ImportSource::RedisBloom, "imports/redisbloom/scaled.dump"),
    ("guava", ImportSource::Guava, "imports/guava/string.bin"),
    ("guava-narrow", ImportSource::Guava, "imports/guava/strategy0.bin"),
];

#[test]
#[ignore = "writes the golden exports, which is done once for each format"]
fn write_the_golden_exports() {
    fs::create_dir(data("exports")).expect("files of a released format are never written again");
    let (store, strict) = (Store::temporary().unwrap(), FilterConfig::new(100, 1e-9).seed(7));
    let kept = store.filter("kept", strict.clone().keep_digests(true)).unwrap();
    kept.commit(Batch::new().keys(keys(0..1000)).cursor("at", "1000")).unwrap();
    kept.remove_many(keys(990..1000)).unwrap();
    let window = strict.window(Duration::from_secs(100)).event_time(true).renew(false);
    let window = store.filter("window", window).unwrap();
    for (seconds, numbers) in [(1000, 0..10), (1060, 10..20)] {
        window.advance_time(UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        fill(&window, numbers);
    }
    window.remove_many(keys(19..20)).unwrap();
    for (name, source, sample) in FOREIGN {
        let filter = store.import(name, data(sample), &ImportOptions::new().source(source));
        fill(&filter.unwrap(), 0..100);
    }
    for name in store.filter_names() {
        let (path, options) = (data(&format!("exports/{name}.ebf")), ExportOptions::new());
        store.open_filter(&name).unwrap().export(path, &options.digests(true)).unwrap();
    }
}

/// The filter as it lies in its file, and a copy in the store.
fn both(store: &Store, name: &str) -> [Filter; 2] {
    let path = data(&format!("exports/{name}.ebf"));
    assert!(Store::verify(&path).unwrap().is_clean());
    let copy = store.import(name, &path, &ImportOptions::new()).unwrap();
    [Store::open_read_only(&path).unwrap().open_filter(name).unwrap(), copy]
}

#[test]
fn exports_of_format_1_are_read_and_imported_whole() {
    let store = Store::temporary().unwrap();
    let kept = both(&store, "kept");
    // A rebuild reads every kept digest.
    store.compact(&CompactOptions::new().filter("kept").fp_rate(1e-10)).unwrap();
    for filter in kept {
        assert_eq!((hits(&filter, 0..990), hits(&filter, 990..3000)), (990, 0));
        assert_eq!(filter.cursor("at").unwrap().unwrap(), b"1000");
    }

    let [file, copy] = both(&store, "window");
    assert_eq!((hits(&file, 0..19), hits(&file, 19..3000), file.stats().renew), (19, 0, false));
    copy.advance_time(UNIX_EPOCH + Duration::from_secs(1130)).unwrap();
    assert_eq!((hits(&copy, 0..10), hits(&copy, 10..3000)), (0, 9));

    for (name, source, sample) in FOREIGN {
        let listed = fs::read_to_string(data(sample).with_extension("fp")).unwrap();
        let old = (0..5000).map(|number| format!("key-{number}"));
        let present: Vec<_> = old.chain(listed.lines().map(String::from)).collect();
        for filter in both(&store, name) {
            assert_holds(&filter, 0..100);
            let found = count_true(filter.contains_many(&present).unwrap());
            assert_eq!((found, filter.stats().imported_from), (present.len() as u64, Some(source)));
            assert!(hits(&filter, 100..10_100) < 200);
        }
    }
}
