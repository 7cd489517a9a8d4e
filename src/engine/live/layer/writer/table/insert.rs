//! Adding entries to a table, for an insert or for its replay.

use super::{Changes, TableLayer};
use crate::engine::live::layer::table::memory::MemoryMut;
use crate::engine::live::layer::{Logged, Placement};
use crate::error::Result;
use crate::filter::table::{
    Entry, Finding, Generation, Lengths, Outcome, TableMut, TableShape, Terms,
};
use crate::filter::{Digest, PAGE_BYTES};
use crate::storage::log::EntryKind;

impl TableLayer {
    /// Whether any of these is absent, and lies where so many keys crowd a page that it takes no more.
    pub fn refuses(&self, digests: &[Digest]) -> Result<bool> {
        let crowded: Vec<Digest> = match &self.changes {
            Changes::Resident { memory, .. } if !memory.writer.has_crowd() => return Ok(false),
            Changes::Resident { memory, .. } => digests
                .iter()
                .copied()
                .filter(|&digest| memory.memory.table().refuses(digest))
                .collect(),
            Changes::Buffered { open, .. } => {
                let (stored, buffer) =
                    (&self.stored, open.as_ref().map(|open| open.memory.table()));
                let refuses = |&digest: &Digest| {
                    stored.crowd.refuses(digest, stored.depth)
                        || buffer.is_some_and(|table| table.refuses(digest))
                };
                digests.iter().copied().filter(refuses).collect()
            }
        };
        let mut found = vec![false; crowded.len()];
        self.shown.contains_many(None, &crowded, &mut found)?;
        Ok(found.contains(&false))
    }

    /// Reads what [`TableLayer::insert`] needs, and tells what a fixed table has no room for.
    pub fn rehearse(&self, digests: &[Digest]) -> Result<Placement> {
        let (mut placement, length) = (Placement::default(), self.terms.length);
        if let Changes::Buffered { .. } = self.changes {
            let stored = &mut placement.stored;
            stored.resize(digests.len(), Finding::default());
            self.stored.find(digests, 0..digests.len(), length, |place, found| {
                stored[place].join(found)
            })?;
        }
        let room = self.view.room();
        if digests.len() as u64 > room {
            let (mut found, mut taken) = (vec![false; digests.len()], foldhash::HashSet::default());
            self.shown.contains_many(None, digests, &mut found)?;
            for place in (0..digests.len()).filter(|&place| !found[place]) {
                let entry = Entry::new(digests[place], length, 0);
                if (taken.len() as u64) < room {
                    taken.insert(entry);
                } else if !taken.contains(&entry) {
                    placement.overflow.push(place);
                }
            }
        }
        Ok(placement)
    }

    /// Takes all the digests. A table on disk needs what [`TableLayer::rehearse`] gave.
    pub fn insert(
        &mut self,
        digests: &[Digest],
        now: Option<u64>,
        rehearsed: Option<Placement>,
        log: &mut Vec<Logged>,
    ) -> Placement {
        let mut stored = rehearsed.map(|rehearsed| rehearsed.stored).unwrap_or_default();
        let (mut outcomes, mut done) = (vec![Outcome::default(); digests.len()], 0);
        while done < digests.len() {
            if self.lengthen_if_due() {
                stored.iter_mut().for_each(|finding| *finding = finding.at_greater_length());
            }
            // So few that they have room at this length even if all are new.
            let end = done + self.room().min((digests.len() - done) as u64) as usize;
            let terms = Terms { live: self.shown.live(now), ..self.terms };
            let (digests, outcomes) = (&digests[done..end], &mut outcomes[done..end]);
            match &mut self.changes {
                Changes::Resident { memory, .. } => memory.writer.insert(digests, &terms, outcomes),
                Changes::Buffered { .. } => {
                    self.buffer(digests, &stored[done..end], &terms, outcomes)
                }
            }
            self.note(digests, outcomes, log);
            if self.view.lost_share() > 0.0 {
                log.extend(self.covered(digests, outcomes));
            }
            done = end;
        }
        self.charge();
        let flags = |flag: fn(&Outcome) -> bool| outcomes.iter().map(flag).collect();
        let seen_earlier =
            if self.stored.shape.tagged { flags(|outcome| outcome.seen) } else { Vec::new() };
        Placement { new: flags(|outcome| outcome.entered), seen_earlier, ..Placement::default() }
    }

