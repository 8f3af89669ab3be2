//! The ways to a broker: WebSockets, a proxy, and half a login.

use std::net::SocketAddr;

use conformance::scripted::{Refusal, ScriptedBroker, Settings};
use conformance::{
    Authority, Identity, Mosquitto, Port, Publisher, Scratch, Subscriber, Tinyproxy,
};

use crate::support::*;

const TOPICS: &str = "topics: ['a/+']";

/// Mosquitto with a second listener, for WebSockets.
struct WebSocketBroker {
    mosquitto: Mosquitto,
    port: Port,
    folder: Scratch,
}

impl WebSocketBroker {
    fn start(tls: Option<Identity>) -> Self {
        let (port, folder) = (Port::reserve().unwrap(), Scratch::default());
        // With IPv6 allowed, its WebSocket library may listen on every address.
        let mut setup = Mosquitto::setup()
            .line(format!("listener {} 127.0.0.1", port.address().port()))
            .line("protocol websockets\nsocket_domain ipv4");
        if let Some(Identity { certificate, key }) = tls {
            setup = setup
                .line(format!("certfile {}", folder.write("server.pem", certificate).display()))
                .line(format!("keyfile {}", folder.write("server.key", key).display()));
        }
        Self { mosquitto: setup.start(), port, folder }
    }

    /// Also gives the keys that trust it.
    fn start_with_tls() -> (Self, String) {
        let authority = Authority::default();
        let broker = Self::start(Some(authority.server(&["127.0.0.1"])));
        let ca = broker.folder.write("ca.pem", authority.pem());
        (broker, format!("tls: {{ ca: {} }}", ca.display()))
    }

    fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}/mqtt", self.port.address())
    }
}

/// Messages that are published at `broker` reach a source at `url`. Some take several frames, but
/// none is large: Mosquitto 2.0.11 sends a quiet WebSocket only 4 KiB each tenth of a second.
#[track_caller]
fn assert_captures(broker: SocketAddr, url: &str, keys: &str) {
    let capturing = Capturing::default();
    let _running = capturing.start_ready(url, &format!("{TOPICS}, {keys}"));
    let publisher = Publisher::connect(broker).unwrap();
    publisher.publish_all("a/1", (0..15).map(|n| padded(n, 1 << n))).unwrap();
    assert_eq!(capturing.through(14), all(0..15));
}

fn error_of(url: &str, keys: &str) -> String {
    last_error(&Capturing::default().start(url, &format!("{TOPICS}, {keys}")))
}

