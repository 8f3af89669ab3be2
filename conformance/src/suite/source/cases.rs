//! The cases for a source, and what each does.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::driver::Driver;
use super::log::{Disk, MemoryLog};
use super::target::Target;
use crate::suite::runner::Cases;
use crate::wait_within;

/// How long a source is watched while its commit is held.
const WATCH: Duration = Duration::from_secs(1);

/// A backlog of 3 MB, of which a source that heeds `is_full` commits far less at a time.
const BACKLOG_MESSAGES: usize = 3000;
const BACKLOG_PADDING: usize = 1000;
const LARGEST_COMMIT_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Case {
    /// Messages are captured unchanged, in order and once, and then acknowledged. One that comes
    /// alone does not wait for another.
    Fidelity,
    /// Nothing is acknowledged while its sync hangs, and a crash at that moment loses nothing.
    AcknowledgeAfterSync,
    /// On a full WAL the source waits, neither failing nor going beyond the budget. Afterwards it
    /// takes the backlog a frame at a time.
    FullWal,
    /// A stop on a full WAL loses nothing.
    StopOnFullWal,
    /// `close` is prompt, and the same source can be opened again.
    Close,
    /// After a stop it captures what came meanwhile, and repeats nothing.
    Resume,
    /// After a crash it captures what came meanwhile. It may repeat messages.
    Crash,
}

impl<T: Target> Cases<T> for Case {
    const PLUGIN: &'static str = "source";

    fn all() -> Vec<Self> {
        use Case::*;
        vec![Fidelity, AcknowledgeAfterSync, FullWal, StopOnFullWal, Close, Resume, Crash]
    }

    fn check(self, target: &mut T, patience: Duration) -> Result<()> {
        let log = MemoryLog::default();
        let mut test = Test { target, log, patience, sent: Vec::new(), may_repeat: 0 };
        let driver = test.start()?;
        test.send_and_verify(&driver, 5).context("before the case")?;
        let driver = match self {
            Self::Fidelity => test.fidelity(driver),
            Self::AcknowledgeAfterSync => test.acknowledge_after_sync(driver),
            Self::FullWal => test.full_wal(driver),
            Self::StopOnFullWal => test.stop_on_full_wal(driver),
            Self::Close => test.close(driver),
            Self::Resume => test.resume(driver),
            Self::Crash => test.crash(driver),
        }?;
        test.verify(&driver)?;
        // A few more show that the source still works, and bring out what it repeats.
        test.send_and_verify(&driver, 3).context("after the case")
    }
}

struct Test<'a, T> {
    target: &'a mut T,
    log: MemoryLog,
    patience: Duration,
    sent: Vec<String>,
    /// How many of the first messages may be captured twice.
    may_repeat: usize,
}

