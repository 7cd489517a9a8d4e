//! Redis's commands on keys, which here are the store's filters.

use super::{Context, Failure, Outcome, glob, keyword, parse};
use crate::Error;
use crate::server::reply::{Refusal, Reply};
use crate::server::request::Request;

/// What `TYPE` answers for a RedisBloom filter.
const TYPE_NAME: &str = "MBbloom--";
/// As long as the longest name, which keeps matching quick.
const PATTERN_BYTES_MAX: usize = 1024;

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
    Ok(Reply::count(context.filter_names()?.len()))
}

pub fn keys(context: &mut Context, request: &Request) -> Outcome {
    Ok(Reply::Array(matching(context, request.word(1))?))
}

/// `COUNT` is only a hint, so the first call returns every name and ends the scan.
pub fn scan(context: &mut Context, request: &Request) -> Outcome {
    parse::<u64>(request.word(1)).ok_or_else(|| Refusal::new("invalid cursor"))?;
    let (mut pattern, mut wants_filters) = (b"*".as_slice(), true);
    let mut words = request.words_from(2);
    while let Some(option) = words.next() {
        let value = words.next().ok_or_else(Refusal::syntax)?;
        match keyword(option).as_slice() {
            b"match" => pattern = value,
            b"type" => wants_filters = value.eq_ignore_ascii_case(TYPE_NAME.as_bytes()),
            b"count" if parse::<u64>(value).is_some_and(|count| count > 0) => {}
            _ => return Err(Refusal::syntax().into()),
        }
    }
    let names = if wants_filters { matching(context, pattern)? } else { Vec::new() };
    Ok(Reply::Array(vec![Reply::bulk("0"), Reply::Array(names)]))
}

fn matching(context: &Context, pattern: &[u8]) -> Outcome<Vec<Reply>> {
    if pattern.len() > PATTERN_BYTES_MAX {
        return Err(
            Refusal::new(format_args!("a pattern is at most {PATTERN_BYTES_MAX} bytes")).into()
        );
    }
    let names = context.filter_names()?.into_iter();
    Ok(names.filter(|name| glob::matches(pattern, name.as_bytes())).map(Reply::bulk).collect())
}

pub fn del(context: &mut Context, request: &Request) -> Outcome {
    let names = request.words_from(1).filter_map(|name| str::from_utf8(name).ok());
    Ok(Reply::Integer(drop_filters(context, names)?))
}

pub fn flush(context: &mut Context, request: &Request) -> Outcome {
    let is_mode = |word| matches!(keyword(word).as_slice(), b"sync" | b"async");
    if request.word_count() > 2 || !request.words_from(1).all(is_mode) {
        return Err(Refusal::syntax().into());
    }
    let names = context.filter_names()?;
    drop_filters(context, names.iter().map(String::as_str))?;
    Ok(Reply::OK)
}

fn drop_filters<'a>(context: &mut Context, names: impl Iterator<Item = &'a str>) -> Outcome<i64> {
    let mut dropped = 0;
    for name in names {
        match context.store.submit_drop(name) {
            Ok(ticket) => {
                context.tickets.push(ticket);
                dropped += 1;
            }
            Err(Error::FilterNotFound(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(dropped)
}

impl Context<'_> {
    /// Work that grows with the number of filters stays off the runtime's threads.
    pub(super) fn filter_names(&self) -> Outcome<Vec<String>> {
        if self.may_block { Ok(self.store.filter_names()) } else { Err(Failure::WouldBlock) }
    }
}
