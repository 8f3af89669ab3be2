//! The command that asks a Sparkplug node for its birth.

use std::time::SystemTime;

use thadam_plugin::message::nanoseconds;
use thadam_plugin::{Monitor, Rebirths, Setup};

use crate::wire::Publication;

/// A payload's field 2: a metric with that name, the datatype Boolean, and the value true.
const METRIC: &[u8] = b"\x12\x1a\x0a\x14Node Control/Rebirth\x20\x0b\x70\x01";

/// The tag of a payload's field 1, its time in milliseconds.
const TIMESTAMP: u8 = 0x08;

/// The commands that a source with `rebirth: true` is to publish.
#[derive(Clone)]
pub(crate) struct RebirthCommands {
    rebirths: Rebirths,
    monitor: Monitor,
}

pub(crate) struct RebirthCommand {
    topic: String,
    payload: Vec<u8>,
}

impl RebirthCommands {
    pub fn new(setup: &Setup<'_>) -> Self {
        setup.monitor().count("rebirths_requested", 0);
        Self { rebirths: setup.rebirths(), monitor: setup.monitor() }
    }

    /// Cancel-safe.
    pub async fn next(&self) -> RebirthCommand {
        let node = self.rebirths.next().await;
        tracing::info!("asking the Sparkplug node {node:?} for its birth");
        self.monitor.count("rebirths_requested", 1);

        let mut payload = vec![TIMESTAMP];
        let mut milliseconds = nanoseconds(SystemTime::now()) / 1_000_000;
        while milliseconds >= 0x80 {
            payload.push(milliseconds as u8 | 0x80);
            milliseconds >>= 7;
        }
        payload.push(milliseconds as u8);
        payload.extend_from_slice(METRIC);
        RebirthCommand { topic: format!("spBv1.0/{}", node.replacen('/', "/NCMD/", 1)), payload }
    }
}

impl RebirthCommand {
    /// At QoS 0 and not retained, as Sparkplug requires.
    pub fn publication(&self) -> Publication<'_> {
        Publication { topic: &self.topic, payload: &self.payload, ..Publication::default() }
    }
}
