//! The shipped alert rules, against what a writer and a follower really export.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use super::monitoring::watched;
use super::*;

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/monitoring/alerts.yml");

/// Each alert, a metric's name, and a course of its values that must set off that alert alone.
/// `4+1x9` is ten minutes that go from 4 up by 1 each.
const TROUBLES: [(&str, &str, &str); 13] = [
    ("Damaged", "everbloom_health", "0+0x5 3+0x90"),
    ("LostKeys", "everbloom_health", "0+0x5 2+0x90"),
    ("Degraded", "everbloom_health", "0+0x5 1+0x90"),
    ("WritesStopped", "everbloom_writable", "1+0x5 0+0x90"),
    ("RemoteStale", "everbloom_remote_age_seconds", "0+60x90"),
    ("BackgroundFailing", "everbloom_background_failing", "0+0x5 1+0x90"),
    ("Repairs", "everbloom_repairs_total", "0+0x5 1+0x90"),
    // A repair as the store opens comes before the first scrape.
    ("Repairs", "everbloom_repairs_total", "1+0x90"),
    ("OverRate", "everbloom_estimated_fp_rate", "0.5+0x90"),
    ("LongChain", "everbloom_layers", "9+0x90"),
    ("CheckpointsBehind", "everbloom_log_bytes", "3500000000+0x90"),
    ("SlowSyncs", "le=\"+Inf\"", "1000+100x90"),
    ("RemoteFailing", "everbloom_remote_failures_total", "0+1x90"),
];

/// Every series of a healthy publisher and its follower, with its value.
fn healthy_scrape() -> Vec<(String, String)> {
    let site = Site::local();
    site.run("add db plain --key k");
    site.run("add db recent --window 1h --key k");
    let (publisher, published) = watched(&site, "db --publish URL");
    publisher.client().call("BF.ADD plain other");
    wait_until("the first version", || version(&publisher) > 0);
    let (_follower, followed) = watched(&site, "copy --follow URL");
    let mut series = Vec::new();
    for metrics in [published, followed] {
        wait_until("a filter's gauges", || metrics.value("everbloom_window_seconds").is_some());
        assert_eq!(metrics.value("everbloom_health"), Some(0.0));
        assert!(metrics.value("everbloom_disk_bytes") > Some(0.0));
        let page = metrics.page();
        let samples = page.lines().filter(|line| line.contains("{store="));
        let pairs = samples.filter_map(|line| line.rsplit_once(' '));
        series.extend(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())));
    }
    series
}

#[test]
fn every_metric_in_the_rules_is_exported() {
    let (rules, series) = (fs::read_to_string(RULES).unwrap(), healthy_scrape());
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let used: BTreeSet<_> = words.filter(|word| word.starts_with("everbloom_")).collect();
    assert!(used.len() > 10);
    for name in used {
        assert!(
            series.iter().any(|(series, _)| series.starts_with(&format!("{name}{{"))),
            "{name}"
        );
    }
    for rule in rules.split("alert: Everbloom").skip(1) {
        let name = rule.lines().next().unwrap();
        assert!(TROUBLES.iter().any(|trouble| trouble.0 == name), "{name} has no test");
    }
}

#[test]
#[ignore = "needs promtool"]
fn promtool_finds_the_rules_quiet_in_health_and_firing_on_each_trouble() {
    let series = healthy_scrape();
    let case = |changed: &[&str], course: &str, firing: Option<&str>| {
        let inputs = series.iter().map(|(name, value)| {
            let is_changed = changed.iter().all(|part| name.contains(part));
            let values = if is_changed { course.to_owned() } else { format!("{value}+0x90") };
            json!({ "series": name, "values": values })
        });
        let firing = firing.map(
            |name| json!({ "labels": format!("{{alertname=\"Everbloom{name}\"}}"), "value": 1 }),
        );
        let check = json!({
            "expr": "group by (alertname) (ALERTS{alertstate=\"firing\"})",
            "eval_time": "80m",
            "exp_samples": Vec::from_iter(firing),
        });
        json!({ "interval": "1m", "input_series": Vec::from_iter(inputs), "promql_expr_test": [check] })
    };
    let mut cases = vec![
        case(&["nothing"], "", None),
        case(&["everbloom_layers", "recent"], "9+0x90", None),
        case(&["everbloom_remote_failures_total"], "0+0x70 1+0x20", None),
        case(&["everbloom_health"], "3+0x70 0+0x20", None),
    ];
    cases.extend(TROUBLES.map(|(alert, metric, course)| case(&[metric], course, Some(alert))));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json!({ "rule_files": [RULES], "tests": cases }).to_string()).unwrap();
    let output =
        Command::new("promtool").args(["test", "rules"]).arg(file.path()).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
}
