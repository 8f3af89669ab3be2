//! What the source keeps of a message: all of its payload, its flags and its properties.

use std::sync::Mutex;

use conformance::scripted::{Publish, ScriptedBroker, Settings};
use conformance::{InProcess, Mosquitto, Publisher, QoS, Scratch, wait_until};
use schemars::JsonSchema;
use serde::Deserialize;
use thadam_plugin::attribute::Attribute;
use thadam_plugin::{Batch, Class, Failure, Rejection, Setup, Sink, SinkConfig, async_trait};

use crate::support::*;

/// By the reading's number, its attributes as they came out of the WAL.
static SEEN: Mutex<Vec<(u64, String)>> = Mutex::new(Vec::new());

#[derive(Deserialize, JsonSchema)]
struct AttributeSink {}

impl SinkConfig for AttributeSink {
    const KIND: &'static str = "attributes";

    fn build(self, _: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        Some(Box::new(self))
    }
}

#[async_trait]
impl Sink for AttributeSink {
    fn class(&self) -> Class {
        Class::AtLeastOnce
    }

    async fn open(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        let mut events = batch.events();
        while let Some(event) = events.read() {
            let message = event.captured.message;
            let attributes = format!("{:?}", Vec::from_iter(message.attributes));
            SEEN.lock().unwrap().push((number(message.payload), attributes));
        }
        Ok(Vec::new())
    }
}

fn start(folder: &Scratch, url: &str, keys: &str) -> InProcess {
    let source = mqtt(&format!("url: '{url}', client_id: in, {keys}"));
    let yaml = pipeline(&source, "kind: attributes, config: {}");
    let running = InProcess::start(folder, &yaml, &registry().sink::<AttributeSink>());
    running.wait_ready();
    running
}

#[track_caller]
fn assert_attributes(n: u64, expected: &[Attribute<'_>]) {
    let find = || SEEN.lock().unwrap().iter().find(|(seen, _)| *seen == n).cloned();
    assert_eq!(conformance::wait_for("it is delivered", find).1, format!("{expected:?}"));
}

#[test]
fn a_message_keeps_its_qos_its_retain_flag_and_its_publishers_properties() {
    let (broker, folder) = (ScriptedBroker::start(Settings::default()), Scratch::default());
    // The filters overlap, so each message comes with subscription identifiers too.
    let _running = start(&folder, &broker.url(), "topics: ['a/+', '+/b']");
    let expiry_type_and_user = b"\x02\0\0\0\x3c\x03\0\x04json\x26\0\x04site\0\x01x";
    let properties = expiry_type_and_user.to_vec();
    broker.publish(reading("a/b", 0));
    broker.publish(Publish { properties, ..reading("a/b", 1) });
    broker.publish(reading("a/b", 2));
    broker.publish(Publish { qos: 0, ..reading("a/b", 3).retained() });

    assert_attributes(0, &[Attribute::Qos(1)]);
    assert_attributes(1, &[Attribute::Qos(1), Attribute::Properties(expiry_type_and_user)]);
    assert_attributes(2, &[Attribute::Qos(1)]);
    assert_attributes(3, &[Attribute::Qos(0), Attribute::Retain]);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_live_message_keeps_its_retain_flag_even_where_retained_ones_are_skipped() {
    let (broker, folder) = (Mosquitto::start(), Scratch::default());
    let _running = start(&folder, &broker.url(), "topics: ['a/+'], retained: skip");
    let publisher = Publisher::connect(broker.address()).unwrap();
    publisher.send("a/1", padded(100, 0), QoS::AtLeastOnce, true).unwrap();
    assert_attributes(100, &[Attribute::Qos(1), Attribute::Retain]);
}

#[test]
fn a_flag_that_mqtt_5_left_on_a_live_message_does_not_lose_it_under_3_1_1() {
    let (broker, capturing) = (ScriptedBroker::start(Settings::default()), Capturing::default());
    capturing.start_ready(&broker.url(), "topics: ['a/+'], retained: skip").stop();
    wait_until("it has left", || !broker.connection(0).is_open());
    broker.publish(reading("a/1", 0).retained());
    let _running =
        capturing.start(&broker.url(), "topics: ['a/+'], retained: skip, protocol: v311");
    capturing.through(0);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_message_of_up_to_16_mib_is_kept_whole_and_a_larger_one_is_counted_as_lost() {
    let (broker, capturing) = (Mosquitto::start(), Capturing::default());
    let running = capturing.start_ready(&broker.url(), "topics: ['a/+']");
    let sizes = [1_200_000, (16 << 20) - padded(1, 0).len(), 16 << 20, 0];
    let payloads = (0..).zip(sizes).map(|(n, size)| padded(n, size));
    Publisher::connect(broker.address()).unwrap().publish_all("a/1", payloads).unwrap();

    running.wait_status(|now| (now.sinks[0].delivered, now.sinks[0].quarantined) == (3, 1));
    let lines = capturing.0.json_lines("out.jsonl");
    let kept = lines.iter().map(|line| line["pad"].as_str().unwrap().len());
    assert!(kept.eq([sizes[0], sizes[1], 0]));
    assert_eq!(losses(&running, "cut_short"), 1);
}
