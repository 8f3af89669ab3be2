//! What is asked for, and what becomes of illegal addresses, dead units and a full WAL.

use std::time::Instant;

use conformance::modbus::Device;
use conformance::{Relay, wait_until};
use serde_json::json;
use thadam_core::runtime::status::State;

use crate::support::{PATIENT, Polling, both_framings, watch, yaml};

/// The function, address and count of each request of the first poll.
fn requests_for(keys: &str, points: &str) -> Vec<(u8, u16, u16)> {
    let device = Device::tcp().unwrap();
    for reference in [1, 30001, 40001] {
        device.set(1, reference, &[1; 3000]);
    }
    let requests = watch(&device);
    let polling = Polling::start(&device, &format!("every: 1h, timeout: 30s, {keys}"), points);
    assert_eq!(polling.wait_for_events(1)[0]["quality"], "good");
    requests().iter().map(|it| (it.function, it.address, it.count)).collect()
}

#[test]
fn adjacent_points_share_a_request_and_no_value_is_read_in_parts() {
    let points = "{ name: c, reference: 40004, type: f32 }, { name: a, reference: 40001 },
        { name: b, reference: 40002, type: u32 }, { name: flag, reference: 40001, bit: 3 },
        { name: far, reference: 40008 }, { name: other, reference: 30002 }";
    assert_eq!(requests_for("max_gap: 0", points), [(3, 0, 5), (3, 7, 1), (4, 1, 1)]);
    assert_eq!(requests_for("max_gap: 1", points), [(3, 0, 5), (3, 7, 1), (4, 1, 1)]);
    assert_eq!(requests_for("max_gap: 2", points), [(3, 0, 8), (4, 1, 1)]);
    assert_eq!(
        requests_for("max_registers: 4", points),
        [(3, 0, 3), (3, 3, 2), (3, 7, 1), (4, 1, 1)]
    );
}

#[test]
fn a_request_is_no_larger_than_the_protocol_allows() {
    let points =
        [("holding", [0, 124, 125]), ("coil", [0, 1999, 2000])].map(|(table, addresses)| {
            addresses
                .map(|at| format!("{{ name: {table}{at}, table: {table}, address: {at} }}"))
                .join(",")
        });
    assert_eq!(
        requests_for("max_gap: 65535", &points.join(",")),
        [(1, 0, 2000), (1, 2000, 1), (3, 0, 125), (3, 125, 1)]
    );
}

#[test]
fn the_last_addresses_of_a_table_are_read() {
    for device in both_framings() {
        device.set(1, 465_534, &[7, 1, 2]);
        let points = "{ name: a, reference: 465534 }, { name: b, table: holding, address: 65534, type: u32 }";
        let events = Polling::start(&device, PATIENT, points).wait_for_events(1);
        assert_eq!(events[0], json!({ "a": 7, "b": 65538, "quality": "good" }));
    }
}

#[test]
fn a_pause_comes_before_each_request() {
    let device = Device::tcp().unwrap();
    device.set(1, 40001, &[1, 2, 3]);
    let began = Instant::now();
    let points = "{ name: a, reference: 40001 }, { name: b, reference: 40003 }";
    Polling::start(&device, "pause: 200ms", points).wait_for_events(1);
    assert!(began.elapsed().as_millis() >= 400);
}

#[test]
fn an_illegal_address_costs_that_point_alone_until_the_unit_has_it() {
    for device in both_framings() {
        device.set(1, 40001, &[1, 2]);
        device.set(1, 40004, &[4, 5]);
        let points = (1..=5).map(|n| format!("{{ name: p{n}, reference: 4000{n} }}"));
        let requests = watch(&device);
        let polling = Polling::start(&device, PATIENT, &Vec::from_iter(points).join(","));
        let mut expected =
            json!({ "p1": 1, "p2": 2, "p3": null, "p4": 4, "p5": 5, "quality": "uncertain" });
        assert_eq!(polling.wait_for_events(3)[..3], vec![expected.clone(); 3]);
        assert_eq!(requests().iter().filter(|it| it.count == 5).count(), 1);
        polling.wait_for_units(
            "1 of 1 alive; unit 1 does not give 40003, holding address 2 (exception 2, illegal address)",
        );

        device.set(1, 40003, &[3]);
        (expected["p3"], expected["quality"]) = (json!(3), json!("good"));
        polling.wait_for_event(&expected);
        wait_until("the points share a request again", || requests().last().unwrap().count == 5);
        polling.wait_for_units("1 of 1 alive");
    }
}

