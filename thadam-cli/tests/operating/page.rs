//! The page on the admin port. What a browser makes of it is tested in `tests/page`.

use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use conformance::{Port, WebReply, WebServer, assert_has, json, wait_for};
use serde_json::{Value, json};

use crate::admin::with_admin;
use crate::fixture::{BINARY, http, http_with};

const PATHS: [&str; 5] = ["/", "/page/main.js", "/page/live", "/page/topics", "/page/causes"];

fn get(port: &Port, path: &str, more_headers: &str) -> (u16, String, String) {
    http_with(port.address(), &format!("GET {path}"), &format!("Host: localhost\r\n{more_headers}"))
}

/// Waits for a reading of the disk that has something at `pointer`.
fn reading(port: &Port, path: &str, pointer: &str) -> Value {
    wait_for(path, || Some(json(get(port, path, "").2)).filter(|it| it.pointer(pointer).is_some()))
}

#[test]
fn on_loopback_it_answers_only_to_a_loopback_host_and_probes_to_any() {
    let (fixture, port) = with_admin("");
    let _running = fixture.start_ready();
    let codes = |headers: &str| {
        PATHS.map(|path| http_with(port.address(), &format!("GET {path}"), headers).0)
    };
    for host in ["localhost", "LOCALHOST:8080", "127.0.0.1:9464", "127.0.0.2", "[::1]:9464"] {
        assert_eq!(codes(&format!("Host: {host}\r\n")), [200; 5], "{host}");
    }
    for host in ["box", "localhost.example", "127.0.0.1.example:9464", "192.0.2.1", ""] {
        assert_eq!(codes(&format!("Host: {host}\r\n")), [403; 5], "{host}");
    }
    assert_eq!(codes(""), [403; 5]);
    assert_eq!(http(port.address(), "GET /metrics", None).0, 200);
}

#[test]
fn it_takes_the_token_as_a_password_too_and_the_other_paths_do_not() {
    let (fixture, port) = with_admin(", token_file: token");
    fixture.write("token", "se:cret");
    let _running = fixture.start_ready();
    let basic = |login| format!("Authorization: Basic {}\r\n", BASE64_STANDARD.encode(login));
    let codes = |headers: &str| PATHS.map(|path| get(&port, path, headers).0);
    for right in
        [basic("me:se:cret"), basic(":se:cret"), "Authorization: Bearer se:cret\r\n".into()]
    {
        assert_eq!(codes(&right), [200; 5]);
    }
    for wrong in
        [String::new(), basic("se:cret"), basic("me:"), "Authorization: Basic !\r\n".into()]
    {
        assert_eq!(codes(&wrong), [401; 5]);
    }
    assert_has(&get(&port, "/", "").1, "www-authenticate: Basic ");
    assert_eq!(get(&port, "/status", &basic("me:se:cret")).0, 401);
}

#[test]
fn it_is_read_only_and_may_load_nothing_from_elsewhere() {
    let (fixture, port) = with_admin("");
    let _running = fixture.start_ready();
    let (_, head, _) = get(&port, "/", "");
    assert_has(&head, "content-security-policy: default-src 'none'; script-src 'self';");
    assert_eq!(http_with(port.address(), "POST /", "Host: localhost\r\n").0, 405);
    assert_eq!(get(&port, "/page/../thadam.yaml", "").0, 404);
}

#[test]
fn it_is_given_the_shape_the_topics_and_the_causes_but_no_payload() {
    let (fixture, port) = with_admin("");
    let _running = fixture.start_ready();
    fixture.send_bad("a-private-value");
    fixture.send_bad("another-private-value");
    fixture.wait_sink("quarantined", 2);

    let live = json(get(&port, "/page/live", "").2);
    let imu = json!({ "id": "imu", "source": "fleet", "topic": "robots/+/imu" });
    assert_eq!(live["status"]["sinks"][0]["datasets"], json!([imu]));
    let topics = reading(&port, "/page/topics", "/found/topics/0");
    let topic = &topics["found"]["topics"][0];
    assert_eq!([&topic["topic"], &topic["datasets"][0]], ["robots/r7/imu", "imu"]);
    let causes = reading(&port, "/page/causes", "/found/0/causes/0");
    assert_eq!(causes["found"][0]["causes"][0]["entries"], 2);
    for answer in [live, topics, causes] {
        assert!(!answer.to_string().contains("private"), "{answer}");
    }
}

#[test]
fn a_payload_that_a_server_repeats_in_its_error_is_in_the_status_but_not_on_the_page() {
    for code in [400, 401, 404, 500] {
        let server = WebServer::start(move |it| WebReply::status(code).body(it.text())).unwrap();
        let (fixture, port) = with_admin("");
        let uplink =
            format!("url: '{}', client_id: out, topic: 'cloud/{{dataset}}'", fixture.uplink.url());
        fixture.edit(&uplink, &format!("url: '{}'", server.url()));
        fixture.edit("kind: mqtt_publish", "kind: http");
        let _running = fixture.start_ready();
        fixture.send(987_654_000..987_654_300);
        fixture.wait_status(|status| {
            status["sinks"][0]["last_error"].as_str().is_some_and(|it| it.contains(":987654"))
        });
        let live = get(&port, "/page/live", "").2;
        assert_has(&live, &format!("answered {code}"));
        assert!(!live.contains(":987654"), "{live}");
    }
}

#[test]
fn a_reading_that_hangs_holds_up_no_request_and_no_signal() {
    let (fixture, port) = with_admin("");
    let mut running = fixture.start_ready();
    // Opening a named pipe hangs until it has a writer, as a read from a failing disk may.
    let pipe = fixture.root().join("data/wal/00000000000001000000-0000000000000001.seg");
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RUSR).unwrap();
    for _ in 0..40 {
        assert_eq!(get(&port, "/page/topics", "").2, "null");
    }
    let threads = std::fs::read_dir(format!("/proc/{}/task", running.id())).unwrap();
    let names = threads.filter_map(|it| std::fs::read_to_string(it.ok()?.path().join("comm")).ok());
    assert_eq!(names.filter(|name| name == "admin-reading\n").count(), 1);

    assert_eq!(http(port.address(), "GET /metrics", None).0, 200);
    fixture.send(0..1);
    assert_eq!(fixture.envelopes(1)[0]["n"], 0);
    assert!(running.terminate().success());
}

#[test]
#[ignore = "needs chromium, mosquitto, node, and `.ci/run install_page_tools`"]
fn in_chromium() {
    let ports = [(); 3].map(|()| Port::reserve().unwrap());
    let numbers = ports.each_ref().map(|port| port.address().port().to_string());
    let crate_folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let ended = Command::new("node")
        .arg(crate_folder.join("tests/page/page.test.js"))
        .env("NODE_PATH", crate_folder.join("../target/tools/page/node_modules"))
        .env("THADAM_TEST_BINARY", BINARY)
        .env("THADAM_TEST_PORTS", numbers.join(" "))
        .status();
    assert!(ended.expect("node is installed").success());
}
