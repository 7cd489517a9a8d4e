//! `backup` and `restore`

use crate::support::{Scratch, assert_fields, keys};

fn with_store() -> Scratch {
    let scratch = Scratch::new();
    scratch.pipe("add db f --fp-rate 1e-9", keys(0..1000)).ok();
    scratch
}

fn assert_count(scratch: &Scratch, store: &str, count: u64) {
    scratch.pipe(&format!("check {store} f --count"), keys(0..5000)).prints(format!("{count}\n"));
}

#[test]
fn a_backup_changes_nothing_in_the_store_and_restores_whole() {
    let scratch = with_store();
    scratch.run("snapshot create db s").ok();
    let before = scratch.files("db");
    let report = scratch.run("backup db deep/backup --json").ok().json();
    assert_fields(&report, "version bytes copied_bytes pruned_bytes prune_error repairs");
    assert!(scratch.files("db") == before);

    let report = scratch.run("restore deep/backup copy --json").ok().json();
    assert_fields(&report, "version taken bytes copied_bytes");
    assert_count(&scratch, "copy", 1000);
    scratch.run("verify copy").ok();
    scratch.run("snapshot list copy").ok().shows("s");
    assert_eq!(scratch.run("inspect copy --json").ok().json()["health"], "ok");
}

#[test]
fn a_restore_over_a_store_asks_first() {
    let scratch = with_store();
    scratch.run("backup db backup").ok().says("version 1");
    scratch.pipe("add db f", keys(1000..2000)).ok();
    scratch.run("backup db backup --keep 1h").ok().says("version 2");
    scratch.run("restore backup db --version 1").fails("--yes");
    assert_count(&scratch, "db", 2000);
    scratch.run("restore backup db --version 1 --yes").ok();
    assert_count(&scratch, "db", 1000);
    scratch.run("restore backup db --version 9 --yes").fails("keeps versions 1 to 2");
    scratch.run("backup db backup").fails("--take-over");
    scratch.run("backup db backup --take-over").ok();
}

#[test]
fn slips_are_refused_and_leave_nothing() {
    let scratch = with_store();
    scratch.shell("mkdir photos; echo x > photos/cat.jpg; echo x > file").ok();
    scratch.run("backup db backup").ok();
    scratch.pipe("add other f", "key").ok();
    let before = scratch.files(".");
    for (line, cause) in [
        ("backup typo new", "no store at typo"),
        ("backup db photos", "\"cat.jpg\", which is no part of a backup"),
        ("backup db other", "no part of a backup"),
        ("backup db file", "not a directory"),
        ("backup db db", "overlap"),
        ("backup db db/inside", "overlap"),
        ("backup other backup", "another store"),
        ("backup backup db", "not an Everbloom store"),
        ("backup db gs://bucket/seen", "s3://bucket/prefix"),
        ("restore typo new", "no backup at typo"),
        ("restore db backup --yes", "no backup at db"),
        ("restore backup photos --yes", "not an Everbloom store"),
        ("add backup f --key k", "not an Everbloom store"),
    ] {
        scratch.run(line).fails(cause);
    }
    assert!(scratch.files(".") == before && !scratch.path("new").exists());
}

#[test]
fn a_damaged_backup_is_named_and_verify_makes_it_good() {
    let scratch = with_store();
    scratch.run("backup db backup").ok();
    let (name, mut bytes) = scratch.files("backup").pop_first().unwrap();
    bytes[5000] ^= 1;
    scratch.write(&name, bytes);
    scratch.run("restore backup copy").fails(&name);
    assert!(!scratch.path("copy").exists());

    scratch.run("backup db backup --verify").ok().says("warning").says(&name);
    scratch.run("restore backup copy").ok();
    assert_count(&scratch, "copy", 1000);
}

#[test]
fn a_bad_block_is_left_behind_and_backups_go_on_after_recovery() {
    let scratch = with_store();
    scratch.run("backup db first").ok();
    scratch.run("restore first moved").ok();
    let mut files = scratch.files("moved").into_iter();
    let (name, mut bytes) = files.find(|(name, _)| name.ends_with(".pages")).unwrap();
    bytes[5000] ^= 1;
    scratch.write(&name, bytes);
    scratch.run("backup moved second").ok().says("rebuilt from parity");
    scratch.run("restore second copy").ok();
    scratch.run("verify copy").ok();

    scratch.run("recover moved").ok();
    scratch.run("backup moved first").ok();
    scratch.run("backup moved second").ok();
}
