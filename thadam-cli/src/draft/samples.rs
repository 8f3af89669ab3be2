//! The messages that a draft is drawn from.

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use thadam_data::body::BodyWriter;
use thadam_data::filter::TopicFilter;
use thadam_data::message::{Captured, is_set_apart};

use crate::recent::{self, ReadLimit};

const READ_LIMIT: ReadLimit = ReadLimit { messages: 10_000_000, time: Duration::from_secs(3) };
const MOST_MESSAGES: usize = 50_000;
const MOST_BYTES: usize = 32 << 20;

/// So that one busy device leaves room for the quiet ones.
const MOST_OF_A_TOPIC: usize = 10_000;

/// The newest messages of one source.
#[derive(Default)]
pub struct Samples {
    source: String,
    body: BodyWriter,
    /// How many more came with a fault, which sends them to quarantine whatever the dataset.
    pub(super) faulty: u64,
    /// Whether the WAL may hold more than these.
    pub(super) has_older: bool,
}

impl Samples {
    /// Those that match `filter`, for each of the `sources` that has any.
    pub fn of_each(
        data_dir: &Path,
        sources: &[&str],
        filter: Option<&TopicFilter>,
    ) -> anyhow::Result<Vec<Self>> {
        let new = |source: &&str| Self { source: (*source).to_owned(), ..Self::default() };
        let mut all = Vec::from_iter(sources.iter().map(new));
        let (mut counts, mut taken, mut bytes) = (HashMap::<String, usize>::new(), 0, 0);
        let coverage = recent::read(data_dir, READ_LIMIT, |captured| {
            let message = captured.message;
            let matches =
                filter.map_or(!is_set_apart(message.topic), |it| it.matches(message.topic));
            let Some(own) = all.iter_mut().find(|it| matches && it.source == captured.source)
            else {
                return ControlFlow::Continue(());
            };
            if taken >= MOST_MESSAGES || bytes >= MOST_BYTES {
                own.has_older = true;
                return ControlFlow::Break(());
            }
            if message.fault.is_some() {
                own.faulty += 1;
            } else if counts.get(message.topic) == Some(&MOST_OF_A_TOPIC) {
                own.has_older = true;
            } else {
                *counts.entry(message.topic.to_owned()).or_default() += 1;
                let before = own.body.bytes().len();
                own.body.copy(captured);
                taken += 1;
                bytes += own.body.bytes().len() - before;
            }
            ControlFlow::Continue(())
        })?;
        all.retain(|samples| !samples.is_empty() || samples.faulty > 0);
        all.iter_mut().for_each(|samples| samples.has_older |= coverage.older > 0);
        Ok(all)
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub(super) fn len(&self) -> usize {
        self.body.count() as usize
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Captured<'_>> {
        self.body.messages()
    }

    pub(super) fn topics(&self) -> BTreeSet<&str> {
        self.iter().map(|captured| captured.message.topic).collect()
    }

    pub(super) fn retain(&mut self, is_kept: impl Fn(&Captured<'_>) -> bool) {
        let mut kept = BodyWriter::default();
        self.iter().filter(is_kept).for_each(|captured| kept.copy(&captured));
        self.body = kept;
    }
}
