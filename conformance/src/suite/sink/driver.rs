//! Drives one sink as the runtime does, one step at a time.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use thadam_core::batch::Batch;
use thadam_core::config::Pipeline;
use thadam_core::file::FileSourceConfig;
use thadam_core::message::Message;
use thadam_core::plugin::{Class, Failure, Registry, Rejection, Sink};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::target::{Flaw, Target};
use crate::Scratch;
use crate::in_process::{parse, runtime};
use crate::suite::runner::CLOSE_WITHIN;

const SOURCE: &str = "fleet";
const MESSAGES_IN_A_FRAME: usize = 64;
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(100);

/// A message for [`Driver::batch`].
#[derive(Clone, Debug)]
pub struct Reading {
    pub topic: String,
    pub payload: String,
}

impl Reading {
    pub fn new(robot: &str, payload: impl Into<String>) -> Self {
        Self { topic: format!("robots/{robot}/imu"), payload: payload.into() }
    }

    /// `{"n": N, "padding": "xx..."}`, from the robots `r0`, `r1` and `r2` in turn.
    pub fn numbered(numbers: Range<usize>, padding: usize) -> Vec<Self> {
        let padding = "x".repeat(padding);
        let reading =
            |n| Self::new(&format!("r{}", n % 3), format!(r#"{{"n":{n},"padding":"{padding}"}}"#));
        numbers.map(reading).collect()
    }
}

/// A target's sink, with no WAL and no runtime around it.
pub struct Driver {
    pipeline: Pipeline,
    is_open: bool,
    registry: Registry,
    config: String,
    patience: Duration,
    runtime: Runtime,
    folder: Scratch,
}

impl Driver {
    #[track_caller]
    pub fn new(target: &impl Target, patience: Duration) -> Self {
        let blobs = match target.flaw() {
            Flaw::Raw => format!(
                r#"- {{ id: blobs, match: {{ source: {SOURCE}, topic: blobs }}, decode: raw }}"#
            ),
            Flaw::Robot(_) | Flaw::LargerThan(_) => String::new(),
        };
        let sink = target.sink();
        let config = format!(
            r#"version: 1
pipeline: {{ name: conformance, data_dir: data }}
sources:
  - {{ id: {SOURCE}, kind: file, config: {{ path: never-read, topic: robots/r0/imu }} }}
datasets:
  - id: imu
    match: {{ source: {SOURCE}, topic: "robots/+/imu" }}
    identity: {{ robot: "{{topic.1}}" }}
  {blobs}
sinks:
  - {{ id: out, {sink} }}
"#
        );
        let (registry, folder) =
            (target.registry().source::<FileSourceConfig>(), Scratch::default());
        let pipeline = parse(&folder, &config, &registry);
        Self { pipeline, is_open: false, registry, config, patience, runtime: runtime(), folder }
    }

    pub fn class(&self) -> Class {
        self.pipeline.sinks[0].sink.class()
    }

    pub fn batch(&self, readings: &[Reading]) -> Batch {
        let mut batch = self.pipeline.batch_for(0);
        for frame in readings.chunks(MESSAGES_IN_A_FRAME) {
            let messages =
                frame.iter().map(|sent| Message::new(&sent.topic, sent.payload.as_bytes()));
            batch.add(SOURCE, messages);
        }
        batch
    }

    /// Makes one attempt: opens the sink if need be, writes, and closes it after a failure.
    /// `None` if that takes longer than `limit`; the sink is then stopped and built anew, as it is
    /// when a pipeline restarts.
    pub fn attempt(
        &mut self,
        batch: &mut Batch,
        limit: Duration,
    ) -> anyhow::Result<Option<Result<Vec<Rejection>, Failure>>> {
        let was_open = std::mem::replace(&mut self.is_open, true);
        let outcome = self.within(limit, async |sink| {
            if !was_open {
                sink.open().await?;
            }
            sink.write(batch).await
        });
        if !matches!(outcome, Some(Ok(_))) {
            self.close()?;
        }
        if outcome.is_none() {
            self.crash();
        }
        Ok(outcome)
    }

    /// Attempts the batch until it is delivered. At most once, only the opening is repeated.
    pub fn deliver(&mut self, batch: &mut Batch) -> anyhow::Result<Vec<Rejection>> {
        let began = Instant::now();
        loop {
            self.open()?;
            let failure = match self.attempt(batch, self.patience)? {
                Some(Ok(rejections)) => return Ok(rejections),
                Some(Err(failure)) => failure,
                None => bail!("a write did not end within {:?}", self.patience),
            };
            if self.class() == Class::AtMostOnce {
                bail!("a write failed: {failure}");
            }
            self.pause_after(&failure, began)?;
        }
    }

    /// Opens the sink unless it is open, trying again after a failure that may pass.
    pub fn open(&mut self) -> anyhow::Result<()> {
        let began = Instant::now();
        while !self.is_open {
            match self.within(self.patience, async |sink| sink.open().await) {
                Some(Ok(())) => self.is_open = true,
                Some(Err(failure)) => {
                    self.close()?;
                    self.pause_after(&failure, began)?;
                }
                None => bail!("`open` did not end within {:?}", self.patience),
            }
        }
        Ok(())
    }

    /// Lets an open sink idle, and closes it if it finds its connection lost.
    pub fn idle(&mut self, period: Duration) -> anyhow::Result<Option<Failure>> {
        let lost = self.within(period, async |sink| sink.idle().await);
        if lost.is_some() {
            self.close()?;
        }
        Ok(lost)
    }

    pub fn close(&mut self) -> anyhow::Result<()> {
        self.is_open = false;
        let began = Instant::now();
        let closed = self.within(CLOSE_WITHIN, async |sink| sink.close().await);
        // No timeout interrupts a call that blocks its thread.
        let closed = closed.filter(|()| began.elapsed() <= CLOSE_WITHIN);
        closed.ok_or_else(|| anyhow!("`close` did not end within {CLOSE_WITHIN:?}"))
    }

    /// Drops the sink without closing it, and builds a new one from the same config.
    pub fn crash(&mut self) {
        let _context = self.runtime.enter();
        self.pipeline = parse(&self.folder, &self.config, &self.registry);
        self.is_open = false;
    }

    fn pause_after(&self, failure: &Failure, began: Instant) -> anyhow::Result<()> {
        if failure.is_fatal() {
            bail!("the sink failed fatally: {failure}");
        }
        if began.elapsed() > self.patience {
            bail!("the sink still fails after {:?}: {failure}", self.patience);
        }
        std::thread::sleep(BETWEEN_ATTEMPTS);
        Ok(())
    }

    fn within<T>(
        &mut self,
        limit: Duration,
        step: impl AsyncFnOnce(&mut Box<dyn Sink>) -> T,
    ) -> Option<T> {
        let sink = &mut self.pipeline.sinks[0].sink;
        self.runtime.block_on(async { timeout(limit, step(sink)).await.ok() })
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if self.is_open && !std::thread::panicking() {
            self.close().ok();
        }
    }
}
