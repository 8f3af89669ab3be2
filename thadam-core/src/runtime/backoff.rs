//! The retry rule: how long a failed source or sink waits before it is opened again.

use std::time::Duration;

use thadam_plugin::Severity;

const FIRST: Duration = Duration::from_millis(100);
const AFTER_FATAL: Duration = Duration::from_secs(60);

pub struct Backoff {
    longest: Duration,
    failures: u32,
}

impl Backoff {
    /// A broker queues only so much for a source that is away, so it is back within a second.
    pub fn for_source() -> Self {
        Self { longest: Duration::from_millis(500), failures: 0 }
    }

    pub fn for_sink() -> Self {
        Self { longest: Duration::from_secs(10), failures: 0 }
    }

    /// Each read of a bad block may stall the disk.
    pub fn for_disk() -> Self {
        Self { longest: Duration::from_secs(60), failures: 0 }
    }

    /// The pause after an attempt that stayed open for `lasted`, and perhaps moved some data.
    pub fn pause(&mut self, severity: Severity, progressed: bool, lasted: Duration) -> Duration {
        // A quiet link moves nothing, but one that has stayed up is as good as progress.
        if progressed || severity == Severity::Interrupted || lasted > AFTER_FATAL {
            self.failures = 0;
        }
        if matches!(severity, Severity::Fatal | Severity::Final) {
            return AFTER_FATAL;
        }
        let ceiling = FIRST.saturating_mul(2u32.saturating_pow(self.failures)).min(self.longest);
        self.failures = self.failures.saturating_add(1);
        // Jitter keeps a fleet that lost one uplink from returning in step.
        ceiling.mul_f64(0.75 + fastrand::f64() / 4.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grows_to_its_cap_and_starts_over_on_progress() {
        let mut backoff = Backoff::for_sink();
        let longest = backoff.longest;
        let mut fail = |severity, progressed| backoff.pause(severity, progressed, Duration::ZERO);
        let pauses: Vec<_> = (0..100).map(|_| fail(Severity::Transient, false)).collect();
        assert!(pauses[0] <= FIRST && pauses[..7].is_sorted());
        assert!(pauses[7..].iter().all(|pause| (longest / 2..=longest).contains(pause)));
        assert_ne!(pauses[98], pauses[99]);
        assert!(fail(Severity::Transient, true) <= FIRST);
        assert!(fail(Severity::Interrupted, false) <= FIRST);
        assert_eq!(fail(Severity::Fatal, false), AFTER_FATAL);
    }
}
