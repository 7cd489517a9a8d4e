//! What a client asks of a new filter.

use std::time::Duration;

use super::{Context, Outcome, keyword, parse};
use crate::server::name;
use crate::server::reply::Refusal;
use crate::{Error, Filter, FilterConfig};

/// What it leaves out comes from the server's settings.
#[derive(Default)]
pub struct FilterOptions {
    /// RedisBloom's options, which it ignores if the filter exists.
    sizing: FilterConfig,
    /// Those that change what the filter does with a key, which one that exists must match.
    behaviour: FilterConfig,
    expansion: Option<u32>,
    nonscaling: bool,
}

impl FilterOptions {
    pub fn with_capacity(self, word: &[u8], context: &Context) -> Result<Self, Refusal> {
        let max = context.state().options().capacity_max;
        let capacity: i128 = parse(word).ok_or_else(|| Refusal::new("bad capacity"))?;
        if !(1..=max.into()).contains(&capacity) {
            let option = if capacity > 0 { " (--max-capacity)" } else { "" };
            let problem = format!("capacity must be in the range [1, {max}]{option}");
            return Err(Refusal::new(problem));
        }
        Ok(Self { sizing: self.sizing.capacity(capacity as u64), ..self })
    }

    pub fn with_fp_rate(self, word: &[u8]) -> Result<Self, Refusal> {
        let rate: f64 = parse(word).ok_or_else(|| Refusal::new("bad error rate"))?;
        if rate > 0.0 && rate < 1.0 {
            return Ok(Self { sizing: self.sizing.fp_rate(rate), ..self });
        }
        Err(Refusal::new("error rate must be in the range (0, 1)"))
    }

    /// Takes one of the options that `BF.RESERVE` and `BF.INSERT` share.
    pub fn with_option<'a>(
        mut self,
        option: &[u8],
        words: &mut impl Iterator<Item = &'a [u8]>,
    ) -> Result<Self, Refusal> {
        match keyword(option).as_slice() {
            b"nonscaling" => self.nonscaling = true,
            b"expansion" => self.expansion = Some(number(words, "expansion")?),
            b"window" => {
                let seconds = words.next().and_then(parse);
                let window = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                let window =
                    window.ok_or_else(|| Refusal::new("bad window; give it in seconds"))?;
                self.behaviour = self.behaviour.window(window);
            }
            b"norenew" => self.behaviour = self.behaviour.renew(false),
            b"keepdigests" => self.behaviour = self.behaviour.keep_digests(true),
            b"trim" => self.behaviour = self.behaviour.trim(true),
            b"lowercase" => self.behaviour = self.behaviour.lowercase(true),
            b"hex" => self.behaviour = self.behaviour.hex(true),
            b"similar" => self.behaviour = self.behaviour.similar(number(words, "similarity")?),
            b"ngrams" => self.behaviour = self.behaviour.ngrams(number(words, "n-gram length")?),
            b"overlap" => self.behaviour = self.behaviour.overlap(number(words, "overlap")?),
            _ => return Err(Refusal::unknown("argument", option)),
        }
        Ok(self)
    }

    pub fn contradicts_itself(&self) -> bool {
        self.nonscaling && self.expansion.is_some_and(|expansion| expansion > 0)
    }

    /// Fails if the filter would not treat the client's keys as it asks.
    pub fn applied_to(&self, filter: Filter) -> Outcome<Filter> {
        Ok(filter.configured(&self.behaviour)?)
    }

    /// Creates the filter unless it exists, and tells whether it did.
    pub fn create(&self, context: &mut Context, name: &[u8]) -> Outcome<bool> {
        context.state().transfers().check_not_loading(name)?;
        let config = self.sizing.clone().or(self.behaviour.clone());
        let config = match (self.nonscaling, self.expansion) {
            (true, _) | (_, Some(0)) => config.fixed(true),
            (false, Some(growth)) => config.fixed(false).growth(growth),
            (false, None) => config,
        };
        let config = context.state().options().new_filter(config);
        if config.has_documents() {
            let (keys, max) =
                (config.resolve(0)?.key_capacity(), context.state().options().capacity_max);
            if keys > max {
                let problem =
                    format!("so many documents have {keys} keys, over {max} (--max-capacity)");
                return Err(Refusal::new(problem).into());
            }
        }
        let creation = context.store()?.engine().create_filter(&name::stored(name)?, &config)?;
        context.wait_for(creation.ticket);
        Ok(creation.is_new)
    }

    pub fn open_or_create(&self, context: &mut Context, name: &[u8]) -> Outcome<Filter> {
        if let Some(filter) = context.filter(name)? {
            return Ok(filter);
        }
        self.create(context, name)?;
        let gone = || Error::FilterNotFound(String::from_utf8_lossy(name).into());
        Ok(context.filter(name)?.ok_or_else(gone)?)
    }
}

/// The value that follows an option.
fn number<'a, T: std::str::FromStr>(
    words: &mut impl Iterator<Item = &'a [u8]>,
    what: &str,
) -> Result<T, Refusal> {
    words.next().and_then(parse).ok_or_else(|| Refusal::new(format!("bad {what}")))
}
