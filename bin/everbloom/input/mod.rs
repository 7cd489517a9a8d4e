//! Keys in and out.
//!
//! One thread reads and splits the input, with another before it for compressed input, and the verb
//! takes whatever is ready as one batch. Fast input thus makes large batches, and a slow pipe gets
//! each answer at once.

mod archive;
mod buffer;
mod chunk;
mod collector;
mod csv;
mod decompress;
mod json;
mod lines;
mod options;
mod printer;
mod reader;
mod recipe;
mod source;
mod syntax;

use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::sync::mpsc;
use std::thread;

use everbloom::internal::{Editor, FilterSummary};
use indicatif::ProgressBar;

use crate::console::failure::{Failure, Result};
use crate::console::{progress, signals, text};
use chunk::Chunk;
pub use chunk::KeyBatch;
pub use options::KeyOptions;
pub use printer::Printer;
pub use reader::Summary;
pub use recipe::Recipe;
use source::Source;
use syntax::Syntax;

/// A batch stops growing once it has this many keys, bytes or chunks.
const BATCH_KEYS: usize = 1 << 16;
const BATCH_BYTES: usize = 8 << 20;
const BATCH_CHUNKS: usize = 1024;
/// How far the reader may run ahead of the verb.
const CHUNKS_AHEAD: usize = 64;
/// Enough for a path into the deepest JSON that is allowed.
const READER_STACK_BYTES: usize = 16 << 20;

/// Keys that are ready to be read.
pub struct Keys {
    given: Chunk,
    sources: Vec<Source>,
    syntax: Syntax,
    printing: bool,
    /// The name and recipe of a filter, if only the first key can tell whether these keys suit it.
    compared: Option<(String, Recipe)>,
}

impl Keys {
    fn new(given: Chunk, sources: Vec<Source>, syntax: Syntax) -> Self {
        Self { given, sources, syntax, printing: false, compared: None }
    }

    /// Standard output, for the records. Batches have records to print only after this call.
    pub fn printer(&mut self) -> Result<Printer> {
        let printer = Printer::new()?;
        if let Some(source) = self.sources.iter().find(|source| printer.writes_to(source)) {
            return Err(Failure::new(format_args!(
                "{source} is also the output; write to another file"
            )));
        }
        self.printing = true;
        Ok(printer)
    }

    pub fn recipe(&self) -> Recipe {
        Recipe::new(&self.syntax)
    }

    /// Warns if the filter's keys were read in a way that these will not match.
    pub fn compare_with(&mut self, filter: &FilterSummary) {
        match Recipe::of(filter) {
            Some(theirs) if !theirs.agrees_with(&self.recipe()) => {
                theirs.warn_of(&self.recipe(), &filter.name);
            }
            Some(theirs) if self.given.key_count() == 0 => {
                self.compared = Some((filter.name.clone(), theirs));
            }
            _ => {}
        }
    }

    /// Like [`Keys::compare_with`], before inserts. An empty filter learns how these are read.
    pub fn introduce_to(&mut self, editor: &mut Editor, filter: &FilterSummary) -> Result<()> {
        if filter.count == 0 {
            return self.recipe().store_in(editor, filter);
        }
        self.compare_with(filter);
        Ok(())
    }

    /// Hands every key to `take`. Where the input is bad, the keys before that place still go.
    pub fn each_batch(self, mut take: impl FnMut(KeyBatch) -> Result<()>) -> Result<Summary> {
        self.each_batch_until(|batch| take(batch).map(ControlFlow::Continue))
    }

    /// Like [`Keys::each_batch`], for a verb that may have heard enough.
    pub fn each_batch_until(
        self,
        mut take: impl FnMut(KeyBatch) -> Result<ControlFlow<()>>,
    ) -> Result<Summary> {
        let (bar, recipe) = (self.bar(), self.recipe());
        let Self { given, sources, syntax, printing, mut compared } = self;
        let (sender, chunks) = mpsc::sync_channel(CHUNKS_AHEAD);
        let (give_back, spent) = mpsc::channel();
        // Not a scoped thread: a verb that stops early must not wait for a silent pipe.
        let reader = thread::Builder::new().stack_size(READER_STACK_BYTES).spawn({
            let (bar, send) = (bar.clone(), move |chunk| sender.send(chunk).is_ok());
            move || {
                send(given);
                reader::read_all(&sources, &syntax, printing, &bar, send, &spent)
            }
        });
        let reader =
            reader.map_err(|error| Failure::new(format_args!("cannot read keys: {error}")))?;

        // The reader stops at a signal, and the keys before it are then recorded as at a bad line.
        signals::spare_writes(true);
        let mut taken = 0;
        let ended = loop {
            let ready = ready(&chunks);
            if ready.is_empty() {
                break reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            }
            if let Err(signal) = signals::check() {
                break Err(Failure::new(signal));
            }
            let (mut keys, mut records) = (Vec::new(), Vec::new());
            for chunk in &ready {
                keys.extend(chunk.keys());
                if printing {
                    records.extend(chunk.records());
                }
            }
            if let Some(first) = keys.first()
                && let Some((filter, theirs)) = compared.take()
                && theirs.is_forgotten_in(&recipe, first)
            {
                theirs.warn_of(&recipe, &filter);
            }
            let batch = KeyBatch::new(&keys, &records);
            if batch.is_empty() {
                continue;
            }
            match take(batch) {
                Ok(ControlFlow::Continue(())) => taken += keys.len() as u64,
                stop => break stop.map(|_| Summary::default()),
            }
            bar.set_message(text::counted(taken, "key"));
            for chunk in ready {
                // It fails only once the reader has ended.
                let _ = give_back.send(chunk);
            }
        };
        bar.finish_and_clear();
        ended
    }

    /// It counts the files' own bytes, compressed or not. It would garble keys on the terminal.
    fn bar(&self) -> ProgressBar {
        let on_terminal = self.sources.iter().any(Source::is_terminal)
            || self.printing && io::stdout().is_terminal();
        match on_terminal || self.sources.is_empty() {
            true => ProgressBar::hidden(),
            false => progress::bytes(self.sources.iter().map(Source::len).sum()),
        }
    }
}

/// Waits for one chunk, and adds those that need no waiting. Empty at the end of the input.
fn ready(chunks: &mpsc::Receiver<Chunk>) -> Vec<Chunk> {
    let (mut ready, mut keys, mut bytes) = (Vec::new(), 0, 0);
    for chunk in chunks.recv().into_iter().chain(chunks.try_iter()) {
        keys += chunk.key_count();
        bytes += chunk.byte_count();
        ready.push(chunk);
        if keys >= BATCH_KEYS || bytes >= BATCH_BYTES || ready.len() >= BATCH_CHUNKS {
            break;
        }
    }
    ready
}
