//! Reading the sources in turn, and cutting them into chunks of keys.

use std::io::BufRead;
use std::sync::mpsc::Receiver;

use indicatif::ProgressBar;
use memchr::{memchr, memchr_iter};

use super::buffer::Buffer;
use super::chunk::Chunk;
use super::collector::{Collector, Cutter};
use super::csv::Csv;
use super::lines::Lines;
use super::source::Source;
use super::syntax::{Shape, Syntax};
use crate::console::failure::{Failure, Result};
use crate::console::{output, text};

const NOT_TEXT: &str = "the input is not text, since it holds NUL bytes; unpack an archive, and save \
                        a workbook, a Parquet file or UTF-16 with no mark as UTF-8 text; pass -0 \
                        only if NULs end the keys, or --raw to take the bytes as they are";

/// The reader waits while so many keys are ahead of the verb. Short ones take several times their
/// bytes, so a bound on those alone is not enough.
const KEYS_AHEAD: usize = 2 * super::BATCH_KEYS;

/// What only the end of the input tells.
#[derive(Default)]
pub struct Summary {
    /// The records without a key, if `--missing` allowed them.
    pub missing: Option<u64>,
    pub of_documents: bool,
    /// The last key's record had no line end, and so may be only the start of one.
    pub ends_mid_line: bool,
}

impl Summary {
    /// Adds to a verb's JSON, which has the field only with `--missing`.
    pub fn add_to(&self, report: &mut serde_json::Value) {
        if let Some(missing) = self.missing {
            report["missing"] = missing.into();
        }
    }
}

/// Sends a chunk for each read, even an empty one, until `send` says that nobody listens. A bound
/// on the chunks that wait is thus a bound on their bytes, however long the records are.
/// Chunks come back by `spent`, since new memory costs a page fault every few records.
pub fn read_all(
    sources: &[Source],
    syntax: &Syntax,
    printing: bool,
    bar: &ProgressBar,
    send: impl Fn(Chunk) -> bool,
    spent: &Receiver<Chunk>,
) -> Result<Summary> {
    // One for all the sources, since their rows are printed under one header.
    let mut csv = match &syntax.shape {
        Shape::Csv { columns, delimiter } => Some(Csv::new(syntax, columns, *delimiter)),
        _ => None,
    };
    hint_at_csv(sources, syntax);
    let (mut missing, mut ends_mid_line, mut ahead) = (0, false, 0usize);
    for source in sources {
        if source.is_terminal() {
            output::note("Type one key a line, and end with Ctrl-D.");
        }
        let mut input = Buffer::new(source.open(syntax, bar)?);
        let mut out = Collector::new(syntax, printing);
        let mut lines = Lines::new(syntax, source.is_named_csv());
        let cutter = csv.as_mut().map_or(&mut lines as &mut dyn Cutter, |csv| csv);
        let refuse = |line, problem: &str| {
            Failure::new(format_args!("{}: {problem}", source.place(syntax, line)))
        };
        let (mut at_end, mut keys) = (false, 0);
        while !at_end {
            let held = input.held().len();
            at_end = input.read_more().map_err(|error| source.failed(error))? == 0;
            // Nothing of this read is taken, since a binary file may start with a line of text.
            if !syntax.raw
                && !syntax.null
                && let Some(at) = memchr(0, &input.held()[held..])
            {
                let lines = memchr_iter(b'\n', &input.held()[..held + at]).count();
                return Err(refuse(out.line() + lines as u64, NOT_TEXT));
            }
            let cut = cutter.cut(input.held(), at_end, &mut out);
            let spare = if ahead > KEYS_AHEAD { spent.recv().ok() } else { spent.try_recv().ok() };
            ahead = ahead.saturating_sub(spare.as_ref().map_or(0, Chunk::key_count));
            let chunk = out.swap_chunk(spare.map(Chunk::emptied).unwrap_or_default()).trimmed();
            (keys, ahead) = (keys + chunk.key_count(), ahead + chunk.key_count());
            if chunk.key_count() > 0 {
                let ending = if syntax.null { 0 } else { b'\n' };
                ends_mid_line = at_end && input.held().last() != Some(&ending);
            }
            if !send(chunk) {
                return Ok(Summary::default());
            }
            input.consume(cut.map_err(|problem| refuse(out.line(), &problem))?);
        }
        missing += out.missing();
        if keys == 0 && out.missing() > 0 {
            let records = text::counted(out.missing(), "record");
            output::alert("warning", format_args!("{source} has {records}, and none has the key"));
        }
    }
    Ok(Summary {
        missing: syntax.missing.map(|_| missing),
        of_documents: syntax.documents,
        ends_mid_line,
    })
}

fn hint_at_csv(sources: &[Source], syntax: &Syntax) {
    if matches!(syntax.shape, Shape::Lines | Shape::Fields { .. })
        && let Some(source) = sources.iter().find(|source| source.is_named_csv())
    {
        output::note(format_args!(
            "hint: {source} is read line by line; --csv COLUMN reads its header and quoted cells"
        ));
    }
}
