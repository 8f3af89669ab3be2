//! The status as Prometheus metrics. Every label comes from the config or the code,
//! never from a message.

use std::collections::BTreeSet;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use thadam_core::runtime::status::{PluginStatus, SinkStatus, Status};

use crate::pipeline::{STATES, state_name};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// A name without its prefix, its help, and how to read it. A name that ends in `_total` is a
/// counter's.
type Metric<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

const OF_PIPELINE: [Metric<Status>; 10] = [
    ("ready", "1 if every source and sink is running.", |status| Some(status.ready.into())),
    ("uptime_seconds", "Time since the pipeline started.", |status| number(status.uptime_seconds?)),
    ("unmatched_messages_total", "Messages that no sink takes.", |status| {
        number(status.unmatched.count)
    }),
    ("wal_bytes", "Size of the WAL, delivered data included.", |status| {
        number(status.disk.wal_bytes)
    }),
    ("wal_owed_bytes", "The part of the WAL that a sink is still owed.", |status| {
        number(status.disk.wal_owed_bytes)
    }),
    ("wal_max_bytes", "The WAL's budget.", |status| number(status.disk.wal_max_bytes)),
    ("wal_time_left_seconds", "Until the WAL is full, while the backlog grows.", |status| {
        number(status.disk.seconds_left?)
    }),
    ("quarantine_bytes", "Size of quarantine.", |status| number(status.disk.quarantine_bytes)),
    ("quarantine_max_bytes", "Quarantine's budget.", |status| {
        number(status.disk.quarantine_max_bytes)
    }),
    (
        "quarantine_dropped_entries_total",
        "Events whose entries quarantine had no room for.",
        |status| number(status.disk.quarantine_dropped),
    ),
];

const OF_SINK: [Metric<SinkStatus>; 15] = [
    ("waiting_messages", "Messages that the sink has yet to deliver.", |sink| number(sink.waiting)),
    ("counting", "1 while waiting_messages is only an upper bound.", |sink| {
        Some(sink.counting.into())
    }),
    ("unreadable", "1 while the disk will not give some of what waits.", |sink| {
        Some(sink.unreadable.is_some().into())
    }),
    ("oldest_waiting_seconds", "Age of the oldest waiting message, or 0.", |sink| {
        Some(sink.oldest_seconds.unwrap_or(0.0))
    }),
    ("quarantined_entries", "The sink's entries in quarantine.", |sink| number(sink.quarantined)),
    ("delivered_events_total", "Events delivered.", |sink| {
        number(sink.delivered).filter(|_| !sink.is_stage())
    }),
    ("filtered_events_total", "Messages and events that a dataset's filter left out.", |sink| {
        number(sink.filtered)
    }),
    ("rejected_events_total", "Events sent to quarantine.", |sink| number(sink.rejected)),
    ("dropped_messages_total", "Undelivered messages that drop_oldest removed.", |sink| {
        number(sink.dropped)
    }),
    (
        "damaged_messages_total",
        "Messages that failed their checksum, or whose file was gone.",
        |sink| number(sink.damaged),
    ),
    ("possibly_lost_events_total", "Events in at-most-once writes cut short.", |sink| {
        number(sink.possibly_lost)
    }),
    ("skipped_messages_total", "History that gave way, and backlog that was given up.", |sink| {
        number(sink.skipped)
    }),
    ("expired_messages_total", "Messages that were too old to be sent.", |sink| {
        number(sink.expired)
    }),
    ("quarantine_dropped_events_total", "Events that quarantine had no room for.", |sink| {
        number(sink.quarantine_dropped)
    }),
    ("quarantine_purged_events_total", "Events that were purged from quarantine.", |sink| {
        number(sink.quarantine_purged)
    }),
];

fn number(count: u64) -> Option<f64> {
    Some(count as f64)
}

pub fn render(status: Status) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("thadam");
    registry.register_collector(Box::new(Snapshot(status)));
    let mut page = String::new();
    text::encode_registry(&mut page, &registry)?;
    Ok(page)
}

