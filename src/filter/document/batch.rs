//! The digests of a batch of documents, made on every core, and the answers that come of them.

use std::borrow::Cow;
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};
use std::thread;

use foldhash::{HashSet, HashSetExt};
use serde::{Deserialize, Serialize};

use super::minhash::MinHash;
use super::words::Words;
use crate::filter::kernel::Kernel;
use crate::filter::{Digest, Documents, Hasher, Makeup};

/// A thread takes about so much text at a time, which is several times the cost of starting it.
const PIECE_BYTES: usize = 64 << 10;
/// What a document costs however short it is, as bytes of text.
const DOCUMENT_BYTES: usize = 128;
/// The length of a usual word, with its space.
const WORD_BYTES: usize = 6;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// The digests of documents, end to end. None occurs twice in one document.
#[derive(Debug, PartialEq)]
pub(crate) struct DocumentKeys {
    pub digests: Vec<Digest>,
    pub extents: Extents,
}

/// Which of a batch's digests belong to which document.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extents {
    ends: Vec<usize>,
    overlap: f64,
}

impl DocumentKeys {
    /// Hashes the texts, but stops at the first part that brings the keys to more than `keys_max`.
    pub fn new(
        documents: Documents,
        hasher: Hasher,
        mut texts: impl Iterator<Item: AsRef<[u8]>>,
        keys_max: usize,
    ) -> Self {
        let mut all = Self::next_part(documents, hasher, &mut texts);
        let mut texts = texts.peekable();
        while all.digests.len() <= keys_max && texts.peek().is_some() {
            all = all.followed_by(Self::next_part(documents, hasher, &mut texts));
        }
        all
    }

    /// Hashes the texts of one [part](Documents::part). It has no digest only if no text was left.
    pub fn next_part(
        documents: Documents,
        hasher: Hasher,
        texts: &mut impl Iterator<Item: AsRef<[u8]>>,
    ) -> Self {
        let given: Vec<_> = documents.part(texts).collect();
        let texts: Vec<_> = given.iter().map(|key| Makeup::of(key).text(key.as_ref())).collect();
        let texts: Vec<&[u8]> = texts.iter().map(Cow::as_ref).collect();
        Self::on_threads(*CORES, documents, hasher, &texts)
    }

