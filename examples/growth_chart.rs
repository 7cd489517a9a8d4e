//! Draws the chart of growth in docs/sizing.md from a benchmark's output.
//!
//! `cargo bench --bench peers -- curves | cargo run --example growth_chart docs/growth.svg`

use std::error::Error;

use plotters::prelude::*;

const PANELS: [&str; 3] = ["Bits a key held", "Batch lookup, ns", "Single lookup, ns"];
const CURVES: [(&str, &str, RGBColor); 2] =
    [("chain", "Bloom chain", RGBColor(213, 94, 0)), ("table", "Table", RGBColor(0, 114, 178))];

struct Point {
    curve: String,
    millions: f64,
    /// One for each panel.
    values: [f64; 3],
}

fn read_points() -> Result<Vec<Point>, Box<dyn Error>> {
    let mut points = Vec::new();
    for line in std::io::stdin().lines() {
        let line = line?;
        if let ["curve", curve, keys, bits, many, single, _] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        {
            let values = [bits.parse()?, many.parse()?, single.parse()?];
            points.push(Point {
                curve: curve.into(),
                millions: keys.parse::<f64>()? / 1e6,
                values,
            });
        }
    }
    Ok(points)
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("give the path of the SVG to write")?;
    let points = read_points()?;
    let last = points.last().ok_or("the input has no curve")?.millions;
    let sheet = SVGBackend::new(&path, (960, 340)).into_drawing_area();
    sheet.fill(&WHITE)?;
    for (panel, area) in sheet.split_evenly((1, PANELS.len())).iter().enumerate() {
        let highest = points.iter().map(|point| point.values[panel]).fold(0.0, f64::max);
        let top = highest * 1.1;
        let mut chart = ChartBuilder::on(area)
            .caption(PANELS[panel], ("sans-serif", 20))
            .margin(10)
            .x_label_area_size(40)
            .y_label_area_size(36)
            .build_cartesian_2d(0.0..last, 0.0..top)?;
        let whole = |value: &f64| format!("{value:.0}");
        chart
            .configure_mesh()
            .max_light_lines(0)
            .label_style(("sans-serif", 15))
            .x_label_formatter(&whole)
            .y_label_formatter(&whole)
            .x_desc("Million keys held")
            .draw()?;
        for (curve, label, colour) in CURVES {
            let shown = points.iter().filter(|p| p.curve == curve);
            let (line, style) =
                (shown.map(|p| (p.millions, p.values[panel])), colour.stroke_width(2));
            chart
                .draw_series(LineSeries::new(line, style))?
                .label(label)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], style));
        }
        if panel == 0 {
            chart
                .configure_series_labels()
                .position(SeriesLabelPosition::LowerRight)
                .label_font(("sans-serif", 15))
                .background_style(WHITE)
                .draw()?;
        }
    }
    Ok(sheet.present()?)
}
