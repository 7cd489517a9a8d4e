//! The commands in the README and the manual, run as they are written.

use std::fs;
use std::path::Path;

use crate::support::{Run, Scratch};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Puts a server on a socket of the test's own in place of the usual port, has `redis-cli` wait for
/// its server as a reader would, and stops the servers at the end.
const SERVERS: &str = r#"
export EVERBLOOM_LISTEN=./usual.sock
trap 'for server in $(jobs -p); do kill $server; done; wait' EXIT
redis-cli() {
  [ "$1" = -s ] || set -- -s usual.sock "$@"
  for _ in $(seq 600); do
    [ "$(command redis-cli "$1" "$2" PING 2>&1)" = PONG ] && break
    sleep 0.1
  done
  command redis-cli "$@"
}
"#;

fn read(page: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(page)).unwrap()
}

/// Runs a page's `sh` blocks in order, in one directory. The binary under test
/// stands in for `cargo everbloom`, and other lines that call cargo are left out.
fn run_page(page: &str) -> Run {
    let text = read(page);
    let dir = Scratch::new();
    std::os::unix::fs::symlink(format!("{ROOT}/data"), dir.path("data")).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let script = blocks.collect::<String>().replace("cargo everbloom", "everbloom");
    let lines: Vec<&str> = script.lines().filter(|line| !line.starts_with("cargo ")).collect();
    dir.shell(&format!("{SERVERS}{}", lines.join("\n"))).ok()
}

#[test]
fn the_readme_runs_the_main_job() {
    let run = run_page("README.md").shows("https://example.com/\n");
    let run = run.says("Read 5,000 keys: 2,846 new").shows("table layout");
    run.says("Read 500 keys: 293 new").says("Read 500 keys: 289 new");
}

#[test]
fn the_ways_to_move_a_filter_work() {
    run_page("docs/files.md").shows("https://example.com/\nkey-42\n2a00000000000000\n");
}

#[test]
fn the_example_of_a_key_form_works() {
    run_page("docs/keys.md").prints(" ASTER\n");
}

#[test]
fn the_two_tasks_with_documents_work() {
    let run = run_page("docs/documents.md").says("Read 3 documents: 2 new");
    let run = run.says("Read 2 documents: 1 new").shows("news.example/owls");
    assert!(!run.stdout().contains("homework"));
}

#[test]
fn the_examples_of_jobs_work() {
    run_page("docs/jobs.md").shows("293 new-2026-03-01.jsonl").shows("289 new-2026-03-02.jsonl");
}

#[test]
fn the_examples_for_a_service_work() {
    run_page("docs/service.md").shows("Filter yesterday");
}

#[test]
fn the_examples_of_the_command_line_work() {
    let run = run_page("docs/cli.md").shows("aster\nbirch\nclover\naster\n");
    run.shows("Filter urls").shows("name;email\nAnn;ann@example.com\nBo;");
}

#[test]
fn the_examples_for_sizing_and_operations_work() {
    run_page("docs/sizing.md").shows("Textbook bits");
    run_page("docs/operations.md").shows("Filter recent");
}

#[test]
fn a_backup_is_restored() {
    run_page("docs/backup.md").shows("https://example.com/\n");
}

#[test]
fn a_store_is_checked_and_repaired() {
    run_page("docs/recovery.md").shows("Store seen.db");
}

#[test]
#[cfg(feature = "server")]
fn the_examples_with_a_server_work() {
    if std::process::Command::new("redis-cli").arg("--version").output().is_err() {
        assert!(std::env::var_os("CI").is_none(), "redis-cli is missing");
        return;
    }
    run_page("docs/server.md").prints("1\n1\n1\n1\n1\n1\n42\n0\n1\n");
    let run = run_page("docs/scaling.md");
    assert_eq!(run.stdout().lines().last(), Some("1"));
}
