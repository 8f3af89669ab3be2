//! The stand-in for a plugin that cannot be built until a `${...}` in its config is resolved.

use super::document::{Document, NodeId, Origin};
use thadam_data::event::Event;
use thadam_plugin::Batch;
use thadam_plugin::Capture;
use thadam_plugin::{Class, Failure, Preview, Rejection, Sink, Source, async_trait};

const REASON: &str = "its config needs a `${...}` that could not be resolved";

/// Tells of a plugin or a dataset that was not made, if a reference in it was not resolved.
pub(super) fn warn_if_cause(document: &Document, entry: NodeId) {
    if document.origins(entry).any(|origin| *origin == Origin::Unresolved) {
        document.warn(entry, format!("not fully checked, and left out: {REASON}"));
    }
}

pub(super) struct Unresolved;

#[async_trait]
impl Source for Unresolved {
    async fn open(&mut self, _: &mut Capture) -> Result<(), Failure> {
        Err(Failure::fatal(REASON))
    }

    async fn run(&mut self, _: &mut Capture) -> Result<(), Failure> {
        Err(Failure::fatal(REASON))
    }
}

#[async_trait]
impl Sink for Unresolved {
    fn class(&self) -> Class {
        Class::AtLeastOnce
    }

    async fn open(&mut self) -> Result<(), Failure> {
        Err(Failure::fatal(REASON))
    }

    async fn write(&mut self, _: &mut Batch) -> Result<Vec<Rejection>, Failure> {
        Err(Failure::fatal(REASON))
    }

    fn preview(&mut self, _: &Event<'_>) -> Result<Preview, String> {
        Err(REASON.to_owned())
    }
}
