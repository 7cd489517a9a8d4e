//! Filters that RedisBloom and Guava made.

use std::fs;
use std::path::PathBuf;

use everbloom::ImportSource::{Guava, RedisBloom};
use everbloom::{
    BackupOptions, CompactOptions, ExportOptions, Filter, FilterConfig, ImportOptions,
    ImportSource, RestoreOptions, Store,
};

use crate::support::{Place, assert_holds, count_true, data, fill, hits};

/// Each with the rate that it states after the import.
const SAMPLES: [(&str, f64); 7] = [
    ("redisbloom/scaled.dump", 0.02),
    ("redisbloom/nonscaling.dump", 0.02),
    ("redisbloom/expansion4.dump", 0.01),
    ("redisbloom/v203.dump", 0.0),
    ("guava/string.bin", 0.0),
    ("guava/long.bin", 0.0),
    ("guava/strategy0.bin", 0.0),
];

fn path_of(sample: &str) -> PathBuf {
    data("imports").join(sample)
}

fn source_of(sample: &str) -> ImportSource {
    if sample.starts_with("guava") { Guava } else { RedisBloom }
}

fn from(source: ImportSource) -> ImportOptions {
    ImportOptions::new().source(source)
}

fn import(store: &Store, sample: &str) -> Filter {
    store.import(sample, path_of(sample), &from(source_of(sample))).unwrap()
}

#[track_caller]
fn assert_answers_as_its_source(store: &Store, sample: &str) {
    let (filter, is_long) = (store.open_filter(sample).unwrap(), sample.contains("long"));
    let key = |prefix: &str, first: u64, number: u64| {
        let text =
            if is_long { (first + number).to_string() } else { format!("{prefix}-{number}") };
        let bytes =
            if is_long { (first + number).to_le_bytes().into() } else { text.clone().into_bytes() };
        (text, bytes)
    };
    let held = filter.contains_many((0..5000).map(|number| key("key", 0, number).1)).unwrap();
    assert_eq!(count_true(held), 5000, "{sample}");
    let probes: Vec<_> = (0..100_000).map(|number| key("probe", 1_000_000, number)).collect();
    let found = filter.contains_many(probes.iter().map(|probe| &probe.1)).unwrap();
    let listed: Vec<_> =
        probes.iter().zip(found).filter(|(_, found)| *found).map(|(p, _)| &p.0).collect();
    let expected = fs::read_to_string(path_of(sample).with_extension("fp")).unwrap();
    assert!(listed == expected.lines().collect::<Vec<_>>(), "{sample}");
    assert!(
        probes[..2000]
            .iter()
            .all(|(text, bytes)| filter.contains(bytes).unwrap() == listed.contains(&text))
    );
    assert_eq!(filter.stats().imported_from, Some(source_of(sample)));
}

#[test]
fn every_sample_answers_as_its_source_through_a_kill_a_compaction_a_backup_and_an_export() {
    let place = Place::new();
    let store = place.open();
    for (sample, rate) in SAMPLES {
        let stats = import(&store, sample).stats();
        println!("{sample} {} {} {}", stats.fp_rate, stats.estimated_fp_rate, stats.count);
        assert!(rate == 0.0 || stats.fp_rate == rate, "{sample}");
        assert!((4900..5100).contains(&stats.count), "{sample}");
        assert_answers_as_its_source(&store, sample);
    }
    let killed = place.copy();
    let reopened = killed.open();
    reopened.create_snapshot("then").unwrap();
    reopened.compact(&CompactOptions::new().shrink(true)).unwrap();
    reopened.rollback("then").unwrap();
    let (backup, restored) = (Place::new(), Place::new());
    reopened.backup(&backup.path, &BackupOptions::new()).unwrap();
    Store::restore(&backup.path, &restored.path, &RestoreOptions::new()).unwrap();
    assert!(Store::verify(&restored.path).unwrap().is_clean());
    for (sample, _) in SAMPLES {
        assert_answers_as_its_source(&reopened, sample);
        let file = place.path.with_file_name("filter.ebf");
        restored.read().open_filter(sample).unwrap().export(&file, &ExportOptions::new()).unwrap();
        assert_answers_as_its_source(&Store::open_read_only(&file).unwrap(), sample);
    }
}

