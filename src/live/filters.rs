//! A store's filters while no one else can see them, and what each log record does to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{FrozenFilter, Writer};
use crate::budget::Account;
use crate::context::Context;
use crate::error::Result;
use crate::log::Record;
use crate::pages::{Cursors, Files, FilterEntry};

pub(crate) struct Filters {
    context: Arc<Context>,
    /// Apart from that of the filters which these may replace, whose buffers no save here frees.
    account: Arc<Account>,
    by_id: BTreeMap<u64, Writer>,
    /// Those of the store itself.
    cursors: Cursors,
}

impl Filters {
    pub fn empty(context: &Arc<Context>) -> Self {
        let account = context.budget.account();
        Self { context: context.clone(), account, by_id: BTreeMap::new(), cursors: Cursors::new() }
    }

    pub fn open<'a>(
        context: &Arc<Context>,
        entries: impl IntoIterator<Item = &'a FilterEntry>,
        files: &Files,
    ) -> Self {
        let mut filters = Self::empty(context);
        for entry in entries {
            filters.add(entry.clone(), files);
        }
        filters
    }

    pub fn with_cursors(self, cursors: &Cursors) -> Self {
        Self { cursors: cursors.clone(), ..self }
    }

    pub fn cursors(&self) -> &Cursors {
        &self.cursors
    }

    fn add(&mut self, entry: FilterEntry, files: &Files) {
        let writer = Writer::open(&self.context, &self.account, entry, files);
        self.by_id.insert(writer.id(), writer);
    }

    pub fn get(&self, id: u64) -> Option<&Writer> {
        self.by_id.get(&id)
    }

    pub fn get_mut(&mut self, id: u64) -> Option<&mut Writer> {
        self.by_id.get_mut(&id)
    }

    /// Staged filters too.
    pub fn all(&self) -> impl Iterator<Item = &Writer> {
        self.by_id.values()
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Writer> {
        self.by_id.values_mut()
    }

    pub fn into_writers(self) -> impl Iterator<Item = Writer> {
        self.by_id.into_values()
    }

    /// The memory that saving them would free.
    pub fn buffered(&self) -> u64 {
        self.account.buffered()
    }

    /// Drops the filters that were never finished.
    pub fn drop_staged(&mut self) {
        self.by_id.retain(|_, writer| !writer.is_staged());
    }

    pub fn freeze(&mut self) -> Vec<FrozenFilter> {
        self.context.budget.reset_dirty();
        self.all_mut().map(Writer::freeze).collect()
    }

    /// Follows [`Filters::freeze`] and a save, with no record applied between.
    pub fn thaw(&mut self, saved: &[FrozenFilter]) {
        assert_eq!(self.by_id.len(), saved.len());
        for (writer, saved) in self.all_mut().zip(saved) {
            writer.thaw(saved);
        }
    }

    /// Repeats a record. One about an unknown filter changes nothing: that filter was dropped, or
    /// was a rebuild that no manifest came to know.
    pub fn apply(&mut self, record: &Record) -> Result<()> {
        if let Record::StoreCursor { name, value } = record {
            self.cursors.insert(name.clone(), value.clone());
        }
        let Some(id) = record.filter() else { return Ok(()) };
        let Some(writer) = self.by_id.get_mut(&id) else {
            if let Record::Create { definition, staged } = record {
                self.add(FilterEntry::new(definition.clone(), *staged), &Files::new());
            }
            return Ok(());
        };
        writer.apply(record)?;
        if let Record::TakeOver { .. } | Record::Rename { .. } = record {
            let name = writer.head().name();
            self.by_id.retain(|&other, writer| other == id || !writer.head().is_named(&name));
        } else if let Record::Drop { .. } = record {
            self.by_id.remove(&id);
        }
        Ok(())
    }
}
