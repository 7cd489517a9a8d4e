//! `--csv`, on tables as people save them.

use std::io::Write;

use super::compressed::packed;
use crate::support::{Scratch, next_line};

const CLEAN: &str = "id,url,note\n1,a,x\n2,\"b,\"\"c\",\"two\nlines\"\n3,a,y\n4,é,z\n";

/// A store whose filter `f` has the keys of the clean table, and no others.
fn with_clean_keys() -> Scratch {
    let dir = Scratch::new();
    dir.pipe("add s f --fp-rate 1e-9", "a\nb,\"c\né\n").ok();
    dir
}

#[test]
fn rows_come_back_byte_for_byte_under_one_header() {
    let dir = Scratch::new();
    for (n, ending) in ["\n", "\r\n", "\r", "\r\r\n"].iter().enumerate() {
        dir.write("in.csv", CLEAN.trim_end().replace('\n', ending));
        let line = format!("dedupe s f{n} -q --csv url in.csv in.csv");
        let run = dir.run(&line).ok().prints(CLEAN.replace("3,a,y\n", "").replace('\n', ending));
        assert_eq!(run.stderr(), "");
        dir.run(&line).ok().prints(format!("id,url,note{ending}"));
    }
    dir.pipe("check s f0 --csv url", "url,id").status(1).prints("url,id\n");
    dir.pipe("check s f0 --csv url", "\n").status(1).prints("");
}

#[test]
fn a_line_inside_a_cell_is_not_a_record() {
    let (dir, table) = (Scratch::new(), "id,note\n1,\"a\nthanks\"\n2,\"b\nthanks\"\n");
    dir.write("k.CSV", table);
    dir.run("dedupe s f --csv id k.CSV").ok().prints(table);
    dir.run("dedupe s g k.CSV").fails("line 2: a cell in this CSV file is quoted").says("--csv");
    dir.run("add s h -d , -f 2 k.CSV").fails("line 2: a cell in this CSV file is quoted");
    dir.run("dedupe s i --raw k.CSV").ok().prints("id,note\n1,\"a\nthanks\"\n2,\"b\n");
    dir.write("k.CSV", "1,\"a,b\"\n");
    dir.run("dedupe s j k.CSV").ok().prints("1,\"a,b\"\n").says("hint: k.CSV");
}

#[test]
fn every_way_of_saving_gives_the_same_keys() {
    let dir = with_clean_keys();
    let by =
        |delimiter: &str| CLEAN.replace(',', delimiter).replace(&format!("b{delimiter}"), "b,");
    let windows = format!("\u{feff}{}", by("\t").replace('\n', "\r\n"));
    let files: [Vec<u8>; _] = [
        CLEAN.into(),
        by(";").into(),
        by("|").into(),
        format!("sep=;\n{}", by(";")).into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        CLEAN.replace("id,url,note", " ID , Url\u{a0},Note").into(),
        CLEAN.replace("id,url,note", "\"id\",\"url\",\"a\nnote\"").into(),
        format!("\n,,\nLinks, by day\n\"Made on\",2026-01-31\n \n{CLEAN}").into(),
        format!("URL,,\n{CLEAN}").into(),
        format!("URL\n{CLEAN}").into(),
        format!("Sorted by,url\n{CLEAN}").into(),
        CLEAN.replace("3,a", ",,\n\n  \n3,a").into(),
        "note;url\n1,5;a\nx;\"b,\"\"c\"\n2,5;a\n;é\n".into(),
        "url\na\nb,\"c\na\né\n".into(),
        "id,url\n1,a,\n2,\"b,\"\"c\",\n3,a,\n4,é,\n".into(),
        "id,url,note\n1,a\n2,\"b,\"\"c\",x\n3,a\n4,é\n".into(),
        packed("zstd", CLEAN),
    ];
    for file in files {
        let run = dir.pipe("check s f --csv url --json", &file).ok();
        let report = run.json();
        assert!(report["read"] == 4 && report["present"] == 4, "{}", file.escape_ascii());
        assert_eq!(run.stderr(), "", "{}", file.escape_ascii());
    }
    dir.pipe("check s f --csv url -d : -c", by(":")).prints("4\n");
}

#[test]
fn each_file_has_its_own_columns_but_only_one_layout_is_printed() {
    let dir = Scratch::new();
    dir.write("1", "id,url\n1,a\n");
    dir.write("2", "\u{feff}id,url\r\n2,a\r\n3,b\r\n");
    dir.write("3", "\u{feff}\"URL\",\"id\"\nb,4\nc,5\n");
    dir.write("4", "id;url\n6;c\n7;d\n");
    let same = dir.shell("cat 1 2 | everbloom dedupe s same -q --csv url");
    assert_eq!(same.ok().prints("id,url\n1,a\n3,b\r\n").stderr(), "");
    for script in
        ["everbloom dedupe s f 1 3", "everbloom dedupe s f 1 4", "cat 1 4 | everbloom dedupe s f"]
    {
        let run =
            dir.shell(&format!("{script} --csv url")).fails("does not line up with the header");
        assert!("id,url\n1,a\n".starts_with(&run.stdout()));
    }
    assert_eq!(dir.filter("s f")["count"], 1);
    dir.run("add s g --csv url 1 2 3 4").ok().says("Read 7 keys: 4 new");
    dir.shell("cat 1 2 4 | everbloom check s g -c --csv url").ok().prints("5\n");
}

