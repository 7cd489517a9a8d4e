//! What a connection has said about itself: password, protocol, name, database, and an open
//! transaction.

use std::sync::Arc;

use super::commands::{self, Action, Control, REDIS_VERSION, keyword};
use super::options::UNAUTHENTICATED_BYTES_MAX;
use super::password::Rights;
use super::pipeline::{Call, Step};
use super::remote::Remote;
use super::reply::{Protocol, Refusal, Reply};
use super::request::Request;
use super::state::State;

const NAME_BYTES_MAX: usize = 1024;

pub struct Session {
    id: u64,
    state: Arc<State>,
    protocol: Protocol,
    rights: Rights,
    quit: bool,
    name: Vec<u8>,
    /// The last `SELECT` was not of database 0. A client sends on without waiting for that refusal,
    /// as `MIGRATE` does, and what it means for another database must not change this one.
    is_elsewhere: bool,
    transaction: Option<Transaction>,
}

/// The commands since `MULTI`.
#[derive(Default)]
struct Transaction {
    calls: Vec<Call>,
    bytes: usize,
    /// A command was refused, so `EXEC` runs none.
    spoiled: bool,
    /// Its last `SELECT` is of database 0, which holds for the connection only once it has run.
    selects_database_0: bool,
}

impl Session {
    pub fn new(id: u64, state: Arc<State>) -> Self {
        Self {
            id,
            protocol: Protocol::Resp2,
            rights: state.options().passwords.at_first(),
            quit: false,
            name: Vec::new(),
            is_elsewhere: false,
            transaction: None,
            state,
        }
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub fn is_authenticated(&self) -> bool {
        self.rights != Rights::None
    }

    pub fn has_quit(&self) -> bool {
        self.quit
    }

    pub fn queued_bytes(&self) -> usize {
        self.transaction.as_ref().map_or(0, |transaction| transaction.bytes)
    }

    pub fn request_bytes_max(&self) -> usize {
        if self.is_authenticated() {
            self.state.options().request_bytes_max
        } else {
            UNAUTHENTICATED_BYTES_MAX
        }
    }

    /// A stranger gets room for the refusals of a pipeline, and none of the shared buffers.
    pub fn reply_bytes_max(&self) -> usize {
        if self.is_authenticated() {
            self.state.options().reply_bytes_max
        } else {
            16 * UNAUTHENTICATED_BYTES_MAX
        }
    }

    /// Decides what a request comes to. Commands about the connection take effect here.
    pub fn admit(&mut self, request: Request) -> Step {
        self.try_admit(request).unwrap_or_else(|refusal| {
            if let Some(transaction) = &mut self.transaction {
                *transaction = Transaction { spoiled: true, ..Transaction::default() };
            }
            Step::Reply(Reply::Error(refusal))
        })
    }

    fn try_admit(&mut self, request: Request) -> Result<Step, Refusal> {
        // A web page can make a browser post to a loopback port, with commands in the body.
        if matches!(keyword(request.word(0)).as_slice(), b"post" | b"host:") {
            self.quit = true;
            return Err(Refusal::new("this port speaks the Redis protocol, not HTTP"));
        }
        if request.word(0).eq_ignore_ascii_case(b"select") {
            self.note_select(commands::selects_database_0(&request));
        }
        let command = commands::find(&request)?;
        if !self.is_authenticated() && !command.precedes_auth() {
            return Err(Refusal::coded("NOAUTH", "Authentication required."));
        }
        let call = match command.action {
            Action::Control(control) => return self.control(control, &request),
            Action::Read(run) => Call { run, writes: false, request },
            Action::Write(_) if self.rights != Rights::Write => {
                let name = command.name();
                let cause =
                    format!("this password only reads, and cannot run the '{name}' command");
                return Err(Refusal::coded("NOPERM", cause));
            }
            Action::Write(_) if !self.means_database_0() => {
                return Err(Refusal::new(
                    "a SELECT has failed, so this write may be meant for another database; a \
                     store is database 0, and takes writes again after SELECT 0",
                ));
            }
            Action::Write(run) => Call { run, writes: true, request },
        };
        let Some(transaction) = &mut self.transaction else { return Ok(Step::Call(call)) };
        if !transaction.spoiled {
            transaction.bytes += call.request.memory_bytes();
            transaction.calls.push(call);
        }
        let bytes_max = self.state.options().request_bytes_max;
        if transaction.bytes > bytes_max {
            return Err(Refusal::new(format_args!(
                "transaction is over the limit of {bytes_max} bytes (--max-request)"
            )));
        }
        Ok(Step::Reply(Reply::Status("QUEUED")))
    }

    /// It counts whether or not the command is then refused, for whatever reason.
    fn note_select(&mut self, is_database_0: bool) {
        match &mut self.transaction {
            Some(transaction) => {
                transaction.selects_database_0 = is_database_0;
                self.is_elsewhere |= !is_database_0;
            }
            None => self.is_elsewhere = !is_database_0,
        }
    }

    fn means_database_0(&self) -> bool {
        !self.is_elsewhere || self.transaction.as_ref().is_some_and(|it| it.selects_database_0)
    }

    fn control(&mut self, control: Control, request: &Request) -> Result<Step, Refusal> {
        let reply = match (control, self.transaction.is_some()) {
            (Control::Quit, _) => {
                self.quit = true;
                Reply::OK
            }
            (Control::Multi, false) => {
                self.transaction = Some(Transaction::default());
                Reply::OK
            }
            // As in Redis, this mistake leaves the transaction as it is.
            (Control::Multi, true) => Reply::Error(Refusal::new("MULTI calls can not be nested")),
            (Control::Exec, _) => return self.exec(),
            (Control::Discard, _) => {
                self.transaction.take().ok_or_else(|| Refusal::new("DISCARD without MULTI"))?;
                Reply::OK
            }
            (_, true) => return Err(Refusal::new("Command not allowed inside a transaction")),
            (Control::Auth, false) => self.auth(request)?,
            (Control::Hello, false) => self.hello(request)?,
            (Control::Client, false) => self.client(request)?,
        };
        Ok(Step::Reply(reply))
    }

    fn exec(&mut self) -> Result<Step, Refusal> {
        match self.transaction.take() {
            None => Err(Refusal::new("EXEC without MULTI")),
            Some(Transaction { spoiled: true, .. }) => Err(Refusal::coded(
                "EXECABORT",
                "Transaction discarded because of previous errors.",
            )),
            Some(Transaction { calls, selects_database_0, .. }) => {
                self.is_elsewhere &= !selects_database_0;
                Ok(Step::Transaction(calls))
            }
        }
    }

    fn auth(&mut self, request: &Request) -> Result<Reply, Refusal> {
        match request.word_count() {
            2 if self.state.options().passwords.write.is_none() => {
                return Err(Refusal::new("Client sent AUTH, but no password is set"));
            }
            2 => self.log_in(b"default", request.word(1))?,
            3 => self.log_in(request.word(1), request.word(2))?,
            _ => return Err(Refusal::syntax()),
        }
        Ok(Reply::OK)
    }

    fn log_in(&mut self, user: &[u8], attempt: &[u8]) -> Result<(), Refusal> {
        let rights = self.state.options().passwords.rights(attempt);
        if rights != Rights::None && user == b"default" {
            self.rights = rights;
            return Ok(());
        }
        self.state.figures().count_wrong_password();
        Err(Refusal::coded("WRONGPASS", "invalid username-password pair"))
    }

    fn hello(&mut self, request: &Request) -> Result<Reply, Refusal> {
        let protocol = match request.get(1) {
            None => self.protocol,
            Some(b"2") => Protocol::Resp2,
            Some(b"3") => Protocol::Resp3,
            Some(_) => return Err(Refusal::coded("NOPROTO", "unsupported protocol version")),
        };
        let mut name = None;
        let mut words = request.words_from(2);
        while let Some(option) = words.next() {
            let mut value = || words.next().ok_or_else(Refusal::syntax);
            match keyword(option).as_slice() {
                b"auth" => self.log_in(value()?, value()?)?,
                b"setname" => name = Some(value()?),
                _ => return Err(Refusal::unknown("HELLO option", option)),
            }
        }
        if !self.is_authenticated() {
            return Err(Refusal::coded(
                "NOAUTH",
                "send AUTH first, or HELLO 3 AUTH default PASSWORD",
            ));
        }
        if let Some(name) = name {
            self.rename(name)?;
        }
        self.protocol = protocol;
        let remote = self.state.loaded().and_then(|loaded| loaded.remote.as_ref());
        let role = if remote.is_some_and(Remote::follows) { "replica" } else { "master" };
        Ok(Reply::labelled([
            ("server", Reply::bulk("everbloom")),
            ("version", Reply::bulk(REDIS_VERSION)),
            ("proto", Reply::Integer(protocol as i64)),
            ("id", Reply::count(self.id)),
            ("mode", Reply::bulk("standalone")),
            ("role", Reply::bulk(role)),
            ("modules", commands::modules()),
        ]))
    }

    fn client(&mut self, request: &Request) -> Result<Reply, Refusal> {
        match (keyword(request.word(1)).as_slice(), request.word_count()) {
            (b"id", 2) => Ok(Reply::count(self.id)),
            (b"getname", 2) if self.name.is_empty() => Ok(Reply::Null),
            (b"getname", 2) => Ok(Reply::bulk(self.name.clone())),
            (b"setname", 3) => self.rename(request.word(2)).map(|()| Reply::OK),
            (b"setinfo", 4) => Ok(Reply::OK),
            (b"id" | b"getname" | b"setname" | b"setinfo", _) => Err(Refusal::arity("client")),
            _ => Err(Refusal::unknown("subcommand", request.word(1))),
        }
    }

    fn rename(&mut self, name: &[u8]) -> Result<(), Refusal> {
        if name.len() > NAME_BYTES_MAX || !name.iter().all(u8::is_ascii_graphic) {
            return Err(Refusal::new(format_args!(
                "a client's name is up to {NAME_BYTES_MAX} printable characters, with no spaces"
            )));
        }
        self.name = name.to_vec();
        Ok(())
    }
}
