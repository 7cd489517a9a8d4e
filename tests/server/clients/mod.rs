//! Real Redis clients, on their default settings but for the address.
//!
//! Those in other languages are ignored unless asked for: `.ci/run` installs and runs them.

mod real_redis;

use std::fs;
use std::process::{Command, Stdio};

use redis::Commands;

use crate::support::{ANY_PORT, Identity, Metrics, Process, Served, encode, serve};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/server/clients");
/// Where `.ci/run` installs the client libraries.
const INSTALLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/clients");

fn stdout(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{command:?} failed");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_redis_crate() -> redis::RedisResult<()> {
    let served = Served::new(&[]);
    let mut db = redis::Client::open(format!("redis://{}", served.address))?.get_connection()?;
    redis::cmd("BF.RESERVE").arg("urls").arg(1e-9).arg(100).exec(&mut db)?;
    let keys: Vec<_> = (0..5000).map(|n| format!("https://example.com/{n}")).collect();
    let new: Vec<bool> = redis::cmd("BF.MADD").arg("urls").arg(&keys).query(&mut db)?;
    assert_eq!(new, [true; 5000]);

    let mut pipeline = redis::pipe();
    pipeline.atomic().cmd("BF.ADD").arg("urls").arg(&keys[0]).cmd("BF.CARD").arg("urls");
    pipeline.cmd("BF.MEXISTS").arg("urls").arg(&keys[4999]).arg("other");
    assert_eq!(
        pipeline.query::<(bool, u64, Vec<bool>)>(&mut db)?,
        (false, 5000, vec![true, false])
    );

    assert_eq!(db.scan()?.collect::<Result<Vec<String>, _>>()?, ["urls"]);
    assert_eq!(db.del::<_, u64>("urls")?, 1);
    let missing = redis::cmd("BF.INFO").arg("urls").exec(&mut db).unwrap_err();
    assert_eq!(missing.detail(), Some("not found"));
    Ok(())
}

#[test]
#[ignore = "needs redis-cli"]
fn redis_cli() {
    let served = Served::new(&[]);
    let cli = |words: &str, stdin: Stdio| {
        stdout(
            Command::new("redis-cli")
                .args(["-p", served.port()])
                .args(words.split(' '))
                .stdin(stdin),
        )
    };
    assert_eq!(cli("BF.RESERVE urls 1e-9 100", Stdio::null()), "OK\n");
    let file = tempfile::NamedTempFile::new().unwrap();
    let adds = (0..20_000).flat_map(|n| encode(["BF.ADD", "urls", &n.to_string()]));
    fs::write(&file, adds.collect::<Vec<_>>()).unwrap();
    assert!(cli("--pipe", file.reopen().unwrap().into()).ends_with("errors: 0, replies: 20000\n"));
    assert_eq!(cli("BF.MEXISTS urls 19999 20000", Stdio::null()), "1\n0\n");
    assert_eq!(cli("-3 --no-raw BF.EXISTS urls 7", Stdio::null()), "(true)\n");
    assert_eq!(cli("BF.CARD urls", Stdio::null()), "20000\n");
    assert_eq!(cli("--scan", Stdio::null()), "urls\n");
}

#[test]
#[ignore = "needs redis-py"]
fn redis_py() {
    for protocol in ["2", "3"] {
        let (dir, identity) = (tempfile::tempdir().unwrap(), Identity::new());
        let passwords = [("EVERBLOOM_PASSWORD", "writer"), ("EVERBLOOM_READ_PASSWORD", "reader")];
        let served =
            Served::start(serve(dir.path(), ANY_PORT).args(identity.options()).envs(passwords));
        let mut python = Command::new("python3");
        python.arg(format!("{HERE}/redis_py.py")).env("PYTHONPATH", format!("{INSTALLED}/python"));
        stdout(python.args([served.port(), &identity.certificate_file, protocol]));
        let store = everbloom::Store::open_read_only(dir.path()).unwrap();
        assert_eq!(store.open_filter("urls").unwrap().stats().count, 15_000);
    }
}

#[test]
#[ignore = "needs node-redis"]
fn node_redis() {
    let served = Served::new(&[]);
    let mut node = Command::new("node");
    node.arg(format!("{HERE}/node_redis.cjs")).arg(served.port());
    stdout(node.env("NODE_PATH", format!("{INSTALLED}/node_modules")));
    assert_eq!(served.client().call("BF.CARD urls"), ":15000");
}

#[test]
#[ignore = "needs prometheus-redis-exporter"]
fn redis_exporter() {
    let (served, metrics) = (Served::new(&[]), Metrics::new());
    served.client().call("BF.ADD f a");
    let mut exporter = Command::new("prometheus-redis-exporter");
    exporter.args(["-redis.addr", &served.address, "-web.listen-address", &metrics.address]);
    let mut exporter = Process(exporter.stderr(Stdio::piped()).spawn().unwrap());
    for name in ["up", "db_keys", "connected_clients", "commands_processed_total"] {
        assert!(metrics.value(&format!("redis_{name}")) >= Some(1.0), "{name}");
    }
    assert!(metrics.value("redis_config_maxclients").is_some());
    exporter.0.kill().unwrap();
    let said = std::io::read_to_string(exporter.0.stderr.take().unwrap()).unwrap();
    assert!(!said.contains("level=error"), "{said}");
}
