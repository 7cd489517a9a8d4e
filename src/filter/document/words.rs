//! From a text to its words, and its n-grams. `docs/format.md` has the rule.

use super::characters::{CHARACTERS, Class};

/// So many bytes of ASCII are read at a time.
const BLOCK: usize = 256;
const DOT_ABOVE: char = '\u{307}';

/// For each ASCII byte, its small letter or its digit, or else a space.
const ASCII: [u8; 256] = {
    let (mut table, mut byte) = ([b' '; 256], 0u8);
    while byte.is_ascii() {
        if byte.is_ascii_alphanumeric() {
            table[byte as usize] = byte.to_ascii_lowercase();
        }
        byte += 1;
    }
    table
};

/// What the last word may still take.
#[derive(Clone, Copy, Default, PartialEq)]
enum Last {
    /// Nothing: it has ended, or there is none.
    #[default]
    Ended,
    /// Letters and marks.
    Letters,
    /// Marks.
    Alone,
    /// Marks, and a letter that would otherwise stand alone.
    Leading,
}

/// The words of one text at a time. It keeps its buffers for the next.
#[derive(Default)]
pub(super) struct Words {
    /// A space follows each word, so an n-gram is a slice of this and needs no copy.
    spelled: Vec<u8>,
    /// Where each word starts, and where one more would.
    starts: Vec<usize>,
    last: Last,
}

impl Words {
    /// Calls `take` with each run of `n` words in `text`, joined by spaces, in order and with
    /// repeats. A shorter text gives all its words as one, and a text with none gives its symbols.
    #[inline(always)]
    pub fn for_each_ngram(&mut self, text: &[u8], n: usize, mut take: impl FnMut(&[u8])) {
        self.read(text);
        let words = self.starts.len() - 1;
        if words == 0 {
            self.spelled.extend(text.iter().filter(|byte| !byte.is_ascii_whitespace()));
            return take(&self.spelled);
        }
        for (&start, &next) in self.starts.iter().zip(&self.starts[n.min(words)..]) {
            take(&self.spelled[start..next - 1]);
        }
    }

    fn read(&mut self, mut text: &[u8]) {
        self.spelled.clear();
        self.starts.clear();
        self.starts.push(0);
        while !text.is_empty() {
            let block = &text[..text.len().min(BLOCK)];
            let ascii = if block.is_ascii() { block.len() } else { run_of(block, true) };
            let taken = if ascii > 0 { ascii } else { run_of(text, false) };
            let run = text.split_off(..taken).expect("a run is part of the text");
            if ascii > 0 { self.read_ascii(run) } else { self.read_other(run) }
        }
        self.end_word();
    }

    /// Has no branch on a byte, since the end of each word would be guessed wrong.
    fn read_ascii(&mut self, run: &[u8]) {
        if self.last != Last::Letters {
            self.end_word();
        }
        if run.len() < 8 {
            // Such as a space between words of another script, which is not worth the buffers.
            for &byte in run {
                match ASCII[usize::from(byte)] {
                    b' ' => self.end_word(),
                    letter => self.push_letter(letter),
                }
            }
            return;
        }
        let (mut spelled, mut spaces) = ([0; BLOCK], [0u8; BLOCK]);
        let (mut length, mut count, mut in_word) = (0, 0, self.last == Last::Letters);
        for &byte in run {
            let byte = ASCII[usize::from(byte)];
            let is_letter = byte != b' ';
            spelled[length % BLOCK] = byte;
            spaces[count % BLOCK] = length as u8;
            count += usize::from(in_word & !is_letter);
            length += usize::from(in_word | is_letter);
            in_word = is_letter;
        }
        let base = self.spelled.len();
        self.starts.extend(spaces[..count].iter().map(|&space| base + usize::from(space) + 1));
        self.spelled.extend_from_slice(&spelled[..length]);
        self.last = if in_word { Last::Letters } else { Last::Ended };
    }

    fn read_other(&mut self, run: &[u8]) {
        let characters = &*CHARACTERS;
        for chunk in run.utf8_chunks() {
            for character in chunk.valid().chars() {
                characters.read(character, |character, class| self.push(character, class));
            }
            // Text in another encoding keeps its letters, so that its words stay distinct.
            chunk.invalid().iter().for_each(|&byte| self.push_letter(byte));
        }
    }

    #[inline(always)]
    fn push(&mut self, character: char, class: Class) {
        let last = match (class, self.last) {
            (Class::Separator, _) => return self.end_word(),
            (Class::Ignored, _) | (Class::Mark, Last::Ended) => return,
            // The Turkish capital of i has a dot, which would otherwise stay.
            (Class::Mark, _) if character == DOT_ABOVE && self.spelled.ends_with(b"i") => return,
            (Class::Mark, last) | (Class::Letter, last @ Last::Letters) => last,
            (Class::Alone, Last::Leading) => Last::Alone,
            (Class::Letter, _) => self.begin(Last::Letters),
            (Class::Leading, _) => self.begin(Last::Leading),
            (Class::Alone, _) => self.begin(Last::Alone),
        };
        // A copy of constant length is one store.
        let (mut bytes, end) = ([0; 4], self.spelled.len() + character.len_utf8());
        character.encode_utf8(&mut bytes);
        self.spelled.extend_from_slice(&bytes);
        self.spelled.truncate(end);
        self.last = last;
    }

    fn push_letter(&mut self, byte: u8) {
        if self.last != Last::Letters {
            self.last = self.begin(Last::Letters);
        }
        self.spelled.push(byte);
    }

    #[inline(always)]
    fn begin(&mut self, word: Last) -> Last {
        self.end_word();
        word
    }

    #[inline(always)]
    fn end_word(&mut self) {
        if std::mem::take(&mut self.last) != Last::Ended {
            self.spelled.push(b' ');
            self.starts.push(self.spelled.len());
        }
    }
}

/// How many bytes at the start of `text` are ASCII, or are not.
fn run_of(text: &[u8], ascii: bool) -> usize {
    text.iter().position(|byte| byte.is_ascii() != ascii).unwrap_or(text.len())
}