    /// The same for one digest, with nothing allocated. Gives what it did, and the kind of entry that
    /// the log must have. `None`, with nothing changed, if it is not a plain case in memory.
    #[inline]
    pub fn insert_one(&mut self, digest: Digest, now: Option<u64>) -> Option<(Outcome, EntryKind)> {
        let Changes::Resident { memory, .. } = &mut self.changes else { return None };
        if self.terms.room == 0
            || self.view.lost_share() > 0.0
            || (memory.writer.has_crowd() && memory.memory.table().refuses(digest))
        {
            return None;
        }
        let (terms, mut outcome) =
            (Terms { live: self.shown.live(now), ..self.terms }, [Outcome::default()]);
        memory.writer.insert(&[digest], &terms, &mut outcome);
        let kind = self.kind(outcome[0].from);
        if outcome[0].entered {
            self.count(kind, 1);
            self.charge();
        }
        Some((outcome[0], kind))
    }

    pub fn repacks_due(&self) -> usize {
        match &self.changes {
            Changes::Resident { memory, .. } => memory.writer.repacks_due(),
            Changes::Buffered { .. } => 0,
        }
    }

    /// Repacks one region that is nearly full. `false` if none is left.
    pub fn repack_ahead(&mut self) -> bool {
        let Changes::Resident { memory, .. } = &mut self.changes else { return false };
        let had_work = memory.writer.repack_ahead(&self.terms);
        self.charge();
        had_work
    }

    /// A fixed table has had its overflow taken away, and so has room for all that is left.
    fn room(&self) -> u64 {
        if self.view.definition().spec.is_growing_table() {
            self.terms.room.max(1)
        } else {
            u64::MAX
        }
    }

    fn lengthen_if_due(&mut self) -> bool {
        let spec = self.view.definition().spec;
        if self.terms.room > 0 || !spec.is_growing_table() {
            return false;
        }
        let next = self.lengths.next(spec.budget, self.spent(), self.view.count());
        // Only figures from a forged file ask for more, and the table would double until it had it.
        let is_possible = self.allows_length(next.length());
        if is_possible {
            self.set_lengths(next);
        }
        is_possible
    }

    fn set_lengths(&mut self, lengths: Lengths) {
        self.lengths = lengths;
        self.renew_terms();
        self.show();
    }

    /// The buffer that takes inserts, and the terms for it.
    fn open_buffer(&mut self, terms: &Terms) -> (&mut TableMut, Terms) {
        if let Changes::Buffered { open: open @ None, .. } = &mut self.changes {
            let shape = TableShape { expected: 0, ..self.stored.shape };
            *open =
                Some(MemoryMut::new(TableMut::new(shape, shape.depth_for(0, terms.length)), None));
            self.show();
        }
        let Changes::Buffered { open: Some(open), .. } = &mut self.changes else {
            panic!("inserts are buffered for a table that is in memory");
        };
        let settled = Terms::settled(terms.length, terms.generation, terms.kept);
        (&mut open.writer, Terms { live: terms.live, ..settled })
    }

    /// Each entry in the buffer stands for a page that the next checkpoint writes, until all do.
    fn note_buffered(&self, before: u64, entries: usize) {
        let pages = u64::from(self.stored_pages).max(1).saturating_sub(before).min(entries as u64);
        self.account.budget().add_dirty(pages * PAGE_BYTES as u64);
    }

    fn buffer(
        &mut self,
        digests: &[Digest],
        stored: &[Finding],
        terms: &Terms,
        outcomes: &mut [Outcome],
    ) {
        let Changes::Buffered { frozen, .. } = &self.changes else { return };
        for ((&digest, &(mut finding)), outcome) in digests.iter().zip(stored).zip(&mut *outcomes) {
            frozen
                .iter()
                .for_each(|buffer| finding.join(buffer.table().find(digest, terms.length)));
            *outcome = finding.outcome(terms);
        }
        let open: Vec<_> = (0..digests.len()).filter(|&place| outcomes[place].entered).collect();
        if open.is_empty() {
            return;
        }
        let (buffer, terms) = self.open_buffer(terms);
        let digests: Vec<_> = open.iter().map(|&place| digests[place]).collect();
        let (mut in_buffer, before) = (vec![Outcome::default(); open.len()], buffer.entries());
        buffer.insert(&digests, &terms, &mut in_buffer);
        for (&place, Outcome { seen, entered, from }) in open.iter().zip(in_buffer) {
            let outcome = &mut outcomes[place];
            *outcome = Outcome { seen: seen || outcome.seen, entered, from: from.or(outcome.from) };
        }
        self.note_buffered(before, open.len());
    }

