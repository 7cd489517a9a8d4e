//! Reads the log from a version's start to its end, and tells corruption from a torn tail.
//! Opening, verifying, recovering and backing up all read it through here. It changes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::reader::SegmentReader;
use super::segment::FIRST_OFFSET;
use super::synced::SyncedFile;
use super::{Record, SegmentId};
use crate::error::{Damage, Error, Result};
use crate::storage::context::Context;
use crate::storage::header::Unreadable;
use crate::storage::pages::{LogPlace, LogStart};

/// The most harmless places that are listed.
const PLACES_MAX: usize = 1000;

/// What the caller must decide about.
pub(crate) enum Event<'a> {
    /// A good frame, and the place just after it.
    Frame { records: Vec<Record<'a>>, end: LogStart },
    /// Frames that had been synced are gone. The scan goes on with the next good one.
    Gap(Damage),
}

/// What a scan has found besides.
#[derive(Default)]
pub(crate) struct Replayed {
    /// The size of the good frames.
    pub bytes: u64,
    /// Damage that cost no record.
    pub harmless: Vec<Damage>,
    /// The log ends in a write that was never known to be synced. It is dropped.
    pub torn_tail: Option<Damage>,
}

pub(crate) struct Scanner {
    context: Arc<Context>,
    /// Opened ahead, since a live writer deletes segments at each checkpoint.
    segments: BTreeMap<u32, SegmentReader>,
    at: LogStart,
    /// Where the last good frame ended.
    counted: LogStart,
    /// The log is known to reach this far.
    synced: LogPlace,
    /// Whether the current segment's header and length have been checked.
    entered: bool,
    ended: bool,
    replayed: Replayed,
}

impl Scanner {
    /// `start` is `None` for a version that has no log.
    pub fn open(context: &Arc<Context>, start: Option<LogStart>) -> Result<Self> {
        let mut scanner = Self {
            context: context.clone(),
            segments: BTreeMap::new(),
            at: LogStart::default(),
            counted: start.unwrap_or_default(),
            synced: LogPlace::default(),
            entered: false,
            ended: start.is_none(),
            replayed: Replayed::default(),
        };
        let Some(start) = start else { return Ok(scanner) };
        scanner.at = LogStart { offset: start.offset.max(FIRST_OFFSET) / 8 * 8, ..start };
        scanner.synced = SyncedFile::read(context, start.run)?;
        for name in context.dir.list()?.unwrap_or_default() {
            if let Some(id) = SegmentId::in_name(&name)
                && id.run == start.run
                && id.number >= start.segment
            {
                scanner.open_segment(id.number)?;
                // Without it, damage at the end of the one before would pass for a torn tail.
                if !scanner.segments.contains_key(&id.number) {
                    return Err(Error::overtaken());
                }
            }
        }
        Ok(scanner)
    }

    pub fn finish(self) -> Replayed {
        self.replayed
    }

    fn id(&self, number: u32) -> SegmentId {
        SegmentId { run: self.at.run, number }
    }

    fn open_segment(&mut self, number: u32) -> Result<()> {
        let id = self.id(number);
        if !self.segments.contains_key(&number)
            && let Some(file) = self.context.dir.open(&id.name())?
        {
            self.segments.insert(number, SegmentReader::new(self.context.store_id(), id, file)?);
        }
        Ok(())
    }

    fn damage(&self, offset: u32, problem: &str) -> Damage {
        Damage::new(self.context.dir.join(&self.id(self.at.segment).name()), offset.into(), problem)
    }

    fn note_harmless(&mut self, offset: u32, problem: &str) {
        if self.replayed.harmless.len() < PLACES_MAX {
            self.replayed.harmless.push(self.damage(offset, problem));
        }
    }

