//! Seeded runs of the state machine against destinations that fail, refuse and dawdle.

use std::ops::Range;

use fastrand::Rng;

use super::*;

const MESSAGE_WEIGHT: usize = 400;

/// Does the steps on a log that is only a list of topics.
struct Run {
    delivery: Delivery,
    topics: Vec<u64>,
    batch: Range<usize>,
    passed: usize,
    sent: Vec<u32>,
    accepted: Vec<bool>,
    rejected: Vec<usize>,
    quarantined: Vec<usize>,
    write_times: Vec<Duration>,
}

impl Run {
    fn new(class: Class, topics: Vec<u64>) -> Self {
        Self {
            delivery: Delivery::new(class, false, usize::MAX),
            sent: vec![0; topics.len()],
            accepted: vec![false; topics.len()],
            topics,
            batch: 0..0,
            passed: 0,
            rejected: Vec::new(),
            quarantined: Vec::new(),
            write_times: Vec::new(),
        }
    }

    fn is_done(&self) -> bool {
        self.delivery.is_idle() && self.passed == self.topics.len()
    }

    /// `takes` says which topics are accepted, and `time` how long a weight takes, or `None` if the
    /// link is cut.
    fn step(&mut self, takes: impl Fn(u64) -> bool, time: impl FnOnce(usize) -> Option<Duration>) {
        match self.delivery.step() {
            Step::Fill(weight) => {
                self.batch = self.passed..self.passed;
                self.extend(weight.unwrap_or(MOST_WEIGHT).div_ceil(MESSAGE_WEIGHT));
            }
            Step::Widen => self.extend(500),
            Step::Write { pass_first } => {
                if pass_first {
                    self.passed = self.batch.end;
                }
                self.batch.clone().for_each(|number| self.sent[number] += 1);
                match time(self.batch.len() * MESSAGE_WEIGHT) {
                    Some(took) => self.answer(takes, took),
                    None => {
                        self.delivery.failed(Severity::Transient);
                        self.delivery.disconnected();
                    }
                }
            }
            Step::Store => {
                self.quarantined.append(&mut self.rejected);
                self.passed = self.batch.end;
                self.delivery.emptied();
            }
        }
    }

    fn extend(&mut self, messages: usize) {
        self.batch.end = (self.batch.end + messages).min(self.topics.len());
        self.delivery.filled(self.batch.len() * MESSAGE_WEIGHT);
    }

    fn answer(&mut self, takes: impl Fn(u64) -> bool, took: Duration) {
        let (taken, refused): (Vec<_>, Vec<_>) =
            self.batch.clone().partition(|&number| takes(self.topics[number]));
        let topics = |numbers: &[usize]| numbers.iter().map(|&it| self.topics[it]).collect();
        let answer = Answer {
            accepted: taken.len() as u64,
            refused: refused.len() as u64,
            accepted_topics: topics(&taken),
            refused_topics: topics(&refused),
            time: WriteTime { took, ..WriteTime::default() },
        };
        taken.into_iter().for_each(|number| self.accepted[number] = true);
        self.write_times.push(took);
        if self.delivery.answered(answer) == Verdict::AllRefused {
            self.delivery.disconnected();
        }
        self.rejected = if self.delivery.step() == Step::Store { refused } else { Vec::new() };
    }
}

fn quick(_: usize) -> Option<Duration> {
    Some(Duration::from_millis(1))
}

/// Runs of one topic, of which 0 is the one to deny. The last message is on another.
fn topics(rng: &mut Rng) -> Vec<u64> {
    let runs = (0..rng.usize(1..30)).flat_map(|_| vec![rng.u64(..4); rng.usize(1..300)]);
    runs.chain([1]).collect()
}

