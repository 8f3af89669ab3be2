//! The framer, against rumqttc's encoder and against noise.

use bytes::BytesMut;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rumqttc::v5::mqttbytes::{QoS, v5};
use thadam_mqtt::wire::{Framer, Malformed, Packet, Reason, Version};

/// Feeds `stream` in reads of `read_size`. Returns the most space that the framer ever offered.
fn feed(
    framer: &mut Framer,
    mut stream: &[u8],
    read_size: usize,
    mut found: impl FnMut(Packet<'_>),
) -> Result<usize, Malformed> {
    let mut most_space = 0;
    while !stream.is_empty() {
        let space = framer.space();
        most_space = most_space.max(space.len());
        let read = stream.split_off(..space.len().min(read_size).min(stream.len())).unwrap();
        space[..read.len()].copy_from_slice(read);
        framer.filled(read.len());
        while let Some(packet) = framer.packet()? {
            found(packet);
        }
    }
    Ok(most_space)
}

fn described(
    version: Version,
    stream: &[u8],
    read_size: usize,
) -> (Vec<String>, Option<Malformed>) {
    let mut found = Vec::new();
    let note = |packet: Packet<'_>| found.push(format!("{packet:?}"));
    let error = feed(&mut Framer::new(version, 8), stream, read_size, note).err();
    (found, error)
}

fn encoded(payload: &[u8], properties: v5::PublishProperties) -> BytesMut {
    let mut publish = v5::Publish::new("a/b", QoS::AtLeastOnce, payload.to_vec(), Some(properties));
    publish.pkid = 7;
    let mut bytes = BytesMut::new();
    publish.write(&mut bytes).unwrap();
    bytes
}

#[test]
fn short_forms_and_unusual_reasons_are_read() {
    let stream = b"\xe0\x00\xe0\x01\x95\x40\x02\x01\x02\x40\x03\x00\x01\x95\x20\x02\x00\x01";
    let expected = [
        Packet::Disconnect(Reason::NORMAL),
        Packet::Disconnect(Reason::TOO_LARGE),
        Packet::PubAck { id: 258, reason: Reason::NORMAL },
        Packet::PubAck { id: 1, reason: Reason::TOO_LARGE },
        Packet::ConnAck {
            session_present: false,
            reason: Reason::UNSUPPORTED_VERSION,
            bytes: b"\x20\x02\x00\x01",
        },
    ];
    let expected = expected.iter().map(|packet| format!("{packet:?}")).collect();
    assert_eq!(described(Version::V5, stream, 1), (expected, None));
}

#[test]
fn the_room_for_a_large_message_is_taken_when_it_comes_and_given_back() {
    let mut framer = Framer::new(Version::V5, 16 << 20);
    let at_rest = framer.space().len();
    assert!(at_rest <= 64 << 10);
    let (stream, mut sizes) = (encoded(&vec![7; 16 << 20], Default::default()), Vec::new());
    let note = |packet: Packet<'_>| {
        let Packet::Publish(publish) = packet else { panic!("{packet:?}") };
        sizes.push(publish.payload.len());
    };
    feed(&mut framer, &stream, usize::MAX, note).unwrap();
    assert_eq!((sizes, framer.space().len()), (vec![16 << 20], at_rest));
}

#[test]
fn what_is_not_mqtt_is_refused() {
    for stream in [
        &b"\x30\xff\xff\xff\xff\x01"[..],
        b"\x30\x03\x00\x05a",
        b"\x30\x04\x00\x01a\x09",
        b"\x36\x06\x00\x01a\x00\x01\x00",
        b"\x40\x01\x00",
        b"\x40\xff\xff\xff\x7f",
        b"\x10\x00",
    ] {
        let (found, error) = described(Version::V5, stream, 1);
        assert!(found.is_empty() && error.is_some(), "{stream:?}");
    }
}

#[test]
fn an_oversized_message_passes_through_a_small_buffer() {
    let huge_properties = v5::PublishProperties {
        user_properties: vec![("k".to_owned(), "v".repeat(60_000)); 50],
        ..Default::default()
    };
    let stream = [
        encoded(&vec![b'x'; 8 << 20], Default::default()),
        encoded(b"small", huge_properties),
        encoded(b"small", Default::default()),
    ];
    let mut found = Vec::new();
    let most_space =
        feed(&mut Framer::new(Version::V5, 4096), &stream.concat(), usize::MAX, |packet| {
            let Packet::Publish(publish) = packet else { panic!("{packet:?}") };
            found.push((publish.oversized.map(|size| size >> 20), publish.payload.len()));
        });
    assert_eq!(found, [(Some(8), 1024), (Some(2), 0), (None, 5)]);
    assert!(most_space.unwrap() <= 128 << 10);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn messages_are_read_as_rumqttc_wrote_them(
        messages in prop::collection::vec(
            (0..3000usize, prop::collection::vec(1..1usize << 28, 0..3), any::<bool>()),
            1..8,
        ),
        limit in 0..3000usize,
        read_size in 1..4000usize,
    ) {
        let (mut stream, mut expected) = (Vec::new(), Vec::new());
        for (size, ids, decorated) in messages {
            let payload: Vec<u8> = (0..size).map(|at| at as u8).collect();
            stream.extend(encoded(&payload, v5::PublishProperties {
                payload_format_indicator: decorated.then_some(1),
                message_expiry_interval: decorated.then_some(0x0b0b_0b0b),
                response_topic: decorated.then(|| "\x0b".to_owned()),
                user_properties: vec![("a".to_owned(), "b".to_owned()); decorated.into()],
                subscription_identifiers: ids.clone(),
                ..Default::default()
            }));
            let kept = if size > limit { size.min(1024) } else { size };
            expected.push((payload[..kept].to_vec(), (size > limit).then_some(size), ids));
        }
        let mut found = Vec::new();
        feed(&mut Framer::new(Version::V5, limit), &stream, read_size, |packet| {
            let Packet::Publish(publish) = packet else { panic!("{packet:?}") };
            assert_eq!((publish.topic, publish.qos, publish.id), (&b"a/b"[..], 1, 7));
            found.push((publish.payload.to_vec(), publish.oversized, publish.subscriptions().collect()));
        }).unwrap();
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn noise_reads_the_same_however_it_is_cut(
        stream in prop::collection::vec(prop_oneof![0..24u8, 0x30..0x36u8, Just(0), any::<u8>()], 0..200),
        version in prop_oneof![Just(Version::V5), Just(Version::V311)],
        read_size in 1..9usize,
    ) {
        let stream = [&[0x30], &stream[..]].concat();
        prop_assert_eq!(described(version, &stream, read_size), described(version, &stream, usize::MAX));
    }
}
