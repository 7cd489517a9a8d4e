//! Whole processes, timed from outside: `cargo bench --bench commands -- [PART]...`
//!
//! It needs GNU time, for peak memory, and about 10 GiB under `target/tmp`. Inputs stay there for
//! the next run; the part named `inputs` only makes them. `jsonl` and `csv` need `duckdb` on the path.

mod bench;
mod inputs;
mod jobs;
mod memory;
mod records;

use bench::{Bench, Cost, median};

const MILLION: u64 = 1_000_000;
const BILLION: u64 = 1000 * MILLION;

type Part = (&'static str, fn(&Bench));

const PARTS: [Part; 11] = [
    ("inputs", make_inputs),
    ("dedupe", |bench| dedupe_beside_sort(bench, "> out")),
    ("dedupe-null", |bench| dedupe_beside_sort(bench, "> /dev/null")),
    ("jobs", jobs::cost),
    ("jsonl", records::jsonl_beside_duckdb),
    ("csv", records::csv_beside_duckdb),
    ("open", check_one_key),
    ("cold", huge_and_empty),
    ("verbs", verbs_at_ten_times),
    ("memory", memory::add_in_little),
    ("filters", memory::many_filters),
];

fn main() {
    let asked: Vec<String> = std::env::args().skip(1).filter(|a| !a.starts_with('-')).collect();
    let names = PARTS.map(|(name, _)| name);
    assert!(asked.iter().all(|name| names.contains(&name.as_str())), "the parts are {names:?}");
    for (name, part) in PARTS {
        if asked.is_empty() || asked.iter().any(|asked| asked == name) {
            println!("\n== {name}");
            part(&Bench::new());
        }
    }
}

fn make_inputs(_: &Bench) {
    for input in [MILLION, 10 * MILLION].map(inputs::urls) {
        println!("{input}");
    }
    println!("{}\n{}", inputs::pages_in_jsonl_zst(MILLION), inputs::pages_in_csv(MILLION));
    for input in [MILLION, BILLION].map(inputs::full_store) {
        println!("{input}");
    }
}

fn dedupe_beside_sort(bench: &Bench, output: &str) {
    let urls = inputs::urls(10 * MILLION);
    let rounds = [(); 3].map(|()| {
        bench.clear();
        let ours = bench.run(&format!("everbloom dedupe s.db f {urls} {output}"));
        bench.clear();
        (ours, bench.run(&format!("sort -u {urls} {output}")))
    });
    let (ours, sort) = (Cost::median(rounds.map(|r| r.0)), Cost::median(rounds.map(|r| r.1)));
    println!("10M URL lines {output}\ndedupe   {ours}\nsort -u  {sort}");
    let (speed, memory) = sort.over(ours);
    println!("{speed:.1}x the speed (target 3), in 1/{memory:.1} of the memory (target 1/10)");
}

fn check_one_key(bench: &Bench) {
    let stores = [MILLION, BILLION].map(inputs::full_store);
    let rounds = [(); 101].map(|()| {
        let key = inputs::numbered(fastrand::u64(..MILLION));
        let key = hex::encode(key);
        stores.each_ref().map(|store| bench.time(&["check", store, "f", "--hex", "--key", &key]))
    });
    let [small, large] = [0, 1].map(|size| median(rounds.map(|round| round[size])) * 1e3);
    println!("check --key: 1M keys {small:.2} ms, 1B keys {large:.2} ms");
    println!("{:.2}x the time (target at most 5)", large / small);
}

fn huge_and_empty(bench: &Bench) {
    println!("add    {}", bench.run("everbloom add s.db f --capacity 1e9 --fp-rate 1e-6 --key a"));
    println!("check  {}", bench.run("everbloom check s.db f --key a"));
    println!("disk   {} KiB", bench.output("du -sk s.db | cut -f1"));
}

fn verbs_at_ten_times(bench: &Bench) {
    const STEPS: [&str; 14] = [
        "add s.db f --seed 1 --keep-digests $urls",
        "check s.db f $urls",
        "dedupe d.db f $urls",
        "add d.db f --replace --seed 1 $urls",
        "merge d.db f s.db f",
        "inspect s.db",
        "inspect s.db --measure",
        "verify s.db",
        "backup s.db backup",
        "restore backup r.db",
        "compact s.db",
        "snapshot create s.db v1",
        "remove s.db f $urls",
        "snapshot rollback s.db v1 --yes",
    ];
    let [usual, tenfold] = [MILLION, 10 * MILLION].map(|lines| {
        let urls = inputs::urls(lines);
        bench.clear();
        STEPS.map(|step| bench.run(&format!("everbloom {}", step.replace("$urls", &urls))))
    });
    println!("{:42}{:>22}{:>24}", "", "1M lines", "10M lines");
    for ((step, usual), tenfold) in STEPS.iter().zip(usual).zip(tenfold) {
        let (time, memory) = tenfold.over(usual);
        println!("{step:42}{usual}  {tenfold}  {time:5.1}x {memory:5.1}x");
    }
}
