//! The rule for blaming an event, against models of brokers, on a virtual clock.

use std::time::Duration;

use proptest::prelude::*;
use thadam_mqtt::blame::{Blame, Denial, Handling, Profile, Turn};
use thadam_plugin::event::EventId;
use tokio::time::Instant;

use crate::support::seeded;

/// A reason to deny a message that has nothing to do with the message.
#[derive(Clone, Copy, Debug)]
enum Fault {
    None,
    Random { share: f64 },
    Rate { per_second: f64, burst: u8 },
    EachPeriod { messages: u32, milliseconds: u32 },
    EachConnection { messages: u32 },
    Outages { up_ms: u32, down_ms: u32 },
}

fn fault() -> impl Strategy<Value = Fault> {
    prop_oneof![
        Just(Fault::None),
        (0.01..0.6).prop_map(|share| Fault::Random { share }),
        (0.5..200.0, 1..12u8).prop_map(|(per_second, burst)| Fault::Rate { per_second, burst }),
        (1..12u32, 50..2000u32)
            .prop_map(|(messages, milliseconds)| Fault::EachPeriod { messages, milliseconds }),
        (1..12u32).prop_map(|messages| Fault::EachConnection { messages }),
        (50..3000u32, 1..3000u32).prop_map(|(up_ms, down_ms)| Fault::Outages { up_ms, down_ms }),
    ]
}

fn denial() -> impl Strategy<Value = Denial> {
    prop_oneof![Just(Denial::HangUp), Just(Denial::Code)]
}

struct Model {
    blame: Blame,
    fault: Fault,
    denial: Denial,
    round_trip: Duration,
    random: fastrand::Rng,
    start: Instant,
    elapsed: Duration,
    on_connection: u32,
    /// What the fault has counted, and as of when.
    used: f64,
    used_at: Duration,
}

impl Model {
    fn new(fault: Fault, denial: Denial, round_trip_ms: u64, seed: u64) -> Self {
        Self {
            blame: Blame::default(),
            fault,
            denial,
            round_trip: Duration::from_millis(round_trip_ms),
            random: fastrand::Rng::with_seed(seed),
            start: Instant::now(),
            elapsed: Duration::ZERO,
            on_connection: 0,
            used: 0.0,
            used_at: Duration::ZERO,
        }
    }

    fn now(&self) -> Instant {
        self.start + self.elapsed
    }

    fn accepts(&mut self, is_bad: bool) -> bool {
        self.elapsed += self.round_trip;
        let (now, before) = (self.elapsed, std::mem::replace(&mut self.used_at, self.elapsed));
        let passes = match self.fault {
            Fault::None => true,
            Fault::Random { share } => self.random.f64() >= share,
            Fault::Rate { per_second, burst } => {
                self.used = (self.used - (now - before).as_secs_f64() * per_second).max(0.0);
                self.used + 1.0 <= burst.into()
            }
            Fault::EachPeriod { messages, milliseconds } => {
                let period = |time: Duration| time.as_millis() / u128::from(milliseconds);
                if period(now) != period(before) {
                    self.used = 0.0;
                }
                self.used < messages.into()
            }
            Fault::EachConnection { messages } => self.on_connection < messages,
            Fault::Outages { up_ms, down_ms } => {
                now.as_millis() % u128::from(up_ms + down_ms) < up_ms.into()
            }
        };
        let is_accepted = passes && !is_bad;
        self.on_connection += 1;
        if is_accepted {
            self.used += 1.0;
        } else if self.denial == Denial::HangUp || self.random.u8(..20) == 0 {
            self.on_connection = 0;
            self.elapsed += 2 * self.round_trip;
        }
        is_accepted
    }

    /// Tests an event as the sink does, and returns whether it is blamed.
    fn blames(&mut self, suspect: Profile<'_>, is_bad: bool) -> bool {
        let control = Profile { id: EventId(u128::MAX), topic: "control", size: 100 };
        self.blame.suspect([suspect.id]);
        self.blame.begin_test(suspect.id);
        for _ in 0..5000 {
            let (turn, pause) = self.blame.next_turn();
            self.elapsed += pause;
            let was_first = self.on_connection == 0;
            match (turn, self.accepts(is_bad && turn == Turn::Suspect)) {
                (Turn::Control, true) => self.blame.control_accepted(control, suspect),
                (Turn::Control, false) => {
                    self.blame.control_denied(self.denial);
                    self.elapsed += Duration::from_millis(self.random.u64(75..400));
                }
                (Turn::Suspect, true) => {
                    self.blame.suspect_answered(suspect);
                    return false;
                }
                (Turn::Suspect, false) => {
                    if self.blame.suspect_denied(suspect, self.denial, was_first, self.now()) {
                        return true;
                    }
                }
            }
        }
        panic!("the test never ended");
    }
}

fn event(id: u128, topic: &str, size: usize) -> Profile<'_> {
    Profile { id: EventId(id), topic, size }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_fault_that_is_blind_to_the_event_blames_none(
        fault in fault(), denial in denial(), round_trip_ms in 1..100u64, seed: u64,
    ) {
        let mut model = Model::new(fault, denial, round_trip_ms, seed);
        for id in 0..500 {
            prop_assert!(!model.blames(event(id, "good", 100), false), "event {id}");
        }
    }

    #[test]
    fn a_bad_event_is_blamed_in_spite_of_a_fault(
        fault in fault(), denial in denial(), round_trip_ms in 1..100u64, seed: u64,
    ) {
        // Such a broker never stays up for one round of a test.
        prop_assume!(match fault {
            Fault::EachConnection { messages } => messages >= 3,
            Fault::Outages { up_ms, .. } => u64::from(up_ms) > 8 * round_trip_ms,
            _ => true,
        });
        let mut model = Model::new(fault, denial, round_trip_ms, seed);
        for id in 0..100 {
            let is_bad = id % 25 == 10;
            prop_assert_eq!(model.blames(event(id, "any", 100), is_bad), is_bad, "event {}", id);
        }
    }
}

#[test]
fn a_topic_is_barred_for_a_while_after_three_blames_from_the_size_that_may_be_the_cause() {
    for (denial, seconds) in [(Denial::HangUp, 60), (Denial::Code, 5)] {
        for (size, smaller) in [(100, Handling::Barred), (900, Handling::Alone)] {
            let mut model = Model::new(Fault::None, denial, 1, 0);
            for (id, then) in (0..).zip([Handling::Alone, Handling::Alone, Handling::Barred]) {
                assert!(model.blames(event(id, "bad", size), true));
                assert_eq!(model.blame.handling(event(9, "bad", size), model.now()), then);
            }
            let (blame, now) = (&mut model.blame, model.start + model.elapsed);
            assert_eq!(blame.handling(event(9, "bad", 50), now), smaller);
            assert_eq!(blame.handling(event(9, "other", size), now), Handling::Together);

            let later = now + Duration::from_secs(seconds);
            assert_eq!(blame.handling(event(9, "bad", size), later), Handling::Alone);
            blame.suspect_answered(event(9, "bad", size));
            assert_eq!(blame.handling(event(10, "bad", size), now), Handling::Together);
        }
    }
}

#[test]
fn a_topic_on_which_a_control_as_large_is_accepted_is_not_blamed() {
    let mut model = Model::new(Fault::None, Denial::HangUp, 1, 0);
    assert!((0..5).all(|id| model.blames(event(id, "control", 100), true)));
    assert_eq!(model.blame.handling(event(9, "control", 100), model.now()), Handling::Together);
}
