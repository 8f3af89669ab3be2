//! A sink reports only what its broker acknowledged, whatever that broker does.

use std::time::Duration;

use conformance::scripted::{Answer, Publish};
use conformance::{Scratch, wait_until};
use thadam_core::plugin::Severity;

use crate::support::*;

#[test]
fn an_id_that_is_withheld_across_the_wrap_is_not_reused() {
    const WITHHELD: u16 = 65_000;
    let mut count = 0;
    let broker = answering(move |connection, publish| {
        count += 1;
        match connection.index() {
            0 if publish.id == WITHHELD => Answer::Withhold,
            0 if count == 69_000 => Answer::Close,
            _ => Answer::Accept,
        }
    });
    let mut driven = Driven::new(&broker.url(), "request_timeout: 10m, max_in_flight: 1000");
    let mut batch = driven.readings(0..70_000);
    assert_eq!(driven.write(&mut batch).unwrap_err().severity, Severity::Interrupted);
    assert_eq!(broker.accepted().len(), 68_998);

    assert_eq!(driven.deliver(&mut batch, 1), []);
    assert!(broker.connection(1).connect().clean_start);
    assert_eq!(accepted(&broker).len(), 70_000);
    assert_eq!(broker.violations(), [""; 0]);
}

#[test]
fn acknowledgements_may_come_in_any_order() {
    let mut held: Vec<Publish> = Vec::new();
    let broker = answering(move |connection, publish| {
        held.push(publish.clone());
        if held.len() == 10 {
            for publish in held.drain(..).rev() {
                match number(&publish.payload) % 7 {
                    0 => connection.send_puback(publish.id, 0x87),
                    _ => connection.accept(&publish),
                }
            }
        }
        Answer::Withhold
    });
    let mut driven = Driven::new(&broker.url(), "max_in_flight: 10");
    let rejected = driven.deliver(&mut driven.readings(0..100), 1);
    assert!(numbers_of(&rejected).into_iter().eq((0..100).step_by(7)));
    assert_eq!(broker.connection(0).most_in_flight(), 10);
}

#[test]
fn a_repeated_or_unknown_id_discards_the_connection() {
    // Acknowledged before, encoded but not sent, never used, and not an id at all.
    for stray in [1, 8, 40_000, 0] {
        let broker = answering(move |connection, publish| match (connection.index(), publish.id) {
            (0, 1) | (1.., _) => Answer::Accept,
            (0, 5) => {
                connection.send_puback(stray, 0);
                Answer::Withhold
            }
            _ => Answer::Withhold,
        });
        let mut driven = Driven::new(&broker.url(), "max_in_flight: 4");
        let mut batch = driven.readings(0..20);
        assert_says(
            driven.write(&mut batch).unwrap_err(),
            &format!("id {stray}, which was not in flight"),
        );
        assert_eq!(driven.deliver(&mut batch, 1), []);
        assert_eq!(sent_on(&broker, 1), all(0..20));
    }
}

#[test]
fn the_first_retry_is_whole_and_later_ones_go_on_from_where_the_last_got_to() {
    let broker = answering(|connection, publish| match (connection.index(), publish.id) {
        (1, 3) | (0 | 2, 5) => Answer::Close,
        _ => Answer::Accept,
    });
    let mut driven = Driven::new(&broker.url(), "max_in_flight: 1");
    let mut batch = driven.readings(0..10);
    assert_eq!(driven.deliver(&mut batch, 4), []);
    let sent: Vec<_> = (0..4).map(|connection| sent_on(&broker, connection)).collect();
    assert_eq!(sent, [all(0..5), all(0..3), all(2..7), all(6..10)]);

    broker.on_publish(|_, _| Answer::Accept);
    driven.deliver(&mut batch, 1);
    assert_eq!(sent_on(&broker, 3)[4..], all(0..10), "a replay of the batch is whole again");
}

#[test]
fn one_missing_acknowledgement_times_out_only_once_the_others_have_stopped() {
    let broker = answering(|_, publish| match publish.id {
        1 => Answer::Withhold,
        _ => Answer::AcceptAfter(Duration::from_millis(20)),
    });
    let mut driven = Driven::new(&broker.url(), "request_timeout: 1, max_in_flight: 2");
    assert_says(
        driven.write(&mut driven.readings(0..75)).unwrap_err(),
        "no acknowledgement within 1s",
    );
    assert_eq!(accepted(&broker), all(1..75));
}

