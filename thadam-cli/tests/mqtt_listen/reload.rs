//! `thadam reload`, with devices connected.

use std::collections::BTreeSet;
use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;

use conformance::{Broker, Output, Port, Process, Relay, Signal, Thadam, wait_until};

use crate::{TO_FILE, ask, connect, listener, publish};

fn reload(thadam: &Thadam) -> Output {
    thadam.exec(&["reload", Thadam::CONFIG])
}

fn edit(thadam: &Thadam, from: &str, to: &str) {
    let config = thadam.read(Thadam::CONFIG);
    assert!(config.contains(from), "{from}");
    thadam.write(Thadam::CONFIG, config.replacen(from, to, 1));
}

/// The `n` of each whole line.
fn numbers(thadam: &Thadam, file: &str) -> Vec<u64> {
    let events = thadam.read(file);
    let lines = events.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| conformance::json(line)["n"].as_u64().unwrap()).collect()
}

/// Publishes on one connection until it is told to `stop`. It panics if that is ever closed.
fn device(address: SocketAddr, id: &str, next: &AtomicU64, stop: &AtomicBool) {
    let mut socket = connect(address, &[id]).0;
    while !stop.load(Relaxed) {
        let payload = format!(r#"{{"n":{}}}"#, next.fetch_add(1, Relaxed));
        let answer = ask(&mut socket, 0x32, &[b"\0\x01a\0\x01", payload.as_bytes()].concat());
        assert_eq!(answer, [0x40, 2, 0, 1]);
    }
}

/// Ends the devices, after a panic too.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn threads_and_files(process: &Process) -> [usize; 2] {
    let count = |what| std::fs::read_dir(format!("/proc/{}/{what}", process.id())).unwrap().count();
    ["task", "fd"].map(count)
}

/// Each round edits the dataset, changes a sink, and adds or removes another and a stage.
fn config_of_round(round: usize) -> String {
    let (topic, hours) = (["a", "#", "+"][round % 3], round + 1);
    let mut datasets = format!("  - {{ id: all, match: {{ source: devices, topic: '{topic}' }} }}");
    let mut sinks = format!(
        "  - {{ id: kept, kind: file, config: {{ path: kept, datasets: [all] }} }}
  - {{ id: changed, kind: file, delivery: {{ max_age: {hours}h }}, config: {{ path: changed, datasets: [all] }} }}"
    );
    if round % 2 == 1 {
        datasets += "\n  - { id: few, from: all, sample: { every: 1s } }";
        sinks += &format!(
            "\n  - {{ id: new{round}, kind: file, delivery: {{ start: now }}, config: {{ path: new }} }}"
        );
    }
    format!("datasets:\n{datasets}\nsinks:\n{sinks}")
}

#[test]
fn a_hundred_reloads_under_load_lose_nothing_and_disconnect_no_device() {
    let (thadam, port) = listener("", &config_of_round(0));
    let running = thadam.start();
    thadam.wait_ready();
    let (next, stop) = (AtomicU64::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        let _stop = StopOnDrop(&stop);
        let (address, next, stop) = (port.address(), &next, &stop);
        for id in ["pump", "press", "oven", "belt"] {
            scope.spawn(move || device(address, id, next, stop));
        }
        let mut early = [0; 2];
        for round in 1..=100 {
            let before = next.load(Relaxed);
            edit(&thadam, &config_of_round(round - 1), &config_of_round(round));
            // On a busy machine, a sink may need more than one chance to finish.
            wait_until("it is reloaded", || {
                let output = reload(&thadam);
                assert!(output.code == Some(0) || output.stderr.contains("waiting"), "{output:?}");
                output.code == Some(0)
            });
            wait_until("the devices send", || next.load(Relaxed) >= before + 8);
            if round == 4 {
                early = threads_and_files(&running);
            }
        }
        wait_until("it has no more threads or files than early on", || {
            threads_and_files(&running).iter().zip(early).all(|(now, early)| *now <= early)
        });
    });
    let sent = next.into_inner();
    let status =
        thadam.wait_status(|it| [0, 1].iter().all(|sink| it["sinks"][sink]["waiting"] == 0));
    assert_eq!(status["sources"][0]["captured"], sent);
    assert_eq!(status["sinks"][0]["delivered"], sent);
    let mut kept = numbers(&thadam, "kept");
    kept.sort_unstable();
    assert_eq!(kept, Vec::from_iter(0..sent));
    assert_eq!(BTreeSet::from_iter(numbers(&thadam, "changed")), BTreeSet::from_iter(0..sent));
}

