//! The source against pymodbus, whose encoder also makes the values.

use std::process::Command;

use conformance::{Port, Process, Scratch, wait_until};
use serde_json::json;
use thadam_core::runtime::status::State;

use crate::support::{PATIENT, Polling, yaml};

const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/tools/pymodbus/bin/python");

fn serve(kind: &str, place: &str) -> Process {
    let script = include_str!("pymodbus_server.py");
    let server = Process::spawn(Command::new(PYTHON).args(["-c", script, kind, place]));
    server.wait_for_log("serving");
    server
}

/// Two serial ports, `near` and `far`, with a cable between them.
fn cable(folder: &Scratch) -> Process {
    let ends = ["near", "far"].map(|end| folder.path(end));
    let addresses = ends.each_ref().map(|end| format!("pty,raw,echo=0,link={}", end.display()));
    let socat = Process::spawn(Command::new("socat").args(addresses));
    wait_until("the ports are there", || ends.iter().all(|end| end.exists()));
    socat
}

fn reads_every_table_type_and_order(link: &str) {
    let values = [
        ("u16", 1, json!(65001)),
        ("i16", 1, json!(-12345)),
        ("u32", 2, json!(4_000_000_001_u32)),
        ("i32", 2, json!(-2_000_000_001)),
        ("f32", 2, json!(123.456)),
        ("u64", 4, json!(18_000_000_000_000_000_001_u64)),
        ("i64", 4, json!(-9_000_000_000_000_000_001_i64)),
        ("f64", 4, json!(-std::f64::consts::E)),
    ];
    let (mut points, mut expected) = (Vec::new(), json!({ "quality": "uncertain" }));
    let mut add = |table: &str, address: u16, keys: &str, value| {
        let name = format!("{table}{address}");
        points.push(format!("{{ name: {name}, table: {table}, address: {address}, {keys} }}"));
        expected[name] = value;
    };
    for (table, last) in [("holding", json!(null)), ("input", json!(77))] {
        let mut address = 0;
        for (name, registers, value) in &values {
            for order in ["ABCD", "CDAB", "BADC", "DCBA"] {
                add(table, address, &format!("type: {name}, order: {order}"), value.clone());
                address += registers;
            }
        }
        add(table, address, "type: str, length: 4", json!("PM-5560"));
        add(table, address + 4, "type: u16", last);
    }
    for address in 2..13 {
        add("coil", address, "", json!(address % 3 == 0));
        add("discrete", address, "", json!(address % 3 != 0));
    }
    let units = format!("units: [{{ unit: 1, points: [{}] }}]", points.join(","));
    let polling = Polling::of(&yaml(&format!("{link}, {PATIENT}, {units}"), ""));
    assert_eq!(polling.wait_for_events(3)[..3], vec![expected; 3]);
}

#[test]
#[ignore = "needs pymodbus: .ci/run install_pymodbus"]
fn every_table_type_and_order_is_read_over_tcp_in_both_framings() {
    for scheme in ["tcp", "rtu+tcp"] {
        let port = Port::reserve().unwrap();
        let _server = serve(scheme, &port.address().port().to_string());
        reads_every_table_type_and_order(&format!("url: '{scheme}://{}'", port.address()));
    }
}

#[test]
#[ignore = "needs socat, and pymodbus: .ci/run install_pymodbus"]
fn every_table_type_and_order_is_read_over_a_serial_port() {
    let folder = Scratch::default();
    let _cable = cable(&folder);
    let _server = serve("serial", folder.path("far").to_str().unwrap());
    let near = folder.path("near");
    reads_every_table_type_and_order(&format!("serial: {{ path: {near:?}, baud: 19200 }}"));
}

#[test]
#[ignore = "needs socat, and pymodbus: .ci/run install_pymodbus"]
fn a_serial_port_has_one_client_and_is_opened_again_after_a_replug() {
    let folder = Scratch::default();
    let plug_in = || (cable(&folder), serve("serial", folder.path("far").to_str().unwrap()));
    let units = "units: [{ unit: 1, points: [{ name: a, reference: 40001 }] }]";
    let near = folder.path("near");
    let config = yaml(&format!("serial: {{ path: {near:?} }}, every: 20ms, {units}"), "");
    let reading = json!({ "a": 65001, "quality": "good" });
    let (mut socat, server) = plug_in();
    let polling = Polling::of(&config);
    polling.wait_for_event(&reading);

    let second = Polling::of(&config);
    wait_until("the second is refused", || {
        second.source().last_error.is_some_and(|it| it.contains("another program has the port"))
    });
    drop(second);

    socat.terminate();
    drop(server);
    polling.pipeline.wait_status(|status| status.sources[0].plugin.state == State::Retrying);
    let _again = plug_in();
    polling.pipeline.wait_ready();
    polling.wait_for_event(&reading);
}
