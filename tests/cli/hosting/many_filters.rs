//! 10,000 filters in one store, under a limit of 256 open files.

use std::env;
use std::time::Duration;

use everbloom::{Durability, FilterConfig, Store};

use crate::support::Scratch;

const FILTERS: usize = 10_000;

/// Fills the store over many checkpoints, so that its pages would lie in more files than the limit
/// if nothing bounded their number.
#[test]
#[ignore = "the child process of the test below"]
fn child() {
    let Some(path) = env::var_os("EVERBLOOM_MANY_STORE") else { return };
    let options = Store::options().durability(Durability::Interval(Duration::from_secs(1)));
    let store = options.open(&path).unwrap();
    for n in 0..FILTERS {
        let filter = store.filter(&format!("f{n}"), FilterConfig::new(100, 1e-6)).unwrap();
        filter.insert(format!("key-{n}")).unwrap();
        if n < 300 || n % 1000 == 0 {
            store.checkpoint().unwrap();
        }
    }
    store.close().unwrap();

    let store = Store::open_read_only(&path).unwrap();
    for n in 0..FILTERS {
        let keys = [format!("key-{n}"), format!("key-{}", n + 1)];
        let filter = store.open_filter(&format!("f{n}")).unwrap();
        assert_eq!(filter.contains_many(&keys).unwrap(), [true, false]);
    }
}

#[test]
fn the_library_and_the_verbs_work() {
    let dir = Scratch::new();
    let limited = |script: &str| dir.shell(&format!("ulimit -n 256; {script}")).ok();
    let tests = env::current_exe().unwrap();
    limited(&format!(
        "EVERBLOOM_MANY_STORE=s.db {tests:?} --exact hosting::many_filters::child --ignored >&2"
    ));
    limited("everbloom add s.db f5000 --key more; everbloom compact s.db; everbloom verify s.db");
    limited("everbloom check s.db f5000 --key key-5000 --key more --key x --count").prints("2\n");
    let report = limited("everbloom inspect s.db --json").json();
    assert_eq!(report["filters"].as_array().unwrap().len(), FILTERS);
    assert!(limited("everbloom inspect s.db").stdout().lines().count() < FILTERS + 20);
}