#[test]
fn a_dead_unit_is_bad_rested_and_shown_while_the_others_go_on_and_it_comes_back() {
    for device in both_framings() {
        device.set(2, 40001, &[22]);
        let requests = watch(&device);
        let units =
            [1, 2].map(|n| format!("{{ unit: {n}, points: [{{ name: a, reference: 40001 }}] }}"));
        let config = format!(
            "url: '{}', every: 5ms, timeout: 200ms, units: [{}]",
            device.url(),
            units.join(",")
        );
        let polling = Polling::of(&yaml(&config, "identity: { unit: '{topic.1}' }"));
        polling.wait_for_units("1 of 2 alive; unit 1 is dead (no reply in time)");
        assert_eq!(
            polling.wait_for_events(1)[0],
            json!({ "unit": "1", "a": null, "quality": "bad" })
        );
        wait_until("the live unit is polled ten times in a row", || {
            requests().windows(10).any(|run| run.iter().all(|request| request.unit == 2))
        });
        assert!(polling.source().report.counters["skipped_polls"] > 0);
        polling.pipeline.wait_ready();

        device.set(1, 40001, &[11]);
        polling.wait_for_event(&json!({ "unit": "1", "a": 11, "quality": "good" }));
        polling.wait_for_units("2 of 2 alive");
    }
}

#[test]
fn a_bus_on_which_no_unit_answers_is_not_ready() {
    let device = Device::tcp().unwrap();
    device.script(|request, reply| reply.body = vec![request.unit, 0x83, 11]);
    let polling = Polling::start(&device, PATIENT, "{ name: a, reference: 40001 }");
    polling.wait_for_units(
        "0 of 1 alive; unit 1 is dead (exception 11, the unit does not answer its gateway)",
    );
    polling.pipeline.wait_status(|status| status.sources[0].plugin.state == State::Blocked);
    assert!(polling.source().last_error.unwrap().contains("no unit answers"));
}

#[test]
fn a_device_that_closes_the_connection_after_each_reply_loses_no_poll() {
    for device in both_framings() {
        device.set(1, 40001, &[1, 2, 3]);
        device.script(|_, reply| reply.closes = true);
        let points = "{ name: a, reference: 40001 }, { name: b, reference: 40003 }";
        let polling = Polling::start(&device, &format!("{PATIENT}, pause: 20ms"), points);
        let events = polling.wait_for_events(3);
        assert_eq!(events[..3], vec![json!({ "a": 1, "b": 3, "quality": "good" }); 3]);
    }
}

#[test]
fn a_lost_link_gives_a_bad_event_and_is_made_again() {
    let device = Device::tcp().unwrap();
    device.set(1, 40001, &[1]);
    let relay = Relay::start(device.address()).unwrap();
    let units = "units: [{ unit: 1, points: [{ name: a, reference: 40001 }] }]";
    let polling =
        Polling::of(&yaml(&format!("url: 'tcp://{}', {PATIENT}, {units}", relay.address()), ""));
    polling.wait_for_events(1);
    relay.cut();
    wait_until("an event is bad", || {
        polling.events().contains(&json!({ "a": null, "quality": "bad" }))
    });
    device.set(1, 40001, &[2]);
    relay.restore().unwrap();
    polling.wait_for_event(&json!({ "a": 2, "quality": "good" }));
}

#[test]
fn polls_that_are_missed_while_the_wal_is_full_are_counted_as_lost() {
    let device = Device::tcp().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    device.script(move |request, reply| {
        reply.body = vec![request.unit, 3, 250];
        reply.body.extend(std::iter::repeat_with(|| random.u8(..)).take(250));
    });
    let points = (0..200).map(|n| {
        format!("{{ name: p{n}, table: holding, address: {}, type: str, length: 125 }}", n * 125)
    });
    let units = format!("units: [{{ unit: 1, points: [{}] }}]", Vec::from_iter(points).join(","));
    let config = yaml(&format!("url: '{}', every: 10ms, timeout: 30s, {units}", device.url()), "");
    let polling =
        Polling::of(&(config.replace("path: out", "path: /dev/full") + "wal: { max_disk: 4MiB }"));
    let full = polling.pipeline.wait_status(|it| it.sources[0].plugin.state == State::Blocked);
    let missed = || polling.source().report.losses.get("missed_polls").copied().unwrap_or(0);
    let before = missed();
    wait_until("fifty more are counted", || missed() >= before + 50);
    assert_eq!(polling.pipeline.status().sources[0].captured, full.sources[0].captured);
    let (missed, seconds) = (missed(), polling.pipeline.status().uptime_seconds.unwrap() + 1);
    assert!(missed <= seconds * 100, "{missed} in {seconds} s");
}