#[test]
fn a_hundred_times_the_keys_stay_within_the_stated_rate() {
    for sample in ["redisbloom/v203.dump", "redisbloom/nonscaling.dump", "guava/strategy0.bin"] {
        let place = Place::new();
        let filter = import(&place.open(), sample);
        assert!(!filter.insert("key-7").unwrap());
        fill(&filter, 0..500_000);
        let replayed = place.copy().read().open_filter(sample).unwrap();
        assert_holds(&replayed, 0..500_000);
        assert!(replayed.contains("key-4999").unwrap());
        let rate = hits(&replayed, 1 << 40..(1 << 40) + 200_000) as f64 / 200_000.0;
        let stats = replayed.measure().unwrap();
        assert!(
            rate <= stats.fp_rate && stats.estimated_fp_rate <= stats.fp_rate,
            "{sample}: {rate}"
        );
        assert!((rate / stats.estimated_fp_rate - 1.0).abs() < 0.1, "{sample}: {rate}");
    }
}

#[test]
fn keys_of_any_length_and_bytes_get_guavas_answers() {
    let key = |n: usize| -> Vec<u8> {
        (0..n % 300).map(|index| ((n >> (index % 3 * 8)) + index * 131) as u8).collect()
    };
    let filter = import(&Store::temporary().unwrap(), "guava/bytes.bin");
    let found = filter.contains_many((0..11_000).map(key)).unwrap();
    let listed: String = (1000..11_000).filter(|&n| found[n]).map(|n| format!("{n}\n")).collect();
    assert_eq!(found[..1000], [true; 1000]);
    assert!(listed == fs::read_to_string(path_of("guava/bytes.fp")).unwrap());
}

/// A Guava file for these keys, from its definition.
fn guava_file(words: u64, hashes: u8, keys: impl Iterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    let mut bits = vec![0u64; words as usize];
    for key in keys {
        let (first, step) = mur3::murmurhash3_x64_128(key.as_ref(), 0);
        for index in 0..u64::from(hashes) {
            let bit = (first.wrapping_add(step.wrapping_mul(index)) << 1 >> 1) % (words * 64);
            bits[bit as usize / 64] |= 1 << (bit % 64);
        }
    }
    let head = [1, hashes].into_iter().chain((words as u32).to_be_bytes());
    head.chain(bits.into_iter().flat_map(u64::to_be_bytes)).collect()
}

#[test]
fn the_stated_rate_is_true_of_an_empty_a_tiny_and_an_overfull_filter() {
    let place = Place::new();
    let store = place.open();
    // The tiny one was made for 1e-9, which double hashing over so few bits comes nowhere near.
    for (words, hashes, held) in [(750, 7, 0), (750, 7, 50), (16, 30, 24), (750, 7, 15_000)] {
        let file = guava_file(words, hashes, crate::support::keys(0..held));
        let filter =
            store.import_from("f", &*file, &from(Guava).replace(true).shrink(true)).unwrap();
        fill(&filter, held..held + 20_000);
        assert_holds(&filter, 0..held + 20_000);
        let (rate, stated) =
            (hits(&filter, 1 << 40..(1 << 40) + 200_000) as f64 / 2e5, filter.stats().fp_rate);
        assert!(rate <= stated && stated < 0.016f64.max(rate * 2.5), "{held}: {rate} of {stated}");
    }
}

#[test]
fn what_cannot_work_is_refused_by_name() {
    let place = Place::new();
    let store = place.open();
    let (guava, redis) =
        (import(&store, "guava/long.bin"), import(&store, "redisbloom/scaled.dump"));
    let own = store.filter("own", guava.config()).unwrap();
    for refused in [guava.remove("a").map(drop), own.merge(&guava), redis.merge(&guava)] {
        let message = refused.unwrap_err().to_string();
        assert!(message.contains("imported from guava"), "{message}");
    }
    assert_ne!(own.stats().seed, 0);
    assert!(store.filter("guava/long.bin", FilterConfig::default()).is_ok());
}

