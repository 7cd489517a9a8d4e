//! A consumer that feeds three filters from one stream, and may be killed at any moment.
//!
//!     cargo run --example stream_consumer -- seen.db data/crawl.txt
//!
//! The stream is a file of links that only grows. Each batch goes into all three filters in one
//! commit, together with the offset that follows it. So the next run resumes from that offset, and
//! no filter is ever ahead of it or behind. Run it twice: the second run finds nothing to do.

use std::error::Error;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;

use everbloom::{FilterConfig, Key, Store, StoreBatch};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const BATCH_LINKS: usize = 200;

/// Where the next link starts, in bytes.
pub fn offset(store: &Store) -> Result<u64> {
    let Some(text) = store.cursor("offset")? else { return Ok(0) };
    Ok(str::from_utf8(&text)?.parse()?)
}

/// A link's host, and the first part of its path.
fn host_and_section(link: &str) -> (&str, &str) {
    let mut parts = link.split('/').skip(2);
    (parts.next().unwrap_or(""), parts.next().unwrap_or(""))
}

/// Reads a batch. A last line without its end is still being written, and is left for later.
fn next_links(stream: &mut impl BufRead, offset: &mut u64) -> Result<Vec<String>> {
    let (mut links, mut line) = (Vec::new(), String::new());
    while links.len() < BATCH_LINKS && stream.read_line(&mut line)? > 0 && line.ends_with('\n') {
        *offset += line.len() as u64;
        links.push(line.trim_end().to_owned());
        line.clear();
    }
    Ok(links)
}

/// Consumes the stream to its present end.
pub fn consume(store: &Path, stream: &Path) -> Result<()> {
    let store = Store::open(store)?;
    let filter = |name| store.filter(name, FilterConfig::new(10_000, 1e-12));
    let (urls, hosts, sections) = (filter("urls")?, filter("hosts")?, filter("sections")?);

    let (mut offset, mut stream) = (offset(&store)?, BufReader::new(File::open(stream)?));
    stream.seek(SeekFrom::Start(offset))?;
    loop {
        let links = next_links(&mut stream, &mut offset)?;
        let places = || links.iter().map(|link| host_and_section(link));
        let batch = StoreBatch::new()
            .keys(&urls, &links)
            .keys(&hosts, places().map(|(host, _)| host))
            .keys(&sections, places().map(Key::from))
            .cursor("offset", offset.to_string());
        // Once this returns, the batch is on disk. What must not be missed goes before it, with
        // `contains_many`, and may then be repeated after a crash.
        let answers = store.commit(batch)?;
        let new = |part: usize| answers[part].iter().filter(|&&new| new).count();
        println!("offset {offset}: {} new links, {} hosts, {} sections", new(0), new(1), new(2));
        if links.len() < BATCH_LINKS {
            return Ok(store.close()?);
        }
    }
}

fn main() -> Result<()> {
    match &std::env::args_os().collect::<Vec<_>>()[1..] {
        [store, stream] => consume(store.as_ref(), stream.as_ref()),
        _ => Err("usage: stream_consumer STORE FILE".into()),
    }
}
