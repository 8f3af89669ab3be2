//! Scenarios from a node, through `mqtt_listen`, to a file. Each message has ten metrics: as Sparkplug
//! B, as a JSON array that gives the same events, or as one JSON object that is one event. The rate
//! counts metrics.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../src/sparkplug.rs"]
mod encode;

use std::io::Write;
use std::net::TcpStream;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use thadam_loopback::Port;

use self::encode::{DOUBLE, TIME, aliased, named, payload};
use crate::config::mqtt_listen;
use crate::figures::Figures;
use crate::link;
use crate::recorder::Recorder;
use crate::scale::Scale;
use crate::scenario::Scenario;

const METRICS: u64 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Sparkplug,
    JsonArray,
    JsonObject,
}

pub fn scenarios(scale: Scale) -> Vec<Scenario> {
    let messages = scale.of(2_000_000) / METRICS;
    let all = [
        ("metrics", Form::Sparkplug),
        ("json-array", Form::JsonArray),
        ("json-object", Form::JsonObject),
    ];
    let scenario = |(name, form)| {
        Scenario::new(format!("sparkplug/{name}"), move |thadam| measure(thadam, form, messages))
    };
    all.map(scenario).into()
}

fn name(metric: u64) -> String {
    format!("Pump/Sensor {metric}")
}

/// It tells which metric of which message it is.
fn value(message: u64, metric: u64) -> f64 {
    (message * METRICS + metric) as f64 + 0.25
}

impl Form {
    fn dataset(self) -> Value {
        let mut dataset = json!({ "id": "metrics", "match": { "source": "in" } });
        if self == Self::Sparkplug {
            dataset["decode"] = "sparkplug".into();
            return dataset;
        }
        dataset["identity"] = json!({ "group": "{topic.1}", "node": "{topic.3}" });
        dataset["time"] = json!({ "field": "/t", "unit": "ms" });
        if self == Self::JsonArray {
            dataset["explode"] = json!({ "path": "" });
            dataset["identity"]["metric"] = json!({ "template": "{/name}", "split": "/" });
            dataset["fields"] = json!([{ "name": "value", "type": "json" }]);
        }
        dataset
    }

    /// The first Sparkplug message is the birth.
    fn payload(self, message: u64) -> Vec<u8> {
        let (time, metrics) = (TIME + message, (0..METRICS).map(|it| (it, value(message, it))));
        let text = match self {
            Self::Sparkplug => {
                let metric = |(alias, value)| {
                    let start = match message {
                        0 => named(&name(alias)).number(2, alias).number(4, DOUBLE),
                        _ => aliased(alias),
                    };
                    start.number(3, time).double(13, value)
                };
                return payload(message % 256, metrics.map(metric));
            }
            Self::JsonArray => metrics
                .map(|(it, value)| json!({ "name": name(it), "t": time, "value": value }))
                .collect::<Value>(),
            Self::JsonObject => {
                let members = metrics.map(|(it, value)| (name(it), Value::from(value)));
                [("t".to_owned(), time.into())].into_iter().chain(members).collect()
            }
        };
        text.to_string().into()
    }

    fn check(self, recorder: &Recorder, messages: u64) -> Result<()> {
        let mut events = recorder.events()?;
        let mut event = Value::Null;
        for (message, metric) in (0..messages * METRICS).map(|it| (it / METRICS, it % METRICS)) {
            if self != Self::JsonObject || metric == 0 {
                event = events.next().context("an event is missing")??;
            }
            let is_right = match self {
                Self::JsonObject => event[name(metric)] == value(message, metric),
                _ => event["metric"] == name(metric) && event["value"] == value(message, metric),
            };
            ensure!(is_right && event["_quality_status"] == "good", "an event is wrong: {event}");
        }
        ensure!(events.next().is_none(), "there are too many events");
        Ok(())
    }
}

fn measure(thadam: &Path, form: Form, messages: u64) -> Result<Figures> {
    // Sparkplug sends at QoS 0, so the node waits for nothing.
    let mut packets = link::connect("node");
    for message in 0..messages {
        let topic =
            if message == 0 { "spBv1.0/plant/NBIRTH/pump" } else { "spBv1.0/plant/NDATA/pump" };
        link::frame(&mut packets, 0x30, &[&link::text(topic), &form.payload(message)]);
    }
    let port = Port::reserve()?;
    let recorder = Recorder::start(thadam, mqtt_listen(&port), &[form.dataset()])?;
    let subject = &recorder.subject;
    subject.wait_to_listen(port.address())?;

    let (mut node, cpu, began) =
        (TcpStream::connect(port.address())?, subject.cpu()?, Instant::now());
    node.write_all(&packets)?;
    let last = if form == Form::JsonObject { name(METRICS - 1) } else { "value".to_owned() };
    recorder.wait_for(messages * METRICS, &last)?;
    let (elapsed, cpu) = (began.elapsed(), subject.cpu()? - cpu);
    form.check(&recorder, messages)?;
    Ok(Figures::of_flow(messages * METRICS, elapsed, cpu, subject.peak_mib()?))
}
