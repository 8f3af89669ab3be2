//! What surrounds the demo's pipeline: robots, an uplink, a far broker, and a subscriber that counts.

use std::io;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use thadam_loopback::{Port, Publisher, QoS, Received, Relay, Subscriber};

pub const ROBOTS: u64 = 10;
pub const READINGS_A_SECOND: u64 = 500;

/// Fewer readings than this are always on their way, and are no backlog.
pub const IN_FLIGHT: u64 = READINGS_A_SECOND / 5;

/// On a machine that cannot keep up, the robots slow down rather than hold up the demo.
const MOST_AT_ONCE: u64 = READINGS_A_SECOND / 2;

/// Where the pipeline and the far broker listen, and the link from one to the other.
pub struct Network {
    near: Port,
    pub page: Port,
    pub far: Port,
    pub uplink: Relay,
}

pub struct Simulation {
    robots: Publisher,
    subscriber: Subscriber,
    pub network: Network,
    pub count: Count,
}

/// What the robots sent, against what the subscriber received. The pipeline has no say in it.
#[derive(Default)]
pub struct Count {
    /// For each reading that was sent, whether it has arrived.
    arrived: Vec<bool>,
    newest: usize,
    pub delivered: u64,
    pub duplicates: u64,
    pub out_of_order: u64,
}

impl Network {
    pub fn new() -> io::Result<Self> {
        let (near, page, far) = (Port::reserve()?, Port::reserve()?, Port::reserve()?);
        Ok(Self { uplink: Relay::start(far.address())?, near, page, far })
    }

    pub fn pipeline_config(&self) -> String {
        let config = include_str!("pipeline.yaml").replace("UPLINK_URL", &self.uplink.url());
        let config = config.replace("PAGE", &self.page.address().to_string());
        config.replace("ADDRESS", &self.near.address().to_string())
    }

    pub fn far_config(&self) -> String {
        include_str!("far.yaml").replace("ADDRESS", &self.far.address().to_string())
    }
}

impl Simulation {
    /// Both ends must be listening.
    pub fn connect(network: Network) -> anyhow::Result<Self> {
        Ok(Self {
            robots: Publisher::connect(network.near.address())?,
            subscriber: Subscriber::connect(network.far.address(), "thadam/imu/+")?,
            network,
            count: Count::default(),
        })
    }

    /// Sends the next reading, and returns its topic and payload.
    pub fn send_reading(&mut self) -> anyhow::Result<(String, String)> {
        let seq = self.count.sent();
        let phase = (seq % ROBOTS + 1) as f64 + seq as f64 / READINGS_A_SECOND as f64;
        let topic = format!("robots/r{}/imu", seq % ROBOTS + 1);
        let payload = format!(
            r#"{{"seq":{seq},"ts_us":{},"tilt":{:.2},"temp":{:.1}}}"#,
            Timestamp::now().as_microsecond(),
            4.0 * phase.sin(),
            41.0 + 2.0 * (phase / 7.0).cos(),
        );
        self.robots.send(&topic, payload.clone(), QoS::AtLeastOnce, false)?;
        self.count.arrived.push(false);
        Ok((topic, payload))
    }

    /// Sends the readings that are due once the robots have worked for `elapsed`.
    pub fn send_due(&mut self, elapsed: Duration) -> anyhow::Result<()> {
        let due = (elapsed.as_secs_f64() * READINGS_A_SECOND as f64) as u64;
        let owed = due.saturating_sub(self.count.sent()).min(MOST_AT_ONCE);
        (0..owed).try_for_each(|_| self.send_reading().map(drop))
    }

    /// Counts and returns what has reached the subscriber since the last call.
    pub fn collect(&mut self) -> Vec<Received> {
        let received = self.subscriber.take();
        received.iter().for_each(|message| self.count.add(&message.payload));
        received
    }
}

impl Count {
    pub fn sent(&self) -> u64 {
        self.arrived.len() as u64
    }

    pub fn missing(&self) -> u64 {
        self.sent() - self.delivered
    }

    /// A visitor may publish on the far broker too; what is not a robot's reading is not counted.
    fn add(&mut self, envelope: &[u8]) {
        #[derive(Deserialize)]
        struct Reading {
            seq: usize,
        }
        let Ok(Reading { seq }) = serde_json::from_slice(envelope) else { return };
        let Some(arrived) = self.arrived.get_mut(seq) else { return };
        if std::mem::replace(arrived, true) {
            self.duplicates += 1;
        } else {
            self.delivered += 1;
            self.out_of_order += u64::from(seq < self.newest);
            self.newest = self.newest.max(seq);
        }
    }
}
