//! A filter that trims, lowercases or decodes its keys.

use everbloom::{Batch, Error, FilterConfig, Key, Store, StoreBatch};

/// Its bytes are the text `ASTERISK`, and those of the next are `aSTERISK`.
const LIKE_TEXT: u64 = u64::from_le_bytes(*b"ASTERISK");
const LIKE_OTHER_TEXT: u64 = LIKE_TEXT + 32;

fn lenient() -> FilterConfig {
    FilterConfig::default().trim(true).lowercase(true).keep_digests(true)
}

#[test]
fn every_call_applies_the_form_also_after_a_reopen() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    let filter = store.filter("f", lenient()).unwrap();
    let replacement = store.replace_filter("f", FilterConfig::default()).unwrap();
    replacement.insert_many(["A "]).unwrap();
    replacement.commit().unwrap();
    assert!(filter.insert(" B").unwrap() && !filter.insert(b"b").unwrap());
    assert_eq!(filter.insert_many(["É\u{a0}", "é", "Gone"]).unwrap(), [true, false, true]);
    filter.commit(Batch::new().keys(["D\n"])).unwrap();
    store.commit(StoreBatch::new().keys(&filter, ["\tE"])).unwrap();
    assert!(filter.remove(" GONE").unwrap());
    store.close().unwrap();

    let store = Store::open(dir.path()).unwrap();
    let filter = store.filter("f", FilterConfig::default()).unwrap();
    let keys = ["  A", "B ", "É", " D", "E ", "gone"];
    // Often enough that the layer is loaded, and single lookups take their shortcut.
    for _ in 0..50 {
        let expected = [true, true, true, true, true, false];
        assert_eq!(filter.contains_many(keys).unwrap(), expected);
        assert_eq!(keys.map(|key| filter.contains(key).unwrap()), expected);
        assert_ne!(filter.try_contains("B ").unwrap(), Some(false));
    }
    let refused = store.filter("f", FilterConfig::default().lowercase(false));
    assert!(matches!(refused, Err(Error::Mismatch { setting: "lowercase", .. })));
}

#[test]
fn it_never_changes_an_integer_or_bytes_that_are_not_text() {
    let store = Store::temporary().unwrap();
    let filter = store.filter("f", lenient()).unwrap();
    let keys = [LIKE_TEXT, LIKE_OTHER_TEXT].map(Key::from);
    assert!(filter.insert(&keys[0]).unwrap());
    assert_eq!(filter.contains_many(&keys).unwrap(), [true, false]);
    assert!(filter.contains(keys[0].clone()).unwrap() && !filter.contains("asterisk").unwrap());
    let batch = Batch::new().keys(["ASTERISK"]).keys(&keys).keys(["asterisk"]);
    assert_eq!(filter.commit(batch).unwrap(), [true, false, true, false]);

    let numbers = [65, 97, 32, 0, -191, -159].map(i64::to_le_bytes);
    assert_eq!(filter.insert_many(numbers).unwrap(), [true; 6]);
    assert!(filter.contains(Key::from(-191)).unwrap());

    assert!(filter.insert(Key::from((" Ann", LIKE_TEXT))).unwrap());
    let pairs = [("ANN ", LIKE_TEXT), ("ann", LIKE_OTHER_TEXT)].map(Key::from);
    assert_eq!(filter.contains_many(&pairs).unwrap(), [true, false]);
    assert!(filter.contains(b"\x03\0\0\0ann\x08\0\0\0ASTERISK").unwrap());
}

#[test]
fn hexadecimal_text_and_its_bytes_are_one_key() {
    let store = Store::temporary().unwrap();
    let filter = store.filter("f", FilterConfig::default().hex(true)).unwrap();
    filter.insert_many(["00FF", "6869"]).unwrap();
    let found = filter.contains_many([&b"00ff"[..], b"\0\xff", b"hi", b"00fe"]).unwrap();
    assert_eq!(found, [true, true, true, false]);
    assert!(filter.key_form().apply(b"hi", &mut Vec::new()).is_err());
}

#[test]
fn filters_of_different_forms_do_not_merge() {
    let store = Store::temporary().unwrap();
    let formed = store.filter("formed", lenient()).unwrap();
    let plain = store.filter("plain", formed.config().lowercase(false)).unwrap();
    plain.insert("Aster").unwrap();
    assert!(formed.merge(&plain).unwrap_err().to_string().contains("key form"));
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn the_async_calls_do_the_same() {
    let store = everbloom::AsyncStore::from_sync(Store::temporary().unwrap()).unwrap();
    let filter = store.filter("f", lenient()).await.unwrap();
    filter.insert(" Aster").await.unwrap();
    filter.insert(Key::from(LIKE_TEXT)).await.unwrap();
    assert!(filter.contains("ASTER").await.unwrap());
    assert!(filter.contains(Key::from(LIKE_TEXT)).await.unwrap());
    let keys = [Key::from("ASTER"), LIKE_TEXT.into(), LIKE_OTHER_TEXT.into()];
    assert_eq!(filter.contains_many(&keys).await.unwrap(), [true, true, false]);
}

#[cfg(feature = "sled")]
#[test]
fn a_gate_finds_each_row_by_its_own_bytes() {
    let (store, db) = (Store::temporary().unwrap(), sled::Config::new().temporary(true));
    let db = db.open().unwrap();
    db.open_tree("t").unwrap().insert(Key::from(LIKE_TEXT), "row").unwrap();
    let gate = everbloom::Gate::open(&store, &db, "t", lenient()).unwrap();
    gate.insert(Key::from(("Ann", 1)), "row").unwrap();
    assert!(gate.contains(Key::from(LIKE_TEXT)).unwrap());
    assert!(gate.contains(Key::from(("Ann", 1))).unwrap());
}
