//! The real binary with real Mosquittos, fed and read by Mosquitto's own clients.

use std::collections::BTreeSet;
use std::ops::Range;
use std::process::Command;

use conformance::{Mosquitto, Output, Process, Thadam, json, wait_for, wait_until};
use serde_json::Value;

const READING: &str = r#"{"ts_us":1791611999500000,"temp":43.25}"#;

#[test]
#[ignore = "needs mosquitto"]
fn a_message_from_mosquitto_pub_reaches_mosquitto_sub_as_an_envelope() {
    let broker = logging().start();
    let thadam = pipeline("edge", &broker, "robots/+/imu", &broker);
    let mut running = thadam.start();
    thadam.wait_ready();
    let subscriber = mosquitto_sub(&broker);

    mosquitto_pub(&broker, READING);
    let line = wait_for("it arrives", || lines(&subscriber).pop());
    let (topic, envelope) = line.split_once(' ').unwrap();
    assert_eq!(topic, "thadam/imu/r7");
    assert_is_the_envelope_of_the_reading(envelope);
    assert!(running.terminate().success());
}

#[test]
#[ignore = "needs mosquitto"]
fn a_backlog_arrives_after_thadam_and_both_brokers_were_killed() {
    let (mut local, mut uplink) = (logging().start(), logging().start());
    let thadam = pipeline("edge", &local, "robots/+/imu", &uplink);
    let mut running = thadam.start();
    thadam.wait_ready();

    uplink.kill();
    mosquitto_pub(&local, &format!("{READING}\n{}", numbered(0..2000)));
    thadam.wait_status(|status| status["sinks"][0]["waiting"] == 2001);
    running.kill();
    // Neither broker keeps anything across a kill, so the backlog is now in the WAL alone.
    local.restart();
    uplink.restart();

    let subscriber = mosquitto_sub(&uplink);
    let _running = thadam.start();
    thadam.wait_ready();
    mosquitto_pub(&local, &numbered(2000..2001));
    wait_until("the backlog and a new message arrive", || lines(&subscriber).len() >= 2002);
    assert_is_the_envelope_of_the_reading(lines(&subscriber)[0].split_once(' ').unwrap().1);
    assert_eq!(numbers(&subscriber), Vec::from_iter(0..2001));
}

#[test]
#[ignore = "needs mosquitto"]
fn two_pipelines_on_a_shared_subscription_deliver_everything_though_one_is_killed() {
    let (local, uplink) = (logging().start(), logging().start());
    let [left, right] =
        ["left", "right"].map(|name| pipeline(name, &local, "$share/boxes/robots/+/imu", &uplink));
    let (mut doomed, _survivor) = (left.start(), right.start());
    left.wait_ready();
    right.wait_ready();
    let subscriber = mosquitto_sub(&uplink);

    mosquitto_pub(&local, &numbered(0..1000));
    wait_for_every(&subscriber, 0..1000);
    assert_eq!(numbers(&subscriber).len(), 1000, "each message goes to one pipeline");
    assert!(captured(&left) > 0 && captured(&right) > 0);

    std::thread::scope(|scope| {
        scope.spawn(|| mosquitto_pub(&local, &numbered(1000..6000)));
        wait_until("the stream is under way", || lines(&subscriber).len() > 1000);
        doomed.kill();
    });
    mosquitto_pub(&local, &numbered(6000..7000));

    let _revived = left.start();
    left.wait_ready();
    wait_for_every(&subscriber, 0..7000);
    let before = captured(&left);
    mosquitto_pub(&local, &numbered(7000..8000));
    wait_for_every(&subscriber, 0..8000);
    assert!(captured(&left) > before, "the revived pipeline takes its share again");
}

fn logging() -> conformance::MosquittoSetup {
    let kinds = ["error", "warning", "notice", "information", "subscribe"];
    kinds.iter().fold(Mosquitto::setup(), |setup, kind| setup.line(format!("log_type {kind}")))
}

fn pipeline(name: &str, from: &Mosquitto, filter: &str, to: &Mosquitto) -> Thadam {
    let (from, to) = (from.url(), to.url());
    Thadam::new(env!("CARGO_BIN_EXE_thadam")).with_config(format!(
        r#"version: 1
pipeline: {{ name: {name}, data_dir: data }}
sources:
  - id: fleet
    kind: mqtt
    config: {{ url: "{from}", client_id: {name}-in, topics: ["{filter}"] }}
datasets:
  - id: imu
    match: {{ source: fleet, topic: "robots/+/imu" }}
    identity: {{ robot: "{{topic.1}}" }}
    time: {{ field: /ts_us, unit: us }}
sinks:
  - id: out
    kind: mqtt_publish
    config: {{ url: "{to}", client_id: {name}-out, topic: "thadam/{{dataset}}/{{robot}}" }}
"#
    ))
}

fn captured(thadam: &Thadam) -> u64 {
    thadam.status()["sources"][0]["captured"].as_u64().unwrap()
}

fn numbered(numbers: Range<u64>) -> String {
    numbers.map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

/// Publishes each line as a message of the robot `r7`.
fn mosquitto_pub(broker: &Mosquitto, lines: &str) {
    let url = format!("{}/robots/r7/imu", broker.url());
    let input = format!("{}\n", lines.trim_end());
    Output::of(Command::new("mosquitto_pub").args(["-q", "1", "-l", "-L", &url]), input)
        .expect_code(0);
}

/// Prints `TOPIC PAYLOAD` for each message. The broker must log subscriptions.
fn mosquitto_sub(broker: &Mosquitto) -> Process {
    let url = format!("{}/thadam/#", broker.url());
    let process = Process::spawn(Command::new("mosquitto_sub").args(["-q", "1", "-v", "-L", &url]));
    wait_until("mosquitto_sub has subscribed", || broker.log().contains(" 1 thadam/#"));
    process
}

fn lines(subscriber: &Process) -> Vec<String> {
    let output = subscriber.stdout();
    let whole = output.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    whole.map(str::to_owned).collect()
}

fn numbers(subscriber: &Process) -> Vec<u64> {
    let number = |line: &String| json(line.split_once(' ')?.1)["n"].as_u64();
    lines(subscriber).iter().filter_map(number).collect()
}

#[track_caller]
fn wait_for_every(subscriber: &Process, wanted: Range<u64>) {
    wait_until(&format!("each of {wanted:?} has arrived"), || {
        BTreeSet::from_iter(numbers(subscriber)).into_iter().eq(wanted.clone())
    });
}

#[track_caller]
fn assert_is_the_envelope_of_the_reading(text: &str) {
    let envelope: Value = json(text);
    let [id, ingested] = ["_event_id", "_ingest_time"].map(|key| envelope[key].as_str().unwrap());
    assert_eq!(format!("{:032x}", u128::from_str_radix(id, 16).unwrap()), id);
    assert_eq!(format!("{:.9}", ingested.parse::<jiff::Timestamp>().unwrap()), ingested);
    let rest = r#""_event_time":"2026-10-10T05:59:59.500000000Z","_quality_status":"good","robot":"r7","ts_us":1791611999500000,"temp":43.25"#;
    assert_eq!(text, format!(r#"{{"_event_id":"{id}","_ingest_time":"{ingested}",{rest}}}"#));
}
