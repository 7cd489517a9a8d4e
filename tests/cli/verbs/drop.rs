use serde_json::json;

use crate::support::Scratch;

#[test]
fn it_needs_a_yes_and_deletes_one_filter() {
    let dir = Scratch::new();
    dir.run("add s.db f --key a").ok();
    dir.run("add s.db g --key a").ok();
    dir.run("drop s.db f").fails("--yes");
    dir.run("check s.db f --key a").ok();
    assert_eq!(dir.run("drop s.db f --yes --json").ok().json(), json!({"filter": "f", "count": 1}));
    dir.run("check s.db f --key a").fails("no filter named");
    dir.run("check s.db g --key a").ok();
    dir.run("drop s.db f --yes").fails("no filter named");
    dir.run("drop typo.db f --yes").fails("no store");
}
