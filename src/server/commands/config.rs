//! `CONFIG GET`: the settings that mean something here, under Redis's names.

use super::{Context, Outcome, glob, keyword};
use crate::Durability;
use crate::server::listener::KEEPALIVE_AFTER;
use crate::server::reply::{Refusal, Reply};
use crate::server::request::Request;

pub fn config(context: &mut Context, request: &Request) -> Outcome {
    let refusal = match (keyword(request.word(1)).as_slice(), request.word_count()) {
        (b"get", 2) => Refusal::arity("config|get"),
        (b"get", _) => return get(context, request),
        (b"set", _) => Refusal::new("CONFIG SET is not supported; settings are options of `serve`"),
        _ => Refusal::unknown("subcommand", request.word(1)),
    };
    Err(refusal.into())
}

fn get(context: &Context, request: &Request) -> Outcome {
    let (options, opened_with) = (context.state().options(), context.store()?.opened_with());
    let new_filter = options.new_filter(Default::default()).resolve(0)?;
    let sync = if opened_with.durability == Durability::Sync { "always" } else { "everysec" };
    let expansion = if new_filter.fixed { 0 } else { new_filter.growth };
    let settings = [
        ("appendfsync", sync.to_owned()),
        ("appendonly", "yes".to_owned()),
        ("bf-error-rate", new_filter.fp_rate.to_string()),
        ("bf-expansion-factor", expansion.to_string()),
        ("bf-initial-size", new_filter.capacity.to_string()),
        ("cluster-enabled", "no".to_owned()),
        ("databases", "1".to_owned()),
        ("maxclients", options.connections_max.to_string()),
        ("maxmemory", opened_with.memory_limit.unwrap_or(0).to_string()),
        ("maxmemory-policy", "noeviction".to_owned()),
        ("notify-keyspace-events", String::new()),
        ("proto-max-bulk-len", options.request_bytes_max.to_string()),
        ("save", String::new()),
        ("slowlog-log-slower-than", "-1".to_owned()),
        ("tcp-keepalive", KEEPALIVE_AFTER.as_secs().to_string()),
        ("timeout", "0".to_owned()),
    ];
    let is_asked = |name: &str| {
        request.words_from(2).any(|pattern| glob::matches(&keyword(pattern), name.as_bytes()))
    };
    let asked = settings.into_iter().filter(|(name, _)| is_asked(name));
    Ok(Reply::labelled(asked.map(|(name, value)| (name, Reply::bulk(value)))))
}
