//! Whether a filter was given its whole numbers as text or as integers.
//!
//! `7` and `"7"` are two keys, but the same column of a file is text to the command line and
//! integers to pandas, and to pandas text again on the day that one cell holds a letter. Neither
//! can be turned into the other, since `007` is read as 7. So the filter remembers which it got, and
//! the other is refused, where each of its keys would look new.

use crate::error::{Error, Result};

/// How some keys give whole numbers: those of one call, or all that a filter has recorded.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Numbers(u8);

// These bits are stored.
const TEXT: u8 = 1;
const INTEGERS: u8 = 2;
const IN_DATA: u8 = 4;
const BOTH: u8 = TEXT | INTEGERS;

impl Numbers {
    /// Where a filter remembers it. A cursor is cleared, exported and rolled back with the keys.
    pub const CURSOR: &str = "everbloom-numbers";

    /// For values whose types a program chose. It may mix the two, as long as no data has a say.
    #[inline]
    pub fn in_program(text: bool, integers: bool) -> Self {
        Self(if text { TEXT } else { 0 } | if integers { INTEGERS } else { 0 })
    }

    /// For the keys of a file or a column, whose type is whatever its reader made of it.
    pub fn in_data(text: bool, integers: bool) -> Self {
        Self(Self::in_program(text, integers).0 | if text || integers { IN_DATA } else { 0 })
    }

    /// Whether a key is the text of a whole number, such as `-7`, `007` or `7.0`.
    #[inline]
    pub fn is_text(key: &[u8]) -> bool {
        let digits = key.strip_prefix(b"-").unwrap_or(key);
        digits.first().is_some_and(u8::is_ascii_digit)
            && digits.len() <= 22
            && digits.strip_suffix(b".0").unwrap_or(digits).iter().all(u8::is_ascii_digit)
    }

    /// Refuses these keys if they would miss the filter's numbers. Otherwise it gives the cursor's
    /// new value, if there is one, which whoever records the keys must store no later than them.
    ///
    /// A filter that has keys and no cursor refuses nothing and never gets one: it may hold either
    /// kind, and the program that stored those must go on finding them.
    pub fn admit(
        self,
        filter: &str,
        cursor: Option<&[u8]>,
        is_empty: impl FnOnce() -> bool,
    ) -> Result<Option<Vec<u8>>> {
        let held = cursor.and_then(<[u8]>::first).copied();
        let clashes = |held: u8| held & BOTH != BOTH && held | self.0 == BOTH | IN_DATA;
        let kept = match held {
            Some(held) if !clashes(held) => held,
            _ if is_empty() => 0,
            Some(held) => return Err(refusal(filter, held)),
            None => return Ok(None),
        };
        if clashes(kept) {
            return Err(refusal(filter, kept));
        }
        Ok(Some(kept | self.0).filter(|&all| held != Some(all)).map(|all| vec![all]))
    }
}

fn refusal(filter: &str, held: u8) -> Error {
    Error::Invalid(match held & BOTH {
        TEXT => format!(
            "filter {filter:?} holds whole numbers as text, so integers would all look new; give \
             them as text: str(number), or a column that was read with dtype=str"
        ),
        INTEGERS => format!(
            "filter {filter:?} holds whole numbers as integers, from Python, so numbers in text \
             would all look new; give them as integers from there, or fill a new filter with text \
             alone, such as a column that was read with dtype=str"
        ),
        _ => format!(
            "the keys for filter {filter:?} hold whole numbers both as text and as integers, which \
             are different keys; read the column with dtype=str"
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Records each in turn, in a filter that starts empty, and tells which were admitted.
    fn admitted<const N: usize>(calls: [Numbers; N]) -> [bool; N] {
        let mut cursor: Option<Vec<u8>> = None;
        calls.map(|given| {
            let value = given.admit("f", cursor.as_deref(), || cursor.is_none());
            value.map(|value| cursor = value.or(cursor.take())).is_ok()
        })
    }

    #[test]
    fn only_a_program_may_mix_text_and_integers() {
        let kinds = [(false, false), (true, false), (false, true), (true, true)];
        let [words, text, integers, both] = kinds.map(|(a, b)| Numbers::in_data(a, b));
        let [_, own_text, own_integers, _] = kinds.map(|(a, b)| Numbers::in_program(a, b));
        assert_eq!(admitted([words, text, integers, own_integers]), [true, true, false, false]);
        assert_eq!(admitted([own_integers, text, words, integers]), [true, false, true, true]);
        assert_eq!(admitted([both, integers, own_text]), [false, true, false]);
        assert_eq!(admitted([own_text, own_integers, text, integers]), [true; 4]);
    }

    #[test]
    fn unknown_keys_bind_nobody_and_nor_do_those_that_have_gone() {
        let integers = Numbers::in_data(false, true);
        assert_eq!(integers.admit("f", None, || false).ok(), Some(None));
        let after_text = integers.admit("f", Some(&[TEXT | IN_DATA]), || true);
        assert_eq!(after_text.ok(), Some(Some(vec![INTEGERS | IN_DATA])));
    }

    #[test]
    fn the_text_of_a_whole_number() {
        for number in ["0", "-7", "007", "7.0", "18446744073709551615"] {
            assert!(Numbers::is_text(number.as_bytes()), "{number}");
        }
        for other in ["", "-", ".0", "7.5", "7a", "10.0.0.1", &"1".repeat(32)] {
            assert!(!Numbers::is_text(other.as_bytes()), "{other}");
        }
    }
}