    pub(super) fn on_threads(
        threads: usize,
        documents: Documents,
        hasher: Hasher,
        texts: &[&[u8]],
    ) -> Self {
        let pieces: Vec<_> = pieces(texts).map(|texts| (texts, OnceLock::new())).collect();
        let next = AtomicUsize::new(0);
        let work = || {
            let mut reader = Reader::new(documents, hasher);
            while let Some((texts, keys)) = pieces.get(next.fetch_add(1, Relaxed)) {
                keys.get_or_init(|| reader.keys(texts));
            }
        };
        thread::scope(|scope| {
            for _ in 1..threads.min(pieces.len()) {
                // If a thread cannot start, the others do its share.
                let _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        let done = pieces.into_iter().filter_map(|(_, keys)| keys.into_inner());
        done.reduce(Self::followed_by).unwrap_or_else(|| Self::empty(documents))
    }

    fn empty(documents: Documents) -> Self {
        let extents = Extents { ends: Vec::new(), overlap: documents.overlap() };
        Self { digests: Vec::new(), extents }
    }

    pub(super) fn followed_by(mut self, later: Self) -> Self {
        let before = self.digests.len();
        self.extents.ends.extend(later.extents.ends.iter().map(|end| before + end));
        self.digests.extend(later.digests);
        self
    }
}

impl Extents {
    /// One digest for each document, which a job's checksum takes in place of its keys.
    pub fn summed(&self, digests: &[Digest]) -> Vec<Digest> {
        let add = |sum: Digest, key: &Digest| Digest {
            high: sum.high.wrapping_add(key.high),
            low: sum.low.wrapping_add(key.low),
        };
        let spans = [0].iter().chain(&self.ends).zip(&self.ends);
        spans
            .map(|(&start, &end)| digests[start..end].iter().fold(Digest::default(), add))
            .collect()
    }

    /// Keeps the last so many documents, and tells how many digests came before them.
    pub fn keep_last(&mut self, count: usize) -> usize {
        let start = self.ends.drain(..self.ends.len() - count).next_back().unwrap_or(0);
        self.ends.iter_mut().for_each(|end| *end -= start);
        start
    }

    /// Keeps the documents that lie whole within the first `keys` digests, and tells where they end.
    pub fn keep_within(&mut self, keys: usize) -> usize {
        self.ends.truncate(self.ends.partition_point(|&end| end <= keys));
        self.ends.last().copied().unwrap_or(0)
    }

    /// For each document, whether it was seen, from whether each of its keys was.
    pub fn seen(&self, present: &[bool]) -> Vec<bool> {
        self.answers(present, true)
    }

    /// For each document, whether it was new, from whether each of its keys was.
    pub fn new_ones(&self, new: &[bool]) -> Vec<bool> {
        self.answers(new, false)
    }

    /// `seen` is the answer, for a key and for a document, that means that it was seen. Documents
    /// past the end of `of_keys` get none.
    fn answers(&self, of_keys: &[bool], seen: bool) -> Vec<bool> {
        let starts = std::iter::once(&0).chain(&self.ends);
        let documents = starts.zip(&self.ends).map_while(|(&start, &end)| of_keys.get(start..end));
        let is_seen = |keys: &[bool]| {
            let found = keys.iter().filter(|&&key| key == seen).count();
            // A quotient rounds as the share's own digits do, so 29 of 100 is not more than 0.29.
            found == keys.len() || found as f64 / keys.len() as f64 > self.overlap
        };
        documents.map(|keys| is_seen(keys) == seen).collect()
    }
}

fn pieces<'a>(mut texts: &'a [&'a [u8]]) -> impl Iterator<Item = &'a [&'a [u8]]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let has_room = |text: &&&[u8]| {
            let before = bytes;
            bytes += text.len() + DOCUMENT_BYTES;
            before < PIECE_BYTES
        };
        let count = texts.iter().take_while(has_room).count();
        texts.split_off(..count).filter(|piece| !piece.is_empty())
    })
}

/// One thread's buffers.
struct Reader {
    documents: Documents,
    hasher: Hasher,
    words: Words,
    method: Method,
}

enum Method {
    Bands(MinHash),
    Ngrams(usize),
}

impl Reader {
    fn new(documents: Documents, hasher: Hasher) -> Self {
        let method = match documents {
            Documents::Similar { bands, .. } => {
                Method::Bands(MinHash::new(bands, Kernel::chosen()))
            }
            Documents::Ngrams { words, .. } => Method::Ngrams(words as usize),
        };
        Self { documents, hasher, words: Words::default(), method }
    }

    fn keys(&mut self, texts: &[&[u8]]) -> DocumentKeys {
        let (mut keys, hasher) = (DocumentKeys::empty(self.documents), self.hasher);
        for text in texts {
            match &mut self.method {
                Method::Bands(minhash) => {
                    let n = Documents::SIMILAR_WORDS;
                    self.words.for_each_ngram(text, n, |ngram| minhash.add(ngram));
                    minhash.finish(|key| keys.digests.push(hasher.digest(key)));
                }
                Method::Ngrams(n) => {
                    // With its repeats, a document would match itself. Sorting would find them too,
                    // but digests in order would crowd a growing layer's first pages.
                    let mut met = HashSet::with_capacity(text.len() / WORD_BYTES);
                    self.words.for_each_ngram(text, *n, |ngram| {
                        let digest = hasher.digest(ngram);
                        if met.insert(digest) {
                            keys.digests.push(digest);
                        }
                    });
                }
            }
            keys.extents.ends.push(keys.digests.len());
        }
        keys
    }
}
