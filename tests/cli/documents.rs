//! `--similar`, `--ngrams` and `--overlap`, through the verbs.

use std::ops::Range;

use crate::support::Scratch;

fn record(topic: &str, words: Range<usize>) -> String {
    let text: String = words.map(|number| format!("{topic}{number} ")).collect();
    format!("{{\"text\":\"{text}\"}}\n")
}

#[test]
fn dedupe_drops_near_duplicates_within_a_day_and_from_day_to_day() {
    let dir = Scratch::new();
    let [a, b, c] = ["a", "b", "c"].map(|topic| record(topic, 0..200));
    dir.write("1", [&a, &record("A", 1..200), &b].map(String::as_str).concat());
    dir.write("2", [&record("b", 0..201), &c, &record("c", 2..200)].map(String::as_str).concat());
    dir.run("dedupe s f --jsonl text --similar 0.8 --dry-run 1").ok().prints(a.clone() + &b);
    let first = dir.run("dedupe s f --jsonl text --similar 80% 1").ok().prints(a + &b);
    first.says("Read 3 documents: 2 new, 1 seen. \"f\" holds 2 documents");
    dir.run("dedupe s f --jsonl text --dry-run 2").ok().prints(&c);
    dir.run("dedupe s f --jsonl text 2").ok().prints(&c);
    dir.run("check s f --jsonl text --count 1 2").ok().prints("6\n");
    dir.run("inspect s").ok().shows("similar 0.8").shows("bits a document");
    dir.run("dedupe s f --jsonl text --similar 0.7 2").fails("has similar 0.8");
}

#[test]
fn the_overlap_may_differ_from_one_call_to_the_next() {
    let dir = Scratch::new();
    let (copied, quoting, clean) = (record("t", 0..40), record("t", 37..90), record("t", 38..90));
    dir.write("train", [&copied, &quoting, &clean].map(String::as_str).concat());
    let tests = record("t", 0..50);
    dir.pipe("add s f --jsonl text --ngrams 13", &tests).ok().says("holds 38 n-grams");
    dir.run("check s f --jsonl text train").ok().prints(&copied);
    dir.run("check s f --jsonl text --overlap 0 --absent train").ok().prints(&clean);
    dir.run("dedupe s f --jsonl text --overlap 0 --dry-run train").ok().prints("");
    dir.pipe("add s f --jsonl text --overlap 0", &quoting).ok().says("0 new, 1 seen");
    dir.pipe("dedupe s f --jsonl text --overlap 0", record("t", 70..150)).ok().prints("");
    dir.pipe("dedupe s f --jsonl text --overlap 0 --job j", record("t", 130..250)).ok().prints("");
    assert_eq!(dir.filter("s")["overlap"], 0.8);

    dir.pipe("add s f --jsonl text --replace", &tests).ok().says("holds 38 n-grams");
    dir.pipe("add s f --jsonl text --replace", record("t", 0..13))
        .fails("38 n-grams with 1 n-gram");
}

#[test]
fn a_document_is_taken_as_people_write_it() {
    let dir = Scratch::new();
    let rows = "title,body\nFox, ran off \nfox ran,\u{feff}off!\n,?\n";
    let dedupe = dir.pipe("dedupe s f --csv title --csv body --similar 0.8", rows);
    dedupe.ok().prints("title,body\nFox, ran off \n,?\n");
    let empty = record("", 0..0);
    dir.pipe("dedupe s f --jsonl text", empty.repeat(2)).ok().prints(&empty);
    dir.pipe("dedupe s f --jsonl text --missing keep", &empty).ok().prints(&empty);
    dir.pipe("check s f", "FOX RAN OFF\nfox ran\n").ok().prints("FOX RAN OFF\n");
}

#[test]
fn a_fixed_filter_prints_the_documents_that_fit_whole() {
    let dir = Scratch::new();
    dir.run("plan --similar 0.8 --capacity 2").ok().shows("2 documents").shows("Documents");
    dir.run("create s f --similar 0.8 --fixed --capacity 2").ok().says("for 2 documents");
    for verb in ["dedupe --dry-run", "dedupe"] {
        let run = dir.pipe(&format!("{verb} s f"), "one\nOne!\ntwo\nthree\n");
        run.fails("fixed at 2 documents").prints("one\ntwo\n");
    }
    assert_eq!(dir.filter("s")["layers"][0]["count"], 32);
}

#[test]
fn what_cannot_work_leaves_no_store() {
    let dir = Scratch::new();
    for (options, cause) in [
        ("--similar 0.8 --ngrams 5", "cannot be used with"),
        ("--similar 8", "from 0.2 to 1"),
        ("--similar high", "such as 0.8"),
        ("--overlap 0", "needs a filter with ngrams"),
        ("--ngrams 5 --hex", "cannot go with hex"),
    ] {
        dir.pipe(&format!("dedupe s f {options}"), "aa\n").fails(cause).prints("");
    }
    assert!(!dir.path("s").exists());
    dir.pipe("add s f --similar 0.8 --keep-digests", "aa\n").ok();
    dir.pipe("remove s f", "aa\n").fails("would lose others");
    dir.pipe("check s f --overlap 0", "aa\n").fails("needs a filter with ngrams");
}
