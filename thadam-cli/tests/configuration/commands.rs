//! `validate`, `init` and `completions`.

use std::fs;

use conformance::{Broker, Output, Port, Publisher, Subscriber, json, wait_for};

use crate::{starter, thadam};

#[test]
fn init_writes_a_config_that_is_valid_without_a_warning() {
    let thadam = thadam();
    assert!(thadam.exec(&["init"]).expect_code(0).stdout.contains("thadam run thadam.yaml"));
    let outcome = thadam.exec(&["validate", "thadam.yaml"]).expect_code(0);
    assert_eq!(outcome.stdout, "thadam.yaml: valid, with 1 source, 1 dataset and 1 sink\n");
    assert_eq!(outcome.stderr, "");
    assert!(!thadam.path("data").exists(), "validate writes nothing");
}

#[test]
fn the_starter_needs_no_broker_to_deliver_the_message_that_init_suggests() {
    let (thadam, port) = (thadam(), Port::reserve().unwrap());
    let advice = thadam.exec(&["init"]).expect_code(0).stdout;
    let (file, topic, payload) = ("events.jsonl", "robots/r7/imu", r#"{"temp": 43.25}"#);
    assert!([file, topic, payload].iter().all(|part| advice.contains(part)), "{advice}");
    let config = thadam.read("thadam.yaml").replace("127.0.0.1:1883", &port.address().to_string());
    thadam.write("thadam.yaml", config);

    let _running = thadam.start();
    thadam.wait_ready();
    Publisher::connect(port.address()).unwrap().publish(topic, payload).unwrap();
    let event = json(wait_for("the event is written", || {
        fs::read(thadam.path(file)).ok().filter(|line| line.ends_with(b"\n"))
    }));
    assert_eq!(event["robot"], "r7");
    assert_eq!(event["temp"], 43.25);
}

#[test]
fn the_uplink_that_the_starter_offers_delivers_once_it_is_uncommented() {
    let (thadam, port, far) = (thadam(), Port::reserve().unwrap(), Broker::start().unwrap());
    thadam.exec(&["init"]).expect_code(0);
    let config = thadam.read("thadam.yaml").replace("127.0.0.1:1883", &port.address().to_string());
    let config = config.replace("# - id:", "- id:").replace("#   ", "  ");
    thadam.write("thadam.yaml", config.replace("mqtt://localhost:1884", &far.url()));

    let subscriber = Subscriber::connect(far.address(), "thadam/#").unwrap();
    let _running = thadam.start();
    thadam.wait_ready();
    Publisher::connect(port.address()).unwrap().publish("robots/r7/imu", r#"{"temp":1}"#).unwrap();
    let received = &subscriber.wait_for(1).unwrap()[0];
    assert_eq!(received.topic, "thadam/imu/r7");
    assert_eq!(json(&received.payload)["temp"], 1);
}

#[test]
fn init_takes_a_file_or_a_directory() {
    let thadam = thadam();
    fs::create_dir(thadam.path("line 3")).unwrap();
    let advice = thadam.exec(&["init", "line 3"]).expect_code(0).stdout;
    assert!(advice.contains("run 'line 3/thadam.yaml'"), "{advice}");
    assert!(advice.contains("cat 'line 3/events.jsonl'"), "{advice}");
    thadam.exec(&["init", "line 3/other.yaml"]).expect_code(0);
    thadam.exec(&["validate", "line 3/thadam.yaml", "line 3/other.yaml"]).expect_code(0);
    assert!(
        thadam.exec(&["init", "none/x.yaml"]).expect_code(2).stderr.contains("make its directory")
    );
}

#[test]
fn init_never_overwrites() {
    let thadam = thadam();
    thadam.write("thadam.yaml", "mine");
    assert!(thadam.exec(&["init"]).expect_code(2).stderr.contains("already exists"));
    assert_eq!(thadam.read("thadam.yaml"), "mine");
}

#[test]
fn validate_gives_every_error_of_every_file() {
    let thadam = thadam();
    let wrong = starter()
        .replace("topics:", "qso: 1\n      topics:")
        .replace("source: fleet", "source: flet")
        .replace("{dataset}/{robot}\"", "{robto}\"\n      qos: 2\n      keep_alive: soon");
    thadam.write("wrong.yaml", wrong);
    thadam.write("good.yaml", starter());
    let outcome = thadam.exec(&["validate", "wrong.yaml", "good.yaml", "none.yaml"]).expect_code(2);
    let places: Vec<_> =
        outcome.stderr.lines().map(|line| line.split(": ").next().unwrap()).collect();
    let expected =
        ["14:7", "20:22", "30:14", "31:12", "32:19"].map(|at| format!("wrong.yaml:{at}"));
    assert_eq!(places, [&expected[..], &["none.yaml".to_owned()]].concat(), "{}", outcome.stderr);
    assert!(outcome.stdout.starts_with("good.yaml: valid"));
}

#[test]
fn a_bad_value_hides_no_error_that_happens_to_hold_its_key() {
    let thadam = thadam();
    // `ca` is part of "wildcard" and of "cannot".
    let sink = "      username: me\n      password_file: none\n      tls: { ca: [1] }\n";
    // One field's `required` is no concern of another's.
    let fields = "    fields: [{ name: a, type: i8, required: 2 }, { name: required, type: i8 }, \
                  { name: required, type: i8 }]\n    identity:";
    let config = starter().replace("{robot}\"", "#\"").replace("mqtt://", "mqtts://") + sink;
    thadam.write("c.yaml", config.replace("    identity:", fields));
    let refusal = thadam.exec(&["validate", "c.yaml"]).expect_code(2).stderr;
    let keys: Vec<_> = refusal.lines().map(|line| line.split(": ").nth(1).unwrap()).collect();
    let expected = [
        "datasets.0.fields.0.required",
        "datasets.0.fields.2.name",
        "sinks.0.config.topic",
        "sinks.0.config.password_file",
        "sinks.0.config.tls.ca",
    ];
    assert_eq!(keys, expected, "{refusal}");
}

#[test]
fn run_refuses_a_config_in_the_words_of_validate() {
    let thadam = thadam();
    thadam.write("loop.yaml", starter().replace("thadam/{dataset}/{robot}", "robots/{robot}/imu"));
    let refusal = thadam.exec(&["validate", "loop.yaml"]).expect_code(2).stderr;
    assert!(refusal.contains("feed itself"), "{refusal}");
    assert_eq!(thadam.exec(&["run", "loop.yaml"]).expect_code(2).stderr, refusal);
}

#[test]
fn variables_are_resolved_and_never_shown() {
    let thadam = thadam();
    let config = starter().replace("mqtt://localhost:1883", "${env:TEST_URL}");
    thadam.write("c.yaml", config + "      qos: ${env:TEST_QOS:-1}\n      username: ${env:TEST_NAME}\n      password_file: c.yaml\n");
    let validate = |url: &str, qos: &str| {
        let variables = [("TEST_URL", url), ("TEST_QOS", qos), ("TEST_NAME", "1234")];
        Output::of(thadam.command(&["validate", "c.yaml"]).envs(variables), "")
    };
    validate("mqtt://localhost", "0").expect_code(0);
    validate("mqtt://localhost", "").expect_code(0);
    let refusal = validate("mqtt://me:hunter2@localhost", "hunter3").expect_code(2).stderr;
    assert_eq!(refusal.lines().count(), 3, "{refusal}");
    assert!(!refusal.contains("hunter"), "{refusal}");

    assert_eq!(thadam.exec(&["validate", "c.yaml"]).expect_code(2).stderr.lines().count(), 3);
    let warnings = thadam.exec(&["validate", "--allow-unresolved", "c.yaml"]).expect_code(0).stderr;
    assert!(warnings.contains("warning: sources.0.config.url: `${env:TEST_URL}` is not set"));
}

#[test]
fn a_config_cannot_drive_the_terminal() {
    let thadam = thadam();
    thadam.write("c.yaml", starter() + "\"\\e[2J\\n\\u202e\": 1\n");
    let refusal = thadam.exec(&["validate", "c.yaml"]).expect_code(2).stderr;
    assert!(refusal.trim_end().chars().all(|shown| matches!(shown, ' '..='~')), "{refusal:?}");
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let thadam = thadam();
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            thadam.exec(&["completions", shell]).expect_code(0).stdout.contains("allow-unresolved")
        );
    }
    thadam.exec(&["completions"]).expect_code(2);
    thadam.exec(&["completions", "--man-pages", "."]).expect_code(0);
    assert!(thadam.read("thadam.1").contains("validate"));
    assert!(thadam.path("thadam-wal-verify.1").exists());
}
