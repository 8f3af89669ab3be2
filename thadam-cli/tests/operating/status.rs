use conformance::{Process, assert_has, wait_until};

use crate::fixture::{CONFIG, Fixture, HOSTILE, assert_harmless};

/// The words of the first line that starts with `id`.
fn row<'a>(table: &'a str, id: &str) -> Vec<&'a str> {
    let line = table.lines().find(|line| line.starts_with(id));
    line.unwrap_or_else(|| panic!("no {id} in:\n{table}")).split_whitespace().collect()
}

#[test]
fn it_follows_delivery_through_an_outage_and_a_stop() {
    let fixture = Fixture::new();
    let mut running = fixture.start_ready();
    assert_has(&fixture.ask("status", 0).stdout, "line-3 is ready, and idle");

    fixture.uplink.cut();
    fixture.send(0..1200);
    fixture.wait_sink("waiting", 1200);
    fixture.wait_sink("state", "retrying");
    let table = fixture.ask("status", 1).stdout;
    assert_has(&table, "line-3 is not ready: sink uplink is retrying");
    assert_has(&table, &fixture.uplink.address().to_string());
    assert_eq!(row(&table, "fleet")[3], "1,200");
    assert_eq!(row(&table, "uplink")[1..5], ["retrying", "0/s", "0", "1,200"]);
    let sink = &fixture.ask("status --json", 1).json()["sinks"][0];
    assert_eq!(sink["class"], "at_least_once");
    assert!(sink["oldest_seconds"].is_f64() && sink["last_error"].is_string());

    running.terminate();
    let table = fixture.ask("status", 1).stdout;
    assert_has(&table, "line-3 is not running");
    assert_has(&table, "thadam run thadam.yaml");
    assert_eq!(row(&table, "uplink")[1..5], ["stopped", "-", "-", "1,200"]);

    fixture.uplink.restore().unwrap();
    let _running = fixture.start_ready();
    fixture.wait_sink("waiting", 0);
    wait_until("the status says that data flows", || {
        fixture.send(0..1);
        fixture.ask("status", 0).stdout.contains("data is flowing")
    });
}

#[test]
fn it_fits_80_columns_escapes_topics_and_suggests_the_next_command() {
    let fixture = Fixture::new();
    fixture.edit("id: uplink", &format!("id: {}", "long".repeat(16)));
    let _running = fixture.start_ready();
    fixture.send_bad("seven");
    fixture.robots.publish(&format!("robots/{HOSTILE}{}", "界".repeat(500)), "{}").unwrap();
    fixture.wait_status(|status| {
        status["unmatched"]["count"] == 1 && status["sinks"][0]["quarantined"] == 1
    });
    fixture.uplink.cut();
    fixture.wait_sink("state", "retrying");

    let table = fixture.ask("status", 1).stdout;
    let columns = |line: &str| line.chars().count() + line.matches('界').count();
    assert!(table.lines().all(|line| columns(line) <= 80), "{table}");
    assert_harmless(&table);
    assert_has(&table, "no sink takes 1");
    assert_has(&table, "thadam quarantine list thadam.yaml");
    let json = fixture.ask("status --json", 1);
    assert_harmless(&json.stdout);
    assert_has(json.json()["unmatched"]["last_topic"].as_str().unwrap(), HOSTILE);
}

#[test]
fn it_notices_a_config_that_was_changed_since_the_start() {
    let fixture = Fixture::new();
    let _running = fixture.start_ready();
    fixture.wait_status(|status| status["uptime_seconds"] != 0);
    assert!(!fixture.ask("status", 0).stdout.contains("reload"));
    wait_until("the status asks for a reload", || {
        fixture.edit("version: 1", "version: 1 ");
        fixture.ask("status", 0).stdout.contains("reload")
    });
}

#[test]
fn watching_plots_the_backlog_and_outlives_the_pipeline() {
    let fixture = Fixture::new();
    fixture.uplink.cut();
    let mut running = fixture.start();
    fixture.wait_status(|status| status["sources"][0]["state"] == "running");
    let watch = Process::spawn(&mut fixture.command(&["status", CONFIG, "--watch"]));
    let as_json = Process::spawn(&mut fixture.command(&["status", CONFIG, "--watch", "--json"]));
    let shows = |text: &str| wait_until(text, || watch.stdout().contains(text));
    shows("Waiting     ▁");
    fixture.send(0..25);
    shows("█");
    shows("peak 25\n");
    running.terminate();
    shows("is not running");
    assert_harmless(&watch.stdout());
    wait_until("there are two lines of JSON", || as_json.stdout().matches('\n').count() >= 2);
    assert!(
        as_json.stdout().lines().take(2).all(|line| conformance::json(line)["name"] == "line-3")
    );
}

#[test]
fn a_wrong_data_directory_is_named_and_not_made() {
    let fixture = Fixture::new();
    for words in [
        "status",
        "status --watch",
        "quarantine list",
        "quarantine retry",
        "quarantine purge --yes",
        "replay --sink uplink --since 10m",
    ] {
        assert_has(&fixture.ask(words, 2).stderr, "data holds no pipeline's data");
        assert!(!fixture.path("data").exists());
    }
}

#[test]
fn no_secret_is_shown_or_needed() {
    let fixture = Fixture::new();
    fixture.write("password", "hunter2-in-a-file\n");
    fixture.edit(
        "client_id: out",
        "client_id: out, username: '${env:LOGIN}', password_file: password",
    );
    fixture.uplink.cut();
    let mut run = fixture.command(&["run", CONFIG, "--log-level", "debug"]);
    let mut running = Process::spawn(run.env("LOGIN", "hunter2-in-the-environment"));
    fixture.wait_status(|status| status["sinks"][0]["last_error"].is_string());
    fixture.uplink.restore().unwrap();
    fixture.wait_ready();
    let shown = ["status", "status --json", "quarantine list"].map(|words| fixture.ask(words, 0));
    running.terminate();
    assert!(!format!("{shown:?}{}", running.log()).contains("hunter2"));
}
