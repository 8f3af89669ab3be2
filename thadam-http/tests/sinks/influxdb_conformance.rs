//! The conformance suite for the `influxdb` sink, on the real servers.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use conformance::suite::{Case, Flaw, Outage, Result, Samples, Suite, Target};
use conformance::{TimeSeriesServer, json};
use serde_json::Value;
use thadam_core::plugin::Registry;

use crate::http_conformance::Access;
use crate::support::*;

/// A database of its own, on a server that the cases share.
struct Database<'a> {
    server: &'a TimeSeriesServer,
    is_victoria: bool,
    name: String,
    access: Access,
}

impl<'a> Database<'a> {
    fn new(server: &'a TimeSeriesServer, is_victoria: bool) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("case{}", COUNT.fetch_add(1, Relaxed));
        if !is_victoria {
            server.query("", &format!("CREATE DATABASE {name}"));
        }
        let access = Access::new(server.address(), TimeSeriesServer::PASSWORD);
        Self { server, is_victoria, name, access }
    }
}

fn sample(robot: &Value, milliseconds: i64, name: &str, value: &Value) -> Vec<u8> {
    let value = value.as_f64().map_or(value.to_string(), |number| format!("{number:e}"));
    format!("{robot} {milliseconds} {name} {value}").into()
}

fn flatten(name: &str, value: &Value, fields: &mut Vec<(String, Value)>) {
    match value {
        Value::Null => {}
        Value::Object(members) => {
            members.iter().for_each(|(key, it)| flatten(&format!("{name}.{key}"), it, fields));
        }
        Value::Array(elements) => (0..)
            .zip(elements)
            .for_each(|(index, it)| flatten(&format!("{name}.{index}"), it, fields)),
        Value::Number(number) if number.as_i128().is_some_and(|it| it.abs() > 1 << 53) => {
            fields.push((name.to_owned(), value.clone()));
            fields.push((format!("{name}.digits"), number.to_string().into()));
        }
        _ => fields.push((name.to_owned(), value.clone())),
    }
}

fn samples(envelope: &Value, keeps_text: bool) -> Vec<Vec<u8>> {
    let time: jiff::Timestamp = envelope["_ingest_time"].as_str().unwrap().parse().unwrap();
    let mut fields = vec![("quality_code".to_owned(), 0.into())];
    for (name, value) in envelope.as_object().unwrap() {
        if !name.starts_with('_') && name != "robot" {
            flatten(name, value, &mut fields);
        }
    }
    let kept = fields.iter().filter(|(_, value)| keeps_text || !value.is_string());
    kept.map(|(name, it)| sample(&envelope["robot"], time.as_millisecond(), name, it)).collect()
}

impl Target for Database<'_> {
    fn registry(&self) -> Registry {
        Registry::default().sink::<thadam_http::InfluxDbConfig>()
    }

    fn sink(&self) -> String {
        let (keys, username) = (self.access.keys("", "password_file"), TimeSeriesServer::USERNAME);
        format!(
            "kind: influxdb, config: {{ {keys}, username: {username}, database: {} }}",
            self.name
        )
    }

    fn samples(&self) -> Option<Samples> {
        match self.is_victoria {
            true => Some(|envelope| samples(envelope, false)),
            false => Some(|envelope| samples(envelope, true)),
        }
    }

    fn read_back(&mut self) -> Vec<Vec<u8>> {
        let mut held = Vec::new();
        if self.is_victoria {
            for series in self.server.export(&format!("db={:?}", self.name)).lines().map(json) {
                let name = &series["metric"]["__name__"].as_str().unwrap()["imu_".len()..];
                let [times, values] =
                    ["timestamps", "values"].map(|it| series[it].as_array().unwrap());
                held.extend(times.iter().zip(values).map(|(time, value)| {
                    sample(&series["metric"]["robot"], time.as_i64().unwrap(), name, value)
                }));
            }
            return held;
        }
        for row in rows(&self.server.query(&self.name, "SELECT * FROM imu")) {
            let milliseconds = row["time"].as_i64().unwrap() / 1_000_000;
            let fields = row.as_object().unwrap().iter();
            let fields = fields.filter(|(name, _)| !matches!(name.as_str(), "time" | "robot"));
            held.extend(fields.map(|(name, it)| sample(&row["robot"], milliseconds, name, it)));
        }
        held
    }

    fn flaw(&self) -> Flaw {
        Flaw::Robot("r1\nimu,robot=forged n=1")
    }

    fn cause(&mut self, outage: Outage) -> Result<()> {
        match outage {
            // The lines lack the readings' text.
            Outage::CutAfter(_) if self.is_victoria => self.access.cause(Outage::CutAfter(5000)),
            _ => self.access.cause(outage),
        }
    }

    fn restore(&mut self) -> Result<()> {
        self.access.restore()
    }
}

#[test]
#[ignore = "needs influxdb and curl"]
fn influxdb_conforms() {
    let server = TimeSeriesServer::influxdb("");
    Suite::new(|| Database::new(&server, false)).run();
}

#[test]
#[ignore = "needs victoria-metrics and curl"]
fn victoria_metrics_conforms() {
    let server = TimeSeriesServer::victoria_metrics();
    Suite::new(|| Database::new(&server, true))
        .skip(Case::Fidelity, "it stores no text, so the sink rejects an event that has only that")
        .run();
}
