//! From stored polls to events, with today's points.

use serde_json::{Value, json};
use thadam_core::message::Message;

use crate::support::{parse, yaml};

/// Unit 1: holding registers 0 to 3, and coils 8 to 17. This is the layout's version 1, for good.
const STORED: &[u8] = &[
    1, 1, 3, 0, 0, 0, 4, 0x42, 0xF6, 0xE9, 0x79, 0x41, 0x20, 0xFF, 0xFE, 1, 0, 8, 0, 10, 0x05, 0x02,
];

fn config(points: &str, dataset: &str) -> String {
    yaml(&format!("url: 'tcp://meter', units: [{{ unit: 1, points: [{points}] }}]"), dataset)
}

/// The quality and the record of each event, or the reason for quarantine.
fn decode(yaml: &str, topic: &str, payload: &[u8]) -> Vec<Value> {
    let mut batch = parse(yaml).unwrap().batch_for(0);
    batch.add("bus", [Message::new(topic, payload)]);
    let (mut all, mut events) = (Vec::new(), batch.events());
    while let Some(event) = events.read() {
        let record: Value = serde_json::from_slice(event.record().unwrap()).unwrap();
        all.push(json!([event.quality().name(), record]));
    }
    all.extend(batch.undecodable().iter().map(|fault| json!(fault.reason)));
    all
}

fn record(points: &str, dataset: &str) -> Value {
    decode(&config(points, dataset), "bus/1", STORED).remove(0)
}

fn schema(yaml: &str) -> Vec<String> {
    let pipeline = parse(yaml).unwrap();
    let fields = pipeline.datasets[0].schema().fields.iter().flatten();
    fields.map(|field| format!("{} {}", field.name, field.field_type)).collect()
}

#[test]
fn a_poll_in_the_first_layout_is_read() {
    let points = "{ name: f, reference: 40001, type: f32 }, { name: i, reference: 40004, type: i16 },
        { name: s, reference: 40003, type: str, length: 1 }, { name: low, reference: 40004, bit: 0 },
        { name: high, reference: 40004, bit: 8 }, { name: swapped, reference: 40004, bit: 8, order: BADC },
        { name: on, reference: 00009 }, { name: off, reference: 000010 }, { name: last, reference: 18 }";
    let expected = json!({
        "f": 123.456, "i": -2, "s": "A", "low": false, "high": true, "swapped": false,
        "on": true, "off": false, "last": true,
    });
    assert_eq!(record(points, ""), json!(["good", expected]));
}

#[test]
fn a_point_that_an_older_poll_lacks_is_null_and_never_good() {
    let lacking = "{ name: b, reference: 40004, type: u32 }, { name: c, reference: 30001 }";
    assert_eq!(record(lacking, ""), json!(["bad", { "b": null, "c": null }]));
    assert_eq!(
        record(&format!("{{ name: a, reference: 40004 }}, {lacking}"), ""),
        json!(["uncertain", { "a": 65534, "b": null, "c": null }])
    );
}

#[test]
fn a_float_that_is_not_finite_and_text_that_is_not_utf8_are_null_and_never_good() {
    for point in
        ["reference: 40003, type: f32, order: CDAB", "reference: 40004, type: str, length: 1"]
    {
        assert_eq!(record(&format!("{{ name: a, {point} }}"), ""), json!(["bad", { "a": null }]));
    }
}

#[test]
fn a_value_is_never_put_together_from_two_replies() {
    let stored = [1, 1, 3, 0, 0, 0, 1, 0, 1, 3, 0, 1, 0, 1, 0, 2];
    let config = config("{ name: a, reference: 40001, type: u32 }", "");
    assert_eq!(decode(&config, "bus/1", &stored), [json!(["bad", { "a": null }])]);
}

