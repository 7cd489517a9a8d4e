//! The restore itself.

use std::sync::Arc;
use std::time::Duration;

use super::destination::Destination;
use super::{
    BackupVersion, LocalCopy, Location, Prepared, RestoreOptions, RestoreReport, Transfer,
};
use crate::engine::holds_store;
use crate::error::{Error, Result};
use crate::storage::context::{Context, system_time};

/// How often a restore moves on to a newer version, because the one it was reading was pruned.
const ATTEMPTS_MAX: usize = 10;

pub(crate) fn restore(
    context: &Arc<Context>,
    lock_wait: Duration,
    from: &Location,
    options: &RestoreOptions,
) -> Result<RestoreReport> {
    let path = context.dir.path();
    let (from, dir) = (&*from.connect(context)?, &context.dir);
    let check_place = || match holds_store(dir)? {
        true if !options.overwrite => Err(Error::StoreExists(path.into())),
        _ => Ok(()),
    };
    let number = choose(from, options.version)?;
    check_place()?;
    let before = dir.list()?;
    let mut copy = LocalCopy::open(context, lock_wait)?;
    // A writer may have come and gone while the lock was awaited.
    check_place()?;
    let (is_new, before) =
        (before.is_none() && !holds_store(dir)?, dir.list()?.unwrap_or_default());

    let transfer = Transfer::default().telling(options.progress.clone());
    let mut prepared = fetch(&mut copy, from, number, options, &transfer).inspect_err(|_| {
        // What cannot be deleted now, the next writer or restore sweeps away.
        if copy.discard(|name| before.iter().any(|old| old == name)).is_ok() && is_new {
            let _ = dir.remove_all();
        }
    })?;
    let next = &mut prepared.manifest;
    next.version = next.version.max(copy.manifest()?.map_or(0, |old| old.version)) + 1;
    next.epoch = context.new_id()?;
    copy.commit(&mut prepared, context.new_id()?)?;
    let source = prepared.source;
    Ok(RestoreReport {
        version: source.stamp.number,
        taken: system_time(source.stamp.taken_micros),
        bytes: source.bytes(),
        copied_bytes: transfer.done_bytes(),
    })
}

fn choose(from: &dyn Destination, wanted: Option<u64>) -> Result<u64> {
    let kept = BackupVersion::kept(from)?;
    let (Some(oldest), Some(&newest)) = (kept.first(), kept.last()) else {
        return Err(Error::BackupNotFound(from.location()));
    };
    let number = wanted.unwrap_or(newest);
    if !kept.contains(&number) {
        let location = from.location();
        let problem = format!("{location} keeps versions {oldest} to {newest}, and not {number}");
        return Err(Error::Invalid(problem));
    }
    Ok(number)
}

fn fetch(
    copy: &mut LocalCopy,
    from: &dyn Destination,
    mut number: u64,
    options: &RestoreOptions,
    transfer: &Transfer,
) -> Result<Prepared> {
    for _ in 0..ATTEMPTS_MAX {
        let source = BackupVersion::read(from, number);
        let outcome = source.and_then(|source| copy.prepare(from, source, transfer));
        let may_be_pruned =
            matches!(outcome, Err(Error::BackupDamaged(_))) && options.version.is_none();
        match may_be_pruned.then(|| BackupVersion::newest(from, number + 1)).transpose()?.flatten()
        {
            Some(newer) => number = newer,
            None => return outcome,
        }
    }
    let location = from.location();
    Err(Error::Busy(format!("{location} is pruned faster than it can be read; raise its --keep")))
}
