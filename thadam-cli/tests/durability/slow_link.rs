//! What `status` says while a backlog drains over a thin link.

use std::time::{Duration, Instant};

use conformance::wait_until;

use crate::fixture::Fixture;

const BACKLOG: u64 = 2500;

/// About what `status` takes its rate over.
const PERIOD: Duration = Duration::from_secs(5);

#[test]
fn the_rate_and_the_count_follow_what_really_arrives() {
    let fixture = Fixture::new("", "");
    fixture.uplink.cut();
    let mut running = fixture.start();
    fixture.publish(0..BACKLOG, 0);
    fixture.wait_for_backlog(BACKLOG);
    running.terminate();
    fixture.uplink.restore().unwrap();
    fixture.uplink.throttle(50_000);
    let _running = fixture.start();

    let (mut arrivals, mut compared) = (Vec::new(), 0);
    let mut look = || {
        arrivals.extend(fixture.subscriber.take().iter().map(|_| Instant::now()));
        let recent = arrivals.iter().filter(|arrival| arrival.elapsed() < PERIOD).count();
        (arrivals.len() as f64, recent as f64)
    };
    wait_until("the backlog has arrived", || {
        let (before, recent) = look();
        let sink = &fixture.thadam.status()["sinks"][0];
        let (after, _) = look();
        if recent < before && after < BACKLOG as f64 {
            let true_rate = recent / PERIOD.as_secs_f64();
            let [rate, count] = ["rate", "delivered"].map(|key| sink[key].as_f64().unwrap());
            assert!((0.5..1.5).contains(&(rate / true_rate)), "{rate} a second, not {true_rate}");
            let within_a_second = before - true_rate..after + true_rate;
            assert!(within_a_second.contains(&count), "{count} delivered, not {before}");
            compared += 1;
        }
        after >= BACKLOG as f64
    });
    assert!(compared > 0, "the link was too quick to tell");
    assert_eq!(fixture.wait_for_backlog(0)["sinks"][0]["delivered"], BACKLOG);
}
