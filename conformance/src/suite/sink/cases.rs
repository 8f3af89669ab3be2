//! The cases for a sink, and what each does.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use thadam_core::batch::Batch;
use thadam_core::plugin::Class;

use super::driver::{Driver, Reading};
use super::expected::{Arrivals, Expected};
use super::target::{Flaw, Outage, Target};
use crate::suite::runner::Cases;
use crate::wait_within;

/// How long a write that must not succeed is watched.
const WATCH: Duration = Duration::from_secs(1);

/// How long a write is given to run into a cut.
const UNTIL_CUT: Duration = Duration::from_secs(5);

const IDLE: Duration = Duration::from_millis(200);

const AWKWARD_PAYLOADS: [&str; 8] = [
    r#"{"text":"\"quoted\" \\ \n\r\t \u0000 \u001b[0m \u2028"}"#,
    r#"{"text":"தடம் 🤖 é","ключ":""}"#,
    r#"{"largest":18446744073709551615,"smallest":-9223372036854775808,"odd":9007199254740993}"#,
    r#"{"tenth":0.1,"tiny":5e-324,"huge":1.7976931348623157e308}"#,
    r#"{"nested":{"list":[1,[2,[]],{"deep":null}],"yes":true}}"#,
    r#"{"_event_id":"forged","robot":"another"}"#,
    "{}",
    "41.5",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Case {
    /// Awkward text, extreme numbers and nesting arrive unchanged, once.
    Fidelity,
    /// Events arrive in order, within a batch and across batches.
    Order,
    /// A batch with no events succeeds, and sends nothing.
    EmptyBatch,
    LargeBatch,
    /// One flawed event is rejected with a reason, and its neighbours arrive.
    Rejection,
    /// A write does not succeed during a second of [`Outage::Silent`]. Give the sink a shorter
    /// timeout than that, to check what it does when that runs out. At-least-once sinks only.
    WithheldAcknowledgement,
    /// [`Outage::CutAfter`] loses nothing or, at most once, repeats nothing.
    CutMidBatch,
    /// A write does not succeed during [`Outage::Down`], and the same batch arrives whole
    /// afterwards. At-least-once sinks only.
    Retry,
    /// The sink goes on after the destination's [`Outage::Down`], and after its own crash.
    Restart,
    /// [`Outage::Fatal`] is reported as fatal, and the sink works once it is mended.
    FatalError,
    ReportedClass,
    /// `close` is prompt in any state, loses nothing, and can be followed by `open`.
    Close,
}

impl Case {
    pub const ALL: [Self; 12] = [
        Self::Fidelity,
        Self::Order,
        Self::EmptyBatch,
        Self::LargeBatch,
        Self::Rejection,
        Self::WithheldAcknowledgement,
        Self::CutMidBatch,
        Self::Retry,
        Self::Restart,
        Self::FatalError,
        Self::ReportedClass,
        Self::Close,
    ];
}

impl<T: Target> Cases<T> for Case {
    const PLUGIN: &'static str = "sink";

    fn all() -> Vec<Self> {
        Self::ALL.to_vec()
    }

    fn check(self, target: &mut T, patience: Duration) -> Result<()> {
        check(self, target, patience)
    }
}

fn check(case: Case, target: &mut impl Target, patience: Duration) -> Result<()> {
    if case == Case::FatalError {
        target.cause(Outage::Fatal)?;
    }
    let driver = Driver::new(target, patience);
    let expected = Expected::new(target.sends_raw(), target.keeps_nanoseconds());
    let mut test = Test { target, driver, expected, patience };
    match case {
        Case::Fidelity => test.fidelity(),
        Case::Order => (0..8).try_for_each(|round| test.send_some(1 + round * 25)),
        Case::EmptyBatch => test.empty_batch(),
        Case::LargeBatch => test.send_some(test.target.large_batch()),
        Case::Rejection => test.rejection(),
        Case::WithheldAcknowledgement => test.fails_during(Outage::Silent),
        Case::CutMidBatch => test.cut_mid_batch(),
        Case::Retry => test.fails_during(Outage::Down),
        Case::Restart => test.restart(),
        Case::FatalError => test.fatal_error(),
        Case::ReportedClass => test.reported_class(),
        Case::Close => test.close(),
    }?;
    test.verify()?;
    // One more batch shows that the sink still works, and brings out what it sent too many of.
    test.send_some(3).and_then(|()| test.verify()).context("in the batch after the case")
}

struct Test<'a, T> {
    target: &'a mut T,
    driver: Driver,
    expected: Expected,
    patience: Duration,
}

