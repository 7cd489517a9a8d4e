use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::{PANIC_IN_WRITE, held};
use crate::simulation::rig::{Rig, STORE, key, keys};
use crate::{Durability, Error, FilterConfig};

const MODES: [Durability; 2] = [Durability::Sync, Durability::Interval(Duration::from_secs(60))];

fn is_stopped_by_a_panic<T>(outcome: crate::Result<T>) -> bool {
    matches!(outcome, Err(Error::Stopped(cause)) if matches!(*cause, Error::Panicked))
}

#[test]
fn a_panic_in_a_write_stops_the_store_and_acknowledges_nothing_false() {
    for durability in MODES {
        let rig = Rig::new(1);
        let store = rig.options().durability(durability).open(STORE).unwrap();
        let [filter, other] =
            ["f", "other"].map(|name| store.filter(name, FilterConfig::new(1000, 1e-9)).unwrap());
        filter.insert_many(keys(0..10)).unwrap();

        PANIC_IN_WRITE.set(true);
        assert!(catch_unwind(AssertUnwindSafe(|| filter.insert_many(keys(10..20)))).is_err());
        // Their bits are set, and in no frame. "Seen" would acknowledge keys that a crash loses.
        assert!(is_stopped_by_a_panic(filter.insert_many(keys(10..20))));
        assert!(is_stopped_by_a_panic(filter.insert(key(10))));
        assert!(is_stopped_by_a_panic(other.insert("a")));
        assert!(is_stopped_by_a_panic(store.checkpoint()));
        assert!(!store.health().writable);
        assert_eq!(held(&filter, 0..10), 10, "lookups go on");

        store.reopen().unwrap();
        assert_eq!((held(&filter, 0..10), held(&filter, 10..20)), (10, 0), "{durability:?}");
        assert_eq!(filter.insert_many(keys(10..20)).unwrap(), [true; 10]);
        store.flush().unwrap();
        rig.disk.cut_power();
        assert_eq!(held(&rig.options().open(STORE).unwrap().open_filter("f").unwrap(), 0..20), 20);
    }
}

#[test]
fn closing_after_a_panic_keeps_what_was_acknowledged_and_no_half_write() {
    for durability in MODES {
        let rig = Rig::new(2);
        let store = rig.options().durability(durability).open(STORE).unwrap();
        let filter = store.filter("f", FilterConfig::new(1000, 1e-9)).unwrap();
        filter.insert_many(keys(0..10)).unwrap();
        PANIC_IN_WRITE.set(true);
        assert!(catch_unwind(AssertUnwindSafe(|| filter.insert_many(keys(10..20)))).is_err());
        assert!(is_stopped_by_a_panic(store.close()));

        let filter = rig.options().open(STORE).unwrap().open_filter("f").unwrap();
        assert_eq!((held(&filter, 0..10), held(&filter, 10..20)), (10, 0), "{durability:?}");
    }
}

#[test]
fn a_panic_in_the_callers_own_keys_harms_nothing() {
    let store = Rig::new(3).options().open(STORE).unwrap();
    let filter = store.filter("f", FilterConfig::new(1000, 1e-9)).unwrap();
    let faulty = || keys(0..10).inspect(|&next| assert_ne!(next, key(5)));
    assert!(catch_unwind(AssertUnwindSafe(|| filter.insert_many(faulty()))).is_err());
    assert_eq!(filter.insert_many(keys(0..10)).unwrap(), [true; 10]);
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn the_commit_thread_outlives_a_panic() {
    let open = || Rig::new(4).options().open(STORE);
    let store = crate::AsyncStore::open_with(open).await.unwrap();
    let filter = store.filter("f", FilterConfig::new(1000, 1e-9)).await.unwrap();
    let arm = || Ok((PANIC_IN_WRITE.set(true), None));
    store.write(arm).await.unwrap();
    assert!(matches!(filter.insert_many(["a", "b"]).await, Err(Error::Panicked)));
    assert!(is_stopped_by_a_panic(filter.insert("a").await));
    store.reopen().await.unwrap();
    assert!(filter.insert("a").await.unwrap());
}
