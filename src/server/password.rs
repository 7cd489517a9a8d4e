//! The server's passwords.

use std::fmt;

use subtle::ConstantTimeEq;

use crate::{Error, Result};

const BYTES_MAX: usize = 1024;

/// What a client may do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rights {
    /// Only give a password.
    None,
    Read,
    Write,
}

#[derive(Debug, Clone, Default)]
pub struct Passwords {
    pub write: Option<Password>,
    pub read: Option<Password>,
}

impl Passwords {
    pub fn validate(&self) -> Result<()> {
        for password in self.write.iter().chain(&self.read) {
            password.validate()?;
        }
        let problem = match (&self.write, &self.read) {
            (None, Some(_)) => "a read-only password needs a password for writers beside it",
            (Some(write), Some(read)) if write.equals(read) => "the two passwords must differ",
            _ => return Ok(()),
        };
        Err(Error::Invalid(problem.into()))
    }

    /// What a client may do that has given no password.
    pub fn at_first(&self) -> Rights {
        if self.write.is_some() { Rights::None } else { Rights::Write }
    }

    pub fn rights(&self, attempt: &[u8]) -> Rights {
        let attempt = Password::new(attempt);
        let writes = self.write.as_ref().is_none_or(|password| password.equals(&attempt));
        let reads = self.read.as_ref().is_some_and(|password| password.equals(&attempt));
        match (writes, reads) {
            (true, _) => Rights::Write,
            (false, true) => Rights::Read,
            (false, false) => Rights::None,
        }
    }
}

/// Padded to one size, so that the time of a comparison does not tell its length either.
#[derive(Clone)]
pub struct Password {
    padded: Vec<u8>,
    len: usize,
}

impl Password {
    pub fn new(password: &[u8]) -> Self {
        let mut padded = password[..password.len().min(BYTES_MAX)].to_vec();
        padded.resize(BYTES_MAX, 0);
        Self { padded, len: password.len() }
    }

    fn validate(&self) -> Result<()> {
        if (1..=BYTES_MAX).contains(&self.len) {
            return Ok(());
        }
        Err(Error::Invalid(format!("the password must be 1 to {BYTES_MAX} bytes long")))
    }

    fn equals(&self, other: &Self) -> bool {
        (self.padded.ct_eq(&other.padded) & self.len.ct_eq(&other.len)).into()
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password(..)")
    }
}