#[test]
fn an_expected_key_must_be_present() {
    let place = Place::new();
    let (store, path) = (place.open(), path_of("guava/long.bin"));
    let refused = store.import("f", &path, &from(Guava).expect(7u64.to_le_bytes()).expect("7"));
    assert!(refused.unwrap_err().to_string().contains("expected key \"7\" is absent"));
    assert!(store.filter_names().is_empty() && place.files(".pages").is_empty());
    store.import("f", &path, &from(Guava).expect(7u64.to_le_bytes())).unwrap();
}

#[test]
fn a_dump_may_end_with_the_line_break_of_redis_cli() {
    let (place, sample) = (Place::new(), "redisbloom/expansion4.dump");
    let (store, dump) = (place.open(), fs::read(path_of(sample)).unwrap());
    store.import_from(sample, &*[&dump[..], b"\n"].concat(), &from(RedisBloom)).unwrap();
    assert_answers_as_its_source(&store, sample);
}

#[test]
fn a_wrong_file_is_refused_with_its_cause_and_leaves_nothing() {
    let place = Place::new();
    let (store, path) = (place.open(), place.path.with_file_name("input"));
    let read = |sample| fs::read(path_of(sample)).unwrap();
    let (guava, dump) = (read("guava/string.bin"), read("redisbloom/nonscaling.dump"));
    let with = |file: &[u8], at: usize, bytes: &[u8]| {
        [&file[..at], bytes, &file[at + bytes.len()..]].concat()
    };
    let mut export = Vec::new();
    let other = Place::new();
    import(&other.open(), "guava/long.bin").export_to(&mut export, &ExportOptions::new()).unwrap();
    let cases = [
        (None, dump.clone(), "give redisbloom"),
        (None, guava.clone(), "give guava"),
        (None, b"key-1\n".into(), "not an Everbloom export"),
        (Some(Guava), export, "Everbloom export"),
        (Some(Guava), dump.clone(), "give redisbloom"),
        (Some(Guava), vec![], "empty"),
        (Some(Guava), b"\xac\xed\x00\x05sr".into(), "writeTo"),
        (Some(Guava), b"\x1f\x8b\x08".into(), "gzip"),
        (Some(Guava), guava[..5997].into(), "cut short"),
        (Some(Guava), [&guava[..], b"\0"].concat(), "more follow"),
        (Some(Guava), with(&guava, 1, &[0]), "0 hashes"),
        (Some(Guava), with(&guava, 2, &[0x80]), "words"),
        (Some(Guava), with(&guava, 2, &[0x7f]), "cut short"),
        (Some(Guava), with(&guava, 6, &[0xff; 5992]), "nearly every key"),
        (Some(RedisBloom), guava.clone(), "give guava"),
        (Some(RedisBloom), b"\n".into(), "empty"),
        (Some(RedisBloom), b"\"\\a\\x810\\x16".into(), "--raw"),
        (Some(RedisBloom), read("redisbloom/scaled.scandump.resp"), "--pipe"),
        (Some(RedisBloom), with(&dump, 7, &[0x82, 0x14]), "not a Bloom filter"),
        (Some(RedisBloom), with(&dump, 9, &[5]), "encoding 5"),
        (Some(RedisBloom), with(&dump, 14, &[0]), "0 layers"),
        (Some(RedisBloom), with(&dump, 16, &[9]), "32-bit"),
        (Some(RedisBloom), with(&dump, 3000, b"four"), "checksum"),
        (Some(RedisBloom), dump[..dump.len() - 1].into(), "cut short"),
        (Some(RedisBloom), [&dump[..], &dump].concat(), "more follow"),
    ];
    for (source, bytes, cause) in cases {
        fs::write(&path, &bytes).unwrap();
        let how = source.map_or(ImportOptions::new(), from);
        for refused in [store.import("f", &path, &how), store.import_from("f", &*bytes, &how)] {
            let message = refused.unwrap_err().to_string();
            assert!(message.contains(cause), "{cause}: {message}");
        }
    }
    assert!(store.filter_names().is_empty() && place.files(".pages").is_empty());
}

#[test]
fn a_cleared_import_keeps_its_hash_through_a_kill() {
    let place = Place::new();
    let filter = import(&place.open(), "redisbloom/scaled.dump");
    filter.clear().unwrap();
    fill(&filter, 0..100);
    let replayed = place.copy().read().open_filter(filter.name()).unwrap();
    assert_holds(&replayed, 0..100);
    assert_eq!(replayed.stats().count, 100);
}
