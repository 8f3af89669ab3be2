//! A bridge between two real Mosquittos, fed and read by Mosquitto's own clients.

use std::collections::BTreeSet;
use std::process::Command;

use conformance::{Mosquitto, Output, Process, Publisher, Relay, Subscriber, Thadam, wait_until};

use crate::example;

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

fn bridge(near: &Mosquitto, far: &str) -> Thadam {
    example(
        "bridge/pipeline.yaml",
        &[("mqtt://localhost:1883", &near.url()), ("mqtt://central.example", far)],
    )
}

#[test]
#[ignore = "needs mosquitto"]
fn a_subscriber_far_away_sees_what_one_nearby_sees_in_both_directions() {
    let (near, far) = (Mosquitto::start(), Mosquitto::start());
    let thadam = bridge(&near, &far.url());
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
    let (thadam, watcher) = (bridge(&near, &far.url()), watch(&far, "-t bridges/site-7"));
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

#[test]
#[ignore = "needs mosquitto"]
fn what_waits_on_either_side_of_a_cut_link_crosses_after_a_kill() {
    let (near, far) = (Mosquitto::start(), Mosquitto::start());
    let link = Relay::start(far.address()).unwrap();
    let thadam = bridge(&near, &link.url());
    let mut running = thadam.start();
    thadam.wait_ready();
    link.cut();
    let payloads = BTreeSet::from_iter((0..200).map(|n| n.to_string().into_bytes()));
    let directions = [(&near, &far, "plant/press"), (&far, &near, "commands/valve")];
    let subscribers = directions.map(|(from, to, topic)| {
        let subscriber = Subscriber::connect(to.address(), topic).unwrap();
        Publisher::connect(from.address()).unwrap().publish_all(topic, payloads.clone()).unwrap();
        subscriber
    });
    running.kill();
    link.restore().unwrap();
    let _running = thadam.start();
    for subscriber in subscribers {
        wait_until("all has crossed", || {
            BTreeSet::from_iter(subscriber.received().into_iter().map(|it| it.payload)) == payloads
        });
    }
}
