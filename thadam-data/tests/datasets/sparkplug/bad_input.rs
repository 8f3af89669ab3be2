//! Payloads and topics that are not what Sparkplug says.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::strict::check_envelope;

#[test]
fn a_broken_protobuf_gives_a_reason_and_no_event() {
    let good = named("a").double(13, 1.0);
    let whole = payload(0, [good.clone()]);
    let compressed = Fields::default().bytes(4, "SPBV1.0_COMPRESSED").bytes(5, "junk");
    let cases = [
        (whole[..whole.len() - 3].to_vec(), "it is cut short"),
        (br#"{"online":true}"#.to_vec(), "a wire type that Sparkplug never uses"),
        ([&[8][..], &[0xff; 11]].concat(), "over ten bytes"),
        (vec![0x12, 0xff, 0xff, 0xff, 0xff, 0x0f], "it is cut short"),
        (payload(0, [good, named("b").bytes(13, "x")]), "the wrong wire type"),
        (compressed.0, "its compressed body is damaged"),
    ];
    for (payload, expected) in cases {
        assert_has(stage("").send("NDATA/n", payload).reason(), expected);
    }
}

#[test]
fn a_value_that_does_not_fit_its_datatype_is_never_an_event() {
    let typed = |datatype| named("a").number(4, datatype);
    let columns = Fields::default().bytes(2, "x").number(3, INT16);
    let nested = (0..17).fold(Fields::default(), |inner, _| {
        Fields::default().bytes(2, named("t").bytes(18, inner))
    });
    let cases = [
        (typed(1).number(10, 300), "too large for its datatype"),
        (typed(7).number(11, 1 << 32), "too large for its datatype"),
        (typed(DOUBLE).number(10, 1), "not of its datatype"),
        (typed(99).number(10, 1), "none of Sparkplug's"),
        (named("a").number(10, 65534), "has no datatype"),
        (typed(12).bytes(15, [0xff]), "not UTF-8"),
        (typed(13).number(11, 1 << 60), "outside the years"),
        (typed(23).bytes(16, [1, 2, 3]), "ends within an element"),
        (typed(32).bytes(16, [0xff, 0xff, 0xff, 0xff, 1]), "cut short"),
        (typed(33).bytes(16, "a\0b"), "cut short"),
        (typed(16).bytes(17, columns.bytes(4, [])), "one value for each column"),
        (typed(19).bytes(18, nested), "deeper than the limit"),
        (named(&"n".repeat(1025)).number(14, 1), "over 1,024 bytes"),
        (Fields::default().number(14, 1), "neither a name nor an alias"),
    ];
    for (metric, expected) in cases {
        assert_has(stage("").send("NDATA/n", payload(0, [metric])).reason(), expected);
    }
}

#[test]
fn a_data_set_that_repeats_a_long_name_is_cut_off() {
    let columns = Fields::default().bytes(2, "x".repeat(1 << 20)).number(3, INT16);
    let row = Fields::default().bytes(1, Fields::default().number(1, 1));
    let table = (0..10_000).fold(columns, |table, _| table.bytes(4, &row));
    let given = stage("").send("NDATA/n", payload(0, [named("a").bytes(17, table)]));
    assert_has(given.reason(), "over 16 MiB");
}

#[test]
fn a_topic_that_is_not_sparkplugs_is_named_as_the_cause() {
    for topic in ["NDATA", "NDATA/n/d", "DDATA/n", "DDATA/n/", "XDATA/n", "NFOO/n", "DDATA/n/d/e"] {
        assert_has(stage("").send(topic, birth(0, ["a"])).reason(), "the topic is not");
    }
}

#[test]
fn fields_that_are_not_known_are_skipped() {
    let metric = aliased(1).bytes(1, "a").bytes(8, "meta").double(40, 0.0).double(13, 2.5);
    let bytes = Fields(payload(0, [metric])).number(99, 1).bytes(6, "extension");
    assert_eq!(stage("").send("NDATA/n", bytes).values(), json!([["a", 2.5]]));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn altered_messages_give_only_whole_envelopes(changes: Vec<(usize, u8)>) {
        let mut stage = stage("");
        for (topic, mut payload, _) in vectors(TAHU).into_iter().take(3) {
            for &(at, byte) in changes.iter().take(2) {
                let at = at % payload.len();
                payload[at] = byte;
            }
            for envelope in stage.send_on(&topic, payload).envelopes {
                check_envelope(envelope.as_bytes());
            }
        }
    }
}
