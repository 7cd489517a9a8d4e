use everbloom::Store;
use serde_json::json;

use crate::support::{Scratch, assert_fields};

#[test]
fn a_snapshot_is_listed_read_rolled_back_to_and_deleted() {
    let dir = Scratch::new();
    dir.run("add s.db f --key old").ok();
    assert_eq!(dir.run("snapshot create s.db v1 --json").ok().json(), json!({"snapshot": "v1"}));
    dir.run("snapshot create s.db v1").fails("already exists");
    dir.run("add s.db f --key new").ok();

    dir.run("snapshot list s.db").ok().shows("v1");
    let listed = &dir.run("snapshot list s.db --json").ok().json()["snapshots"][0];
    assert_fields(listed, "name version created filters exclusive_bytes");
    dir.pipe("check s.db f --at v1", "old\nnew\n").prints("old\n");

    dir.run("snapshot rollback s.db v1").fails("--yes");
    dir.run("check s.db f --key new").ok();
    dir.run("snapshot rollback s.db v1 --yes").ok();
    dir.pipe("check s.db f", "old\nnew\n").prints("old\n");

    dir.run("snapshot delete s.db v1").ok();
    dir.run("snapshot list s.db").ok().prints("");
    for action in ["delete", "rollback"] {
        dir.run(&format!("snapshot {action} s.db v1")).fails("no snapshot named \"v1\"");
    }
    dir.run("snapshot create typo.db v1").fails("no store");
}

#[test]
fn a_running_service_creates_and_deletes_but_does_not_roll_back() {
    let dir = Scratch::new();
    dir.run("add s.db f --key a").ok();
    let service = Store::open(dir.path("s.db")).unwrap();
    service.open_filter("f").unwrap().insert("b").unwrap();

    dir.run("snapshot create s.db live").ok();
    dir.pipe("check s.db f --at live", "a\nb\nc\n").prints("a\nb\n");
    dir.run("snapshot create s.db live").fails("already exists");
    dir.run("snapshot rollback s.db live --yes --wait 0s").fails("held by another writer");
    dir.run("snapshot delete s.db live").ok();
    assert!(service.snapshots().unwrap().is_empty());
}
