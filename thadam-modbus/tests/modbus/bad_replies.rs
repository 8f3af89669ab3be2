//! A late, short, corrupt or foreign reply never becomes a value.

use std::time::Duration;

use conformance::modbus::{Device, Reply};
use conformance::wait_until;
use serde_json::json;

use crate::support::{Polling, both_framings};

const TIMEOUT: Duration = Duration::from_millis(150);

/// Spoils the third reply, and makes its values wrong ones. Both requests have replies of one length.
fn costs_one_reading(device: &Device, spoil: impl Fn(&mut Reply) + Send + 'static) {
    device.set(1, 40001, &[0, 1]);
    device.set(1, 40101, &[0, 2]);
    let mut requests = 0;
    device.script(move |_, reply| {
        requests += 1;
        if requests == 3 {
            reply.body[3..].fill(9);
            spoil(reply);
        }
    });
    let points =
        "{ name: a, reference: 40001, type: u32 }, { name: b, reference: 40101, type: u32 }";
    let polling = Polling::start(device, &format!("every: 10ms, timeout: {TIMEOUT:?}"), points);
    let sound = json!({ "a": 1, "b": 2, "quality": "good" });
    wait_until("good events follow one that is not", || {
        let later = polling.events().into_iter().skip_while(|event| *event == sound);
        later.filter(|event| *event == sound).count() >= 3
    });
    let possible = [
        sound,
        json!({ "a": null, "b": 2, "quality": "uncertain" }),
        json!({ "a": 1, "b": null, "quality": "uncertain" }),
        json!({ "a": null, "b": null, "quality": "bad" }),
    ];
    for event in polling.events() {
        assert!(possible.contains(&event), "{event} from {}", device.url());
    }
    assert!(polling.source().report.counters["failed_requests"] > 0);
}

#[test]
fn a_late_reply_never_becomes_a_value() {
    for lateness in [TIMEOUT * 3 / 2, TIMEOUT * 9 / 2] {
        for device in both_framings() {
            costs_one_reading(&device, move |reply| reply.delay = lateness);
        }
    }
}

#[test]
fn a_reply_that_is_cut_off_never_becomes_a_value() {
    for device in both_framings() {
        costs_one_reading(&device, |reply| reply.alter = Some(|bytes| _ = bytes.pop()));
    }
}

#[test]
fn a_reply_with_too_few_or_too_many_registers_never_becomes_a_value() {
    for body in [&[1, 3, 2, 9, 9][..], &[1, 3, 4, 9, 9], &[1, 3, 6, 9, 9, 9, 9, 9, 9]] {
        for device in both_framings() {
            costs_one_reading(&device, move |reply| reply.body = body.to_vec());
        }
    }
}

#[test]
fn a_corrupt_reply_never_becomes_a_value() {
    // That is a value's bit under RTU, and the protocol's number under TCP.
    for device in both_framings() {
        costs_one_reading(&device, |reply| reply.alter = Some(|bytes| bytes[3] ^= 4));
    }
}

#[test]
fn the_reply_of_another_unit_function_or_transaction_never_becomes_a_value() {
    for place in [0, 1] {
        for device in both_framings() {
            costs_one_reading(&device, move |reply| reply.body[place] += 1);
        }
    }
    costs_one_reading(&Device::tcp().unwrap(), |reply| reply.alter = Some(|bytes| bytes[0] ^= 1));
}

#[test]
fn a_busy_unit_costs_that_reading() {
    for device in both_framings() {
        costs_one_reading(&device, |reply| reply.body = vec![1, 0x83, 6]);
    }
}
