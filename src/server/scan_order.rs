//! The order in which `SCAN` gives names.
//!
//! A scan goes through the names in the order of their hashes, and its cursor is the next hash.
//! So a cursor holds on any connection, after a restart, and while filters come and go.

use std::ops::Range;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::Store;

/// Matters only for a cursor from another server, such as a second follower.
const ORDER_LIFE: Duration = Duration::from_secs(5);

/// The names in order, kept so that not every page has to sort them. Each new scan makes it
/// afresh, so it has every name that has been there since any running scan began.
#[derive(Default)]
pub struct ScanOrder(Mutex<Option<Sorted>>);

struct Sorted {
    made: Instant,
    /// All the names, end to end.
    text: String,
    /// Each one's hash, and where it is in the text.
    names: Vec<(u64, Range<usize>)>,
}

impl ScanOrder {
    /// About `count` names from `cursor` on, and the next cursor, which is 0 at the end.
    pub fn page(&self, store: &Store, cursor: u64, count: usize) -> (Vec<String>, u64) {
        let mut kept = self.0.lock();
        let usable = kept.take().filter(|it| cursor != 0 && it.made.elapsed() < ORDER_LIFE);
        let sorted = usable.unwrap_or_else(|| Sorted::new(store));
        let rest = &sorted.names[sorted.names.partition_point(|&(place, _)| place < cursor)..];
        // Names that share a hash go into one page.
        let last = rest.get(count - 1).map_or(u64::MAX, |&(place, _)| place);
        let (page, later) = rest.split_at(rest.partition_point(|&(place, _)| place <= last));
        let page = page.iter().map(|(_, name)| sorted.text[name.clone()].to_owned()).collect();
        let Some(&(next, _)) = later.first() else { return (page, 0) };
        *kept = Some(sorted);
        (page, next)
    }
}

impl Sorted {
    fn new(store: &Store) -> Self {
        let (made, mut text, mut names) = (Instant::now(), String::new(), Vec::new());
        store.engine().directory().for_each_name(|name, _| {
            // 53 bits, since JavaScript clients hold a cursor in a float.
            names.push((xxh3_64(name.as_bytes()) >> 11, text.len()..text.len() + name.len()));
            text.push_str(name);
        });
        names.sort_unstable_by_key(|&(place, _)| place);
        Self { made, text, names }
    }
}
