//! What the log says happened. Replay repeats these decisions and makes none of its own.

mod entries;
mod probes;

use serde::{Deserialize, Serialize};

pub(crate) use entries::EntryKind;
pub(crate) use probes::ProbeKind;

use crate::filter::Digest;
use crate::filter::table::Generation;
use crate::storage::header::{self, Unreadable};
use crate::storage::jobs::JobPiece;
use crate::storage::pages::{
    Files, FilterDefinition, FilterEntry, GenerationEntry, LayerDefinition, LoggedFile,
    NAME_BYTES_MAX, PackedFilter,
};

// The tags below 32 are left to format 1.
/// Any record that serde does not skip.
const VALUE: u32 = 32;
const PADDING: u32 = 33;
const INSERT: u32 = 34;
const KEEP: u32 = 35;
const REMOVE: u32 = 36;
const REMOVE_UNTIL: u32 = 37;
const ENTER: u32 = 48;
const PROBES: u32 = 49;

/// A filter whose cursors and removals make its description longer is staged by a checkpoint.
const STAGED_ENTRY_BYTES_MAX: usize = 256 << 10;

const IMPOSSIBLE: Unreadable = Unreadable::Damaged("a record holds an impossible value");

/// The order of the variants is part of the file format. Those that serde skips have tags of their
/// own, so that digests can be used where they lie. They must come last, or serde would number the
/// others in one way as it writes and in another as it reads.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Record<'a> {
    /// Ends a segment. The next one is this long.
    NextSegment {
        bytes: u32,
    },
    Create {
        definition: FilterDefinition,
        staged: bool,
    },
    Drop {
        filter: u64,
    },
    /// A staged filter comes into view, and the one that had its name is dropped.
    TakeOver {
        filter: u64,
    },
    AddLayer {
        filter: u64,
        layer: LayerDefinition,
    },
    /// A window's clock reached this time, and what had expired by then is gone.
    Time {
        filter: u64,
        micros: u64,
    },
    Cursor {
        filter: u64,
        name: String,
        value: Vec<u8>,
    },
    StoreCursor {
        name: String,
        value: Vec<u8>,
    },
    /// The whole filter is gone at this time, or never.
    Expiry {
        filter: u64,
        micros: Option<u64>,
    },
    /// The filter gets this name, and any that had it is dropped.
    Rename {
        filter: u64,
        name: String,
    },
    /// What a job answered for its next keys.
    Job {
        filter: u64,
        piece: JobPiece,
    },
    /// A window's table begins a generation, which takes inserts until this time.
    AddGeneration {
        filter: u64,
        layer: u32,
        number: Generation,
        end_micros: u64,
    },
    /// Adds a staged filter, whole, unless its id is known.
    Stage {
        entry: Box<FilterEntry>,
        files: Vec<LoggedFile>,
    },
    /// So many bytes that mean nothing.
    #[serde(skip)]
    Padding(usize),
    /// Each of these set a bit in the layer.
    #[serde(skip)]
    Insert {
        filter: u64,
        layer: u32,
        digests: &'a [Digest],
    },
    /// The same, with no more of each digest than the layer takes.
    #[serde(skip)]
    Probes {
        filter: u64,
        kind: ProbeKind,
        #[serde(skip)]
        probes: &'a [u8],
    },
    /// Each of these was added to a table, or moved to its newest generation.
    #[serde(skip)]
    Enter {
        filter: u64,
        kind: EntryKind,
        // Or serde would borrow it, although it skips the variant.
        #[serde(skip)]
        entries: &'a [u8],
    },
    /// These were inserted and set no bit, but must be kept, or undo a removal.
    #[serde(skip)]
    Keep {
        filter: u64,
        digests: &'a [Digest],
    },
    #[serde(skip)]
    Remove {
        filter: u64,
        digests: &'a [Digest],
    },
    /// These were removed from a window, whose bits for them are gone by this time.
    #[serde(skip)]
    RemoveUntil {
        filter: u64,
        micros: u64,
        digests: &'a [Digest],
    },
}

/// What two lists must have in common to be one: the tag, the filter, and the word that follows.
pub(super) type ListKey = (u32, u64, u64);

impl<'a> Record<'a> {
    /// `None` if the filter is too large, or has pages on disk.
    pub fn stage(entry: &FilterEntry, files: &Files) -> Option<Self> {
        let files = files.values().map(|file| file.logged().cloned()).collect::<Option<_>>()?;
        let is_short = PackedFilter::of(entry).memory_bytes() <= STAGED_ENTRY_BYTES_MAX;
        is_short
            .then(|| Self::Stage { entry: Box::new(entry.clone()), files })
            .filter(Self::is_valid)
    }

    /// For a record that is a list of digests or entries.
    #[inline]
    pub(super) fn as_list(&self) -> Option<(ListKey, &'a [u8])> {
        let (key, digests) = match *self {
            Self::Enter { filter, kind, entries } => {
                return Some(((ENTER, filter, kind.word()), entries));
            }
            Self::Probes { filter, kind, probes } => {
                return Some(((PROBES, filter, kind.word()), probes));
            }
            Self::Insert { filter, layer, digests } => ((INSERT, filter, layer.into()), digests),
            Self::Keep { filter, digests } => ((KEEP, filter, 0), digests),
            Self::Remove { filter, digests } => ((REMOVE, filter, 0), digests),
            Self::RemoveUntil { filter, micros, digests } => {
                ((REMOVE_UNTIL, filter, micros), digests)
            }
            _ => return None,
        };
        Some((key, bytemuck::cast_slice(digests)))
    }

