//! Runs a pipeline.
#![allow(unused_variables)]

pub mod status;

use std::time::SystemTime;

use crate::config::{Outline, Pipeline};
use status::Status;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request names something that does not exist, and nothing was changed.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failed(String),
}

pub struct Running;

/// Reads the status of a running pipeline from any thread.
#[derive(Clone)]
pub struct Observer;

impl Observer {
    pub fn status(&self) -> Status {
        todo!()
    }
}

impl Running {
    /// Locks and recovers the data directory, and starts every plugin.
    pub fn start(pipeline: Pipeline) -> Result<Self, Error> {
        todo!()
    }

    pub fn observer(&self) -> Observer {
        todo!()
    }

    /// Runs until `stop` resolves, or until every source has ended and all is delivered, and then
    /// stops within four seconds. Fails if every source has ended and a sink has failed.
    pub async fn until(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        todo!()
    }
}

/// Looks at and acts on a pipeline's data, whether or not it is running.
pub struct Operator;

/// Which entries of quarantine are meant. The default is all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub sink: Option<String>,
    pub id: Option<String>,
}

/// One event that one sink could not deliver.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub id: crate::event::EventId,
    pub sink: &'a str,
    pub dataset: Option<&'a str>,
    pub topic: &'a str,
    /// When it was captured.
    pub time: jiff::Timestamp,
    pub reason: &'a str,
    pub payload: &'a [u8],
    pub retrying: bool,
}

impl Operator {
    pub fn new(outline: Outline) -> Self {
        todo!()
    }

    pub fn status(&self) -> Result<Status, Error> {
        todo!()
    }

    /// Shows `visit` each selected entry, oldest first within a sink, until it breaks.
    pub fn quarantined(
        &self,
        selection: &Selection,
        visit: impl FnMut(Entry<'_>) -> std::ops::ControlFlow<()>,
    ) -> Result<(), Error> {
        todo!()
    }

    /// Durably marks entries to be sent again, and returns how many.
    pub fn retry(&self, selection: &Selection) -> Result<u64, Error> {
        todo!()
    }

    /// Deletes entries, and returns how many.
    pub fn purge(&self, selection: &Selection) -> Result<u64, Error> {
        todo!()
    }

    /// Durably makes a sink send again what was captured since then. Returns how many messages.
    pub fn replay(&self, sink: &str, since: SystemTime) -> Result<u64, Error> {
        todo!()
    }
}
