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

use crate::config::plugin;
use crate::fields::{USUAL_BYTES, reading_fields};
use crate::figures::Figures;
use crate::job::{Job, by_pump};
use crate::process::Process;
use crate::scale::{SIZES, Scale};
use crate::scenario::Scenario;

const EVENTS: u64 = 1_000_000;

/// A reading of the usual size has a column for each field. A larger one is one `jsonb`.
pub fn scenarios(scale: Scale) -> Vec<Scenario> {
    let scenario = |(size, bytes)| {
        let name = if bytes == USUAL_BYTES { "typed" } else { "record" };
        Scenario::new(format!("postgres/{name}{size}"), move |thadam| {
            drain(thadam, scale.of_size(EVENTS, bytes), bytes)
        })
    };
    SIZES.map(scenario).into()
}

fn drain(thadam: &Path, events: usize, bytes: usize) -> Result<Figures> {
    let (mut dataset, is_typed) = (by_pump(), bytes == USUAL_BYTES);
    dataset["time"] = json!({ "field": "/at", "unit": "us" });
    if is_typed {
        dataset["fields"] = reading_fields().into();
    }
    let job = Job::backlog(thadam, events, bytes, dataset)?;

    let (server, folder) = (Postgres::start(), TempDir::new()?);
    let config = json!({ "url": server.url(), "table": "readings" });
    server.administer("CHECKPOINT");
    let ours = job.run(thadam, plugin("postgres", "postgres", config), events)?;
    std::fs::write(folder.path().join("envelopes"), job.read("out")?)?;
    check_rows(&server, folder.path(), events, is_typed)?;

    let took = copy(&server, folder.path())?;
    check_rows(&server, folder.path(), events, is_typed)?;
    Ok(ours.beside_bare(events, took))
}

/// Empties the table, and times `psql` as it puts the rows back.
fn copy(server: &Postgres, folder: &Path) -> Result<Duration> {
    let rows = folder.join("rows");
    server.query(&format!("\\copy readings TO '{}'", rows.display()));
    server.query("TRUNCATE readings");
    server.administer("CHECKPOINT");
    let mut psql = server.psql();
    psql.args(["-h", "127.0.0.1", "-c", "CREATE TEMPORARY TABLE staged (LIKE readings)"]);
    psql.args(["-c", &format!("\\copy staged FROM '{}'", rows.display())]);
    psql.args(["-c", "INSERT INTO readings TABLE staged ON CONFLICT (_event_id) DO NOTHING"]);
    Ok(Process::run(&mut psql, &folder.join("log"), &[0])?.elapsed)
}

/// Each row must hold what the server itself reads from that event's envelope.
fn check_rows(server: &Postgres, folder: &Path, events: usize, is_typed: bool) -> Result<()> {
    let values = |of: &str, record: &str| {
        let fields = if is_typed { " n at bar flow amps volts degc rpm state alarm" } else { "" };
        let names = format!("_event_time _quality_status pump{fields}");
        let mut values = Vec::from_iter(names.split(' ').map(|name| format!("{of}.{name}")));
        let others = "'{_event_id,_event_time,_ingest_time,_quality_status,pump}'::text[]";
        values.extend((!is_typed).then(|| format!("{record} - {others}")));
        values.join(", ")
    };
    server.query("CREATE UNLOGGED TABLE envelopes (envelope json)");
    server.query(&format!("\\copy envelopes FROM '{}'", folder.join("envelopes").display()));
    let intact = server.query(&format!(
        "SELECT count(*) FROM envelopes, json_populate_record(null::readings, envelope) AS sent
         JOIN readings USING (_event_id) WHERE ({}) = ({}); DROP TABLE envelopes",
        values("sent", "envelope::jsonb"),
        values("readings", "readings.record")
    ));
    let rows = server.count("readings");
    ensure!(
        rows == events as u64 && intact == events.to_string(),
        "{rows} rows arrived, {intact} of them intact, of {events}"
    );
    Ok(())
}
