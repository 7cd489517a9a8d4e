//! Inputs that take long to make, kept from one run to the next.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use everbloom::{Batch, FilterConfig, Store};
use serde_json::json;

const DIRECTORY: &str = env!("CARGO_TARGET_TMPDIR");

/// The path of a file, which `write` makes unless an earlier run did.
fn kept(name: &str, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> String {
    let path = format!("{DIRECTORY}/{name}");
    if !Path::new(&path).exists() {
        let unfinished = format!("{path}.tmp");
        let mut file = BufWriter::new(File::create(&unfinished).unwrap());
        write(&mut file).unwrap();
        file.into_inner().unwrap().sync_all().unwrap();
        fs::rename(unfinished, &path).unwrap();
    }
    path
}

/// URLs of about 80 bytes, in no order. Of every `out_of`, about `repeats` repeat an earlier one.
fn links(count: u64, repeats: u8, out_of: u8) -> impl Iterator<Item = String> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut distinct = 0;
    (0..count).map(move |_| {
        let repeat = distinct > 0 && rng.u8(..out_of) < repeats;
        let number = if repeat { rng.u64(..distinct) } else { distinct };
        distinct += u64::from(!repeat);
        let mut url = fastrand::Rng::with_seed(number);
        let (host, year, id, page) =
            (url.u16(..5000), url.u16(2000..2026), url.u64(..), url.u8(..));
        format!("https://site{host}.example.com/articles/{year}/{id:016x}/index.html?page={page}")
    })
}

/// A file of URLs. A fifth of the lines repeat an earlier one.
pub fn urls(lines: u64) -> String {
    kept(&format!("urls-{lines}.txt"), |file| {
        links(lines, 1, 5).try_for_each(|url| writeln!(file, "{url}"))
    })
}

/// A crawled page. 70% have a URL that no earlier one has.
struct Page {
    id: usize,
    url: String,
    status: u16,
    title: String,
    /// It has a comma and a quotation, so that both kinds of file must escape it.
    text: String,
}

fn pages(count: u64) -> impl Iterator<Item = Page> {
    let mut rng = fastrand::Rng::with_seed(2);
    let word = |_| (0..rng.usize(2..10)).map(|_| rng.lowercase()).collect();
    let vocabulary: Vec<String> = (0..5000).map(word).collect();
    let mut words = move |count| {
        (0..count).map(|_| rng.choice(&vocabulary).unwrap().as_str()).collect::<Vec<_>>().join(" ")
    };
    links(count, 3, 10).enumerate().map(move |(id, url)| Page {
        id,
        url,
        status: if id % 20 == 0 { 404 } else { 200 },
        title: words(5),
        text: format!("{}, \"{}\" {}", words(12), words(3), words(13)),
    })
}

/// Records of about 350 bytes, at zstd's default level.
pub fn pages_in_jsonl_zst(count: u64) -> String {
    kept(&format!("pages-{count}.jsonl.zst"), |file| {
        let mut packed = zstd::Encoder::new(file, 0)?;
        packed.include_checksum(true)?;
        for Page { id, url, status, title, text } in pages(count) {
            let record =
                json!({"id": id, "url": url, "status": status, "title": title, "text": text});
            packed.write_all(format!("{record}\n").as_bytes())?;
        }
        packed.finish().map(drop)
    })
}

pub fn pages_in_csv(count: u64) -> String {
    kept(&format!("pages-{count}.csv"), |file| {
        writeln!(file, "id,status,text,title,url")?;
        for Page { id, url, status, title, text } in pages(count) {
            writeln!(file, "{id},{status},\"{}\",{title},{url}", text.replace('"', "\"\""))?;
        }
        Ok(())
    })
}

pub fn numbered(number: u64) -> [u8; 16] {
    u128::from(number).to_le_bytes()
}

/// A cleanly closed store whose filter `f` was given this many keys. It resumes if interrupted.
pub fn full_store(keys: u64) -> String {
    const BATCH: u64 = 100_000;
    let path = format!("{DIRECTORY}/full-{keys}.db");
    let store = Store::open(&path).unwrap();
    let filter = store.filter("f", FilterConfig::new(keys, 0.01)).unwrap();
    let done = filter.cursor("done").unwrap();
    let done = done.map_or(0, |bytes| u64::from_le_bytes(bytes.try_into().unwrap()));
    for start in (done..keys).step_by(BATCH as usize) {
        let batch: Vec<_> = (start..start + BATCH).map(numbered).collect();
        filter
            .commit(Batch::new().keys(&batch).cursor("done", (start + BATCH).to_le_bytes()))
            .unwrap();
    }
    store.close().unwrap();
    path
}
