//! A backlog drained by the `http` and `influxdb` sinks, beside `curl` sending the same lines.
//!
//! Thadam is timed from its start to its exit. `curl` has its requests ready in files, so its rate
//! is the server's own.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use thadam_loopback::{PATIENCE, TimeSeriesServer, WebReply, WebServer};

use crate::figures::{Figures, RATE};
use crate::job::{Job, to_file};
use crate::readings::measurements;
use crate::scenario::Scenario;

pub fn scenarios(most: u64) -> Vec<Scenario> {
    let [many, few] = [1_000_000, 50_000].map(|count| most.min(count) as usize);
    vec![
        Scenario::new("http/packs", move |thadam| posts(thadam, many, json!({ "pack": {} }))),
        Scenario::new("http/one-by-one", move |thadam| posts(thadam, few, json!({}))),
        Scenario::new("influxdb/influxdb", move |thadam| points(thadam, many, false)),
        Scenario::new("influxdb/victoria-metrics", move |thadam| points(thadam, many, true)),
    ]
}

/// Its WAL holds `count` readings of 100 pumps, and its file `out` their envelopes.
fn backlog(thadam: &Path, count: usize) -> Result<Job> {
    let mut random = fastrand::Rng::with_seed(5);
    let readings = (0..count).map(|n| {
        format!(r#"{{"pump":"pump-{}","n":{n},{}}}"#, n % 100, measurements(&mut random, 0))
    });
    let job = Job::new(readings, vec![json!({ "identity": { "pump": "{/pump}" } })])?;
    job.run(thadam, to_file("file"), count)?;
    Ok(job)
}

fn sink(id: &str, kind: &str, url: String, mut config: Value) -> Value {
    config["url"] = url.into();
    json!({ "id": id, "kind": kind, "config": config })
}

fn posts(thadam: &Path, count: usize, config: Value) -> Result<Figures> {
    let (job, server) = (backlog(thadam, count)?, WebServer::start(|_| WebReply::status(204))?);
    let figures = job.run(thadam, sink("web", "http", server.url(), config), count)?;
    let bodies = Vec::from_iter(server.requests().iter().map(|request| request.text()));
    let arrived = bodies.iter().flat_map(|body| body.lines());
    ensure!(arrived.eq(job.read("out")?.lines()), "an envelope is missing, altered or repeated");
    Ok(figures)
}

fn points(thadam: &Path, count: usize, is_victoria: bool) -> Result<Figures> {
    let (job, folder) = (backlog(thadam, count)?, TempDir::new()?);
    let password = folder.path().join("password");
    fs::write(&password, TimeSeriesServer::PASSWORD)?;
    let config = json!({
        "database": "plant",
        "server": if is_victoria { "victoriametrics" } else { "influxdb" },
        "username": TimeSeriesServer::USERNAME,
        "password_file": password,
    });
    let ours = on_server(count, is_victoria, |url| {
        job.run(thadam, sink("real", "influxdb", url, config.clone()), count)
    })?;

    let recorder = WebServer::start(|_| WebReply::status(204))?;
    job.run(thadam, sink("recorded", "influxdb", recorder.url(), config), count)?;
    let mut files = Vec::new();
    for request in recorder.requests().iter().filter(|request| !request.body.is_empty()) {
        let file = folder.path().join(files.len().to_string());
        fs::write(&file, &request.body)?;
        files.push(format!("@{}", file.display()));
    }
    let took = on_server(count, is_victoria, |url| send_bare(&url, &files))?;
    let bare = count as f64 / took.as_secs_f64();
    let share = ours.get(RATE).unwrap_or_default() / bare;
    Ok(ours.with("bare events/s", bare).with("% of bare", 100.0 * share))
}

fn send_bare(url: &str, files: &[String]) -> Result<Duration> {
    let login = format!("{}:{}", TimeSeriesServer::USERNAME, TimeSeriesServer::PASSWORD);
    let (mut curl, url) = (Command::new("curl"), format!("{url}/write?db=plant"));
    for (index, file) in files.iter().enumerate() {
        curl.args((index > 0).then_some("--next"));
        curl.args(["--silent", "--fail", "--noproxy", "*", "--header", "Expect:"]);
        curl.args(["--user", &login, "--data-binary", file, &url]);
    }
    let began = Instant::now();
    ensure!(curl.status().context("cannot start curl")?.success(), "a bare write failed");
    Ok(began.elapsed())
}

/// Runs `send` with the URL of a new server, which must then hold each reading's number once.
fn on_server<T>(
    count: usize,
    is_victoria: bool,
    send: impl FnOnce(String) -> Result<T>,
) -> Result<T> {
    let server = match is_victoria {
        true => TimeSeriesServer::victoria_metrics(),
        false => TimeSeriesServer::influxdb(""),
    };
    if !is_victoria {
        server.query("", "CREATE DATABASE plant");
    }
    let outcome = send(server.url())?;
    let began = Instant::now();
    loop {
        let mut numbers = held_numbers(&server, is_victoria)?;
        numbers.sort_unstable();
        if numbers.iter().copied().eq((0..count as u64).map(Some)) {
            return Ok(outcome);
        }
        ensure!(began.elapsed() < PATIENCE, "the server holds {} points of {count}", numbers.len());
        std::thread::sleep(Duration::from_millis(500));
    }
}

fn held_numbers(server: &TimeSeriesServer, is_victoria: bool) -> Result<Vec<Option<u64>>> {
    let elements = |list: &Value| list.as_array().cloned().unwrap_or_default();
    if !is_victoria {
        let answer: Value =
            serde_json::from_str(&server.query("plant", r#"SELECT n FROM "set-0""#))?;
        let rows = elements(&answer["results"][0]["series"][0]["values"]);
        return Ok(rows.iter().map(|row| row[1].as_u64()).collect());
    }
    let mut numbers = Vec::new();
    for line in server.export(r#"__name__="set-0_n""#).lines() {
        let series: Value = serde_json::from_str(line)?;
        numbers.extend(elements(&series["values"]).iter().map(Value::as_u64));
    }
    Ok(numbers)
}
