//! Between two real Mosquittos, fed and read by Mosquitto's own clients.

use std::process::Command;

use conformance::{Mosquitto, Output, Process, Publisher, Subscriber, Thadam, wait_until};

use crate::{BINARY, example};

/// The topic, bytes, retain flag, content type, response topic, correlation data, format and user
/// properties of a message, and then its expiry.
const EVERYTHING: &str = "%t|%x|%r|%C|%R|%D|%F|%P|%E";

fn client(program: &str, broker: &Mosquitto) -> Command {
    let mut command = Command::new(program);
    command.args(["-h", "127.0.0.1", "-V", "5", "-q", "1", "-p"]);
    command.arg(broker.address().port().to_string());
    command
}

fn publish(broker: &Mosquitto, arguments: &str, input: &[u8]) {
    Output::of(client("mosquitto_pub", broker).args(arguments.split(' ')), input).expect_code(0);
}

/// Its first line is a marker, which shows that it has subscribed.
fn watch(broker: &Mosquitto, filters: &str) -> Process {
    publish(broker, "-t marker -r -m here", b"");
    let mut command = client("mosquitto_sub", broker);
    command.args(["--retain-as-published", "-F", EVERYTHING]).args(filters.split(' '));
    let watcher = Process::spawn(command.args(["-t", "marker"]));
    wait_until("it has subscribed", || watcher.stdout().contains("marker|"));
    watcher
}

/// Each message less its expiry, and whether it has one.
fn seen(watcher: &Process) -> Vec<(String, bool)> {
    let parts = |(message, expiry): (&str, &str)| (message.to_owned(), !expiry.is_empty());
    watcher.stdout().lines().skip(1).filter_map(|line| line.rsplit_once('|').map(parts)).collect()
}

fn bridge(near: &Mosquitto, far: &Mosquitto) -> Thadam {
    example("bridge", &near.url(), ["mqtt://central.example", &far.url()])
}

#[test]
#[ignore = "needs mosquitto"]
fn a_subscriber_far_away_sees_what_one_nearby_sees_in_both_directions() {
    let (near, far) = (Mosquitto::start(), Mosquitto::start());
    let thadam = bridge(&near, &far);
    let _running = thadam.start();
    thadam.wait_ready();
    let watchers = [&near, &far].map(|broker| watch(broker, "-t plant/# -t commands/#"));
    let properties = "-t plant/ask -m x -D publish content-type text/plain \
        -D publish response-topic plant/answer -D publish correlation-data 42 \
        -D publish payload-format-indicator 1 -D publish message-expiry-interval 600 \
        -D publish user-property a 1 -D publish user-property a 2";
    let messages = [
        (&near, "-t plant/bytes -s", &b"\0\xff\n{"[..]),
        (&near, "-t plant/empty -n", b""),
        (&near, "-t plant/kept -r -m on", b""),
        (&near, "-t plant/cleared -r -m on", b""),
        (&near, "-t plant/cleared -r -n", b""),
        (&near, "-t plant//100%/é/ -m 1", b""),
        (&near, properties, b""),
        (&far, "-t commands/valve -m open", b""),
        (&near, "-t plant/last -m 1", b""),
    ];
    for (count, (broker, arguments, input)) in (1..).zip(messages) {
        publish(broker, arguments, input);
        wait_until("both see it", || watchers.iter().all(|it| seen(it).len() >= count));
    }
    let [nearby, far_away] = watchers.each_ref().map(seen);
    assert_eq!((&far_away, far_away.len()), (&nearby, messages.len()));
    assert_eq!(far_away[6], ("plant/ask|78|0|text/plain|plant/answer|42|1|a:1 a:2".into(), true));

    let late = watch(&far, "-t plant/#").stdout();
    assert!(late.starts_with("plant/kept|6f6e|1|") && late.lines().count() == 2, "{late}");
}

#[test]
#[ignore = "needs mosquitto"]
fn the_status_topic_turns_offline_after_a_kill_and_after_a_stop() {
    let (near, far) = (Mosquitto::start(), Mosquitto::start());
    let (thadam, watcher) = (bridge(&near, &far), watch(&far, "-t bridges/site-7"));
    let wait_for_count = |count| wait_until("the status comes", || seen(&watcher).len() >= count);
    let mut running = thadam.start();
    wait_for_count(1);
    running.kill();
    wait_for_count(2);
    let mut running = thadam.start();
    wait_for_count(3);
    thadam.wait_ready();
    assert!(running.terminate().success());
    wait_for_count(4);
    let [online, offline] = ["6f6e6c696e65", "6f66666c696e65"]
        .map(|hex| (format!("bridges/site-7|{hex}|1|||||"), false));
    assert_eq!(seen(&watcher), [online.clone(), offline.clone(), online, offline]);
}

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
