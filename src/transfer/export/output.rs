//! Putting an export at a path, whole or not at all.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use tempfile::Builder;

use crate::error::{Error, Result};
use crate::storage::context::Context;

/// Lets `fill` write the file, and gives what that gives.
pub(crate) fn to_path(
    context: &Context,
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> Result<u64>,
) -> Result<u64> {
    let failed = |action| move |error| Error::io(action, path, error);
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // A pipe or a device is written to, not replaced.
        return fill(&mut File::create(path).map_err(failed("open"))?);
    }
    // A link keeps pointing at the file.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path));
    let target = target.map_err(failed("create"))?;
    let directory = fs::canonicalize(target.parent().unwrap_or(&target));
    let directory = directory.map_err(failed("create"))?;
    if fs::canonicalize(context.dir.absolute_path()).is_ok_and(|store| store == directory) {
        return Err(Error::Invalid(format!(
            "{} is inside the store, where only its own files belong; export to another directory",
            path.display()
        )));
    }

    // With the permissions of any new file. It is deleted if it is dropped under this name.
    let temporary = Builder::new()
        .prefix(".everbloom-")
        .suffix(".tmp")
        .make_in(&directory, |path| File::create_new(path));
    let mut temporary = temporary.map_err(failed("create"))?;
    let file = temporary.as_file_mut();
    if let Some(old) = old {
        file.set_permissions(old.permissions()).map_err(failed("create"))?;
    }
    let len = fill(file)?;
    file.sync_all().map_err(failed("sync"))?;
    temporary.persist(&target).map_err(|refusal| failed("create")(refusal.error))?;
    File::open(&directory).and_then(|names| names.sync_all()).map_err(failed("sync"))?;
    Ok(len)
}
