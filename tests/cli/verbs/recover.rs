use std::fs;

use everbloom::{Batch, FilterConfig, Store};

use crate::support::damage::{files, filled, zero_blocks};
use crate::support::{Scratch, assert_fields, keys};

/// A store `s` as a killed writer leaves it: 100 batches of 100 keys, all in the log.
fn crashed() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("keys", keys(0..10_000));
    let store = Store::open(scratch.path("live")).unwrap();
    let filter = store.filter("f", FilterConfig::new(20_000, 1e-9).growth(2)).unwrap();
    for start in (0..10_000).step_by(100) {
        let batch = Batch::new().keys(keys(start..start + 100).lines());
        filter.commit(batch.cursor("next", (start + 100).to_string())).unwrap();
    }
    scratch.shell("cp -r live s").ok();
    scratch
}

#[test]
fn a_sound_store_needs_nothing() {
    let scratch = filled("");
    let before = scratch.files("s");
    scratch.run("recover s").ok().shows("Nothing to repair");
    assert_eq!(scratch.files("s"), before);
}

#[test]
fn pages_past_repair_are_saturated() {
    let scratch = filled("");
    let file = &files(&scratch, ".pages")[0];
    zero_blocks(file, 2, 2);
    let damaged = scratch.files("s");
    scratch.run("check s f keys --count").fails("everbloom recover");

    let plan = scratch.run("recover s --dry-run").ok().shows("at offset 8192");
    plan.shows("2 pages, saturated").shows("degraded after").shows("everbloom recover s\n");
    let plan = scratch.run("recover s --dry-run --json").ok().json();
    let fields = "name snapshot lost_pages lost_digests lost_tombstones lost_job_pages loses_keys rebuilt health \
                  fp_rate estimated_fp_rate cursors";
    assert_fields(&plan["filters"][0], fields);
    assert_eq!(scratch.files("s"), damaged);

    let name = file.file_name().unwrap().to_str().unwrap();
    let report = scratch.run("recover s --json").ok().json();
    assert_eq!((&report["dry_run"], &report["quarantined"][0]), (&false.into(), &name.into()));
    assert_eq!(scratch.files("s")[&format!("s/quarantine/{name}")], damaged[&format!("s/{name}")]);
    assert!(!file.exists());
    scratch.run("verify s").ok().shows("degraded");
    scratch.run("check s f keys --count").ok().prints("20000\n");

    let promised = plan["filters"][0]["estimated_fp_rate"].as_f64().unwrap();
    let hits = scratch.pipe("check s f --count", keys(100_000..120_000)).ok().stdout();
    let measured = hits.trim().parse::<f64>().unwrap() / 20_000.0;
    assert!((measured / promised - 1.0).abs() < 0.2, "{measured} against {promised}");
}

#[test]
fn kept_digests_bring_back_a_deleted_file() {
    let scratch = filled("--keep-digests --fp-rate 1e-9");
    scratch.pipe("remove s f", keys(0..10)).ok();
    let is_bits = |file: &_| fs::read(file).unwrap()[32] == 0;
    files(&scratch, ".pages").into_iter().filter(is_bits).for_each(|f| fs::remove_file(f).unwrap());
    scratch.run("check s f keys").fails("the file is missing");
    scratch.run("inspect s").shows("damaged");
    scratch.run("recover s --memory 8MiB").ok().shows("rebuilt from its kept digests");
    scratch.pipe("check s f", keys(0..40_000)).ok().prints(keys(10..20_000));
    assert_eq!(scratch.filter("s")["health"], "ok");
}

#[test]
fn a_gap_in_the_log_must_be_accepted_and_can_be_fed_again() {
    let scratch = crashed();
    zero_blocks(&files(&scratch, ".log")[0], 20, 1);
    let damaged = scratch.files("s");
    scratch.run("add s f --key a").fails("everbloom recover");
    scratch.run("check s f keys").fails(".log at offset");
    scratch.run("inspect s").shows("damaged");
    scratch.run("recover s").fails("everbloom recover s --accept-loss");
    let plan = scratch.run("recover s --dry-run").ok().shows("recover s --accept-loss\n").stdout();
    let unchanged = |(name, bytes)| name == "s/LOCK" || damaged.get(&name) == Some(&bytes);
    assert!(scratch.files("s").into_iter().all(unchanged));

    let next: u64 = plan.split('"').nth(1).unwrap().parse().unwrap();
    scratch.run("recover s --accept-loss").ok().shows("lossy now");
    assert_eq!(scratch.filter("s")["health"], "lossy");
    let absent = scratch.run("check s f keys --absent").ok().stdout();
    let lost = absent.lines().count() as u64;
    assert!((300..=400).contains(&lost) && absent == keys(next..next + lost), "{next}, {lost}");
    scratch.pipe("add s f", keys(next..10_000)).ok();
    scratch.run("check s f keys --count").ok().prints("10000\n");
}

#[test]
fn a_torn_tail_is_not_damage() {
    let scratch = crashed();
    let log = &files(&scratch, ".log")[0];
    let mut bytes = fs::read(log).unwrap();
    let end = bytes.iter().rposition(|&byte| byte != 0).unwrap();
    bytes[end + 100..end + 200].fill(7);
    fs::write(log, bytes).unwrap();
    scratch.run("verify s").ok().shows("torn tail");
    scratch.run("check s f keys --count").ok().prints("10000\n");
}

#[test]
fn without_a_manifest_only_a_backup_helps() {
    let scratch = filled("");
    scratch.shell("rm s/MANIFEST.0; : > s/MANIFEST.1").ok();
    let pages = files(&scratch, ".pages");
    scratch.run("verify s").status(1).shows("MANIFEST.1").shows("everbloom restore BACKUP s");
    scratch.run("recover s --accept-loss").fails("restore the store from a backup");
    scratch.run("add s f --key a").fails("MANIFEST.1");
    assert_eq!(files(&scratch, ".pages"), pages);
}
