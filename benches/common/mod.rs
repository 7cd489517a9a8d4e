//! Keys, clocks and sections, for the benchmarks of the library.

#![allow(dead_code, reason = "each benchmark uses a part")]

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Instant;

use everbloom::{Filter, FilterConfig, Options, Store};
use tempfile::TempDir;

pub const BATCH: usize = 10_000;
/// No key from here on is ever inserted.
pub const ABSENT: u64 = 1 << 40;

pub type Section = (&'static str, fn());

/// Runs the sections that the command line names, or all.
pub fn run(sections: &[Section]) {
    let named: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for (name, section) in sections {
        if named.is_empty() || named.iter().any(|wanted| wanted == name) {
            println!("\n== {name}");
            section();
        }
    }
}

/// Sixteen random-looking bytes, different for each number.
pub fn key(number: u64) -> [u8; 16] {
    u128::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835).to_le_bytes()
}

/// A filter in a new store on the disk that holds the build, which `/tmp` may not be.
pub fn scratch(options: Options, config: FilterConfig) -> (Filter, Store, TempDir) {
    let dir = scratch_dir();
    let store = options.auto_compact(false).open(dir.path()).unwrap();
    (store.filter("f", config).unwrap(), store, dir)
}

pub fn scratch_dir() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub fn batches(numbers: Range<u64>) -> impl Iterator<Item = impl Iterator<Item = [u8; 16]>> {
    let end = numbers.end;
    numbers.step_by(BATCH).map(move |start| (start..end.min(start + BATCH as u64)).map(key))
}

pub fn fill(filter: &Filter, numbers: Range<u64>) {
    batches(numbers).for_each(|batch| drop(filter.insert_many(batch).unwrap()));
}

pub fn count_true(answers: impl IntoIterator<Item = bool>) -> usize {
    answers.into_iter().map(usize::from).sum()
}

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    std::hint::black_box(work());
    started.elapsed().as_secs_f64()
}

pub fn percentile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share) as usize]
}

/// Runs the contenders in turn, round after round, and gives each one's median seconds.
pub fn race<const N: usize>(rounds: usize, mut all: [&mut dyn FnMut() -> usize; N]) -> [f64; N] {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..rounds {
        all.iter_mut().zip(&mut times).for_each(|(run, times)| times.push(seconds(run)));
    }
    times.map(|mut times| percentile(&mut times, 0.5))
}

/// A number from a Linux `/proc/self` file of `name: number` lines.
pub fn proc_figure(file: &str, name: &str) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/self/{file}")).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.trim_start_matches(':').split_whitespace().next().unwrap().parse().unwrap()
}

/// Prints a ratio beside the least or the most that it should be.
pub fn verdict(what: &str, ratio: f64, target: impl std::ops::RangeBounds<f64> + std::fmt::Debug) {
    let word = if target.contains(&ratio) { "met" } else { "MISSED" };
    println!("  {what:<58} {ratio:>8.2}   target {target:?} {word}");
}

pub fn nanos(name: &str, seconds: f64, count: u64) {
    println!("  {name:<44} {:>9.1} ns", seconds * 1e9 / count as f64);
}

/// The most memory that the process holds during `work`, in MiB.
pub fn peak_mib(work: impl FnOnce()) -> f64 {
    // glibc would otherwise keep what earlier work has freed, and that would count.
    #[cfg(target_env = "gnu")]
    {
        // SAFETY: this is glibc's signature, and any argument is allowed.
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
    std::fs::write("/proc/self/clear_refs", "5").unwrap();
    work();
    proc_figure("status", "VmHWM") as f64 / 1024.0
}

/// The space that a directory takes. Files may come and go meanwhile.
pub fn disk_bytes(path: &Path) -> u64 {
    let Ok(entries) = std::fs::read_dir(path) else {
        return path.metadata().map_or(0, |file| file.blocks() * 512);
    };
    entries.map(|entry| disk_bytes(&entry.unwrap().path())).sum()
}
