//! With the WAL full, devices stay connected and unacknowledged.

use std::io::Write;
use std::thread;
use std::time::Duration;

use conformance::{PATIENCE, wait_until};

use crate::device::{Device, Hello, PINGRESP, v311};
use crate::fixture::Listener;

#[test]
fn devices_wait_connected_and_commands_still_pass() {
    const MESSAGES: usize = 120;
    let listener = Listener::start("topics: [data]");
    listener.set_sink_down(true);
    let mut busy = listener.connect(Hello { keep_alive: 1, ..v311("busy") });
    let mut random = fastrand::Rng::with_seed(3);
    let mut noise = || (0..50_000).map(|_| random.u8(..)).collect::<Vec<_>>();
    let bytes: Vec<_> = (0..MESSAGES).flat_map(|_| busy.message(0x32, "data", &noise())).collect();
    let mut socket = busy.socket.try_clone().unwrap();
    let writer = thread::spawn(move || socket.write_all(&bytes).unwrap());

    // Four answers take longer than its keep-alive allows it to be silent.
    let (mut acknowledged, mut answers) = (0, 0);
    while answers < 4 {
        match busy.receive()[..] {
            [0x40, ..] => (acknowledged, answers) = (acknowledged + 1, 0),
            ref other => {
                assert_eq!(other, PINGRESP);
                answers += 1;
            }
        }
    }
    assert!(acknowledged < MESSAGES);

    let (mut pump, mut cloud) = (listener.connect(v311("pump")), listener.connect(v311("cloud")));
    pump.subscribe("cmd", 0);
    cloud.publish("cmd", b"stop");
    pump.expect_message(0x30, "cmd", b"stop");
    pump.expect_nothing();

    listener.set_sink_down(false);
    while acknowledged < MESSAGES {
        acknowledged += usize::from(busy.receive()[0] == 0x40);
    }
    writer.join().unwrap();
    assert_eq!(listener.captured(MESSAGES).len(), MESSAGES);
}

/// Publishes one message at a time, and returns when one is left unacknowledged for `wait`.
fn fill(listener: &Listener, device: &mut Device, wait: Duration) {
    listener.set_sink_down(true);
    let mut random = fastrand::Rng::with_seed(3);
    device.socket.set_read_timeout(Some(wait)).unwrap();
    loop {
        let noise: Vec<_> = (0..50_000).map(|_| random.u8(..)).collect();
        device.send(&device.message(0x32, "data", &noise));
        if device.socket.peek(&mut [0]).is_err() {
            return device.socket.set_read_timeout(Some(PATIENCE)).unwrap();
        }
        assert_eq!(device.receive(), [0x40, 2, 0, 1]);
    }
}

#[test]
fn a_device_that_waits_for_its_acknowledgement_without_pinging_stays_connected() {
    let listener = Listener::start("");
    let mut device = listener.connect(Hello { keep_alive: 1, will: Some("will"), ..v311("meter") });
    fill(&listener, &mut device, Duration::from_secs(3));
    listener.set_sink_down(false);
    assert_eq!(device.receive(), [0x40, 2, 0, 1]);
    device.expect_nothing();
}

#[test]
fn a_retained_command_is_saved_meanwhile() {
    let listener = Listener::start("topics: [data]");
    fill(&listener, &mut listener.connect(v311("meter")), Duration::from_secs(1));
    listener.connect(v311("cloud")).retain("cmd", b"stop");
    let state = listener.folder.path("data/sources/devices.state");
    wait_until("it is saved", || state.exists());
}
