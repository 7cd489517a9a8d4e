//! What each character is to a word.
//!
//! The table is part of the file format. It holds Unicode 14.0 for good: with the standard
//! library's tables, a new compiler would give a stored document other keys.

use std::sync::LazyLock;

use foldhash::HashMap;

/// How a character takes part in a word.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// A letter or a digit of a script that puts spaces between words.
    Letter,
    /// Space, punctuation or a symbol.
    Separator,
    /// It only changes how a word looks, as a soft hyphen does.
    Ignored,
    /// An accent or a vowel that belongs to the character before it.
    Mark,
    /// A Thai or Lao vowel that belongs to the character after it.
    Leading,
    /// A letter of a script without spaces, which counts as a word.
    Alone,
}

pub(super) struct Characters {
    /// By code point. `None` for a character that is replaced.
    classes: Vec<Option<Class>>,
    /// Folded in case and decomposed. No replacement is itself replaced.
    replacements: HashMap<char, Box<[char]>>,
}

/// Built when the first text comes that is not ASCII.
pub(super) static CHARACTERS: LazyLock<Characters> = LazyLock::new(|| {
    Characters::parse(include_str!("characters.txt")).expect("the table is sound")
});

const HANGUL_SYLLABLES: std::ops::RangeInclusive<usize> = 0xAC00..=0xD7A3;

impl Characters {
    fn parse(table: &str) -> Option<Self> {
        let point = |hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?);
        let mut classes = vec![Some(Class::Letter); char::MAX as usize + 1];
        let mut replacements = HashMap::default();
        for line in table.lines() {
            let (name, items) = line.split_once(' ')?;
            let class = match name {
                "separator" => Some(Class::Separator),
                "ignored" => Some(Class::Ignored),
                "mark" => Some(Class::Mark),
                "leading" => Some(Class::Leading),
                "alone" => Some(Class::Alone),
                "replaced" => None,
                _ => return None,
            };
            for item in items.split(' ') {
                let (first, rest) = item.split_once(['-', '='])?;
                let first = point(first)?;
                if class.is_some() {
                    classes[first as usize..=point(rest)? as usize].fill(class);
                } else {
                    classes[first as usize] = None;
                    replacements.insert(first, rest.split(',').map(point).collect::<Option<_>>()?);
                }
            }
        }
        classes[HANGUL_SYLLABLES].fill(None);
        Some(Self { classes, replacements })
    }

    /// Calls `take` with what `character` is read as.
    #[inline(always)]
    pub fn read(&self, character: char, mut take: impl FnMut(char, Class)) {
        if let Some(class) = self.classes[character as usize] {
            take(character, class);
        } else if HANGUL_SYLLABLES.contains(&(character as usize)) {
            jamo(character).for_each(|letter| take(letter, Class::Letter));
        } else {
            for &part in &self.replacements[&character] {
                take(part, self.classes[part as usize].expect("no replacement is replaced"));
            }
        }
    }
}

/// The two or three letters of a Hangul syllable, by Unicode's formula.
fn jamo(syllable: char) -> impl Iterator<Item = char> {
    let index = syllable as u32 - *HANGUL_SYLLABLES.start() as u32;
    let (first, vowel, last) = (index / (21 * 28), index / 28 % 21, index % 28);
    let letters = [0x1100 + first, 0x1161 + vowel, 0x11A7 + last];
    letters.into_iter().take(if last == 0 { 2 } else { 3 }).filter_map(char::from_u32)
}
