//! `dedupe --job`: keys are committed first and printed after, since a repeat prints everything.

use everbloom::internal::{Editor, FilterSummary};

use super::cuts::Cuts;
use crate::console::failure::{Failure, Result};
use crate::console::output;
use crate::input::{KeyBatch, Keys, Printer, Summary};
use crate::verbs::common::tally::Tally;

pub struct NamedRun<'a> {
    editor: &'a mut Editor,
    filter: &'a FilterSummary,
    job: &'a str,
    printer: Printer,
    /// The records whose keys a repeat has yet to compare, each with whether it has a key.
    held: Vec<(Vec<u8>, bool)>,
    cuts: Cuts,
    tally: Tally,
    repeated: u64,
}

impl<'a> NamedRun<'a> {
    pub fn new(
        editor: &'a mut Editor,
        filter: &'a FilterSummary,
        job: &'a str,
        printer: Printer,
    ) -> Result<Self> {
        let (cuts, tally) = (Cuts::new(editor.job_cuts(filter, job)?), Tally::default());
        Ok(Self { editor, filter, job, printer, held: Vec::new(), cuts, tally, repeated: 0 })
    }

    /// Also tells how many of the keys an earlier run had answered.
    pub fn pass_all(mut self, keys: Keys) -> Result<(Tally, Summary, u64)> {
        let input = keys.each_batch(&mut |batch| self.pass(batch)).and_then(|input| {
            self.answer(None, input.ends_mid_line.then_some(self.cuts.last_key_bytes()))?;
            self.printer.sync().map_err(write_failed).map(|()| input)
        });
        match input {
            Ok(input) => Ok((self.tally, input, self.repeated)),
            Err(failure) => Err(self.tally.stopped(failure)),
        }
    }

    fn pass(&mut self, mut batch: KeyBatch) -> Result<()> {
        self.editor.note_numbers(&self.filter.name, batch.numbers())?;
        let keys = self.cuts.with_starts(batch.keys());
        let new = self.answer(Some(&keys), None)?;
        if self.held.is_empty() && (!new.is_empty() || batch.keys().is_empty()) {
            let answered = batch.take_front(new.len());
            self.printer.print(answered.records_where(new.into_iter())).map_err(write_failed)?;
        }
        self.held.extend(batch.records().map(|(record, has_key)| (record.into(), has_key)));
        Ok(())
    }

    /// Prints the held records once their answers come, and gives the answers after those. One
    /// checksum covers all that are held, so they come together.
    fn answer(&mut self, keys: Option<&[&[u8]]>, cut_bytes: Option<u32>) -> Result<Vec<bool>> {
        let mut answers = self.editor.run_job(self.filter, self.job, keys, cut_bytes)?;
        self.cuts.drop_starts(&mut answers.new);
        self.tally.add(answers.new.len(), answers.new.iter().filter(|&&new| new).count() as u64);
        self.repeated = answers.repeated - self.cuts.dropped();
        let mut new = answers.new.into_iter();
        if new.len() > 0 {
            let wanted =
                self.held.iter().filter(|(_, has_key)| !has_key || new.next() == Some(true));
            self.printer.print(wanted.map(|(record, _)| &record[..])).map_err(write_failed)?;
            self.held.clear();
        }
        Ok(new.collect())
    }
}

fn write_failed(error: std::io::Error) -> Failure {
    output::write_failed(error).and("nothing is lost, and the same command prints it all again")
}
