//! `INFO`, the metrics and `inspect` give one account of a running store.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::monitoring::watched;
use super::*;
use crate::support::Metrics;

struct Watched {
    served: Served,
    metrics: Metrics,
    site: Site,
    /// Its page file holds the pages of `f` and of `other`.
    pages: PathBuf,
}

impl Watched {
    /// Overwrites so many bytes of `f`'s pages, and then serves the store.
    fn with_damage(bytes: usize) -> (Self, Vec<u8>) {
        let site = Site::local();
        let store = everbloom::Store::open(site.dir.path().join("db")).unwrap();
        for (name, capacity) in [("f", 100_000), ("other", 300_000)] {
            let filter = store.filter(name, everbloom::FilterConfig::new(capacity, 0.01)).unwrap();
            filter.insert_many((0..5000).map(|key| key.to_string())).unwrap();
        }
        store.close().unwrap();
        let files = fs::read_dir(site.dir.path().join("db")).unwrap().map(|it| it.unwrap().path());
        let pages = files.filter(|path| path.extension() == Some("pages".as_ref())).last().unwrap();
        let (sound, file) =
            (fs::read(&pages).unwrap(), fs::File::options().write(true).open(&pages).unwrap());
        // Which filter comes first in the file is a matter of chance.
        let is_hit = |offset: usize| {
            file.write_all_at(&sound, 0).unwrap();
            file.write_all_at(&vec![0x55; bytes], offset as u64).unwrap();
            let store = everbloom::Store::open_read_only(site.dir.path().join("db")).unwrap();
            store.open_filter("f").unwrap().measure().is_err() || !store.health().repairs.is_empty()
        };
        assert!(is_hit(2 * 4096) || is_hit(sound.len() - 12 * 4096));
        let (served, metrics) = watched(&site, "db");
        (Self { served, metrics, site, pages }, sound)
    }

    fn look_up(&self) -> String {
        let keys: Vec<_> = (0..5000).map(|key| key.to_string()).collect();
        self.served.client().call(&format!("BF.MEXISTS f {}", keys.join(" ")))
    }

    fn inspect(&self) -> serde_json::Value {
        serde_json::from_slice(&self.site.run("inspect db --json").stdout).unwrap()
    }

    #[track_caller]
    fn assert_health(&self, word: &str, level: f64) {
        let info = || self.served.client().call("INFO persistence");
        wait_until("INFO", || info().contains(&format!("health:{word}")));
        wait_until("the metric", || self.metrics.value("everbloom_health") == Some(level));
        wait_until("inspect", || self.inspect()["health"] == word);
    }
}

#[test]
fn damage_shows_everywhere_until_its_filter_is_dropped() {
    let (store, _) = Watched::with_damage(16 << 10);
    store.assert_health("ok", 0.0);
    assert!(store.look_up().starts_with("-ERR damage"));
    store.assert_health("damaged", 3.0);
    let name = store.pages.file_name().unwrap().to_str().unwrap();
    assert_eq!(store.inspect()["damage"][0]["file"], format!("db/{name}"));
    // Long enough for the damage to be looked at again.
    std::thread::sleep(Duration::from_secs(7));
    store.assert_health("damaged", 3.0);
    assert_eq!(store.served.client().call("DEL f"), ":1");
    store.assert_health("ok", 0.0);
}

#[test]
fn damage_clears_when_the_bytes_are_put_back() {
    let (store, sound) = Watched::with_damage(16 << 10);
    store.look_up();
    store.assert_health("damaged", 3.0);
    fs::File::options().write(true).open(&store.pages).unwrap().write_all_at(&sound, 0).unwrap();
    store.assert_health("ok", 0.0);
    assert_eq!(store.look_up().matches(":1").count(), 5000);
}

#[test]
fn the_first_repair_is_an_increase() {
    let (store, _) = Watched::with_damage(100);
    store.assert_health("ok", 0.0);
    assert_eq!(store.metrics.value("everbloom_repairs_total"), Some(0.0));
    assert_eq!(store.look_up().matches(":1").count(), 5000);
    assert_eq!(store.metrics.value("everbloom_repairs_total"), Some(1.0));
    assert!(store.served.client().call("INFO").contains("repairs:1"));
}

#[test]
fn a_dropped_filters_gauges_go_and_no_others() {
    let site = Site::local();
    let (served, metrics) = watched(&site, "db");
    served.client().call("BF.ADD stays a");
    served.client().call("BF.ADD goes a");
    wait_until("the gauges", || metrics.page().contains("goes"));
    served.client().call("DEL goes");
    wait_until("their end", || {
        std::thread::sleep(Duration::from_millis(200));
        !metrics.page().contains("goes")
    });
    for name in ["everbloom_keys", "everbloom_writable", "everbloom_server_connections"] {
        assert!(metrics.value(name).is_some(), "{name}");
    }
}
