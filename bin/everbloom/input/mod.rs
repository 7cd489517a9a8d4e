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
mod numbers;
mod options;
mod printer;
mod reader;
mod source;
mod syntax;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::sync::mpsc;
use std::thread;

use everbloom::KeyForm;
use everbloom::internal::FilterSummary;
use indicatif::ProgressBar;

use crate::console::failure::{Failure, Result};
use crate::console::{progress, signals, text};
use chunk::Chunk;
pub use chunk::KeyBatch;
use numbers::NumberCheck;
pub use options::KeyOptions;
pub use printer::Printer;
pub use reader::Summary;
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
    given: Vec<OsString>,
    sources: Vec<Source>,
    syntax: Syntax,
    printing: bool,
    numbers: Option<NumberCheck>,
}

impl Keys {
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

    /// What the options ask of a key's text, which a new filter takes as its form.
    pub fn asked(&self) -> KeyForm {
        self.syntax.asked
    }

    /// Puts the keys in this filter's form, so that its handle must take them as they are.
    pub fn read_for(&mut self, filter: &FilterSummary) {
        self.syntax.documents = filter.takes_documents();
        if self.syntax.documents {
            self.syntax.form = KeyForm { hex: self.syntax.asked.hex, ..KeyForm::default() };
            return;
        }
        let bound = if self.syntax.raw { KeyForm::default() } else { filter.command_form };
        self.syntax.form = self.syntax.asked | filter.key_form() | bound;
        self.numbers = (!self.syntax.form.hex).then(|| NumberCheck::new(filter, !self.syntax.raw));
    }

    /// Hands every key to `take`. Where the input is bad, the keys before that place still go.
    pub fn each_batch(self, take: &mut dyn FnMut(KeyBatch) -> Result<()>) -> Result<Summary> {
        self.each_batch_until(&mut |batch| take(batch).map(ControlFlow::Continue))
    }

    /// Like [`Keys::each_batch`], for a verb that may have heard enough.
    pub fn each_batch_until(
        self,
        take: &mut dyn FnMut(KeyBatch) -> Result<ControlFlow<()>>,
    ) -> Result<Summary> {
        let (bar, given) = (self.bar(), options::given(&self.given, &self.syntax)?);
        let Self { sources, syntax, printing, mut numbers, .. } = self;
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
            let noted = match numbers.as_mut().map_or(Ok(None), |check| check.admit(&keys)) {
                Ok(noted) => noted,
                Err(refusal) => break Err(refusal),
            };
            let batch = KeyBatch::new(&keys, &records, noted.as_deref());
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
