//! The commands that Redis has without a module, sent to both servers.

use std::process::{Command, Stdio};

use crate::support::{Client, Process, Served, free_port};

/// These must get the same reply, byte for byte.
const SAME: &str = "PING|PING a|PING a b|ECHO a|ECHO|SELECT one|SELECT 0|EXISTS f f g|TYPE g|DBSIZE|\
    KEYS f*|KEYS g*|SCAN 0 MATCH f|SCAN 0 MATCH g* COUNT 5|SCAN 0 TYPE list|SCAN x|SCAN 0 COUNT 0|\
    SCAN 0 COUNT x|SCAN 0 MATCH|DEL g|UNLINK g|CLIENT GETNAME|CLIENT SETNAME n|CLIENT GETNAME|\
    CONFIG|CONFIG GET|CONFIG GET nosuch|CONFIG GET databases data*|CONFIG GET appendonly|\
    CONFIG GET save|CONFIG GET maxmemory-p?licy|CONFIG GET tcp-keepalive|CONFIG GET timeout|\
    CONFIG GET notify-keyspace-events|CONFIG GET cluster-enabled|CONFIG GET slowlog-log-*|\
    SLOWLOG LEN|SLOWLOG GET|SLOWLOG GET 1|LATENCY LATEST|LATENCY HISTOGRAM|MEMORY USAGE g|\
    MEMORY USAGE g SAMPLES 0|MEMORY USAGE g x|CLUSTER INFO|CLUSTER SLOTS|INFO cluster|INFO nosuch|\
    COMMAND INFO nosuch|TIME now|EXEC|DISCARD|MULTI|MULTI|EXISTS f|PING|EXEC|MULTI|ECHO|EXEC|\
    HELLO 4|FLUSHDB x|\
    TTL f|PTTL f|TTL g|PTTL g|EXPIRETIME f|PEXPIRETIME g|PERSIST f|PERSIST g|EXPIRE g 1|EXPIRE f|\
    EXPIRE f x|EXPIRE f 1.5|EXPIRE f 9223372036854775807|PEXPIRE f 9223372036854775807|\
    EXPIREAT f -9223372036854775807|EXPIRE f 1 NX XX|EXPIRE f 1 GT LT|EXPIRE f 1 XX|EXPIRE f 1 GT|\
    EXPIRE f 1000 LT|EXPIRE f 1 NX|EXPIRE f 500 GT|EXPIRE f 2000 XX GT|PEXPIRE f 9000000 LT|\
    EXPIREAT f 4000000000|EXPIRETIME f|PEXPIRETIME f|EXPIREAT f 4000000000 GT|\
    EXPIREAT f 4000000000 LT|PEXPIREAT f 4000000000600 XX|EXPIRETIME f|\
    RENAME g h|RENAMENX g f|RENAME g g|RENAME f f|RENAMENX f f|RENAME f g|EXISTS f|PEXPIRETIME g|\
    RENAMENX h g|RENAME h g|TTL g|EXPIRE g 100 NX|PERSIST g|TTL g|RENAMENX g f|RENAME f|\
    EXPIRE i -1|EXISTS i|PEXPIREAT j 5|TTL j|KEYS *";
/// These must get replies of the same types, nested alike.
const ALIKE: &str = "TIME|CLIENT ID|COMMAND COUNT|MEMORY USAGE f|TYPE f|COMMAND INFO del";

/// Leaves out the numbers and the words, and with them the length of a list of words.
fn shape(reply: &str) -> String {
    let mut shape: Vec<_> = reply.chars().filter(|&c| "[]{}~:+\"".contains(c)).collect();
    shape.dedup_by(|a, b| a == b && "+\"".contains(*a));
    shape.into_iter().collect()
}

#[test]
#[ignore = "needs redis-server"]
fn replies_match_a_real_redis() {
    let (dir, port) = (tempfile::tempdir().unwrap(), free_port().to_string());
    let mut redis = Command::new("redis-server");
    redis.args(["--bind", "127.0.0.1", "--port", &port, "--save", "", "--appendonly", "yes"]);
    redis.args(["--databases", "1", "--slowlog-log-slower-than", "-1"]);
    redis.args(["--latency-tracking", "no"]);
    let _running = Process(redis.current_dir(&dir).stdout(Stdio::null()).spawn().unwrap());
    let served = Served::new(&[]);
    let (mut ours, mut theirs) =
        (served.client(), Client::connect_soon(&format!("127.0.0.1:{port}")));

    let mut differences = Vec::new();
    for hello in ["HELLO 2", "HELLO 3"] {
        for client in [&mut ours, &mut theirs] {
            assert!(client.call(hello).contains(r#""role", "master""#));
        }
        for name in ["f", "h", "i", "j"] {
            ours.call(&format!("BF.ADD {name} a"));
            theirs.call(&format!("SADD {name} a"));
        }
        let same = SAME.split('|').map(|command| (command, str::to_owned as fn(&str) -> String));
        for (command, view) in same.chain(ALIKE.split('|').map(|command| (command, shape as _))) {
            // Tips are advice to cluster clients, and this server is no cluster.
            let tips = r#""request_policy:multi_shard", "response_policy:agg_sum""#;
            let (ours, theirs) = (ours.call(command), theirs.call(command).replace(tips, ""));
            if view(&ours) != view(&theirs) {
                differences.push(format!("{hello}, {command}\n  {ours}\n  {theirs}\n"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.concat());
}
