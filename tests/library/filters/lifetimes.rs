//! Renaming a filter, clearing it, and giving it an expiry time.

use std::time::{Duration, UNIX_EPOCH};

use everbloom::{Batch, CompactOptions, Error, FilterConfig, Store};

use crate::support::{Place, assert_holds, clock, fill, hits};

const HOUR: Duration = Duration::from_secs(3600);

fn config() -> FilterConfig {
    FilterConfig::new(100, 1e-9)
}

#[track_caller]
fn assert_not_found<T: std::fmt::Debug>(outcome: everbloom::Result<T>, name: &str) {
    assert!(matches!(&outcome, Err(Error::FilterNotFound(which)) if which == name), "{outcome:?}");
}

#[test]
fn a_renamed_filter_keeps_everything_and_frees_its_name() {
    let (place, clock) = (Place::new(), clock());
    let store = place.open_at(&clock);
    let old = store.filter("old", config()).unwrap();
    store.filter("taken", config()).unwrap();
    fill(&old, 0..1000);
    store.create_snapshot("before").unwrap();
    old.commit(Batch::new().keys(["late"]).cursor("offset", "7")).unwrap();
    let reader = place.read();
    let overtaken = store.replace_filter("old", config()).unwrap();

    assert!(matches!(store.rename_filter("old", "taken"), Err(Error::FilterExists(_))));
    assert!(matches!(store.rename_filter("old", "old"), Err(Error::FilterExists(_))));
    assert!(matches!(store.rename_filter("old", ""), Err(Error::Invalid(_))));
    assert_not_found(store.rename_filter("none", "new"), "none");
    store.rename_filter("old", "new").unwrap();
    assert_not_found(old.contains("late"), "old");
    assert_not_found(old.insert("x"), "old");
    assert_eq!(old.stats().name, "old");
    assert!(matches!(overtaken.shrink(true).commit(), Err(Error::Busy(_))));
    store.filter("old", config()).unwrap();
    fill(&store.open_filter("new").unwrap(), 1000..2000);

    let check = |store: &Store| {
        assert_eq!(store.filter_names(), ["new", "old", "taken"]);
        let new = store.open_filter("new").unwrap();
        assert_holds(&new, 0..2000);
        assert_eq!(new.cursor("offset").unwrap().unwrap(), b"7");
        assert_eq!(store.open_filter("old").unwrap().stats().count, 0);
    };
    place.in_each_state(&store, &clock, check);
    reader.refresh().unwrap();
    check(&reader);
    store.rollback("before").unwrap();
    assert_eq!(store.filter_names(), ["old", "taken"]);
    assert_holds(&store.open_filter("old").unwrap(), 0..1000);
}

#[test]
fn a_cleared_filter_keeps_its_settings_and_handles() {
    let (place, clock) = (Place::new(), clock());
    let store = place.open_at(&clock);
    let window = config().window(HOUR).event_time(true).renew(false);
    for (name, config) in [("kept", config().keep_digests(true)), ("window", window)] {
        let filter = store.filter(name, config).unwrap();
        if name == "window" {
            filter.advance_time(clock.now()).unwrap();
        }
        fill(&filter, 0..1000);
        filter.commit(Batch::new().cursor("offset", "7")).unwrap();
        filter.remove(1u64.to_le_bytes()).unwrap();
        filter.set_expiry(Some(clock.now() + HOUR)).unwrap();
        let (settings, overtaken) = (filter.config(), store.replace_filter(name, filter.config()));

        filter.clear().unwrap();
        assert!(matches!(overtaken.unwrap().shrink(true).commit(), Err(Error::Busy(_))));
        assert_eq!(fill(&filter, 0..10), 10);
        place.in_each_state(&store, &clock, |store| {
            let filter = store.open_filter(name).unwrap();
            assert_eq!((hits(&filter, 0..1000), filter.stats().layers.len()), (10, 1));
            assert_eq!(filter.config(), settings);
            assert_eq!(filter.cursor("offset").unwrap(), None);
            assert_eq!(filter.expiry().unwrap(), Some(clock.now() + HOUR));
        });
    }
}

#[test]
fn an_expired_filter_is_gone_at_once_for_everyone() {
    let (place, clock) = (Place::new(), clock());
    let store = place.open_at(&clock);
    let [brief, spared] = ["brief", "spared"].map(|name| store.filter(name, config()).unwrap());
    for filter in [&brief, &spared] {
        filter.insert("a").unwrap();
        assert!(filter.contains("a").unwrap());
        filter.set_expiry(Some(clock.now() + HOUR)).unwrap();
    }
    spared.set_expiry(None).unwrap();
    let reader = Store::options().clock(&clock).open_read_only(&place.path).unwrap();
    clock.advance(HOUR - Duration::from_micros(1));
    assert!(brief.contains("a").unwrap());

    clock.advance(Duration::from_micros(1));
    assert_not_found(brief.contains("a"), "brief");
    assert_not_found(brief.insert("b"), "brief");
    assert_not_found(brief.set_expiry(None), "brief");
    assert_eq!(reader.filter_names(), ["spared"]);
    place.in_each_state(&store, &clock, |store| assert_eq!(store.filter_names(), ["spared"]));

    assert!(store.create_filter("brief", config()).unwrap().insert("a").unwrap());
    assert_not_found(brief.contains("a"), "brief");
    store.drop_filter("spared").unwrap();
    clock.set(UNIX_EPOCH);
    place.in_each_state(&store, &clock, |store| {
        assert_eq!(store.filter_names(), ["brief"]);
        assert_eq!(store.open_filter("brief").unwrap().expiry().unwrap(), None);
    });
}

#[test]
fn an_expiry_outlasts_a_rename_and_a_rebuild_but_not_a_replacement() {
    let (place, clock) = (Place::new(), clock());
    let store = place.open_at(&clock);
    let filter = store.filter("old", config().keep_digests(true)).unwrap();
    fill(&filter, 0..5000);
    let far = UNIX_EPOCH + Duration::from_secs(1 << 40);
    assert!(filter.set_expiry(Some(far)).unwrap_err().to_string().contains("9999"));
    filter.set_expiry(Some(clock.now() + HOUR)).unwrap();
    store.rename_filter("old", "f").unwrap();
    store.compact(&CompactOptions::new()).unwrap();
    place.in_each_state(&store, &clock, |store| {
        let stats = store.open_filter("f").unwrap().stats();
        assert_eq!((stats.layers.len(), stats.expires), (1, Some(clock.now() + HOUR)));
    });
    let replaced =
        store.replace_filter("f", FilterConfig::default()).unwrap().shrink(true).commit().unwrap();
    assert_eq!(replaced.expiry().unwrap(), None);
}
