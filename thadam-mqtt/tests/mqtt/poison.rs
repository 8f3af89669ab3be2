//! Brokers that refuse an event by closing the connection.

use std::time::{Duration, Instant};

use conformance::scripted::{Answer, ScriptedBroker, Settings};
use conformance::{Scratch, wait_until};
use thadam_core::plugin::Severity;

use crate::support::*;

fn closing_on(poison: u64, answer: Answer) -> ScriptedBroker {
    answering(
        move |_, publish| if number(&publish.payload) == poison { answer } else { Answer::Accept },
    )
}

fn forbidding_r2() -> ScriptedBroker {
    answering(|_, publish| if publish.topic == "out/r2" { Answer::Close } else { Answer::Accept })
}

#[test]
fn an_event_over_an_unannounced_limit_is_rejected_and_its_neighbours_arrive() {
    for protocol in PROTOCOLS {
        let broker = ScriptedBroker::start(Settings {
            maximum_packet_size: Some(149_504),
            disconnects_above: Some(131_072),
            ..Settings::default()
        });
        let mut driven = Driven::new(&broker.url(), &format!("protocol: {protocol}"));
        let sizes = [9, 140_000, 130_000, 140_000, 140_000, 140_000, 140_000, 130_000, 9];
        let mut batch = driven.batch((0..).zip(sizes).map(|(n, size)| ("r1", padded(n, size))));
        let rejected = driven.deliver(&mut batch, 20);
        assert_eq!(numbers_of(&rejected), [1, 3, 4, 5, 6]);
        assert_says(&rejected[0].reason, "size limit");
        assert_eq!(accepted(&broker), [0, 2, 7, 8]);
    }
}

#[test]
fn an_event_is_blamed_only_after_six_denials_alone_wherever_it_stands() {
    for answer in [Answer::Close, Answer::Disconnect(0x87)] {
        for poison in [0, 4, 9] {
            let broker = closing_on(poison, answer);
            let mut driven = Driven::new(&broker.url(), "");
            let rejected = driven.deliver(&mut driven.readings(0..10), 4);
            assert_eq!(numbers_of(&rejected), [poison]);
            assert!(!rejected[0].refused, "the runtime must not wait for more proof");
            assert!(accepted(&broker).into_iter().eq((0..10).filter(|n| *n != poison)));

            // It goes first, and then after each number of controls.
            let last = broker.connections().len() - 1;
            let tests: Vec<_> = (last - 6..last).map(|index| sent_on(&broker, index)).collect();
            assert!(tests.iter().all(|sent| sent.last() == Some(&poison)));
            assert_eq!(tests.iter().map(Vec::len).collect::<Vec<_>>(), [1, 4, 1, 2, 1, 3]);
        }
    }
}

#[test]
fn an_event_alone_in_its_batch_is_judged_beside_an_earlier_one() {
    let broker = closing_on(2, Answer::Close);
    let mut driven = Driven::new(&broker.url(), "retain: true");
    driven.deliver(&mut driven.readings(0..2), 1);
    assert_eq!(numbers_of(&driven.deliver(&mut driven.readings(2..3), 6)), [2]);
    let retained: Vec<_> = broker
        .accepted()
        .iter()
        .map(|publish| (number(&publish.payload), publish.retain))
        .collect();
    assert_eq!(retained[..2], [(0, true), (1, true)]);
    assert_eq!(retained[2..], [(0, false); 6], "a repeat must not be retained");
}

#[test]
fn the_very_first_event_does_not_block_those_after_it() {
    let (broker, folder) = (closing_on(0, Answer::Close), Scratch::default());
    add_lines(&folder, readings(0..1));
    let running = forwarding(&folder, &broker.url(), "");
    wait_until("it has been tried by itself", || broker.connections().len() >= 2);
    add_lines(&folder, readings(1..3));
    running
        .wait_status(|status| (status.sinks[0].delivered, status.sinks[0].quarantined) == (2, 1));
    assert_eq!(accepted(&broker), [1, 2]);
}

#[test]
fn a_forbidden_topic_costs_a_few_reconnects_in_all() {
    let broker = forbidding_r2();
    let mut driven = Driven::new(&broker.url(), "");
    for first in [1000, 2000] {
        let mut batch =
            driven.batch(["r1", "r2"].into_iter().cycle().zip(readings(first..first + 200)));
        assert!(
            numbers_of(&driven.deliver(&mut batch, 14))
                .into_iter()
                .eq((first + 1..first + 200).step_by(2))
        );
    }
    assert!(accepted(&broker).into_iter().eq((1000..1200).chain(2000..2200).step_by(2)));
    assert!(broker.connections().len() <= 17);
}

#[test]
fn a_long_run_on_a_forbidden_topic_does_not_hide_a_good_event() {
    let broker = forbidding_r2();
    let mut driven = Driven::new(&broker.url(), "");
    let robots = std::iter::repeat_n("r2", 300).chain(["r1"]);
    let mut batch = driven.batch(robots.zip(readings(100..401)));
    assert_eq!(numbers_of(&driven.deliver(&mut batch, 14)), all(100..400));
    assert_eq!(accepted(&broker), [400]);
}

