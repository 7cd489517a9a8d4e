use serde_json::Value;

use crate::support::{Scratch, assert_fields};

fn plan(options: &str) -> Value {
    Scratch::new().run(&format!("plan --json {options}")).ok().json()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn the_textbook_example_gets_7_hashes_and_a_margin_of_at_most_a_page() {
    let plan = plan("--layout classic --fixed --capacity 3714 --fp-rate 0.01");
    assert_eq!((number(&plan["hashes"]), number(&plan["textbook_bits"])), (7.0, 35_599.0));
    assert!((35_599.0..=35_599.0 + 32_768.0).contains(&number(&plan["bits"])), "{plan}");
    assert!(number(&plan["expected_fp_rate"]) <= 0.01, "{plan}");
}

#[test]
fn explicit_bits_are_not_rounded_and_get_the_formulas_rate() {
    let options = "--bits 26048 --hashes 7 --capacity 3714";
    let plan = plan(options);
    assert_eq!(plan["bits"], 26_048);
    let formula = (1.0 - (-7.0 * 3714.0 / 26_048.0_f64).exp()).powi(7);
    assert!((number(&plan["fp_rate"]) - formula).abs() < 1e-9, "{plan}");
    Scratch::new().run(&format!("plan {options}")).ok().shows("not promised").shows(" 4%");
}

#[test]
fn the_json_looks_ahead_to_a_thousand_times_the_capacity() {
    let plan = plan("--capacity 10k --fp-rate 1%");
    assert_fields(
        &plan,
        "capacity fp_rate bits hashes bytes disk_bytes expected_fp_rate textbook_bits layout \
         fixed explicit window_seconds layers growth",
    );
    let growth = plan["growth"].as_array().unwrap();
    assert_fields(&growth[0], "keys layers bits bytes disk_bytes expected_fp_rate");
    assert_eq!(growth.iter().map(|row| number(&row["keys"])).collect::<Vec<_>>(), [1e5, 1e6, 1e7]);
    assert!(growth.iter().all(|row| number(&row["expected_fp_rate"]) <= 0.01), "{plan}");
}

#[test]
fn the_text_says_where_growth_ends_and_nothing_is_created() {
    let scratch = Scratch::new();
    scratch.run("plan").ok().shows("at most 1e-12").shows("100,000,000");
    scratch.run("plan --window 24h").ok().shows("100,000 keys in 1day");
    scratch.run("plan --fixed").ok().shows("refuses more keys");
    scratch.run("plan --capacity 1T --growth 2").ok().shows("would pass the limit");
    scratch.run("plan --fp-rate 1").fails("below 1");
    assert!(scratch.files(".").is_empty());
}
