//! `COMMAND`: the table of commands, in the form that Redis 7 gives it.

use super::{Action, COMMANDS, Command, Context, Outcome, keyword};
use crate::server::reply::{Refusal, Reply};
use crate::server::request::Request;

/// Each name costs far more memory in the reply than in the request.
const NAMES_MAX: usize = 1000;

pub fn command(_: &mut Context, request: &Request) -> Outcome {
    let subcommand = keyword(request.get(1).unwrap_or(b"info"));
    let items = match (subcommand.as_slice(), request.word_count()) {
        (b"count", 2) => return Ok(Reply::count(COMMANDS.len())),
        (b"list", 2) => COMMANDS.iter().map(|command| Reply::bulk(command.name)).collect(),
        (b"info", ..=2) => COMMANDS.iter().map(describe).collect(),
        (b"info", ..=NAMES_MAX) => {
            let named = request.words_from(2).map(Command::named);
            named.map(|command| command.map_or(Reply::Null, describe)).collect()
        }
        (b"count" | b"list" | b"info", _) => return Err(Refusal::arity("command").into()),
        _ => return Err(Refusal::unknown("subcommand", request.word(1)).into()),
    };
    Ok(Reply::Array(items))
}

/// Name, arity, flags, the first, last and step of the key positions, categories, tips, the key
/// positions again in a newer form, and subcommands.
fn describe(command: &Command) -> Reply {
    let (flag, category, key_flag) = match command.action {
        Action::Control(_) => ("fast", "@connection", ""),
        Action::Read(_) => ("readonly", "@read", "RO"),
        Action::Write(_) => ("write", "@write", "RW"),
    };
    let has_keys = command.last_key != 0;
    let key_specs = if has_keys { vec![key_spec(command.last_key, key_flag)] } else { Vec::new() };
    Reply::Array(vec![
        Reply::bulk(command.name),
        Reply::Integer(command.arity.into()),
        Reply::Set(vec![Reply::Status(flag)]),
        Reply::Integer(has_keys.into()),
        Reply::Integer(command.last_key.into()),
        Reply::Integer(has_keys.into()),
        Reply::Set(vec![Reply::Status(category)]),
        Reply::Set(Vec::new()),
        Reply::Set(key_specs),
        Reply::Set(Vec::new()),
    ])
}

fn key_spec(last_key: i8, flag: &'static str) -> Reply {
    let step = |kind: &str, spec: &[(&'static str, i8)]| {
        let spec = spec.iter().map(|&(label, number)| (label, Reply::Integer(number.into())));
        Reply::labelled([("type", Reply::bulk(kind)), ("spec", Reply::labelled(spec))])
    };
    // Here it counts from the first key.
    let last_key = if last_key > 0 { last_key - 1 } else { last_key };
    Reply::labelled([
        ("flags", Reply::Set(vec![Reply::Status(flag)])),
        ("begin_search", step("index", &[("index", 1)])),
        ("find_keys", step("range", &[("lastkey", last_key), ("keystep", 1), ("limit", 0)])),
    ])
}
