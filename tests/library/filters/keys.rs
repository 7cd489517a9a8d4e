//! Keys that are not bytes, and stores for tests.

use everbloom::{FilterConfig, Key, Store};

#[test]
fn a_key_has_the_documented_bytes() {
    for key in [Key::from(7u8), Key::from(7i32), Key::from(&7usize), Key::from_iter([7u64])] {
        assert_eq!(key.as_ref(), b"\x07\0\0\0\0\0\0\0");
    }
    assert_eq!(Key::from(-2i8).as_ref(), (-2i64).to_le_bytes());
    assert_eq!(Key::from("ab"), Key::from(b"ab"));
    assert_eq!(Key::from(("ab", 1)).as_ref(), b"\x02\0\0\0ab\x08\0\0\0\x01\0\0\0\0\0\0\0");
    assert_eq!(Key::from(("", "")).as_ref(), [0; 8]);
    assert_ne!(Key::from(("ab", "c")), Key::from(("a", "bc")));
    assert_eq!(Key::from(("a", "b", "c")), Key::from_iter(["a", "b", "c"]));
}

#[test]
fn a_temporary_store_goes_with_its_last_handle() {
    let store = Store::temporary().unwrap();
    let (path, filter) = (store.path().to_owned(), store.filter("f", FilterConfig::default()));
    assert_ne!(Store::temporary().unwrap().path(), path);
    drop(store);
    assert!(filter.as_ref().unwrap().insert("a").unwrap() && path.exists());
    drop(filter);
    assert!(!path.exists());
}
