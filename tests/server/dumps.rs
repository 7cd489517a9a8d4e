//! `DUMP`, `RESTORE`, `BF.SCANDUMP` and `BF.LOADCHUNK`.

use std::fs;
use std::io::BufReader;

use everbloom::{FilterConfig, Store};
use redis::{Connection, FromRedisValue, RedisResult, cmd};
use rustix::process::Signal;

use crate::support::{ANY_PORT, Served, serve, wait_until};

type Chunks = Vec<(i64, Vec<u8>)>;

fn sample(name: &str) -> Vec<u8> {
    fs::read(format!("{}/data/imports/redisbloom/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn sample_chunks(name: &str) -> Chunks {
    let (file, mut parser) = (sample(&format!("{name}.scandump.resp")), redis::Parser::new());
    let (mut reader, mut chunks) = (BufReader::new(&file[..]), Vec::new());
    while let Ok(command) = parser.parse_value(&mut reader) {
        let (_, _, iterator, data) = <(String, String, _, _)>::from_redis_value(command).unwrap();
        chunks.push((iterator, data));
    }
    chunks
}

fn connect(served: &Served) -> Connection {
    redis::Client::open(format!("redis://{}", served.address)).unwrap().get_connection().unwrap()
}

fn load(db: &mut Connection, name: &str, (iterator, data): &(i64, Vec<u8>)) -> RedisResult<()> {
    cmd("BF.LOADCHUNK").arg(name).arg(iterator).arg(data).exec(db)
}

fn restore(db: &mut Connection, ttl: i64, payload: &[u8], options: &[&str]) -> RedisResult<()> {
    cmd("RESTORE").arg("f").arg(ttl).arg(payload).arg(options).exec(db)
}

#[track_caller]
fn assert_refused<T>(outcome: RedisResult<T>, cause: &str) {
    let message = outcome.err().expect(cause).to_string();
    assert!(message.contains(cause), "{message}");
}

#[track_caller]
fn assert_answers_as(db: &mut Connection, name: &str, source: &str) {
    let mut present = |prefix: &str, count| {
        let keys: Vec<_> = (0..count).map(|number| format!("{prefix}-{number}")).collect();
        let found: Vec<bool> = cmd("BF.MEXISTS").arg(name).arg(&keys).query(db).unwrap();
        let found = keys.into_iter().zip(found).filter(|(_, found)| *found);
        found.map(|(key, _)| key + "\n").collect::<String>()
    };
    assert_eq!(present("key", 5000).lines().count(), 5000, "{name}");
    assert!(present("probe", 100_000).as_bytes() == sample(&format!("{source}.fp")), "{name}");
}

/// The files with no name that the server has open.
fn spools(served: &Served) -> usize {
    let open = fs::read_dir(format!("/proc/{}/fd", served.pid().as_raw_nonzero())).unwrap();
    let targets = open.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    targets.filter(|target| target.to_string_lossy().ends_with(".tmp (deleted)")).count()
}

#[test]
fn redisblooms_chunks_and_dumps_answer_as_they_did_through_a_kill() {
    let dir = tempfile::tempdir().unwrap();
    let mut served = Served::start(&mut serve(dir.path(), ANY_PORT));
    let names = ["scaled", "nonscaling", "v203"];
    for name in names {
        for chunk in sample_chunks(name) {
            // A shell script has a connection for each.
            load(&mut connect(&served), name, &chunk).unwrap();
        }
    }
    restore(&mut connect(&served), 3_600_000, &sample("expansion4.dump"), &[]).unwrap();
    load(&mut connect(&served), "half", &sample_chunks("scaled")[0]).unwrap();
    served.stop(Signal::KILL);

    let served = Served::start(&mut serve(dir.path(), ANY_PORT));
    for (name, source) in names.map(|name| (name, name)).into_iter().chain([("f", "expansion4")]) {
        assert_answers_as(&mut connect(&served), name, source);
    }
    let mut client = served.client();
    assert_eq!([client.call("DBSIZE"), client.call("BF.CARD scaled")], [":4", ":4955"]);
    assert!((3000..=3600).contains(&client.call("TTL f")[1..].parse().unwrap()));
    assert!(client.call("BF.DEL f key-1").contains("imported from redisbloom"));
    assert_eq!(client.call("BF.MADD nonscaling key-1 new"), "[:0, :1]");
}

#[test]
fn restore_takes_the_options_that_migrate_sends() {
    let served = Served::new(&["--max-capacity", "10000"]);
    let (mut db, mut client, dump) = (connect(&served), served.client(), sample("scaled.dump"));
    client.call("BF.ADD f old");
    client.call("EXPIRE f 100");
    assert_refused(restore(&mut db, 0, &dump, &[]), "BUSYKEY");
    assert_refused(restore(&mut db, -1, &dump, &["REPLACE"]), "Invalid TTL");
    assert_refused(restore(&mut db, i64::MAX, &dump, &["REPLACE"]), "invalid expire time");
    assert_refused(restore(&mut db, 0, &dump, &["FREQ"]), "syntax");
    assert_refused(restore(&mut db, 0, &dump[..9000], &["REPLACE"]), "cut short");
    assert_refused(restore(&mut db, 0, b"\0\x05hello", &["REPLACE"]), "not the DUMP");
    assert_refused(restore(&mut db, 0, &sample("expansion4.dump"), &["REPLACE"]), "max-capacity");
    assert_eq!(client.call("BF.MEXISTS f old key-1"), "[:1, :0]");

    restore(&mut db, 0, &dump, &["replace", "IDLETIME", "5"]).unwrap();
    assert_eq!([client.call("BF.MEXISTS f old key-1"), client.call("TTL f")], ["[:0, :1]", ":-1"]);
    restore(&mut db, 4_000_000_000_000, &dump, &["REPLACE", "ABSTTL"]).unwrap();
    assert_eq!(client.call("EXPIRETIME f"), ":4000000000");
    restore(&mut db, 1, &dump, &["REPLACE", "ABSTTL"]).unwrap();
    assert_eq!([client.call("EXISTS f"), client.call("BF.ADD f key-1")], [":0", ":1"]);
}

#[test]
fn a_half_loaded_filter_never_answers_absent_and_a_vanished_client_leaves_nothing() {
    let served = Served::new(&["--stall-timeout", "3s"]);
    let (mut db, mut client, chunks) = (connect(&served), served.client(), sample_chunks("scaled"));
    for chunk in &chunks[..chunks.len() - 1] {
        load(&mut db, "f", chunk).unwrap();
        for command in ["BF.EXISTS f key-1", "BF.MEXISTS f key-1", "BF.ADD f a", "DUMP f"] {
            assert!(client.call(command).contains("still being loaded"), "{command}");
        }
        assert_eq!((client.call("EXISTS f").as_str(), spools(&served)), (":0", 1));
    }
    client.call("DEL f");
    assert_eq!((client.call("BF.EXISTS f key-1").as_str(), spools(&served)), (":0", 0));
    load(&mut db, "f", &chunks[0]).unwrap();
    drop(db);
    wait_until("the name is free", || client.call("BF.RESERVE f 0.01 10") == "+OK");
    wait_until("the chunks are gone", || spools(&served) == 0);
    client.call("DEL f");
    assert_refused(load(&mut connect(&served), "f", &chunks[chunks.len() - 1]), "no load");
}

#[test]
fn a_chunk_out_of_place_ends_the_load() {
    let served = Served::new(&[]);
    let (mut db, chunks) = (connect(&served), sample_chunks("scaled"));
    let (cut, long) =
        ((chunks[2].0, chunks[2].1[1..].into()), (chunks[1].0 + 20_000, vec![1; 20_000]));
    let altered = (chunks[1].0, vec![0xff; chunks[1].1.len()]);
    for wrong in [&altered, &chunks[3], &cut, &long, &(0, Vec::new())] {
        load(&mut db, "f", &chunks[0]).unwrap();
        load(&mut db, "f", &chunks[1]).unwrap();
        assert_refused(load(&mut db, "f", wrong), "does not follow");
        assert_refused(load(&mut db, "f", &chunks[2]), "no load");
    }
    let mut huge = chunks[0].clone();
    huge.1[20..28].copy_from_slice(&(1u64 << 60).to_le_bytes());
    assert_refused(load(&mut db, "f", &huge), "contradicts");
    assert_refused(load(&mut db, "", &chunks[0]), "name");
    assert_eq!((served.client().call("DBSIZE").as_str(), spools(&served)), (":0", 0));

    let mut rival = connect(&served);
    load(&mut rival, "f", &chunks[0]).unwrap();
    load(&mut db, "f", &chunks[0]).unwrap();
    assert_refused(load(&mut rival, "f", &chunks[1]), "another client");
    for chunk in chunks[1..].iter().chain([&(0, Vec::new())]) {
        load(&mut db, "f", chunk).unwrap();
    }
    assert_refused(load(&mut db, "f", &chunks[0]), "item exists");
    assert_answers_as(&mut db, "f", "scaled");

    for number in 0..64 {
        load(&mut db, &number.to_string(), &chunks[0]).unwrap();
    }
    assert_refused(load(&mut db, "64", &chunks[0]), "already being loaded");
}

#[test]
fn our_own_dumps_are_exports_of_one_moment_and_round_trip() {
    let (from, to) = (Served::new(&["--max-replies", "100KiB"]), Served::new(&[]));
    let (mut db, mut target, mut client) = (connect(&from), connect(&to), from.client());
    let keys: Vec<_> = (0..5000).map(|number| format!("key-{number}")).collect();
    client.call("BF.INSERT f CAPACITY 100000 ERROR 1e-6 KEEPDIGESTS CURSOR at 7 ITEMS a");
    cmd("BF.MADD").arg("f").arg(&keys).exec(&mut db).unwrap();
    assert!(client.call("DUMP f").contains("use BF.SCANDUMP"));

    let mut chunks = Chunks::new();
    loop {
        let after = chunks.last().map_or(0, |chunk| chunk.0);
        let mut scan = || cmd("BF.SCANDUMP").arg("f").arg(after).query(&mut db).unwrap();
        match scan() {
            (0, _) => break,
            chunk => chunks.push(chunk),
        }
        // A client that lost the reply asks again. From 0, that would be another dump.
        assert!(after == 0 || chunks.last() == Some(&scan()));
        client.call("BF.ADD f later");
    }
    assert!(chunks.len() > 3 && chunks.iter().all(|chunk| chunk.0 < 1 << 53));
    assert!(client.call(&format!("BF.SCANDUMP f {}", chunks[0].0)).contains("start again"));
    assert_eq!(spools(&from), 0);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, chunks.iter().flat_map(|chunk| chunk.1.clone()).collect::<Vec<_>>()).unwrap();
    assert!(Store::verify(&file).unwrap().is_clean());

    load(&mut target, "g", &chunks[0]).unwrap();
    assert_refused(load(&mut target, "g", &chunks[2]), "does not follow");
    for chunk in chunks.iter().flat_map(|chunk| [chunk, chunk]) {
        load(&mut target, "g", chunk).unwrap();
    }
    let dump: Vec<u8> = cmd("DUMP").arg("g").query(&mut target).unwrap();
    restore(&mut target, 0, &dump, &[]).unwrap();
    let found: Vec<bool> = cmd("BF.MEXISTS").arg("f").arg(&keys).query(&mut target).unwrap();
    assert_eq!(found, [true; 5000]);
    let replies = ["BF.DEL f a", "BF.MEXISTS f a later", "BF.CURSOR f at"];
    assert_eq!(replies.map(|it| to.client().call(it)), ["[:1]", "[:0, :0]", "\"7\""]);
}

#[test]
fn a_chunk_that_a_retry_sends_again_changes_nothing() {
    let served = Served::new(&[]);
    let (mut db, chunks) = (connect(&served), sample_chunks("scaled"));
    let last = chunks.last().unwrap();
    for chunk in &chunks {
        load(&mut db, "f", chunk).unwrap();
        // A client retries on a new connection.
        db = connect(&served);
        load(&mut db, "f", chunk).unwrap();
    }
    assert_answers_as(&mut db, "f", "scaled");
    served.client().call("BF.ADD f later");
    for chunk in &chunks[1..] {
        load(&mut db, "f", chunk).unwrap();
    }
    assert_eq!(served.client().call("BF.EXISTS f later"), ":1");
    assert_refused(load(&mut db, "f", &(last.0, vec![0xff; last.1.len()])), "item exists");

    // This filter lacks the chunk's keys, so OK would be a lie.
    served.client().call("DEL f");
    served.client().call("BF.ADD f other");
    assert_refused(load(&mut db, "f", last), "item exists");
}

#[test]
fn a_migrated_filter_reports_the_capacity_of_its_source() {
    let served = Served::new(&[]);
    let (mut db, mut client) = (connect(&served), served.client());
    // Reserved for 500 keys and doubled three times, for 200 and quadrupled three times, and fixed.
    for (source, capacity) in [("scaled", 7500), ("expansion4", 17_000), ("nonscaling", 5000)] {
        restore(&mut db, 0, &sample(&format!("{source}.dump")), &["REPLACE"]).unwrap();
        assert_eq!(client.call("BF.INFO f CAPACITY"), format!("[:{capacity}]"), "{source}");
        client.call("BF.ADD f new");
        assert_eq!(client.call("BF.INFO f CAPACITY"), format!("[:{capacity}]"), "{source}");
    }
}

#[test]
fn a_migrate_to_another_database_overwrites_nothing() {
    let served = Served::new(&[]);
    let (mut db, dump) = (connect(&served), sample("scaled.dump"));
    served.client().call("BF.ADD f old");
    assert_refused(cmd("SELECT").arg(1).exec(&mut db), "out of range");
    assert_refused(restore(&mut db, 0, &dump, &["REPLACE"]), "SELECT 0");
    assert_eq!(served.client().call("BF.MEXISTS f old key-1"), "[:1, :0]");
    cmd("SELECT").arg(0).exec(&mut db).unwrap();
    restore(&mut db, 0, &dump, &["REPLACE"]).unwrap();
    assert_eq!(served.client().call("BF.MEXISTS f old key-1"), "[:0, :1]");
}

#[test]
fn a_restore_that_meets_an_automatic_rebuild_succeeds() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::options().auto_compact(false).open(dir.path()).unwrap();
    let config = FilterConfig::new(10_000, 1e-12).growth(2).keep_digests(true);
    store.filter("f", config).unwrap().insert_many((0..200_000).map(u64::to_le_bytes)).unwrap();
    store.close().unwrap();
    let page_files = || {
        let names = fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().file_name());
        names.filter(|name| name.to_string_lossy().contains(".pages")).collect::<Vec<_>>()
    };

    let (before, served) = (page_files(), Served::start(&mut serve(dir.path(), ANY_PORT)));
    let (mut db, dump) = (connect(&served), sample("scaled.dump"));
    // With no write, only the rebuild makes a page file.
    wait_until("a rebuild", || page_files().iter().any(|name| !before.contains(name)));
    restore(&mut db, 0, &dump, &["REPLACE"]).unwrap();
    assert_answers_as(&mut db, "f", "scaled");
}
