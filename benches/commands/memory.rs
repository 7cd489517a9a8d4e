//! What commands hold in memory: under a small limit, and in a store of many filters.

use std::time::Duration;

use everbloom::{Durability, FilterConfig, Store};

use crate::bench::Bench;
use crate::{MILLION, inputs};

pub fn add_in_little(bench: &Bench) {
    let urls = inputs::urls(10 * MILLION);
    for options in ["", "--capacity 10M", "--fp-rate 1e-6", "--keep-digests"] {
        let [free, limited] = ["", "--memory 8MiB"].map(|limit| {
            bench.clear();
            bench.run(&format!("everbloom add s.db f {options} {limit} {urls}"))
        });
        let (time, _) = limited.over(free);
        println!("add {options:15}{free}, under 8 MiB {limited}: {time:.1}x the time");
    }
    println!("(target at most 5x, in 40 MiB)");
}

pub fn many_filters(bench: &Bench) {
    for (filters, snapshots) in [(1, 0), (10_000, 10), (50_000, 3), (100_000, 0)] {
        bench.clear();
        let options = Store::options().durability(Durability::Interval(Duration::from_secs(1)));
        let store = options.open(bench.path().join("s.db")).unwrap();
        for number in 0..filters {
            let filter = store.filter(&format!("f{number}"), FilterConfig::new(100, 0.01)).unwrap();
            filter.insert("a").unwrap();
        }
        for number in 0..snapshots {
            store.create_snapshot(&number.to_string()).unwrap();
        }
        store.close().unwrap();
        let disk = bench.output("du -sm s.db | cut -f1");
        println!("{filters} filters of one key and {snapshots} snapshots, {disk} MiB on disk");
        for verb in ["check s.db f0 --key a", "add s.db f0 --key b", "verify s.db"] {
            println!("  {verb:24}{}", bench.run(&format!("everbloom {verb}")));
        }
    }
}
