//! The password, the limits, and clients that misbehave.

use std::fs;
use std::time::Duration;

use crate::support::{ANY_PORT, Client, Served, encode, refusal, serve};

const NOAUTH: &str = "-NOAUTH Authentication required.";
const WRONGPASS: &str = "-WRONGPASS invalid username-password pair";

fn with_password(dir: &tempfile::TempDir, options: &[&str]) -> Served {
    Served::start(serve(dir.path(), ANY_PORT).args(options).env("EVERBLOOM_PASSWORD", "sesame"))
}

#[test]
fn nothing_works_before_the_password() {
    let dir = tempfile::tempdir().unwrap();
    let served = with_password(&dir, &[]);
    let mut client = served.client();
    for command in ["PING", "BF.ADD f a", "BF.EXISTS f a", "INFO", "MULTI", "FLUSHDB", "CLIENT ID"]
    {
        assert_eq!(client.call(command), NOAUTH);
    }
    for attempt in ["AUTH sesam", "AUTH sesame\0", "AUTH root sesame", "HELLO 3 AUTH default no"] {
        assert_eq!(client.call(attempt), WRONGPASS);
    }
    assert!(client.call("HELLO 3").starts_with("-NOAUTH"));
    assert_eq!(client.call("AUTH sesame"), "+OK");
    assert_eq!(client.call("BF.ADD f a"), ":1");

    let mut second = served.client();
    assert_eq!(second.call("BF.EXISTS f a"), NOAUTH);
    assert!(second.call("HELLO 3 AUTH default sesame").starts_with('{'));
    assert_eq!(second.call("BF.EXISTS f a"), "#t");
}

#[test]
fn the_second_password_can_only_read() {
    let dir = tempfile::tempdir().unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "peek\n").unwrap();
    let served = with_password(&dir, &["--read-password-file", file.path().to_str().unwrap()]);
    let mut client = served.client();
    assert_eq!(client.call("AUTH sesame"), "+OK");
    assert_eq!(client.call("BF.INSERT f KEEPDIGESTS ITEMS a"), "[:1]");
    assert_eq!(client.call("AUTH peek"), "+OK");
    assert_eq!(client.call("AUTH guess"), WRONGPASS);
    let adds = ["BF.ADD f b", "BF.MADD f b", "BF.INSERT f ITEMS b", "BF.RESERVE g 0.1 1"];
    for write in adds.into_iter().chain([
        "BF.DEL f a",
        "EXPIRE f 0",
        "PERSIST f",
        "RENAME f g",
        "DEL f",
        "UNLINK f",
        "FLUSHDB",
        "FLUSHALL",
    ]) {
        assert!(client.call(write).starts_with("-NOPERM "), "{write}");
        let replies = ["MULTI", write, "EXEC"].map(|command| client.call(command));
        assert!(replies[2].starts_with("-EXECABORT"), "{replies:?}");
    }
    assert_eq!(client.call("BF.MEXISTS f a b"), "[:1, :0]");
    assert!(!client.call("CONFIG GET *").contains("sesame"));

    let mut alone = serve(dir.path(), ANY_PORT);
    alone.env("EVERBLOOM_READ_PASSWORD", "peek");
    assert!(refusal(&mut alone).contains("needs a password for writers"));
    assert!(refusal(alone.env("EVERBLOOM_PASSWORD", "peek")).contains("must differ"));
}

#[test]
fn a_password_file_reads_the_same_from_any_editor() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("password");
    let utf16: Vec<u8> = "\u{feff}sésame\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in
        ["sésame".as_bytes(), "sésame\n".as_bytes(), "\u{feff}sésame\r\n".as_bytes(), &utf16]
    {
        fs::write(&file, saved).unwrap();
        let served = Served::new(&["--password-file", file.to_str().unwrap()]);
        assert_eq!(served.client().call("AUTH sésame"), "+OK");
    }
}

#[test]
fn an_unsafe_or_impossible_setup_is_refused_and_creates_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let (store, file) = (dir.path().join("store"), dir.path().join("password"));
    let with_file = || refusal(serve(&store, ANY_PORT).arg("--password-file").arg(&file));
    assert!(with_file().contains("cannot read the password from"));
    fs::write(&file, "\n").unwrap();
    assert!(with_file().contains("the password must be 1 to 1024 bytes"));
    assert!(refusal(&mut serve(&store, "no-port")).contains("give HOST:PORT"));
    assert!(
        refusal(serve(&store, ANY_PORT).args(["--max-request", "5"])).contains("at least 1 KiB")
    );
    let taken = std::net::TcpListener::bind(ANY_PORT).unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    assert!(refusal(&mut serve(&store, &taken)).contains("cannot listen on"));
    assert!(refusal(serve(&store, ANY_PORT).args(["--metrics", &taken])).contains("metrics"));
    assert!(!store.exists());
}

#[test]
fn an_oversized_request_is_refused_before_its_body_is_sent() {
    let served = Served::new(&[]);
    for header in ["*3\r\n$6\r\nBF.ADD\r\n$1\r\nf\r\n$67108864\r\n", "*1152921504606846\r\n"] {
        let mut client = served.client();
        client.send(header).unwrap();
        assert_eq!(
            client.rest(),
            "-ERR Protocol error: request is over the limit of 67108864 bytes (--max-request)\r\n"
        );
    }
}

