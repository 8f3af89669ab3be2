//! Each mistake in a dataset is reported at its key.

use crate::{assert_has, compile};

#[track_caller]
fn check(keys: &str, key: &str, message: &str) {
    let [mistake] = compile(keys).expect_err(keys).try_into().unwrap();
    assert_eq!(mistake.key, key, "{keys}");
    assert_has(&mistake.message, message);
}

#[test]
fn in_a_field() {
    for (field, key, message) in [
        ("type: float", "type", "unknown type `float`"),
        ("type: list<u7>", "type", "unknown type `u7`"),
        ("type: ts", "type", "needs a `unit`"),
        ("type: record", "type", "needs `fields`"),
        ("type: u8, from: $.a.b", "from", "did you mean `/a/b`"),
        ("type: u8, from: /a~", "from", "`~0`"),
        ("type: u8, from: ^/a", "from", "needs `explode`"),
        ("type: u8, default: 300", "default", "outside its type's range"),
        ("type: u8, default: 3, max: 2", "default", "outside `min` and `max`"),
        ("type: u8, default: 3, required: true", "default", "never takes"),
        ("type: u8, min: 2, max: 1", "max", "below `min`"),
        ("type: u8, min: low", "min", "must be a number"),
        ("type: str, max: 1", "max", "for numbers"),
        ("type: str, encoding: hex", "encoding", "for `bytes`"),
        ("type: u64, unit: s", "unit", "for a `ts`"),
        ("type: str, scale: 2", "scale", "for numbers"),
        ("type: u8, offset: much", "offset", "must be a number"),
        ("type: u8, map: { high: 300 }", "map", "the value for `high` is 300"),
        ("type: u8, expr: '1', from: /a", "from", "in place of `from`"),
        ("type: u8, from: '#'", "from", "needs `explode`"),
        ("type: ts, format: '%F %T'", "format", "set `timezone`"),
        ("type: ts, format: '%T', timezone: UTC", "format", "cannot read a time"),
        ("type: ts, format: '%Y-%m-%d %H:%m', timezone: UTC", "format", "`%M` the minute"),
        ("type: ts, format: '%F %I:%M', timezone: UTC", "format", "no `%p`"),
        ("type: ts, format: '%s', unit: s", "format", "in place of `unit`"),
        ("type: json, fields: []", "fields", "for a `record`"),
        ("type: ts, unit: rfc3339, timezone: Mars/Gale", "timezone", "unknown time zone"),
        ("type: record, fields: [{ name: '', type: u8 }]", "fields.0.name", "needs a name"),
    ] {
        check(&format!("fields: [{{ name: v, {field} }}]"), &format!("fields.0.{key}"), message);
    }
    check("fields: [{ name: v, type: u8 }, { name: v, type: u8 }]", "fields.1.name", "already");
    let in_a_list = "explode: { path: '' }, \
                     fields: [{ name: v, type: list<record>, fields: [{ name: x, type: u8, from: ^/x }] }]";
    check(in_a_list, "fields.0.fields.0.from", "within a list");
}

#[test]
fn elsewhere() {
    for (keys, key, message) in [
        ("identity: { a: '{topic}' }", "identity.a", "`{topic.N}`"),
        ("identity: { a: '{topic.1' }", "identity.a", "pairs"),
        ("identity: { a: '' }", "identity.a", "empty"),
        ("identity: { dataset: x }", "identity.dataset", "built in"),
        ("identity: { _topic: x }", "identity._topic", "built in"),
        ("time: { field: ts, unit: s }", "time.field", "`/ts`"),
        ("time: { field: /t, unit: s, timezone: UTC }", "time.timezone", "rfc3339"),
        ("explode: { path: ^/a }", "explode.path", "`path`"),
        ("explode: { path: /a }, quality: { field: ../../q }", "quality.field", "no further"),
        ("identity: { a: { template: x, split: '' } }", "identity.a.split", "between the parts"),
        ("time: { field: /t }", "time", "`unit` is missing"),
        ("quality: { field: /q, map: { '1': god } }", "quality.map", "did you mean `good`"),
        ("where: _tpoic == 'a'", "where", "did you mean `_topic`"),
        ("decode: raw, where: a > 1", "where", "reads a record"),
        ("quality: { field: q }", "quality.field", "`/q`"),
        ("event_id: { key: [] }", "event_id.key", "at least one"),
        ("event_id: { key: [^/seq] }", "event_id.key.0", "unknown level or field"),
        ("event_id: { key: [/seq] }", "event_id.key.0", "unknown level or field"),
        ("event_id: { key: [seq] }, fields: []", "event_id.key.0", "unknown level or field"),
        ("decode: text, explode: { path: '' }", "explode", "`decode: json`"),
        ("decode: raw, fields: []", "fields", "reads a record"),
        ("decode: object_ref, identity: { a: '{/a}' }", "identity.a", "reads a record"),
    ] {
        check(keys, key, message);
    }
}

#[test]
fn what_is_too_deep_or_too_many_is_refused_at_its_limit() {
    let time = |steps| format!("time: {{ unit: s, field: {} }}", "/a".repeat(steps));
    assert!(compile(&time(64)).is_ok());
    check(&time(65), "time.field", "limit of 64 levels");
    check(&time(30_000), "time.field", "limit of 64 levels");
    let half = "/a".repeat(33);
    let inner = format!("fields: [{{ name: x, type: u8, from: {half} }}]");
    let outer = format!("fields: [{{ name: r, type: record, from: {half}, {inner} }}]");
    check(&outer, "fields.0.fields.0.from", "limit of 64 levels");

    let lists = |depth| {
        format!("fields: [{{ name: v, type: {}u8{} }}]", "list<".repeat(depth), ">".repeat(depth))
    };
    assert!(compile(&lists(64)).is_ok());
    check(&lists(30_000), "fields.0.type", "at most 64 levels deep");

    let levels: String = (0..257).map(|n| format!("l{n}: x, ")).collect();
    check(&format!("identity: {{ {levels} }}"), "identity", "at most 256 levels");
    check(&format!("event_id: {{ key: [{}] }}", "a,".repeat(257)), "event_id.key", "at most 256");
    check(&format!("identity: {{ a: '{}' }}", "{/a}".repeat(65)), "identity.a", "64 placeholders");
}

#[test]
fn a_field_whose_name_is_taken_is_warned_of() {
    let warned = |keys: &str| -> Vec<String> {
        compile(keys).unwrap().warnings().iter().map(|warning| warning.key.clone()).collect()
    };
    let fields = "fields: [{ name: a, type: u8 }, { name: _event_time, type: u8 }, \
                  { name: r, type: record, fields: [{ name: a, type: u8 }] }]";
    assert_eq!(
        warned(&format!("identity: {{ a: x }}, {fields}")),
        ["fields.0.name", "fields.1.name"]
    );
    assert_eq!(warned("decode: text, identity: { value: x }"), ["identity.value"]);
    assert!(warned("identity: { value: x }").is_empty());
}

#[test]
fn all_at_once() {
    let keys = "identity: { a: '{x}' }, fields: [{ name: v, type: int }], quality: { field: q }";
    let found: Vec<_> = compile(keys).unwrap_err().into_iter().map(|mistake| mistake.key).collect();
    assert_eq!(found, ["identity.a", "fields.0.type", "quality.field"]);
}
