//! An HTTP proxy on loopback that does to each request what a test tells it to.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::support::ANY_PORT;

#[derive(Clone, Copy)]
pub enum Fate {
    Pass,
    /// The server does not see it. The client gets this status and error code.
    Refuse(u16, &'static str),
    /// The server does not see it, and the connection is reset.
    Reset,
    /// The server carries it out, and the connection is then reset.
    LoseAnswer,
    /// The connection is reset halfway through the answer's body.
    CutAnswer,
    /// The server carries it out, and its answer is held for so long.
    Delay(Duration),
}

/// Returns its port. `decide` is given each request's head, in lower case.
pub fn start(server: u16, decide: impl FnMut(&str) -> Fate + Send + 'static) -> u16 {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    let (port, decide) = (listener.local_addr().unwrap().port(), Arc::new(Mutex::new(decide)));
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let decide = decide.clone();
            thread::spawn(move || relay(client, server, |head| decide.lock().unwrap()(head)));
        }
    });
    port
}

/// Takes one request, and closes the connection.
fn relay(mut client: TcpStream, server: u16, decide: impl FnOnce(&str) -> Fate) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(&client), String::new());
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Ok(());
        }
    }
    let lower = head.to_lowercase();
    let length = lower.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;

    let forward = || {
        let mut server = TcpStream::connect(("127.0.0.1", server))?;
        write!(server, "{}\r\nConnection: close\r\n\r\n", head.trim_end())?;
        server.write_all(&body)?;
        let mut answer = Vec::new();
        server.read_to_end(&mut answer).map(|_| answer)
    };
    match decide(&lower) {
        Fate::Pass => return client.write_all(&forward()?),
        Fate::Refuse(status, code) => {
            let body = format!("<Error><Code>{code}</Code><Message>{code}</Message></Error>");
            let head = format!("Connection: close\r\nContent-Length: {}", body.len());
            return write!(client, "HTTP/1.1 {status} No\r\n{head}\r\n\r\n{body}");
        }
        Fate::Delay(time) => {
            let answer = forward()?;
            thread::sleep(time);
            return client.write_all(&answer);
        }
        Fate::Reset => {}
        Fate::LoseAnswer => drop(forward()?),
        Fate::CutAnswer => {
            let answer = forward()?;
            let body = answer.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4;
            client.write_all(&answer[..body.midpoint(answer.len())])?;
        }
    }
    socket2::SockRef::from(&client).set_linger(Some(Duration::ZERO))
}
