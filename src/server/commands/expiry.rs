//! `EXPIRE` and its relatives: the time at which a whole filter is dropped.

use super::{Context, Outcome, integer, keyword};
use crate::Filter;
use crate::server::reply::{Refusal, Reply};
use crate::server::request::Request;
use crate::storage::context::{micros, system_time};

/// The units that commands count in, as milliseconds.
pub const SECONDS: i64 = 1000;
pub const MILLIS: i64 = 1;

/// The options `NX`, `XX`, `GT` and `LT`.
#[derive(Default)]
struct Conditions {
    unset: bool,
    set: bool,
    later: bool,
    sooner: bool,
}

impl Conditions {
    fn parse(request: &Request) -> Result<Self, Refusal> {
        let mut given = Self::default();
        for option in request.words_from(3) {
            match keyword(option).as_slice() {
                b"nx" => given.unset = true,
                b"xx" => given.set = true,
                b"gt" => given.later = true,
                b"lt" => given.sooner = true,
                _ => return Err(Refusal::unknown("option", option)),
            }
        }
        let clashing = if given.unset && (given.set || given.later || given.sooner) {
            "NX and XX, GT or LT"
        } else if given.later && given.sooner {
            "GT and LT"
        } else {
            return Ok(given);
        };
        Err(Refusal::new(format_args!("{clashing} options at the same time are not compatible")))
    }

    /// No expiry counts as the latest of all.
    fn allow(&self, old: Option<i64>, new: i64) -> bool {
        match old {
            None => !self.set && !self.later,
            Some(old) if self.later => new > old,
            Some(old) if self.sooner => new < old,
            Some(_) => !self.unset,
        }
    }
}

pub fn expire_in<const UNIT: i64>(context: &mut Context, request: &Request) -> Outcome {
    set(context, request, UNIT, now_millis(context)?)
}

pub fn expire_at<const UNIT: i64>(context: &mut Context, request: &Request) -> Outcome {
    set(context, request, UNIT, 0)
}

pub fn time_left<const UNIT: i64>(context: &mut Context, request: &Request) -> Outcome {
    get(context, request, UNIT, now_millis(context)?)
}

pub fn time<const UNIT: i64>(context: &mut Context, request: &Request) -> Outcome {
    get(context, request, UNIT, 0)
}

pub fn persist(context: &mut Context, request: &Request) -> Outcome {
    match context.filter(request.word(1))? {
        Some(filter) if filter.expiry()?.is_some() => context.wait_for(filter.submit_expiry(None)?),
        _ => return Ok(Reply::Integer(0)),
    }
    Ok(Reply::Integer(1))
}

fn set(context: &mut Context, request: &Request, unit: i64, from_millis: i64) -> Outcome {
    let conditions = Conditions::parse(request)?;
    let millis = integer(request.word(2))?.checked_mul(unit);
    let millis = millis.and_then(|millis| millis.checked_add(from_millis)).ok_or_else(|| {
        let command = keyword(request.word(0));
        Refusal::new(format_args!("invalid expire time in '{}' command", command.escape_ascii()))
    })?;
    let Some(filter) = context.filter(request.word(1))? else { return Ok(Reply::Integer(0)) };
    if !conditions.allow(expiry_millis(&filter)?, millis) {
        return Ok(Reply::Integer(0));
    }
    let time = system_time(u64::try_from(millis).unwrap_or(0).saturating_mul(1000));
    context.wait_for(filter.submit_expiry_or_drop(Some(time))?);
    Ok(Reply::Integer(1))
}

fn get(context: &Context, request: &Request, unit: i64, from_millis: i64) -> Outcome {
    let Some(filter) = context.filter(request.word(1))? else { return Ok(Reply::Integer(-2)) };
    let rounded = |millis: i64| ((millis - from_millis).max(0) + unit / 2) / unit;
    Ok(Reply::Integer(expiry_millis(&filter)?.map_or(-1, rounded)))
}

fn expiry_millis(filter: &Filter) -> Outcome<Option<i64>> {
    Ok(filter.expiry()?.map(|time| (micros(time) / 1000) as i64))
}

fn now_millis(context: &Context) -> Outcome<i64> {
    Ok((context.store()?.context().now() / 1000) as i64)
}