#[test]
fn a_broker_that_refuses_everything_has_rejected_nothing() {
    for failures in 5..16 {
        let broker = ScriptedBroker::start(Settings::default());
        let mut driven = Driven::new(&broker.url(), "");
        driven.deliver(&mut driven.readings(0..1), 1);
        broker.on_publish(|_, _| Answer::Close);
        driven.open().unwrap();
        let mut batch = driven.readings(1..6);
        for _ in 0..failures {
            driven.write(&mut batch).unwrap_err();
        }
        broker.on_publish(|_, _| Answer::Accept);
        assert_eq!(driven.deliver(&mut batch, 1), []);
        assert_eq!(accepted(&broker), all(0..6));
    }
}

#[test]
fn other_events_are_asked_for_only_when_an_accepted_one_keeps_being_denied() {
    let broker = ScriptedBroker::start(Settings::default());
    let mut driven = Driven::new(&broker.url(), "");
    driven.deliver(&mut driven.readings(0..1), 1);
    broker.on_publish(|_, _| Answer::Close);
    let mut batch = driven.readings(1..3);
    let severities = [(); 6].map(|()| driven.write(&mut batch).unwrap_err().severity);
    assert_eq!(severities[..5], [Severity::Transient; 5]);
    assert_eq!(severities[5], Severity::Refused);
}

#[test]
fn a_link_that_dies_at_every_second_publish_has_rejected_nothing() {
    let broker =
        answering(|_, publish| if publish.id == 1 { Answer::Accept } else { Answer::Close });
    let mut driven = Driven::new(&broker.url(), "");
    assert_eq!(driven.deliver(&mut driven.readings(0..10), 12), []);
    assert_eq!(accepted(&broker), all(0..10));
}

#[test]
fn a_stalled_or_busy_broker_blames_no_event() {
    let mut answers = [Answer::Accept].into_iter();
    let stalled = answering(move |_, _| answers.next().unwrap_or(Answer::Withhold));
    let deaf_to_pings = closing_on(1, Answer::Withhold);
    deaf_to_pings.set(|settings| settings.answers_pings = false);
    std::thread::scope(|scope| {
        for broker in [stalled, deaf_to_pings, closing_on(1, Answer::Disconnect(0x89))] {
            scope.spawn(move || {
                let mut driven = Driven::new(&broker.url(), "request_timeout: 1");
                let mut batch = driven.readings(0..2);
                for _ in 0..7 {
                    driven.write(&mut batch).unwrap_err();
                }
                broker.on_publish(|_, _| Answer::Accept);
                assert_eq!(driven.deliver(&mut batch, 5), []);
            });
        }
    });
}

#[test]
fn a_bad_link_does_not_condemn_the_rest_of_a_blamed_topic() {
    let broker = closing_on(1, Answer::Close);
    let mut driven = Driven::new(&broker.url(), "");
    assert_eq!(numbers_of(&driven.deliver(&mut driven.readings(0..2), 8)), [1]);

    broker.on_publish(|_, publish| if publish.id == 1 { Answer::Accept } else { Answer::Close });
    driven.open().unwrap();
    let mut batch = driven.batch(["r2", "r1"].into_iter().cycle().zip(readings(2..12)));
    assert_eq!(driven.deliver(&mut batch, 20), []);
}

#[test]
fn one_close_does_not_condemn_the_next_event_of_a_blamed_topic() {
    let broker = closing_on(1, Answer::Close);
    let mut driven = Driven::new(&broker.url(), "");
    assert_eq!(numbers_of(&driven.deliver(&mut driven.readings(0..2), 8)), [1]);
    driven.deliver(&mut driven.batch([("r2", padded(2, 0))]), 1);

    broker.on_publish(|_, _| Answer::Close);
    let mut batch = driven.readings(3..4);
    driven.write(&mut batch).unwrap_err();
    broker.on_publish(|_, _| Answer::Accept);
    assert_eq!(driven.deliver(&mut batch, 1), []);
}

#[test]
fn no_event_overtakes_another_when_an_earlier_or_the_next_can_be_the_control() {
    for (sizes, poison) in [([70_000, 900, 900, 900, 9], 1), ([900, 900, 900, 900, 9], 0)] {
        let broker = closing_on(poison, Answer::Close);
        let mut driven = Driven::new(&broker.url(), "");
        let mut batch = driven.batch((0..).zip(sizes).map(|(n, size)| ("r1", padded(n, size))));
        assert_eq!(numbers_of(&driven.deliver(&mut batch, 8)), [poison]);
        assert!(accepted(&broker).into_iter().eq((0..5).filter(|n| *n != poison)));
    }
}

#[test]
fn a_large_event_of_the_same_batch_can_be_the_control() {
    let broker = closing_on(1, Answer::Close);
    let mut driven = Driven::new(&broker.url(), "");
    let mut batch = driven.batch((0..2).map(|n| ("r1", padded(n, 70_000))));
    assert_eq!(numbers_of(&driven.deliver(&mut batch, 8)), [1]);
}

