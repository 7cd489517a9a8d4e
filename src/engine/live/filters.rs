//! A store's filters while no one else can see them, and what each log record does to them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smallvec::SmallVec;

use super::{FrozenFilter, Writer};
use crate::error::Result;
use crate::storage::budget::Account;
use crate::storage::context::Context;
use crate::storage::log::Record;
use crate::storage::pages::{Cursors, Files, FilterEntry, FilterList, PackedFilter, files_by_id};

pub(crate) struct Filters {
    context: Arc<Context>,
    /// Apart from that of the filters which these may replace, whose buffers no save here frees.
    account: Arc<Account>,
    by_id: BTreeMap<u64, Writer>,
    unopened: Unopened,
    /// The ids that records have been about.
    changed: BTreeSet<u64>,
    /// The ids that have had each name. It is made when a filter first takes another's.
    by_name: Option<foldhash::HashMap<String, SmallVec<[u64; 1]>>>,
    /// Those of the store itself.
    cursors: Cursors,
}

/// The filters that no record has been about, with the list and the files that they are from.
#[derive(Default)]
pub(crate) struct Unopened {
    pub filters: BTreeMap<u64, PackedFilter>,
    pub stored: FilterList,
    pub files: Files,
}

impl Filters {
    pub fn empty(context: &Arc<Context>) -> Self {
        let account = context.budget.account();
        Self {
            context: context.clone(),
            account,
            by_id: BTreeMap::new(),
            unopened: Unopened::default(),
            changed: BTreeSet::new(),
            by_name: None,
            cursors: Cursors::new(),
        }
    }

    pub fn open(
        context: &Arc<Context>,
        entries: impl IntoIterator<Item = FilterEntry>,
        files: &Files,
    ) -> Self {
        let mut filters = Self::empty(context);
        for entry in entries {
            filters.add(entry, files);
        }
        filters
    }

    /// Like [`Filters::open`], but each is opened only for a record about it, or when asked.
    pub fn packed(context: &Arc<Context>, list: &FilterList, files: &Files) -> Self {
        let filters = list.packed().iter().map(|filter| (filter.id(), filter.clone())).collect();
        let unopened = Unopened { filters, stored: list.clone(), files: files.clone() };
        Self { unopened, ..Self::empty(context) }
    }

    pub fn open_one(&mut self, id: u64) {
        if let Some(filter) = self.unopened.filters.remove(&id) {
            let writer = Writer::open_charging(
                &self.context,
                &self.account,
                filter.unpack(),
                &self.unopened.files,
            );
            self.by_id.insert(id, writer);
        }
    }

    pub fn unopened(&self) -> Vec<PackedFilter> {
        self.unopened.filters.values().cloned().collect()
    }

    /// Follows a save, which may have moved the pages of those that are not open.
    pub fn restock(&mut self, stored: &FilterList, files: &Files) {
        for (&id, filter) in &mut self.unopened.filters {
            filter.clone_from(stored.get(id).expect("it was saved"));
        }
        (self.unopened.stored, self.unopened.files) = (stored.clone(), files.clone());
    }

    pub fn with_cursors(self, cursors: &Cursors) -> Self {
        Self { cursors: cursors.clone(), ..self }
    }

    pub fn cursors(&self) -> &Cursors {
        &self.cursors
    }

    fn add(&mut self, entry: FilterEntry, files: &Files) {
        let writer = Writer::open_charging(&self.context, &self.account, entry, files);
        if let Some(by_name) = &mut self.by_name {
            by_name.entry(writer.head().name()).or_default().push(writer.id());
        }
        self.by_id.insert(writer.id(), writer);
    }

    /// Drops all but `id` of the filters that have this name.
    fn give_name(&mut self, id: u64, name: String) {
        let (open, unopened) = (&mut self.by_id, &mut self.unopened.filters);
        let by_name = self.by_name.get_or_insert_with(|| {
            let names = open.iter().map(|(&id, writer)| (id, writer.head().name()));
            let names = names.chain(unopened.iter().map(|(&id, it)| (id, it.name().into())));
            let mut by_name = foldhash::HashMap::<_, SmallVec<_>>::default();
            names.for_each(|(id, name)| by_name.entry(name).or_default().push(id));
            by_name
        });
        let earlier = by_name.insert(name.clone(), [id].into()).unwrap_or_default();
        for other in earlier.into_iter().filter(|&other| other != id) {
            // One that was renamed since is open, under its new name.
            if open.get(&other).is_none_or(|writer| writer.head().is_named(&name)) {
                open.remove(&other);
                unopened.remove(&other);
            }
        }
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

    /// The open ones, each with whether it is as it was stored, and the others.
    pub fn into_parts(self) -> (Vec<(Writer, bool)>, Unopened) {
        let open = self.by_id.into_iter().map(|(id, writer)| (writer, !self.changed.contains(&id)));
        (open.collect(), self.unopened)
    }

    /// The memory that saving them would free.
    pub fn buffered(&self) -> u64 {
        self.account.buffered()
    }

    /// Drops the filters that were never finished.
    pub fn drop_staged(&mut self) {
        self.by_id.retain(|_, writer| !writer.is_staged());
        self.unopened.filters.retain(|_, filter| !filter.is_staged());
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
        self.open_one(id);
        self.changed.insert(id);
        let Some(writer) = self.by_id.get_mut(&id) else {
            if let Record::Create { definition, staged } = record {
                self.add(FilterEntry::new(definition.clone(), *staged), &Files::new());
            } else if let Record::Stage { entry, files } = record {
                let open = files.iter().map(|it| it.open(&self.context, &self.account));
                self.add((**entry).clone(), &files_by_id(open));
            }
            return Ok(());
        };
        writer.apply(record)?;
        if let Record::TakeOver { .. } | Record::Rename { .. } = record {
            let name = writer.head().name();
            self.give_name(id, name);
        } else if let Record::Drop { .. } = record {
            self.by_id.remove(&id);
        }
        Ok(())
    }
}
