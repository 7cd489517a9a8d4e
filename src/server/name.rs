//! A Redis key is any bytes, and a name in a store is text.
//!
//! Bytes that are not UTF-8 are stored as U+FDD0 and their hexadecimal. So is text that already
//! has that form, so that no two keys share a name.

use std::borrow::Cow;

use super::reply::Refusal;
use crate::storage::pages::NAME_BYTES_MAX;

const MARK: &str = "\u{fdd0}";
const ESCAPED_BYTES_MAX: usize = (NAME_BYTES_MAX - MARK.len()) / 2;

/// The name that a client's bytes are stored under.
pub fn stored(bytes: &[u8]) -> Result<Cow<'_, str>, Refusal> {
    if let Some(text) = as_itself(bytes) {
        return Ok(text.into());
    }
    if bytes.len() > ESCAPED_BYTES_MAX {
        return Err(Refusal::new(format_args!(
            "a name that is not UTF-8 text may have at most {ESCAPED_BYTES_MAX} bytes"
        )));
    }
    Ok(format!("{MARK}{}", hex::encode(bytes)).into())
}

/// The bytes that clients know a stored name by.
pub fn shown(name: String) -> Vec<u8> {
    unescaped(&name).unwrap_or_else(|| name.into_bytes())
}

fn as_itself(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| unescaped(text).is_none())
}

fn unescaped(name: &str) -> Option<Vec<u8>> {
    let digits = name.strip_prefix(MARK).filter(|_| name.len() <= NAME_BYTES_MAX)?;
    let bytes = hex::decode(digits).ok()?;
    (hex::encode(&bytes) == digits && as_itself(&bytes).is_none()).then_some(bytes)
}
