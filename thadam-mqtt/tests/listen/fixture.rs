//! A pipeline from a listener to a sink that keeps what was captured.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use conformance::{InProcess, Port, Scratch, wait_for, wait_until};
use schemars::JsonSchema;
use serde::Deserialize;
use thadam_core::plugin::Registry;
use thadam_mqtt::MqttListenConfig;
use thadam_plugin::{Batch, Class, Failure, Rejection, Setup, Sink, SinkConfig, async_trait};

use crate::device::{Device, Hello};

#[derive(Clone)]
pub struct Captured {
    pub topic: String,
    pub payload: Vec<u8>,
    pub attributes: String,
}

#[derive(Clone, Default)]
struct Kept {
    messages: Arc<Mutex<Vec<Captured>>>,
    is_down: Arc<AtomicBool>,
}

thread_local! {
    /// For the sink, which is built on the test's thread.
    static KEPT: RefCell<Kept> = RefCell::default();
}

#[derive(Deserialize, JsonSchema)]
struct KeepConfig {}

impl SinkConfig for KeepConfig {
    const KIND: &'static str = "keep";

    fn build(self, _: &mut Setup<'_>) -> Option<Box<dyn Sink>> {
        Some(Box::new(KEPT.with_borrow(Kept::clone)))
    }
}

#[async_trait]
impl Sink for Kept {
    fn class(&self) -> Class {
        Class::AtLeastOnce
    }

    async fn open(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    async fn write(&mut self, batch: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        while self.is_down.load(Relaxed) {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        let sound = batch.messages().map(|it| it.message).filter(|it| it.fault.is_none());
        self.messages.lock().unwrap().extend(sound.map(|message| Captured {
            topic: message.topic.to_owned(),
            payload: message.payload.to_vec(),
            attributes: format!("{:?}", message.attributes.collect::<Vec<_>>()),
        }));
        Ok(Vec::new())
    }
}

pub fn registry() -> Registry {
    Registry::default().source::<MqttListenConfig>().sink::<KeepConfig>()
}

pub fn config(keys: &str) -> String {
    format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
wal: {{ max_disk: 4MiB }}
sources: [{{ id: devices, kind: mqtt_listen, config: {{ {keys} }} }}]
datasets: [{{ id: all, match: {{ source: devices }}, decode: raw }}]
sinks: [{{ id: out, kind: keep, config: {{}} }}]
"
    )
}

pub struct Listener {
    pub pipeline: InProcess,
    pub folder: Scratch,
    port: Port,
    keys: String,
    kept: Kept,
}

impl Listener {
    pub fn start(keys: &str) -> Self {
        Self::start_in(Scratch::default(), keys)
    }

    pub fn start_in(folder: Scratch, keys: &str) -> Self {
        Self::start_on(folder, Port::reserve().unwrap(), keys.to_owned())
    }

    fn start_on(folder: Scratch, port: Port, keys: String) -> Self {
        KEPT.take();
        let yaml = config(&format!("listen: '{}', {keys}", port.address()));
        let pipeline = InProcess::start(&folder, &yaml, &registry());
        pipeline.wait_ready();
        Self { pipeline, folder, port, keys, kept: KEPT.take() }
    }

    pub fn restart(self) -> Self {
        self.pipeline.stop();
        Self::start_on(self.folder, self.port, self.keys)
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn set_sink_down(&self, is_down: bool) {
        self.kept.is_down.store(is_down, Relaxed);
    }

    #[track_caller]
    pub fn connect(&self, hello: Hello<'_>) -> Device {
        let (device, code) = Device::connect(self.address(), hello);
        assert_eq!(code, 0, "the CONNACK's code");
        device
    }

    /// All that is captured, once that is `count` messages or more.
    #[track_caller]
    pub fn captured(&self, count: usize) -> Vec<Captured> {
        wait_for(&format!("{count} messages are captured"), || {
            let messages = self.kept.messages.lock().unwrap();
            (messages.len() >= count).then(|| messages.clone())
        })
    }

    /// Checks all that is captured, each as `TOPIC PAYLOAD`. One more message shows that no other is on its way.
    #[track_caller]
    pub fn expect(&self, last_sender: &mut Device, topic: &str, expected: &[&str]) {
        last_sender.publish(topic, b"last");
        wait_until("the last is captured", || {
            self.captured(1).iter().any(|it| it.payload == b"last")
        });
        let line = |it: &Captured| format!("{} {}", it.topic, String::from_utf8_lossy(&it.payload));
        let lines: Vec<_> = self.captured(1).iter().map(line).collect();
        assert_eq!(lines[..lines.len() - 1], *expected);
    }

    #[track_caller]
    pub fn wait_for_count(&self, counter: &str, count: u64) {
        self.pipeline.wait_status(|status| {
            status.sources[0]
                .plugin
                .report
                .counters
                .get(counter)
                .is_some_and(|found| *found >= count)
        });
    }
}
