//! A backlog drained to PostgreSQL, beside `psql`'s `\copy` of the same rows through a temporary
//! table into the same indexed table.
//!
//! Each is timed from its start to its exit. `psql` has its rows ready in a file, and commits once.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use tempfile::TempDir;
use thadam_loopback::Postgres;

use crate::fields::reading_fields;
use crate::figures::{Figures, RATE};
use crate::job::{Job, to_file};
use crate::process::Process;
use crate::readings::measurements;
use crate::scenario::Scenario;

const EVENTS: u64 = 1_000_000;

pub fn scenarios(most: u64) -> Vec<Scenario> {
    vec![Scenario::new("postgres/typed", move |thadam| drain(thadam, EVENTS.min(most) as usize))]
}

fn drain(thadam: &Path, events: usize) -> Result<Figures> {
    let (mut random, now) = (fastrand::Rng::with_seed(6), std::time::UNIX_EPOCH.elapsed()?);
    let readings = (0..events).map(|n| {
        let (pump, at) = (n % 100, now.as_micros() + n as u128);
        format!(r#"{{"pump":"pump-{pump}","n":{n},"at":{at},{}}}"#, measurements(&mut random, 0))
    });
    let dataset = json!({
        "identity": { "pump": "{/pump}" },
        "time": { "field": "/at", "unit": "us" },
        "fields": reading_fields(),
    });
    let job = Job::new(readings, vec![dataset])?;
    job.run(thadam, to_file("file"), events)?;

    let (server, folder) = (Postgres::start(), TempDir::new()?);
    let config = json!({ "url": server.url(), "table": "readings" });
    let sink = json!({ "id": "postgres", "kind": "postgres", "config": config });
    server.administer("CHECKPOINT");
    let ours = job.run(thadam, sink, events)?;
    std::fs::write(folder.path().join("envelopes"), job.read("out")?)?;
    check_rows(&server, folder.path(), events)?;

    let copied = events as f64 / copy(&server, folder.path())?.as_secs_f64();
    check_rows(&server, folder.path(), events)?;
    let share = ours.get(RATE).unwrap_or_default() / copied;
    Ok(ours.with("\\copy events/s", copied).with("% of \\copy", 100.0 * share))
}

/// Empties the table, and times `psql` as it puts the rows back.
fn copy(server: &Postgres, folder: &Path) -> Result<Duration> {
    let rows = folder.join("rows");
    server.query(&format!("\\copy (SELECT * FROM readings ORDER BY n) TO '{}'", rows.display()));
    server.query("TRUNCATE readings");
    server.administer("CHECKPOINT");
    let mut psql = server.psql();
    psql.args(["-h", "127.0.0.1", "-c", "CREATE TEMPORARY TABLE staged (LIKE readings)"]);
    psql.args(["-c", &format!("\\copy staged FROM '{}'", rows.display())]);
    psql.args(["-c", "INSERT INTO readings TABLE staged ON CONFLICT (_event_id) DO NOTHING"]);
    Ok(Process::run(&mut psql, &folder.join("log"), &[0])?.elapsed)
}

/// Each row must hold what the server itself reads from that event's envelope.
fn check_rows(server: &Postgres, folder: &Path, events: usize) -> Result<()> {
    let values = |of: &str| {
        let names =
            "_event_time _quality_status pump n at bar flow amps volts degc rpm state alarm";
        names.split(' ').map(|name| format!("{of}.{name}")).collect::<Vec<_>>().join(", ")
    };
    server.query("CREATE UNLOGGED TABLE envelopes (envelope json)");
    server.query(&format!("\\copy envelopes FROM '{}'", folder.join("envelopes").display()));
    let intact = server.query(&format!(
        "SELECT count(*) FROM envelopes, json_populate_record(null::readings, envelope) AS sent
         JOIN readings USING (_event_id) WHERE ({}) = ({}); DROP TABLE envelopes",
        values("sent"),
        values("readings")
    ));
    let rows = server.count("readings");
    ensure!(
        rows == events as u64 && intact == events.to_string(),
        "{rows} rows arrived, {intact} of them intact, of {events}"
    );
    Ok(())
}
