//! The stand-in for a plugin that cannot be built until a `${...}` in its config is resolved.

use thadam_data::event::Event;
use thadam_plugin::{
    Batch, Capture, Class, Failure, Preview, Rejection, Sink, Source, async_trait,
};

use super::node::Node;
use super::report::Report;

const REASON: &str = "its config needs a `${...}` that could not be resolved";

/// Tells of a plugin or a dataset that was not made, if a reference in it was not resolved.
pub(super) fn warn_if_cause(entry: &Node, block: &Node, report: &mut Report) {
    if entry.descendants().chain(block.descendants()).any(|node| node.is_unresolved) {
        report.warn(entry, format!("not fully checked, and left out: {REASON}"));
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
