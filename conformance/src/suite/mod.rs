//! The conformance suite for sinks.
//!
//! Describe a sink and its destination as a [`Target`], and run it:
//!
//! ```no_run
//! # use conformance::suite::{Case, Suite, Target};
//! # fn run<T: Target>(new_target: fn() -> T) {
//! Suite::new(new_target)
//!     .skip(Case::WithheldAcknowledgement, "a file sends no acknowledgements")
//!     .run();
//! # }
//! ```
//!
//! Each case gets a new target. A case that needs an outage that the target cannot cause fails,
//! unless it is skipped by name.

mod cases;
mod driver;
mod evidence;

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

pub use anyhow::Result;
use anyhow::anyhow;
pub use driver::{Driver, Reading};
use thadam_core::plugin::{Class, Registry};

use crate::PATIENCE;

/// A sink, and a destination that is empty at first.
pub trait Target {
    /// Knows the sink's kind.
    fn registry(&self) -> Registry;

    /// The sink's `kind` and `config` on one line: `kind: file, config: { path: /tmp/out }`.
    /// Its events are of the dataset `imu`, which has the level `robot`.
    fn sink(&self) -> String;

    /// The class that the sink's documentation promises for that config.
    fn class(&self) -> Class {
        Class::AtLeastOnce
    }

    /// Every envelope that the destination has taken so far, in order, read without the sink's
    /// code. It may lag: the suite asks again until it has what it expects.
    fn read_back(&mut self) -> Vec<Vec<u8>>;

    /// What makes an event one that the sink must reject.
    fn flaw(&self) -> Flaw;

    /// Begins an outage, or returns [`Outage::unsupported`].
    fn cause(&mut self, outage: Outage) -> Result<()>;

    /// Ends the outage. What the destination had taken can still be read back.
    fn restore(&mut self) -> Result<()>;

    /// `false` if order holds only among the events of one robot, as in a partitioned log.
    fn has_one_order(&self) -> bool {
        true
    }

    /// How many small events make the large batch. Lower it if the destination holds fewer.
    fn large_batch(&self) -> usize {
        10_000
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// The destination takes nothing, and connections to it are lost.
    Down,
    /// The destination may take events, but no acknowledgement comes back.
    Silent,
    /// A write breaks off after about this many bytes have reached the destination.
    CutAfter(usize),
    /// Something that only a person can mend, such as a wrong password. It is caused before the
    /// sink is built. If mending it changes [`Target::sink`], the sink is built anew; so mend a
    /// file instead where you can, since a running pipeline reopens the same sink.
    Fatal,
}

impl Outage {
    pub fn unsupported(self) -> Result<()> {
        Err(anyhow!("the target cannot cause the outage {self:?}; skip this case by name"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// This value for the level `robot`.
    Robot(&'static str),
    /// An envelope of more than this many bytes.
    LargerThan(usize),
    /// No envelope. The pipeline then has a second dataset, `blobs`, with `decode: raw`.
    Raw,
}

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

pub struct Suite<F> {
    new_target: F,
    skipped: Vec<(Case, &'static str)>,
    patience: Duration,
}

impl<T: Target, F: Fn() -> T> Suite<F> {
    pub fn new(new_target: F) -> Self {
        Self { new_target, skipped: Vec::new(), patience: PATIENCE }
    }

    /// Leaves out a case that makes no sense for this target. `run` prints it with the reason.
    pub fn skip(mut self, case: Case, reason: &'static str) -> Self {
        self.skipped.push((case, reason));
        self
    }

    /// How long a write or an arrival is waited for.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Runs one case, and says why it failed.
    pub fn check(&self, case: Case) -> Result<()> {
        cases::check(case, &mut (self.new_target)(), self.patience)
    }

    /// Runs every case that is not skipped, and panics with those that failed.
    #[track_caller]
    pub fn run(&self) {
        let mut failures = String::new();
        for case in Case::ALL {
            if let Some((_, reason)) = self.skipped.iter().find(|(skipped, _)| *skipped == case) {
                // Unlike `eprintln!`, this is not hidden by `cargo test` when the test passes.
                let target = std::any::type_name::<T>();
                writeln!(std::io::stderr(), "skipped {case:?} for {target}: {reason}").ok();
                continue;
            }
            let verdict = catch_unwind(AssertUnwindSafe(|| self.check(case)));
            if let Err(error) = verdict.unwrap_or_else(|_| Err(anyhow!("it panicked, as above"))) {
                failures += &format!("\n{case:?}: {error:#}");
            }
        }
        assert!(failures.is_empty(), "the sink does not conform:{failures}");
    }
}