#[test]
fn at_least_once_passes_only_what_was_accepted_or_is_in_quarantine() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut run = Run::new(Class::AtLeastOnce, topics(&mut rng));
        for _ in 0..10_000 {
            if !run.is_done() {
                run.step(|topic| topic != 0, |weight| quick(weight).filter(|_| rng.u8(..4) > 0));
            }
        }
        assert!(run.is_done(), "seed {seed} is stuck");
        let denied: Vec<_> = (0..run.topics.len()).filter(|&it| run.topics[it] == 0).collect();
        assert_eq!(run.quarantined, denied, "seed {seed}");
        assert!(run.topics.iter().zip(&run.accepted).all(|(topic, taken)| *taken == (*topic != 0)));
    }
}

#[test]
fn at_most_once_sends_each_message_once_whatever_happens() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut run = Run::new(Class::AtMostOnce, topics(&mut rng));
        while !run.is_done() {
            let denied = rng.u64(..5);
            run.step(|topic| topic > denied, |weight| quick(weight).filter(|_| rng.bool()));
            assert!(run.sent[run.passed..].iter().all(|&sent| sent == 0), "sent before it passed");
        }
        assert!(run.sent.iter().all(|&sent| sent == 1), "seed {seed}");
    }
}

#[test]
fn a_destination_that_turns_to_refusing_everything_costs_few_entries() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut run = Run::new(Class::AtLeastOnce, topics(&mut rng));
        let good_steps = rng.u32(..12);
        for step in 0..100 {
            if !run.is_done() {
                run.step(|_| step < good_steps, quick);
            }
        }
        assert!(run.quarantined.len() as u64 <= REFUSALS_IN_A_ROW, "seed {seed}");
        assert!(good_steps > 1 || run.passed == 0, "seed {seed}");
    }
}

#[test]
fn batches_settle_at_what_the_link_carries_in_a_second_or_a_few_round_trips() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let (per_second, round_trip) = (rng.u32(10_000..200_000), rng.u64(1..900));
        let round_trip = Duration::from_millis(round_trip);
        let time = |weight: usize| round_trip + Duration::from_secs(weight as u64) / per_second;
        let mut run = Run::new(Class::AtLeastOnce, vec![1; 100_000]);
        (0..45).for_each(|_| run.step(|_| true, |weight| Some(time(weight))));

        let target = WRITE_TIME.max(time(MESSAGE_WEIGHT) * ROUND_TRIPS);
        assert!(run.write_times.iter().all(|took| *took < target.mul_f64(1.1)), "seed {seed}");
        assert!(run.write_times[14] > target.mul_f64(0.9), "seed {seed}: {:?}", run.write_times);
    }
}

/// The weight of the twentieth batch of a sink that packs, with an endless backlog.
fn settled_weight(time: impl Fn(usize) -> WriteTime) -> usize {
    let mut delivery = Delivery::new(Class::AtLeastOnce, true, usize::MAX);
    let mut weight = 0;
    for _ in 0..20 {
        let Step::Fill(wanted) = delivery.step() else { panic!("a batch is in hand") };
        weight = wanted.unwrap_or(delivery.most_weight).max(MESSAGE_WEIGHT);
        delivery.filled(weight);
        delivery.answered(Answer { accepted: 1, time: time(weight), ..Answer::default() });
        delivery.emptied();
    }
    weight
}

#[test]
fn a_batch_is_a_second_of_its_cap_even_if_its_one_pack_leaves_at_once() {
    let weight = settled_weight(|weight| WriteTime {
        took: Duration::from_millis(1),
        capped: Duration::from_secs(weight as u64) / 100_000,
        fixed: Duration::ZERO,
    });
    assert!((90_000..110_000).contains(&weight), "{weight}");
}

#[test]
fn packs_for_many_topics_stay_full_under_a_cap_on_messages() {
    // Ten topics at five messages a second, and a pack is full at a weight of 200,000.
    let pause = Duration::from_millis(200);
    let weight = settled_weight(|weight| {
        let topics = (weight / MESSAGE_WEIGHT).min(10) as u32;
        let packs = topics.max((weight / 200_000) as u32);
        WriteTime { took: pause * (packs - 1), capped: pause * packs, fixed: pause * topics }
    });
    assert!(weight > 2_000_000, "{weight}");
}
