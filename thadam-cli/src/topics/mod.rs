//! The topics of the newest messages in the WAL, for `thadam topics` and the admin page.

mod activity;

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use thadam_data::dataset::Dataset;
use thadam_data::filter::TopicFilter;
use thadam_data::message::{Captured, OWN_TOPICS, is_set_apart};

use self::activity::Activity;
use crate::recent::{self, Coverage, ReadLimit};
use crate::times::of_capture;

/// A topic may have 64 KiB, so one takes a further place for each this many bytes.
const BYTES_FOR_A_PLACE: usize = 256;

/// What to look for, and how hard.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub read_limit: ReadLimit,
    /// Each takes about 500 bytes. The topics of the newest messages get the places.
    pub most_topics: usize,
    pub filter: Option<&'a TopicFilter>,
    /// If not, rates and silence are as of the last message, since nothing could come after it.
    pub is_running: bool,
}

/// One topic of one source.
#[derive(Serialize)]
pub struct Topic {
    pub topic: String,
    pub source: String,
    pub count: u64,
    /// Messages a second since `first_seen`, or 0 if it is silent.
    pub rate: f64,
    /// The highest that a message came with, if its source has any.
    pub qos: Option<u8>,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    /// It has been quiet for much longer than it used to pause.
    pub silent: bool,
    /// Those that match it, and those derived from them.
    pub datasets: Vec<String>,
}

#[derive(Serialize)]
pub struct Topics {
    /// The silent ones first, and otherwise by name.
    pub topics: Vec<Topic>,
    pub coverage: Coverage,
    /// How many of the messages that were read are on topics that got no place.
    pub on_other_topics: u64,
}

/// Reads the WAL in `data_dir`, whether or not its pipeline runs. It blocks.
pub fn recent(
    data_dir: &Path,
    datasets: &[Arc<Dataset>],
    query: Query<'_>,
) -> anyhow::Result<Topics> {
    let mut table = Table { free_places: query.most_topics, ..Table::default() };
    let mut newest_ns = 0;
    // Taken first, or a slow reading would make every topic look silent.
    let began = Timestamp::now();
    let coverage = recent::read(data_dir, query.read_limit, |captured| {
        newest_ns = captured.time_ns.max(newest_ns);
        if query.filter.is_none_or(|filter| filter.matches(captured.message.topic)) {
            table.add(captured);
        }
        ControlFlow::Continue(())
    })?;
    let now_ns = if query.is_running { began.as_nanosecond().max(0) as i64 } else { newest_ns };

    let mut topics = Vec::new();
    for (source, activities) in table.sources {
        for (topic, activity) in activities {
            let takers = datasets.iter().filter(|it| takes(it.origin(), &source, &topic));
            // Clients come and go at no pace, so a pause in their events means nothing.
            let silent = !topic.starts_with(OWN_TOPICS) && activity.is_silent(now_ns);
            topics.push(Topic {
                datasets: takers.map(|dataset| dataset.id().to_owned()).collect(),
                topic,
                source: source.clone(),
                count: activity.count,
                rate: if silent { 0.0 } else { activity.rate(now_ns) },
                qos: activity.qos,
                first_seen: of_capture(activity.first_ns),
                last_seen: of_capture(activity.last_ns),
                silent,
            });
        }
    }
    topics.sort_by(|a, b| b.silent.cmp(&a.silent).then_with(|| a.topic.cmp(&b.topic)));
    Ok(Topics { topics, coverage, on_other_topics: table.left_out })
}

/// Whether a dataset's `match` has this source and topic.
pub fn takes(dataset: &Dataset, source: &str, topic: &str) -> bool {
    dataset.source() == source
        && dataset.topic().map_or(!is_set_apart(topic), |filter| filter.matches(topic))
}

#[derive(Default)]
struct Table {
    sources: BTreeMap<String, HashMap<String, Activity>>,
    free_places: usize,
    left_out: u64,
}

impl Table {
    fn add(&mut self, captured: &Captured<'_>) {
        let (source, topic) = (captured.source, captured.message.topic);
        if let Some(activity) = self.sources.get_mut(source).and_then(|it| it.get_mut(topic)) {
            return activity.add(captured);
        }
        match self.free_places.checked_sub(1 + topic.len() / BYTES_FOR_A_PLACE) {
            Some(free) => {
                self.free_places = free;
                let activities = self.sources.entry(source.to_owned()).or_default();
                activities.entry(topic.to_owned()).or_default().add(captured);
            }
            None => self.left_out += 1,
        }
    }
}