    /// The filter that the record is about.
    pub fn filter(&self) -> Option<u64> {
        match *self {
            Self::Padding(_) | Self::NextSegment { .. } | Self::StoreCursor { .. } => None,
            Self::Create { ref definition, .. } => Some(definition.id),
            Self::Stage { ref entry, .. } => Some(entry.definition.id),
            Self::Drop { filter }
            | Self::TakeOver { filter }
            | Self::AddLayer { filter, .. }
            | Self::Time { filter, .. }
            | Self::Cursor { filter, .. }
            | Self::AddGeneration { filter, .. }
            | Self::Insert { filter, .. }
            | Self::Probes { filter, .. }
            | Self::Enter { filter, .. }
            | Self::Keep { filter, .. }
            | Self::Remove { filter, .. }
            | Self::RemoveUntil { filter, .. }
            | Self::Expiry { filter, .. }
            | Self::Job { filter, .. }
            | Self::Rename { filter, .. } => Some(filter),
        }
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        match (self.as_list(), self) {
            (Some(((tag, filter, detail), items)), _) => {
                header::put_section(out, tag, &[bytemuck::bytes_of(&[filter, detail]), items]);
            }
            (None, &Self::Padding(bytes)) => header::put_section(out, PADDING, &[&vec![0; bytes]]),
            (None, value) => header::put_value(out, VALUE, value),
        }
    }

    /// Decodes a frame's body in today's format. [`Record::all_valid`] must follow.
    pub(super) fn decode_sections(mut body: &'a [u8]) -> Result<Vec<Self>, Unreadable> {
        let mut records = Vec::new();
        while !body.is_empty() {
            let (tag, section) = header::take_section(&mut body)?;
            records.push(Self::decode(tag, section)?);
        }
        Ok(records)
    }

    pub(super) fn all_valid(records: Vec<Self>) -> Result<Vec<Self>, Unreadable> {
        records.iter().all(Self::is_valid).then_some(records).ok_or(IMPOSSIBLE)
    }

    fn decode(tag: u32, section: &'a [u8]) -> Result<Self, Unreadable> {
        let packed = || {
            let (head, items) = section.split_first_chunk::<16>().ok_or(IMPOSSIBLE)?;
            let [filter, word]: [u64; 2] = bytemuck::pod_read_unaligned(head);
            Ok((filter, word, items))
        };
        match tag {
            VALUE => header::value(section),
            PADDING => Ok(Self::Padding(section.len())),
            INSERT => {
                let (filter, layer, digests) = digest_list(section)?;
                Ok(Self::Insert {
                    filter,
                    layer: layer.try_into().map_err(|_| IMPOSSIBLE)?,
                    digests,
                })
            }
            ENTER => {
                let (filter, word, entries) = packed()?;
                let is_whole = |kind: &EntryKind| entries.len().is_multiple_of(kind.bytes());
                let kind = EntryKind::from_word(word).filter(is_whole).ok_or(IMPOSSIBLE)?;
                Ok(Self::Enter { filter, kind, entries })
            }
            PROBES => {
                let (filter, word, probes) = packed()?;
                let is_whole = |kind: &ProbeKind| probes.len().is_multiple_of(kind.bytes());
                let kind = ProbeKind::from_word(word).filter(is_whole).ok_or(IMPOSSIBLE)?;
                Ok(Self::Probes { filter, kind, probes })
            }
            KEEP => digest_list(section).map(|(filter, _, digests)| Self::Keep { filter, digests }),
            REMOVE => {
                digest_list(section).map(|(filter, _, digests)| Self::Remove { filter, digests })
            }
            REMOVE_UNTIL => digest_list(section)
                .map(|(filter, micros, digests)| Self::RemoveUntil { filter, micros, digests }),
            _ => Err(Unreadable::Newer(format!("log record {tag}"))),
        }
    }

    fn is_valid(&self) -> bool {
        match self {
            Self::Create { definition, .. } => definition.is_valid(),
            Self::Stage { entry, files } => {
                let mut used = entry.page_maps().flat_map(|page_map| page_map.uses.keys());
                entry.staged
                    && entry.is_valid()
                    && files.iter().all(LoggedFile::is_valid)
                    && used.all(|&id| files.iter().any(|file| file.id == id))
            }
            Self::AddLayer { layer, .. } => layer.is_valid() && layer.spec.can_begin_empty(),
            Self::AddGeneration { number, .. } => *number <= GenerationEntry::NUMBER_MAX,
            Self::Rename { name, .. } => (1..=NAME_BYTES_MAX).contains(&name.len()),
            Self::Job { piece, .. } => piece.is_valid(),
            _ => true,
        }
    }
}

/// The filter, the word that follows it, and the digests.
pub(super) fn digest_list(section: &[u8]) -> Result<(u64, u64, &[Digest]), Unreadable> {
    let all: &[Digest] = bytemuck::try_cast_slice(section).map_err(|_| IMPOSSIBLE)?;
    let (head, digests) = all.split_first().ok_or(IMPOSSIBLE)?;
    Ok((head.high, head.low, digests))
}