#[test]
#[ignore = "needs mosquitto"]
fn a_source_captures_over_a_websocket_with_and_without_tls() {
    let (plain, (secure, tls)) = (WebSocketBroker::start(None), WebSocketBroker::start_with_tls());
    for protocol in PROTOCOLS.map(|protocol| format!("protocol: {protocol}")) {
        assert_captures(plain.mosquitto.address(), &plain.url("ws"), &protocol);
        let keys = format!("{protocol}, {tls}");
        assert_captures(secure.mosquitto.address(), &secure.url("wss"), &keys);
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn a_port_of_the_wrong_kind_is_explained_and_the_query_is_not_shown() {
    let broker = WebSocketBroker::start(None);
    let error = error_of(&format!("ws://{}/?token=hunter2", broker.mosquitto.address()), "");
    assert_says(&error, "names a WebSocket port");
    assert!(!error.contains("hunter2"), "{error}");
}

#[test]
#[ignore = "needs mosquitto and tinyproxy"]
fn a_source_captures_through_a_proxy() {
    let broker = Mosquitto::start();
    let proxy = Tinyproxy::start(broker.address().port(), None);
    assert_captures(broker.address(), &broker.url(), &format!("proxy: http://{}", proxy.address()));
    assert_eq!(proxy.tunnels(), 1);
}

#[test]
#[ignore = "needs mosquitto and tinyproxy"]
fn a_websocket_with_tls_passes_a_proxy_that_wants_a_login() {
    let (broker, tls) = WebSocketBroker::start_with_tls();
    let proxy = Tinyproxy::start(broker.port.address().port(), Some(("edge", "hunter-2")));
    let keys = format!("{tls}, proxy: 'http://edge:hunter%2D2@{}'", proxy.address());
    assert_captures(broker.mosquitto.address(), &broker.url("wss"), &keys);
    assert_eq!(proxy.tunnels(), 1);
}

#[test]
#[ignore = "needs mosquitto and tinyproxy"]
fn mqtt_forward_delivers_over_a_websocket_and_through_a_proxy() {
    let (plain, (secure, tls)) = (WebSocketBroker::start(None), WebSocketBroker::start_with_tls());
    let proxy = Tinyproxy::start(secure.port.address().port(), Some(("edge", "hunter2")));
    let proxied = format!("{tls}, proxy: 'http://edge:hunter2@{}'", proxy.address());
    for (broker, scheme, keys) in [(&plain, "ws", "username: token"), (&secure, "wss", &proxied)] {
        let subscriber = Subscriber::connect(broker.mosquitto.address(), "#").unwrap();
        let payloads: Vec<_> = (0..19).map(|n| padded(n, 1 << n)).collect();
        let mut driven = Driven::forward(&broker.url(scheme), &[BYTES], keys);
        let mut batch = driven.batch(payloads.iter().map(|payload| ("r1", payload.clone())));
        assert_eq!(driven.deliver(&mut batch, 1), []);
        let received = subscriber.wait_for(payloads.len()).unwrap();
        assert!(
            received.iter().map(|got| &got.payload[..]).eq(payloads.iter().map(String::as_bytes))
        );
    }
    assert_eq!(proxy.tunnels(), 1);
}

#[test]
#[ignore = "needs tinyproxy"]
fn what_a_proxy_refuses_is_explained_without_its_login() {
    let [allowed, other] = [(); 2].map(|()| Port::reserve().unwrap());
    let proxy = Tinyproxy::start(allowed.address().port(), Some(("edge", "hunter2")));
    for (login, broker, words, is_fatal) in [
        ("", &allowed, "a login that it accepts", true),
        ("edge:hunter3@", &allowed, "a login that it accepts", true),
        ("edge:hunter2@", &other, "allow CONNECT", true),
        ("edge:hunter2@", &allowed, "that the proxy can reach", false),
    ] {
        let capturing = Capturing::default();
        let keys = format!("{TOPICS}, proxy: 'http://{login}{}'", proxy.address());
        let running = capturing.start(&broker.url(), &keys);
        let error = last_error(&running);
        assert_says(&error, words);
        assert!(!error.contains("hunter") && !error.contains("edge"), "{error}");
        let state = running.status().sources[0].plugin.state;
        assert_eq!(state == thadam_core::runtime::status::State::Failed, is_fatal, "{error}");
    }
}

#[test]
fn a_proxy_that_is_down_is_named_and_not_gone_around() {
    let (broker, proxy) = (ScriptedBroker::start(Settings::default()), Port::reserve().unwrap());
    let error = error_of(&broker.url(), &format!("proxy: http://{}", proxy.address()));
    assert_says(error, &format!("cannot use the proxy {}", proxy.address()));
    assert!(broker.connections().is_empty());
}

#[test]
fn a_username_or_a_password_is_sent_alone() {
    let folder = Scratch::default();
    let password = format!("password_file: {}", folder.write("token", "secret\n").display());
    for (keys, username, password) in [
        ("username: token, protocol: v5", Some("token"), None),
        ("username: token, protocol: v311", Some("token"), None),
        (&password, None, Some(&b"secret"[..])),
    ] {
        let (broker, capturing) =
            (ScriptedBroker::start(Settings::default()), Capturing::default());
        let _running = capturing.start_ready(&broker.url(), &format!("{TOPICS}, {keys}"));
        let connect = broker.connection(0).connect();
        assert_eq!(
            (connect.username.as_deref(), connect.password.as_deref()),
            (username, password)
        );
    }
}

#[test]
fn a_password_alone_is_not_sent_under_mqtt_311() {
    let old = Settings { refuses_v5: Some(Refusal::OldConnack), ..Settings::default() };
    let (broker, folder) = (ScriptedBroker::start(old), Scratch::default());
    let keys = format!("password_file: {}", folder.write("token", "secret").display());
    assert_says(error_of(&broker.url(), &keys), "no password without a username");
    assert_eq!(broker.connections().len(), 1);
}