impl<T: Target> Test<'_, T> {
    fn fidelity(&mut self) -> Result<()> {
        let mut readings = AWKWARD_PAYLOADS.map(|payload| Reading::new("r7", payload)).to_vec();
        readings.extend(Reading::numbered(0..1, 20_000));
        self.send(&readings)
    }

    fn empty_batch(&mut self) -> Result<()> {
        self.send(&[])?;
        self.send(&[Reading::new("r7", "not JSON, so the sink is given no event")])
    }

    fn rejection(&mut self) -> Result<()> {
        let mut readings = Reading::numbered(0..10, 0);
        readings[4] = match self.target.flaw() {
            Flaw::Robot(robot) => Reading::new(robot, "{}"),
            Flaw::LargerThan(bytes) => Reading::numbered(4..5, bytes).remove(0),
            Flaw::Raw => Reading { topic: "blobs".to_owned(), payload: "bytes".to_owned() },
        };
        let mut batch = self.driver.batch(&readings);
        let mut events = batch.events();
        let flawed = std::iter::from_fn(|| events.read().map(|event| event.key)).nth(4);
        self.expected.add(&mut batch, Arrivals::Once, flawed);

        let rejections = self.driver.deliver(&mut batch)?;
        ensure!(
            rejections.iter().map(|rejection| rejection.event).eq(flawed),
            "only the flawed event, {flawed:?}, should be rejected, but these were: {rejections:?}"
        );
        ensure!(!rejections[0].reason.is_empty(), "the rejection gives no reason");
        Ok(())
    }

    fn fails_during(&mut self, outage: Outage) -> Result<()> {
        ensure!(
            self.target.class() == Class::AtLeastOnce,
            "this case is for at-least-once sinks; skip it by name"
        );
        self.send_some(5)?;
        self.verify()?;
        self.target.cause(outage)?;
        let mut batch = self.expect(&Reading::numbered(0..20, 0), Arrivals::AtLeastOnce);
        // The first attempt meets the outage on an open sink, and the second while opening.
        for _ in 0..2 {
            let succeeded = self.attempt(&mut batch, WATCH)?;
            ensure!(!succeeded, "a write succeeded that nothing had acknowledged");
        }
        self.target.restore()?;
        self.deliver(&mut batch)
    }

    fn cut_mid_batch(&mut self) -> Result<()> {
        self.send_some(5)?;
        self.verify()?;
        self.target.cause(Outage::CutAfter(50_000))?;
        let readings = Reading::numbered(0..300, 1000);
        if self.target.class() == Class::AtMostOnce {
            let mut batch = self.expect(&readings, Arrivals::AtMostOnce);
            if self.attempt(&mut batch, UNTIL_CUT)? {
                self.driver.idle(UNTIL_CUT)?;
            }
            return self.target.restore();
        }
        let mut batch = self.expect(&readings, Arrivals::AtLeastOnce);
        // A sink may resume where it was cut, or mend the cut itself. Either way all must arrive.
        for _ in 0..3 {
            if self.attempt(&mut batch, UNTIL_CUT)? {
                return self.target.restore();
            }
        }
        self.target.restore()?;
        self.deliver(&mut batch)
    }

    fn restart(&mut self) -> Result<()> {
        self.send_some(10)?;
        self.verify()?;
        self.target.cause(Outage::Down)?;
        if let Some(failure) = self.driver.idle(IDLE)? {
            ensure!(!failure.is_fatal(), "an outage that passes was called fatal: {failure}");
        }
        self.target.restore()?;

        let may_repeat = self.target.class() == Class::AtLeastOnce;
        let arrivals = if may_repeat { Arrivals::AtLeastOnce } else { Arrivals::AtMostOnce };
        let mut batch = self.expect(&Reading::numbered(0..10, 0), arrivals);
        self.deliver(&mut batch)?;
        // At most once, that batch may be lost with the old connection. The next may not.
        self.send_some(3)?;
        self.verify()?;

        self.driver.crash();
        self.send_some(10)
    }

    fn fatal_error(&mut self) -> Result<()> {
        let config = self.target.sink();
        let mut batch = self.expect(&Reading::numbered(0..5, 0), Arrivals::AtMostOnce);
        match self.driver.attempt(&mut batch, self.patience)? {
            Some(Err(failure)) if failure.is_fatal() && !failure.message.is_empty() => {}
            other => bail!("expected a fatal failure with a message, but got {other:?}"),
        }
        self.target.restore()?;
        if self.target.sink() != config {
            self.driver = Driver::new(self.target, self.patience);
        }
        Ok(())
    }

    fn reported_class(&mut self) -> Result<()> {
        let before = self.driver.class();
        self.send_some(1)?;
        let (promised, reported) = (self.target.class(), [before, self.driver.class()]);
        ensure!(
            reported == [promised; 2],
            "the class should be {promised:?}, but before and after a write it is {reported:?}"
        );
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.driver.close().context("before the first `open`")?;
        self.send_some(50)?;
        self.driver.close()?;
        self.driver.close().context("the second time")
    }

    fn expect(&mut self, readings: &[Reading], arrivals: Arrivals) -> Batch {
        let mut batch = self.driver.batch(readings);
        self.expected.add(&mut batch, arrivals, None);
        batch
    }

    /// Delivers readings with no fault about, so each must arrive exactly once.
    fn send(&mut self, readings: &[Reading]) -> Result<()> {
        let mut batch = self.expect(readings, Arrivals::Once);
        self.deliver(&mut batch)
    }

    fn send_some(&mut self, count: usize) -> Result<()> {
        self.send(&Reading::numbered(0..count, 0))
    }

    fn deliver(&mut self, batch: &mut Batch) -> Result<()> {
        let rejections = self.driver.deliver(batch)?;
        ensure!(rejections.is_empty(), "good events were rejected: {:?}", rejections[0]);
        Ok(())
    }

    /// One attempt during an outage that will pass. Says whether it succeeded.
    fn attempt(&mut self, batch: &mut Batch, limit: Duration) -> Result<bool> {
        match self.driver.attempt(batch, limit)? {
            Some(Ok(rejections)) if rejections.is_empty() => Ok(true),
            Some(Ok(rejections)) => bail!("an outage was blamed on events: {:?}", rejections[0]),
            Some(Err(failure)) if failure.is_fatal() => {
                bail!("an outage that passes was called fatal: {failure}")
            }
            Some(Err(_)) | None => Ok(false),
        }
    }

    fn verify(&mut self) -> Result<()> {
        let mut missing = Ok(0);
        wait_within(self.patience, || {
            let arrived = self.target.read_back();
            missing = match self.target.samples() {
                Some(samples) => self.expected.missing_samples(&arrived, samples),
                None => self.expected.missing(&arrived, self.target.has_one_order()),
            };
            (!matches!(missing, Ok(1..))).then_some(())
        });
        match missing? {
            0 => Ok(()),
            count => bail!("{count} events that were reported delivered never arrived"),
        }
    }
}
