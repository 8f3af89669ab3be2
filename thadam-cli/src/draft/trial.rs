//! Runs a draft over its samples, through the config's loader and the decoder.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Context as _;
use serde::Deserialize;
use serde_json::Value;
use thadam_core::config::Problems;
use thadam_data::dataset::Dataset;
use thadam_data::filter::TopicFilter;
use thadam_data::message::Captured;

use super::item::{Field, Item, quoted};
use super::samples::Samples;
use crate::decoding::Decoding;
use crate::figures::messages;

const MOST_REASONS: usize = 1000;

type Datasets = Vec<Arc<Dataset>>;

/// The config that a draft is for.
pub struct Context<'a> {
    pub filter: Option<&'a TopicFilter>,
    pub taken_ids: Vec<&'a str>,
    /// Loads the config with this text for its `datasets`.
    pub load: &'a dyn Fn(&str) -> Result<Datasets, Problems>,
}

/// An envelope whose one field is the whole record.
#[derive(Deserialize)]
struct Whole {
    whole: Value,
}

/// The messages that a draft does not take, and some of the reasons.
#[derive(Default)]
pub struct Undecodable {
    pub sequences: BTreeSet<u64>,
    pub reasons: Vec<String>,
}

impl Undecodable {
    pub fn add(&mut self, captured: &Captured<'_>, reason: String) {
        self.reasons.extend((self.reasons.len() < MOST_REASONS).then_some(reason));
        self.sequences.insert(captured.sequence);
    }

    /// Takes them out of `samples`, and says so in the draft.
    pub fn leave_out(self, item: &mut Item, samples: &mut Samples) {
        let Some(reason) = self.reasons.first().map(|it| quoted(it)) else { return };
        let count = messages(self.sequences.len() as u64);
        item.notes.push(format!("Left out, and bound for quarantine: {count}, as in {reason}."));
        samples.retain(|captured| !self.sequences.contains(&captured.sequence));
    }
}

impl Context<'_> {
    pub(super) fn compile(&self, item: &Item) -> anyhow::Result<Arc<Dataset>> {
        let datasets = (self.load)(&item.to_string())?;
        let own = datasets.into_iter().find(|dataset| dataset.id() == item.id);
        own.context("the source's config has a `${...}` that cannot be resolved here")
    }

    /// The samples of which the draft would send something to quarantine.
    pub(super) fn undecodable(
        &self,
        item: &Item,
        samples: &Samples,
    ) -> anyhow::Result<Undecodable> {
        let (mut decoding, mut undecodable) =
            (Decoding::new(&self.compile(item)?), Undecodable::default());
        for captured in samples.iter() {
            let Ok(()) = decoding.each(&captured, |event| {
                event.err().into_iter().for_each(|reason| undecodable.add(&captured, reason));
                Ok::<_, Infallible>(())
            });
        }
        Ok(undecodable)
    }

    /// Shows `visit` each record that the item's format reads, with its capture in seconds since
    /// 1970. Gives up once the format has failed on more than `most_undecodable` messages.
    pub(super) fn read_records(
        &self,
        item: &Item,
        samples: &Samples,
        most_undecodable: usize,
        mut visit: impl FnMut(Value, f64),
    ) -> anyhow::Result<Undecodable> {
        let probe = Item { fields: vec![Field::new("whole", "")], ..item.clone() };
        let (mut decoding, mut undecodable) =
            (Decoding::new(&self.compile(&probe)?), Undecodable::default());
        for captured in samples.iter() {
            let mut records = Vec::new();
            let read = decoding.each(&captured, |event| {
                // A number too large for `Value` is left to the check of the finished draft.
                let envelope = serde_json::from_slice(event?.envelope.unwrap_or_default());
                records.extend(envelope.ok().map(|Whole { whole }| whole));
                Ok::<_, String>(())
            });
            match read {
                Ok(()) => {
                    records.into_iter().for_each(|it| visit(it, captured.time_ns as f64 / 1e9))
                }
                Err(reason) => {
                    undecodable.add(&captured, reason);
                    if undecodable.sequences.len() > most_undecodable {
                        break;
                    }
                }
            }
        }
        Ok(undecodable)
    }
}
