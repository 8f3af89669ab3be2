//! Counts of loss in `status`, the metrics and the alert, through restarts.

use conformance::scripted::{ScriptedBroker, Settings};
use conformance::{Port, assert_has};
use serde_json::json;

use crate::admin::with_admin;
use crate::fixture::{CONFIG, Fixture, http};
use crate::monitoring::promtool;

/// Runs the pipeline until it is ready, and returns its metrics.
fn scrape_one_run(fixture: &Fixture, port: &Port) -> String {
    let mut running = fixture.start_ready();
    let (_, page) = http(port.address(), "GET /metrics", None);
    assert!(running.terminate().success());
    page
}

/// The status in one line, since it wraps.
fn status_text(fixture: &Fixture) -> String {
    Vec::from_iter(fixture.exec(&["status", CONFIG]).stdout.split_whitespace()).join(" ")
}

#[test]
fn each_loss_is_shown_while_stopped_and_after_a_restart() {
    let (fixture, port) = with_admin("");
    fixture.edit("client_id: in", "client_id: in, max_message_bytes: 2KiB");
    let mut running = fixture.start_ready();
    fixture.send_bad(&"long".repeat(1000));
    fixture.wait_sink("quarantined", 1);
    fixture.ask("quarantine purge --yes", 0);
    fixture.wait_sink("waiting", 0);
    fixture.uplink.cut();
    fixture.wait_sink("state", "retrying");
    fixture.send(0..2);
    fixture.wait_sink("waiting", 2);
    fixture.ask("skip --sink uplink --yes", 0);
    fixture.send(2..5);
    fixture.wait_sink("waiting", 3);
    fixture.wait_status(|status| status["sinks"][0]["oldest_seconds"].as_f64() > Some(2.0));
    running.terminate();

    fixture.edit("kind: mqtt_publish", "kind: mqtt_publish\n    delivery: { max_age: 1s }");
    fixture.uplink.restore().unwrap();
    let mut running = fixture.start_ready();
    fixture.wait_sink("expired", 3);
    let while_running = status_text(&fixture);
    running.terminate();
    for fact in ["cut short 1", "1 event purged", "2 messages skipped", "3 messages expired"] {
        assert_has(&while_running, fact);
        assert_has(&status_text(&fixture), fact);
    }
    let page = scrape_one_run(&fixture, &port);
    for sample in [
        r#"thadam_source_losses_total{source="fleet",loss="cut_short"} 1"#,
        r#"thadam_sink_quarantine_purged_events_total{sink="uplink"} 1"#,
        r#"thadam_sink_skipped_messages_total{sink="uplink"} 2"#,
        r#"thadam_sink_expired_messages_total{sink="uplink"} 3"#,
    ] {
        assert_has(&page, &format!("\n{sample}.0\n"));
    }
}

#[test]
fn a_count_that_is_only_an_upper_bound_is_marked() {
    let fixture = Fixture::new();
    let mut running = fixture.start_ready();
    fixture.send(0..3);
    fixture.wait_sink("delivered", 3);
    running.terminate();
    assert!(!status_text(&fixture).contains('≤'));
    fixture.edit("id: uplink", "id: added");
    let text = status_text(&fixture);
    assert_has(&text, "added stopped - - ≤3");
    assert_has(&text, "not all counted yet");
}

#[test]
#[ignore = "needs promtool"]
fn a_session_that_is_lost_while_the_box_is_off_raises_the_alert_once() {
    let ((fixture, port), broker) = (with_admin(""), ScriptedBroker::start(Settings::default()));
    let config = fixture.read(CONFIG);
    let source_url = config.split('\'').nth(1).unwrap();
    fixture.edit(source_url, &broker.url());
    let before = scrape_one_run(&fixture, &port);
    broker.restart();
    let pages = [before, scrape_one_run(&fixture, &port), scrape_one_run(&fixture, &port)];

    // Each run is scraped for 30 minutes, and then the box is off for 20.
    let samples = pages[1].lines().filter(|line| !line.starts_with('#'));
    let series = samples.filter_map(|line| line.rsplit_once(' ')).map(|(series, _)| {
        let values = pages.iter().map(|page| {
            let value = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
            value.map_or("_x50".to_owned(), |value| format!("{value}x29 stale _x19"))
        });
        json!({ "series": series, "values": Vec::from_iter(values).join(" ") })
    });
    let alerts = r#"count by (loss) (ALERTS{alertname="ThadamDataLost"})"#;
    let checks = (0..150).map(|minute| {
        let alert = json!({ "labels": r#"{loss="sessions_lost"}"#, "value": 1 });
        let expected = Vec::from_iter((50..65).contains(&minute).then_some(alert));
        json!({ "expr": alerts, "eval_time": format!("{minute}m"), "exp_samples": expected })
    });
    let test = json!({
        "rule_files": [concat!(env!("CARGO_MANIFEST_DIR"), "/../monitoring/alerts.yml")],
        "tests": [{
            "interval": "1m",
            "input_series": Vec::from_iter(series),
            "promql_expr_test": Vec::from_iter(checks),
        }],
    });
    let file = fixture.write("alerts.test.yml", test.to_string());
    promtool(&["test", "rules", file.to_str().unwrap()], "");
}
