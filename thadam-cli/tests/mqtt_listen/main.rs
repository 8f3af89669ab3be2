//! The `mqtt_listen` source in the real binary.

mod reload;

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use conformance::{Broker, Output, PATIENCE, Port, Process, Thadam, wait_until};
use serde_json::Value;

const BINARY: &str = env!("CARGO_BIN_EXE_thadam");
const TO_FILE: &str = "datasets: [{ id: all, match: { source: devices } }]
sinks: [{ id: out, kind: file, config: { path: events } }]";

fn listener(keys: &str, rest: &str) -> (Thadam, Port) {
    let port = Port::reserve().unwrap();
    let thadam = Thadam::new(BINARY).with_config(format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
sources: [{{ id: devices, kind: mqtt_listen, config: {{ listen: '{}', {keys} }} }}]
{rest}
",
        port.address()
    ));
    (thadam, port)
}

/// Sends a short packet of MQTT 3.1.1, and returns the first four bytes of its answer.
fn ask(socket: &mut TcpStream, first: u8, body: &[u8]) -> [u8; 4] {
    socket.write_all(&[&[first, body.len() as u8], body].concat()).unwrap();
    let mut answer = [0; 4];
    socket.read_exact(&mut answer).unwrap();
    answer
}

/// `texts` are the client id, and then any name and password. Also returns the CONNACK's code.
fn connect(address: SocketAddr, texts: &[&str]) -> (TcpStream, u8) {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut body =
        [b"\0\x04MQTT\x04", &[if texts.len() > 1 { 0xc2 } else { 2 }, 0, 0][..]].concat();
    texts
        .iter()
        .for_each(|text| body.extend([0, text.len() as u8].into_iter().chain(text.bytes())));
    let code = ask(&mut socket, 0x10, &body)[3];
    (socket, code)
}

