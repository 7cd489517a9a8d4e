//! Keys and their records on the way to a verb, with no allocation for each.

use std::ops::Range;

const SPARE_BYTES_MAX: usize = 256 << 10;

/// The keys of one read.
#[derive(Default)]
pub struct Chunk {
    /// Apart from the records, so that hashing reads memory in sequence.
    key_bytes: Vec<u8>,
    /// Each record is its own key, and is only held in `key_bytes`, with its ending.
    is_bare: bool,
    record_bytes: Vec<u8>,
    keys: Vec<Range<usize>>,
    /// With their endings. Empty if they are bare, or the verb prints nothing.
    records: Vec<Range<usize>>,
    /// The records that have no key, by their place in `records`. They are always printed.
    keyless: Vec<usize>,
}

impl Chunk {
    /// Empty, with its room kept, but for what a very long record took.
    pub fn emptied(mut self) -> Self {
        for bytes in [&mut self.key_bytes, &mut self.record_bytes] {
            bytes.clear();
            bytes.shrink_to(SPARE_BYTES_MAX);
        }
        self.keys.clear();
        self.records.clear();
        self.keyless.clear();
        self.is_bare = false;
        self
    }

    /// Gives up the room that an earlier, longer read left. Many short reads may wait at once.
    pub fn trimmed(mut self) -> Self {
        fn trim<T>(items: &mut Vec<T>) {
            if items.capacity() > 3 * items.len() {
                items.shrink_to_fit();
            }
        }
        [&mut self.key_bytes, &mut self.record_bytes].into_iter().for_each(trim);
        [&mut self.keys, &mut self.records].into_iter().for_each(trim);
        self
    }

    /// Adds the key that `append` writes.
    pub fn push_key(
        &mut self,
        append: impl FnOnce(&mut Vec<u8>) -> Result<(), String>,
    ) -> Result<(), String> {
        let start = self.key_bytes.len();
        append(&mut self.key_bytes)?;
        self.keys.push(start..self.key_bytes.len());
        Ok(())
    }

    /// Adds the record of the key before.
    pub fn push_record(&mut self, text: &[u8], ending: &[u8]) {
        let start = self.record_bytes.len();
        self.record_bytes.extend_from_slice(text);
        self.record_bytes.extend_from_slice(ending);
        self.records.push(start..self.record_bytes.len());
    }

    /// Adds a record that is its own key, and holds it only once. A chunk has no other kind then.
    pub fn push_bare(&mut self, key: &[u8], ending: u8) {
        debug_assert!(self.record_bytes.is_empty());
        let start = self.key_bytes.len();
        self.key_bytes.extend_from_slice(key);
        self.keys.push(start..self.key_bytes.len());
        self.key_bytes.push(ending);
        self.is_bare = true;
    }

    pub fn push_keyless(&mut self, text: &[u8], ending: &[u8]) {
        self.keyless.push(self.records.len());
        self.push_record(text, ending);
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.keys.iter().map(|key| &self.key_bytes[key.clone()])
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let (bytes, records, ending) = match self.is_bare {
            true => (&self.key_bytes, &self.keys, 1),
            false => (&self.record_bytes, &self.records, 0),
        };
        let mut keyless = self.keyless.iter().peekable();
        records.iter().enumerate().map(move |(place, record)| Record {
            bytes: &bytes[record.start..record.end + ending],
            has_key: keyless.next_if_eq(&&place).is_none(),
        })
    }

    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    pub fn byte_count(&self) -> usize {
        self.key_bytes.len() + self.record_bytes.len()
    }
}

pub struct Record<'a> {
    bytes: &'a [u8],
    has_key: bool,
}

/// Some keys, in the order of the input.
pub struct KeyBatch<'a> {
    keys: &'a [&'a [u8]],
    records: &'a [Record<'a>],
    numbers: Option<&'a [u8]>,
}

impl<'a> KeyBatch<'a> {
    pub(super) fn new(
        keys: &'a [&'a [u8]],
        records: &'a [Record<'a>],
        numbers: Option<&'a [u8]>,
    ) -> Self {
        Self { keys, records, numbers }
    }

    /// A new value for the filter's cursor of numbers, to be stored no later than these keys.
    pub fn numbers(&self) -> Option<&'a [u8]> {
        self.numbers
    }

    pub fn keys(&self) -> &'a [&'a [u8]] {
        self.keys
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.records.is_empty()
    }

    /// Each record as it was written, with whether it has a key.
    pub fn records(&self) -> impl Iterator<Item = (&'a [u8], bool)> {
        self.records.iter().map(|record| (record.bytes, record.has_key))
    }

    /// The records whose keys are `wanted`, and those that have none, as they were written.
    pub fn records_where(
        &self,
        mut wanted: impl Iterator<Item = bool>,
    ) -> impl Iterator<Item = &'a [u8]> {
        let records = self.records.iter();
        records.filter(move |r| !r.has_key || wanted.next() == Some(true)).map(|r| r.bytes)
    }

    /// Splits off all that comes before the key at `index`.
    pub fn take_front(&mut self, index: usize) -> Self {
        let mut keyed = (0..self.records.len()).filter(|&place| self.records[place].has_key);
        let place = if index < self.keys.len() { keyed.nth(index) } else { None };
        let (keys, later_keys) = self.keys.split_at(index);
        let (records, later_records) = self.records.split_at(place.unwrap_or(self.records.len()));
        let front = Self { keys, records, numbers: self.numbers };
        *self = Self { keys: later_keys, records: later_records, numbers: None };
        front
    }
}
