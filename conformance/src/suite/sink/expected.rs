//! Compares what a sink was given with what its destination holds.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, bail, ensure};
use serde_json::Value;
use thadam_core::batch::Batch;
use thadam_core::event::EventKey;

use super::target::Samples;

/// Every event that the sink was given, by `_event_id`.
pub struct Expected {
    is_raw: bool,
    keeps_nanoseconds: bool,
    given: HashMap<String, Given>,
}

struct Given {
    place: usize,
    envelope: Value,
    raw: Vec<u8>,
    arrivals: Arrivals,
}

/// How often an event may reach the destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrivals {
    Once,
    AtLeastOnce,
    AtMostOnce,
}

impl Expected {
    pub fn new(is_raw: bool, keeps_nanoseconds: bool) -> Self {
        Self { is_raw, keeps_nanoseconds, given: HashMap::new() }
    }

    /// Notes the events of a batch, but for one that must never arrive.
    pub fn add(&mut self, batch: &mut Batch, arrivals: Arrivals, except: Option<EventKey>) {
        let mut events = batch.events();
        while let Some(event) = events.read() {
            if let Some(envelope) = event.envelope.filter(|_| Some(event.key) != except) {
                let (place, mut envelope) = (self.given.len(), crate::json(envelope));
                if !self.keeps_nanoseconds {
                    let time = event.ingest_time().to_string();
                    envelope["_ingest_time"] = format!("{}000Z", &time[..time.len() - 4]).into();
                }
                let raw = if self.is_raw { event.captured.message.payload } else { b"" }.to_vec();
                self.given.insert(event.id.to_string(), Given { place, envelope, raw, arrivals });
            }
        }
    }

    /// How many events have yet to arrive. An error is a fault that waiting cannot mend.
    pub fn missing(&self, arrived: &[Vec<u8>], has_one_order: bool) -> anyhow::Result<usize> {
        let mut seen = HashSet::new();
        let mut latest = HashMap::new();
        for bytes in arrived {
            let shown = || String::from_utf8_lossy(&bytes[..bytes.len().min(300)]);
            let found = if self.is_raw {
                let (id, raw) = bytes.split_at(bytes.len().min(32));
                let given = self.given.get(&*String::from_utf8_lossy(id));
                given.map(|given| (given, given.raw == raw))
            } else {
                let envelope: Value = serde_json::from_slice(bytes)
                    .with_context(|| format!("what arrived is not JSON: {}", shown()))?;
                let given = envelope["_event_id"].as_str().and_then(|id| self.given.get(id));
                given.map(|given| (given, given.envelope == envelope))
            };
            let Some((given, is_intact)) = found else {
                bail!("an event arrived that should not have: {}", shown());
            };
            let Given { place, arrivals, .. } = *given;
            ensure!(is_intact, "event {place} arrived changed: {}", shown());
            if !seen.insert(place) {
                ensure!(arrivals == Arrivals::AtLeastOnce, "event {place} arrived twice");
                continue;
            }
            let lane = given.envelope["robot"].as_str().filter(|_| !has_one_order);
            if let Some(before) = latest.insert(lane, place) {
                ensure!(before < place, "event {place} arrived out of order, after {before}");
            }
        }
        let owed = self.given.values().filter(|given| given.arrivals != Arrivals::AtMostOnce);
        Ok(owed.filter(|given| !seen.contains(&given.place)).count())
    }

    /// As [`missing`](Self::missing), in samples. Those of two events may be equal, so they are counted.
    pub fn missing_samples(&self, arrived: &[Vec<u8>], samples: Samples) -> anyhow::Result<usize> {
        // How many more of each must arrive, and how many more may.
        let mut due = HashMap::<_, (usize, usize)>::new();
        for Given { envelope, arrivals, .. } in self.given.values() {
            for sample in samples(envelope) {
                let (least, most) = due.entry(sample).or_default();
                *least += usize::from(*arrivals != Arrivals::AtMostOnce);
                *most = if *arrivals == Arrivals::AtLeastOnce {
                    usize::MAX
                } else {
                    most.saturating_add(1)
                };
            }
        }
        for sample in arrived {
            let Some((least, most @ 1..)) = due.get_mut(sample) else {
                let shown = String::from_utf8_lossy(&sample[..sample.len().min(300)]);
                bail!("a sample arrived changed, or too often: {shown}");
            };
            *least = least.saturating_sub(1);
            *most -= 1;
        }
        Ok(due.values().map(|(least, _)| least).sum())
    }
}
