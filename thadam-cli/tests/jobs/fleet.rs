//! A vehicle packs its readings for a metered link, and a second Thadam unpacks them into a database.

use std::time::Instant;

use conformance::{Mosquitto, Port, Postgres, Publisher, Relay, Subscriber, Thadam, wait_until};

use crate::{assert_nothing_in_quarantine, example};

const BACKLOG: u64 = 3000;
const FIRST_MS: u64 = 1_768_478_400_000;
/// The example's `max_bytes_per_second`.
const CAP: f64 = 10_000.0;

/// Its noise does not compress, so the backlog takes about a quarter of a minute at the cap.
fn reading(n: u64) -> String {
    let mut random = fastrand::Rng::with_seed(n);
    let noise: String = std::iter::repeat_with(|| random.alphanumeric()).take(40).collect();
    format!(r#"{{"t":{},"n":{n},"noise":"{noise}"}}"#, FIRST_MS + n)
}

fn publish(vehicle: &Thadam, port: &Port, topic: &str, numbers: impl Iterator<Item = u64>) {
    vehicle.wait_status(|status| status["sources"][0]["state"] == "running");
    Publisher::connect(port.address()).unwrap().publish_all(topic, numbers.map(reading)).unwrap();
}

#[test]
#[ignore = "needs mosquitto and postgresql"]
fn each_reading_is_one_row_through_a_cut_link_and_a_kill_of_each_end() {
    let (broker, database, port) =
        (Mosquitto::start(), Postgres::start(), Port::reserve().unwrap());
    let link = Relay::start(broker.address()).unwrap();
    let packs = Subscriber::connect(broker.address(), "fleet/truck-12/telemetry").unwrap();
    let vehicle = example(
        "lte-fleet/vehicle.yaml",
        &[("127.0.0.1:1883", &port.address().to_string()), ("mqtt://central.example", &link.url())],
    );
    let central = example(
        "lte-fleet/central.yaml",
        &[
            ("mqtt://central.example", &broker.url()),
            ("postgres://thadam@db.example/fleet", &database.url()),
        ],
    );
    let mut central_process = central.start();
    central.wait_ready();

    // Out of coverage the box is killed, and a device repeats what it was not sure of.
    link.cut();
    let mut vehicle_process = vehicle.start();
    publish(&vehicle, &port, "telemetry/engine", 0..BACKLOG);
    vehicle_process.kill();
    let mut vehicle_process = vehicle.start();
    vehicle.wait_status(|status| status["sinks"][1]["state"] == "retrying");
    publish(&vehicle, &port, "telemetry/engine", BACKLOG - 20..BACKLOG);

    link.restore().unwrap();
    packs.wait_for(1).unwrap();
    let (capped_since, packs_before) = (Instant::now(), packs.count());
    publish(&vehicle, &port, "telemetry/engine", BACKLOG..BACKLOG + 1);
    publish(&vehicle, &port, "alarms/brakes", 0..1);
    let fresh = format!("telemetry WHERE record->>'n' = '{BACKLOG}'");
    wait_until("the alarm and the fresh reading are rows", || {
        database.query(&format!("SELECT count(*) FROM {fresh}")) == "1"
            && database.count("alarms") == 1
    });
    assert!(database.count("telemetry") < BACKLOG, "they waited for the backlog");

    // In the middle of the backlog, everything fails in turn.
    central_process.kill();
    link.cut();
    vehicle.wait_status(|status| status["sinks"][1]["state"] == "retrying");
    link.restore().unwrap();
    packs.wait_for(packs.count() + 1).unwrap();
    vehicle_process.kill();
    let _processes = [vehicle.start(), central.start()];

    wait_until("every reading is a row", || database.count("telemetry") > BACKLOG);
    let seconds = capped_since.elapsed().as_secs_f64();
    let bytes: usize = packs.received()[packs_before..].iter().map(|it| it.payload.len()).sum();
    // Each of the three connections may start with a pack of a second's worth.
    assert!(bytes as f64 <= CAP * (seconds + 3.0), "{bytes} bytes in {seconds} s");
    assert!(packs.count() < BACKLOG as usize / 10, "{} packs", packs.count());

    for thadam in [&vehicle, &central] {
        thadam.wait_status(|status| {
            status["sinks"].as_array().is_some_and(|all| all.iter().all(|it| it["waiting"] == 0))
        });
        assert_nothing_in_quarantine(thadam);
    }
    let rows = database.query(
        "SELECT vehicle, part, (extract(epoch FROM _time) * 1000)::bigint, record \
         FROM telemetry ORDER BY _time",
    );
    assert_eq!(rows.lines().count() as u64, BACKLOG + 1);
    for (n, row) in (0..).zip(rows.lines()) {
        let (columns, record) = row.rsplit_once('|').unwrap();
        assert_eq!(columns, format!("truck-12|engine|{}", FIRST_MS + n));
        assert_eq!(conformance::json(record), conformance::json(reading(n)));
    }
    assert_eq!(database.query("SELECT vehicle, part FROM alarms"), "truck-12|brakes");
}
