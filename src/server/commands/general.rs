//! The small commands about the server itself, which clients and exporters send unasked.

use std::time::{SystemTime, UNIX_EPOCH};

use super::{BLOOM_VERSION, Context, Outcome, integer, keyword};
use crate::server::reply::{Refusal, Reply};
use crate::server::request::Request;

/// It fails until the store is open, as in Redis, so that it serves as a readiness probe.
pub fn ping(context: &mut Context, request: &Request) -> Outcome {
    context.store()?;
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
    match integer(request.word(1))? {
        0 => Ok(Reply::OK),
        _ => Err(Refusal::new("DB index is out of range; a store is database 0").into()),
    }
}

pub fn selects_database_0(select: &Request) -> bool {
    select.word_count() == 2 && matches!(integer(select.word(1)), Ok(0))
}

pub fn time(_: &mut Context, _: &Request) -> Outcome {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let parts = [now.as_secs(), now.subsec_micros().into()];
    Ok(Reply::Array(parts.map(|part| Reply::bulk(part.to_string())).into()))
}

pub fn module(_: &mut Context, request: &Request) -> Outcome {
    match keyword(request.word(1)).as_slice() {
        b"list" => Ok(modules()),
        _ => Err(Refusal::unknown("subcommand", request.word(1)).into()),
    }
}

/// Clients look for `bf` before they send a Bloom filter command.
pub fn modules() -> Reply {
    Reply::Array(vec![Reply::labelled([
        ("name", Reply::bulk("bf")),
        ("ver", Reply::count(BLOOM_VERSION)),
        ("path", Reply::bulk("")),
        ("args", Reply::Array(Vec::new())),
    ])])
}

/// Answers as a Redis does whose slow log is turned off.
pub fn slowlog(_: &mut Context, request: &Request) -> Outcome {
    match keyword(request.word(1)).as_slice() {
        b"len" => Ok(Reply::Integer(0)),
        b"get" => Ok(Reply::Array(Vec::new())),
        b"reset" => Ok(Reply::OK),
        _ => Err(Refusal::unknown("subcommand", request.word(1)).into()),
    }
}

/// Answers as a Redis does that tracks no latency.
pub fn latency(_: &mut Context, request: &Request) -> Outcome {
    match keyword(request.word(1)).as_slice() {
        b"latest" => Ok(Reply::Array(Vec::new())),
        b"histogram" => Ok(Reply::Map(Vec::new())),
        _ => Err(Refusal::unknown("subcommand", request.word(1)).into()),
    }
}

/// Clients that find out for themselves match on these words.
pub fn cluster(_: &mut Context, _: &Request) -> Outcome {
    Err(Refusal::new("This instance has cluster support disabled").into())
}
