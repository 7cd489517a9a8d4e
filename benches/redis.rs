//! `everbloom serve` beside `redis-server` with `appendfsync always`: `cargo bench --bench redis`.
//!
//! Both get the same 36-byte keys over loopback, in alternating rounds. Redis keeps them in a set,
//! since Debian's build has no Bloom filters. Requests are encoded before the clock starts, and
//! replies are checked after it stops. An argument selects the rows whose name contains it.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

const LOADED_KEYS: u64 = 1_000_000;
const ROUNDS: usize = 41;

#[derive(Clone, Copy)]
struct Work {
    name: &'static str,
    adds: bool,
    clients: usize,
    batch: usize,
    /// Keys a round.
    keys: u64,
    target: f64,
}

const fn work(name: &'static str, adds: bool, clients: usize, batch: usize, keys: u64) -> Work {
    Work { name, adds, clients, batch, keys, target: if batch == 1 { 1.0 } else { 3.0 } }
}

const WORK: [Work; 6] = [
    work("look up, 1 client", false, 1, 1, 2000),
    work("look up, 50 clients", false, 50, 1, 10_000),
    work("look up, batches of 1,000", false, 1, 1000, 100_000),
    work("add, 1 client", true, 1, 1, 300),
    Work { target: 1.2, ..work("add, 50 clients", true, 50, 1, 5000) },
    work("add, batches of 1,000", true, 1, 1000, 50_000),
];

