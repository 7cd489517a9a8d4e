//! What S3 can refuse, played by a stand-in on loopback that gives every request one answer.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use super::Site;
use super::proxy::{self, Fate};
use crate::support::{ANY_PORT, free_port};

fn site_with_store(port: u16) -> Site {
    let site = Site::s3(port, "s3://bucket/seen");
    site.run("add db f --key k");
    site
}

/// The requests in these tests have no body.
fn answering(status: &'static str, body: String) -> Site {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    let site = site_with_store(listener.local_addr().unwrap().port());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let head =
                format!("ETag: \"1\"\r\nConnection: close\r\nContent-Length: {}", body.len());
            let _ = write!(stream, "HTTP/1.1 {status}\r\n{head}\r\n\r\n{body}");
        }
    });
    site
}

#[test]
fn a_refusal_says_what_to_check() {
    for (status, code, advice) in [
        ("403 Forbidden", "SignatureDoesNotMatch", "the credentials were refused"),
        ("403 Forbidden", "AccessDenied", "access was denied"),
        ("404 Not Found", "NoSuchBucket", "the bucket does not exist"),
        ("400 Bad Request", "Unheard", "its own words (Unheard)"),
    ] {
        let body = format!("<Error><Code>{code}</Code><Message>its own words</Message></Error>");
        let site = answering(status, body);
        site.assert_refused("backup db URL", advice);
        site.assert_refused("restore URL copy", advice);
        site.assert_refused(&format!("serve copy --listen {ANY_PORT} --follow URL"), advice);
        assert!(!site.dir.path().join("copy").exists());
    }
}

#[test]
fn a_server_that_ignores_conditional_puts_is_refused() {
    let site = answering("200 OK", "<ListBucketResult></ListBucketResult>".into());
    site.assert_refused("backup db URL", "ignores conditional puts");
}

#[test]
fn a_server_that_never_answers_is_given_up_on() {
    let silent = TcpListener::bind(ANY_PORT).unwrap();
    let mut site = site_with_store(silent.local_addr().unwrap().port());
    site.env.push(("AWS_TIMEOUT", "50ms".into()));
    site.assert_refused("backup db URL", "gave no answer");
}

#[test]
fn bad_settings_are_named_before_any_request() {
    let unused = TcpListener::bind(ANY_PORT).unwrap();
    let port = unused.local_addr().unwrap().port();
    let mut site = site_with_store(port);
    site.assert_refused("backup db s3://", "s3://bucket/prefix");
    site.assert_refused("backup db s3://bucket/a/../b", "s3://bucket/prefix");
    site.env.push(("AWS_ENDPOINT_URL", format!("127.0.0.1:{port}")));
    site.assert_refused("backup db URL", "not an http(s) URL");
    site.env.pop();
    site.env.push(("AWS_ACCESS_KEY_ID", "dummy-id\r".into()));
    site.assert_refused("backup db URL", "AWS_ACCESS_KEY_ID holds");
    site.env.pop();
    // With one half given, the client looks for credentials nowhere else.
    site.env.retain(|(name, _)| *name != "AWS_SECRET_ACCESS_KEY");
    site.assert_refused("backup db URL", "Missing SecretAccessKey");
    unused.set_nonblocking(true).unwrap();
    assert!(unused.accept().is_err());
}

#[test]
fn a_redirect_names_the_region() {
    let body = "<Error><Code>PermanentRedirect</Code></Error>";
    answering("301 Moved Permanently", body.into()).assert_refused("backup db URL", "AWS_REGION");
}

#[test]
fn a_lasting_refusal_is_given_up_on_and_named_by_its_status() {
    let mut site = answering("502 Bad Gateway", "<html>\n<h1>Oops</h1>\n</html>".into());
    site.env.push(("AWS_TIMEOUT", "1s".into()));
    site.assert_refused("backup db URL", ": the server answered 502 Bad Gateway\n");
}

#[test]
fn a_server_that_was_never_there_is_not_waited_for() {
    let mut site = site_with_store(free_port());
    site.env.push(("AWS_TIMEOUT", "1h".into()));
    site.assert_refused("backup db URL", "gave no answer");
}

