//! Draws the chart of docs/performance.md from a benchmark's output.
//!
//! `cargo bench --bench peers -- small large | cargo run --example performance_chart docs/performance.svg`

use std::error::Error;

use plotters::prelude::*;

/// A heading, and the nanoseconds a key of each contender under it.
type Panel = (String, Vec<(String, f64)>);

fn read_panels() -> Result<Vec<Panel>, Box<dyn Error>> {
    let mut panels: Vec<Panel> = Vec::new();
    for line in std::io::stdin().lines() {
        let line = line?;
        if let Some((keys, _)) = line.split_once(" keys of ") {
            let millions = keys.trim().parse::<u64>()? / 1_000_000;
            panels.push((format!("{millions} million keys, ns a lookup"), Vec::new()));
        } else if let Some((row, _)) = line.split_once(" ns ")
            && let Some((name, nanos)) = row.rsplit_once(' ')
            && let Some((_, rows)) = panels.last_mut()
        {
            rows.push((name.trim().into(), nanos.parse()?));
        }
    }
    Ok(panels)
}

fn main() -> Result<(), Box<dyn Error>> {
    const ROW: i32 = 26;
    const BARS_START: i32 = 200;
    const BAR_MAX: f64 = 440.0;
    let path = std::env::args().nth(1).ok_or("give the path of the SVG to write")?;
    let panels = read_panels()?;
    let rows: usize = panels.iter().map(|(_, rows)| rows.len() + 2).sum();
    let sheet = SVGBackend::new(&path, (700, rows as u32 * ROW as u32)).into_drawing_area();
    sheet.fill(&WHITE)?;
    let mut y = ROW / 2;
    for (heading, rows) in panels {
        sheet.draw(&Text::new(heading, (10, y), ("sans-serif", 20, FontStyle::Bold)))?;
        let longest = rows.iter().map(|&(_, nanos)| nanos).fold(0.0, f64::max);
        for (name, nanos) in rows {
            y += ROW;
            let ours = name.starts_with("everbloom");
            let colour = if ours { RGBColor(0, 114, 178) } else { RGBColor(160, 160, 160) };
            let end = BARS_START + (nanos / longest * BAR_MAX) as i32;
            sheet.draw(&Text::new(name, (10, y), ("sans-serif", 17)))?;
            sheet.draw(&Rectangle::new([(BARS_START, y - 3), (end, y + 16)], colour.filled()))?;
            sheet.draw(&Text::new(format!("{nanos:.1}"), (end + 6, y), ("sans-serif", 17)))?;
        }
        y += 2 * ROW;
    }
    Ok(sheet.present()?)
}
