//! One commit over several filters, and the store's cursors.

use everbloom::{Error, FilterConfig, Store, StoreBatch};

use crate::support::{Place, assert_holds, clock, hits, keys};

fn config() -> FilterConfig {
    FilterConfig::new(100, 1e-9)
}

fn offset(store: &Store) -> Option<String> {
    store.cursor("offset").unwrap().map(|bytes| String::from_utf8(bytes).unwrap())
}

#[test]
fn a_commit_answers_each_part_and_lasts() {
    let (place, clock) = (Place::new(), clock());
    let store = place.open_at(&clock);
    let [a, b] = ["a", "b"].map(|name| store.filter(name, config()).unwrap());
    let batch = StoreBatch::new().keys(&b, ["x"]).keys(&a, ["x"]).keys(&b, ["y", "x"]);
    let batch = batch.keys(&a, [""; 0]).keys(&a, keys(0..1000)).cursor("offset", "1");
    let new = store.commit(batch).unwrap();
    assert_eq!(new, [vec![true], vec![true], vec![true, false], vec![], vec![true; 1000]]);
    store.filter("gone", config()).unwrap();
    store.drop_filter("gone").unwrap();
    place.in_each_state(&store, &clock, |store| {
        assert_eq!(offset(store).unwrap(), "1");
        assert_eq!(store.stats().unwrap().cursors["offset"], b"1");
        assert_holds(&store.open_filter("a").unwrap(), 0..1000);
        assert_eq!(store.open_filter("b").unwrap().stats().count, 2);
    });
}

#[test]
fn a_refused_commit_changes_nothing() {
    let (store, other) = (Store::temporary().unwrap(), Store::temporary().unwrap());
    let open = store.filter("open", config()).unwrap();
    let fixed = store.filter("fixed", config().fixed(true)).unwrap();
    let dropped = store.filter("dropped", config()).unwrap();
    store.drop_filter("dropped").unwrap();
    let foreign = other.filter("open", config()).unwrap();

    let batch = || StoreBatch::new().keys(&open, keys(0..1000)).cursor("offset", "1");
    let refusal = |batch| store.commit(batch).unwrap_err();
    assert!(matches!(refusal(batch().keys(&fixed, keys(0..100_000))), Error::Full { .. }));
    assert!(matches!(refusal(batch().keys(&dropped, ["x"])), Error::FilterNotFound(_)));
    assert!(refusal(batch().keys(&foreign, ["x"])).to_string().contains("another store"));
    assert!(refusal(batch().cursor("long", [0; 4097])).to_string().contains("4096"));
    let many = (0..10_000).fold(batch(), |batch, number| batch.cursor(number.to_string(), ""));
    assert!(refusal(many).to_string().contains("a store may have at most 10000 cursors"));
    assert_eq!((hits(&open, 0..1000), hits(&fixed, 0..1000), offset(&store)), (0, 0, None));
}

#[test]
fn cursors_go_with_snapshots_and_a_commit_reaches_a_replacement() {
    let store = Store::temporary().unwrap();
    let filter = store.filter("f", config()).unwrap();
    store.create_snapshot("none").unwrap();
    let next = store.replace_filter("f", FilterConfig::default()).unwrap();
    store.commit(StoreBatch::new().keys(&filter, keys(0..10)).cursor("offset", "1")).unwrap();
    next.commit().unwrap();
    assert_holds(&filter, 0..10);
    store.create_snapshot("one").unwrap();
    store.commit(StoreBatch::new().cursor("offset", "2")).unwrap();

    assert_eq!(offset(&store.at_snapshot("one").unwrap()).unwrap(), "1");
    store.rollback("one").unwrap();
    assert_eq!(offset(&store).unwrap(), "1");
    store.rollback("none").unwrap();
    assert_eq!(offset(&store), None);
}

#[test]
fn commits_in_opposite_orders_and_renames_do_not_wait_for_each_other() {
    let durability = everbloom::Durability::Interval(std::time::Duration::from_secs(1));
    let store = Store::options().durability(durability).open_temporary().unwrap();
    let [a, b, _] = ["a", "b", "c"].map(|name| store.filter(name, config()).unwrap());
    let feed = |first, second| {
        let commit = |key: [u8; 8]| {
            let batch = StoreBatch::new().keys(first, [key]).keys(second, [key]);
            let new = store.commit(batch.cursor("offset", key)).unwrap();
            assert_eq!(new[0], new[1]);
            usize::from(new[0][0])
        };
        keys(0..3000).map(commit).sum::<usize>()
    };
    let rename = |from, to| {
        for _ in 0..300 {
            let outcome = store.rename_filter(from, to);
            assert!(matches!(
                outcome,
                Ok(()) | Err(Error::FilterNotFound(_) | Error::FilterExists(_))
            ));
        }
    };
    std::thread::scope(|scope| {
        for (from, to) in [("c", "d"), ("d", "c"), ("a", "b"), ("b", "a")] {
            scope.spawn(move || rename(from, to));
        }
        let other = scope.spawn(|| feed(&b, &a));
        assert_eq!(feed(&a, &b) + other.join().unwrap(), 3000);
    });
    assert_eq!(store.filter_names().len(), 3);
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn the_async_twins_do_the_same() {
    let store = everbloom::AsyncStore::temporary().await.unwrap();
    let filter = store.filter("a", config()).await.unwrap();
    let batch = StoreBatch::new().keys(&filter, ["x", "x"]).cursor("offset", "1");
    assert_eq!(store.commit(batch).await.unwrap(), [[true, false]]);
    assert_eq!(store.cursor("offset").await.unwrap().unwrap(), b"1");

    let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1 << 35);
    filter.set_expiry(Some(time)).await.unwrap();
    store.rename_filter("a", "b").await.unwrap();
    let filter = store.open_filter("b").await.unwrap();
    assert!(filter.contains("x").await.unwrap());
    filter.clear().await.unwrap();
    assert!(!filter.contains("x").await.unwrap());
    assert_eq!(filter.expiry().await.unwrap(), Some(time));
}
