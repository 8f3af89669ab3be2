//! The cloud examples, against scripted brokers that imitate each cloud's login, topic and quotas.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use conformance::scripted::{Answer, Connect, Publish, Refusal, ScriptedBroker, Settings};
use conformance::{Authority, Relay};
use serde_json::{Value, json};
use thadam_data::compression::Compression;

use crate::{example, unpack};

const READINGS: u64 = 6000;
const START_MS: u64 = 1_700_000_000_000;

struct Cloud {
    example: &'static str,
    url: &'static str,
    settings: Settings,
    wants_certificate: bool,
    is_login: fn(&Connect) -> bool,
    is_topic: fn(&str) -> bool,
    per_second: usize,
    beyond_quota: Answer,
    compression: Compression,
}

impl Cloud {
    fn imitate(&self) -> ScriptedBroker {
        let broker = ScriptedBroker::start(self.settings.clone());
        let Self { is_login, is_topic, per_second, beyond_quota, .. } = *self;
        let mut recent = VecDeque::<Instant>::new();
        broker.on_publish(move |connection, publish| {
            recent.retain(|came| came.elapsed() < Duration::from_secs(1));
            recent.push_back(Instant::now());
            if !is_login(&connection.connect()) || !is_topic(&publish.topic) || publish.retain {
                Answer::Close
            } else if recent.len() > per_second {
                beyond_quota
            } else {
                Answer::Accept
            }
        });
        broker
    }

    /// Drains a backlog from 100 meters into it, and gives the events in the order of their times.
    /// No message may have met a limit.
    fn receive(&self) -> Vec<Value> {
        let (near, cloud) = (ScriptedBroker::start(Settings::default()), self.imitate());
        let authority = Authority::default();
        let clients = Some(&authority).filter(|_| self.wants_certificate);
        let tls = authority.server(&["127.0.0.1"]).server_config(clients, &[]);
        let link = Relay::start_tls(cloud.address(), tls).unwrap();
        let thadam = example(self.example, &near.url(), [self.url, &link.url()]);
        let device = authority.client("line-3");
        thadam.write("ca.pem", authority.pem());
        thadam.write("device.pem", &device.certificate);
        thadam.write("device.key", &device.key);
        thadam.write("token", "secret\n");
        // The example's patience is for a metered link.
        thadam.write("thadam.yaml", thadam.read("thadam.yaml").replace("wait: 30s", "wait: 1s"));

        let _running = thadam.start();
        thadam.wait_ready();
        for n in 0..READINGS {
            let reading = format!(r#"{{"ts":{},"kw":{n}.5}}"#, START_MS + n);
            near.publish(Publish::new(&format!("meters/m{}/reading", n % 100), reading));
        }
        let status = thadam.wait_status(|status| status["sinks"][0]["delivered"] == READINGS);
        assert_eq!(status["sinks"][0]["failures"], 0);
        let packs = cloud.accepted();
        assert_eq!(cloud.connection(0).publishes().len(), packs.len());
        assert_eq!(cloud.violations(), [""; 0]);
        let mut events: Vec<_> =
            packs.iter().flat_map(|pack| unpack(self.compression, &pack.payload)).collect();
        events.sort_by_key(|event| event["ts"].as_u64());
        let times = events.iter().map(|event| event["ts"].as_u64().unwrap());
        assert!(times.eq(START_MS..START_MS + READINGS));
        events
    }
}

fn largest(bytes: usize) -> Settings {
    Settings { disconnects_above: Some(bytes), ..Settings::default() }
}

#[test]
fn the_aws_iot_example_keeps_to_its_quotas() {
    let aws = Cloud {
        example: "aws-iot",
        url: "mqtts://example-ats.iot.eu-west-1.amazonaws.com:8883",
        // It has been seen to announce more than it takes.
        settings: Settings {
            maximum_packet_size: Some(149_504),
            receive_maximum: Some(100),
            ..largest(128_000)
        },
        wants_certificate: true,
        is_login: |connect| connect.client_id == "line-3",
        is_topic: |topic| topic.starts_with("$aws/rules/readings/"),
        per_second: 100,
        beyond_quota: Answer::Withhold,
        compression: Compression::None,
    };
    assert_eq!(aws.receive()[1]["meter"], "m1");
}

#[test]
fn the_azure_iot_hub_example_keeps_to_its_quotas() {
    let azure = Cloud {
        example: "azure-iot-hub",
        url: "mqtts://example.azure-devices.net:8883",
        settings: Settings { refuses_v5: Some(Refusal::Close), ..largest(256_000) },
        wants_certificate: false,
        is_login: |connect| {
            connect.username.as_ref().is_some_and(|name| name.contains("/line-3/?api-version="))
                && connect.password.as_deref() == Some(b"secret")
        },
        is_topic: |topic| topic == "devices/line-3/messages/events/",
        per_second: 5,
        beyond_quota: Answer::Close,
        compression: Compression::Gzip,
    };
    assert_eq!(azure.receive()[1]["kw"], 1.5);
}

#[test]
fn the_thingsboard_example_keeps_to_its_quotas() {
    let thingsboard = Cloud {
        example: "thingsboard",
        url: "mqtts://thingsboard.example:8883",
        settings: largest(64 << 10),
        wants_certificate: false,
        is_login: |it| it.username.as_deref() == Some("secret") && it.password.is_none(),
        is_topic: |topic| topic == "v1/devices/me/telemetry",
        per_second: 10,
        beyond_quota: Answer::Disconnect(0x96),
        compression: Compression::None,
    };
    assert_eq!(thingsboard.receive()[1], json!({ "ts": START_MS + 1, "values": { "kw": 1.5 } }));
}
