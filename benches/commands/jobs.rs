//! What a job costs: `dedupe` with a name and without, and a repeat.
//!
//! Every `dedupe` records a job. To see what that costs, set `EVERBLOOM_BASELINE` to a build of the
//! command that records none.

use crate::bench::{Bench, Cost};
use crate::{MILLION, inputs};

pub fn cost(bench: &Bench) {
    let (urls, baseline) = (inputs::urls(10 * MILLION), std::env::var("EVERBLOOM_BASELINE").ok());
    for output in ["> out", "> /dev/null"] {
        let dedupe = |program: &str, job: &str| {
            let options = "--capacity 10M --fp-rate 1e-12";
            bench.run(&format!("{program} dedupe s.db f {options} {job} {urls} {output}"))
        };
        let afresh = |program: &str, job: &str| {
            bench.clear();
            dedupe(program, job)
        };
        let rounds = [(); 5].map(|()| {
            let unnamed = afresh("everbloom", "");
            let before = baseline.as_ref().map_or(unnamed, |program| afresh(program, ""));
            [before, unnamed, afresh("everbloom", "--job j"), dedupe("everbloom", "--job j")]
        });
        let costs = [0, 1, 2, 3].map(|kind| Cost::median(rounds.map(|round| round[kind])));
        println!("10M URL lines {output}; the target is at most 1.10x the time of the first");
        let named = ["baseline", "unnamed", "named", "repeat"].into_iter().zip(costs);
        for (name, cost) in named.skip(usize::from(baseline.is_none())) {
            println!("{name:9}{cost} {:5.2}x", cost.over(costs[0]).0);
        }
    }
    let bytes = |verb: &str| -> f64 {
        bench.clear();
        bench.run(&format!("everbloom {verb} s.db f --capacity 10M --seed 1 {urls}"));
        bench.output("du -sb s.db | cut -f1").parse().unwrap()
    };
    let bits = (bytes("dedupe") - bytes("add")) * 8.0 / (10 * MILLION) as f64;
    println!("{bits:.2} bits a record on disk (target about 1)");
}
