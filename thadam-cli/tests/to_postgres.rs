//! From devices to a table, through the real binary.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use conformance::{Port, Postgres, Publisher, Thadam, json, wait_until};

const BINARY: &str = env!("CARGO_BIN_EXE_thadam");
const RUN: [&str; 2] = ["run", Thadam::CONFIG];

fn example(name: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/postgres");
    fs::read_to_string(format!("{folder}/{name}")).unwrap()
}

/// From the file `in` to the table `readings`.
fn config(server: &Postgres, field: &str) -> String {
    format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
sources: [{{ id: in, kind: file, config: {{ path: in }} }}]
datasets: [{{ id: readings, match: {{ source: in }}, fields: [{{ {field} }}] }}]
sinks: [{{ id: out, kind: postgres, config: {{ url: '{}' }} }}]
",
        server.url()
    )
}

#[test]
fn preview_shows_the_row_and_its_table() {
    let thadam = Thadam::new(BINARY).with_config(example("pipeline.yaml"));
    let preview = |topic| {
        let arguments = ["preview", Thadam::CONFIG, "--topic", topic, "--json"];
        thadam.exec_with_input(&arguments, example("message.json"))
    };
    let lines = preview("pumps/p1/reading").expect_code(0).json_lines();
    let of_table = |table: &str| lines.iter().find(|line| line["table"] == table).unwrap();
    let mut row = json(of_table("\"readings\"")["payload"].as_str().unwrap());
    row.as_object_mut().unwrap().retain(|key, _| key != "_event_id" && key != "_ingest_time");
    let time = "2026-01-15T12:00:00.250000Z";
    let expected = serde_json::json!({
        "_time": time, "_event_time": time, "_quality_status": "good",
        "pump": "p1", "t": 1_768_478_400_250_u64, "bar": 4.25, "running": true,
    });
    assert_eq!(row, expected);
    let creation = of_table("\"minutes\"")["if_missing"].as_str().unwrap();
    assert!(creation.ends_with("\"bar_max\" double precision)"), "{creation}");
}

