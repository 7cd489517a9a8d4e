//! The commands about the server itself, which clients and tools send unasked.

use std::sync::atomic::Ordering;

use super::{Action, COMMANDS, Command, Context, Outcome, REDIS_VERSION, keyword, parse};
use crate::server::reply::{Refusal, Reply};
use crate::server::request::Request;

pub fn ping(context: &mut Context, request: &Request) -> Outcome {
    match request.word_count() {
        1 => Ok(Reply::Status("PONG")),
        2 => echo(context, request),
        _ => Err(Refusal::arity("ping").into()),
    }
}

pub fn echo(_: &mut Context, request: &Request) -> Outcome {
    Ok(Reply::bulk(request.word(1)))
}

pub fn select(_: &mut Context, request: &Request) -> Outcome {
    match parse::<i64>(request.word(1)) {
        Some(0) => Ok(Reply::OK),
        Some(_) => Err(Refusal::new("DB index is out of range; a store is database 0").into()),
        None => Err(Refusal::new("value is not an integer or out of range").into()),
    }
}

pub fn command(_: &mut Context, request: &Request) -> Outcome {
    /// Each name costs far more memory in the reply than in the request.
    const NAMES_MAX: usize = 1000;
    let items = match (keyword(request.get(1).unwrap_or(b"info")).as_slice(), request.word_count())
    {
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

/// Name, arity, flags, and the first, last and step of the key positions.
fn describe(command: &Command) -> Reply {
    let flag = match command.action {
        Action::Control(_) => "fast",
        Action::Read(_) => "readonly",
        Action::Write(_) => "write",
    };
    let has_keys = Reply::Integer((command.last_key != 0).into());
    Reply::Array(vec![
        Reply::bulk(command.name),
        Reply::Integer(command.arity.into()),
        Reply::Array(vec![Reply::Status(flag)]),
        has_keys.clone(),
        Reply::Integer(command.last_key.into()),
        has_keys,
    ])
}

pub fn info(context: &mut Context, request: &Request) -> Outcome {
    let asks =
        |name: &str| request.words_from(1).any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let all = request.word_count() == 1 || ["all", "default", "everything"].into_iter().any(asks);
    let sections = sections(context)?.into_iter().filter(|(title, _)| all || asks(title));
    let texts: Vec<_> =
        sections.map(|(title, lines)| format!("# {title}\r\n{}\r\n", lines.join("\r\n"))).collect();
    Ok(Reply::Text(texts.join("\r\n")))
}

fn sections(context: &Context) -> Outcome<[(&'static str, Vec<String>); 6]> {
    let filters = context.filter_names()?.len();
    let (shared, store, health) = (context.shared, context.store, context.store.health());
    // `Store::stats` may wait for a checkpoint, and this may be the commit thread.
    let (disk_bytes, log_bytes) = store.disk_and_log_bytes();
    let server = vec![
        format!("redis_version:{REDIS_VERSION}"),
        format!("everbloom_version:{}", env!("CARGO_PKG_VERSION")),
        "redis_mode:standalone".to_owned(),
        format!("process_id:{}", std::process::id()),
        format!("uptime_in_seconds:{}", shared.started.elapsed().as_secs()),
    ];
    let clients = vec![
        format!("connected_clients:{}", shared.connections.load(Ordering::Relaxed)),
        format!("maxclients:{}", shared.options.connections_max),
    ];
    let persistence = vec![
        "loading:0".to_owned(),
        format!("health:{:?}", health.health).to_lowercase(),
        format!("writable:{}", u8::from(health.writable)),
        format!("disk_bytes:{disk_bytes}"),
        format!("log_bytes:{log_bytes}"),
    ];
    Ok([
        ("Server", server),
        ("Clients", clients),
        ("Memory", vec![format!("used_memory:{}", store.context().budget.used())]),
        ("Persistence", persistence),
        ("Replication", crate::server::remote::info(shared.remote.as_ref())),
        ("Keyspace", vec![format!("db0:keys={filters},expires=0,avg_ttl=0")]),
    ])
}
