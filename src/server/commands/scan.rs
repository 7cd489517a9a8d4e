//! Listing names: `KEYS`, and `SCAN` a page at a time.

use super::keyspace::TYPE_NAME;
use super::{Context, Outcome, glob, integer, keyword, parse};
use crate::server::name;
use crate::server::reply::{Refusal, Reply};
use crate::server::request::Request;

/// As long as the longest name, which keeps matching quick.
const PATTERN_BYTES_MAX: usize = 1024;
const COUNT_DEFAULT: usize = 1000;

pub fn keys(context: &mut Context, request: &Request) -> Outcome {
    matching(context.store_to_walk()?.filter_names(), request.word(1)).map(listed)
}

pub fn scan(context: &mut Context, request: &Request) -> Outcome {
    let cursor = parse(request.word(1)).ok_or_else(|| Refusal::new("invalid cursor"))?;
    let (mut pattern, mut wants_filters, mut count) = (b"*".as_slice(), true, COUNT_DEFAULT);
    let mut words = request.words_from(2);
    while let Some(option) = words.next() {
        let value = words.next().ok_or_else(Refusal::syntax)?;
        match keyword(option).as_slice() {
            b"match" => pattern = value,
            b"type" => wants_filters = value.eq_ignore_ascii_case(TYPE_NAME.as_bytes()),
            b"count" if integer(value)? > 0 => count = parse(value).unwrap_or(usize::MAX),
            _ => return Err(Refusal::syntax().into()),
        }
    }
    let store = context.store_to_walk()?;
    let (names, next) = if wants_filters {
        context.loaded()?.scan_order.page(store, cursor, count)
    } else {
        (vec![], 0)
    };
    let (mut names, directory) = (matching(names, pattern)?, store.engine().directory());
    names.retain(|name| name::stored(name).is_ok_and(|name| directory.contains(&name)));
    names.sort_unstable();
    Ok(Reply::Array(vec![Reply::bulk(next.to_string()), listed(names)]))
}

fn matching(names: Vec<String>, pattern: &[u8]) -> Outcome<Vec<Vec<u8>>> {
    if pattern.len() > PATTERN_BYTES_MAX {
        let problem = format!("a pattern is at most {PATTERN_BYTES_MAX} bytes");
        return Err(Refusal::new(problem).into());
    }
    let names = names.into_iter().map(name::shown).filter(|name| glob::matches(pattern, name));
    Ok(names.collect())
}

fn listed(names: Vec<Vec<u8>>) -> Reply {
    Reply::Array(names.into_iter().map(Reply::Bulk).collect())
}
