//! `INFO`. It may run on the commit thread, so it asks for nothing that waits for a checkpoint.

use super::{BLOOM_VERSION, Context, Outcome, REDIS_VERSION};
use crate::server::remote::Remote;
use crate::server::reply::Reply;
use crate::server::request::Request;

type Section = fn(&Context) -> Outcome<Vec<String>>;

const SECTIONS: [(&str, Section); 9] = [
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", persistence),
    ("Stats", stats),
    ("Replication", replication),
    ("Modules", modules),
    ("Cluster", |_| Ok(vec!["cluster_enabled:0".to_owned()])),
    ("Keyspace", keyspace),
];

pub fn info(context: &mut Context, request: &Request) -> Outcome {
    let asks =
        |name: &str| request.words_from(1).any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let all = request.word_count() == 1 || ["all", "default", "everything"].into_iter().any(asks);
    let mut texts = Vec::new();
    for (title, section) in SECTIONS.into_iter().filter(|(title, _)| all || asks(title)) {
        let mut text = format!("# {title}\r\n");
        for line in section(context)? {
            // An error's text may hold a path, and that a line break.
            text += &(line.replace(char::is_control, " ") + "\r\n");
        }
        texts.push(text);
    }
    Ok(Reply::Text(texts.join("\r\n")))
}

fn server(context: &Context) -> Outcome<Vec<String>> {
    Ok(vec![
        format!("redis_version:{REDIS_VERSION}"),
        format!("everbloom_version:{}", env!("CARGO_PKG_VERSION")),
        "redis_mode:standalone".to_owned(),
        format!("os:{} {}", std::env::consts::OS, std::env::consts::ARCH),
        format!("arch_bits:{}", usize::BITS),
        format!("process_id:{}", std::process::id()),
        format!("uptime_in_seconds:{}", context.state().figures().uptime().as_secs()),
    ])
}

fn clients(context: &Context) -> Outcome<Vec<String>> {
    Ok(vec![
        format!("connected_clients:{}", context.state().figures().connections()),
        format!("maxclients:{}", context.state().options().connections_max),
    ])
}

fn memory(context: &Context) -> Outcome<Vec<String>> {
    let Ok(store) = context.store() else { return Ok(Vec::new()) };
    Ok(vec![
        format!("used_memory:{}", store.context().budget.used()),
        format!("maxmemory:{}", store.opened_with().memory_limit.unwrap_or(0)),
        "maxmemory_policy:noeviction".to_owned(),
    ])
}

fn persistence(context: &Context) -> Outcome<Vec<String>> {
    if context.store().is_err() {
        return Ok(vec!["loading:1".to_owned()]);
    }
    let store = context.store_to_walk()?;
    let (report, (disk_bytes, log_bytes)) = (store.health(), store.engine().disk_and_log_bytes());
    let mut lines = vec![
        "loading:0".to_owned(),
        format!("health:{}", report.health),
        format!("writable:{}", u8::from(report.writable)),
        format!("repairs:{}", report.repairs.len()),
        format!("disk_bytes:{disk_bytes}"),
        format!("log_bytes:{log_bytes}"),
    ];
    lines.extend(report.error.map(|error| format!("error:{error}")));
    Ok(lines)
}

fn stats(context: &Context) -> Outcome<Vec<String>> {
    let figures = context.state().figures();
    Ok(vec![
        format!("total_connections_received:{}", figures.arrivals()),
        format!("total_commands_processed:{}", figures.commands()),
    ])
}

/// Clients know the roles by Redis's names.
fn replication(context: &Context) -> Outcome<Vec<String>> {
    let remote = context.loaded().ok().and_then(|loaded| loaded.remote.as_ref());
    let role = if remote.is_some_and(Remote::follows) { "slave" } else { "master" };
    let mut lines = vec![format!("role:{role}")];
    if let Some(status) = remote.map(Remote::status) {
        lines.push(format!("remote_version:{}", status.version));
        lines.extend(status.age.map(|age| format!("remote_age_seconds:{}", age.as_secs())));
        lines.extend(status.error.map(|error| format!("remote_error:{error}")));
    }
    Ok(lines)
}

fn modules(_: &Context) -> Outcome<Vec<String>> {
    let rest = "api=1,filters=0,usedby=[],using=[],options=[]";
    Ok(vec![format!("module:name=bf,ver={BLOOM_VERSION},{rest}")])
}

fn keyspace(context: &Context) -> Outcome<Vec<String>> {
    if context.store().is_err() {
        return Ok(Vec::new());
    }
    let (filters, expiring) = context.store_to_walk()?.engine().directory().count_filters();
    Ok(vec![format!("db0:keys={filters},expires={expiring},avg_ttl=0")])
}