/// A stand-in that denies everything, and the heads of the requests that it got.
fn recording() -> (u16, mpsc::Receiver<String>) {
    let (heard, heads) = mpsc::channel();
    let port = proxy::start(0, move |head| {
        let _ = heard.send(head.to_owned());
        Fate::Refuse(403, "AccessDenied")
    });
    (port, heads)
}

#[test]
fn an_empty_variable_is_unset() {
    let (port, heads) = recording();
    let mut site = site_with_store(port);
    for name in ["AWS_REGION", "AWS_SESSION_TOKEN", "AWS_TIMEOUT", "AWS_CHECKSUM_ALGORITHM"] {
        site.env.push((name, String::new()));
    }
    site.env.push(("AWS_DEFAULT_REGION", "eu-north-1".into()));
    site.assert_refused("backup db URL", "access was denied");
    let head = heads.try_recv().unwrap();
    assert!(head.contains("/eu-north-1/s3/") && !head.contains("security-token"), "{head}");
}

#[test]
fn credentials_that_the_client_would_pass_over_are_refused() {
    let (port, heads) = recording();
    let (mut site, stand_in) = (site_with_store(port), format!("http://127.0.0.1:{port}"));
    site.env.retain(|(name, _)| !name.contains("ACCESS_KEY"));
    // Otherwise the client would go on to ask for the machine's own role.
    site.env.push(("AWS_METADATA_ENDPOINT", stand_in.clone()));
    for (name, value, way_out) in [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*stand_in, "AUTHORIZATION_TOKEN_FILE"),
        ("AWS_ROLE_ARN", "arn:aws:iam::1:role/backup", "AWS_WEB_IDENTITY_TOKEN_FILE"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "token", "AWS_ROLE_ARN"),
        ("AWS_PROFILE", "backup", "export-credentials"),
    ] {
        site.env.push((name, value.into()));
        site.assert_refused("backup db URL", way_out);
        assert!(heads.try_recv().is_err(), "{name}");
        site.env.pop();
    }

    std::fs::write(site.dir.path().join("token"), "secret").unwrap();
    site.env.push(("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{stand_in}/role")));
    site.env.push(("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token".into()));
    site.assert_refused("backup db URL", "access was denied");
    assert!(heads.try_recv().unwrap().starts_with("get /role "));
}

/// Runs itself again, to have an environment of its own.
#[test]
fn settings_in_code_win_over_the_environment() {
    if let Ok(endpoint) = std::env::var("ENDPOINT_IN_CODE") {
        let from = everbloom::Location::from("s3://bucket/seen")
            .s3_setting("AWS_ENDPOINT_URL", endpoint)
            .s3_setting("AWS_DEFAULT_REGION", "code-region")
            .s3_setting("AWS_ACCESS_KEY_ID", "code-id")
            .s3_setting("AWS_SECRET_ACCESS_KEY", "code-secret");
        let error = everbloom::Store::restore(from, "copy", &Default::default()).unwrap_err();
        return assert!(error.to_string().contains("access was denied"), "{error}");
    }
    let ((in_code, heads), (in_environment, strays)) = (recording(), recording());
    let site = Site::s3(in_environment, "");
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    again.arg("settings_in_code_win").current_dir(site.dir.path()).env_clear();
    again.envs(site.env.clone()).env("AWS_ENDPOINT_URL_S3", &site.env[0].1);
    again.env("AWS_SESSION_TOKEN", "stale").env("AWS_REGION", "elsewhere");
    let output = again.env("ENDPOINT_IN_CODE", format!("http://127.0.0.1:{in_code}")).output();
    assert!(output.as_ref().unwrap().status.success(), "{output:?}");
    assert!(strays.try_recv().is_err());
    let head = heads.try_recv().unwrap();
    assert!(head.contains("=code-id/") && head.contains("/code-region/s3/"), "{head}");
    assert!(!head.contains("security-token"), "{head}");
}

#[test]
fn a_follower_stops_without_waiting_out_an_outage() {
    let (heard, requests) = mpsc::channel();
    let port = proxy::start(0, move |_| {
        let _ = heard.send(());
        Fate::Refuse(503, "SlowDown")
    });
    let mut site = site_with_store(port);
    site.env.push(("AWS_TIMEOUT", "1h".into()));
    site.run("backup db local");
    site.run("restore local copy");
    let mut follower = site.serve("copy", "--follow");
    requests.recv().unwrap();
    assert!(follower.stop(rustix::process::Signal::TERM).success());
}
