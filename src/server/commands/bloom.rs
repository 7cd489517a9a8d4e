//! The `BF.*` commands.

use super::{Context, Failure, Outcome, keyword, parse};
use crate::engine::Write;
use crate::server::reply::{Refusal, Reply};
use crate::server::request::Request;
use crate::store::digests;
use crate::{Filter, FilterConfig, FilterStats};

/// What a client asks of a new filter. The defaults are RedisBloom's.
struct Wanted {
    capacity: u64,
    fp_rate: f64,
    expansion: Option<u32>,
    nonscaling: bool,
}

impl Default for Wanted {
    fn default() -> Self {
        Self { capacity: 100, fp_rate: 0.01, expansion: None, nonscaling: false }
    }
}

impl Wanted {
    fn set_capacity(&mut self, word: &[u8], context: &Context) -> Result<(), Refusal> {
        let max = context.shared.options.capacity_max;
        let capacity: i128 = parse(word).ok_or_else(|| Refusal::new("bad capacity"))?;
        let valid = u64::try_from(capacity).ok().filter(|capacity| (1..=max).contains(capacity));
        self.capacity = valid.ok_or_else(|| {
            Refusal::new(format_args!("capacity must be in the range [1, {max}]"))
        })?;
        Ok(())
    }

    fn set_fp_rate(&mut self, word: &[u8]) -> Result<(), Refusal> {
        self.fp_rate = parse(word).ok_or_else(|| Refusal::new("bad error rate"))?;
        if self.fp_rate > 0.0 && self.fp_rate < 1.0 {
            return Ok(());
        }
        Err(Refusal::new("error rate must be in the range (0, 1)"))
    }

    /// Takes one of the options that `BF.RESERVE` and `BF.INSERT` share.
    fn set_growth<'a>(
        &mut self,
        option: &[u8],
        words: &mut impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), Refusal> {
        match keyword(option).as_slice() {
            b"nonscaling" => self.nonscaling = true,
            b"expansion" => {
                let expansion = words.next().and_then(parse);
                self.expansion = Some(expansion.ok_or_else(|| Refusal::new("bad expansion"))?);
            }
            _ => return Err(Refusal::unknown("argument", option)),
        }
        Ok(())
    }

    /// Creates the filter unless it exists, and tells whether it did.
    fn create(&self, context: &mut Context, name: &[u8]) -> Outcome<bool> {
        let name =
            str::from_utf8(name).map_err(|_| Refusal::new("a filter's name must be UTF-8 text"))?;
        let config = FilterConfig::new(self.capacity, self.fp_rate);
        let config = match self.expansion.unwrap_or(2) {
            growth if growth > 0 && !self.nonscaling => config.growth(growth),
            _ => config.fixed(true),
        };
        let creation = context.store.submit_creation(name, &config)?;
        context.tickets.push(creation.ticket);
        Ok(creation.is_new)
    }

    fn open_or_create(&self, context: &mut Context, name: &[u8]) -> Outcome<Filter> {
        if let Some(filter) = context.filter(name)? {
            return Ok(filter);
        }
        self.create(context, name)?;
        existing(context, name)
    }
}

pub fn reserve(context: &mut Context, request: &Request) -> Outcome {
    let mut wanted = Wanted::default();
    wanted.set_fp_rate(request.word(2))?;
    wanted.set_capacity(request.word(3), context)?;
    let mut words = request.words_from(4);
    while let Some(option) = words.next() {
        wanted.set_growth(option, &mut words)?;
    }
    if wanted.nonscaling && wanted.expansion.is_some_and(|expansion| expansion > 0) {
        return Err(Refusal::new("nonscaling filters cannot expand").into());
    }
    let created = wanted.create(context, request.word(1))?;
    if created { Ok(Reply::OK) } else { Err(Refusal::new("item exists").into()) }
}

pub fn add(context: &mut Context, request: &Request) -> Outcome {
    let filter = Wanted::default().open_or_create(context, request.word(1))?;
    let answers = submit(context, &filter, request.words_from(2))?;
    Ok(answers.first().map_or_else(Reply::full, |&new| Reply::Bool(new)))
}

pub fn madd(context: &mut Context, request: &Request) -> Outcome {
    let filter = Wanted::default().open_or_create(context, request.word(1))?;
    add_all(context, &filter, request.words_from(2))
}

pub fn insert(context: &mut Context, request: &Request) -> Outcome {
    let (mut wanted, mut create) = (Wanted::default(), true);
    let mut words = request.words_from(2);
    while let Some(option) = words.next() {
        match keyword(option).as_slice() {
            b"items" => break,
            b"nocreate" => create = false,
            b"capacity" => wanted.set_capacity(words.next().unwrap_or_default(), context)?,
            b"error" => wanted.set_fp_rate(words.next().unwrap_or_default())?,
            _ => wanted.set_growth(option, &mut words)?,
        }
    }
    if words.len() == 0 {
        return Err(Refusal::arity("bf.insert").into());
    }
    let name = request.word(1);
    let filter =
        if create { wanted.open_or_create(context, name) } else { existing(context, name) };
    add_all(context, &filter?, words)
}

fn add_all<'a>(
    context: &mut Context,
    filter: &Filter,
    keys: impl ExactSizeIterator<Item = &'a [u8]>,
) -> Outcome {
    let given = keys.len();
    let answers = submit(context, filter, keys)?;
    Ok(Reply::Answers { full: answers.len() < given, answers })
}

/// Inserts the keys up to the first that does not fit, and answers for those.
fn submit<'a>(
    context: &mut Context,
    filter: &Filter,
    keys: impl Iterator<Item = &'a [u8]>,
) -> Outcome<Vec<bool>> {
    let digests = digests(filter.hasher(), keys);
    let (answers, ticket) = filter.submit(Write { digests, cursors: Vec::new(), partial: true })?;
    context.tickets.push(ticket);
    Ok(answers)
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
    match context.filter(name)? {
        None => Ok(vec![false; keys.len()]),
        Some(filter) if context.may_block => Ok(filter.contains_many(keys)?),
        Some(filter) => filter.try_contains_many(keys)?.ok_or(Failure::WouldBlock),
    }
}

pub fn card(context: &mut Context, request: &Request) -> Outcome {
    Ok(Reply::count(context.filter(request.word(1))?.map_or(0, |filter| filter.stats().count)))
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
fn reported_capacity(stats: &FilterStats) -> u64 {
    let outgrown = stats.count > stats.initial_capacity || stats.layers.len() > 1;
    if outgrown { stats.capacity } else { stats.initial_capacity }
}

fn existing(context: &Context, name: &[u8]) -> Outcome<Filter> {
    context.filter(name)?.ok_or_else(|| Refusal::new("not found").into())
}
