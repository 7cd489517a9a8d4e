//! `everbloom plan`

use everbloom::{Layout, Plan};

use crate::console::failure::Result;
use crate::console::output::Format;
use crate::console::text::{self, fact};
use crate::options::filter::FilterOptions;

/// Show the size and growth of a filter, without creating it
///
/// With --bits, it shows the rate of that array once it holds --capacity keys.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  everbloom plan --capacity 10M --fp-rate 0.1%
  everbloom plan --capacity 3714 --fp-rate 1% --layout classic --fixed
  everbloom plan --capacity 3714 --bits 26048 --hashes 7")]
pub struct Args {
    #[command(flatten)]
    filter: FilterOptions,

    #[command(flatten)]
    format: Format,
}

impl Args {
    pub fn run(self) -> Result {
        let plan = everbloom::plan(&self.filter.config())?;
        self.format.report(&plan, || format!("{}\n{}", summary(&plan), growth(&plan)))
    }
}

fn summary(plan: &Plan) -> String {
    let bits = |bits| {
        let each = bits as f64 / plan.capacity as f64;
        format!("{} ({each:.1} {})", text::count(bits), text::one(plan.unit))
    };
    let kind = if plan.fixed { "fixed" } else { "growing" };
    let per_window =
        plan.window.map(|window| format!(" in {}", humantime::format_duration(window)));
    let mut rows = vec![
        fact("Layout", format!("{}, {kind}", plan.layout)),
        fact("Capacity", text::counted(plan.capacity, plan.unit) + &per_window.unwrap_or_default()),
    ];
    if plan.layout != Layout::Table {
        rows.push(fact("Hashes", plan.hashes));
    }
    rows.push(fact("Bits", bits(plan.bits)));
    if plan.explicit {
        rows.push(fact("Rate", "not promised, since the bits were given"));
    } else {
        rows.push(fact("Textbook bits", bits(plan.textbook_bits)));
        rows.push(fact("Rate", format!("at most {}", text::rate(plan.fp_rate))));
    }

    text::table("", "ll", &rows)
}

fn growth(plan: &Plan) -> String {
    let row = |keys, layers, bytes, disk_bytes, rate| {
        let (memory, disk) = (text::bytes(bytes), text::bytes(disk_bytes));
        vec![text::count(keys), text::count(layers), memory, disk, text::rate(rate)]
    };
    let counted = format!("{}{}s", plan.unit[..1].to_uppercase(), &plan.unit[1..]);
    let mut rows = vec![
        [&counted, "Layers", "Memory", "Disk", "Expected rate"].map(String::from).to_vec(),
        row(plan.capacity, plan.layers, plan.bytes, plan.disk_bytes, plan.expected_fp_rate),
    ];
    for at in &plan.growth {
        rows.push(row(at.keys, at.layers, at.bytes, at.disk_bytes, at.expected_fp_rate));
    }
    let end = match plan.growth.len() {
        0 if plan.fixed => "A fixed filter refuses more keys.",
        0..3 => "Growing ten times further would pass the limit on a layer's size.",
        _ => "",
    };
    text::table("", "rrrrr", &rows) + end
}
