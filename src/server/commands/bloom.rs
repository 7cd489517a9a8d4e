//! The `BF.*` commands.

use super::filter_options::FilterOptions;
use super::{Context, Failure, Outcome, keyword};
use crate::api::store::{digests, hashed};
use crate::engine::{JobRun, Write};
use crate::server::name;
use crate::server::reply::{Refusal, Reply};
use crate::server::request::Request;
use crate::storage::pages::Cursors;
use crate::{Error, Filter, FilterStats};

pub fn reserve(context: &mut Context, request: &Request) -> Outcome {
    let mut options = FilterOptions::default()
        .with_fp_rate(request.word(2))?
        .with_capacity(request.word(3), context)?;
    let mut words = request.words_from(4);
    while let Some(option) = words.next() {
        options = options.with_option(option, &mut words)?;
    }
    if options.contradicts_itself() {
        return Err(Refusal::new("nonscaling filters cannot expand").into());
    }
    let created = options.create(context, request.word(1))?;
    if created { Ok(Reply::OK) } else { Err(Refusal::new("item exists").into()) }
}

pub fn add(context: &mut Context, request: &Request) -> Outcome {
    let filter = FilterOptions::default().open_or_create(context, request.word(1))?;
    let answers = submit(context, &filter, request.words_from(2), Cursors::new(), None)?;
    Ok(answers.first().map_or_else(Reply::full, |&new| Reply::Bool(new)))
}

pub fn madd(context: &mut Context, request: &Request) -> Outcome {
    let filter = FilterOptions::default().open_or_create(context, request.word(1))?;
    add_all(context, &filter, request.words_from(2), Cursors::new(), None)
}

pub fn insert(context: &mut Context, request: &Request) -> Outcome {
    let (mut options, mut create, mut cursors) = (FilterOptions::default(), true, Cursors::new());
    let (mut words, mut job) = (request.words_from(2), None);
    loop {
        let option = words.next().ok_or_else(|| Refusal::arity("bf.insert"))?;
        match keyword(option).as_slice() {
            b"items" => break,
            b"nocreate" => create = false,
            b"capacity" => {
                options = options.with_capacity(words.next().unwrap_or_default(), context)?
            }
            b"error" => options = options.with_fp_rate(words.next().unwrap_or_default())?,
            b"job" => {
                let name = words.next().ok_or_else(|| Refusal::new("JOB takes a name"))?;
                // A bad name is refused here, before any filter is made.
                job = Some(JobRun::new(&name::stored(name)?)?);
            }
            b"cursor" => {
                let pair = words.next().zip(words.next());
                let (name, value) =
                    pair.ok_or_else(|| Refusal::new("CURSOR takes a name and a value"))?;
                cursors.insert(name::stored(name)?.into(), value.into());
            }
            _ => options = options.with_option(option, &mut words)?,
        }
    }
    if words.len() == 0 && cursors.is_empty() {
        return Err(Refusal::arity("bf.insert").into());
    }
    let name = request.word(1);
    let filter =
        if create { options.open_or_create(context, name) } else { existing(context, name) }?;
    let filter = options.applied_to(filter)?;
    match add_all(context, &filter, words, cursors, job.as_ref().map(JobRun::name)) {
        Err(Failure::Store(Error::Full { .. })) => Ok(Reply::full()),
        outcome => outcome,
    }
}

fn add_all<'a>(
    context: &mut Context,
    filter: &Filter,
    keys: impl ExactSizeIterator<Item = &'a [u8]>,
    cursors: Cursors,
    job: Option<&str>,
) -> Outcome {
    let given = keys.len();
    let answers = submit(context, filter, keys, cursors, job)?;
    Ok(Reply::Answers { full: answers.len() < given, answers })
}

