//! Many small filters, and the memory limit: `cargo bench --bench small -- [PART]...`
//!
//! It measures whole processes from outside, and needs Linux and GNU time. `EVERBLOOM` may name
//! another build of the command to measure.

mod server;

use std::ops::Range;
use std::time::{Duration, Instant};

use crc::{CRC_64_REDIS, Crc};
use everbloom::{Batch, CompactOptions, Durability, Error, FilterConfig, Store};
use server::{Request, Scratch, Server, figure, pause, words};

const MANY: usize = 20_000;
/// What a process may take beyond its limit.
const BEYOND_MIB: f64 = 32.0;

const PARTS: [(&str, fn()); 10] = [
    ("size", size_of_one),
    ("one", one_among_many),
    ("migrate", migrate),
    ("compact", compact_many),
    ("tenfold", tenfold),
    ("limit-filters", limit_with_many_filters),
    ("limit-requests", limit_with_requests),
    ("limit-add", limit_with_input),
    ("limit-cursors", limit_with_cursors),
    ("set-cursors", set_cursors),
];

fn main() {
    let asked: Vec<String> = std::env::args().skip(1).filter(|a| !a.starts_with('-')).collect();
    for (name, part) in PARTS {
        if asked.iter().any(|it| it == name) || (asked.is_empty() && name != "set-cursors") {
            println!("\n== {name}");
            part();
        }
    }
}

fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

fn fill(server: &mut Server, filters: Range<usize>, keys: usize) {
    let keys: String = (0..keys).map(|key| format!(" key-{key}")).collect();
    server.pipeline(filters.map(|number| words(&format!("BF.MADD user:{number}{keys}"))));
}

/// A closed store with so many filters of 20 keys.
fn store_of(filters: usize) -> Scratch {
    let scratch = Scratch::new();
    fill(&mut scratch.serve(""), 0..filters, 20);
    scratch
}

fn restore(name: &str, payload: &[u8]) -> Request {
    [words(&format!("RESTORE {name} 0")), vec![payload.into()]].concat()
}

fn size_of_one() {
    let resident = |server: &Server| server.figure("status", "VmRSS");
    let empty = resident(&Scratch::new().serve(""));
    let scratch = store_of(MANY);
    scratch.run("$E compact s.db");
    let each = |kib: f64| kib / MANY as f64;
    println!("disk          {:5.2} KiB a filter (target 1)", each(scratch.disk_kib()));
    let mut server = scratch.serve("");
    println!("memory, idle  {:5.2} KiB (target about 1)", each(resident(&server) - empty));
    server.pipeline((0..MANY).map(|number| words(&format!("BF.EXISTS user:{number} a"))));
    println!("all in use    {:5.2} KiB", each(resident(&server) - empty));
}

/// Gives the milliseconds and the KiB written for each, with what the server then does by itself.
fn cost(server: &mut Server, times: usize, mut work: impl FnMut(&mut Server, usize)) -> [f64; 2] {
    let before = server.figure("io", "wchar");
    let took = seconds(|| (0..times).for_each(|number| work(server, number)));
    pause(1.5);
    [took * 1e3, (server.figure("io", "wchar") - before) / 1024.0].map(|all| all / times as f64)
}

/// The same for a removal and a compaction, in this process: a server would first have to notice
/// the request, which takes far longer.
fn compact_one(scratch: &Scratch, times: usize) -> [f64; 2] {
    let store = Store::open(scratch.store()).unwrap();
    let filter = store.open_filter("kept").unwrap();
    filter.insert_many((0..times + 20).map(|key| key.to_string())).unwrap();
    let written = || figure(std::process::id(), "io", "wchar");
    let before = written();
    let took = seconds(|| {
        for key in 0..times {
            filter.remove(key.to_string()).unwrap();
            store.compact(&CompactOptions::new().filter("kept")).unwrap();
        }
    });
    pause(1.5);
    [took * 1e3, (written() - before) / 1024.0].map(|all| all / times as f64)
}

