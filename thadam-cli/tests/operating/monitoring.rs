use std::collections::BTreeSet;
use std::process::Command;

use conformance::{Output, assert_has};

use crate::admin::with_admin;
use crate::fixture::http;

const RULES: &str = include_str!("../../../monitoring/alerts.yml");
const MANUAL: &str = include_str!("../../../docs/monitoring.md");

fn scrape() -> String {
    let (fixture, port) = with_admin("");
    fixture
        .edit("sinks:", "  - { id: metrics, match: { source: fleet }, decode: sparkplug }\nsinks:");
    let sink = "  - { id: log, kind: file, config: { path: log.jsonl, datasets: [metrics] } }";
    fixture.edit("sinks:", &format!("sinks:\n{sink}"));
    fixture.edit("client_id: out,", "client_id: out, datasets: [imu],");
    fixture.edit("'robots/#'", "'robots/#', 'spBv1.0/#'");
    fixture.edit("name: line-3", r#"name: "line \"3\" \\ north""#);
    let _running = fixture.start_ready();
    http(port.address(), "GET /metrics", None).1
}

fn metrics_named_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|letter: char| !(letter.is_ascii_alphanumeric() || letter == '_'));
    words.filter(|word| word.starts_with("thadam_")).collect()
}

pub fn promtool(args: &[&str], input: &str) {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../monitoring");
    Output::of(Command::new("promtool").args(args).current_dir(folder), input).expect_code(0);
}

#[test]
fn the_alerts_name_only_real_metrics_and_the_manual_lists_all_of_both() {
    let page = scrape();
    let served = metrics_named_in(&page);
    assert_eq!(metrics_named_in(RULES).difference(&served).next(), None);
    assert_eq!(metrics_named_in(MANUAL), served);
    for (_, alert) in RULES.lines().filter_map(|line| line.split_once("- alert: ")) {
        assert_has(MANUAL, alert);
    }
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics() {
    promtool(&["check", "metrics"], &scrape());
}

#[test]
#[ignore = "needs promtool"]
fn each_alert_fires_when_it_should_and_not_before() {
    promtool(&["check", "rules", "alerts.yml"], "");
    promtool(&["test", "rules", "alerts.test.yml"], "");
}
