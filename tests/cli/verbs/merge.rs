use crate::support::{Scratch, assert_fields, keys};

#[test]
fn digests_merge_from_another_store_which_is_only_read() {
    let dir = Scratch::new();
    dir.pipe("add a.db f --seed 7 --capacity 100", keys(0..3000)).ok();
    dir.pipe("add b.db g --seed 7 --keep-digests", keys(2000..9000)).ok();
    let before = dir.files("b.db");
    assert_fields(&dir.run("merge a.db f b.db g --json").ok().json(), "filter new count");
    dir.pipe("check a.db f --count", keys(0..9000)).prints("9000\n");
    assert_eq!(dir.files("b.db"), before);
}

#[test]
fn bits_merge_only_within_the_rate() {
    let dir = Scratch::new();
    dir.pipe("add s.db a --fixed --capacity 50k", keys(0..20_000)).ok();
    dir.pipe("add s.db b --like a", keys(20_000..40_000)).ok();
    dir.pipe("add s.db c --like a", keys(50_000..100_000)).ok();
    dir.run("merge s.db a s.db b").ok();
    dir.pipe("check s.db a --count", keys(0..40_000)).prints("40000\n");
    let before = dir.filter("s.db a --measure");
    dir.run("merge s.db a s.db c").fails("rate");
    assert_eq!(dir.filter("s.db a --measure"), before);
}

#[test]
fn different_seeds_and_typos_are_refused() {
    let dir = Scratch::new();
    dir.run("add s.db a --seed 1 --key a").ok();
    dir.run("add s.db b --seed 2 --key b --keep-digests").ok();
    dir.run("merge s.db a s.db b").fails("seed");
    dir.run("merge s.db a typo.db b").fails("no store at typo.db");
    dir.run("merge s.db typo s.db b").fails("no filter named \"typo\"");
    dir.run("check s.db a --key b").status(1);
}