fn one_among_many() {
    const TIMES: usize = 50;
    let [alone, among] = [0, MANY].map(|others| {
        let scratch = store_of(others);
        scratch.run("$E create s.db kept --keep-digests; seq 5000 | $E add s.db f --fp-rate 1e-6");
        let mut server = scratch.serve("");
        let payload = server.call(&words("DUMP f"));
        let mut each = |request: &dyn Fn(usize) -> Request| {
            cost(&mut server, TIMES, |server, number| drop(server.call(&request(number))))
        };
        let [create, restore, drop] = [
            each(&|number| words(&format!("BF.ADD new:{number} a"))),
            each(&|number| restore(&format!("copy:{number}"), &payload)),
            each(&|number| words(&format!("DEL copy:{number}"))),
        ];
        std::mem::drop(server);
        [create, restore, drop, compact_one(&scratch, TIMES)]
    });
    println!("{:10}{:>24}{:>24}  (target at most 2x)", "", "alone", "among 20,000");
    for (row, name) in ["create", "RESTORE", "drop", "compact"].into_iter().enumerate() {
        let ([ms, kib], [more_ms, more_kib]) = (alone[row], among[row]);
        print!("{name:10}{ms:8.2} ms{kib:9.1} KiB{more_ms:8.2} ms{more_kib:9.1} KiB");
        println!("  {:.1}x, {:.1}x", more_ms / ms, more_kib / kib);
    }
}

fn migrate() {
    /// RedisBloom's `DUMP` of a filter of 128 bits, without its checksum.
    const DUMP: &[u8] = b"\x07\x81\x30\x16\xe5\xa2\x89\xbe\xf8\x04\x02\x03\x02\x01\x02\x05\x02\x02\
        \x02\x0a\x04\x7b\x14\xae\x47\xe1\x7a\x74\x3f\x02\x08\x04\0\0\0\0\0\0\x26\x40\x02\x40\x80\x02\
        \0\x05\xc3\x05\x10\0\x11\xe0\x06\0\x02\x03\0\x0d\0";
    let payload = [DUMP, &Crc::<u64>::new(&CRC_64_REDIS).checksum(DUMP).to_le_bytes()].concat();
    let mut server = Scratch::new().serve("");
    let [millis, kib] = cost(&mut server, 1, |server, _| {
        server.pipeline((0..2000).map(|number| restore(&format!("user:{number}"), &payload)));
    });
    println!("2,000 pipelined RESTOREs: {:.2} s, {:.1} MiB written", millis / 1e3, kib / 1024.0);
}

fn options() -> everbloom::Options {
    Store::options().durability(Durability::Interval(Duration::from_secs(1)))
}

fn compact_many() {
    for filters in [100, 1000] {
        let scratch = Scratch::new();
        let store = options().open(scratch.store()).unwrap();
        for number in 0..filters {
            let config = FilterConfig::default().keep_digests(true);
            let filter = store.filter(&format!("user:{number}"), config).unwrap();
            filter.insert_many(["a", "b", "c"]).and_then(|_| filter.remove("a")).unwrap();
        }
        store.close().unwrap();
        let compact = |_: &mut Server, _| drop(scratch.run("$E compact s.db"));
        let [millis, kib] = cost(&mut scratch.serve(""), 1, compact);
        println!("{filters} that each lost a key: {millis:.0} ms, {:.1} MiB written", kib / 1024.0);
    }
}

fn tenfold() {
    let [few, many] = [MANY / 10, MANY].map(|filters| {
        let scratch = store_of(filters);
        let best = |work: &mut dyn FnMut()| {
            (0..5).map(|_| seconds(&mut *work)).fold(f64::INFINITY, f64::min) * 1e3
        };
        let mut server = scratch.serve("");
        let [none, all] = ["none*", "*"].map(|pattern| best(&mut || server.scan(pattern)));
        drop(server);
        let inspect = best(&mut || drop(scratch.run("$E inspect s.db >/dev/null")));
        let open = best(&mut || drop(Store::open_read_only(scratch.store()).unwrap()));
        let (store, mut keys) = (options().open(scratch.store()).unwrap(), 0u64..);
        let checkpoint = best(&mut || {
            store.open_filter("user:0").unwrap().insert(keys.next().unwrap().to_string()).unwrap();
            store.checkpoint().unwrap();
        });
        [none, all, inspect, open, checkpoint]
    });
    println!("{:12}{:>11}{:>11}  (target at most 11x)", "", "2,000", "20,000");
    let names = ["SCAN, none", "SCAN, all", "inspect", "opening", "checkpoint"];
    for (row, name) in names.into_iter().enumerate() {
        println!("{name:12}{:8.2} ms{:8.2} ms  {:.1}x", few[row], many[row], many[row] / few[row]);
    }
}