fn publish(socket: &mut TcpStream, number: u8) {
    let body = [b"\0\x01a\0", &[number][..], format!(r#"{{"n":{number}}}"#).as_bytes()].concat();
    assert_eq!(ask(socket, 0x32, &body), [0x40, 2, 0, number]);
}

#[test]
fn what_was_acknowledged_survives_a_kill() {
    let (thadam, port) = listener("", TO_FILE);
    let mut running = thadam.start();
    thadam.wait_ready();
    let mut socket = connect(port.address(), &["pump"]).0;
    (1..=100).for_each(|number| publish(&mut socket, number));
    running.kill();
    let _running = thadam.start();
    wait_until("all are delivered", || {
        let events = thadam.read("events");
        (1..=100).all(|n| [',', '}'].iter().any(|end| events.contains(&format!("\"n\":{n}{end}"))))
    });
}

#[test]
fn a_command_from_a_cloud_broker_reaches_a_subscribed_device() {
    let (cloud, port) = (Broker::start().unwrap(), Port::reserve().unwrap());
    let (address, here, there) = (port.address(), port.url(), cloud.url());
    let config = format!(
            "version: 1
pipeline: {{ name: test, data_dir: data }}
sources:
  - {{ id: devices, kind: mqtt_listen, config: {{ listen: '{address}', topics: ['data/#'] }} }}
  - {{ id: cloud, kind: mqtt, config: {{ url: '{there}', client_id: in, topics: [a] }} }}
datasets:
  - {{ id: readings, match: {{ source: devices }}, decode: raw }}
  - {{ id: commands, match: {{ source: cloud, topic: a }}, decode: raw }}
sinks:
  - {{ id: up, kind: mqtt_forward, config: {{ url: '{there}', client_id: up, topic: up, datasets: [readings] }} }}
  - {{ id: down, kind: mqtt_forward, config: {{ url: '{here}', client_id: down, datasets: [commands] }} }}
"
        );
    let thadam = Thadam::new(BINARY).with_config(config);
    let _running = thadam.start();
    thadam.wait_ready();
    let mut pump = connect(address, &["pump"]).0;
    ask(&mut pump, 0x82, b"\0\x01\0\x01a\0");
    publish(&mut connect(cloud.address(), &["operator"]).0, 7);
    let mut rest = [0; 13];
    pump.read_exact(&mut rest).unwrap();
    assert_eq!(&rest, b"\0\x30\x0a\0\x01a{\"n\":7}");
}

#[test]
fn a_sink_that_would_feed_the_listener_its_own_messages_is_refused() {
    let thadam = Thadam::new(BINARY).with_config(
        "version: 1
pipeline: { name: test, data_dir: data }
sources: [{ id: devices, kind: mqtt_listen, config: { listen: '127.0.0.1:1883' } }]
datasets: [{ id: all, match: { source: devices }, decode: raw }]
sinks: [{ id: out, kind: mqtt_forward, config: { url: 'mqtt://localhost', client_id: out } }]
",
    );
    let problems = thadam.exec(&["validate", Thadam::CONFIG]).expect_code(2).stderr;
    assert!(problems.contains("feed itself"), "{problems}");
}

#[test]
#[ignore = "needs strace"]
fn no_acknowledgement_is_written_before_its_sync_has_ended() {
    let (thadam, port) = listener("", TO_FILE);
    let mut strace = Command::new("strace");
    // With `-D` the traced program is the child, so that it is the one to be stopped.
    strace.args(["-D", "-f", "-y", "-etrace=fdatasync,fsync,recvfrom,sendto"]);
    strace.args(["-einject=fdatasync:delay_enter=20000", "-o"]).arg(thadam.path("trace"));
    let mut running = Process::spawn(strace.args([BINARY, "run"]).arg(thadam.path(Thadam::CONFIG)));
    thadam.wait_ready();
    let mut socket = connect(port.address(), &["pump"]).0;
    (1..=20).for_each(|number| publish(&mut socket, number));
    running.terminate();
    wait_until("the trace is whole", || thadam.read("trace").contains("SIGTERM"));

    let trace = thadam.read("trace");
    let (mut syncing_thread, mut is_synced, mut acknowledgements) = (None, false, 0);
    for line in trace.lines() {
        let thread = line.split(' ').next();
        if line.contains(r#"{\"n\":"#) {
            (syncing_thread, is_synced) = (None, false);
        } else if line.contains("sync(") && line.contains(".seg>") {
            syncing_thread = thread;
        } else if line.contains("sendto(") && line.contains(r#""@\2\0"#) {
            assert!(std::mem::take(&mut is_synced), "{line} is early:\n{trace}");
            acknowledgements += 1;
        }
        is_synced |= thread == syncing_thread && line.contains("= 0");
    }
    assert_eq!(acknowledgements, 20, "{trace}");
}

#[test]
fn clients_cannot_take_the_file_descriptors_that_the_wal_needs_or_flood_the_log() {
    let (thadam, port) = listener("", TO_FILE);
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -n 200; exec "$0" run "$1""#, BINARY]);
    let running = Process::spawn(shell.arg(thadam.path(Thadam::CONFIG)));
    thadam.wait_ready();
    let admitted = |_| Some(connect(port.address(), &[""])).filter(|(_, code)| *code == 0);
    let mut sockets: Vec<_> = (0..110).filter_map(admitted).collect();
    assert_eq!(sockets.len(), 100);
    publish(&mut sockets[0].0, 1);
    wait_until("it is delivered", || !thadam.read("events").is_empty());
    assert_eq!(running.log().matches("too many clients").count(), 1);
}

#[test]
fn passwd_sets_changes_and_removes_the_logins_of_a_running_listener() {
    let (thadam, port) = listener("password_file: passwords", TO_FILE);
    let passwd = |arguments: &[&str], input: &str, code| {
        thadam
            .exec_with_input(&[&["passwd", "passwords"], arguments].concat(), input)
            .expect_code(code)
    };
    passwd(&["ann"], "first\n", 0);
    let _running = thadam.start();
    thadam.wait_ready();
    let code = |name, password| connect(port.address(), &["", name, password]).1;
    assert_eq!(code("ann", "first"), 0);

    passwd(&["bob"], "other", 0);
    passwd(&["ann"], "second\r\n", 0);
    assert_eq!([code("ann", "first"), code("ann", "second"), code("bob", "other")], [4, 0, 0]);
    passwd(&["bob", "--delete"], "", 0);
    assert_eq!(code("bob", "other"), 4);

    passwd(&["bob", "--delete"], "", 1);
    passwd(&["a:b"], "x", 2);
    passwd(&["ann"], "\n", 2);
    assert_eq!(code("ann", "second"), 0);
}

#[test]
#[ignore = "needs mosquitto"]
fn mosquitto_reads_what_passwd_writes() {
    let thadam = Thadam::new(BINARY);
    thadam.exec_with_input(&["passwd", "passwords", "ann"], "secret").expect_code(0);
    let port = Port::reserve().unwrap();
    let (number, file) = (port.address().port(), thadam.path("passwords"));
    let lines =
        format!("user root\nlistener {number} 127.0.0.1\npassword_file {}\n", file.display());
    let mut mosquitto = Command::new("/usr/sbin/mosquitto");
    let broker = Process::spawn(mosquitto.arg("-c").arg(thadam.write("mosquitto.conf", lines)));
    broker.wait_for_log("running");
    let code = |password| connect(port.address(), &["", "ann", password]).1;
    assert_eq!([code("secret"), code("wrong")], [0, 5]);
}

#[test]
#[cfg(feature = "modbee")]
fn client_events_fill_the_table_of_clients_and_no_other_dataset() {
    let rest = "datasets:
  - { id: readings, match: { source: devices } }
  - { id: events, match: { source: devices, topic: '$thadam/events/#' } }
sinks:
  - { id: readings, kind: file, config: { path: readings, datasets: [readings] } }
  - { id: events, kind: file, config: { path: events, datasets: [events] } }
  - { id: table, kind: modbee_clients, config: { path: clients.json, datasets: [events] } }";
    let (thadam, port) = listener("client_events: true", rest);
    let _running = thadam.start();
    thadam.wait_ready();
    let mut socket = connect(port.address(), &["pump"]).0;
    publish(&mut socket, 1);
    ask(&mut socket, 0x82, b"\0\x01\0\x08cmd/pump\x02");
    let table = || Output::of(&mut thadam.command(&["clients", Thadam::CONFIG]), "").stdout;
    wait_until("its subscription is shown", || table().contains("cmd/pump"));
    drop(socket);

    wait_until("it has gone", || thadam.json_lines("events").len() == 4);
    let kind = |event: &Value| event["event"].as_str().unwrap().to_owned();
    let kinds: Vec<_> = thadam.json_lines("events").iter().map(kind).collect();
    assert_eq!(kinds, ["started", "connected", "subscribed", "disconnected"]);
    thadam.wait_status(|status| status["sinks"][0]["waiting"] == 0);
    assert_eq!(thadam.json_lines("readings").len(), 1);
}
