//! Whatever a client sends, the listener's parser does not panic, and passes no topic that a
//! subscriber would refuse.
#![no_main]

use libfuzzer_sys::fuzz_target;
use thadam_mqtt::wire::{Connect, Publication, Request, Version, packet_size};

fuzz_target!(|input: &[u8]| {
    let mut rest = input;
    while let Ok(Some(size)) = packet_size(rest) {
        let Some(packet) = rest.split_off(..size) else { return };
        // A size is known from the fixed header alone, however the stream is cut into reads.
        assert_eq!(packet_size(&packet[..size.min(5)]), Ok(Some(size)));
        if let Some(will) = Connect::read(packet).ok().as_ref().and_then(Connect::will) {
            check(will);
        }
        for version in [Version::V5, Version::V311] {
            if let Ok(Request::Publish { id, message }) = Request::read(version, packet) {
                assert_eq!(id == 0, message.qos == 0);
                check(message);
            }
        }
    }
});

fn check(message: Publication<'_>) {
    assert!(message.qos <= 2);
    assert!(!message.topic.is_empty() && !message.topic.contains(['+', '#', '\0']));
}
