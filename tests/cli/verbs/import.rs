use std::io::Write;

use crate::support::{Scratch, keys};

/// Has the samples as `guava/` and `redisbloom/`.
fn samples() -> Scratch {
    let dir = Scratch::new();
    for name in ["guava", "redisbloom"] {
        let samples = format!("{}/data/imports/{name}", env!("CARGO_MANIFEST_DIR"));
        std::os::unix::fs::symlink(samples, dir.path(name)).unwrap();
    }
    dir
}

#[test]
fn a_foreign_filter_answers_as_it_did_and_says_where_it_came_from() {
    let dir = samples();
    let probes: String = (0..100_000).map(|number| format!("probe-{number}\n")).collect();
    for (source, file) in [("guava", "guava/string.bin"), ("redisbloom", "redisbloom/scaled.dump")]
    {
        dir.run(&format!("import s.db {source} {file} --from {source} --expect key-1")).ok();
        let listed = std::fs::read(dir.path(file).with_extension("fp")).unwrap();
        dir.pipe(&format!("check s.db {source}"), &probes).prints(listed);
        assert_eq!(dir.filter(&format!("s.db {source}"))["imported_from"], source);
        dir.pipe(&format!("add s.db {source}"), keys(5000..20_000)).ok();
        dir.pipe(&format!("check s.db {source} -c"), keys(0..20_000)).prints("20000\n");
        dir.run(&format!("remove s.db {source} --key key-1")).fails("imported from");
    }
    dir.run("inspect s.db").shows("imported from guava").shows("Nothing to do");
}

#[test]
fn a_name_is_taken_only_with_replace() {
    let dir = samples();
    dir.run("add s.db f --key old").ok();
    dir.run("import s.db f guava/string.bin --from guava").fails("--replace");
    dir.run("import s.db f guava/string.bin --from guava --replace --expect old").fails("absent");
    dir.run("check s.db f --key old").ok();
    let filter =
        dir.run("import s.db f guava/string.bin --from guava --replace --json").ok().json();
    assert_eq!(filter["name"], "f");
    dir.run("check s.db f --key old --key key-1").prints("key-1\n");
}

#[test]
fn a_refused_file_leaves_no_store() {
    let dir = samples();
    dir.run("import s.db f typo.bin").fails("typo.bin");
    dir.run("import s.db f guava").fails("directory");
    dir.run("import s.db f guava/long.bin").fails("give guava as its source (--from)");
    dir.run("import s.db f guava/long.bin --from redis").fails("redisbloom");
    dir.run("import s.db f guava/long.bin --from guava --expect 7").fails("\"7\" is absent");
    dir.run("import s.db f guava/long.bin --from guava --hex --expect 7").fails("pairs");
    assert!(!dir.path("s.db").exists());
    dir.run("import s.db f guava/long.bin --from guava --hex --expect 0700000000000000").ok();
}

#[test]
fn a_killed_import_leaves_nothing() {
    let dir = Scratch::new();
    dir.run("add s.db f --key old").ok();
    let names = || dir.files("s.db").into_keys().collect::<Vec<_>>();
    let before = names();
    let mut import = dir.command("import s.db f - --from guava --replace").spawn().unwrap();
    // Half of what the header announces. The pipe holds far less, so most of it has been stored.
    let half = [&[1, 7, 0, 16, 0, 0], &[0x11; 4 << 20][..]].concat();
    import.stdin.as_mut().unwrap().write_all(&half).unwrap();
    dir.run("check s.db f --key old").ok();
    import.kill().unwrap();
    import.wait().unwrap();
    assert_ne!(names(), before);
    dir.run("add s.db f --key old").ok().says("0 new");
    assert_eq!(names(), before);
}
