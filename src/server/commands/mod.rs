//! The table of commands, and what their handlers share.

mod bloom;
mod config;
mod context;
mod describe;
mod dump;
mod expiry;
mod filter_options;
mod general;
mod glob;
mod info;
mod keyspace;
mod scan;

use std::str::FromStr;

use self::Action::{Read, Write};
pub use self::context::Context;
use self::expiry::{MILLIS, SECONDS};
pub use self::general::{modules, selects_database_0};
use super::reply::{Refusal, Reply};
use super::request::Request;
use crate::Error;

/// The Redis release whose conventions the replies follow. Clients pick features by it.
pub const REDIS_VERSION: &str = "7.2.0";
/// The same for RedisBloom: 2.6.0.
const BLOOM_VERSION: u32 = 20_600;

pub struct Command {
    name: &'static str,
    /// The number of words, the name included; negative for "at least".
    arity: i8,
    /// The position of the last filter name, the first being at 1: 0 for none, -1 for the last word.
    last_key: i8,
    pub action: Action,
}

#[derive(Clone, Copy)]
pub enum Action {
    Control(Control),
    Read(Handler),
    Write(Handler),
}

/// The commands that act on the connection itself.
#[derive(Clone, Copy)]
pub enum Control {
    Auth,
    Client,
    Discard,
    Exec,
    Hello,
    Multi,
    Quit,
}

pub type Handler = fn(&mut Context, &Request) -> Outcome;
type Outcome<T = Reply> = Result<T, Failure>;

const fn command(name: &'static str, arity: i8, last_key: i8, action: Action) -> Command {
    Command { name, arity, last_key, action }
}

/// Searched in order, so the most used come first.
const COMMANDS: &[Command] = &[
    command("bf.exists", 3, 1, Read(bloom::exists)),
    command("bf.add", 3, 1, Write(bloom::add)),
    command("bf.mexists", -3, 1, Read(bloom::mexists)),
    command("bf.madd", -3, 1, Write(bloom::madd)),
    command("bf.insert", -4, 1, Write(bloom::insert)),
    command("bf.reserve", -4, 1, Write(bloom::reserve)),
    command("bf.card", 2, 1, Read(bloom::card)),
    command("bf.info", -2, 1, Read(bloom::info)),
    command("bf.del", -3, 1, Write(bloom::del)),
    command("bf.cursor", 3, 1, Read(bloom::cursor)),
    command("bf.scandump", 3, 1, Read(dump::scan_dump)),
    command("bf.loadchunk", 4, 1, Write(dump::load_chunk)),
    command("multi", 1, 0, Action::Control(Control::Multi)),
    command("exec", 1, 0, Action::Control(Control::Exec)),
    command("discard", 1, 0, Action::Control(Control::Discard)),
    command("hello", -1, 0, Action::Control(Control::Hello)),
    command("auth", -2, 0, Action::Control(Control::Auth)),
    command("client", -2, 0, Action::Control(Control::Client)),
    command("quit", -1, 0, Action::Control(Control::Quit)),
    command("ping", -1, 0, Read(general::ping)),
    command("echo", 2, 0, Read(general::echo)),
    command("select", 2, 0, Read(general::select)),
    command("command", -1, 0, Read(describe::command)),
    command("info", -1, 0, Read(info::info)),
    command("config", -2, 0, Read(config::config)),
    command("time", 1, 0, Read(general::time)),
    command("module", -2, 0, Read(general::module)),
    command("slowlog", -2, 0, Read(general::slowlog)),
    command("latency", -2, 0, Read(general::latency)),
    command("cluster", -2, 0, Read(general::cluster)),
    command("memory", -2, 0, Read(keyspace::memory)),
    command("exists", -2, -1, Read(keyspace::exists)),
    command("type", 2, 1, Read(keyspace::kind)),
    command("keys", 2, 0, Read(scan::keys)),
    command("scan", -2, 0, Read(scan::scan)),
    command("dbsize", 1, 0, Read(keyspace::dbsize)),
    command("del", -2, -1, Write(keyspace::del)),
    command("unlink", -2, -1, Write(keyspace::del)),
    command("rename", 3, 2, Write(keyspace::rename)),
    command("renamenx", 3, 2, Write(keyspace::rename_if_free)),
    command("expire", -3, 1, Write(expiry::expire_in::<SECONDS>)),
    command("pexpire", -3, 1, Write(expiry::expire_in::<MILLIS>)),
    command("expireat", -3, 1, Write(expiry::expire_at::<SECONDS>)),
    command("pexpireat", -3, 1, Write(expiry::expire_at::<MILLIS>)),
    command("persist", 2, 1, Write(expiry::persist)),
    command("ttl", 2, 1, Read(expiry::time_left::<SECONDS>)),
    command("pttl", 2, 1, Read(expiry::time_left::<MILLIS>)),
    command("expiretime", 2, 1, Read(expiry::time::<SECONDS>)),
    command("pexpiretime", 2, 1, Read(expiry::time::<MILLIS>)),
    command("dump", 2, 1, Read(dump::dump)),
    command("restore", -4, 1, Write(dump::restore)),
    // What `MIGRATE` sends from a cluster.
    command("restore-asking", -4, 1, Write(dump::restore)),
    command("flushdb", -1, 0, Write(keyspace::flush)),
    command("flushall", -1, 0, Write(keyspace::flush)),
];

impl Command {
    fn named(name: &[u8]) -> Option<&'static Self> {
        COMMANDS.iter().find(|command| name.eq_ignore_ascii_case(command.name.as_bytes()))
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn precedes_auth(&self) -> bool {
        matches!(self.action, Action::Control(Control::Auth | Control::Hello | Control::Quit))
    }
}

/// The command that a request names, if it has a fitting number of arguments.
pub fn find(request: &Request) -> Result<&'static Command, Refusal> {
    let name = request.word(0);
    let command = Command::named(name).ok_or_else(|| Refusal::unknown("command", name))?;
    let (given, wanted) = (request.word_count(), usize::from(command.arity.unsigned_abs()));
    if given < wanted || (given > wanted && command.arity > 0) {
        return Err(Refusal::arity(command.name));
    }
    Ok(command)
}

/// A word in lower case, cut off past the length of any keyword.
pub fn keyword(word: &[u8]) -> Vec<u8> {
    word[..word.len().min(32)].to_ascii_lowercase()
}

fn parse<T: FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

fn integer(word: &[u8]) -> Result<i64, Refusal> {
    parse(word).ok_or_else(|| Refusal::new("value is not an integer or out of range"))
}

/// Why a handler has no reply to give.
pub enum Failure {
    Refused(Refusal),
    Store(Error),
    /// It needs the disk, and must run again where it may wait.
    WouldBlock,
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}