#[test]
fn what_was_acknowledged_survives_a_kill_in_the_middle_of_a_reload() {
    let (thadam, port) = listener("", &config_of_round(0));
    for round in 1..=10 {
        let mut running = thadam.start();
        thadam.wait_ready();
        let mut pump = connect(port.address(), &["pump"]).0;
        edit(&thadam, &config_of_round(round - 1), &config_of_round(round));
        running.signal(Signal::HUP);
        // More of them each round, so that the kill comes at another point.
        (0..round).for_each(|more| publish(&mut pump, (round * (round - 1) / 2 + more + 1) as u8));
        running.kill();
    }
    let _running = thadam.start();
    thadam.wait_ready();
    for file in ["kept", "changed"] {
        let all = || BTreeSet::from_iter(numbers(&thadam, file)) == BTreeSet::from_iter(1..=55);
        wait_until("all are delivered", all);
    }
}

#[test]
fn a_file_that_had_ended_is_read_on_from_there() {
    let (thadam, _port) = listener("", TO_FILE);
    edit(&thadam, "sources: [", "sources: [{ id: once, kind: file, config: { path: input } }, ");
    edit(&thadam, "datasets: [", "datasets: [{ id: lines, match: { source: once } }, ");
    thadam.write("input", "{\"n\":1}\n");
    let running = thadam.start();
    running.wait_for_log("the input has ended");
    let input = std::fs::File::options().append(true).open(thadam.path("input"));
    input.unwrap().write_all(b"{\"n\":2}\n").unwrap();
    wait_until("it is opened again", || reload(&thadam).stdout.contains("once: opened again"));
    thadam.wait_status(|status| status["sinks"][0]["delivered"] == 2);
    assert_eq!(numbers(&thadam, "events"), [1, 2]);
}

#[test]
#[cfg(feature = "modbus")]
fn a_change_to_the_points_of_a_source_is_a_change_to_its_datasets() {
    let ((thadam, _port), nobody) = (listener("", TO_FILE), Port::reserve().unwrap());
    let meters = format!(
        "sources: [{{ id: meters, kind: modbus, config: {{ url: 'tcp://{}', every: 1s, units: \
         [{{ unit: 1, topic: main, points: [{{ name: kw, reference: 40001, type: u16 }}] }}] }} }}, ",
        nobody.address()
    );
    edit(&thadam, "sources: [", &meters);
    edit(&thadam, "datasets: [", "datasets: [{ id: power, match: { source: meters } }, ");
    let _running = thadam.start();
    thadam.wait_status(|status| status["sinks"][0]["state"] == "running");
    edit(&thadam, "u16", "i16");
    let said = reload(&thadam).expect_code(0).stdout;
    assert!(said.contains("dataset power: changed") && said.contains("out: takes its"), "{said}");
}

#[test]
fn an_mqtt_sink_keeps_its_connection_when_its_dataset_is_edited() {
    let cloud = Broker::start().unwrap();
    let link = Relay::start(cloud.address()).unwrap();
    let sinks = format!(
        "datasets: [{{ id: all, match: {{ source: devices }} }}]
sinks: [{{ id: up, kind: mqtt_forward, config: {{ url: '{}', client_id: up, payload: json }} }}]",
        link.url()
    );
    let (thadam, port) = listener("", &sinks);
    let _running = thadam.start();
    thadam.wait_ready();
    edit(&thadam, "devices } }", "devices }, where: 'n > 1', fields: [{ name: n, type: u8 }] }");
    assert!(reload(&thadam).expect_code(0).stdout.contains("stays open"));
    let mut pump = connect(port.address(), &["pump"]).0;
    (1..=2).for_each(|number| publish(&mut pump, number));
    thadam.wait_status(|it| it["sinks"][0]["delivered"] == 1 && it["sinks"][0]["filtered"] == 1);
    assert_eq!(link.connections(), 1);
}

#[test]
fn a_wrong_config_is_refused_by_the_command_and_by_sighup_and_a_mended_one_applied() {
    let (thadam, port) = listener("", TO_FILE);
    let mut running = thadam.start();
    thadam.wait_ready();
    let mut pump = connect(port.address(), &["pump"]).0;
    edit(&thadam, "path: events", "paht: moved");
    let refusal = reload(&thadam).expect_code(2).stderr;
    assert!(
        refusal.contains("runs on as it was") && refusal.contains("thadam.yaml:5:"),
        "{refusal}"
    );
    running.signal(Signal::HUP);
    wait_until("both are logged", || running.log().matches("nothing was reloaded").count() == 2);
    publish(&mut pump, 1);
    thadam.wait_status(|status| status["sinks"][0]["delivered"] == 1);

    edit(&thadam, "paht", "path");
    running.signal(Signal::HUP);
    running.wait_for_log("reloaded the config: sink out: changed");
    publish(&mut pump, 2);
    thadam.wait_status(|status| status["sinks"][0]["delivered"] == 2);
    assert_eq!([numbers(&thadam, "events"), numbers(&thadam, "moved")], [[1], [2]]);
}

