//! A long run through outages, kills and reloads, in which nothing may be lost and nothing may grow.
//!
//! Devices publish to `mqtt_listen`. An MQTT sink, an `aggregate` stage and PostgreSQL take their
//! readings.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};
use thadam_loopback::Postgres;

use crate::config::plugin;
use crate::figures::Figures;
use crate::fixture::Fixture;
use crate::load::Load;
use crate::process::Process;

const DEVICES: usize = 200;
const READINGS_A_SECOND: u64 = 2000;

/// Each round has one outage and two reloads.
const ROUND: Duration = Duration::from_secs(30);

/// After this many rounds the last process has met each edit and each kind of outage, and its
/// buffers are taken to have their full size.
const WARM_AFTER_ROUNDS: u64 = 3;

/// What the last process holds at the end of a round, and by how much that may rise once it is warm.
const HELD: [(&str, f64); 3] = [("MiB", 2.0), ("threads", 2.0), ("open files", 2.0)];

/// Each reload takes the next of these keys to its other value: that of a source, of a dataset, of a
/// stage and of each sink.
const EDITS: [(&str, &str, [&str; 2]); 5] = [
    ("/sources/0/config", "max_message_bytes", ["64KiB", "65KiB"]),
    ("/datasets/0", "where", ["rpm > 0", "rpm > 1"]),
    ("/datasets/2/aggregate", "grace", ["1s", "2s"]),
    ("/sinks/0/config", "client_id", ["one", "other"]),
    ("/sinks/1/config", "request_timeout", ["40s", "41s"]),
];

/// The kills fall in the first third, so that a slow leak has the rest of the time to show.
pub fn soak(thadam: &Path, minutes: u64) -> Result<Figures> {
    let (rounds, count) = (minutes * 60 / ROUND.as_secs(), minutes * 60 * READINGS_A_SECOND);
    let load = Load {
        reconnects: true,
        rate: Some(READINGS_A_SECOND),
        count,
        duration: Duration::from_secs(minutes * 60) + 2 * ROUND,
        // Small, so that segments are reclaimed throughout.
        wal: json!({ "max_disk": "16MiB" }),
        ..Load::from_devices(DEVICES, 1)
    };
    let (mut database, mut fixture) = (Postgres::start(), Fixture::new(thadam, &load, false)?);
    fixture.reload(|config| add_stage_and_database(config, &database))?;
    let devices = fixture.devices()?;
    let (began, sending) = (Instant::now(), spawn(|| devices.send()));

    let (mut random, kills) = (fastrand::Rng::with_seed(4), rounds / 3);
    let (mut warm, mut growth, mut peak) = (None, [0.0f64; 3], 0.0f64);
    for round in 1..=rounds {
        fixture.set_uplink(false);
        let is_database_down = round % 3 != 0;
        if is_database_down {
            database.crash();
        }
        sleep(Duration::from_millis(random.u64(1000..12_000)));
        fixture.reload(|config| edit(config, 2 * round))?;
        if is_database_down {
            database.restart();
        }
        if round <= kills {
            // In turn while the uplink is down, and while the backlog drains.
            if round % 2 == 0 {
                let delivered = || fixture.collectors[0].arrivals().delivered;
                let before = delivered();
                fixture.set_uplink(true);
                fixture.subject.wait_for("the drain", before + 1, delivered)?;
            }
            peak = peak.max(fixture.subject.peak_mib()?);
            fixture.restart()?;
        }
        fixture.set_uplink(true);
        sleep(ROUND / 6);
        fixture.reload(|config| edit(config, 2 * round + 1))?;
        // A little early, so that the devices are still connected at the end of the last round.
        sleep((ROUND * round as u32 - ROUND / 30).saturating_sub(began.elapsed()));
        fixture.collectors[0].arrivals().latencies.clear();

        let held = held(&fixture.subject)?;
        eprintln!("round {round}: {}", describe(held));
        peak = peak.max(held[0]);
        if round >= kills + WARM_AFTER_ROUNDS {
            let warm = warm.get_or_insert(held);
            growth = std::array::from_fn(|index| growth[index].max(held[index] - warm[index]));
        }
    }

    let sent = sending.join().map_err(|_| anyhow!("the devices' thread panicked"))??;
    ensure!(sent.readings == count, "only {} of {count} readings were taken", sent.readings);
    fixture.feeder.sent.store(count, SeqCst);
    fixture.drain()?;
    check_database(&fixture.subject, &database, count, sent.repeats)?;
    let is_steady = growth.iter().zip(HELD).all(|(more, (_, allowed))| *more <= allowed);
    ensure!(is_steady, "it grew by {}", describe(growth));
    Ok(Figures::default()
        .with("acknowledged and delivered", count as f64)
        .with("sent again by devices", sent.repeats as f64)
        .with("repeats over MQTT", fixture.duplicates() as f64)
        .with("windows", database.count("windows") as f64)
        .with("outages", rounds as f64)
        .with("kills", kills as f64)
        .with("reloads", 2.0 * rounds as f64)
        .with("MiB peak", peak)
        .with("MiB growth", growth[0])
        .with("more threads", growth[1])
        .with("more open files", growth[2]))
}

