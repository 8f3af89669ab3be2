//! The stand-in for a plugin that cannot be built until a `${...}` in its config is resolved.

use crate::batch::Batch;
use crate::capture::Capture;
use crate::event::Event;
use crate::plugin::{Class, Failure, Preview, Rejection, Sink, Source, async_trait};

const REASON: &str = "its config needs a `${...}` that could not be resolved";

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
