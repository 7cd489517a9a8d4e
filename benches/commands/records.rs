//! `dedupe` of whole records by one field, beside DuckDB's `DISTINCT ON`.

use crate::bench::{Bench, Cost};
use crate::{MILLION, inputs};

pub fn jsonl_beside_duckdb(bench: &Bench) {
    let input = inputs::pages_in_jsonl_zst(MILLION);
    let (speed, memory) = beside_duckdb(bench, &input, "--jsonl url", "json");
    println!("{speed:.1}x the speed (target 2), in 1/{memory:.1} of the memory (target 1/5)");
}

pub fn csv_beside_duckdb(bench: &Bench) {
    let input = inputs::pages_in_csv(MILLION);
    let (speed, memory) = beside_duckdb(bench, &input, "--csv url", "csv");
    println!("{speed:.1}x the speed, in 1/{memory:.1} of the memory");
}

/// DuckDB's time and memory over ours. Both have their default settings, and write to a file.
fn beside_duckdb(bench: &Bench, input: &str, option: &str, format: &str) -> (f64, f64) {
    let ours = format!("everbloom dedupe s.db f {option} --fp-rate 1e-9 {input} > out");
    let query = format!("SELECT DISTINCT ON (url) * FROM '{input}'");
    let theirs = format!("duckdb -c \"COPY ({query}) TO 'out' (FORMAT {format})\"");
    let rounds = [(); 5].map(|()| {
        let [ours, theirs] = [&ours, &theirs].map(|command| {
            bench.clear();
            (bench.run(command), bench.output("wc -l < out"))
        });
        assert_eq!(ours.1, theirs.1, "the two printed different numbers of lines");
        (ours.0, theirs.0)
    });
    let (ours, theirs) = (Cost::median(rounds.map(|r| r.0)), Cost::median(rounds.map(|r| r.1)));
    println!("1M records by {option}, and DuckDB {}", bench.output("duckdb --version"));
    println!("dedupe   {ours}\nduckdb   {theirs}");
    theirs.over(ours)
}