/// Inserts the keys up to the first that does not fit, and answers for those. A cursor vouches for
/// all the keys, and a job's repeat could not answer for only some, so with either it is all or none.
fn submit<'a>(
    context: &mut Context,
    filter: &Filter,
    keys: impl Iterator<Item = &'a [u8]>,
    cursors: Cursors,
    job: Option<&str>,
) -> Outcome<Vec<bool>> {
    let partial = cursors.is_empty() && job.is_none();
    let write = Write { cursors, partial, ..hashed(filter.hasher(), keys) };
    let (answers, ticket) = match filter.submit_as(job, write) {
        // Documents that do not all fit are all left out.
        Err(Error::Full { .. }) if partial => return Ok(Vec::new()),
        submitted => submitted?,
    };
    context.wait_for(ticket);
    Ok(answers)
}

pub fn del(context: &mut Context, request: &Request) -> Outcome {
    let keys = request.words_from(2);
    let Some(filter) = context.filter_to_read(request.word(1))? else {
        return Ok(Reply::Answers { answers: vec![false; keys.len()], full: false });
    };
    let (answers, ticket) = filter.submit_removal(&digests(filter.hasher(), keys))?;
    context.wait_for(ticket);
    Ok(Reply::Answers { answers, full: false })
}

pub fn cursor(context: &mut Context, request: &Request) -> Outcome {
    let Some(filter) = context.filter_to_read(request.word(1))? else { return Ok(Reply::Null) };
    Ok(filter.cursor(&name::stored(request.word(2))?)?.map_or(Reply::Null, Reply::Bulk))
}

pub fn exists(context: &mut Context, request: &Request) -> Outcome {
    let answers = look_up(context, request.word(1), &[request.word(2)])?;
    Ok(Reply::Bool(answers[0]))
}

pub fn mexists(context: &mut Context, request: &Request) -> Outcome {
    let keys: Vec<_> = request.words_from(2).collect();
    Ok(Reply::Answers { answers: look_up(context, request.word(1), &keys)?, full: false })
}

fn look_up(context: &Context, name: &[u8], keys: &[&[u8]]) -> Outcome<Vec<bool>> {
    match context.filter_to_read(name)? {
        None => Ok(vec![false; keys.len()]),
        Some(filter) if context.check_may_block().is_ok() => Ok(filter.contains_many(keys)?),
        Some(filter) => filter.try_contains_many(keys)?.ok_or(Failure::WouldBlock),
    }
}

pub fn card(context: &mut Context, request: &Request) -> Outcome {
    Ok(Reply::count(
        context.filter_to_read(request.word(1))?.map_or(0, |filter| filter.stats().count),
    ))
}

pub fn info(context: &mut Context, request: &Request) -> Outcome {
    if request.word_count() > 3 {
        return Err(Refusal::arity("bf.info").into());
    }
    let stats = existing(context, request.word(1))?.stats();
    let expansion = if stats.fixed { Reply::Null } else { Reply::count(stats.growth) };
    // go-redis fails on any other label.
    let fields = [
        ("capacity", "Capacity", Reply::count(reported_capacity(&stats))),
        ("size", "Size", Reply::count(stats.bytes)),
        ("filters", "Number of filters", Reply::count(stats.layers.len().max(1))),
        ("items", "Number of items inserted", Reply::count(stats.count)),
        ("expansion", "Expansion rate", expansion),
    ];
    let Some(asked) = request.get(2) else {
        return Ok(Reply::Map(
            fields.map(|(_, label, value)| (Reply::Status(label), value)).into(),
        ));
    };
    let field = fields.into_iter().find(|(name, ..)| asked.eq_ignore_ascii_case(name.as_bytes()));
    let (_, label, value) = field.ok_or_else(|| Refusal::unknown("information value", asked))?;
    Ok(Reply::Field(label, Box::new(value)))
}

/// A layer is whole pages and so holds more than was reserved, but clients expect their number back.
/// An imported layer counts as full, and a window's as part of the whole, so they may hold less.
fn reported_capacity(stats: &FilterStats) -> u64 {
    let outgrown = stats.count.saturating_add(stats.tombstones) > stats.initial_capacity;
    if outgrown { stats.capacity } else { stats.initial_capacity }
}

fn existing(context: &Context, name: &[u8]) -> Outcome<Filter> {
    context.filter(name)?.ok_or_else(|| Refusal::new("not found").into())
}
