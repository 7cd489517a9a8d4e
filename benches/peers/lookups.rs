//! Lookups, half of them of present keys in random order.

use everbloom::{Filter, FilterConfig, Store};

use crate::common::{ABSENT, BATCH, count_true, key, race, scratch, verdict};
use crate::rivals::{Sbbf, fastbloom};

pub const PROBES: usize = 2_000_000;
const ROUNDS: usize = 15;
/// Two threads go over the probes so often that starting the second costs next to nothing.
const PASSES: usize = 5;

/// An 80-byte address.
fn url(number: u64) -> [u8; 80] {
    let hash = u128::from_le_bytes(key(number));
    let url = format!("https://www.example.com/archive/articles/item?i={hash:032x}");
    url.into_bytes().try_into().unwrap()
}

pub fn probes<K>(keys: u64, make: fn(u64) -> K) -> Vec<K> {
    let mut rng = fastrand::Rng::with_seed(1);
    let number = |i| if rng.bool() { rng.u64(..keys) } else { ABSENT + i };
    (0..PROBES as u64).map(number).map(make).collect()
}

pub fn in_batches<K: AsRef<[u8]>>(filter: &Filter, probes: &[K]) -> usize {
    probes.chunks(BATCH).map(|batch| count_true(filter.contains_many(batch).unwrap())).sum()
}

pub fn one_by_one<K: AsRef<[u8]>>(filter: &Filter, probes: &[K]) -> usize {
    count_true(probes.iter().map(|key| filter.contains(key).unwrap()))
}

pub fn row(name: &str, seconds: f64, hits: usize, of: usize, bits_a_key: f64) {
    let (nanos, rate) = (seconds * 1e9 / PROBES as f64, hits as f64 / of as f64);
    println!("  {name:<32} {nanos:>7.1} ns   rate {rate:.2e}   {bits_a_key:.1} bits a key");
}

/// Seconds for all probes.
struct Times {
    many: f64,
    single: f64,
    fastbloom: f64,
    sbbf: f64,
}

fn compare<const N: usize>(
    keys: u64,
    fp_rate: f64,
    sbbf_bits: usize,
    make: fn(u64) -> [u8; N],
) -> Times {
    let (filter, store, _dir) = scratch(Store::options(), FilterConfig::new(keys, fp_rate));
    let (mut fast, mut sbbf) =
        (fastbloom(keys as usize, fp_rate), Sbbf::new(keys as usize, sbbf_bits));
    for start in (0..keys).step_by(100 * BATCH) {
        let batch: Vec<_> = (start..keys.min(start + 100 * BATCH as u64)).map(make).collect();
        batch.iter().for_each(|key| _ = fast.insert(key));
        batch.iter().for_each(|key| sbbf.insert(key));
        filter.insert_many(&batch).unwrap();
    }
    store.checkpoint().unwrap();

    let probes = probes(keys, make);
    let both = |lookups: &(dyn Fn() -> usize + Sync)| {
        std::thread::scope(|scope| {
            let passes = || (0..PASSES).map(|_| lookups()).sum::<usize>();
            let other = scope.spawn(passes);
            passes() + other.join().unwrap()
        })
    };
    let (mut batches, mut singles) =
        (|| in_batches(&filter, &probes), || one_by_one(&filter, &probes));
    let mut in_sbbf = || count_true(probes.iter().map(|key| sbbf.contains(key)));
    let mut in_fastbloom = || count_true(probes.iter().map(|key| fast.contains(key)));
    let [many, single, fastbloom, sbbf_seconds] =
        race(ROUNDS, [&mut batches, &mut singles, &mut in_fastbloom, &mut in_sbbf]);
    let [two_many, two_single, two_sbbf] =
        race(3, [&mut || both(&batches), &mut || both(&singles), &mut || both(&in_sbbf)]);

    let tries = PROBES.max((30.0 / fp_rate) as usize);
    let absent = || (ABSENT..ABSENT + tries as u64).map(make);
    let per_key = |bits: usize| bits as f64 / keys as f64;
    let (hits, bits) =
        (count_true(filter.contains_many(absent()).unwrap()), filter.stats().bytes * 8);
    println!("  {keys} keys of {N} bytes at {fp_rate}");
    row("everbloom contains_many", many, hits, tries, per_key(bits as usize));
    row("everbloom contains", single, hits, tries, per_key(bits as usize));
    let hits = count_true(absent().map(|key| fast.contains(&key)));
    row("fastbloom", fastbloom, hits, tries, per_key(fast.num_bits()));
    let hits = count_true(absent().map(|key| sbbf.contains(&key)));
    row("sbbf-rs-safe", sbbf_seconds, hits, tries, per_key(sbbf.bits()));
    verdict("two threads over one, contains_many", (2 * PASSES) as f64 * many / two_many, 1.8..);
    verdict("two threads over one, contains", (2 * PASSES) as f64 * single / two_single, 1.8..);
    // It shares nothing between threads, so this is what the machine allows.
    println!("  two threads over one, sbbf: {:.2}", (2 * PASSES) as f64 * sbbf_seconds / two_sbbf);
    Times { many, single, fastbloom, sbbf: sbbf_seconds }
}

impl Times {
    fn judge(&self, [many, many_sbbf, single]: [f64; 3]) {
        verdict("contains_many over fastbloom", self.fastbloom / self.many, many..);
        verdict("contains_many over sbbf", self.sbbf / self.many, many_sbbf..);
        verdict("contains over fastbloom", self.fastbloom / self.single, single..);
    }
}

pub fn small() {
    compare(1_000_000, 0.01, 11, key).judge([2.5, 1.1, 1.0]);
}

pub fn large() {
    let times = compare(100_000_000, 0.01, 11, key);
    times.judge([5.0, 3.3, 1.5]);
    verdict("contains over sbbf", times.sbbf / times.single, 0.7..);
}

pub fn urls() {
    compare(1_000_000, 0.01, 11, url);
    compare(20_000_000, 0.01, 11, url);
}

/// The split-block filter needs 65 bits a key for this rate.
pub fn strict() {
    compare(1_000_000, 1e-6, 65, key);
    compare(20_000_000, 1e-6, 65, key);
}
