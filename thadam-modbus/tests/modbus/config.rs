//! Mistakes in the source's config.

use crate::support::{parse, yaml};

const UNIT: &str = "{ unit: 1, points: [{ name: a, reference: 40001 }] }";

#[track_caller]
fn assert_refused(config: &str, key: &str, advice: &str) {
    let problems = parse(&yaml(config, "")).err().unwrap_or_else(|| panic!("it takes {config}"));
    assert!(problems.contains(key) && problems.contains(advice), "{config}\n{problems}");
}

#[test]
fn a_point_is_never_guessed_at() {
    for (point, key, advice) in [
        ("address: 1", "address", "either a `reference`"),
        ("reference: 40001, table: holding", "reference", "either a `reference`"),
        ("reference: 40000", "reference", "count from 1"),
        ("reference: 20001", "reference", "0 (coil)"),
        ("reference: 465537", "reference", "count from 1"),
        ("reference: 4000001", "reference", "four or five digits"),
        ("reference: 0x9C41", "reference", "four or five digits"),
        ("reference: 465536, type: f32", "reference", "beyond the table"),
        ("reference: 100, type: u16", "type", "is a `bool`"),
        ("reference: 10001, bit: 1", "bit", "for a register"),
        ("reference: 40001, bit: 16", "bit", "0 to 15"),
        ("reference: 40001, bit: 1, type: u32", "type", "is a `bool`"),
        ("reference: 40001, type: str", "points", "needs a `length`"),
        ("reference: 40001, length: 2", "length", "for a `str`"),
        ("reference: 40001, type: str, length: 126", "type", "`max_registers`"),
        ("reference: 40001, order: ACBD", "order", "ABCD"),
        ("reference: 40001 }, { name: a, reference: 40002", "name", "already has a point"),
    ] {
        let units = format!("units: [{{ unit: 1, points: [{{ name: a, {point} }}] }}]");
        assert_refused(&format!("url: 'tcp://meter', {units}"), key, advice);
    }
}

#[test]
fn a_bus_that_cannot_be_polled_is_refused() {
    for (keys, key, advice) in [
        ("every: 1s", "config", "either `url` or `serial`"),
        ("url: 'tcp://a', serial: { path: /dev/ttyS0 }", "config", "either `url` or `serial`"),
        ("url: 'meter:502'", "url", "tcp://HOST"),
        ("url: 'tcp://meter/1'", "url", "tcp://HOST"),
        ("url: 'tcp://a', every: 0", "every", "1ms to 1d"),
        ("url: 'tcp://a', timeout: 0", "timeout", "1ms to 1m"),
        ("url: 'tcp://a', max_registers: 126", "max_registers", "1 to 125"),
        ("serial: { path: /dev/ttyS0, baud: 0 }", "serial", "at least 600"),
        ("serial: { path: /dev/ttyS0, stop_bits: 3 }", "serial", "1 or 2"),
    ] {
        assert_refused(&format!("{keys}, units: [{UNIT}]"), key, advice);
    }
    for (units, key, advice) in [
        (String::new(), "units", "name a unit"),
        ("{ unit: 1, points: [] }".to_owned(), "points", "name a point"),
        (format!("{UNIT}, {UNIT}"), "units", "another unit has this topic"),
        (UNIT.replace("unit: 1", "unit: 0"), "unit", "broadcast"),
        (UNIT.replace("unit: 1", "unit: 1, topic: 'a/#'"), "topic", "no `+`, `#`"),
    ] {
        assert_refused(&format!("url: 'rtu+tcp://a', units: [{units}]"), key, advice);
    }
}

#[test]
fn two_sources_cannot_share_a_serial_port() {
    let bus = format!("serial: {{ path: /dev/ttyS0 }}, units: [{UNIT}]");
    let two = format!("{bus} }} }}, {{ id: other, kind: modbus, config: {{ {bus}");
    assert_refused(&two, "serial.path", "already used");
}