#[test]
fn a_row_that_may_be_a_header_or_data_is_refused() {
    let dir = Scratch::new();
    for (name, table, keys) in
        [("from", "from,to\na,b\nto,from\nc,d\n", "a\nto\nc\n"), ("k", "k\na\nk\nb\n", "a\nk\nb\n")]
    {
        let line = format!("dedupe s {name} --csv {name}");
        dir.pipe(&format!("{line} --dry-run"), table).fails("line 3: the row may be data");
        dir.pipe(&format!("{line} --raw"), table).ok().prints(table);
        dir.pipe(&format!("check s {name}"), format!("{keys}d\n")).prints(keys);
    }
}

#[test]
fn quotes_that_are_not_as_in_csv_give_no_wrong_key() {
    let dir = Scratch::new();
    for (table, cause) in [
        (r#"title,k|"the \"red\", large",a"#, "more cells than the header"),
        (r#"title,k,note|"the \"red\",large",a,"#, "more cells than the header"),
        (r#"k,note|"the \"red\" one",a"#, "the key's quotes"),
        (r#"id, k|1, "a""#, "the key's quotes"),
    ] {
        dir.pipe("add s f --csv k --trim", table.replace('|', "\n") + "\n").fails(cause);
    }
    assert_eq!(dir.filter("s f")["count"], 0);
    let wide = "id,k,note\n1,a,x\n2,b,c,\n";
    dir.pipe("add s g --csv k", wide).fails("line 3: the row has more cells");
    dir.pipe("dedupe s h --csv k --missing keep", wide).ok().prints(wide).says("1 record had no");

    dir.pipe("add s i --csv k", "k,n\n\" a \",1\n5\" disk,2\n\"x\\\"\"y\",3\n").ok();
    dir.pipe("check s i -c", " a \n5\" disk\nx\\\"y\n").prints("3\n");
}

/// Comparing each such row with the whole header would take minutes.
#[test]
fn rows_that_equal_a_name_in_a_wide_header_cost_only_their_own_length() {
    let names: Vec<String> = (0..50_000).map(|n| format!("c{n}")).collect();
    let table = format!("{}\n{}", names.join(","), "c0\n".repeat(20_000));
    Scratch::new().pipe("add s f --csv c0", table).ok().says("Read 20,000 keys: 1 new");
}

#[test]
fn a_cell_may_equal_the_name_of_its_column() {
    let dir = Scratch::new();
    for (n, table) in ["n,word\n1,word\n", ",word\n0,word\n", "word\nWord\n"].iter().enumerate() {
        dir.pipe(&format!("dedupe s f{n} --csv word"), table).ok().prints(table).says("1 new");
    }
}

#[test]
fn a_column_that_is_not_there_lists_those_that_are() {
    let dir = Scratch::new();
    let long = format!("{CLEAN}{}", "5,b,c\n".repeat(500));
    for table in [CLEAN, &long, &format!("Links,,\nMade,today\n{CLEAN}"), "id;url;note\n1,5;a;b\n"]
    {
        let run = dir.pipe("add s f --csv id --csv link --missing skip", table);
        run.fails(r#"no column "link"; the header has "id", "url", "note""#);
    }
    dir.pipe("add s f --csv url", "id:url\n1:a\n").fails(r#""id:url" (-d"#);
    dir.pipe("add s f --csv url", "url,url\na,b\n").fails("more than one column");
    dir.pipe("dedupe s f --csv url", "URL,url\na,b\na,c\n").ok().says("2 new");
}

#[test]
fn broken_rows_are_named_by_their_line() {
    let dir = with_clean_keys();
    for (rest, cause) in [
        ("5\n", "line 7: no \"url\""),
        ("5,\"cut", "line 7: a quote is never closed"),
        ("5,cu", "line 7: the row has 2 of 3 cells, and no ending"),
        ("5,b,\"stray\n6,c,\"quotes\n", "line 7: a stray quote"),
        ("5,b,c,d\n", "line 7: the row has more cells"),
        (&",".repeat(1_000_001), "line 7: the row has more than 1,000,000 cells"),
    ] {
        for ending in ["\n", "\r\n", "\r"] {
            let table = format!("{CLEAN}{rest}").replace('\n', ending);
            dir.pipe("add s f --replace --csv url", table).fails(cause);
        }
    }
}

#[test]
fn a_row_may_be_cut_by_a_read_at_any_byte() {
    let dir = Scratch::new();
    // An odd length, so that reads end at ever other places in a row.
    let rows: String = (0..40_000).map(|n| format!("\u{feff}{n:05},\"a\r\n\"\"b\"\r\n")).collect();
    let table = format!("k,v\r\n{rows}");
    dir.write("in", format!("{table}x\r\n"));
    let run = dir.run("dedupe s f --fp-rate 1e-12 --csv k --csv v in").fails("in, line 80002");
    assert!(run.stdout() == table.replace('\u{feff}', ""));
}

#[test]
fn a_slow_pipe_gets_each_row_as_it_ends() {
    let dir = Scratch::new();
    let mut child = dir.command("dedupe s f --csv k").spawn().unwrap();
    let (mut stdin, mut stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    stdin.write_all(b"k;v\n1;a\n2;\"b").unwrap();
    assert_eq!([next_line(&mut stdout), next_line(&mut stdout)], ["k;v", "1;a"]);
    stdin.write_all(b"\"\n").unwrap();
    assert_eq!(next_line(&mut stdout), "2;\"b\"");
    drop(stdin);
    assert!(child.wait().unwrap().success());
}
