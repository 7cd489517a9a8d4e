use serde_json::json;

use crate::support::Scratch;

#[test]
fn it_takes_out_only_the_keys_given() {
    let dir = Scratch::new();
    dir.pipe("add s.db f --keep-digests", "a\nb\n").ok();
    let report = dir.pipe("remove s.db f --json", "a\nc\n").ok().json();
    assert_eq!(report, json!({"filter": "f", "read": 2, "removed": 1, "absent": 1, "count": 1}));
    dir.pipe("check s.db f", "a\nb\nc\n").prints("b\n");
    dir.pipe("dedupe s.db f", "a\nb\n").prints("a\n");
    dir.pipe("check s.db f", "a\nb\nc\n").prints("a\nb\n");
}

#[test]
fn without_digests_it_says_how_to_get_them() {
    let dir = Scratch::new();
    dir.run("add s.db f --key a").ok();
    dir.run("remove s.db f --key a").fails("digests");
    dir.run("remove s.db f").fails("digests");
    dir.run("check s.db f --key a").ok();
    dir.run("remove s.db typo --key a").fails("no filter named");
    dir.run("remove typo.db f --key a").fails("no store");
}
