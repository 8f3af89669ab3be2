//! The caps of `delivery`, and what a write leaves in the kernel.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use conformance::scripted::{Answer, ScriptedBroker};
use conformance::{Relay, wait_until};
use thadam_plugin::Throttle;

use crate::support::*;

type Arrivals = Arc<Mutex<Vec<(Instant, usize)>>>;

/// It notes when each publish came, and the size of its topic and payload.
fn timing() -> (ScriptedBroker, Arrivals) {
    let arrivals = Arrivals::default();
    let noted = Arc::clone(&arrivals);
    let broker = answering(move |_, sent| {
        noted.lock().unwrap().push((Instant::now(), sent.topic.len() + sent.payload.len()));
        Answer::Accept
    });
    (broker, arrivals)
}

/// No publish came before those ahead of it were paid for.
#[track_caller]
fn assert_paced(arrivals: &Arrivals, began: Instant, cost: impl Fn(usize) -> Duration) {
    let mut paid = began;
    for &(arrived, size) in arrivals.lock().unwrap().iter() {
        assert!(arrived >= paid, "one came {:?} early", paid - arrived);
        paid += cost(size);
    }
}

#[test]
fn messages_are_spread_evenly_within_a_batch_and_across_batches() {
    for qos in [0, 1] {
        let (broker, arrivals) = timing();
        let mut driven = Driven::new(&broker.url(), &format!("qos: {qos}"));
        assert!(driven.sink().needs().throttles_itself);
        let (began, throttle) = (Instant::now(), Throttle::new(None, Some(200)));
        for numbers in [0..50, 50..100] {
            let mut batch = driven.readings(numbers);
            batch.set_throttle(throttle.clone());
            driven.deliver(&mut batch, 1);
        }
        wait_until("all arrive", || accepted(&broker) == all(0..100));
        assert_paced(&arrivals, began, |_| Duration::from_millis(5));
    }
}

#[test]
fn bytes_are_counted_after_packing_and_a_pack_takes_a_second_at_most() {
    const CAP: u32 = 5000;
    let (broker, arrivals) = timing();
    let keys = "payload: json, pack: { compression: zstd }";
    let mut driven = Driven::forward(&broker.url(), &[IMU], keys);
    let mut batch = driven.readings(0..2500);
    let (began, throttle) = (Instant::now(), Throttle::new(Some(CAP.into()), None));
    batch.set_throttle(throttle.clone());
    driven.deliver(&mut batch, 1);
    assert_paced(&arrivals, began, |size| Duration::from_secs(size as u64) / CAP);
    let packs = broker.accepted();
    assert!(packs.len() > 1 && packs.iter().all(|pack| pack.payload.len() <= CAP as usize));
    // The envelopes would have cost over a minute.
    assert!(throttle.unwrap().ready_at().into_std() < Instant::now() + Duration::from_secs(2));
}

#[test]
fn a_write_at_qos_0_does_not_end_while_much_of_it_is_still_in_the_kernel() {
    let (broker, _) = timing();
    let relay = Relay::start(broker.address()).unwrap();
    let mut driven = Driven::new(&relay.url(), "qos: 0, request_timeout: 1");
    driven.open().unwrap();
    relay.freeze();
    // More than the other end's buffer takes, and less than ours does.
    let mut batch = driven.batch((0..60).map(|n| ("r1", padded(n, 10_000))));
    assert_says(driven.write(&mut batch).unwrap_err(), "no room to write");
}
