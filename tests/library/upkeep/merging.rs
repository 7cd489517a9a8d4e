//! Merging filters, and replacing one.

use everbloom::{Error, FilterConfig, Store};

use crate::support::{Place, assert_holds, fill, hits, keys};

const ABSENT: u64 = 1 << 40;

#[test]
fn two_part_filled_filters_unite_and_two_full_ones_do_not() {
    for fixed in [true, false] {
        let (here, there) = (Place::new(), Place::new());
        let a = here.open().filter("a", FilterConfig::new(100_000, 0.01).fixed(fixed)).unwrap();
        let b = there.open().filter("b", a.config()).unwrap();
        fill(&a, 0..40_000);
        fill(&b, 200_000..240_000);
        a.merge(&b).unwrap();
        let stored = here.read().open_filter("a").unwrap();
        assert_holds(&stored, 0..40_000);
        assert_holds(&stored, 200_000..240_000);
        assert!(stored.measure().unwrap().estimated_fp_rate <= 0.01);
        assert!(stored.stats().count.abs_diff(80_000) < 800);

        fill(&a, 40_000..59_000);
        fill(&b, 240_000..299_000);
        let answers = || [&a, &b].map(|filter| filter.contains_many(keys(0..300_000)).unwrap());
        let (before, files) = (answers(), here.files(".pages").len());
        assert!(matches!(a.merge(&b), Err(Error::Unsupported(why)) if why.contains("rate")));
        assert!(answers() == before && here.files(".pages").len() <= files + 1);
    }
}

#[test]
fn a_light_filter_of_another_size_is_taken_in_as_a_layer() {
    let place = Place::new();
    let store = place.open();
    let a = store.filter("a", FilterConfig::new(10_000, 0.01)).unwrap();
    let b = store.filter("b", a.config().capacity(100_000)).unwrap();
    fill(&a, 0..10_000);
    fill(&b, 500_000..540_000);
    a.merge(&b).unwrap();
    fill(&a, 10_000..200_000);
    let a = place.read().open_filter("a").unwrap();
    assert_holds(&a, 0..200_000);
    assert_holds(&a, 500_000..540_000);
    assert!(a.stats().layers.iter().map(|layer| layer.budget).sum::<f64>() <= 0.01);
    assert!(hits(&a, ABSENT..ABSENT + 200_000) <= 2000);
}

#[test]
fn digests_merge_at_any_fill_without_the_removed_ones() {
    let place = Place::new();
    let store = place.open();
    let a = store.filter("a", FilterConfig::new(1000, 1e-9)).unwrap();
    let b = store.filter("b", a.config().keep_digests(true)).unwrap();
    fill(&a, 0..20_000);
    fill(&b, 20_000..50_000);
    b.remove_many(keys(45_000..50_000)).unwrap();
    a.merge(&b).unwrap();
    assert_eq!(hits(&place.read().open_filter("a").unwrap(), 0..50_000), 45_000);

    let small = store.filter("small", a.config().capacity(10_000).fixed(true)).unwrap();
    assert!(matches!(small.merge(&b), Err(Error::Full { .. })));
    assert_eq!(hits(&small, 0..50_000), 0);
    assert!(matches!(b.merge(&a), Err(Error::Unsupported(_))));
}

/// Digests are stored in the order of their pages, which no layer may take them in.
#[test]
fn a_filter_that_grows_during_a_merge_keeps_its_rate() {
    for memory_limit in [1 << 30, 8 << 20] {
        let place = Place::new();
        let store = Store::options().memory_limit(memory_limit).open(&place.path).unwrap();
        let a = store.filter("a", FilterConfig::new(1000, 0.01).seed(1)).unwrap();
        let b = store.filter("b", a.config().keep_digests(true)).unwrap();
        fill(&b, 0..300_000);
        a.merge(&b).unwrap();
        assert_eq!(hits(&a, 0..300_000), 300_000);
        let false_positives = hits(&a, 300_000..400_000);
        assert!(false_positives <= 1000, "{false_positives} in 100,000");
    }
}

#[test]
fn a_filter_that_has_taken_in_several_tables_merges_on() {
    let store = Store::temporary().unwrap();
    let table = |name| store.filter(name, FilterConfig::default().seed(1)).unwrap();
    let chain = |name| store.filter(name, FilterConfig::default().seed(1).growth(2)).unwrap();
    let (source, gathered) = (table("source"), chain("gathered"));
    fill(&gathered, 0..100);
    for round in 1..3 {
        fill(&source, round * 100..(round + 1) * 100);
        gathered.merge(&source).unwrap();
    }
    assert_eq!(gathered.stats().layers.len(), 3);
    for target in [table("table"), chain("chain")] {
        fill(&target, 300..400);
        target.merge(&gathered).unwrap();
        assert_eq!((hits(&target, 0..400), hits(&target, 400..9000)), (400, 0));
    }
}

#[test]
fn a_table_that_was_taken_in_with_no_rate_to_spare_is_stored_again() {
    let place = Place::new();
    let store = place.open();
    let config = FilterConfig::default().seed(1);
    let mut source = store.filter("table", config.clone().capacity(600).fixed(true)).unwrap();
    fill(&source, 0..1);
    for name in ["first", "second", "third"] {
        let chain = store.filter(name, config.clone().growth(2)).unwrap();
        chain.merge(&source).unwrap();
        source = chain;
    }
    store.close().unwrap();
    assert_eq!(hits(&place.read().open_filter("third").unwrap(), 0..100), 1);
}

#[test]
fn filters_with_different_seeds_do_not_merge() {
    let place = Place::new();
    let store = place.open();
    let [a, b] =
        [11, 22].map(|s| store.filter(&s.to_string(), FilterConfig::default().seed(s)).unwrap());
    let message = a.merge(&b).unwrap_err().to_string();
    assert!(message.contains("seed 11") && message.contains("seed 22"), "{message}");
}

#[test]
fn a_replacement_appears_at_commit_with_what_was_inserted_meanwhile() {
    let place = Place::new();
    let store = place.open();
    let filter = store.filter("f", FilterConfig::new(1000, 1e-9)).unwrap();
    fill(&filter, 0..1000);
    let next = store.replace_filter("f", FilterConfig::default()).unwrap();
    next.insert_many(keys(5000..9000)).unwrap();
    store.checkpoint().unwrap();
    fill(&filter, 990..1010);
    assert!(matches!(store.replace_filter("f", FilterConfig::default()), Err(Error::Busy(_))));
    assert_eq!(hits(&filter, 0..9000), 1010);
    assert_eq!(hits(&place.copy().open().open_filter("f").unwrap(), 0..9000), 1010);

    next.commit().unwrap();
    for filter in [filter, place.read().open_filter("f").unwrap()] {
        assert_holds(&filter, 990..1010);
        assert_eq!(hits(&filter, 0..9000), 4020);
    }
}

#[test]
fn an_abandoned_replacement_leaves_nothing() {
    let place = Place::new();
    let store = place.open();
    let next = store.replace_filter("f", FilterConfig::default()).unwrap();
    next.insert_many(keys(0..50_000)).unwrap();
    store.checkpoint().unwrap();
    assert!(store.filter_names().is_empty() && place.read().filter_names().is_empty());
    drop(next);
    store.checkpoint().unwrap();
    assert_eq!(place.page_bytes(), 0);
}
