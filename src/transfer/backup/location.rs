//! Where a backup is.

use std::fmt;
use std::path::{Path, PathBuf, absolute};

use super::destination::Destination;
use super::directory::Directory;
use super::version::BackupVersion;
use crate::error::{Error, Result};
use crate::storage::context::{Context, Env};
use crate::storage::disk::Dir;

/// A directory, or with the feature `s3` a URL such as `s3://bucket/prefix`. Any path or string
/// converts into one.
#[derive(Clone)]
#[must_use]
pub struct Location {
    path: PathBuf,
    #[cfg(feature = "s3")]
    settings: Vec<(String, String)>,
}

impl<P: AsRef<Path>> From<P> for Location {
    fn from(path: P) -> Self {
        Self {
            path: path.as_ref().into(),
            #[cfg(feature = "s3")]
            settings: Vec::new(),
        }
    }
}

/// Leaves the settings out, since they may hold secrets.
impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Location").field(&self.path).finish()
    }
}

impl Location {
    /// Gives a setting in place of the environment variable of the same name, such as
    /// `AWS_ENDPOINT_URL` or `AWS_ACCESS_KEY_ID`. An empty value unsets it.
    ///
    /// An endpoint, a region or credentials given here win over the environment's, under any name.
    #[cfg(feature = "s3")]
    pub fn s3_setting(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.push((name.into(), value.into()));
        self
    }

    /// The scheme and the rest, if this is a URL.
    pub(super) fn url(&self) -> Option<(&str, &str)> {
        self.path.to_str()?.split_once("://").filter(|(scheme, _)| !scheme.contains('/'))
    }

    /// The versions that the backup here keeps, oldest first, for
    /// [`RestoreOptions::version`](crate::RestoreOptions::version). Empty if there is no backup.
    pub fn versions(&self) -> Result<Vec<u64>> {
        BackupVersion::kept(&*self.destination(&Env::default(), None)?)
    }

    /// The destination here, for the store of `context`. It makes no request yet.
    pub(crate) fn connect(&self, context: &Context) -> Result<Box<dyn Destination>> {
        let destination = self.destination(&context.env, context.budget.limit())?;
        if self.url().is_none() {
            let whole = |path: &Path| absolute(path).map_err(|e| Error::io("find", path, e));
            let (backup, store) = (whole(&self.path)?, whole(context.dir.path())?);
            if is_within(&backup, &store) || is_within(&store, &backup) {
                return Err(Error::Invalid(format!(
                    "a store and its backup need directories apart, but {} and {} overlap",
                    context.dir.path().display(),
                    self.path.display()
                )));
            }
        }
        Ok(destination)
    }

    #[cfg_attr(
        not(feature = "s3"),
        expect(unused_variables, reason = "a directory needs no limit")
    )]
    fn destination(&self, env: &Env, memory_limit: Option<u64>) -> Result<Box<dyn Destination>> {
        let shown = self.path.display();
        match self.url() {
            #[cfg(feature = "s3")]
            Some(("s3", rest)) => {
                Ok(Box::new(super::s3::Bucket::new(rest, &self.settings, memory_limit)?))
            }
            #[cfg(not(feature = "s3"))]
            Some(("s3", _)) => Err(Error::Unsupported(format!(
                "this build cannot reach {shown}; build Everbloom with `--features s3`"
            ))),
            Some(_) => Err(Error::Invalid(format!(
                "a backup is in a directory or at s3://bucket/prefix, and {shown} is neither"
            ))),
            None if self.path.as_os_str().is_empty() => {
                Err(Error::Invalid("the backup's path is empty".into()))
            }
            None => Ok(Box::new(Directory(Dir::new(env.disk.clone(), &self.path)))),
        }
    }
}

/// By their spelling alone. A path that climbs out again is given the benefit of the doubt.
fn is_within(inner: &Path, outer: &Path) -> bool {
    inner.strip_prefix(outer).is_ok_and(|rest| rest.iter().all(|part| part != ".."))
}
