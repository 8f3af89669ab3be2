//! Many events in one message, and what happens when a broker will not have one.

use conformance::scripted::{Answer, Publish, ScriptedBroker, Settings};

use crate::support::*;

fn packing(broker: &ScriptedBroker, keys: &str) -> Driven {
    let keys = format!("payload: json, topic: 'out/{{robot}}', {keys}");
    Driven::forward(&broker.url(), &[IMU], &keys)
}

fn numbers_in(pack: &Publish) -> Vec<u64> {
    pack.payload.split_inclusive(|byte| *byte == b'\n').map(number).collect()
}

fn unpacked(broker: &ScriptedBroker) -> Vec<u64> {
    let mut numbers = first_arrivals(broker.accepted().iter().flat_map(numbers_in));
    numbers.sort_unstable();
    numbers
}

#[test]
fn each_topic_gets_one_pack_of_its_events_in_order() {
    let broker = ScriptedBroker::start(Settings::default());
    let mut driven = packing(&broker, "pack: {}");
    let robots = ["a", "b", ""].into_iter().cycle();
    let rejected = driven.deliver(&mut driven.batch(robots.zip(readings(0..6))), 1);
    assert_eq!(numbers_of(&rejected), [2, 5]);
    let packs: Vec<_> =
        broker.accepted().iter().map(|it| (it.topic.clone(), numbers_in(it))).collect();
    assert_eq!(packs, [("out/a".into(), vec![0, 3]), ("out/b".into(), vec![1, 4])]);
}

#[test]
fn a_pack_keeps_to_the_largest_packet_that_the_broker_announces() {
    for robot in ["a".to_owned(), "long".repeat(100)] {
        let broker = ScriptedBroker::start(Settings {
            maximum_packet_size: Some(4000),
            disconnects_above: Some(4000),
            ..Settings::default()
        });
        let mut driven = packing(&broker, "pack: {}");
        let events = (0..200).map(|n| (&robot, padded(n, if n == 7 { 5000 } else { 0 })));
        let rejected = driven.deliver(&mut driven.batch(events), 1);
        assert_eq!(numbers_of(&rejected), [7]);
        assert_says(&rejected[0].reason, "Maximum Packet Size");
        let in_order: Vec<_> = broker.accepted().iter().flat_map(numbers_in).collect();
        assert_eq!(in_order, [all(0..7), all(8..200)].concat());
        assert!(broker.accepted().len() < 100 && broker.connections().len() == 1);
    }
}

#[test]
fn a_refused_pack_is_halved_until_one_event_is_to_blame() {
    for refusal in [Answer::Refuse(0x99), Answer::Close] {
        let broker = answering(move |_, pack| match numbers_in(pack).contains(&321) {
            true => refusal,
            false => Answer::Accept,
        });
        let mut driven = packing(&broker, "pack: {}");
        assert_eq!(numbers_of(&driven.deliver(&mut driven.readings(0..500), 4)), [321]);
        assert_eq!(unpacked(&broker), [all(0..321), all(322..500)].concat());
        assert!(broker.accepted().len() < 30, "{} messages", broker.accepted().len());
    }
}

#[test]
fn packs_shrink_to_a_size_limit_that_the_broker_keeps_to_itself() {
    let limited = Settings { disconnects_above: Some(5000), ..Settings::default() };
    let broker = ScriptedBroker::start(limited);
    let mut driven = packing(&broker, "pack: {}, protocol: v311");
    assert_eq!(driven.deliver(&mut driven.readings(0..500), 4), []);
    assert_eq!(unpacked(&broker), all(0..500));
}

#[test]
fn a_moment_of_throttling_halves_no_pack() {
    let mut answers = [Answer::Refuse(0x97); 3].into_iter();
    let broker = answering(move |_, _| answers.next().unwrap_or(Answer::Accept));
    let mut driven = packing(&broker, "pack: {}");
    assert_eq!(driven.deliver(&mut driven.readings(0..100), 1), []);
    assert_eq!(broker.accepted().iter().map(numbers_in).collect::<Vec<_>>(), [all(0..100)]);
}

#[test]
fn the_newest_pack_stays_retained_when_an_older_one_is_sent_again() {
    for refusal in [0x97, 0x99] {
        let mut answers = [Answer::Refuse(refusal)].into_iter();
        let broker = answering(move |_, _| answers.next().unwrap_or(Answer::Accept));
        let mut driven = packing(&broker, "retain: true, pack: { max_bytes: 2KiB }");
        assert_eq!(driven.deliver(&mut driven.readings(0..100), 1), []);
        let last = broker.accepted().pop().unwrap();
        assert!(last.retain && numbers_in(&last).contains(&99), "{last:?}");
        assert_eq!(unpacked(&broker), all(0..100));
    }
}

#[test]
fn a_batch_too_large_to_hold_as_packs_is_sent_in_several_goes() {
    let broker = ScriptedBroker::start(Settings::default());
    let mut driven = packing(&broker, "pack: { max_bytes: 1MiB }");
    let mut batch = driven.batch((0..60).map(|n| ("r1", padded(n, 300_000))));
    assert_eq!(driven.deliver(&mut batch, 1), []);
    assert_eq!(broker.accepted().iter().flat_map(numbers_in).collect::<Vec<_>>(), all(0..60));
}
