//! Slow, broken, encrypted and indirect ways to a server.

use std::time::Duration;

use conformance::{Authority, Direction, InProcess, Relay, Tinyproxy, WebReply};

use crate::support::*;

const BLOBS: &str = "{ id: blobs, match: { source: in }, decode: raw }";

#[test]
fn a_connection_that_the_server_closed_is_replaced_without_a_failure() {
    let server = web_server(in_turn([WebReply::status(204), WebReply::hang_up()]));
    assert_eq!(Fixture::http(&server, "/", "").send(&readings(0..3)), []);
    assert_eq!(numbers(&server), [0, 1, 2]);

    server.answer(|_| WebReply::hang_up());
    let failure = Fixture::http(&server, "/", "").fail(&readings(0..1));
    assert!(!failure.is_fatal() && failure.message.contains("before its answer"), "{failure}");
}

#[test]
fn an_upload_may_take_longer_than_the_timeout_while_it_moves() {
    let server = web_server(always(204));
    let relay = Relay::start(server.address()).unwrap();
    relay.throttle(1 << 20);
    let keys = format!("url: 'http://{}', payload: raw, request_timeout: 2s", relay.address());
    assert_eq!(Fixture::new(BLOBS, "http", &keys).send(&["x".repeat(5 << 20)]), []);
    assert_eq!((server.requests().len(), relay.connections()), (1, 1));
}

#[test]
fn an_upload_that_stops_moving_times_out() {
    let server = web_server(always(204));
    let relay = Relay::start(server.address()).unwrap();
    relay.withhold(Direction::ToServer);
    let keys = format!("url: 'http://{}', payload: raw, request_timeout: 300ms", relay.address());
    let failure = Fixture::new(BLOBS, "http", &keys).fail(&["x".repeat(12 << 20)]);
    assert!(!failure.is_fatal() && failure.message.contains("took no more"), "{failure}");
}

#[test]
fn a_server_that_is_always_slower_than_the_timeout_is_waited_for_longer() {
    let server = web_server(always(204));
    let relay = Relay::start(server.address()).unwrap();
    relay.delay(Duration::from_millis(400));
    let keys = format!("url: 'http://{}', request_timeout: 200ms", relay.address());
    let mut sink = Fixture::new(IMU, "http", &keys);
    let mut batch = sink.batch(&readings(0..1));
    assert!(sink.write(&mut batch).unwrap_err().message.contains("did not answer"));
    assert!((0..5).any(|_| sink.write(&mut batch).is_ok()));
}

#[test]
fn requests_keep_to_the_caps() {
    let server = web_server(always(204));
    let folder = folder();
    folder.write("in", readings(0..11).join("\n") + "\n");
    let config = pipeline(IMU, "http", &format!("url: '{}'", server.url()))
        .replace("id: out,", "id: out, delivery: { max_messages_per_second: 10 },");
    let began = std::time::Instant::now();
    InProcess::start(&folder, &config, &registry()).wait_for_end().unwrap();
    assert_eq!(numbers(&server), Vec::from_iter(0..11));
    assert!(server.requests()[10].time - began >= Duration::from_millis(900));
}

#[test]
fn tls_checks_the_server_and_shows_a_client_certificate() {
    let (server, authority) = (web_server(always(204)), Authority::default());
    let tls = authority.server(&["127.0.0.1"]).server_config(Some(&authority), &[]);
    let relay = Relay::start_tls(server.address(), tls).unwrap();
    let sink = |ca: &Authority, tls: &str| {
        let (folder, client) = (folder(), authority.client("box"));
        folder.write("ca.pem", ca.pem());
        folder.write("cert.pem", client.certificate);
        folder.write("key.pem", client.key);
        let keys = format!("url: 'https://{}', tls: {{ ca: ca.pem, {tls} }}", relay.address());
        Fixture::in_folder(folder, IMU, "http", &keys)
    };
    let identity = "cert: cert.pem, key: key.pem";
    let failure = sink(&Authority::default(), identity).fail(&readings(0..1));
    assert!(failure.is_fatal() && failure.message.contains("`tls.ca`"), "{failure}");
    let failure = sink(&authority, "").fail(&readings(0..1));
    assert!(failure.is_fatal() && failure.message.contains("`tls.cert`"), "{failure}");
    assert_eq!(sink(&authority, identity).send(&readings(0..2)), []);
    assert_eq!(numbers(&server), [0, 1]);
}

#[test]
#[ignore = "needs tinyproxy-bin"]
fn requests_go_through_a_proxy() {
    let server = web_server(always(204));
    let proxy = Tinyproxy::start(server.address().port(), Some(("box", "secret")));
    let keys = format!("proxy: 'http://box:secret@{}'", proxy.address());
    assert_eq!(Fixture::http(&server, "/", &keys).send(&readings(0..3)), []);
    assert_eq!((numbers(&server), proxy.tunnels()), (vec![0, 1, 2], 1));
}

#[test]
fn requests_shrink_until_they_get_through_a_link_that_keeps_breaking() {
    for (kind, keys) in [("http", "pack: {}"), ("influxdb", "database: a")] {
        let server = web_server(|request| match request.body.len() {
            ..30_000 => WebReply::status(204),
            _ => WebReply::hang_up(),
        });
        let mut sink = Fixture::new(IMU, kind, &format!("url: '{}', {keys}", server.url()));
        let mut batch = sink.batch(&readings(0..2000));
        assert_eq!((0..20).find_map(|_| sink.write(&mut batch).ok()), Some(vec![]));
        let lines = server.accepted().iter().map(|it| it.text().lines().count()).sum::<usize>();
        assert_eq!(lines, 2000);
    }
}