#[test]
fn preview_says_that_a_nul_cannot_be_stored() {
    let config = example("pipeline.yaml").replace("running, type: bool", "running, type: str");
    let thadam = Thadam::new(BINARY).with_config(config);
    let arguments = ["preview", Thadam::CONFIG, "--topic", "pumps/p1/reading"];
    thadam.exec_with_input(&arguments, r#"{"running":"\\u0000"}"#).expect_code(0);
    let shown = thadam.exec_with_input(&arguments, r#"{"running":"\u0000"}"#).expect_code(1).stdout;
    assert!(shown.contains("`running` has a NUL"), "{shown}");
}

#[test]
#[ignore = "needs postgresql"]
fn the_example_fills_its_tables_and_its_panel_also_with_the_key_of_a_hypertable() {
    let (server, port) = (Postgres::start(), Port::reserve().unwrap());
    let config = example("pipeline.yaml")
        .replace("127.0.0.1:1883", &port.address().to_string())
        .replace("postgres://thadam@localhost:5432/plant", &server.url());
    let thadam = Thadam::new(BINARY).with_config(config);
    let _running = thadam.start();
    thadam.wait_ready();
    let pump = Publisher::connect(port.address()).unwrap();
    let publish = |payload: &str| pump.publish("pumps/p1/reading", payload).unwrap();
    publish(&example("message.json"));
    wait_until("the reading is a row", || server.count("readings") == 1);

    // TimescaleDB is not installed, so only the line that changes the key is run.
    server.query(example("timescale.sql").lines().find(|it| it.starts_with("ALTER")).unwrap());
    publish(&example("message.json"));
    publish(r#"{"t":1768478401000,"bar":4.75}"#);
    publish(r#"{"t":1768478520000,"bar":99}"#);
    wait_until("the minute has closed", || server.count("minutes") > 0);
    wait_until("the last reading is a row", || server.count("readings WHERE bar = 99") == 1);
    assert_eq!(server.count("readings"), 3);
    let first_minute = "SELECT _time, pump, bar_max FROM minutes ORDER BY 1 LIMIT 1";
    assert_eq!(server.query(first_minute), "2026-01-15 12:00:00+00|p1|4.75");

    let panel = example("panel.sql")
        .replace("$__timeGroupAlias(_time, $__interval)", "date_trunc('minute', _time) AS time")
        .replace("$__timeFilter(_time)", "_time BETWEEN '2026-01-15' AND '2026-01-16'");
    assert_eq!(server.query(&panel), "2026-01-15 12:00:00+00|p1|4.5");
}

#[test]
#[ignore = "needs postgresql"]
fn a_replay_after_mending_a_dataset_corrects_the_rows() {
    let server = Postgres::start();
    let thadam = Thadam::new(BINARY).with_config(config(&server, "name: n, type: f64"));
    thadam.write("in", "{\"n\":15}\n{\"n\":20}\n");
    thadam.exec(&RUN).expect_code(0);
    assert_eq!(server.query("SELECT n FROM readings ORDER BY n"), "15\n20");

    thadam.write(Thadam::CONFIG, config(&server, "name: n, type: f64, scale: 0.1"));
    thadam.exec(&["replay", Thadam::CONFIG, "--sink", "out", "--since", "1h"]).expect_code(0);
    thadam.exec(&RUN).expect_code(0);
    assert_eq!(server.query("SELECT n FROM readings ORDER BY n"), "1.5\n2");
}

#[test]
#[ignore = "needs postgresql"]
fn an_event_that_the_server_refuses_is_in_quarantine_with_its_reason() {
    let server = Postgres::start();
    let thadam = Thadam::new(BINARY).with_config(config(&server, "name: s, type: str"));
    thadam.write("in", "{\"s\":\"a\"}\n{\"s\":\"\\u0000\"}\n{\"s\":\"c\"}\n");
    thadam.exec(&RUN);
    assert_eq!(server.query("SELECT s FROM readings ORDER BY s"), "a\nc");
    let entries = thadam.exec(&["quarantine", "list", Thadam::CONFIG, "--json"]).json_lines();
    let [entry] = entries.try_into().unwrap();
    assert!(entry["reason"].as_str().unwrap().contains("invalid byte sequence"), "{entry}");
    let summary = thadam.exec(&["quarantine", "list", Thadam::CONFIG]).stdout;
    assert!(summary.contains("refused the row for a value (SQLSTATE 22021)"), "{summary}");
}

#[test]
#[ignore = "needs postgresql"]
fn each_kind_of_derived_dataset_fills_a_table() {
    let server = Postgres::start();
    let derived = "}] },
  { id: changes, from: readings, on_change: { fields: { n: 5 } } },
  { id: thinned, from: readings, sample: { every: 1h } },
  { id: quiet, from: readings, silence: { after: 1s } },
  { id: hours, from: readings, aggregate: { every: 1h, grace: 0s, fields: { n: [sum, max, mean] } } }]";
    let config = config(&server, "name: n, type: i64")
        .replace("}] }]", derived)
        .replace("path: in", "path: in, follow: true")
        .replace("fields: [{", "time: { field: /t, unit: s }, fields: [{");
    let thadam = Thadam::new(BINARY).with_config(config);
    let reading = |t, n| format!("{{\"t\":{},\"n\":{n}}}\n", 1_750_000_000 + t);
    thadam.write("in", [reading(0, 1), reading(1, 2), reading(7200, i64::MAX)].concat());
    let _running = thadam.start();
    for (sql, rows) in [
        ("SELECT n FROM changes ORDER BY n", "1\n9223372036854775807"),
        ("SELECT n FROM thinned ORDER BY n", "1\n9223372036854775807"),
        ("SELECT silent FROM quiet", "t"),
        ("SELECT count, n_sum, n_max, n_mean FROM hours", "2|3|2|1.5"),
    ] {
        wait_until(&format!("`{sql}` gives {rows}"), || server.try_query(sql) == Ok(rows.into()));
    }
}

/// Ends the load, also when the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
#[ignore = "needs postgresql"]
fn each_event_is_one_row_through_ten_kills_and_two_restarts_of_the_server() {
    let mut server = Postgres::start();
    // A killed source captures its last lines again. In `readings` those keep their ids, and in
    // `captured` they are new events, which the file `archive` gets too.
    let thadam = Thadam::new(BINARY).with_config(format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
sources: [{{ id: in, kind: file, config: {{ path: in, follow: true }} }}]
datasets:
  - {{ id: readings, match: {{ source: in }}, event_id: {{ key: [n] }}, fields: [{{ name: n, type: i64 }}] }}
  - {{ id: captured, match: {{ source: in }} }}
sinks:
  - {{ id: out, kind: postgres, config: {{ url: '{}' }} }}
  - {{ id: archive, kind: file, config: {{ path: archive, datasets: [captured] }} }}
",
        server.url()
    ));
    let mut input = File::create(thadam.path("in")).unwrap();
    let (mut running, stopped) = (thadam.start(), AtomicBool::new(false));
    let mut random = fastrand::Rng::with_seed(0);
    let sent = thread::scope(|scope| {
        let load = scope.spawn(|| {
            let mut sent = 0;
            while !stopped.load(Relaxed) {
                let lines: String = (sent..sent + 20).map(|n| format!("{{\"n\":{n}}}\n")).collect();
                input.write_all(lines.as_bytes()).unwrap();
                sent += 20;
                thread::sleep(Duration::from_millis(5));
            }
            sent
        });
        let stop = Stop(&stopped);
        let wait_for_more = |server: &Postgres| {
            let before = server.count("readings");
            wait_until("it delivers", || server.count("readings") > before);
        };
        for kill in 0..10 {
            wait_for_more(&server);
            if kill == 3 || kill == 7 {
                if kill == 3 {
                    server.crash()
                } else {
                    server.stop()
                }
                server.restart();
                wait_for_more(&server);
            }
            thread::sleep(Duration::from_millis(random.u64(..100)));
            assert!(running.is_running());
            running.kill();
            running = thadam.start();
        }
        drop(stop);
        load.join().unwrap()
    });
    let (last, sent) = (sent, sent + 1);
    // Only the last process can capture this line, and it comes after all that are captured again.
    writeln!(input, "{{\"n\":{last}}}").unwrap();
    wait_until("the last is a row", || server.count(&format!("readings WHERE n = {last}")) > 0);
    thadam.wait_status(|status| (0..2).all(|sink| status["sinks"][sink]["waiting"] == 0));
    let sql = "SELECT count(*), count(DISTINCT n), min(n), max(n) FROM readings";
    assert_eq!(server.query(sql), format!("{sent}|{sent}|0|{last}"));
    assert_eq!(thadam.status()["sinks"][0]["quarantined"], 0);
    let archive = thadam.json_lines("archive");
    let ids: BTreeSet<_> = archive.iter().map(|it| it["_event_id"].as_str().unwrap()).collect();
    let rows = server.query("SELECT replace(_event_id::text, '-', '') FROM captured ORDER BY 1");
    assert!(ids.len() >= sent && rows.lines().eq(ids), "the table and the archive differ");
}
