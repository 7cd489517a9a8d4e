//! One client's connection: read, run, reply, within the limits.
//!
//! It goes on reading while replies wait, since many clients send a whole pipeline before they
//! read any of it, and both sides would otherwise wait for ever.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::figures::CutOff;
use super::listener::{Accepted, Stream};
use super::pipeline::Pipeline;
use super::reply::{Protocol, Refusal, Reply};
use super::request::{Parser, ProtocolError};
use super::session::Session;
use super::state::State;
use super::transfers::Caller;
use super::writes::Writes;

/// What a connection may buffer without drawing on the shared limit.
const FREE_BYTES: usize = 64 << 10;
/// How long a closing connection discards input, so that the client can read why.
const LINGER: Duration = Duration::from_secs(1);

/// Why a connection ends.
enum End {
    /// The client quit or hung up, the connection broke, or the server is stopping.
    Finished,
    /// With the words for the client.
    CutOff(CutOff, String),
}

struct Connection {
    stream: Stream,
    state: Arc<State>,
    writes: Writes,
    session: Session,
    parser: Parser,
    replies: Vec<u8>,
    /// How much of `replies` the client has been sent.
    sent: usize,
    /// TLS may still hold some of what was written.
    unflushed: bool,
    /// This connection's part of the limit on all buffers.
    charged: usize,
    /// Ends with the connection, which is how a load knows that its client has gone.
    life: Arc<()>,
}

