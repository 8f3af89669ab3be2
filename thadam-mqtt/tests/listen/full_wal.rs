//! With the WAL full, devices stay connected and unacknowledged.

use std::io::Write;
use std::thread;

use crate::device::{Hello, PINGRESP, v311};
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
