//! What a live writer says in its lock file: who it is, and what trouble it has met.
//!
//! Another process cannot see that writes have stopped, nor damage in pages that it has not read.
//! The lock file already has its block, so it can be written on a full disk.

use crate::error::Damage;
use crate::storage::disk::Dir;

/// One block. Lines that do not fit are left out.
pub(in crate::engine) const NOTICE_BYTES_MAX: usize = 4096;
const ERROR_CHARS_MAX: usize = 500;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Trouble {
    /// Why writes have stopped, or background work fails.
    pub error: Option<String>,
    pub damage: Vec<Damage>,
}

pub(crate) struct Notice {
    pub holder: String,
    pub trouble: Trouble,
}

impl Notice {
    pub(in crate::engine) fn encode(&self) -> String {
        let Trouble { error, damage } = &self.trouble;
        let error = error.iter().map(|error| format!("error {error:.ERROR_CHARS_MAX$}"));
        let damage = damage.iter().map(|Damage { file, offset, problem }| {
            format!("damage {} {offset} {problem}", file.file_name().unwrap_or_default().display())
        });
        let mut text = self.holder.clone();
        for line in error.chain(damage).map(|line| line.replace(char::is_control, " ")) {
            if text.len() + line.len() < NOTICE_BYTES_MAX {
                text = text + "\n" + &line;
            }
        }
        text
    }

    /// The writer may be changing the file, so a line that makes no sense is passed over.
    pub(in crate::engine) fn decode(dir: &Dir, bytes: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(bytes);
        let mut lines = text.lines().map(|line| line.replace(char::is_control, "?"));
        let (holder, mut trouble) = (lines.next()?, Trouble::default());
        for line in lines {
            if let Some(error) = line.strip_prefix("error ") {
                trouble.error = Some(error.into());
            } else if let ["damage", name, offset, problem] =
                line.splitn(4, ' ').collect::<Vec<_>>()[..]
                && let Ok(offset) = offset.parse()
            {
                trouble.damage.push(Damage::new(dir.join(name), offset, problem));
            }
        }
        Some(Self { holder, trouble })
    }
}