#[test]
fn a_failure_code_is_never_a_delivery() {
    for (code, rejects) in [
        (0x87, true),
        (0x90, true),
        (0x95, true),
        (0x99, true),
        (0x80, false),
        (0x91, false),
        (0x97, false),
    ] {
        let broker = answering(move |connection, publish| match (connection.index(), publish.id) {
            (0, 2) => Answer::Refuse(code),
            _ => Answer::Accept,
        });
        broker.set(|settings| settings.reports_no_subscribers = true);
        let mut driven = Driven::new(&broker.url(), "");
        let rejected = driven.deliver(&mut driven.readings(0..3), 2);
        assert!(
            rejected.iter().all(|one| one.refused && one.reason.contains(&format!("0x{code:X}")))
        );
        assert_eq!(numbers_of(&rejected), if rejects { vec![1] } else { vec![] });
        assert_eq!(accepted(&broker).contains(&1), !rejects);
    }
}

#[test]
fn a_refusal_is_given_in_the_brokers_own_words() {
    let broker = answering(|connection, publish| {
        let [high, low] = publish.id.to_be_bytes();
        connection
            .send_raw([&[0x40, 14, high, low, 0x87, 10, 0x1f, 0, 7][..], b"rule 12"].concat());
        Answer::Withhold
    });
    let mut driven = Driven::new(&broker.url(), "");
    assert_says(&driven.deliver(&mut driven.readings(0..1), 1)[0].reason, "rule 12");
}

#[test]
fn a_sink_whose_every_event_is_refused_is_not_ready_and_keeps_its_backlog() {
    let (broker, folder) = (answering(|_, _| Answer::Refuse(0x87)), Scratch::default());
    add_lines(&folder, readings(0..50));
    let running = forwarding(&folder, &broker.url(), "");
    let status = running.wait_status(|now| now.sinks[0].plugin.failures >= 2 && !now.ready);
    assert_eq!((status.sinks[0].waiting, status.sinks[0].quarantined), (50, 0));

    broker.on_publish(|_, _| Answer::Accept);
    running.wait_status(|status| status.ready && status.sinks[0].delivered == 50);
}

#[test]
fn a_backlog_drains_unprompted_and_in_order_over_a_slow_link() {
    let broker = answering(|_, _| Answer::AcceptAfter(Duration::from_millis(100)));
    let folder = Scratch::default();
    add_lines(&folder, readings(0..20_000));
    let running = forwarding(&folder, &broker.url(), "max_in_flight: 1000");
    running.wait_status(|status| status.sinks[0].delivered == 20_000);
    assert_eq!(sent_on(&broker, 0), all(0..20_000));
}

#[test]
fn each_acknowledgement_makes_room_for_one_more_publish() {
    // Nothing is answered until the window is full, so a sink that waited for it to empty would stall.
    let mut held = std::collections::VecDeque::new();
    let broker = answering(move |connection, publish| {
        held.push_back(publish.clone());
        let keep = if number(&publish.payload) == 999 { 0 } else { 99 };
        while held.len() > keep {
            connection.accept(&held.pop_front().unwrap());
        }
        Answer::Withhold
    });
    let mut driven = Driven::new(&broker.url(), "");
    assert_eq!(driven.deliver(&mut driven.readings(0..1000), 1), []);
    assert_eq!(broker.connection(0).most_in_flight(), 100);
}

#[test]
fn a_replay_at_qos_0_sends_all_of_a_batch_whose_write_failed() {
    let broker = answering(|_, _| Answer::Withhold);
    let relay = conformance::Relay::start(broker.address()).unwrap();
    let mut driven = Driven::new(&relay.url(), "qos: 0, request_timeout: 2");
    driven.open().unwrap();
    let mut batch = driven.batch((0..400).map(|n| ("r1", padded(n, 60_000))));
    relay.freeze();
    assert_says(driven.write(&mut batch).unwrap_err(), "no room to write");
    relay.restore().unwrap();
    wait_until("the first connection has ended", || !broker.connection(0).is_open());

    driven.deliver(&mut batch, 1);
    wait_until("the last arrives", || sent_on(&broker, 1).last() == Some(&399));
    assert_eq!(sent_on(&broker, 1), all(0..400));
}
