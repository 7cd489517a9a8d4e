//! The exact sets that a filter stands in for.

use everbloom::{FilterConfig, Store};
use fjall::{Database, KeyspaceCreateOptions, PersistMode};

use crate::common::*;
use crate::lookups::probes;

/// Each contender fills itself in synced batches, and gives its way to look a key up.
type Lookup = Box<dyn Fn(&[u8; 16]) -> bool>;
type Contender = fn(&std::path::Path, u64) -> Lookup;

fn everbloom(path: &std::path::Path, keys: u64) -> Lookup {
    let store = Store::open(path).unwrap();
    let filter = store.filter("f", FilterConfig::new(keys, 0.01)).unwrap();
    fill(&filter, 0..keys);
    store.checkpoint().unwrap();
    Box::new(move |key| filter.contains(key).unwrap())
}

fn fjall(path: &std::path::Path, keys: u64) -> Lookup {
    // With the default of 32 MiB, lookups among 10M keys take many times as long.
    let database = Database::builder(path).cache_size(256 << 20).open().unwrap();
    let set = database.keyspace("f", KeyspaceCreateOptions::default).unwrap();
    for keys in batches(0..keys) {
        let mut batch = database.batch().durability(Some(PersistMode::SyncData));
        for key in keys {
            batch.insert(&set, &key[..], &[][..]);
        }
        batch.commit().unwrap();
    }
    Box::new(move |key| {
        let _open = &database;
        set.contains_key(key).unwrap()
    })
}

fn sled(path: &std::path::Path, keys: u64) -> Lookup {
    let set = sled::open(path).unwrap();
    for keys in batches(0..keys) {
        for key in keys {
            set.insert(key, &[]).unwrap();
        }
        set.flush().unwrap();
    }
    Box::new(move |key| set.contains_key(key).unwrap())
}

/// Memory is how much the process grew.
fn compare(keys: u64, contenders: &[(&str, Contender)]) {
    let probes = &probes(keys, key)[..100_000];
    println!("  {keys} keys: ns an insert and a lookup, MiB of memory, bytes a key on disk");
    for (name, fill) in contenders {
        let (dir, before) = (scratch_dir(), peak_mib(|| ()));
        let (mut inserting, mut finding, mut disk) = (0.0, 0.0, 0);
        let peak = peak_mib(|| {
            let mut contains = None;
            inserting = seconds(|| contains = Some(fill(dir.path(), keys))) / keys as f64;
            let contains = contains.unwrap();
            let [all] = race(3, [&mut || count_true(probes.iter().map(&contains))]);
            (finding, disk) = (all / probes.len() as f64, disk_bytes(dir.path()));
        });
        let (inserting, finding, disk) =
            (inserting * 1e9, finding * 1e9, disk as f64 / keys as f64);
        println!("  {name:10} {inserting:7.0} {finding:7.0} {:7.0} {disk:7.1}", peak - before);
    }
}

pub fn exact() {
    compare(10_000_000, &[("everbloom", everbloom), ("fjall", fjall)]);
    compare(1_000_000, &[("everbloom", everbloom), ("sled", sled)]);
}
