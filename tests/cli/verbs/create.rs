use crate::support::Scratch;

#[test]
fn the_defaults_are_those_in_the_help() {
    let dir = Scratch::new();
    dir.run("create --help").shows("[default: 1e-12]");
    let filter = dir.run("create s.db f --json").ok().json();
    assert_eq!(filter["initial_capacity"], 100_000);
    assert_eq!(
        (&filter["fp_rate"], &filter["layers"][0]["kind"]),
        (&1e-12.into(), &"table".into())
    );
    dir.run("create s.db f").fails("already exists");
}

#[test]
fn impossible_settings_name_the_cause_and_leave_no_store() {
    let dir = Scratch::new();
    for (options, cause) in [
        ("--capacity 0", "from 1 to"),
        ("--capacity -5", "from 1 up"),
        ("--capacity 1,5M", "whole number"),
        ("--capacity 1e15", "from 1 to"),
        ("--fp-rate 0", "below 1"),
        ("--fp-rate 1", "below 1"),
        ("--fp-rate -1", "below 1"),
        ("--fp-rate NaN", "below 1"),
        ("--fp-rate 1e-320", "at least"),
        ("--fp-rate often", "between 0 and 1"),
        ("--window 0s", "window must be"),
        ("--window 24", "with its unit"),
        ("--window 1h --fixed", "cannot be fixed"),
        ("--growth 0", "from 1 to"),
        ("--layout blocked --bits 1000", "classic"),
        ("--memory 1KiB", "memory limit"),
        ("--like other", "no store"),
    ] {
        dir.run(&format!("create s.db f {options}")).fails(cause);
        assert!(!dir.path("s.db").exists(), "{options}");
    }
}

#[test]
fn like_copies_what_is_not_given() {
    let dir = Scratch::new();
    dir.run("create s.db a --capacity 5k --fp-rate 1e-5 --keep-digests --growth 4").ok();
    dir.run("create s.db b --like a --fp-rate 1%").ok();
    let (a, b) = (dir.filter("s.db a"), dir.filter("s.db b"));
    for field in ["seed", "initial_capacity", "keep_digests", "growth"] {
        assert_eq!(a[field], b[field], "{field}");
    }
    assert_eq!(b["fp_rate"], 0.01);
    dir.run("create s.db c --like typo").fails("no filter named \"typo\"");
}

#[test]
fn a_classic_filter_takes_its_bits_and_hashes() {
    let dir = Scratch::new();
    dir.pipe("dedupe s.db f --bits 100k --hashes 5 --hashing triple", "a\na\n").ok().prints("a\n");
    dir.pipe("dedupe s.db g --bits 100k --capacity 1", "a\nb\n").ok().prints("a\nb\n");
    dir.run("inspect s.db g").ok().shows("there is no target").shows("Nothing to do");
    let filter = dir.filter("s.db f");
    assert_eq!(filter["layout"], "classic");
    assert_eq!(filter["hashing"], "triple");
    assert_eq!(filter["layers"][0]["bits"], 100_000);
    assert_eq!(filter["layers"][0]["hashes"], 5);
}

#[test]
fn a_name_is_any_string_and_never_a_path() {
    let dir = Scratch::new();
    for name in ["../up", "a/b", "naïve", &"n".repeat(1024)] {
        dir.run(&format!("add s.db {name} --key a")).ok();
        assert_eq!(dir.filter(&format!("s.db {name}"))["name"], name);
    }
    assert!(!dir.path("up").exists() && !dir.path("s.db/a").exists());
    dir.run(&format!("create t.db {}", "n".repeat(1025))).fails("1,024 bytes");
    dir.shell("everbloom create t.db ''").fails("1,024 bytes");
    assert!(!dir.path("t.db").exists());
}

#[test]
fn a_huge_filter_takes_room_only_where_it_is_touched() {
    let dir = Scratch::new();
    dir.run("add s.db f --capacity 1e9 --fp-rate 1e-6 --key a").ok();
    dir.run("check s.db f --key a --key b").ok().prints("a\n");
    assert!(dir.files("s.db").values().map(Vec::len).sum::<usize>() < 50 << 20);
}

#[test]
fn a_capital_m_is_refused_as_minutes_or_months() {
    let dir = Scratch::new();
    dir.run("create s months --window 30M").fails("say 30min or 30months");
    dir.run("create s months --window 30months").ok();
    assert_eq!(dir.filter("s months")["window_seconds"], 30.0 * 2_630_016.0);
    assert_eq!(dir.run("create s minutes --window 30m -q").ok().stderr(), "");
}
