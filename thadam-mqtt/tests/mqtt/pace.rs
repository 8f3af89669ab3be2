//! The pace, against brokers with quotas, on a virtual clock.

use std::time::Duration;

use proptest::prelude::*;
use thadam_mqtt::pace::Pace;
use tokio::time::Instant;

use crate::support::seeded;

const ROUND_TRIP: Duration = Duration::from_millis(10);
const WINDOW: usize = 100;

/// `rate` tokens a second, added every `step`, of which it holds `burst`.
struct Quota {
    rate: f64,
    burst: f64,
    step: Duration,
    tokens: f64,
    filled: Instant,
}

impl Quota {
    fn take(&mut self, wanted: usize, now: Instant) -> usize {
        while self.filled + self.step <= now {
            self.filled += self.step;
            self.tokens = self.burst.min(self.tokens + self.rate * self.step.as_secs_f64());
        }
        let taken = wanted.min(self.tokens as usize);
        self.tokens -= taken as f64;
        taken
    }
}

/// Sends an endless backlog as the sink does. Returns the messages sent and those accepted.
fn play(pace: &mut Pace, quota: &mut Quota, now: &mut Instant, seconds: u64) -> (f64, f64) {
    let (end, mut sent, mut accepted) = (*now + Duration::from_secs(seconds), 0, 0);
    while *now < end {
        let wanted = pace.allowance(*now).min(WINDOW);
        let taken = quota.take(wanted, *now);
        pace.sent(wanted, *now);
        pace.accepted(taken, *now);
        (sent, accepted) = (sent + wanted, accepted + taken);
        *now += ROUND_TRIP;
        if taken < wanted {
            pace.slow_down();
            while quota.take(1, *now) == 0 {
                sent += 1;
                *now += Duration::from_millis(100);
            }
            pace.accepted(1, *now);
            (sent, accepted) = (sent + 1, accepted + 1);
        }
    }
    (sent as f64, accepted as f64)
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn it_settles_near_any_quota_and_leaves_one_that_is_lifted(
        rate in 20.0..3000.0,
        (step_ms, burst_seconds) in prop_oneof![(Just(1), 0.2..3.0), (Just(1000), Just(1.0))],
    ) {
        let (mut pace, mut now) = (Pace::default(), Instant::now());
        let (burst, step) = (rate * burst_seconds, Duration::from_millis(step_ms));
        let mut quota = Quota { rate, burst, step, tokens: burst, filled: now };
        play(&mut pace, &mut quota, &mut now, 10);
        let (sent, accepted) = play(&mut pace, &mut quota, &mut now, 60);
        prop_assert!(accepted > 0.85 * 60.0 * rate, "{accepted} accepted");
        prop_assert!(sent < 1.1 * accepted, "{sent} sent for {accepted}");

        (quota.rate, quota.burst, quota.tokens) = (1e9, 1e9, 1e9);
        play(&mut pace, &mut quota, &mut now, 25);
        prop_assert!(pace.allowance(now) >= WINDOW);
    }
}

#[test]
fn a_slow_down_that_is_undone_leaves_no_limit() {
    let (mut pace, now) = (Pace::default(), Instant::now());
    pace.slow_down();
    pace.sent(1, now);
    assert_eq!(pace.allowance(now), 0);
    assert_eq!(pace.allowance(pace.due().unwrap()), 1);
    pace.undo_slow_down();
    assert_eq!((pace.allowance(now), pace.due()), (usize::MAX, None));
}