fn within(what: &str, limit_mib: f64, peak_mib: f64) {
    let word = if peak_mib <= limit_mib + BEYOND_MIB { "met" } else { "MISSED" };
    println!("{what:44}{peak_mib:6.0} MiB under a limit of {limit_mib}: {word}");
}

fn limit_with_many_filters() {
    let (scratch, limit) = (Scratch::new(), "--memory 64MiB");
    let mut server = scratch.serve(limit);
    fill(&mut server, 0..100_000, 1);
    within("making 100,000 filters of one key", 64.0, server.peak_mib());
    drop(server);
    println!("they take {:.0} MiB of disk", scratch.disk_kib() / 1024.0);
    for verb in ["check s.db user:0 -k key-0", "inspect s.db", "inspect s.db --json"] {
        within(verb, 64.0, scratch.peak_mib(":", &format!("{verb} {limit}")));
    }
    let mut server = scratch.serve(limit);
    within("serve", 64.0, server.peak_mib());
    server.scan("*");
    within("SCAN", 64.0, server.peak_mib());
    server.call(&words("FLUSHALL"));
    within("FLUSHALL", 64.0, server.peak_mib());
}

fn limit_with_requests() {
    for option in ["", "--replace"] {
        let scratch = Scratch::new();
        let server = scratch.serve("--memory 16MiB");
        scratch.run(&format!(
            "for n in $(seq 40); do seq 150000 | $E add s.db f$n {option} & all=\"$all $!\"; done
             for one in $all; do wait $one; done"
        ));
        within(&format!("serve, beside 40 of add {option}"), 16.0, server.peak_mib());
    }
}

fn limit_with_input() {
    for (keys, option) in [(6_000_000, ""), (10_000_000, "--keep-digests")] {
        let verb = format!("add s.db f --memory 16MiB {option}");
        let peak = Scratch::new().peak_mib(&format!("seq {keys}"), &verb);
        within(&format!("add of {keys} keys {option}"), 16.0, peak);
    }
    let scratch = Scratch::new();
    for (verb, keys) in
        [("dedupe --keep-digests", 6_000_000), ("check", 6_000_000), ("remove", 3_000_000)]
    {
        let peak =
            scratch.peak_mib(&format!("seq {keys}"), &format!("{verb} s.db f --memory 16MiB"));
        within(&format!("{verb} of {keys} keys"), 16.0, peak);
    }
}

fn limit_with_cursors() {
    let own = std::env::current_exe().unwrap();
    let script = format!("/usr/bin/time -o peak -f %M {own:?} set-cursors >out; tail -1 out");
    let scratch = Scratch::new();
    println!("{}", scratch.run(&script));
    within("120 MB of cursors", 8.0, scratch.run("cat peak").parse::<f64>().unwrap() / 1024.0);
}

/// The process that [`limit_with_cursors`] measures.
fn set_cursors() {
    let store = options().memory_limit(8 << 20).open("s.db").unwrap();
    for number in 0..30_000 {
        let filter = store.filter(&(number % 3).to_string(), FilterConfig::default()).unwrap();
        match filter.commit(Batch::new().cursor(number.to_string(), [7; 4000])) {
            Err(Error::OutOfMemory(why)) => return println!("cursor {number} was refused: {why}"),
            outcome => drop(outcome.unwrap()),
        }
    }
    println!("all were taken");
}