#[test]
fn a_listener_stays_open_while_its_new_port_is_taken_and_moves_once_that_is_free() {
    let (thadam, port) = listener("", TO_FILE);
    let _running = thadam.start();
    thadam.wait_ready();
    let mut pump = connect(port.address(), &["pump"]).0;
    let other = Port::reserve().unwrap();
    let taken = TcpListener::bind(other.address()).unwrap();
    edit(&thadam, &port.address().to_string(), &other.address().to_string());
    let refusal = reload(&thadam).expect_code(2).stderr;
    assert!(refusal.contains("source `devices` cannot listen on"), "{refusal}");
    publish(&mut pump, 1);
    drop(taken);
    reload(&thadam).expect_code(0);
    thadam.wait_ready();
    publish(&mut connect(other.address(), &["press"]).0, 2);
    wait_until("both are delivered", || numbers(&thadam, "events") == [1, 2]);
}

#[test]
fn two_listeners_can_swap_their_ports() {
    let ((thadam, port), other) = (listener("", TO_FILE), Port::reserve().unwrap());
    let [first, second] = [&port, &other].map(|port| port.address().to_string());
    let more = format!("{{ id: more, kind: mqtt_listen, config: {{ listen: '{second}' }} }}");
    edit(&thadam, "sources: [", &format!("sources: [{more}, "));
    edit(&thadam, "datasets: [", "datasets: [{ id: more, match: { source: more } }, ");
    let _running = thadam.start();
    thadam.wait_ready();
    edit(&thadam, &first, &second);
    edit(&thadam, &second, &first);
    assert_eq!(reload(&thadam).expect_code(0).stderr, "");
    thadam.wait_ready();
    publish(&mut connect(port.address(), &["pump"]).0, 1);
    thadam.wait_status(|it| it["sources"][0]["captured"] == 1 && it["sources"][1]["captured"] == 0);
}

#[test]
fn a_credential_file_that_is_missing_refuses_only_a_reload_that_would_open_its_plugin() {
    let cloud = Broker::start().unwrap();
    let sink = format!(
        "sinks: [{{ id: up, kind: mqtt_forward, config: \
         {{ url: '{}', client_id: up, username: up, password_file: secret }} }}, ",
        cloud.url()
    );
    let (thadam, port) = listener("max_connections: 5", &TO_FILE.replace("sinks: [", &sink));
    thadam.write("secret", "1");
    let _running = thadam.start();
    thadam.wait_status(|status| status["sources"][0]["state"] == "running");
    let mut pump = connect(port.address(), &["pump"]).0;
    for (right, wrong) in [("max_connections: 5", "password_file: typo"), ("secret", "typo")] {
        edit(&thadam, right, wrong);
        let refusal = reload(&thadam).expect_code(2).stderr;
        assert!(refusal.contains("password_file") && refusal.contains("typo"), "{refusal}");
        edit(&thadam, wrong, right);
    }
    publish(&mut pump, 1);

    std::fs::remove_file(thadam.path("secret")).unwrap();
    edit(&thadam, "path: events", "path: moved");
    assert!(reload(&thadam).expect_code(0).stderr.contains("password_file"));
}

#[test]
#[cfg(feature = "http")]
fn http_and_influxdb_sinks_stay_open_when_their_dataset_is_edited() {
    use conformance::{WebReply, WebServer};

    for (kind, keys, written) in [("http", "", "\"m\":2"), ("influxdb", "database: d", "m=2")] {
        let server = WebServer::start(|_| WebReply::status(204)).unwrap();
        let sinks = format!(
            "datasets: [{{ id: all, match: {{ source: devices }}, fields: [{{ name: n, type: f64 }}] }}]
sinks: [{{ id: up, kind: {kind}, config: {{ url: '{}', {keys} }} }}]",
            server.url()
        );
        let (thadam, port) = listener("", &sinks);
        let _running = thadam.start();
        thadam.wait_ready();
        let mut pump = connect(port.address(), &["pump"]).0;
        publish(&mut pump, 1);
        thadam.wait_status(|status| status["sinks"][0]["delivered"] == 1);
        edit(&thadam, "name: n,", "name: m, from: /n,");
        assert!(reload(&thadam).expect_code(0).stdout.contains("stays open"));
        publish(&mut pump, 2);
        thadam.wait_status(|status| status["sinks"][0]["delivered"] == 2);
        let last = server.requests().pop().unwrap();
        assert!(last.text().contains(written) && last.connection == 0, "{last:?}");
    }
}

