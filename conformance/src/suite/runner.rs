//! What the suites for sinks and for sources share.

use std::fmt::Debug;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::PATIENCE;

/// A plugin is promised one second. The rest allows for a loaded machine.
pub const CLOSE_WITHIN: Duration = Duration::from_secs(5);

/// The cases that a target `T` must pass.
pub trait Cases<T>: Copy + Debug + PartialEq {
    /// The kind of plugin that they are for.
    const PLUGIN: &'static str;

    fn all() -> Vec<Self>;

    fn check(self, target: &mut T, patience: Duration) -> Result<()>;
}

/// Runs the cases `C`, each on a new target that `F` makes.
pub struct Runner<C, F> {
    new_target: F,
    skipped: Vec<(C, &'static str)>,
    patience: Duration,
}

impl<T, C: Cases<T>, F: Fn() -> T> Runner<C, F> {
    pub fn new(new_target: F) -> Self {
        Self { new_target, skipped: Vec::new(), patience: PATIENCE }
    }

    /// Leaves out a case that makes no sense for this target. `run` prints it with the reason.
    pub fn skip(mut self, case: C, reason: &'static str) -> Self {
        self.skipped.push((case, reason));
        self
    }

    /// How long a write or an arrival is waited for.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Runs one case, and says why it failed.
    pub fn check(&self, case: C) -> Result<()> {
        case.check(&mut (self.new_target)(), self.patience)
    }

    /// Runs every case that is not skipped, and panics with those that failed.
    #[track_caller]
    pub fn run(&self) {
        let mut failures = String::new();
        for case in C::all() {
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
        assert!(failures.is_empty(), "the {} does not conform:{failures}", C::PLUGIN);
    }
}
