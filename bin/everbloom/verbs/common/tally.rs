//! What `add`, `dedupe` and `remove` count on the way, and say at the end.

use everbloom::internal::FilterSummary;
use serde_json::{Value, json};

use crate::console::failure::Failure;
use crate::console::text;
use crate::input::Summary;

#[derive(Default)]
pub struct Tally {
    /// Keys from the input that have been dealt with.
    pub read: u64,
    /// Those of them that were new, or were removed.
    pub changed: u64,
}

impl Tally {
    pub fn add(&mut self, read: usize, changed: u64) {
        self.read += read as u64;
        self.changed += changed;
    }

    /// Tells how far the verb got before it failed.
    pub fn stopped(&self, failure: Failure) -> Failure {
        match self.read {
            0 => failure,
            read => failure.and(format_args!("stopped after {}", text::counted(read, "key"))),
        }
    }

    /// The report as JSON and as a line. `changed` and `unchanged` name the two kinds of key.
    pub fn report(
        &self,
        input: &Summary,
        filter: &FilterSummary,
        changed: &str,
        unchanged: &str,
    ) -> (Value, String) {
        let line = format!(
            "{} {:?} holds {} in {}.",
            self.sentence(input, changed, unchanged),
            filter.name,
            text::counted(filter.count, filter.unit()),
            text::bytes(filter.bytes),
        );
        let mut report = json!({
            "filter": filter.name,
            "read": self.read,
            changed: self.changed,
            unchanged: self.read - self.changed,
            "count": filter.count,
        });
        input.add_to(&mut report);
        (report, line)
    }

    pub fn sentence(&self, input: &Summary, changed: &str, unchanged: &str) -> String {
        let keyless = match input.missing {
            None | Some(0) => String::new(),
            Some(records) => format!(" {} had no key.", text::counted(records, "record")),
        };
        format!(
            "Read {}: {} {changed}, {} {unchanged}.{keyless}",
            text::counted(self.read, if input.of_documents { "document" } else { "key" }),
            text::count(self.changed),
            text::count(self.read - self.changed),
        )
    }
}
