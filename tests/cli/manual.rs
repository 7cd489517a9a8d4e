//! The commands in the README and the manual, run as they are written.

use std::fs;

use crate::support::{Run, Scratch};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs a page's `sh` blocks in order, in one directory. The binary under test
/// stands in for `cargo run`, and other lines that call cargo are left out.
fn run_page(page: &str) -> Run {
    let text = fs::read_to_string(format!("{ROOT}/{page}")).unwrap();
    let dir = Scratch::new();
    std::os::unix::fs::symlink(format!("{ROOT}/data"), dir.path("data")).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let script = blocks.collect::<String>().replace("cargo run --release --", "everbloom");
    let lines: Vec<&str> = script.lines().filter(|line| !line.starts_with("cargo ")).collect();
    dir.shell(&lines.join("\n")).ok()
}

#[test]
fn the_readme_runs_the_main_job() {
    let run = run_page("README.md").shows("https://example.com/\n");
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
fn the_examples_in_the_manual_work() {
    run_page("docs/cli.md").shows("Filter urls").shows("name;email\nAnn;ann@example.com\nBo;");
}

#[test]
fn the_examples_for_sizing_and_operations_work() {
    run_page("docs/sizing.md").shows("Textbook bits");
    run_page("docs/operations.md").shows("Filter recent");
}