#[test]
fn a_control_that_went_early_is_sent_in_its_turn_too_and_retained_only_then() {
    for failures in 3..9 {
        let broker = answering(|_, _| Answer::Close);
        let mut driven = Driven::new(&broker.url(), "retain: true");
        let mut batch = driven.readings(0..2);
        (0..failures).for_each(|_| _ = driven.write(&mut batch).unwrap_err());
        broker.on_publish(|_, _| Answer::Accept);
        assert_eq!(driven.deliver(&mut batch, 1), []);
        let retained = broker.accepted().into_iter().filter(|publish| publish.retain);
        assert_eq!(retained.map(|publish| number(&publish.payload)).collect::<Vec<_>>(), [0, 1]);
    }
}

#[test]
fn a_topic_that_becomes_forbidden_does_not_block_the_others() {
    let broker = ScriptedBroker::start(Settings::default());
    let mut driven = Driven::new(&broker.url(), "");
    driven.deliver(&mut driven.readings(0..1), 1);
    broker
        .on_publish(|_, sent| if sent.topic == "out/r1" { Answer::Close } else { Answer::Accept });
    let mut batch = driven.batch(["r1", "r1", "r2"].into_iter().zip(readings(1..4)));
    assert_eq!(numbers_of(&driven.deliver(&mut batch, 20)), [1, 2]);
    assert_eq!(accepted(&broker), [0, 3]);
}

#[test]
fn a_broker_that_hangs_up_at_random_has_rejected_nothing() {
    for seed in 0..3 {
        let mut random = fastrand::Rng::with_seed(seed);
        let broker =
            answering(move |_, _| if random.f64() < 0.3 { Answer::Close } else { Answer::Accept });
        let mut driven = Driven::new(&broker.url(), "");
        assert_eq!(driven.deliver(&mut driven.readings(0..300), 1000), []);
        assert_eq!(accepted(&broker), all(0..300));
    }
}

#[test]
fn a_broker_that_hangs_up_above_a_rate_has_rejected_nothing() {
    let mut next = Instant::now();
    let broker = answering(move |_, _| {
        if Instant::now() < next {
            return Answer::Close;
        }
        next = Instant::now() + Duration::from_millis(20);
        Answer::Accept
    });
    let mut driven = Driven::new(&broker.url(), "");
    assert_eq!(driven.deliver(&mut driven.readings(0..20), 2000), []);
    assert_eq!(accepted(&broker), all(0..20));
}

#[test]
fn oversized_events_are_blamed_when_only_large_ones_came_before_them() {
    let settings = Settings { disconnects_above: Some(1 << 20), ..Settings::default() };
    let broker = ScriptedBroker::start(settings);
    let mut driven = Driven::new(&broker.url(), "protocol: v311, max_message_bytes: 4MiB");
    for n in 0..10 {
        let size = if n < 4 { 100_000 } else { 1_500_000 };
        let rejected = driven.deliver(&mut driven.batch([("r1", padded(n, size))]), 3);
        assert_eq!(numbers_of(&rejected), if n < 4 { vec![] } else { vec![n] });
    }
    assert_eq!(driven.deliver(&mut driven.batch([("r1", padded(10, 900_000))]), 1), []);
    assert_eq!(accepted(&broker), [0, 1, 2, 3, 10]);
}

#[test]
fn many_forbidden_topics_cost_few_failed_writes() {
    let broker = answering(|_, sent| match number(&sent.payload) % 60 {
        ..50 => Answer::Close,
        _ => Answer::Accept,
    });
    let mut driven = Driven::new(&broker.url(), "protocol: v311");
    let mut batch = driven.batch((0..).map(|n| n % 60).zip(readings(0..1000)));
    let (forbidden, allowed): (Vec<u64>, Vec<u64>) = (0..1000).partition(|n| n % 60 < 50);
    assert_eq!(numbers_of(&driven.deliver(&mut batch, 10)), forbidden);
    assert_eq!(accepted(&broker), allowed);
    let connections = broker.connections().len();
    assert!(connections < 300, "{connections}");
}

#[test]
fn a_connection_that_loses_its_rights_is_replaced_and_blames_nothing() {
    let broker = answering(|connection, publish| match (connection.index(), publish.id) {
        (0, 11..) => Answer::Refuse(0x87),
        _ => Answer::Accept,
    });
    let mut driven = Driven::new(&broker.url(), "");
    assert_eq!(driven.deliver(&mut driven.readings(0..200), 2), []);
    assert_eq!(accepted(&broker), all(0..200));
}

#[test]
fn a_long_run_of_refusals_stands_if_the_broker_still_takes_others() {
    let broker = answering(|_, sent| match sent.topic.as_str() {
        "out/r2" => Answer::Refuse(0x87),
        _ => Answer::Accept,
    });
    let mut driven = Driven::new(&broker.url(), "");
    driven.deliver(&mut driven.readings(0..1), 1);
    let mut batch = driven.batch(readings(1..50).map(|reading| ("r2", reading)));
    let rejected = driven.deliver(&mut batch, 1);
    assert_eq!(numbers_of(&rejected), all(1..50));
    assert!(rejected.iter().all(|one| !one.refused), "the runtime must not wait for more proof");
}
