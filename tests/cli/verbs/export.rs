use crate::support::{Scratch, assert_fields, keys};

fn exported() -> Scratch {
    let dir = Scratch::new();
    dir.pipe("add s.db f --capacity 1000 --fp-rate 1e-9 --keep-digests", keys(0..5000)).ok();
    dir.run("add s.db other --key a").ok();
    let before = dir.files("s.db");
    let report = dir.run("export s.db f f.ebf --digests --json").ok().json();
    assert_fields(&report, "filter count bytes");
    assert_eq!(report["bytes"], dir.path("f.ebf").metadata().unwrap().len());
    assert_eq!(dir.files("s.db"), before);
    dir
}

#[test]
fn every_reading_verb_takes_the_file() {
    let dir = exported();
    let holds_all = |store: &str| {
        dir.pipe(&format!("check {store} f --count"), keys(0..9000)).ok().prints("5000\n");
        dir.run(&format!("verify {store}")).ok().shows("no damage");
    };
    holds_all("f.ebf");
    dir.run("check f.ebf other --key a").fails("no filter named");
    dir.run("inspect f.ebf --measure").ok().shows("Export f.ebf").shows("5,000");
    dir.run("snapshot list f.ebf").ok();
    dir.run("compact f.ebf --dry-run").ok();
    dir.pipe("dedupe f.ebf f --dry-run", keys(4999..5001)).ok().prints("key-5000\n");
    dir.run("export f.ebf f again.ebf").ok();
    holds_all("again.ebf");
    dir.run("backup f.ebf backup").ok();
    dir.run("restore backup restored.db").ok();
    holds_all("restored.db");
    dir.run("add restored.db f --key a").ok();
    dir.run("verify restored.db").ok();
    dir.run("drop s.db other --yes").ok();
    dir.run("create s.db g --like f").ok();
    dir.run("merge s.db g f.ebf f").ok().says("holds 5,000");
}

#[test]
fn no_writing_verb_changes_it() {
    let dir = exported();
    let before = std::fs::read(dir.path("f.ebf")).unwrap();
    for verb in [
        "add f.ebf f --key a",
        "remove f.ebf f --key key-1",
        "drop f.ebf f --yes",
        "compact f.ebf",
        "snapshot create f.ebf then",
        "import f.ebf g f.ebf",
    ] {
        dir.run(verb).fails("import it into a store");
    }
    assert!(std::fs::read(dir.path("f.ebf")).unwrap() == before);
}

#[test]
fn it_goes_through_a_pipe_into_another_store() {
    let dir = exported();
    dir.shell("set -o pipefail; everbloom export s.db f - | everbloom import t.db g -").ok();
    dir.pipe("check t.db g --count", keys(0..9000)).prints("5000\n");
    assert_eq!(dir.filter("t.db g")["keep_digests"], false);
    // As `redis-cli --raw DUMP` saves it.
    dir.shell("(cat f.ebf; echo) | everbloom import t.db h -").ok();
    dir.to_closed_pipe("export s.db f -", "").fails("reader went away");
}

#[test]
fn a_damaged_file_is_told_from_a_damaged_store() {
    let dir = exported();
    let mut bytes = std::fs::read(dir.path("f.ebf")).unwrap();
    dir.write("cut.ebf", &bytes[..bytes.len() / 2]);
    dir.run("check cut.ebf f --key key-1").fails("cut short");
    dir.run("verify cut.ebf").status(1).shows("cut short").shows("export it again");
    bytes[5000] ^= 1;
    dir.write("flipped.ebf", bytes);
    dir.run("verify flipped.ebf").status(1).shows("export it again");
    dir.run("import s.db g flipped.ebf").fails("checksum");
}

#[test]
fn a_failed_export_leaves_the_old_file() {
    let dir = exported();
    dir.run("export s.db typo f.ebf").fails("no filter named");
    dir.run("export s.db f nowhere/f.ebf").fails("nowhere/f.ebf");
    dir.run("export s.db f s.db").fails("directory");
    dir.run("check f.ebf f --key key-1").ok();
}

#[test]
fn importing_it_over_ten_times_the_keys_needs_yes() {
    let dir = exported();
    dir.run("export s.db other small.ebf").ok();
    dir.run("import s.db f small.ebf --replace")
        .fails("nothing was replaced; to go ahead, pass --yes");
    dir.shell("everbloom import s.db f - --replace < small.ebf").fails("--yes");
    dir.pipe("check s.db f --count", keys(0..9000)).prints("5000\n");
    dir.run("import s.db f small.ebf --replace --yes").ok();
    dir.run("check s.db f --key a --key key-1").prints("a\n");
}
