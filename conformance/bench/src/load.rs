//! What an MQTT scenario sends, and the config of the program that carries it.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use thadam_loopback::Port;

use crate::config::{pipeline, plugin};
use crate::fields::{USUAL_BYTES, reading_fields};
use crate::format::Format;
use crate::scale::Scale;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// Thadam, with every field declared.
    Typed,
    Passthrough,
    /// Mosquitto, forwarding bytes from memory.
    Bridge,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listener {
    Mqtt,
    Http,
}

#[derive(Clone)]
pub struct Load {
    pub subject: Subject,
    /// Sending ends at this count or after this long.
    pub count: u64,
    pub duration: Duration,
    /// Readings a second, or flat out.
    pub rate: Option<u64>,
    /// With a listener there is no sending broker, but a device for each topic.
    pub listener: Option<Listener>,
    /// How many messages the sending broker, or each device, leaves unacknowledged.
    pub window: u64,
    /// A device that loses its connection makes another, and sends again what was unacknowledged.
    pub reconnects: bool,
    pub format: Format,
    /// How many readings a device puts in one message.
    pub per_message: u64,
    pub bytes: usize,
    /// The readings are also a modbee broker's client events, for the `modbee_events` source.
    pub client_events: bool,
    pub topics: usize,
    pub sinks: usize,
    pub qos: u8,
    pub protocol: &'static str,
    pub tls: bool,
    pub real_brokers: bool,
    pub round_trip: Option<Duration>,
    /// Added to every sync.
    pub sync_delay: Option<Duration>,
    pub wal: Value,
}

impl Default for Load {
    fn default() -> Self {
        Self {
            subject: Subject::Passthrough,
            count: u64::MAX,
            duration: Duration::from_secs(3),
            rate: None,
            listener: None,
            window: 1000,
            reconnects: false,
            format: Format::Json,
            per_message: 1,
            bytes: USUAL_BYTES,
            client_events: false,
            topics: 16,
            sinks: 1,
            qos: 1,
            protocol: "auto",
            tls: false,
            real_brokers: false,
            round_trip: None,
            sync_delay: None,
            wal: json!({}),
        }
    }
}

impl Load {
    /// Typed readings from so many devices, each with so many in flight to `mqtt_listen`.
    pub fn from_devices(devices: usize, window: u64) -> Self {
        let listener = Some(Listener::Mqtt);
        Self { listener, subject: Subject::Typed, topics: devices, window, ..Self::default() }
    }

    /// Ends at this count, with time enough to reach it.
    pub fn until(self, count: u64) -> Self {
        Self { count, duration: Duration::from_secs(300), ..self }
    }

    pub fn scaled(self, scale: Scale) -> Self {
        Self { count: scale.of(self.count), duration: self.duration * scale.times, ..self }
    }

    pub fn topic(&self, pump: usize) -> String {
        match self.client_events {
            true => "$modbee/events/connected".to_owned(),
            false => format!("plant/pump-{pump:02}/reading"),
        }
    }

    /// How many senders take the numbers in turn. Only each one's own readings have an order.
    pub fn senders(&self) -> u64 {
        if self.listener.is_some() { self.topics as u64 } else { 1 }
    }

    /// The topic on which the readings of `pump` must arrive.
    pub fn delivered_topic(&self, pump: usize) -> String {
        let topic = self.topic(pump);
        match self.subject {
            Subject::Bridge => topic,
            _ => format!("site/pumps/{}", topic.split('/').nth(1).unwrap_or_default()),
        }
    }

    /// Writes the subject's config into `folder`, and returns the command that runs it.
    pub fn command(
        &self,
        thadam: &Path,
        folder: &Path,
        source: u16,
        sinks: &[u16],
    ) -> Result<Command> {
        if self.subject == Subject::Bridge {
            let bridge = |way: &str, port: u16| {
                format!(
                    "connection {way}\naddress 127.0.0.1:{port}\ntopic plant/# {way} 1\ncleansession false\n\
                     try_private false\nnotifications false\nbridge_attempt_unsubscribe false\nrestart_timeout 1\n"
                )
            };
            let settings = "set_tcp_nodelay true\nmax_inflight_messages 100\n";
            let settings = format!("{settings}{}{}", bridge("in", source), bridge("out", sinks[0]));
            return mosquitto(folder, Port::reserve()?.address().port(), &settings);
        }
        let config = folder.join("pipeline.yaml");
        std::fs::write(&config, self.pipeline(source, sinks).to_string())?;
        let mut command = Command::new(thadam);
        if let Some(delay) = self.sync_delay {
            command = Command::new("strace");
            command.args(["-D", "-f", "--seccomp-bpf", "-o/dev/null", "-etrace=fsync,fdatasync"]);
            command
                .arg(format!("-einject=fsync,fdatasync:delay_exit={}", delay.as_micros()))
                .arg(thadam);
        }
        command.arg("run").arg(config);
        Ok(command)
    }

    fn pipeline(&self, source: u16, sinks: &[u16]) -> Value {
        let client = |id: &str, kind: &str, port: u16, mut config: Value| {
            config["url"] =
                format!("{}://127.0.0.1:{port}", if self.tls { "mqtts" } else { "mqtt" }).into();
            config["client_id"] = id.into();
            config["protocol"] = self.protocol.into();
            if self.tls {
                config["tls"] = json!({ "ca": "ca.pem" });
            }
            plugin(id, kind, config)
        };
        let mut dataset = json!({
            "id": "pumps", "match": { "source": "plant" }, "decode": self.format.name(),
            "identity": { "pump": "{topic.1}" }, "time": { "field": "/at", "unit": "us" },
        });
        if self.subject == Subject::Typed {
            dataset["fields"] = reading_fields().into();
        }
        if self.format == Format::Csv {
            let columns: Vec<_> =
                reading_fields().iter().map(|field| field["name"].clone()).collect();
            dataset["csv"] = json!({ "columns": columns });
        }
        let sink = |(index, port): (usize, &u16)| {
            let config = json!({ "topic": "site/{dataset}/{pump}", "qos": self.qos });
            client(&format!("out-{index}"), "mqtt_publish", *port, config)
        };
        let (kind, topics) = match self.client_events {
            true => ("modbee_events", json!({})),
            false => {
                ("mqtt", json!({ "topics": [{ "filter": "plant/+/reading", "qos": self.qos }] }))
            }
        };
        let listen = json!({ "listen": format!("127.0.0.1:{source}") });
        let source = match self.listener {
            Some(Listener::Mqtt) => plugin("plant", "mqtt_listen", listen),
            Some(Listener::Http) => plugin("plant", "http_listen", listen),
            None => client("plant", kind, source, topics),
        };
        let sinks = Vec::from_iter(sinks.iter().enumerate().map(sink));
        let mut config = pipeline(source, &[dataset], &sinks);
        config["wal"] = self.wal.clone();
        config
    }
}

/// A Mosquitto on loopback whose queue has no limit, so that it drops nothing.
pub fn mosquitto(folder: &Path, port: u16, settings: &str) -> Result<Command> {
    let config = folder.join(format!("mosquitto-{port}.conf"));
    std::fs::write(
        &config,
        format!(
            "listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n{settings}"
        ),
    )?;
    let mut command = Command::new("/usr/sbin/mosquitto");
    command.arg("-c").arg(config);
    Ok(command)
}
