//! `everbloom expire`

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use everbloom::internal::Edit;
use serde_json::json;

use crate::console::failure::{Failure, Result};
use crate::console::output::Format;
use crate::console::text;
use crate::options::parse;
use crate::options::store::WriteStore;

const TEN_THOUSAND_YEARS: Duration = Duration::from_hours(10_000 * 366 * 24);

/// Set the time at which a whole filter is deleted
///
/// The time passes whether or not the store is open. To forget keys one by one, create the filter
/// with --window instead.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  everbloom expire seen.db monday --in 7d
  everbloom expire seen.db monday --at 2027-01-31T00:00:00Z
  everbloom expire seen.db monday --never")]
pub struct Args {
    #[command(flatten)]
    store: WriteStore,

    /// The filter's name
    filter: String,

    #[command(flatten)]
    when: When,

    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct When {
    /// This long from now, such as 24h
    #[arg(long = "in", value_name = "TIME", value_parser = parse::duration, help_heading = None)]
    after: Option<Duration>,

    /// At this time in UTC, such as 2027-01-31T00:00:00Z
    #[arg(long, value_name = "DATE", value_parser = parse::time, help_heading = None)]
    at: Option<SystemTime>,

    /// Take the expiry time away
    #[arg(long, help_heading = None)]
    never: bool,
}

impl When {
    fn time(&self) -> Result<Option<SystemTime>> {
        let now = SystemTime::now();
        // So that the sum cannot overflow. The store refuses such a time.
        let time = self.after.map(|after| now + after.min(TEN_THOUSAND_YEARS)).or(self.at);
        // A slip in the year must not delete the filter unasked.
        if time.is_some_and(|time| time <= now) {
            return Err(Failure::new("that time has passed; `drop` deletes a filter now"));
        }
        Ok(time)
    }
}

impl Args {
    pub fn run(self) -> Result {
        let (name, time) = (&self.filter, self.when.time()?);
        let mut editor = self.store.edit()?;
        editor.apply(name, Edit::Expire(time))?;
        editor.close()?;
        let line = match time {
            Some(time) => format!("{name:?} expires at {}.", text::time(time)),
            None => format!("{name:?} does not expire."),
        };
        let seconds = time.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let report = json!({"filter": name, "expires": seconds.map(|since| since.as_secs_f64())});
        self.format.summary(&report, line)
    }
}