impl<T: Target> Test<'_, T> {
    fn fidelity(&mut self, driver: Driver) -> Result<Driver> {
        self.send_and_verify(&driver, 1)?;
        self.send(1, 200_000)?;
        self.send(3000, 0)?;
        Ok(driver)
    }

    fn acknowledge_after_sync(&mut self, driver: Driver) -> Result<Driver> {
        // A source that stores its position only now and then is due to by the end of this.
        self.watch(&driver, |_| Ok(()))?;
        self.hold_commit(&driver, Disk::Stalled, 20, 0)?;
        self.watch(&driver, Self::check_acknowledged_are_synced)?;
        self.may_repeat = self.sent.len();
        drop(driver);
        self.check_acknowledged_are_synced()?;
        self.log.set(Disk::Working);
        self.start()
    }

    fn full_wal(&mut self, driver: Driver) -> Result<Driver> {
        let synced = self.synced();
        self.hold_commit(&driver, Disk::Full, BACKLOG_MESSAGES, BACKLOG_PADDING)?;
        self.watch(&driver, |test| {
            ensure!(test.synced() == synced, "`run` committed beyond the budget");
            test.check_acknowledged_are_synced()
        })?;
        self.log.set(Disk::Working);
        self.verify(&driver)?;
        let largest = self.log.read(|log| log.largest_commit_bytes);
        ensure!(
            largest <= LARGEST_COMMIT_BYTES,
            "{largest} bytes were gathered for one commit; commit when `is_full` says so"
        );
        Ok(driver)
    }

    fn stop_on_full_wal(&mut self, driver: Driver) -> Result<Driver> {
        self.hold_commit(&driver, Disk::Full, 200, 100)?;
        driver.cut_off()?;
        self.check_acknowledged_are_synced()?;
        self.may_repeat = self.sent.len();
        self.log.set(Disk::Working);
        self.start()
    }

    fn close(&mut self, driver: Driver) -> Result<Driver> {
        driver.reopen()?;
        self.send_and_verify(&driver, 5)?;
        driver.stop()?;
        self.start()
    }

    fn resume(&mut self, driver: Driver) -> Result<Driver> {
        self.send_and_verify(&driver, 50)?;
        driver.stop()?;
        self.send(50, 0)?;
        self.start()
    }

    fn crash(&mut self, driver: Driver) -> Result<Driver> {
        self.may_repeat = self.sent.len();
        drop(driver);
        self.send(50, 0)?;
        self.start()
    }

    fn start(&self) -> Result<Driver> {
        Driver::start(self.target, &self.log, self.patience)
    }

    fn send(&mut self, count: usize, padding: usize) -> Result<()> {
        let (first, padding) = (self.sent.len(), "x".repeat(padding));
        let payload = |n| format!(r#"{{"n":{n}, "text":"தடம் \"é\" \\n","padding":"{padding}"}}"#);
        let payloads: Vec<_> = (first..first + count).map(payload).collect();
        self.sent.extend(payloads.iter().map(|payload| self.target.captured_as(payload)));
        self.target.send(&payloads)
    }

    fn send_and_verify(&mut self, driver: &Driver, count: usize) -> Result<()> {
        self.send(count, 0)?;
        self.verify(driver)
    }

    /// Sends messages that the `disk` will not take, and waits until the source has tried.
    fn hold_commit(
        &mut self,
        driver: &Driver,
        disk: Disk,
        count: usize,
        padding: usize,
    ) -> Result<()> {
        let synced = self.synced();
        self.log.set(disk);
        self.send(count, padding)?;
        self.wait_until(driver, |test| {
            let has_tried = test.log.read(|log| log.held_commits > 0) || test.synced() > synced;
            Ok((!has_tried).then(|| "the source never tried to commit".to_owned()))
        })
    }

    /// Waits until all that was sent is captured and acknowledged.
    fn verify(&mut self, driver: &Driver) -> Result<()> {
        self.wait_until(driver, |test| {
            let (sent, captured) = (test.sent.len(), test.count_captured()?);
            let acknowledged = test.target.acknowledged().unwrap_or(sent);
            Ok(if captured < sent {
                Some(format!("{} messages were never captured", sent - captured))
            } else if acknowledged < sent {
                Some(format!("{} messages were never acknowledged", sent - acknowledged))
            } else {
                None
            })
        })
    }

    /// How many of the sent messages are synced. An error is a fault that waiting cannot mend.
    fn count_captured(&self) -> Result<usize> {
        let numbers: HashMap<&[u8], usize> =
            self.sent.iter().map(String::as_bytes).zip(0..).collect();
        self.log.read(|log| {
            if let Some(fault) = &log.first_fault {
                bail!("a sound message was captured with a fault: {fault}");
            }
            let mut next = 0;
            for payload in &log.payloads {
                let Some(&number) = numbers.get(payload.as_slice()) else {
                    let shown = String::from_utf8_lossy(&payload[..payload.len().min(300)]);
                    bail!("a message was captured that was not sent like this: {shown}");
                };
                ensure!(number <= next, "message {next} is lost or late: {number} came first");
                ensure!(
                    number == next || number < self.may_repeat,
                    "message {number} was captured twice"
                );
                next = next.max(number + 1);
            }
            Ok(next)
        })
    }

    fn synced(&self) -> usize {
        self.log.read(|log| log.payloads.len())
    }

    fn check_acknowledged_are_synced(&mut self) -> Result<()> {
        let acknowledged = self.target.acknowledged().unwrap_or(0);
        let synced = self.synced();
        ensure!(
            acknowledged <= synced,
            "{acknowledged} messages were acknowledged, and only {synced} synced"
        );
        Ok(())
    }

    /// Waits until `lacking` no longer has anything to name, and fails with that if it stays.
    fn wait_until(
        &mut self,
        driver: &Driver,
        mut lacking: impl FnMut(&mut Self) -> Result<Option<String>>,
    ) -> Result<()> {
        let mut last = Ok(None);
        wait_within(self.patience, || {
            last = driver.check_running().and_then(|()| lacking(self));
            (!matches!(last, Ok(Some(_)))).then_some(())
        });
        last?.map_or(Ok(()), |lack| bail!(lack))
    }

    /// Checks for a while that the source keeps running, and that `rule` holds.
    fn watch(&mut self, driver: &Driver, rule: impl Fn(&mut Self) -> Result<()>) -> Result<()> {
        let broken = wait_within(WATCH, || driver.check_running().and_then(|()| rule(self)).err());
        broken.map_or(Ok(()), Err)
    }
}
