//! Redis's commands on keys, which here are the store's filters.

use super::{Context, Outcome, integer, keyword};
use crate::Error;
use crate::server::name;
use crate::server::reply::{Refusal, Reply};
use crate::server::request::Request;

/// What `TYPE` answers for a RedisBloom filter.
pub const TYPE_NAME: &str = "MBbloom--";

pub fn exists(context: &mut Context, request: &Request) -> Outcome {
    let mut found = 0;
    for name in request.words_from(1) {
        found += i64::from(context.filter(name)?.is_some());
    }
    Ok(Reply::Integer(found))
}

pub fn kind(context: &mut Context, request: &Request) -> Outcome {
    Ok(Reply::Status(context.filter(request.word(1))?.map_or("none", |_| TYPE_NAME)))
}

pub fn dbsize(context: &mut Context, _: &Request) -> Outcome {
    Ok(Reply::count(context.store_to_walk()?.engine().directory().count_filters().0))
}

pub fn memory(context: &mut Context, request: &Request) -> Outcome {
    match (keyword(request.word(1)).as_slice(), request.word_count()) {
        (b"usage", 2) => return Err(Refusal::arity("memory|usage").into()),
        (b"usage", 3) => {}
        (b"usage", 5) if keyword(request.word(3)) == b"samples" => _ = integer(request.word(4))?,
        (b"usage", _) => return Err(Refusal::syntax().into()),
        _ => return Err(Refusal::unknown("subcommand", request.word(1)).into()),
    }
    let filter = context.filter(request.word(2))?;
    Ok(filter.map_or(Reply::Null, |filter| Reply::count(filter.stats().bytes)))
}

pub fn del(context: &mut Context, request: &Request) -> Outcome {
    let mut dropped = 0;
    for name in request.words_from(1) {
        context.state().transfers().end_load(name);
    }
    for name in request.words_from(1).filter_map(|name| name::stored(name).ok()) {
        dropped += i64::from(drop_filter(context, &name)?);
    }
    Ok(Reply::Integer(dropped))
}

pub fn rename(context: &mut Context, request: &Request) -> Outcome {
    move_filter(context, request, true).map(|_| Reply::OK)
}

pub fn rename_if_free(context: &mut Context, request: &Request) -> Outcome {
    move_filter(context, request, false).map(|moved| Reply::Integer(moved.into()))
}

fn move_filter(context: &mut Context, request: &Request, overwrite: bool) -> Outcome<bool> {
    let (from, to) = (name::stored(request.word(1))?, name::stored(request.word(2))?);
    match context.store()?.engine().rename_filter(&from, &to, overwrite) {
        Ok(ticket) => context.wait_for(ticket),
        Err(Error::FilterExists(_)) => return Ok(false),
        Err(Error::FilterNotFound(_)) => return Err(Refusal::new("no such key").into()),
        Err(error) => return Err(error.into()),
    }
    Ok(true)
}

pub fn flush(context: &mut Context, request: &Request) -> Outcome {
    let is_mode = |word| matches!(keyword(word).as_slice(), b"sync" | b"async");
    if request.word_count() > 2 || !request.words_from(1).all(is_mode) {
        return Err(Refusal::syntax().into());
    }
    for name in context.store_to_walk()?.filter_names() {
        drop_filter(context, &name)?;
    }
    Ok(Reply::OK)
}

/// Tells whether there was such a filter.
fn drop_filter(context: &mut Context, name: &str) -> Outcome<bool> {
    match context.store()?.engine().drop_filter(name) {
        Ok(ticket) => context.wait_for(ticket),
        Err(Error::FilterNotFound(_)) => return Ok(false),
        Err(error) => return Err(error.into()),
    }
    Ok(true)
}
