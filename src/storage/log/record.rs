//! What the log says happened. Replay repeats these decisions and makes none of its own.

use crate::filter::Digest;
use crate::storage::header::{self, Unreadable};
use crate::storage::pages::{FilterDefinition, Imported, LayerDefinition, NAME_BYTES_MAX};

const PADDING: u32 = 1;
const NEXT_SEGMENT: u32 = 2;
const CREATE: u32 = 3;
const DROP: u32 = 4;
const TAKE_OVER: u32 = 5;
const ADD_LAYER: u32 = 6;
const TIME: u32 = 7;
const CURSOR: u32 = 8;
const INSERT: u32 = 9;
const KEEP: u32 = 10;
const REMOVE: u32 = 11;
const STORE_CURSOR: u32 = 12;
/// No record of its own: it is part of the Create before it.
const NO_RENEW: u32 = 13;
const EXPIRY: u32 = 14;
const REMOVE_UNTIL: u32 = 15;
const RENAME: u32 = 16;
/// No record of its own: it gives the Create before it another library's hash.
const IMPORTED: u32 = 17;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Record<'a> {
    /// So many bytes that mean nothing.
    Padding(usize),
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
    /// Each of these set a bit in the layer.
    Insert {
        filter: u64,
        layer: u32,
        digests: &'a [Digest],
    },
    /// These were inserted and set no bit, but must be kept, or undo a removal.
    Keep {
        filter: u64,
        digests: &'a [Digest],
    },
    Remove {
        filter: u64,
        digests: &'a [Digest],
    },
    /// These were removed from a window, whose bits for them are gone by this time.
    RemoveUntil {
        filter: u64,
        micros: u64,
        digests: &'a [Digest],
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
}

/// What two lists of digests must have in common to be one: tag, filter and layer.
pub(super) type ListKey = (u32, u64, u32);

impl<'a> Record<'a> {
    #[inline]
    pub(super) fn as_list(&self) -> Option<(ListKey, &'a [Digest])> {
        match *self {
            Self::Insert { filter, layer, digests } => Some(((INSERT, filter, layer), digests)),
            Self::Keep { filter, digests } => Some(((KEEP, filter, 0), digests)),
            Self::Remove { filter, digests } => Some(((REMOVE, filter, 0), digests)),
            _ => None,
        }
    }

    /// The filter that the record is about.
    pub fn filter(&self) -> Option<u64> {
        match *self {
            Self::Padding(_) | Self::NextSegment { .. } | Self::StoreCursor { .. } => None,
            Self::Create { ref definition, .. } => Some(definition.id),
            Self::Drop { filter }
            | Self::TakeOver { filter }
            | Self::AddLayer { filter, .. }
            | Self::Time { filter, .. }
            | Self::Cursor { filter, .. }
            | Self::Insert { filter, .. }
            | Self::Keep { filter, .. }
            | Self::Remove { filter, .. }
            | Self::RemoveUntil { filter, .. }
            | Self::Expiry { filter, .. }
            | Self::Rename { filter, .. } => Some(filter),
        }
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let mut list = |tag, filter: u64, detail: u64, digests: &[Digest]| {
            let head = [filter, detail];
            header::put_section(
                out,
                tag,
                &[bytemuck::bytes_of(&head), bytemuck::cast_slice(digests)],
            );
        };
        match self {
            &Self::Insert { filter, layer, digests } => list(INSERT, filter, layer.into(), digests),
            &Self::Keep { filter, digests } => list(KEEP, filter, 0, digests),
            &Self::Remove { filter, digests } => list(REMOVE, filter, 0, digests),
            &Self::RemoveUntil { filter, micros, digests } => {
                list(REMOVE_UNTIL, filter, micros, digests)
            }
            &Self::Padding(bytes) => header::put_section(out, PADDING, &[&vec![0; bytes]]),
            Self::NextSegment { bytes } => header::put_value(out, NEXT_SEGMENT, bytes),
            Self::Create { definition, staged } => {
                header::put_value(out, CREATE, &(definition, staged));
                if !definition.settings.renews() {
                    header::put_section(out, NO_RENEW, &[]);
                }
                if let Some(imported) = Imported::of(definition, &[]) {
                    header::put_value(out, IMPORTED, &imported);
                }
            }
            Self::Drop { filter } => header::put_value(out, DROP, filter),
            Self::TakeOver { filter } => header::put_value(out, TAKE_OVER, filter),
            Self::AddLayer { filter, layer } => header::put_value(out, ADD_LAYER, &(filter, layer)),
            Self::Time { filter, micros } => header::put_value(out, TIME, &(filter, micros)),
            Self::Cursor { filter, name, value } => {
                header::put_value(out, CURSOR, &(filter, name, value));
            }
            Self::StoreCursor { name, value } => {
                header::put_value(out, STORE_CURSOR, &(name, value))
            }
            Self::Expiry { filter, micros } => header::put_value(out, EXPIRY, &(filter, micros)),
            Self::Rename { filter, name } => header::put_value(out, RENAME, &(filter, name)),
        }
    }