    pub fn next(&mut self) -> Result<Option<Event<'_>>> {
        while !self.ended {
            if !self.entered {
                self.entered = true;
                match self.enter()? {
                    Some(gap) => return Ok(Some(Event::Gap(gap))),
                    None => continue,
                }
            }
            let offset = self.at.offset;
            let Some(header) = self.current().frame(offset)? else {
                match self.judge_bad_frame()? {
                    Some(gap) => return Ok(Some(Event::Gap(gap))),
                    None => continue,
                }
            };
            self.at.offset += header.frame_bytes();
            // The frame that ends a segment is this short, and few others are.
            if header.body_bytes == 16
                && let Ok([Record::NextSegment { bytes }]) =
                    Record::decode_all(self.current().body(offset, header)).as_deref()
            {
                let bytes = *bytes;
                self.go_to(self.at.segment.wrapping_add(1), bytes);
                continue;
            }
            let segment = &self.segments[&self.at.segment];
            return match Record::decode_all(segment.body(offset, header)) {
                Ok(records) => {
                    self.replayed.bytes += self.at.bytes_after(self.counted);
                    self.counted = self.at;
                    Ok(Some(Event::Frame { records, end: self.at }))
                }
                Err(Unreadable::Damaged(why)) => Ok(Some(Event::Gap(self.damage(offset, why)))),
                Err(newer) => Err(newer.at(segment.file.path(), offset.into())),
            };
        }
        Ok(None)
    }

    fn current(&mut self) -> &mut SegmentReader {
        self.segments.get_mut(&self.at.segment).expect("`enter` moves on from a missing segment")
    }

    fn go_to(&mut self, segment: u32, segment_bytes: u32) {
        self.segments.remove(&self.at.segment);
        self.ended = segment <= self.at.segment;
        self.at = LogStart { segment, segment_bytes, offset: FIRST_OFFSET, ..self.at };
        self.entered = false;
    }

    /// Checks the current segment's header and length, and gives any gap that they show.
    fn enter(&mut self) -> Result<Option<Damage>> {
        // The writer may have been making this segment when the directory was listed.
        let expected = self.at.segment_bytes;
        if self.segments.get(&self.at.segment).is_some_and(|segment| segment.len < expected) {
            let segment = self.current();
            segment.len = segment.file.len()?.min(expected.into()) as u32;
        }
        self.open_segment(self.at.segment)?;
        let Some(segment) = self.segments.get_mut(&self.at.segment) else {
            let gap = self.damage(0, "the log segment is missing");
            self.skip_to_later_segment()?;
            return Ok(Some(gap));
        };
        let header = segment.header()?;
        let was_named = expected > 0 && self.at.offset == FIRST_OFFSET;
        match header {
            Ok(_) => Ok(None),
            // The header was synced before any frame, so this is no torn write. What wrecked it may
            // have taken the first frames too, and every mark that would tell of them.
            Err(Unreadable::Damaged(why))
                if was_named && segment.frame(FIRST_OFFSET)?.is_none() =>
            {
                Ok(Some(self.damage(0, why)))
            }
            Err(Unreadable::Damaged(why)) => {
                self.note_harmless(0, why);
                Ok(None)
            }
            Err(newer) => Err(newer.at(segment.file.path(), 0)),
        }
    }

    /// Goes on with the next segment that exists, without a frame that names it.
    fn skip_to_later_segment(&mut self) -> Result<()> {
        let current = self.at.segment;
        match self.segments.iter_mut().find(|(number, _)| **number > current) {
            Some((&number, segment)) => {
                let bytes = segment.header()?.map_or(segment.len, |(bytes, _)| bytes);
                // One that was being made when the writer died has taken nothing, and may be short.
                let used = !segment.look_past(FIRST_OFFSET)?.only_zeros;
                self.go_to(number, if used { bytes } else { 0 });
            }
            None => self.ended = true,
        }
        Ok(())
    }

    /// Whether a later segment has taken a frame, which it does only once this one is finished.
    fn is_finished(&mut self) -> Result<bool> {
        for (_, later) in self.segments.iter_mut().filter(|(number, _)| **number > self.at.segment)
        {
            let used = later.look_past(FIRST_OFFSET)?.next_frame.is_some();
            later.forget();
            if used {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Decides what it means that no good frame is here. Gives the gap, if it is one.
    fn judge_bad_frame(&mut self) -> Result<Option<Damage>> {
        let LogStart { offset, segment: number, segment_bytes, .. } = self.at;
        let [synced_segment, _] = self.synced;
        let beyond = self.current().look_past(offset)?;
        let finished = !beyond.vouched && (number < synced_segment || self.is_finished()?);
        let vouched = beyond.vouched || self.at.place() < self.synced;
        let len = self.current().len;
        if !vouched && !finished && len >= segment_bytes {
            self.ended = true;
            let torn = self.damage(offset, "the log ends in an unfinished write");
            self.replayed.torn_tail = (!beyond.only_zeros).then_some(torn);
            return Ok(None);
        }
        // A live writer may have put the frame there since it was read.
        self.current().forget();
        if self.current().frame(offset)?.is_some() {
            return Ok(None);
        }
        let gap = if len < segment_bytes && beyond.next_frame.is_none() {
            self.damage(len, "the log segment is cut short")
        } else {
            self.damage(offset, "a synced log frame fails its checksum")
        };
        if let Some(next_frame) = beyond.next_frame {
            self.at.offset = next_frame;
            return Ok(Some(gap));
        }
        let successor = self.segments.get_mut(&number.wrapping_add(1)).filter(|_| finished);
        let gap = match successor.map(SegmentReader::header).transpose()? {
            Some(Ok((_, predecessor_end))) if predecessor_end == offset => {
                self.note_harmless(offset, "the frame that ends the segment is lost");
                None
            }
            _ => Some(gap),
        };
        self.skip_to_later_segment()?;
        Ok(gap)
    }
}