#[test]
fn what_is_no_poll_of_a_configured_unit_goes_to_quarantine() {
    let config = config("{ name: a, reference: 40001 }", "");
    for (topic, payload, reason) in [
        ("bus/2", STORED, "no unit of the source has this topic"),
        ("bus/1", &STORED[..STORED.len() - 1], "cut short"),
        ("bus/1", &[2, 1], "a layout that this version reads"),
    ] {
        let decoded = decode(&config, topic, payload).remove(0);
        assert!(decoded.as_str().is_some_and(|it| it.contains(reason)), "{decoded}");
    }
}

#[test]
fn the_other_keys_of_a_dataset_work_on_the_points() {
    let points = "{ name: raw, reference: 40004, type: i16 }, { name: gone, reference: 40009 }";
    let fields = "fields: [{ name: t, from: /raw, type: f64, scale: 0.1 }, { name: cold, type: bool, expr: t < 0 }]";
    assert_eq!(record(points, fields), json!(["uncertain", { "t": -0.2, "cold": true }]));
    assert!(decode(&config(points, "where: raw > 0"), "bus/1", STORED).is_empty());

    let each = "explode: { path: '' }, fields: [{ name: point, from: '#', type: str }, { name: value, from: '', type: f64 }]";
    assert_eq!(
        decode(&config(points, each), "bus/1", STORED),
        [
            json!(["uncertain", { "point": "raw", "value": -2 }]),
            json!(["uncertain", { "point": "gone", "value": null }])
        ]
    );
}

#[test]
fn the_schema_is_the_points_of_the_units_that_a_dataset_takes() {
    let units = "url: 'tcp://meter', units: [
        { unit: 1, points: [{ name: a, reference: 40001, type: f32 }, { name: b, reference: 40001 },
            { name: c, reference: 40001, type: u64 }, { name: on, reference: 10001 }] },
        { unit: 2, points: [{ name: a, reference: 40001, type: u32 }, { name: b, reference: 40001, type: i16 },
            { name: c, reference: 40001, type: i16 }, { name: s, reference: 40003, type: str, length: 1 }] }]";
    let all = yaml(units, "");
    assert_eq!(schema(&all), ["a f64", "b i64", "c json", "on bool", "s str"]);
    let one = all.replace("source: bus }", "source: bus, topic: bus/2 }");
    assert_eq!(schema(&one), ["a u32", "b i16", "c i16", "s str"]);

    let expected = json!({ "a": 0x42F6_E979, "b": 0x42F6, "c": 0x42F6, "on": null, "s": "A" });
    assert_eq!(decode(&all, "bus/2", STORED), [json!(["good", expected])]);
}

#[test]
fn a_name_that_is_no_point_is_refused_wherever_it_stands() {
    let config = |dataset| config("{ name: power, reference: 40001 }", dataset);
    let derived = "}, { id: slow, from: all, aggregate: { every: 1m, fields: { powr: [mean] } }";
    let filtered = config("").replace("source: bus }", "source: bus, where: powr > 0 }");
    let configs = [
        "fields: [{ name: powr, type: u16 }]",
        "fields: [{ name: a, from: /powr, type: u16 }]",
        "fields: [{ name: power, type: u16 }, { name: a, type: u16, expr: powr }]",
        "where: powr > 0",
        "identity: { a: '{/powr}' }",
        "time: { field: /powr, unit: s }",
        "event_id: { key: [powr] }",
        derived,
    ];
    for yaml in configs.map(config).into_iter().chain([filtered]) {
        let problems = parse(&yaml).err().expect(&yaml);
        assert!(problems.contains("`powr`; did you mean `power`?"), "{problems}");
    }
}

#[test]
fn a_dataset_cannot_decode_a_poll_another_way() {
    for key in ["decode: raw", "decode: cbor", "decompress: gzip"] {
        let problems = parse(&config("{ name: a, reference: 40001 }", key)).err().unwrap();
        assert!(problems.contains("the source `bus` decodes its own messages"), "{problems}");
    }
}
