//! A secret that is given where the path of its file belongs.

use conformance::{Authority, Port, Thadam};

use crate::thadam;

const SECRET: &str = "hunter2";

/// A pipeline that waits for input, with `rest` after its datasets.
fn pipeline(rest: &str) -> Thadam {
    let thadam = thadam().with_env("TEST_SECRET", SECRET).with_config(format!(
        "version: 1
pipeline: {{ name: line-3, data_dir: data }}
sources: [{{ id: lines, kind: file, config: {{ path: in.jsonl, follow: true }} }}]
datasets: [{{ id: imu, match: {{ source: lines }} }}]
{rest}"
    ));
    let authority = Authority::default();
    let client = authority.client("edge");
    thadam.write("ca.pem", authority.pem());
    thadam.write("cert.pem", client.certificate);
    thadam.write("key.pem", client.key);
    thadam.write("secret", SECRET);
    thadam.write("in.jsonl", "{}\n");
    thadam
}

#[track_caller]
fn assert_shows(text: &str, shown: &str) {
    assert!(text.contains(shown) && !text.contains(SECRET), "{text}");
}

/// `validate`, `status` and the log each speak of `sink`'s file as `shown`.
fn assert_sink_shows(sink: &str, shown: &str) {
    let thadam = pipeline(&format!("sinks: [{{ id: out, {sink} }}]"));
    assert_shows(&thadam.exec(&["validate", "thadam.yaml"]).expect_code(2).stderr, shown);
    let mut running = thadam.start();
    let status = thadam.wait_status(|status| status["sinks"].to_string().contains("cannot read"));
    assert_shows(&status.to_string(), shown);
    running.terminate();
    assert_shows(&running.log(), shown);
}

/// Each key of `tls`, with `value` for its file.
fn tls_keys(value: &str) -> [String; 3] {
    let all = "tls: { ca: ca.pem, cert: cert.pem, key: key.pem }";
    ["ca.pem", "cert.pem", "key.pem"].map(|file| all.replace(file, value))
}

fn mqtt_sink(port: &Port, keys: &str) -> String {
    let url = format!("mqtts://{}", port.address());
    format!("kind: mqtt_publish, config: {{ url: '{url}', client_id: a, topic: t, {keys} }}")
}

#[test]
fn an_mqtt_credential_is_shown_as_its_reference() {
    let port = Port::reserve().unwrap();
    for reference in ["${file:secret}", "${env:TEST_SECRET}"] {
        let login = format!("tls: {{ ca: ca.pem }}, username: me, password_file: '{reference}'");
        assert_sink_shows(&mqtt_sink(&port, &login), reference);
    }
    for keys in tls_keys("'${file:secret}'") {
        assert_sink_shows(&mqtt_sink(&port, &keys), "${file:secret}");
    }
}

#[test]
#[cfg(feature = "kafka")]
fn a_kafka_credential_is_shown_as_its_reference() {
    let port = Port::reserve().unwrap();
    let login = "sasl: { mechanism: scram-sha-256, username: me, password_file: '${file:secret}' }";
    for keys in tls_keys("'${file:secret}'").into_iter().chain([login.to_owned()]) {
        let config = format!("{{ bootstrap: '{}', topic: t, {keys} }}", port.address());
        assert_sink_shows(&format!("kind: kafka, config: {config}"), "${file:secret}");
    }
}

#[test]
#[cfg(feature = "kafka")]
fn the_path_of_a_kafka_keystore_is_not_shown() {
    let port = Port::reserve().unwrap();
    let properties = "{ ssl.keystore.location: '${file:secret}', ssl.keystore.password: x }";
    let keys =
        format!("bootstrap: '{}', topic: t, tls: {{}}, properties: {properties}", port.address());
    assert_sink_shows(&format!("kind: kafka, config: {{ {keys} }}"), "`ssl.keystore.location`");
}

#[test]
fn a_key_that_is_pasted_in_place_of_its_path_is_not_shown() {
    let port = Port::reserve().unwrap();
    let [.., keys] = tls_keys(&format!(r#""-----BEGIN PRIVATE KEY-----\n{SECRET}\n""#));
    assert_sink_shows(&mqtt_sink(&port, &keys), "takes the path of a file");
}

#[test]
fn the_admin_token_is_shown_as_its_reference() {
    let port = Port::reserve().unwrap();
    let admin =
        format!("admin: {{ listen: '{}', token_file: '${{file:secret}}' }}", port.address());
    let thadam = pipeline(&format!("sinks: []\n{admin}"));
    let mut running = thadam.start();
    running.wait_for_log("the admin port is at");
    let mut request = std::net::TcpStream::connect(port.address()).unwrap();
    std::io::Write::write_all(&mut request, b"GET /status HTTP/1.1\r\nHost: localhost\r\n\r\n")
        .unwrap();
    running.wait_for_log("refuses every request until ${file:secret} is mended");
    running.terminate();
    assert_shows(&running.log(), "cannot read ${file:secret}");
}
