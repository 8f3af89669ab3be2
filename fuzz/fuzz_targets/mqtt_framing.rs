//! Whatever a broker sends, the framer does not panic, and finds the same packets however the
//! stream is cut into reads.
#![no_main]

use libfuzzer_sys::fuzz_target;
use thadam_mqtt::wire::{Framer, Packet, Version};

fuzz_target!(|input: &[u8]| {
    let Some((&[flags, limit, read_size], stream)) = input.split_first_chunk() else { return };
    let version = if flags & 1 == 0 { Version::V5 } else { Version::V311 };
    let limit = usize::from(limit) << (flags >> 1 & 3);
    let at_once = packets(version, limit, stream, usize::MAX);
    assert_eq!(at_once, packets(version, limit, stream, usize::from(read_size) + 1));
});

fn packets(version: Version, limit: usize, mut stream: &[u8], read_size: usize) -> Vec<String> {
    let mut framer = Framer::new(version, limit);
    let mut found = Vec::new();
    while !stream.is_empty() {
        let space = framer.space();
        let count = space.len().min(read_size).min(stream.len());
        space[..count].copy_from_slice(&stream[..count]);
        stream = &stream[count..];
        framer.filled(count);
        while let Some(packet) = framer.packet().transpose() {
            found.push(format!("{packet:?}"));
            match packet {
                Ok(Packet::Publish(publish)) => {
                    assert!(publish.oversized.is_some() || publish.payload.len() <= limit);
                    found.extend(publish.subscriptions().map(|id| id.to_string()));
                }
                Ok(_) => {}
                Err(_) => return found,
            }
        }
        if stream.len() % 64 == 0 {
            framer.shrink();
        }
    }
    found
}