    /// Decodes a frame's body, which is aligned to 8 bytes in memory.
    pub(crate) fn decode_all(mut body: &'a [u8]) -> Result<Vec<Self>, Unreadable> {
        let mut records = Vec::new();
        while !body.is_empty() {
            match (header::take_section(&mut body)?, records.last_mut()) {
                ((NO_RENEW, _), Some(Self::Create { definition, .. })) => {
                    definition.stop_renewing()?
                }
                ((IMPORTED, section), Some(Self::Create { definition, .. })) => {
                    header::value::<Imported>(section)?.apply(definition, &mut [])?;
                }
                ((tag, section), _) => records.push(Self::decode(tag, section)?),
            }
        }
        Ok(records)
    }

    fn decode(tag: u32, section: &'a [u8]) -> Result<Self, Unreadable> {
        let impossible = || Unreadable::Damaged("a record holds an impossible value");
        let list = || {
            let all: &[Digest] = bytemuck::try_cast_slice(section).map_err(|_| impossible())?;
            let (head, digests) = all.split_first().ok_or_else(impossible)?;
            Ok((head.high, head.low, digests))
        };
        let record = match tag {
            PADDING => Self::Padding(section.len()),
            NEXT_SEGMENT => Self::NextSegment { bytes: header::value(section)? },
            CREATE => header::value(section)
                .map(|(definition, staged)| Self::Create { definition, staged })?,
            DROP => Self::Drop { filter: header::value(section)? },
            TAKE_OVER => Self::TakeOver { filter: header::value(section)? },
            ADD_LAYER => {
                header::value(section).map(|(filter, layer)| Self::AddLayer { filter, layer })?
            }
            TIME => header::value(section).map(|(filter, micros)| Self::Time { filter, micros })?,
            CURSOR => header::value(section).map(|(filter, name, value)| Self::Cursor {
                filter,
                name,
                value,
            })?,
            INSERT => {
                let (filter, layer, digests) = list()?;
                Self::Insert { filter, layer: layer.try_into().map_err(|_| impossible())?, digests }
            }
            KEEP => list().map(|(filter, _, digests)| Self::Keep { filter, digests })?,
            REMOVE => list().map(|(filter, _, digests)| Self::Remove { filter, digests })?,
            STORE_CURSOR => {
                header::value(section).map(|(name, value)| Self::StoreCursor { name, value })?
            }
            NO_RENEW => return Err(impossible()),
            EXPIRY => {
                header::value(section).map(|(filter, micros)| Self::Expiry { filter, micros })?
            }
            REMOVE_UNTIL => list().map(|(filter, micros, digests)| Self::RemoveUntil {
                filter,
                micros,
                digests,
            })?,
            RENAME => header::value(section).map(|(filter, name)| Self::Rename { filter, name })?,
            _ => return Err(Unreadable::Newer(format!("log record {tag}"))),
        };
        match &record {
            Self::Create { definition, .. } if !definition.is_valid() => Err(impossible()),
            Self::AddLayer { layer, .. } if !layer.is_valid() => Err(impossible()),
            Self::Rename { name, .. } if !(1..=NAME_BYTES_MAX).contains(&name.len()) => {
                Err(impossible())
            }
            _ => Ok(record),
        }
    }
}