#[test]
fn a_listener_that_changes_takes_its_port_again_and_its_counts_go_on() {
    let (thadam, port) = listener("max_connections: 5", TO_FILE);
    let _running = thadam.start();
    thadam.wait_ready();
    publish(&mut connect(port.address(), &["pump"]).0, 1);
    edit(&thadam, "max_connections: 5", "max_connections: 6");
    let output = reload(&thadam).expect_code(0);
    assert_eq!(output.stdout, "Reloaded:\n  source devices: changed, so it was restarted\n");
    thadam.wait_ready();
    publish(&mut connect(port.address(), &["pump"]).0, 2);
    let status = thadam.wait_status(|status| status["sinks"][0]["delivered"] == 2);
    assert_eq!([&status["sources"][0]["captured"], &status["sources"][0]["failures"]], [2, 0]);
}

#[test]
fn a_sink_that_is_down_can_be_skipped_and_removed_in_one_step() {
    let nobody = Port::reserve().unwrap();
    let down = format!(
        "{{ id: up, kind: mqtt_forward, config: {{ url: '{}', client_id: up }} }}, ",
        nobody.url()
    );
    let (thadam, port) = listener("", &TO_FILE.replace("sinks: [", &format!("sinks: [{down}")));
    let _running = thadam.start();
    thadam.wait_status(|status| status["sources"][0]["state"] == "running");
    let mut pump = connect(port.address(), &["pump"]).0;
    (1..=3).for_each(|number| publish(&mut pump, number));
    let skipping = |id| thadam.exec(&["reload", Thadam::CONFIG, "--skip", id]);
    skipping("up").expect_code(2);
    edit(&thadam, &down, "");
    assert!(reload(&thadam).expect_code(2).stderr.contains("add `--skip up`"));
    assert_eq!(thadam.status()["sinks"][0]["waiting"], 3);
    assert!(skipping("up").expect_code(0).stderr.contains("`up` has skipped 3 messages"));
    assert_eq!(thadam.wait_ready()["sinks"].as_array().unwrap().len(), 1);
}

#[test]
fn of_several_reloads_at_once_one_finds_the_change() {
    let (thadam, _port) = listener("", TO_FILE);
    let _running = thadam.start();
    thadam.wait_ready();
    edit(&thadam, "path: events", "path: moved");
    let outputs = thread::scope(|scope| {
        let json = || thadam.exec(&["reload", Thadam::CONFIG, "--json"]).expect_code(0).json();
        [(); 4].map(|()| scope.spawn(json)).map(|thread| thread.join().unwrap())
    });
    let differences = outputs.iter().flat_map(|it| it["differences"].as_array().unwrap());
    let restarted = serde_json::json!({ "part": "sink", "id": "out", "effect": "restarted" });
    assert_eq!(Vec::from_iter(differences), [&restarted]);
}

#[test]
fn references_take_the_pipelines_environment_and_todays_files() {
    let (thadam, port) = listener("", &TO_FILE.replace("events", "'${env:PLACE}-${file:suffix}'"));
    thadam.write("suffix", "1");
    let _running = Process::spawn(thadam.command(&["run", Thadam::CONFIG]).env("PLACE", "own"));
    thadam.wait_ready();
    let thadam = thadam.with_env("PLACE", "other");
    assert_eq!(reload(&thadam).expect_code(0).stdout, "Reloaded. Nothing has changed.\n");
    thadam.write("suffix", "2");
    reload(&thadam).expect_code(0);
    publish(&mut connect(port.address(), &["pump"]).0, 7);
    wait_until("it is delivered", || numbers(&thadam, "own-2") == [7]);
}

#[test]
fn it_needs_a_running_pipeline_and_the_file_that_a_restart_would_read() {
    let (thadam, _port) = listener("", TO_FILE);
    assert!(reload(&thadam).expect_code(1).stderr.contains("no pipeline is running"));
    let _running = thadam.start();
    thadam.wait_ready();
    thadam.write("other.yaml", thadam.read(Thadam::CONFIG).replace("events", "moved"));
    let refusal = thadam.exec(&["reload", "other.yaml"]).expect_code(2).stderr;
    assert!(refusal.contains("started with another config"), "{refusal}");
}
