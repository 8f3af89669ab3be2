//! Messages and their attributes come back from a body as they went in, and damage is told.

use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use thadam_data::attribute::{Attribute, AttributeWriter};
use thadam_data::body::{BodyReader, BodyWriter, is_sound};
use thadam_data::message::{Captured, Message};

const ATTRIBUTES: &[Attribute<'_>] = &[
    Attribute::Retain,
    Attribute::Qos(0),
    Attribute::Qos(2),
    Attribute::Properties(b""),
    Attribute::Properties(b"\x01\x01\xff"),
    Attribute::ClientId("pümp"),
    Attribute::Login(""),
    Attribute::File("a.csv"),
    Attribute::EventId(u128::MAX - 1),
];

/// A message, and what comes before it in a body. Values are few, so that neighbours share them.
#[derive(Clone, Debug)]
struct Sample {
    topic: String,
    payload: Vec<u8>,
    attributes: AttributeWriter,
    uncertain: bool,
    fault: Option<String>,
    time_ns: i64,
    source: String,
    /// How many numbers are left out before it, and whether `skip_to` is called for them.
    gap: u64,
    skips: bool,
    /// Its id is this plus its number.
    id_base: u128,
}

impl Sample {
    fn message(&self) -> Message<'_> {
        let mut message =
            Message::new(&self.topic, &self.payload).with_attributes(self.attributes.attributes());
        message.uncertain = self.uncertain;
        message.fault = self.fault.as_deref();
        message
    }
}

