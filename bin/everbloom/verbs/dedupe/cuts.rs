//! Going on with a job whose input once ended in the middle of a line, as a broken download or a log
//! that is being written does.
//!
//! That run took the start of the line for a key, and the job's checksum has it for good. So a run
//! that finds the line longer gives the job that start first, and drops the answer for it.

use std::borrow::Cow;
use std::collections::VecDeque;

use everbloom::internal::Cut;

pub struct Cuts {
    /// Those that the input has yet to reach, in order.
    ahead: VecDeque<Cut>,
    /// The places in the job of the starts that were put in, until their answers come.
    put_in: VecDeque<u64>,
    given: u64,
    answered: u64,
    dropped: u64,
    last_key_bytes: usize,
}

impl Cuts {
    pub fn new(cuts: Vec<Cut>) -> Self {
        let (ahead, put_in) = (cuts.into(), VecDeque::new());
        Self { ahead, put_in, given: 0, answered: 0, dropped: 0, last_key_bytes: 0 }
    }

    /// The input's next keys, as the job has them.
    pub fn with_starts<'a>(&mut self, keys: &'a [&'a [u8]]) -> Cow<'a, [&'a [u8]]> {
        self.last_key_bytes = keys.last().map_or(self.last_key_bytes, |key| key.len());
        let mut keys = Cow::Borrowed(keys);
        while let Some(cut) = self.ahead.pop_front_if(|it| it.key < self.given + keys.len() as u64)
        {
            let place = (cut.key - self.given) as usize;
            let key = keys[place];
            if key.len() > cut.bytes as usize {
                keys.to_mut().insert(place, &key[..cut.bytes as usize]);
                self.put_in.push_back(cut.key);
            }
        }
        self.given += keys.len() as u64;
        keys
    }

    /// Leaves the answers for the input's own keys, of the job's next ones.
    pub fn drop_starts(&mut self, answers: &mut Vec<bool>) {
        let mut first = self.answered;
        self.answered += answers.len() as u64;
        while let Some(key) = self.put_in.pop_front_if(|key| *key < self.answered) {
            answers.remove((key - first) as usize);
            (first, self.dropped) = (first + 1, self.dropped + 1);
        }
    }

    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    pub fn last_key_bytes(&self) -> u32 {
        self.last_key_bytes as u32
    }
}
