//! Draws the plots of docs/sizing.md from real filters, and prints what it measured.
//!
//!     cargo run --release --example sizing_plots docs

use std::error::Error;
use std::ops::Range;
use std::path::{Path, PathBuf};

use everbloom::{FilterConfig, Hashing, Layout, Store, plan};
use plotters::coord::Shift;
use plotters::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

const KEYS: u64 = 1_000_000;
const BATCH_KEYS: u64 = 100_000;
const FONT: (&str, u32) = ("sans-serif", 17);
const COLOURS: [RGBColor; 4] =
    [RGBColor(90, 90, 90), RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115)];

/// Points whose x is a rate's number of zeros: 3 for 1e-3.
struct Series {
    name: &'static str,
    points: Vec<(f64, f64)>,
    dots: bool,
}

fn batches(keys: Range<u64>) -> impl Iterator<Item = impl Iterator<Item = [u8; 8]>> {
    let batch = move |start: u64| (start..keys.end.min(start + BATCH_KEYS)).map(u64::to_le_bytes);
    keys.step_by(BATCH_KEYS as usize).map(batch)
}

fn fixed(config: &FilterConfig, zeros: f64) -> FilterConfig {
    config.clone().capacity(KEYS).fp_rate(10_f64.powf(-zeros)).fixed(true)
}

/// The predicted rate's zeros, and the measured rate over it.
fn measure(store: &Store, config: FilterConfig) -> Result<(f64, f64)> {
    let filter = store.create_filter("measured", config)?;
    for batch in batches(0..KEYS) {
        filter.insert_many(batch)?;
    }
    let predicted = filter.stats().estimated_fp_rate;
    // Enough for 400 hits, and so for a standard error of 5% at worst.
    let probes = ((400.0 / predicted) as u64).max(10_000_000);
    let mut hits = 0;
    for batch in batches(KEYS..KEYS + probes) {
        hits += filter.contains_many(batch)?.into_iter().filter(|&hit| hit).count();
    }
    store.drop_filter("measured")?;
    let measured = hits as f64 / probes as f64;
    println!("  predicted {predicted:.3e}, measured {measured:.3e} in {probes} probes");
    Ok((-predicted.log10(), measured / predicted))
}

fn draw(
    area: &Area,
    labels: [&str; 2],
    x: Range<f64>,
    y: Range<f64>,
    all: &[Series],
) -> Result<()> {
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(area)
        .margin(18)
        .x_label_area_size(44)
        .y_label_area_size(66)
        .build_cartesian_2d(x.clone(), y)?;
    chart
        .configure_mesh()
        .x_desc(labels[0])
        .y_desc(labels[1])
        .x_labels(x.end as usize + 1)
        .x_label_formatter(&|zeros| format!("1e-{zeros:.0}"))
        .y_label_formatter(&|value| format!("{}", (value * 100.0).round() / 100.0))
        .max_light_lines(0)
        .label_style(FONT)
        .draw()?;
    for (series, colour) in all.iter().zip(COLOURS) {
        let line = LineSeries::new(series.points.clone(), colour.filled().stroke_width(2));
        chart
            .draw_series(line.point_size(if series.dots { 3 } else { 0 }))?
            .label(series.name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour.stroke_width(3)));
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperLeft).label_font(FONT).background_style(WHITE);
    Ok(legend.draw()?)
}

fn plot_sizes(store: &Store, path: &Path) -> Result<()> {
    let series = |name| Series { name, points: Vec::new(), dots: false };
    let mut bits = ["Textbook formula", "Blocked", "Classic"].map(series);
    let mut hashes = ["Textbook formula", "Blocked", "Classic"].map(series);
    for zeros in (20..=180).map(|n| f64::from(n) / 20.0) {
        let config = |layout| fixed(&FilterConfig::default().layout(layout), zeros);
        let textbook = plan(&config(Layout::Classic))?.textbook_bits as f64 / KEYS as f64;
        bits[0].points.push((zeros, textbook));
        hashes[0].points.push((zeros, textbook * std::f64::consts::LN_2));
        for (index, layout) in [(1, Layout::Blocked), (2, Layout::Classic)] {
            let layer = store.create_filter("sized", config(layout))?.stats().layers.remove(0);
            store.drop_filter("sized")?;
            bits[index].points.push((zeros, layer.bits as f64 / KEYS as f64));
            hashes[index].points.push((zeros, layer.hashes.into()));
        }
    }
    let root = SVGBackend::new(path, (900, 400)).into_drawing_area();
    let (left, right) = root.split_horizontally(450);
    draw(&left, ["False-positive rate", "Bits a key"], 1.0..9.0, 0.0..50.0, &bits)?;
    draw(&right, ["False-positive rate", "Hashes"], 1.0..9.0, 0.0..35.0, &hashes)?;
    Ok(root.present()?)
}

fn plot_rates(store: &Store, path: &Path) -> Result<()> {
    let mut all =
        vec![Series { name: "Predicted", points: vec![(0.8, 1.0), (6.2, 1.0)], dots: false }];
    for (name, config) in [
        ("Blocked", FilterConfig::default().layout(Layout::Blocked)),
        ("Classic, enhanced double", FilterConfig::default().hashing(Hashing::EnhancedDouble)),
        ("Classic, triple", FilterConfig::default().hashing(Hashing::Triple)),
    ] {
        println!("{name}");
        let point = |zeros: u8| measure(store, fixed(&config, zeros.into()).seed(zeros.into()));
        all.push(Series { name, points: (1..=6).map(point).collect::<Result<_>>()?, dots: true });
    }
    let root = SVGBackend::new(path, (900, 400)).into_drawing_area();
    draw(&root, ["Predicted rate", "Measured / predicted"], 0.8..6.2, 0.8..1.2, &all)?;
    Ok(root.present()?)
}

fn main() -> Result<()> {
    let directory = PathBuf::from(std::env::args_os().nth(1).ok_or("give a directory to draw in")?);
    let scratch = tempfile::tempdir()?;
    let store = Store::open(scratch.path().join("plots.db"))?;
    plot_sizes(&store, &directory.join("sizing-bits.svg"))?;
    plot_rates(&store, &directory.join("sizing-rates.svg"))
}