#[derive(Debug)]
struct Snapshot(Status);

impl Collector for Snapshot {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let (Self(status), mut page) = (self, Page(encoder));
        let about = [("pipeline", status.name.as_str()), ("version", env!("CARGO_PKG_VERSION"))];
        page.family("info", "The pipeline's name, and Thadam's version.", [(about, 1.0)])?;
        for (name, help, read) in OF_PIPELINE {
            page.single(name, help, read(status))?;
        }

        page.plugins("source", status.sources.iter().map(|source| &source.plugin))?;
        let sources = status.sources.iter();
        let captured =
            sources.map(|source| ([("source", source.plugin.id.as_str())], source.captured as f64));
        page.family("source_captured_messages_total", "Messages synced to the WAL.", captured)?;

        page.plugins("sink", status.sinks.iter().map(|sink| &sink.plugin))?;
        for (name, help, read) in OF_SINK {
            let sinks = status.sinks.iter();
            let samples =
                sinks.filter_map(|sink| Some(([("sink", sink.plugin.id.as_str())], read(sink)?)));
            page.family(&format!("sink_{name}"), help, samples)?;
        }
        Ok(())
    }
}

/// Writes every sample as a gauge's, under its family's whole name. That is Prometheus's own
/// format, in which a counter's family ends in `_total` too; in OpenMetrics it does not, and
/// `promtool check metrics` would find no help for it.
struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    /// What sources and sinks have in common.
    fn plugins<'a>(
        &mut self,
        role: &'a str,
        plugins: impl Iterator<Item = &'a PluginStatus> + Clone,
    ) -> fmt::Result {
        let label = |plugin: &'a PluginStatus| (role, plugin.id.as_str());
        let states = plugins.clone().flat_map(|plugin| {
            STATES.map(|state| {
                ([label(plugin), ("state", state_name(state))], f64::from(plugin.state == state))
            })
        });
        self.family(&format!("{role}_state"), "1 for the state that it is in.", states)?;
        let failures = plugins.clone().map(|plugin| ([label(plugin)], plugin.failures as f64));
        self.family(&format!("{role}_failures_total"), "Attempts that failed.", failures)?;
        let troubles = plugins
            .clone()
            .map(|plugin| ([label(plugin)], f64::from(plugin.report.trouble.is_some())));
        self.family(&format!("{role}_trouble"), "1 while it does only part of its job.", troubles)?;

        // Each has a family of its own below, but an alert cannot know every plugin's names.
        let losses = plugins.clone().flat_map(|plugin| {
            let losses = plugin.report.losses.iter();
            losses.map(move |(name, count)| ([label(plugin), ("loss", name)], *count as f64))
        });
        self.family(&format!("{role}_losses_total"), "A plugin's own counts of loss.", losses)?;

        let counters: BTreeSet<&String> =
            plugins.clone().flat_map(|plugin| plugin.report.counters.keys()).collect();
        for counter in counters {
            let samples = plugins.clone().filter_map(|plugin| {
                Some(([label(plugin)], *plugin.report.counters.get(counter)? as f64))
            });
            let name = counter.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
            self.family(&format!("{role}_{name}_total"), "A plugin's own counter.", samples)?;
        }
        Ok(())
    }

    fn single(&mut self, name: &str, help: &str, value: Option<f64>) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, type_of(name))?;
        value.map_or(Ok(()), |value| metric.encode_gauge(&value))
    }

    fn family<'a, const LABELS: usize>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = ([(&'a str, &'a str); LABELS], f64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, type_of(name))?;
        let mut samples = samples.into_iter();
        samples.try_for_each(|(labels, value)| family.encode_family(&labels)?.encode_gauge(&value))
    }
}

fn type_of(name: &str) -> MetricType {
    if name.ends_with("_total") { MetricType::Counter } else { MetricType::Gauge }
}
