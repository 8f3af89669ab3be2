//! Packs, read by a second Thadam and by other programs.

use std::process::Command;

use conformance::{Mosquitto, Output, Publisher, Subscriber, Thadam, wait_until};

use crate::BINARY;

/// From `from` to a file, and through `sink` if there is one.
fn pipeline(from: &Mosquitto, dataset: &str, sink: &str) -> Thadam {
    Thadam::new(BINARY).with_config(format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
sources: [{{ id: in, kind: mqtt, config: {{ url: '{}', client_id: in, topics: ['a/#'] }} }}]
datasets: [{{ id: imu, match: {{ source: in }}, {dataset} }}]
sinks: [{{ id: copy, kind: file, config: {{ path: copy.jsonl }} }}, {sink}]
",
        from.url()
    ))
}

/// Sends 1,000 readings from a Thadam that packs them, and gives its own copy of the events.
fn send_packs(far: &Mosquitto, pack: &str) -> String {
    let near = Mosquitto::start();
    let sink = format!(
        "{{ id: out, kind: mqtt_forward, config: {{ url: '{}', client_id: out, topic: a/packs, \
         payload: json, pack: {{ max_wait: 1s, max_bytes: 4KiB, {pack} }} }} }}",
        far.url()
    );
    let dataset = "identity: { robot: '{topic.1}' }, time: { field: /n, unit: s }";
    let sender = pipeline(&near, dataset, &sink);
    let _running = sender.start();
    sender.wait_ready();
    let readings = (0..1000).map(|n| format!(r#"{{"n":{},"t":{n}.50}}"#, 1_700_000_000 + n));
    Publisher::connect(near.address()).unwrap().publish_all("a/r7", readings).unwrap();
    sender.wait_status(|status| [0, 1].iter().all(|&it| status["sinks"][it]["delivered"] == 1000));
    sender.read("copy.jsonl")
}

#[test]
#[ignore = "needs mosquitto"]
fn a_second_thadam_restores_the_very_same_events_from_packs() {
    for (format, compression) in [("lines", "zstd"), ("array", "gzip")] {
        let far = Mosquitto::start();
        let receiver = pipeline(&far, &format!("decode: envelope, decompress: {compression}"), "");
        let _running = receiver.start();
        receiver.wait_ready();
        let sent = send_packs(&far, &format!("format: {format}, compression: {compression}"));
        receiver.wait_status(|status| status["sinks"][0]["delivered"] == 1000);
        assert_eq!(receiver.read("copy.jsonl"), sent);
    }
}

#[test]
#[ignore = "needs mosquitto, zstd and python3"]
fn packs_can_be_read_as_the_manual_says() {
    let manual = include_str!("../../../docs/forwarding.md");
    let python = manual.split("```python").nth(1).unwrap().split("```").next().unwrap();
    let python = format!("{python}\nprint(len(events(open(0, 'rb').read())))");
    for compression in ["zstd", "gzip"] {
        let far = Mosquitto::start();
        let subscriber = Subscriber::connect(far.address(), "a/#").unwrap();
        let sent = send_packs(&far, &format!("compression: {compression}"));
        let (program, arguments, expected) = match compression {
            "zstd" => ("zstd", ["-d", "-c"], sent),
            _ => ("python3", ["-c", &python], "1000\n".to_owned()),
        };
        wait_until("all is read", || {
            let packs: Vec<_> =
                subscriber.received().into_iter().flat_map(|it| it.payload).collect();
            Output::of(Command::new(program).args(arguments), packs).stdout == expected
        });
    }
}
