//! Filters whose keys are documents.

use std::collections::HashSet;
use std::fmt::Debug;
use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

use everbloom::{Batch, CompactOptions, Error, FilterConfig, ImportOptions, Key, Layout};
use everbloom::{ExportOptions, ManualClock, Store, StoreBatch, plan};

use crate::support::Place;

fn similar() -> FilterConfig {
    FilterConfig::default().similar(0.8)
}

fn ngrams(words: u32) -> FilterConfig {
    FilterConfig::default().ngrams(words)
}

fn text(topic: &str, words: Range<usize>) -> String {
    words.map(|number| format!("{topic}{number} ")).collect()
}

/// A text of 200 words, and one that shares all but its last.
fn pair(topic: &str) -> [String; 2] {
    [text(topic, 0..200), text(topic, 0..199).to_uppercase() + "the, end."]
}

#[track_caller]
fn refused<T: Debug>(result: everbloom::Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn every_call_takes_documents_and_they_outlast_a_crash() {
    for config in [similar(), ngrams(13), similar().layout(Layout::Classic)] {
        let (place, clock) = (Place::new(), ManualClock::new(UNIX_EPOCH));
        let store = place.open_at(&clock);
        let (filter, urls) = (store.filter("f", config).unwrap(), FilterConfig::default());
        let urls = store.filter("urls", urls).unwrap();

        let replacement = store.replace_filter("f", FilterConfig::default()).unwrap();
        assert_eq!(replacement.insert_many(pair("a")).unwrap(), [true, false]);
        replacement.commit().unwrap();
        assert_eq!(pair("b").map(|text| filter.insert(text).unwrap()), [true, false]);
        assert_eq!(filter.insert_many(pair("c")).unwrap(), [true, false]);
        let batch = Batch::new().keys(pair("d")).cursor("at", "4");
        assert_eq!(filter.commit(batch).unwrap(), [true, false]);
        let [first, second] = pair("e");
        let batch = StoreBatch::new().keys(&filter, [first]).keys(&urls, ["x", "y"]);
        let answers = store.commit(batch.keys(&filter, [second])).unwrap();
        assert_eq!(answers, [vec![true], vec![true, true], vec![false]]);
        assert_eq!(filter.try_contains("a").unwrap(), None);

        place.in_each_state(&store, &clock, |store| {
            let filter = store.open_filter("f").unwrap();
            let texts = ["a", "b", "c", "d", "e", "z"].map(|topic| text(topic, 1..200));
            let expected = [true, true, true, true, true, false];
            assert_eq!(filter.contains_many(&texts).unwrap(), expected);
            assert_eq!(texts.map(|text| filter.contains(text).unwrap()), expected);
            assert_eq!(filter.cursor("at").unwrap().unwrap(), b"4");
        });
    }
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn async_calls_take_documents() {
    let store = everbloom::AsyncStore::from_sync(Store::temporary().unwrap()).unwrap();
    let filter = store.filter("f", ngrams(5)).await.unwrap();
    let replacement = store.replace_filter("f", FilterConfig::default()).await.unwrap();
    assert_eq!(replacement.insert_many(pair("a")).await.unwrap(), [true, false]);
    replacement.commit().await.unwrap();
    assert_eq!(filter.insert_many(pair("b")).await.unwrap(), [true, false]);
    assert_eq!(filter.commit(Batch::new().keys(pair("c"))).await.unwrap(), [true, false]);
    assert!(!filter.insert(text("c", 5..50)).await.unwrap());

    let texts = [text("a", 0..100), text("b", 150..250), text("z", 0..100)];
    assert_eq!(filter.contains_many(&texts).await.unwrap(), [true, false, false]);
    let any = filter.with_overlap(0.0).unwrap();
    assert_eq!(any.contains_many(&texts).await.unwrap(), [true, true, false]);
    assert!(any.contains(&texts[1]).await.unwrap() && !filter.contains(&texts[1]).await.unwrap());
}

#[test]
fn with_ngrams_the_answers_are_an_exact_sets_as_the_filter_grows() {
    let mut random = fastrand::Rng::with_seed(1);
    for overlap in [0.0, 0.3, 0.8, 1.0] {
        let store = Store::temporary().unwrap();
        let filter = store.filter("f", ngrams(3).capacity(100).overlap(overlap)).unwrap();
        let mut exact: HashSet<Vec<u8>> = HashSet::new();
        let mut answers = HashSet::new();
        for _ in 0..20 {
            let mut words = || (0..random.usize(1..12)).map(|_| random.u8(..10)).collect();
            let batch: Vec<Vec<u8>> = (0..30).map(|_| words()).collect();
            let is_new = |words: &Vec<u8>| {
                let grams: HashSet<_> = words.windows(words.len().min(3)).collect();
                let found = grams.iter().filter(|gram| !exact.insert(gram.to_vec())).count();
                found < grams.len() && found as f64 / grams.len() as f64 <= overlap
            };
            let expected: Vec<_> = batch.iter().map(is_new).collect();
            let texts: Vec<_> = batch.iter().map(|words| format!("{words:?}")).collect();
            assert_eq!(filter.insert_many(&texts).unwrap(), expected);
            assert_eq!(filter.contains_many(&texts).unwrap(), [true; 30]);
            answers.extend(expected);
        }
        assert_eq!((filter.stats().count, answers.len()), (exact.len() as u64, 2));
    }
}

#[test]
fn the_rate_is_for_a_whole_document() {
    let store = Store::temporary().unwrap();
    let config = similar().capacity(500).fp_rate(0.05).fixed(true).seed(1);
    let pages = store.filter("pages", config).unwrap();
    pages.insert_many((0..480).map(|number| format!("page {number}"))).unwrap();
    let found = pages.contains_many((0..2000).map(|number| format!("other {number}"))).unwrap();
    let found = found.iter().filter(|&&found| found).count();
    let stats = pages.stats();
    assert!(found <= 100 && stats.estimated_fp_rate <= 0.05, "{found} {stats:?}");
    assert!((470..=480).contains(&stats.count) && stats.capacity == 500, "{stats:?}");

    let config = ngrams(13).capacity(5000).fp_rate(0.05).overlap(0.0).seed(1);
    let tests = store.filter("tests", config).unwrap();
    tests.insert(text("test", 0..5000)).unwrap();
    let clean = (0..40).map(|number| text(&format!("clean{number}x"), 0..2000));
    assert!(tests.contains_many(clean).unwrap().iter().filter(|&&found| found).count() <= 2);
    let budget: f64 = tests.stats().layers.iter().map(|layer| layer.budget).sum();
    assert!(budget * 10_000.0 <= 0.05, "{budget}");
}

#[test]
fn a_plan_is_in_documents_and_the_strictest_rates_have_one() {
    let pages = plan(&similar().capacity(1_000_000)).unwrap();
    assert!((100..250).contains(&(pages.bytes / 1_000_000)), "{pages:?}");
    assert!((1e-14..=1e-12).contains(&pages.expected_fp_rate), "{pages:?}");
    let day = Duration::from_secs(86_400);
    for config in [ngrams(13).fp_rate(1e-14), FilterConfig::default().similar(0.2).fp_rate(1e-15)] {
        assert_eq!(plan(&config.capacity(1000).window(day)).unwrap().growth.len(), 3);
    }
}

#[test]
fn a_window_forgets_a_document_unless_its_like_comes_again() {
    for config in [similar(), ngrams(5)] {
        let (place, clock) = (Place::new(), ManualClock::new(UNIX_EPOCH));
        let store = place.open_at(&clock);
        let filter = store.filter("f", config.window(Duration::from_secs(100))).unwrap();
        let ([a, like_a], [b, _]) = (pair("a"), pair("b"));
        filter.insert_many([&a, &b]).unwrap();
        clock.advance(Duration::from_secs(90));
        assert!(!filter.insert(like_a).unwrap());
        clock.advance(Duration::from_secs(90));
        assert_eq!(filter.contains_many([a, b]).unwrap(), [true, false]);
    }
}

#[test]
fn a_batch_that_overfills_a_fixed_filter_leaves_no_key() {
    let store = Store::temporary().unwrap();
    let filter = store.filter("f", similar().capacity(2).fixed(true)).unwrap();
    let full = filter.insert_many(["one", "two", "three"]);
    assert!(matches!(full, Err(Error::Full { capacity: 2, .. })), "{full:?}");
    assert_eq!(filter.stats().layers[0].count, 0);
    assert_eq!(filter.insert_many(["one", "two", "One."]).unwrap(), [true, true, false]);
}

#[test]
fn documents_survive_a_rebuild_a_merge_and_an_export() {
    let place = Place::new();
    let store = place.open();
    let config = similar().capacity(10).keep_digests(true).seed(1);
    let [a, b] = ["a", "b"].map(|name| store.filter(name, config.clone()).unwrap());
    let texts: Vec<_> = (0..400).map(|number| format!("page {number}")).collect();
    a.insert_many(&texts[..300]).unwrap();
    b.insert_many(&texts[300..]).unwrap();
    a.merge(&b).unwrap();
    store.compact(&CompactOptions::new().filter("a").fp_rate(1e-6)).unwrap();
    let stats = a.stats();
    assert_eq!((stats.count, stats.layers.len()), (400, 1));
    assert!(stats.capacity < 800 && stats.layers[0].budget <= 1e-6 / 16.0, "{stats:?}");

    let file = place.path.with_extension("ebf");
    a.export(&file, &ExportOptions::new()).unwrap();
    refused(store.import("c", &file, &ImportOptions::new().expect("page 400")), "page 400");
    let c = store.import("c", &file, &ImportOptions::new().expect("PAGE 7!")).unwrap();
    assert_eq!(c.contains_many(&texts).unwrap(), [true; 400]);

    for (name, other) in [("d", FilterConfig::default()), ("e", ngrams(5))] {
        let other = store.filter(name, other.keep_digests(true).seed(1)).unwrap();
        refused(a.merge(&other), "takes documents with similar 0.8");
    }
    refused(store.compact(&CompactOptions::new().filter("e").fp_rate(1e-15)), "at least 1e-14");
}

#[test]
fn an_overlap_belongs_to_the_handle_and_a_key_of_parts_is_their_text() {
    let store = Store::temporary().unwrap();
    let filter = store.filter("f", ngrams(2).overlap(0.5)).unwrap();
    filter.insert(Key::from(("One two", 3))).unwrap();
    let any = store.filter("f", FilterConfig::default().overlap(0.0)).unwrap();
    assert!(any.contains("two 3 four five").unwrap() && !filter.contains("two 3 four").unwrap());
    assert_eq!(any.stats().overlap, Some(0.5));
    assert_eq!(filter.insert_many([65, 97].map(Key::from)).unwrap(), [true, true]);
}

#[test]
fn what_cannot_work_is_refused() {
    let store = Store::temporary().unwrap();
    for (config, cause) in [
        (similar().ngrams(13), "choose one"),
        (similar().overlap(0.5), "needs a filter with ngrams"),
        (FilterConfig::default().overlap(0.5), "needs a filter with ngrams"),
        (similar().similar(80.0), "similar must be from 0.2 to 1"),
        (similar().similar(f64::NAN), "similar must be from 0.2 to 1"),
        (ngrams(0), "ngrams must be from 1 to 200"),
        (ngrams(13).overlap(-0.1), "overlap must be from 0 to 1"),
        (ngrams(13).fp_rate(1e-15), "at least 1e-14"),
        (ngrams(13).window(Duration::from_secs(9)).renew(false), "no-renew"),
        (similar().hex(true), "hex"),
        (similar().bits(1000), "explicit bits"),
        (similar().capacity(1 << 40), "capacity must be"),
    ] {
        refused(store.filter("f", config), cause);
    }
    assert!(store.filter_names().is_empty());

    let filter = store.filter("f", similar().keep_digests(true)).unwrap();
    filter.insert("a page").unwrap();
    refused(filter.remove("a page"), "would lose others");
    refused(filter.with_overlap(0.0), "needs a filter with ngrams");
    refused(store.filter("f", similar().similar(0.9)), "has similar 0.8, but 0.9");
    refused(store.filter("f", ngrams(13)), "has ngrams unset");
    #[cfg(feature = "sled")]
    {
        let db = sled::Config::new().temporary(true).open().unwrap();
        let gate =
            everbloom::Gate::attach(&store, "f", FilterConfig::default(), &db, (*db).clone());
        refused(gate.map(drop), "exact key");
    }

    let replacement = store.replace_filter("f", ngrams(13)).unwrap();
    assert_eq!(replacement.shrink(true).commit().unwrap().stats().similar, None);
    assert!(matches!(filter.contains("a page"), Err(Error::FilterNotFound(_))));
}
