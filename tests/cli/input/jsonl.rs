//! `--jsonl`

use crate::support::Scratch;

#[test]
fn every_spelling_of_a_value_is_one_key() {
    let dir = Scratch::new();
    let spellings = [
        r#"{"meta":{"url":"é/🌸"}}"#,
        r#"{"meta":{"url":"\u00e9\/\ud83c\udf38"}}"#,
        r#"{"m\u0065ta":{"\u0075rl":"\u00E9/🌸"}}"#,
        " {\t\"url\" : 1 , \"meta\" : { \"a\" : [ { \"url\" : 2 } ] , \"url\" : \"é/🌸\" } } \r",
        r#"{"meta":{"url":"first","url":"é/🌸"},"cut":"\ud83c","\ud83c":1e999}"#,
        r#"{"meta.url":"é/🌸","meta":{"url":"other"}}"#,
        "\u{feff}{\"meta\":{\"url\":\"é/🌸\"}}\n \n",
    ];
    let run = dir.pipe("dedupe s f --jsonl meta.url", spellings.join("\n")).ok();
    let run = run.prints(format!("{}\n", spellings[0])).says("Read 7 keys: 1 new");
    assert!(!run.stderr().contains("warning"));
    dir.run("check s f --key é/🌸").ok();
}

#[test]
fn numbers_and_flags_are_keys_as_written() {
    let dir = Scratch::new();
    let values = ["1.50", "-0", "1E3", "123456789012345678901234567890", "true"];
    let records: String = values.iter().map(|v| format!("{{\"a\":[0, {v} ]}}\r\n")).collect();
    dir.pipe("dedupe s f --jsonl a.1", &records).ok().prints(&records);
    dir.pipe("check s f --count", values.join("\n") + "\n1.5\n1000").prints("5\n");
}

#[test]
fn records_that_a_join_left_on_one_line_are_parted() {
    let joined = "{\"k\":1}\n{\"k\":2}\u{feff}{\"k\":1} {\"k\":3}\n";
    let run = Scratch::new().pipe("dedupe s f --jsonl k", joined);
    run.ok().prints("{\"k\":1}\n{\"k\":2}\n{\"k\":3}\n");
}

#[test]
fn a_missing_value_or_a_null_follows_the_missing_option() {
    let dir = Scratch::new();
    for (record, cause) in [
        (r#"{"id":2,"link":"b"}"#, r#"no "a.b" in an object that has "id", "link""#),
        (r#"{"a":{"b":null}}"#, r#""a.b" is null"#),
        (r#"{"a":null}"#, r#"no "a.b""#),
        (r#"[{"a":{"b":1}}]"#, "no \"a.b\" in an array (`jq"),
    ] {
        dir.write("in", format!("\n{record}\n"));
        dir.run("dedupe s f --jsonl a.b in").fails(&format!("in, line 2: {cause}"));
        dir.run("dedupe s f --jsonl a.b in --missing skip").ok().prints("");
        dir.run("dedupe s f --jsonl a.b in --missing keep").ok().prints(format!("{record}\n"));
    }
    assert_eq!(dir.filter("s f")["count"], 0);
}

#[test]
fn bad_json_is_an_error_even_after_the_key() {
    let dir = Scratch::new();
    let nested = |n| format!(r#"{{"k":"[\"[","v":{}{}}}"#, "[".repeat(n), "]".repeat(n));
    dir.pipe("add s f --jsonl k", nested(999)).ok();
    for (record, cause) in [
        (&br#"{"k":"b","v":"cu"#[..], "the JSON is cut short"),
        (b"{\n\"k\": 1\n}", "the JSON is cut short, or goes on in the next line"),
        (
            br#"{"k":"b","v":None}"#,
            "not valid JSON: expected value at byte 14, where it has `None}`",
        ),
        (br#"{"k":"b"},"#, "not valid JSON: trailing characters"),
        (b"{\"k\":\"\xe9\"}", "save the file as UTF-8"),
        (br#"{"k":{"id":1}}"#, r#""k" is an object that has "id""#),
        (nested(1000).as_bytes(), "nested more than 1,000 levels"),
    ] {
        let run = dir.pipe("dedupe s f --jsonl k", [b"{\"k\":1}\n", record].concat());
        run.fails("standard input, line 2: ").says(cause);
    }
    dir.pipe("check s f", "1\nb\n").prints("1\n");
}

#[test]
fn missing_passes_a_broken_line_but_not_a_sound_record_that_is_misread() {
    let (dir, records) = (Scratch::new(), "{\"k\":1}\n{\"k\":2,\"v\":\"cu\n{\"k\":3}\n");
    dir.pipe("add s f --jsonl k", records).fails("line 2: the JSON is cut").says("--missing skip");
    dir.pipe("dedupe s g --jsonl k --missing keep", records).ok().prints(records);
    let run = dir.pipe("dedupe s h --jsonl k --missing skip", records).ok();
    run.prints("{\"k\":1}\n{\"k\":3}\n").says("1 record had no key");
    dir.pipe("check s g", "1\n2\n3\n").prints("1\n3\n");
    dir.pipe("add s f --jsonl k --missing skip", b"{\"k\":\"\xe9\"}").fails("not UTF-8");
    dir.pipe("add s f --jsonl k --missing skip", r#"{"k":{}}"#).fails("is an object");
}

#[test]
fn the_numbers_that_python_writes_are_read() {
    let dir = Scratch::new();
    let records = [
        r#"{"id":1,"score":NaN}"#,
        r#"{"a":[Infinity,-Infinity,"\\"],"id":"NaN \"Infinity","b":NaN}"#,
        r#"{"id":-Infinity}"#,
        "",
    ];
    dir.pipe("dedupe s f --jsonl id", records.join("\n")).ok().prints(records.join("\n"));
    dir.pipe("check s f -c", "1\nNaN \"Infinity\n-Infinity\n").prints("3\n");
    dir.pipe("add s f --jsonl id", r#"{"id":NaN}"#).fails(r#""id" is NaN; --missing"#);
}

/// Reading the record once for each level of the path would take minutes.
#[test]
fn a_deep_path_is_followed_in_one_pass() {
    let (dir, depth) = (Scratch::new(), 990);
    let inner = format!(r#"{{"v":[{}0],"k":"x"}}"#, "0,".repeat(1_000_000));
    let record = format!("{}{inner}{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
    dir.pipe(&format!("add s f --jsonl {}k", "a.".repeat(depth)), record).ok();
    dir.run("check s f --key x").ok();
}

#[test]
fn a_record_that_could_not_be_written_is_not_recorded() {
    let (dir, record) = (Scratch::new(), "{\"k\":1}\n");
    dir.to_closed_pipe("dedupe s f --jsonl k", record).fails("not recorded");
    dir.pipe("dedupe s f --jsonl k", record).ok().prints(record);
}
