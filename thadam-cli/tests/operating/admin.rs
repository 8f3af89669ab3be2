use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use conformance::{Port, assert_has, json};

use crate::fixture::{Fixture, http};

const PATHS: [&str; 4] = ["/healthz", "/readyz", "/status", "/metrics"];

pub fn with_admin(more: &str) -> (Fixture, Port) {
    let port = Port::reserve().unwrap();
    (Fixture::new().with(&format!("admin: {{ listen: '{}'{more} }}", port.address())), port)
}

#[test]
fn readiness_and_metrics_follow_delivery_and_health_does_not() {
    let (fixture, port) = with_admin("");
    let get = |path| http(port.address(), &format!("GET {path}"), None);
    let _running = fixture.start_ready();
    fixture.send(0..2);
    fixture.send_bad("seven");
    fixture.wait_sink("quarantined", 1);
    fixture.wait_sink("waiting", 0);
    assert_eq!(get("/readyz").0, 200);

    fixture.uplink.cut();
    fixture.send(0..5);
    fixture.wait_sink("waiting", 5);
    fixture.wait_sink("state", "retrying");
    assert_eq!(get("/healthz").0, 200);
    assert_eq!(get("/readyz"), (503, "not ready: sink uplink is retrying\n".to_owned()));
    assert_eq!(json(get("/status").1)["sinks"][0]["waiting"], 5);
    let metrics = get("/metrics").1;
    for sample in [
        "thadam_ready 0",
        r#"thadam_source_captured_messages_total{source="fleet"} 8"#,
        r#"thadam_sink_waiting_messages{sink="uplink"} 5"#,
        r#"thadam_sink_delivered_events_total{sink="uplink"} 2"#,
        r#"thadam_sink_quarantined_entries{sink="uplink"} 1"#,
        r#"thadam_sink_state{sink="uplink",state="retrying"} 1"#,
    ] {
        assert_has(&metrics, &format!("\n{sample}.0\n"));
    }
    assert!(!metrics.contains("robots/"), "a topic is no label");
}

#[test]
fn it_is_read_only() {
    let (fixture, port) = with_admin("");
    let _running = fixture.start_ready();
    assert_eq!(http(port.address(), "POST /status", None).0, 405);
    assert_eq!(http(port.address(), "GET /quarantine", None).0, 404);
    assert_eq!(http(port.address(), "HEAD /healthz", None), (200, String::new()));
}

#[test]
fn every_path_needs_the_token_which_can_be_changed_without_a_restart() {
    let (fixture, port) = with_admin(", token_file: token");
    fixture.write("token", "\u{feff}first-secret\r\n");
    let mut running = fixture.start_ready();
    let codes = |token| PATHS.map(|path| http(port.address(), &format!("GET {path}"), token).0);
    assert_eq!(codes(Some("first-secret")), [200; 4]);
    for wrong in [None, Some(""), Some("first"), Some("first-secret2")] {
        assert_eq!(codes(wrong), [401; 4]);
    }
    fixture.write("token", "second-secret");
    assert_eq!([codes(Some("first-secret")), codes(Some("second-secret"))], [[401; 4], [200; 4]]);
    running.terminate();
    assert!(!running.log().contains("-secret"));
}

#[test]
fn an_unusable_token_file_shuts_the_port_and_not_the_pipeline() {
    let (fixture, port) = with_admin(", token_file: token");
    let running = fixture.start_ready();
    let codes = || [None, Some("")].map(|token| http(port.address(), "GET /status", token).0);
    assert_eq!(codes(), [503; 2]);
    fixture.write("token", " \n");
    assert_eq!(codes(), [503; 2]);
    running.wait_for_log("token: it is empty");
    fixture.send(0..1);
    assert_eq!(fixture.envelopes(1)[0]["n"], 0);

    fixture.write("token", "mended");
    assert_eq!(http(port.address(), "GET /status", Some("mended")).0, 200);
}

#[test]
fn a_port_that_is_taken_is_tried_again_while_the_pipeline_runs() {
    let (fixture, port) = with_admin("");
    let other_program = TcpListener::bind(port.address()).unwrap();
    let running = fixture.start_ready();
    running.wait_for_log("the admin port cannot listen");
    drop(other_program);
    running.wait_for_log("the admin port is at");
    assert_eq!(http(port.address(), "GET /readyz", None).0, 200);
}

#[test]
fn silent_clients_are_bounded_and_timed_out() {
    let (fixture, port) = with_admin("");
    let running = fixture.start_ready();
    let open_files = || std::fs::read_dir(format!("/proc/{}/fd", running.id())).unwrap().count();
    let before = open_files();
    let mut silent: Vec<_> = (0..60).map(|_| TcpStream::connect(port.address()).unwrap()).collect();
    fixture.wait_ready();
    assert!(open_files() < before + 45);
    assert_eq!(http(port.address(), "GET /healthz", None).0, 200);
    assert_eq!(silent[0].read(&mut [0]).unwrap(), 0);
}

#[test]
fn idle_connections_make_way_for_a_probe() {
    let (fixture, port) = with_admin("");
    let _running = fixture.start_ready();
    let mut idle: Vec<_> = (0..64).map(|_| TcpStream::connect(port.address()).unwrap()).collect();
    assert_eq!(http(port.address(), "GET /healthz", None).0, 200);

    // Had the probe waited for its turn, all those before it would have timed out by now.
    for earlier in &mut idle[40..] {
        earlier.write_all(b"GET /healthz HTTP/1.1\r\nHost: box\r\n\r\n").unwrap();
        assert_has(&std::io::read_to_string(earlier).unwrap(), "200 OK");
    }
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
}
