//! A conversation with a store's writer, through two files in the store's directory.
//!
//! Each side makes one file, keeps it locked while it lives, and writes its messages there. It
//! opens the other's and removes the name, so a death leaves nothing behind. Making a file is the
//! proof that a process may write the store. A socket would need a check of its own for that, and
//! does not fit a long path.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::storage::disk::{Dir, File};

/// Follows the name of the asker's file, in that of the writer's.
const REPLY: &str = ".reply";
/// The largest batch, and its request.
const MESSAGE_BYTES_MAX: u32 = 257 << 20;
/// A file system may refuse a write before its last block is taken.
const FULL_BYTES: u64 = 64 << 10;
const POLL_MIN: Duration = Duration::from_micros(50);
const POLL_MAX: Duration = Duration::from_millis(20);

/// The sides take turns. A file holds a count of messages in one byte, and the last one's length
/// and contents.
pub(crate) struct Channel {
    dir: Dir,
    name: String,
    ours: Option<File>,
    theirs: Option<File>,
    sent: u8,
    received: u8,
}

impl Channel {
    /// `name` is that of the asker's file.
    pub fn new(dir: &Dir, name: String) -> Self {
        Self { dir: dir.clone(), name, ours: None, theirs: None, sent: 0, received: 0 }
    }

    /// The asker's side, to be repeated until it gives `true`.
    pub fn call(&mut self) -> Result<bool> {
        if self.dir.open(&self.name)?.is_some() {
            return Ok(false);
        }
        self.theirs = self.dir.open(&self.reply_name())?;
        self.dir.remove(&self.reply_name())?;
        if self.theirs.is_none() {
            self.ours = self.dir.lock(&self.name)?;
        }
        Ok(self.theirs.is_some())
    }

    /// The writer's side. `None` if the asker is gone.
    pub fn accept(dir: &Dir, name: String) -> Result<Option<Self>> {
        let mut channel = Self::new(dir, name);
        channel.theirs = dir.open(&channel.name)?.filter(File::is_locked);
        if channel.theirs.is_some() {
            channel.ours = dir.lock(&channel.reply_name())?;
        }
        dir.remove(&channel.name)?;
        Ok(channel.ours.is_some().then_some(channel))
    }

    pub fn send(&mut self, message: &[u8]) -> Result<()> {
        let ours = self.ours.as_ref().expect("it is connected");
        self.sent = self.sent.wrapping_add(1);
        ours.write_at(&(message.len() as u32).to_le_bytes(), 1)?;
        ours.write_at(message, 5)?;
        // Last, and alone: one byte cannot be read half written.
        ours.write_at(&[self.sent], 0)
    }

    /// Waits while `is_wanted`. `None` if that ends, or the other side has gone.
    pub fn receive(&mut self, is_wanted: impl Fn() -> bool) -> Result<Option<Vec<u8>>> {
        self.await_message(is_wanted)?.map(|len| self.read_message(len)).transpose()
    }

    /// The first half of [`Channel::receive`], which gives the message's length.
    pub fn await_message(&mut self, is_wanted: impl Fn() -> bool) -> Result<Option<usize>> {
        let (theirs, since) = (self.theirs.as_ref().expect("it is connected"), Instant::now());
        let (mut count, mut len) = ([self.received], [0; 4]);
        while count == [self.received] {
            sleep((since.elapsed() / 8).clamp(POLL_MIN, POLL_MAX));
            // In this order, so that a last message is not missed.
            let may_come = is_wanted() && theirs.is_locked();
            theirs.read_at(&mut count, 0)?;
            if count == [self.received] && !may_come {
                return Ok(None);
            }
        }
        [self.received] = count;
        theirs.read_at(&mut len, 1)?;
        Ok(Some(u32::from_le_bytes(len).min(MESSAGE_BYTES_MAX) as usize))
    }

    pub fn read_message(&self, len: usize) -> Result<Vec<u8>> {
        let mut message = vec![0; len];
        self.theirs.as_ref().expect("it is connected").read_at(&mut message, 5)?;
        Ok(message)
    }

    /// Whether a message that did not come may have found no room. What was written of it still
    /// takes its space, since this side has the file open.
    pub fn is_out_of_room(&self) -> bool {
        self.dir.free_bytes().is_ok_and(|free| free < FULL_BYTES)
    }

    fn reply_name(&self) -> String {
        format!("{}{REPLY}", self.name)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // An asker that finds its file gone, and no reply, calls again.
        let _ = self.dir.remove(&self.name);
        let _ = self.dir.remove(&self.reply_name());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::requests::{Request, ask};
    use crate::simulation::rig::{Rig, STORE};
    use crate::storage::context::Env;

    fn setting() -> (tempfile::TempDir, Dir, Channel) {
        let directory = tempfile::tempdir().unwrap();
        let dir = Dir::new(Env::default().disk, directory.path());
        let mut asker = Channel::new(&dir, "a".into());
        assert!(!asker.call().unwrap() && !asker.call().unwrap());
        (directory, dir, asker)
    }

    fn is_empty(dir: &Dir) -> bool {
        dir.list().unwrap().unwrap().is_empty()
    }

    #[test]
    fn messages_go_both_ways_until_one_side_is_gone_and_no_file_stays() {
        let (_directory, dir, mut asker) = setting();
        let mut writer = Channel::accept(&dir, "a".into()).unwrap().unwrap();
        assert!(asker.call().unwrap() && is_empty(&dir));
        // More than the count can hold, and each shorter than the last.
        for len in (0..300).rev() {
            let message = vec![len as u8; len];
            asker.send(&message).unwrap();
            assert_eq!(writer.receive(|| true).unwrap().unwrap(), message);
            assert_eq!(writer.receive(|| false).unwrap(), None);
        }
        writer.send(b"last").unwrap();
        drop(writer);
        assert_eq!(asker.receive(|| true).unwrap().unwrap(), b"last");
        assert_eq!(asker.receive(|| true).unwrap(), None);
    }

    #[test]
    fn an_answer_that_found_no_room_is_put_down_to_the_disk() {
        for (free_blocks, cause) in [(1, "the disk is full"), (1000, "stopped without an answer")] {
            let rig = Rig::new(1);
            let store = rig.options().open(STORE).unwrap();
            let dir = &store.context().dir;
            // The writer has taken the call, and gone with its file still empty.
            let mut asker = Channel::new(dir, "a".into());
            (asker.ours, asker.theirs) = (dir.lock("a").unwrap(), dir.create("a.reply").ok());
            rig.disk.set_free_bytes(free_blocks * 4096);
            let failure = ask(&mut asker, &Request::Hello).unwrap_err().to_string();
            assert!(failure.contains(cause), "{failure}");
        }
    }

    #[test]
    fn a_dead_askers_file_is_swept_up() {
        let (_directory, dir, asker) = setting();
        drop(asker);
        assert!(is_empty(&dir));
        dir.create("a").unwrap();
        assert!(Channel::accept(&dir, "a".into()).unwrap().is_none() && is_empty(&dir));
    }

    #[test]
    fn an_asker_calls_again_if_the_writer_left_before_it_looked() {
        let (_directory, dir, mut asker) = setting();
        drop(Channel::accept(&dir, "a".into()).unwrap().unwrap());
        assert!(!asker.call().unwrap());
        let _next_writer = Channel::accept(&dir, "a".into()).unwrap().unwrap();
        assert!(asker.call().unwrap());
    }
}