struct Server {
    process: Child,
    port: u16,
    is_redis: bool,
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Server {
    /// The time that its threads have run, from Linux's `/proc`.
    fn cpu_nanos(&self) -> u64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.process.id()));
        let nanos = |thread: std::fs::DirEntry| {
            let figures = std::fs::read_to_string(thread.path().join("schedstat")).ok()?;
            figures.split(' ').next()?.parse::<u64>().ok()
        };
        threads.expect("a live server").flatten().filter_map(nanos).sum()
    }

    fn start(is_redis: bool, dir: &std::path::Path) -> Self {
        let free = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
        let port = free.expect("a free port").port();
        let (program, options) = if is_redis {
            let log = "--appendonly yes --appendfsync always --auto-aof-rewrite-percentage 0";
            ("redis-server", format!("--bind 127.0.0.1 --port {port} {log} --save  --dir ."))
        } else {
            (env!("CARGO_BIN_EXE_everbloom"), format!("serve store -q --listen 127.0.0.1:{port}"))
        };
        let mut command = Command::new(program);
        let process =
            command.args(options.split(' ')).current_dir(dir).stdout(Stdio::null()).spawn();
        Self { process: process.expect("redis-server is installed"), port, is_redis }
    }

    async fn connect(&self) -> TcpStream {
        for _ in 0..500 {
            if let Ok(stream) = TcpStream::connect(("127.0.0.1", self.port)).await {
                stream.set_nodelay(true).expect("a socket option");
                return stream;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        panic!("a server did not start");
    }

    /// The command for `work`, and the reply to it if every answer is yes.
    fn dialect(&self, work: Work) -> (&'static str, String) {
        let (one, each) = (":1\r\n", format!("*{}\r\n{}", work.batch, ":1\r\n".repeat(work.batch)));
        match (self.is_redis, work.adds, work.batch) {
            (true, true, batch) => ("SADD", format!(":{batch}\r\n")),
            (true, false, 1) => ("SISMEMBER", one.into()),
            (true, false, _) => ("SMISMEMBER", each),
            (false, true, 1) => ("BF.ADD", one.into()),
            (false, true, _) => ("BF.MADD", each),
            (false, false, 1) => ("BF.EXISTS", one.into()),
            (false, false, _) => ("BF.MEXISTS", each),
        }
    }

    /// Keys a second.
    async fn measure(&self, work: Work, keys: &[String]) -> f64 {
        let (command, all_yes) = self.dialect(work);
        let mut clients = Vec::new();
        for share in keys.chunks(keys.len() / work.clients) {
            let requests: Vec<_> =
                share.chunks(work.batch).map(|keys| encode(command, keys)).collect();
            clients.push((
                self.connect().await,
                all_yes.repeat(requests.len()).into_bytes(),
                requests,
            ));
        }
        let started = Instant::now();
        let running = clients.into_iter().map(|(mut stream, mut replies, requests)| async move {
            let reply_len = replies.len() / requests.len();
            for (request, reply) in requests.iter().zip(replies.chunks_mut(reply_len)) {
                stream.write_all(request).await.expect("a live server");
                stream.read_exact(reply).await.expect("a reply");
            }
            (stream, replies, requests)
        });
        let finished = running.collect::<JoinSet<_>>().join_all().await;
        let rate = keys.len() as f64 / started.elapsed().as_secs_f64();

        let replies: Vec<u8> = finished.into_iter().flat_map(|(_, replies, _)| replies).collect();
        let replies = String::from_utf8(replies).expect("replies in ASCII");
        assert!(
            replies.replace(":0", ":1") == all_yes.repeat(keys.len() / work.batch),
            "bad replies"
        );
        let no = replies.matches(":0").count() as f64 / keys.len() as f64;
        assert!(
            (no - if work.adds { 0.0 } else { 0.5 }).abs() < 0.02,
            "{no} of the answers are no"
        );
        rate
    }
}

fn encode(command: &str, arguments: &[String]) -> Vec<u8> {
    let mut out = format!("*{}\r\n", arguments.len() + 2);
    for word in [command, "seen"].into_iter().chain(arguments.iter().map(String::as_str)) {
        out += &format!("${}\r\n{word}\r\n", word.len());
    }
    out.into_bytes()
}

fn key(number: u64) -> String {
    format!("{:036x}", fastrand::Rng::with_seed(number).u128(..))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let selected = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    // The system's temporary directory may be in memory, where a sync is free.
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a directory");
    let servers = [false, true].map(|is_redis| Server::start(is_redis, dir.path()));
    let mut stream = servers[0].connect().await;
    stream.write_all(b"BF.RESERVE seen 0.01 4000000\n").await.expect("a live server");
    assert_eq!(stream.read_u8().await.expect("a reply"), b'+');
    let loaded: Vec<_> = (0..LOADED_KEYS).map(key).collect();
    for server in &servers {
        server.measure(work("load", true, 1, 1000, LOADED_KEYS), &loaded).await;
    }

    println!(
        "{:<28}{:>12}{:>12}{:>8}{:>8}   the servers' CPU time, in ns a key",
        "keys a second", "Everbloom", "Redis", "ratio", "target"
    );
    let (mut random, mut unused) = (fastrand::Rng::with_seed(1), LOADED_KEYS);
    for work in WORK.into_iter().filter(|work| work.name.contains(&selected)) {
        let mut rates = [Vec::new(), Vec::new()];
        let cpu_before = servers.each_ref().map(Server::cpu_nanos);
        for round in 0..ROUNDS {
            let present = |n| !work.adds && n % 2 == 0;
            let pick = |n| key(if present(n) { random.u64(..LOADED_KEYS) } else { n });
            let mut keys: Vec<_> = (unused..unused + work.keys).map(pick).collect();
            random.shuffle(&mut keys);
            unused += work.keys;
            for turn in [round % 2, 1 - round % 2] {
                rates[turn].push(servers[turn].measure(work, &keys).await);
            }
        }
        let [ours, theirs] = rates.map(median);
        let (name, ratio, target) = (work.name, ours / theirs, work.target);
        let cpu =
            [0, 1].map(|i| (servers[i].cpu_nanos() - cpu_before[i]) / (ROUNDS as u64 * work.keys));
        println!("{name:<28}{ours:>12.0}{theirs:>12.0}{ratio:>8.2}{target:>8.1}   {cpu:?}");
    }
}