    /// An entry that came from a generation that was dropped counts as added.
    #[inline]
    fn kind(&self, from: Option<Generation>) -> EntryKind {
        let Terms { length, generation, kept, .. } = self.terms;
        let renewed_by = from.filter(|&from| from >= kept).map_or(0, |from| generation - from);
        let (layer, renewed_by) =
            (self.view.definition().number, renewed_by.try_into().unwrap_or(0));
        EntryKind { layer, generation, renewed_by, length, whole: self.keeps_digests }
    }

    /// Counts and logs the entries that were added or renewed.
    fn note(&mut self, digests: &[Digest], outcomes: &[Outcome], log: &mut Vec<Logged>) {
        let mut sources = vec![None];
        while let Some(from) = sources.pop() {
            let kind = self.kind(from);
            let mut entries =
                Vec::with_capacity(digests.len() * kind.bytes() + size_of::<Digest>());
            for (&digest, outcome) in
                digests.iter().zip(outcomes).filter(|(_, outcome)| outcome.entered)
            {
                if outcome.from == from {
                    kind.put(digest, &mut entries);
                } else if from.is_none() && !sources.contains(&outcome.from) {
                    sources.push(outcome.from);
                }
            }
            if !entries.is_empty() {
                self.count(kind, entries.len() / kind.bytes());
                log.push(Logged::Entries(kind, entries));
            }
        }
    }

    /// Logs the digests that got no entry. A repack widens a loss to whole buckets, and a replay need
    /// not repack as the writer did, so a loss that covered a digest here may not cover it there.
    fn covered(&self, digests: &[Digest], outcomes: &[Outcome]) -> Option<Logged> {
        let kind = EntryKind { renewed_by: EntryKind::COVERED, whole: false, ..self.kind(None) };
        let mut entries = Vec::new();
        for (&digest, _) in digests.iter().zip(outcomes).filter(|(_, outcome)| !outcome.entered) {
            kind.put(digest, &mut entries);
        }
        (!entries.is_empty()).then_some(Logged::Entries(kind, entries))
    }

    /// Notes so many entries in the figures of their generations.
    #[inline]
    pub fn count(&mut self, kind: EntryKind, entries: usize) {
        if kind.renewed_by == EntryKind::COVERED {
            return;
        }
        let add = |number, entries| {
            let generation = self.generations.iter().rfind(|held| Some(held.number) == number);
            generation.map_or(0, |generation| generation.add(entries, kind.length))
        };
        let added =
            add(Some(kind.generation), entries as i64) + add(kind.from(), -(entries as i64));
        self.view.set_count(self.view.count().saturating_add_signed(added));
        self.terms.count = self.view.count();
        self.terms.room = self.terms.room.saturating_sub(added.max(0).cast_unsigned());
    }

    /// Whether the log can honestly hold such entries for this table.
    pub fn allows(&self, kind: EntryKind) -> bool {
        self.generations.iter().any(|held| held.number == kind.generation)
            && self.allows_length(kind.length)
    }

    /// With a margin, since a window keeps its entries' length when its count falls.
    fn allows_length(&self, length: u8) -> bool {
        const MARGIN: u64 = 64;
        length <= self.lengths.length()
            || self.stored.shape.allows(self.view.count().saturating_mul(MARGIN), length)
    }

    /// Repeats an insert that the log recorded. It reads no page unless it loads the whole table.
    pub fn replay(&mut self, kind: EntryKind, digests: &[Digest]) {
        self.view.use_for(digests.len());
        self.take_loaded();
        if kind.length > self.lengths.length() {
            let budget = self.view.definition().spec.budget;
            self.set_lengths(Lengths::at(kind.length, budget, self.spent()));
        }
        self.count(kind, digests.len());
        if kind.generation < self.terms.kept {
            return;
        }
        let longest = self.terms.length.max(self.ahead.map_or(0, |ahead| ahead.length));
        let terms = Terms { length: longest, generation: kind.generation, ..self.terms };
        let is_resident = self.view.is_resident();
        let (table, terms) = match &mut self.changes {
            Changes::Resident { memory, .. } => (&mut memory.writer, terms),
            Changes::Buffered { .. } => self.open_buffer(&terms),
        };
        let before = table.entries();
        if kind.length == longest {
            table.insert(digests, &terms, &mut vec![Outcome::default(); digests.len()]);
        } else {
            // A longer entry may match the zeros that stand for the rest of a digest, and not the key.
            for &digest in digests {
                table.add(Entry::new(digest, kind.length, kind.generation), &terms);
            }
        }
        if !is_resident {
            self.note_buffered(before, digests.len());
        }
        self.charge();
    }
}
