//! Arguments, as people type them. The library judges the ranges of numbers.

use std::time::{Duration, SystemTime};

/// Up to here a float holds every whole number.
const EXACT_MAX: f64 = (1u64 << 53) as f64;

/// `1000000`, `1_000_000`, `1,000,000`, `1e6`, `1M` or `1.5M`.
pub fn count(text: &str) -> Result<u64, String> {
    whole_number(text).ok_or_else(|| {
        "expected a whole number from 1 up, such as 50000, 1,000,000, 1e6, 10k, 2.5M or 1B".into()
    })
}

fn whole_number(text: &str) -> Option<u64> {
    // In much of the world "1,5M" is one and a half million, and "1.000" a thousand. Neither may
    // quietly become something else.
    let digits = |group: &str| group.bytes().take_while(u8::is_ascii_digit).count();
    if text.split(',').skip(1).any(|group| digits(group) != 3) {
        return None;
    }
    let plain = text.replace([',', '_'], "").to_ascii_lowercase();
    if let Ok(number) = plain.parse() {
        return Some(number);
    }
    let scientific = [("k", 3), ("m", 6), ("b", 9), ("g", 9), ("t", 12)]
        .iter()
        .find_map(|(suffix, zeros)| Some(format!("{}e{zeros}", plain.strip_suffix(suffix)?)))
        .or_else(|| plain.contains('e').then_some(plain))?;
    let number: f64 = scientific.parse().ok()?;
    (number.fract() == 0.0 && (0.0..=EXACT_MAX).contains(&number)).then_some(number as u64)
}

/// `0.001`, `1e-3` or `0.1%`.
pub fn rate(text: &str) -> Result<f64, String> {
    match text.strip_suffix('%') {
        // Dividing by 100 would round, and 0.7% would then contradict a filter made with 0.007.
        Some(percent) => percent.trim_end().parse::<f64>().and_then(|p| format!("{p}e-2").parse()),
        None => text.parse(),
    }
    .map_err(|_| "expected a rate between 0 and 1, such as 0.001, 1e-3 or 0.1%".into())
}

/// `0.8` or `80%`.
pub fn share(text: &str) -> Result<f64, &'static str> {
    rate(text).map_err(|_| "expected a share from 0 to 1, such as 0.8 or 80%")
}

/// A new filter's name. The library would refuse a bad one only after the store had been made.
pub fn name(text: &str) -> Result<String, &'static str> {
    (1..=1024).contains(&text.len()).then(|| text.into()).ok_or("a name has 1 to 1,024 bytes")
}

/// `256MiB` or `2GB`.
pub fn bytes(text: &str) -> Result<u64, String> {
    let size: Result<bytesize::ByteSize, _> = text.parse();
    size.map(|size| size.0).map_err(|_| "expected a size, such as 256MiB or 2GB".into())
}

/// `500ms`, `10s`, `24h` or `7d`.
pub fn duration(text: &str) -> Result<Duration, String> {
    // No other unit has a capital letter.
    if text.contains('M') && humantime::parse_duration(text).is_ok() {
        let (minutes, months) = (text.replace('M', "min"), text.replace('M', "months"));
        return Err(format!("M could be minutes or months; say {minutes} or {months}"));
    }
    humantime::parse_duration(text)
        .map_err(|_| "expected a time with its unit, such as 10s, 15min, 24h or 7d".into())
}

/// `2027-01-31T00:00:00Z`, or the same with a space and no zone.
pub fn time(text: &str) -> Result<SystemTime, &'static str> {
    humantime::parse_rfc3339_weak(text)
        .map_err(|_| "expected a time in UTC, such as 2027-01-31T00:00:00Z")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_in_every_spelling() {
        for text in "1000000 1_000_000 1,000,000 1e6 1E6 1M 1m 1,000k 0.001B 0.001G".split(' ') {
            assert_eq!(count(text), Ok(1_000_000), "{text}");
        }
        assert_eq!(count("4.1M"), Ok(4_100_000));
        assert_eq!(count("18446744073709551615"), Ok(u64::MAX));
    }

    #[test]
    fn doubtful_counts_are_refused() {
        for text in "|M|1,5M|1.000|1,0000|1.5|-1|-1k|1e-3|1e30|1e3k|inf|nan|10MB".split('|') {
            assert!(count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_percentage_is_exactly_its_fraction() {
        for (percent, fraction) in [("0.1%", 0.001), ("0.7%", 0.007), ("1e-4 %", 1e-6)] {
            assert_eq!(rate(percent), Ok(fraction));
        }
        assert!(rate("0,1%").is_err());
    }
}