/// Serves a client until either side is done, or the sender of `stop` is dropped.
pub async fn serve(
    socket: Accepted,
    id: u64,
    state: Arc<State>,
    writes: Writes,
    mut stop: watch::Receiver<()>,
) {
    let stream = tokio::select! {
        biased;
        shaken = timeout(state.options().stall_timeout, socket.handshake()) => match shaken {
            Ok(Ok(stream)) => stream,
            // A probe that only sees whether the port is open.
            Ok(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => return,
            Ok(Err(error)) => return CutOff::Tls.count(&error.to_string()),
            Err(_) => return CutOff::Stalled.count("the handshake stalled"),
        },
        _ = stop.changed() => return,
    };
    let mut connection = Connection {
        stream,
        session: Session::new(id, state.clone()),
        state,
        writes,
        parser: Parser::default(),
        replies: Vec::new(),
        sent: 0,
        unflushed: false,
        charged: 0,
        life: Arc::default(),
    };
    let Err(end) = connection.converse(pin!(stop.changed())).await;
    connection.close(end).await;
}

/// Tells a client that there is no room for it. A new socket takes one line without waiting.
pub async fn turn_away(socket: Accepted) {
    let (mut stream, mut line) = (socket.without_handshake(), Vec::new());
    cut_off(CutOff::Connections, "max number of clients reached", &mut line);
    let _ = timeout(LINGER, stream.writer.write_all(&line)).await;
}

fn cut_off(reason: CutOff, cause: &str, replies: &mut Vec<u8>) {
    reason.count(cause);
    Reply::Error(Refusal::new(cause)).encode(Protocol::Resp2, replies);
}

impl Connection {
    async fn converse(
        &mut self,
        mut stop: Pin<&mut impl Future>,
    ) -> Result<std::convert::Infallible, End> {
        let stall_timeout = self.state.options().stall_timeout;
        let mut password_due = pin!(sleep(stall_timeout));
        loop {
            let unsent = &self.replies[self.sent..];
            let sending = !unsent.is_empty() || self.unflushed;
            let midway = sending || self.parser.pending_bytes() > 0;
            tokio::select! {
                biased;
                written = send(&mut self.stream.writer, unsent), if sending => {
                    self.mark_sent(written?);
                }
                _ = &mut stop => return Err(End::Finished),
                () = &mut password_due, if !self.session.is_authenticated() => {
                    return Err(End::CutOff(CutOff::Password, "no password was given in time".into()));
                }
                read = self.stream.reader.read_buf(self.parser.buffer()) => {
                    progress(read)?;
                    self.answer().await?;
                }
                () = async { sleep(stall_timeout).await }, if midway => {
                    return Err(End::CutOff(CutOff::Stalled, "the connection stalled".into()));
                }
            }
            self.charge()?;
        }
    }

    /// Runs every whole request that has arrived.
    async fn answer(&mut self) -> Result<(), End> {
        loop {
            let mut pipeline = Pipeline::new(Caller::new(&self.life));
            let more = self.gather(&mut pipeline);
            let room =
                self.session.reply_bytes_max().saturating_sub(self.replies.len() - self.sent);
            let unread =
                || End::CutOff(CutOff::Replies, "unread replies are over the limit".into());
            let replies = pipeline.run(&self.state, &self.writes, room).await.ok_or_else(unread)?;
            if self.replies.is_empty() {
                self.replies = replies;
            } else {
                self.replies.extend_from_slice(&replies);
            }
            if !more? {
                return Ok(());
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Fills `pipeline`, and tells whether more requests may be waiting.
    fn gather(&mut self, pipeline: &mut Pipeline) -> Result<bool, End> {
        while !pipeline.is_full() {
            let next = self.parser.next(self.session.request_bytes_max());
            let Some(request) = next.map_err(|error| self.unreadable(error))? else {
                return Ok(false);
            };
            let step = self.session.admit(request);
            pipeline.push(step, self.session.protocol());
            if self.session.has_quit() {
                return Err(End::Finished);
            }
        }
        Ok(true)
    }

    fn unreadable(&self, error: ProtocolError) -> End {
        let cause = match error {
            // Most likely the password was forgotten, so the client must hear of that.
            _ if !self.session.is_authenticated() => format!("Protocol error before AUTH: {error}"),
            ProtocolError::TooLarge { .. } => format!("Protocol error: {error} (--max-request)"),
            ProtocolError::Malformed(_) => format!("Protocol error: {error}"),
        };
        End::CutOff(CutOff::Protocol, cause)
    }

    fn mark_sent(&mut self, bytes: usize) {
        self.sent += bytes;
        self.unflushed = bytes > 0;
        // Moving the rest only once half is sent keeps the cost linear.
        if self.sent * 2 >= self.replies.len() {
            self.replies = self.replies.split_off(self.sent);
            self.sent = 0;
        }
    }

    /// Brings this connection's part of the shared limit up to date. Only growth can fail.
    fn charge(&mut self) -> Result<(), End> {
        let held = self.parser.pending_bytes() + self.session.queued_bytes() + self.replies.len();
        let due = held.saturating_sub(FREE_BYTES);
        let before = std::mem::replace(&mut self.charged, due);
        let full = || {
            End::CutOff(
                CutOff::Buffers,
                "the server's buffers are full; send smaller requests".into(),
            )
        };
        if self.state.charge(before, due) { Ok(()) } else { Err(full()) }
    }

    async fn close(mut self, end: End) {
        let mut patience = self.state.options().stall_timeout;
        if let End::CutOff(reason, cause) = end {
            cut_off(reason, &cause, &mut self.replies);
            patience = LINGER;
        }
        self.parser = Parser::default();
        let Stream { reader, writer } = &mut self.stream;
        // Closing with input unread resets the connection, which can destroy the last replies.
        let mut discard = pin!(async { tokio::io::copy(reader, &mut tokio::io::sink()).await });
        let mut send = pin!(timeout(patience, async {
            writer.write_all(&self.replies[self.sent..]).await?;
            writer.shutdown().await
        }));
        tokio::select! {
            _ = &mut send => drop(timeout(LINGER, discard).await),
            _ = &mut discard => drop(send.await),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.state.charge(self.charged, 0);
    }
}

/// Writes some of `unsent` and tells how much, or flushes if there is none.
async fn send(writer: &mut (impl AsyncWrite + Unpin), unsent: &[u8]) -> Result<usize, End> {
    if unsent.is_empty() {
        return writer.flush().await.map(|()| 0).map_err(|_| End::Finished);
    }
    progress(writer.write(unsent).await)
}

fn progress(transferred: io::Result<usize>) -> Result<usize, End> {
    transferred.ok().filter(|&bytes| bytes > 0).ok_or(End::Finished)
}
