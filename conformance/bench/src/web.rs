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

use crate::config::plugin;
use crate::fields::USUAL_BYTES;
use crate::figures::Figures;
use crate::job::{Job, by_pump};
use crate::scale::{SIZES, Scale};
use crate::scenario::Scenario;

const EVENTS: u64 = 1_000_000;

pub fn scenarios(scale: Scale) -> Vec<Scenario> {
    let sized = SIZES.into_iter().flat_map(|(size, bytes)| {
        let count = scale.of_size(EVENTS, bytes);
        [
            Scenario::new(format!("http/packs{size}"), move |thadam| {
                posts(thadam, count, bytes, json!({ "pack": {} }))
            }),
            Scenario::new(format!("influxdb/influxdb{size}"), move |thadam| {
                points(thadam, count, bytes, false)
            }),
        ]
    });
    let [many, few] = [EVENTS, 50_000].map(|count| scale.of(count) as usize);
    let others = [
        Scenario::new("http/one-by-one", move |thadam| posts(thadam, few, USUAL_BYTES, json!({}))),
        Scenario::new("influxdb/victoria-metrics", move |thadam| {
            points(thadam, many, USUAL_BYTES, true)
        }),
    ];
    let mut all = Vec::from_iter(sized.chain(others));
    all.sort_by_key(|scenario| scenario.name.starts_with("influxdb"));
    all
}

fn sink(id: &str, kind: &str, url: String, mut config: Value) -> Value {
    config["url"] = url.into();
    plugin(id, kind, config)
}

fn posts(thadam: &Path, count: usize, bytes: usize, config: Value) -> Result<Figures> {
    let (job, server) = (
        Job::backlog(thadam, count, bytes, by_pump())?,
        WebServer::start(|_| WebReply::status(204))?,
    );
    let figures = job.run(thadam, sink("web", "http", server.url(), config), count)?;
    let bodies = Vec::from_iter(server.requests().iter().map(|request| request.text()));
    let arrived = bodies.iter().flat_map(|body| body.lines());
    ensure!(arrived.eq(job.read("out")?.lines()), "an envelope is missing, altered or repeated");
    Ok(figures)
}

fn points(thadam: &Path, count: usize, bytes: usize, is_victoria: bool) -> Result<Figures> {
    let (job, folder) = (Job::backlog(thadam, count, bytes, by_pump())?, TempDir::new()?);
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
    Ok(ours.beside_bare(count, took))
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
