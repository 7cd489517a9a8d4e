//! Numbers, names and tables, as people read them.

use std::time::SystemTime;

/// `1,234,567`
pub fn count(n: u64) -> String {
    indicatif::HumanCount(n).to_string()
}

/// `1 key`, `1,234 keys`
pub fn counted(n: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(n), if n == 1 { "" } else { "s" })
}

/// `a key`, `a document` or `an n-gram`.
pub fn one(unit: &str) -> String {
    format!("{} {unit}", if unit == "n-gram" { "an" } else { "a" })
}

/// `1.2 MiB`
pub fn bytes(n: u64) -> String {
    bytesize::ByteSize(n).to_string()
}

/// A rate to three digits: `0.125%`, or `1e-6` where a percentage would be mostly zeros.
pub fn rate(p: f64) -> String {
    let rounded = |x: f64| format!("{x:.2e}").parse().unwrap_or(x);
    if p == 0.0 || rounded(p) >= 1e-4 {
        format!("{}%", rounded(p * 100.0))
    } else {
        format!("{:e}", rounded(p))
    }
}

/// `2026-01-31T09:30:00Z`
pub fn time(at: SystemTime) -> String {
    let mut text = String::new();
    let printable = at >= SystemTime::UNIX_EPOCH
        && std::fmt::write(&mut text, format_args!("{}", humantime::format_rfc3339_seconds(at)))
            .is_ok();
    if printable { text } else { "outside the years 1970 to 9999".into() }
}

/// The text with its control characters spelled out, so that a name cannot drive the terminal.
pub fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}

/// `"id", "url"`: names from a file, of which there may be any number, of any length.
pub fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    const NAMES_MAX: usize = 100;
    const CHARACTERS_MAX: usize = 80;
    let mut names = names.into_iter();
    let shorten = |name: &String| match name.char_indices().nth(CHARACTERS_MAX) {
        Some((end, _)) => format!("\"{}...\"", &name[..end]),
        None => format!("\"{name}\""),
    };
    let shown: Vec<String> = names.by_ref().take(NAMES_MAX).map(shorten).collect();
    match names.count() {
        0 if shown.is_empty() => "no names".into(),
        0 => shown.join(", "),
        more => format!("{} and {} more", shown.join(", "), count(more as u64)),
    }
}

/// A row of a two-column table.
pub fn fact(label: &str, value: impl ToString) -> Vec<String> {
    vec![label.into(), value.to_string()]
}

/// The first line of a report on a store, or on an exported file in its place.
pub fn title(path: &std::path::Path) -> String {
    let kind = if path.is_file() { "Export" } else { "Store" };
    format!("{kind} {}\n", escaped(&path.to_string_lossy()))
}

/// A cursor's name and value: as text if it is text, and else in hexadecimal.
pub fn cursor(name: &str, value: &[u8]) -> String {
    match str::from_utf8(value) {
        Ok(text) if !text.contains(char::is_control) => format!("{name} = {text:?}"),
        _ => format!("{name} = 0x{}", hex::encode(value)),
    }
}

/// One word for a POSIX shell.
pub fn quoted(word: &str) -> String {
    let quoted = shlex::Quoter::new().allow_nul(true).quote(word);
    quoted.expect("only NUL is refused, and that is allowed").into()
}

/// Lines of aligned, escaped cells. `align` has an `l` or an `r` for each column.
/// Rows that are too many to hold can be given as an iterator, which makes them twice.
pub fn table(
    indent: &str,
    align: &str,
    rows: impl IntoIterator<Item: AsRef<[String]>> + Clone,
) -> String {
    let mut widths = vec![0; align.len()];
    for row in rows.clone() {
        for (width, cell) in widths.iter_mut().zip(row.as_ref()) {
            *width = escaped(cell).chars().count().max(*width);
        }
    }
    let mut lines = String::new();
    for row in rows {
        let (mut line, cells) = (indent.to_owned(), row.as_ref().iter().map(|cell| escaped(cell)));
        for ((cell, &width), side) in cells.zip(&widths).zip(align.chars()) {
            line += &match side {
                'r' => format!("{cell:>width$}  "),
                _ => format!("{cell:<width$}  "),
            };
        }
        lines += line.trim_end();
        lines.push('\n');
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_keep_three_digits() {
        let shown = [0.0, 0.07, 0.001, 0.000_412_34, 1e-6, 2.345_6e-9].map(rate);
        assert_eq!(shown, ["0%", "7%", "0.1%", "0.0412%", "1e-6", "2.35e-9"]);
    }

    #[test]
    fn a_time_past_the_calendar_is_no_panic() {
        let at = |secs| time(SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(secs));
        assert_eq!(at(86_400), "1970-01-02T00:00:00Z");
        assert!(at(1 << 44).starts_with("outside"));
    }

    #[test]
    fn tables_align_what_is_shown() {
        let rows = [vec!["é\n".into(), "1".into()], vec!["name".into(), "100".into()]];
        assert_eq!(table(" ", "lr", &rows), " é\\n     1\n name  100\n");
    }
}