fn written(attributes: &[Attribute<'_>]) -> AttributeWriter {
    let mut writer = AttributeWriter::default();
    attributes.iter().for_each(|attribute| writer.push(*attribute));
    writer
}

prop_compose! {
    fn sample()(
        topic in "[a/é]{0,5}",
        payload in vec(any::<u8>(), 0..12),
        attributes in prop_oneof![Just(Vec::new()), vec(prop::sample::select(ATTRIBUTES), 1..3)],
        uncertain in any::<bool>(),
        fault in prop::option::weighted(0.2, "[a-z]{0,4}"),
        time_ns in prop_oneof![-1..2_i64, any::<i64>()],
        source in "s|s|s|other|",
        gap in prop_oneof![3 => Just(0), 1 => 1..1_000_u64],
        skips in any::<bool>(),
        id_base in prop_oneof![3 => Just(0), 1 => Just(u128::MAX - 2), 1 => any::<u128>()],
    ) -> Sample {
        let attributes = written(&attributes);
        Sample { topic, payload, attributes, uncertain, fault, time_ns, source, gap, skips, id_base }
    }
}

/// A body of copies that starts at `first`, and leaves out `last_gap` numbers at its end.
fn copied(
    samples: &[Sample],
    first: u64,
    last_gap: u64,
) -> (BodyWriter, Vec<Captured<'_>>, Range<u64>) {
    let (mut body, mut all, mut next) = (BodyWriter::default(), Vec::new(), first);
    if samples.first().is_none_or(|sample| sample.gap > 0) {
        body.skip_to(first);
    }
    for sample in samples {
        let sequence = next + sample.gap;
        if sample.skips {
            body.skip_to(sequence);
        }
        let captured = Captured {
            id: sample.id_base.wrapping_add(sequence.into()),
            sequence,
            source: &sample.source,
            time_ns: sample.time_ns,
            message: sample.message(),
        };
        body.copy(&captured);
        all.push(captured);
        next = sequence + 1;
    }
    body.skip_to(next + last_gap);
    (body, all, first..next + last_gap)
}

/// A body of one message, and where that message's flags are in it.
fn single(message: Message<'_>) -> (Vec<u8>, usize) {
    let mut body = BodyWriter::default();
    body.start("s", 1);
    let flags = body.bytes().len();
    body.push(0, message);
    (body.bytes().to_vec(), flags)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn attributes_come_back_in_order(attributes in vec(prop::sample::select(ATTRIBUTES), 0..8)) {
        let mut writer = written(&[Attribute::Retain]);
        writer.clear();
        attributes.iter().for_each(|attribute| writer.push(*attribute));
        let (body, _) = single(Message::new("t", b"").with_attributes(writer.attributes()));
        let read = BodyReader::new(&body, 0).next().unwrap().message.attributes;
        prop_assert_eq!(read.collect::<Vec<_>>(), attributes);
    }

    #[test]
    fn pushed_messages_come_back_numbered_in_turn(
        runs in vec((vec(sample(), 0..8), prop_oneof![Just(u128::MAX), any::<u128>()]), 2),
        first in 0..u64::MAX / 2,
    ) {
        let mut body = BodyWriter::default();
        for (samples, first_id) in &runs {
            body.start("fleet", *first_id);
            let mut expected = Vec::new();
            for (index, sample) in (0_u64..).zip(samples) {
                let (time_ns, message) = (sample.time_ns, sample.message());
                body.push(time_ns, message);
                let id = first_id.wrapping_add(index.into());
                expected.push(Captured { id, sequence: first + index, source: "fleet", time_ns, message });
            }
            prop_assert_eq!(BodyReader::new(body.bytes(), first).collect::<Vec<_>>(), expected);
            prop_assert!(is_sound(body.bytes(), first..first + u64::from(body.count())));
        }
    }

    #[test]
    fn copies_keep_their_numbers_ids_and_sources(
        samples in vec(sample(), 0..8), first in 0..5_u64, last_gap in 0..3_u64,
    ) {
        let (body, expected, numbers) = copied(&samples, first, last_gap);
        prop_assert_eq!(body.count() as usize, expected.len());
        prop_assert_eq!(&body.messages().collect::<Vec<_>>(), &expected);
        prop_assert_eq!(BodyReader::new(body.bytes(), first).collect::<Vec<_>>(), expected);
        prop_assert!(is_sound(body.bytes(), numbers));
    }

    #[test]
    fn a_wrong_count_is_not_sound(samples in vec(sample(), 1..8), last_gap in 0..3_u64) {
        let (body, _, Range { start, end }) = copied(&samples, 10, last_gap);
        prop_assert!(!is_sound(body.bytes(), start..end - 1));
        prop_assert!(!is_sound(body.bytes(), start..end + 1));
    }

    #[test]
    fn a_body_with_a_byte_too_few_or_too_many_is_not_sound(samples in vec(sample(), 1..5), extra: u8) {
        let (body, _, numbers) = copied(&samples, 10, 0);
        for length in 0..body.bytes().len() {
            prop_assert!(!is_sound(&body.bytes()[..length], numbers.clone()), "{length}");
        }
        prop_assert!(!is_sound(&[body.bytes(), &[extra]].concat(), numbers));
    }

    #[test]
    fn a_changed_body_is_refused_or_reads_whole_and_in_order(
        samples in vec(sample(), 1..6),
        edits in vec((any::<Index>(), prop_oneof![0..18_u8, any::<u8>(), Just(255)], 0..3), 1..40),
        first in prop_oneof![Just(0), Just(u64::MAX - 10_000)],
    ) {
        let (body, _, numbers) = copied(&samples, first, 0);
        let mut all_edits = body.bytes().to_vec();
        for (place, byte, how) in edits {
            let mut one_edit = body.bytes().to_vec();
            for bytes in [&mut one_edit, &mut all_edits] {
                let at = place.index(bytes.len());
                bytes.splice(at..at + usize::from(how > 0), (how < 2).then_some(byte));
                let read: Vec<_> = BodyReader::new(bytes, first).collect();
                let attributes = read.iter().flat_map(|captured| captured.message.attributes);
                prop_assert!(attributes.count() <= read.len() * bytes.len());
                if is_sound(bytes, numbers.clone()) {
                    prop_assert!(read.is_sorted_by(|a, b| a.sequence < b.sequence));
                    prop_assert!(read.iter().all(|captured| numbers.contains(&captured.sequence)));
                }
            }
        }
    }
}

#[test]
fn an_unknown_flag_is_not_sound() {
    let (mut body, flags) = single(Message::new("t", b"{}"));
    assert!(is_sound(&body, 0..1));
    for unknown in 16..=u8::MAX {
        body[flags] = unknown;
        assert!(!is_sound(&body, 0..1), "{unknown}");
        assert_eq!(BodyReader::new(&body, 0).next(), None);
    }
}

#[test]
fn an_attribute_of_an_unknown_tag_or_the_wrong_shape_is_not_sound() {
    let writer = written(&[Attribute::Properties(b"\xff\xff")]);
    let (mut body, flags) = single(Message::new("t", b"").with_attributes(writer.attributes()));
    let tag = flags + 1 + size_of::<u32>();
    let properties = body[tag];
    for other in 0..=u8::MAX {
        body[tag] = other;
        assert_eq!(is_sound(&body, 0..1), other == properties, "{other}");
    }
}

#[test]
fn numbers_that_go_back_are_not_sound() {
    let mut body = BodyWriter::default();
    for sequence in [0, 2, 1, 2] {
        body.copy(&Captured { sequence, ..Captured::default() });
    }
    assert!(!is_sound(body.bytes(), 0..3));
}

#[test]
fn a_long_topic_is_cut_between_characters() {
    let topic = "é".repeat(40_000);
    let (body, _) = single(Message::new(&topic, b"{}"));
    let message = BodyReader::new(&body, 0).next().unwrap().message;
    assert_eq!((message.topic, message.payload), (&topic[..65_534], &b"{}"[..]));
}
