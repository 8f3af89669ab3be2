//! A gateway, a meter and a bench, to the plant's broker, a database and the cloud.

use std::collections::BTreeSet;

use conformance::modbus::Device;
use conformance::{
    Mosquitto, Port, Postgres, Publisher, Relay, Subscriber, json, wait_for, wait_until,
};
use serde_json::{Value, json};

use crate::{assert_nothing_in_quarantine, example, example_file};

const NOON_MS: u64 = 1_768_478_400_000;

/// A number, a flag and a text, as Kepware sends them so many seconds after noon.
fn scan(second: u64, force: u64) -> String {
    let tags = [("Force", json!(force)), ("Running", json!(true)), ("Recipe", json!("rye"))];
    let values = tags.map(|(name, value)| {
        json!({ "id": format!("L2.Press.{name}"), "v": value, "q": true, "t": NOON_MS + second * 1000 })
    });
    json!({ "values": values }).to_string()
}

/// Waits for `count` events on a topic. Gives these members of all that it has, in order.
#[track_caller]
fn arrived(subscriber: &Subscriber, topic: &str, count: usize, members: &[&str]) -> Vec<String> {
    wait_for(&format!("{count} events are on {topic}"), || {
        let messages = subscriber.received().into_iter().filter(|message| message.topic == topic);
        let show = |event: Value| Vec::from_iter(members.iter().map(|it| event[it].to_string()));
        let events = messages.map(|message| show(json(message.payload)).join(" ").replace('"', ""));
        Some(Vec::from_iter(events)).filter(|events| events.len() >= count)
    })
}

#[test]
#[ignore = "needs mosquitto and postgresql"]
fn the_plant_gets_everything_and_the_cloud_only_changes_and_averages() {
    let (plant_broker, cloud_broker) = (Mosquitto::start(), Mosquitto::start());
    let [plant, cloud] =
        [&plant_broker, &cloud_broker].map(|it| Subscriber::connect(it.address(), "#").unwrap());
    let to_plant = Relay::start(plant_broker.address()).unwrap();
    let (database, port, meter) =
        (Postgres::start(), Port::reserve().unwrap(), Device::tcp().unwrap());
    meter.set_f32(1, 40001, 12.5);
    let thadam = example(
        "line/pipeline.yaml",
        &[
            ("127.0.0.1:1883", &port.address().to_string()),
            ("tcp://192.0.2.5:502", &meter.url()),
            ("mqtt://plant.example", &to_plant.url()),
            ("mqtt://cloud.example", &cloud_broker.url()),
            ("postgres://thadam@db.example/plant", &database.url()),
            // A poll has the box's own time, so the test would have to wait out a real minute.
            ("every: 1m, fields: { kw", "every: 2s, fields: { kw"),
        ],
    );
    thadam.write("results-2026-07-15.csv", example_file("csv-bench/results-2026-07-15.csv"));
    let _running = thadam.start();
    thadam.wait_ready();

    let scans = [scan(0, 800), scan(20, 800), scan(40, 830), scan(70, 830)];
    Publisher::connect(port.address()).unwrap().publish_all("iotgateway", scans).unwrap();
    let average = arrived(&cloud, "line-2/power_minutes", 1, &["meter", "kw_mean", "kw_max"]);
    assert_eq!(average[0], "main 12.5 12.5");
    // The first step is within the deadband.
    for kw in [12.75, 14.0] {
        meter.set_f32(1, 40001, kw);
        wait_until("the plant and the database have the poll", || {
            arrived(&plant, "plant/power/main", 1, &["kw"]).contains(&format!("{kw:?}"))
                && database.query(&format!("SELECT count(*) FROM power WHERE kw = {kw}")) != "0"
        });
    }

    for (topic, member, expected) in [
        ("plant/L2/Press/Force", "value", &["800", "800", "830", "830"][..]),
        ("plant/L2/Press/Running", "value", &["true"; 4]),
        ("plant/L2/Press/Recipe", "value", &["rye"; 4]),
        ("plant/bench/007", "volts", &["12.5"]),
        ("plant/bench/008", "volts", &["11.875"]),
    ] {
        assert_eq!(arrived(&plant, topic, expected.len(), &[member]), expected, "{topic}");
    }
    assert_eq!(to_plant.connections(), 1);

    assert_eq!(database.count("tags"), 12);
    let forces = "SELECT value FROM tags WHERE tag = 'L2/Press/Force' ORDER BY _time";
    assert_eq!(database.query(forces), "800\n800\n830\n830");
    assert_eq!(
        database.query(
            "SELECT serial, _time AT TIME ZONE 'UTC', volts, result FROM results ORDER BY 1"
        ),
        "007|2026-07-15 10:00:00|12.5|pass\n008|2026-07-15 10:01:30|11.875|fail"
    );

    assert_eq!(arrived(&cloud, "line-2/power_changes", 2, &["kw"]), ["12.5", "14.0"]);
    assert_eq!(
        arrived(&cloud, "line-2/tag_changes", 4, &["tag", "value"]),
        [
            "L2/Press/Force 800",
            "L2/Press/Running true",
            "L2/Press/Recipe rye",
            "L2/Press/Force 830"
        ]
    );
    assert_eq!(
        arrived(&cloud, "line-2/tag_minutes", 2, &["tag", "count", "value_mean"])[..2],
        ["L2/Press/Force 3 810.0", "L2/Press/Running 3 1.0"]
    );
    let received = cloud.received();
    let topics = BTreeSet::from_iter(received.iter().map(|message| &message.topic));
    assert_eq!(topics.len(), 4, "{topics:?}");
    let names_recipe = |it: &&conformance::Received| json(&it.payload)["tag"] == "L2/Press/Recipe";
    assert_eq!(received.iter().filter(names_recipe).count(), 1, "text has no average");
    assert_nothing_in_quarantine(&thadam);
}
