//! The records of format 1, in a store's log or in a backup's.

use super::filter::{Definition, Imported, KEY_OPTIONS, LayerDefinition, stop_renewing};
use crate::storage::header::{Unreadable, take_section, value};
use crate::storage::records::{Record, digest_list};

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
/// Part of the Create before it.
const NO_RENEW: u32 = 13;
const EXPIRY: u32 = 14;
const REMOVE_UNTIL: u32 = 15;
const RENAME: u32 = 16;
/// Part of the Create before it.
const IMPORTED: u32 = 17;

const IMPOSSIBLE: Unreadable = Unreadable::Damaged("a record holds an impossible value");

/// Later formats use other tags, so a frame tells its format even where its header is lost.
pub(crate) fn is_record(tag: u32) -> bool {
    (PADDING..=IMPORTED).contains(&tag)
}

/// Converts a frame's body, which is aligned to 8 bytes in memory.
pub(crate) fn records(mut body: &[u8]) -> Result<Vec<Record<'_>>, Unreadable> {
    let mut records = Vec::new();
    while !body.is_empty() {
        match (take_section(&mut body)?, records.last_mut()) {
            ((NO_RENEW, _), Some(Record::Create { definition, .. })) => stop_renewing(definition)?,
            ((IMPORTED, section), Some(Record::Create { definition, .. })) => {
                value::<Imported>(section)?.apply(definition, &mut [])?;
            }
            ((tag, section), _) => records.push(record(tag, section)?),
        }
    }
    // No record changes a setting. Without these options, a command that gives them still finds its
    // keys, and one that does not reads as it always did.
    records.retain(|record| !matches!(record, Record::Cursor { name, .. } if name == KEY_OPTIONS));
    Ok(records)
}

fn record(tag: u32, section: &[u8]) -> Result<Record<'_>, Unreadable> {
    match tag {
        PADDING => Ok(Record::Padding(section.len())),
        NEXT_SEGMENT => value(section).map(|bytes| Record::NextSegment { bytes }),
        CREATE => value(section).map(|(definition, staged): (Definition, _)| Record::Create {
            definition: definition.convert(),
            staged,
        }),
        DROP => value(section).map(|filter| Record::Drop { filter }),
        TAKE_OVER => value(section).map(|filter| Record::TakeOver { filter }),
        ADD_LAYER => value(section).map(|(filter, layer): (_, LayerDefinition)| Record::AddLayer {
            filter,
            layer: layer.convert(),
        }),
        TIME => value(section).map(|(filter, micros)| Record::Time { filter, micros }),
        CURSOR => {
            value(section).map(|(filter, name, value)| Record::Cursor { filter, name, value })
        }
        INSERT => digest_list(section).and_then(|(filter, layer, digests)| {
            Ok(Record::Insert { filter, layer: layer.try_into().map_err(|_| IMPOSSIBLE)?, digests })
        }),
        KEEP => digest_list(section).map(|(filter, _, digests)| Record::Keep { filter, digests }),
        REMOVE => {
            digest_list(section).map(|(filter, _, digests)| Record::Remove { filter, digests })
        }
        STORE_CURSOR => value(section).map(|(name, value)| Record::StoreCursor { name, value }),
        EXPIRY => value(section).map(|(filter, micros)| Record::Expiry { filter, micros }),
        REMOVE_UNTIL => digest_list(section).map(|(filter, micros, digests)| Record::RemoveUntil {
            filter,
            micros,
            digests,
        }),
        RENAME => value(section).map(|(filter, name)| Record::Rename { filter, name }),
        _ => Err(IMPOSSIBLE),
    }
}