#[test]
fn a_client_that_sends_an_oversized_request_whole_still_reads_why() {
    let served = Served::new(&["--max-request", "1MiB"]);
    let mut client = served.client();
    client.send(encode([b"BF.ADD".as_slice(), b"f", &vec![b'k'; 16 << 20]])).unwrap();
    assert!(client.rest().contains("over the limit of 1048576 bytes"));
}

#[test]
fn the_request_limit_is_tighter_before_the_password() {
    let dir = tempfile::tempdir().unwrap();
    let served = with_password(&dir, &[]);
    let large = encode(["BF.ADD", "f", &"k".repeat(5000)]);
    let mut stranger = served.client();
    stranger.send(&large).unwrap();
    assert!(stranger.rest().contains("before AUTH: request is over the limit of 4096 bytes"));
    let mut client = served.client();
    client.send([b"AUTH sesame\n".as_slice(), &large, b"QUIT\n"].concat()).unwrap();
    assert_eq!(client.rest(), "+OK\r\n:1\r\n+OK\r\n");
}

#[test]
fn garbage_costs_only_its_own_connection() {
    let served = Served::new(&[]);
    let (mut good, mut bad) = (served.client(), served.client());
    bad.send("BF.ADD f before\n*2\r\n$x\r\nBF.ADD f after\n").unwrap();
    assert_eq!(bad.rest(), ":1\r\n-ERR Protocol error: invalid bulk length\r\n");
    assert_eq!(good.call("BF.MEXISTS f before after"), "[:1, :0]");
}

#[test]
fn the_body_of_an_http_request_is_not_run() {
    let served = Served::new(&[]);
    let (mut good, mut browser) = (served.client(), served.client());
    good.call("BF.ADD f a");
    browser.send("POST / HTTP/1.1\r\nHost: localhost\r\n\r\nFLUSHDB\r\n").unwrap();
    assert!(browser.rest().contains("not HTTP"));
    assert_eq!(good.call("DBSIZE"), ":1");
}

#[test]
fn stalled_and_nameless_clients_are_dropped_and_idle_ones_kept() {
    let dir = tempfile::tempdir().unwrap();
    let served = with_password(&dir, &["--stall-timeout", "2s"]);
    let (mut idle, mut stalled, silent) = (served.client(), served.client(), served.client());
    assert_eq!(idle.call("AUTH sesame"), "+OK");
    stalled.send("AUTH sesame\n*3\r\n$6\r\nBF.A").unwrap();
    assert_eq!(silent.rest(), "-ERR no password was given in time\r\n");
    assert_eq!(stalled.rest(), "+OK\r\n-ERR the connection stalled\r\n");
    assert_eq!(idle.call("PING"), "+PONG");
}

#[test]
fn a_long_pipeline_may_be_sent_before_any_reply_is_read() {
    let served = Served::new(&[]);
    let mut client = served.client();
    let echo = encode(["ECHO", &"x".repeat(1000)]);
    client.send([echo.repeat(30_000), encode(["QUIT"])].concat()).unwrap();
    assert_eq!(client.rest().len(), 30_000 * "$1000\r\n\r\n".len() + 30_000_000 + "+OK\r\n".len());
}

#[test]
fn a_client_that_never_reads_is_dropped() {
    let served = Served::new(&["--max-replies", "1MiB"]);
    let (mut good, mut deaf) = (served.client(), served.client());
    let echo = encode(["ECHO", &"x".repeat(10_000)]);
    let error = loop {
        if let Err(error) = deaf.send(&echo) {
            break error.kind();
        }
    };
    assert!(matches!(error, std::io::ErrorKind::ConnectionReset | std::io::ErrorKind::BrokenPipe));
    assert_eq!(good.call("PING"), "+PONG");
}

#[test]
fn all_clients_share_one_limit_on_buffers() {
    let served = Served::new(&["--max-buffers", "1MiB"]);
    let queue = |client: &mut Client| {
        client.call("MULTI");
        client.try_call(&format!("BF.ADD f {}", "k".repeat(700_000))).unwrap()
    };
    let (mut first, mut second, mut third) = (served.client(), served.client(), served.client());
    assert_eq!(queue(&mut first), "+QUEUED");
    let said = queue(&mut second) + &second.rest();
    assert!(said.contains("the server's buffers are full"), "{said}");
    assert_eq!(first.call("EXEC"), "[:1]");
    assert_eq!(queue(&mut third), "+QUEUED");
}

#[test]
fn an_oversized_transaction_runs_nothing() {
    let served = Served::new(&["--max-request", "10KiB"]);
    let mut client = served.client();
    let add = format!("BF.ADD f {}", "k".repeat(6000));
    client.call("MULTI");
    assert_eq!(client.call(&add), "+QUEUED");
    assert_eq!(
        client.call(&add),
        "-ERR transaction is over the limit of 10240 bytes (--max-request)"
    );
    assert!(client.call("EXEC").starts_with("-EXECABORT"));
    assert_eq!(client.call("DBSIZE"), ":0");
}

#[test]
fn connections_and_capacity_have_limits() {
    let served = Served::new(&["--max-connections", "1", "--max-capacity", "1000"]);
    let mut only = served.client();
    assert_eq!(
        only.call("BF.RESERVE f 0.01 1001"),
        "-ERR capacity must be in the range [1, 1000] (--max-capacity)"
    );
    assert_eq!(only.call("BF.RESERVE f 0.01 1000"), "+OK");
    assert_eq!(served.client().rest(), "-ERR max number of clients reached\r\n");
    drop(only);
    let admitted = (0..1000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        served.client().try_call("PING").is_ok_and(|reply| reply == "+PONG")
    });
    assert!(admitted);
}