/// A reading that a device sends again keeps its id in `pumps`. In `captures` it is a second event,
/// as it is to the stage, so that table says exactly what the windows must hold.
fn add_stage_and_database(config: &mut Value, database: &Postgres) {
    let mut pumps = config["datasets"][0].take();
    pumps["event_id"] = json!({ "key": ["n"] });
    let captures = json!({
        "id": "captures", "match": pumps["match"], "identity": pumps["identity"],
        "fields": [{ "name": "n", "type": "i64" }],
    });
    let step = json!({ "every": "10s", "fields": { "n": ["sum", "min", "max"] } });
    let windows = json!({ "id": "windows", "from": "captures", "aggregate": step });
    config["datasets"] = json!([pumps, captures, windows]);

    let mut uplink = config["sinks"][0].take();
    uplink["config"]["datasets"] = json!(["pumps"]);
    let tables = json!({ "url": database.url(), "datasets": ["pumps", "captures", "windows"] });
    config["sinks"] = json!([uplink, plugin("database", "postgres", tables)]);
}

fn edit(config: &mut Value, reload: u64) {
    let (turn, index) = (reload as usize / EDITS.len(), reload as usize % EDITS.len());
    let (pointer, key, values) = EDITS[index];
    config.pointer_mut(pointer).expect("the config has this part")[key] = values[turn % 2].into();
}

fn held(subject: &Process) -> Result<[f64; 3]> {
    Ok([subject.peak_mib()?, subject.threads()? as f64, subject.open_files()? as f64])
}

fn describe(held: [f64; 3]) -> Figures {
    HELD.iter().zip(held).fold(Figures::default(), |all, ((unit, _), it)| all.with(unit, it))
}

fn check_database(subject: &Process, database: &Postgres, count: u64, repeats: u64) -> Result<()> {
    let number = |sql: &str| database.try_query(sql).ok()?.parse::<u64>().ok();
    let wait_for = |what, goal, sql| subject.wait_for(what, goal, || number(sql).unwrap_or(0));
    wait_for("the rows", count, "SELECT count(*) FROM pumps")?;
    wait_for("the captures", count, "SELECT count(DISTINCT n) FROM captures")?;
    let rows = database.query("SELECT count(*), count(DISTINCT n), max(n) + 1 FROM pumps");
    ensure!(rows == format!("{count}|{count}|{count}"), "the rows, numbers and end are {rows}");
    let captured = database.count("captures");
    ensure!(captured <= count + repeats, "{captured} captured, of {count} and {repeats} repeats");

    wait_for("the windows", captured, "SELECT sum(count) FROM windows")?;
    // An edit of the step closes a window early, and a second one takes the rest of its period.
    let wrong = database.query(
        "SELECT * FROM (
             SELECT pump, _time, sum(count) AS count, sum(n_sum::numeric) AS sum,
                 min(n_min) AS min, max(n_max) AS max
             FROM windows GROUP BY 1, 2
         ) AS given FULL JOIN (
             SELECT pump, date_bin('10s', _time, 'epoch') AS _time, count(*), sum(n), min(n), max(n)
             FROM captures GROUP BY 1, 2
         ) AS due USING (pump, _time)
         WHERE (given.count, given.sum, given.min, given.max)
             IS DISTINCT FROM (due.count, due.sum, due.min, due.max)
         ORDER BY _time LIMIT 10",
    );
    ensure!(wrong.is_empty(), "these windows differ from their readings:\n{wrong}");
    Ok(())
}
