//! What the `http` sink sends.

use std::collections::HashSet;

use conformance::{WebReply, json};
use thadam_core::message::Message;

use crate::support::*;

#[test]
fn each_envelope_is_a_post_with_the_configured_headers_on_one_connection() {
    let server = web_server(always(200));
    let keys = "token_file: token, headers: { X-Plant: 'north; gate=2' }";
    assert_eq!(Fixture::http(&server, "/in/{dataset}?v=1", keys).send(&readings(0..3)), []);
    assert_eq!(numbers(&server), [0, 1, 2]);
    for request in server.requests() {
        assert_eq!((&*request.method, &*request.target), ("POST", "/in/imu?v=1"));
        assert_eq!(request.header("host"), Some(&*server.address().to_string()));
        assert_eq!(request.header("content-type"), Some("application/json"));
        assert_eq!(request.header("authorization"), Some("Bearer s3cr3t-t0ken"));
        assert_eq!(request.header("x-plant"), Some("north; gate=2"));
        assert_eq!((request.connection, &json(&request.body)["robot"]), (0, &"r1".into()));
    }
}

#[test]
fn a_pack_says_its_format_and_its_compression() {
    let server = web_server(always(204));
    let keys = "payload: record, pack: { format: array, compression: zstd }";
    assert_eq!(Fixture::http(&server, "", keys).send(&readings(0..2)), []);
    let [request] = server.requests().try_into().unwrap();
    assert_eq!(request.target, "/");
    assert_eq!(request.header("content-type"), Some("application/json"));
    assert_eq!(request.header("content-encoding"), Some("zstd"));
    let body = zstd::decode_all(&request.body[..]).unwrap();
    assert_eq!(body, br#"[{"robot":"r1","n":0},{"robot":"r1","n":1}]"#);
}

#[test]
fn what_a_device_wrote_stays_one_value_in_the_url() {
    let server = web_server(always(204));
    let mut sink = Fixture::http(&server, "/zoné/{robot}/x?id={robot}", "");
    let rejected = sink.send(&[
        r#"{"robot":"a/b?c=d&e#f %41+é"}"#,
        r#"{"robot":"x HTTP/1.1\r\nEvil: 1"}"#,
        r#"{"robot":".."}"#,
        r#"{"robot":"../admin"}"#,
        r#"{"n":1}"#,
        &format!(r#"{{"robot":"{}"}}"#, "é".repeat(6000)),
    ]);
    assert_rejected(&rejected, &[(2, "`..`"), (3, "`..`"), (4, "level `robot`"), (5, "too long")]);
    let targets = ["a%2Fb%3Fc%3Dd%26e%23f%20%2541%2B%C3%A9", "x%20HTTP%2F1.1%0D%0AEvil%3A%201"]
        .map(|value| format!("/zon%C3%A9/{value}/x?id={value}"));
    assert_eq!(Vec::from_iter(server.requests().into_iter().map(|it| it.target)), targets);
}

#[test]
fn a_topic_keeps_its_levels_and_cannot_leave_its_path() {
    let server = web_server(always(204));
    let mut sink = Fixture::http(&server, "/in/{_topic}", "");
    let mut batch = sink.pipeline.batch_for(0);
    batch.add("in", ["a/b c?d", "a/../../admin"].map(|topic| Message::new(topic, b"{}")));
    assert_eq!(sink.write(&mut batch).unwrap().len(), 1);
    let [request] = server.requests().try_into().unwrap();
    assert_eq!(request.target, "/in/a/b%20c%3Fd");
}

#[test]
fn a_raw_message_is_sent_once_and_its_refusal_counts_for_all_its_events() {
    let server =
        web_server(|request| WebReply::status(if request.body == b"[3,4]" { 400 } else { 204 }));
    let datasets = "{ id: each, match: { source: in }, explode: { path: '' } }";
    let mut sink =
        Fixture::new(datasets, "http", &format!("url: '{}', payload: raw", server.url()));
    assert_rejected(&sink.send(&["[1, 2]", "[3,4]", "[5,6]"]), &[(1, "400"), (1, "400")]);
    let requests = server.requests();
    assert_eq!(Vec::from_iter(requests.iter().map(|it| it.text())), ["[1, 2]", "[3,4]", "[5,6]"]);
    assert_eq!(requests[0].header("content-type"), Some("application/octet-stream"));
}

#[test]
fn a_request_that_is_sent_again_has_the_same_key_and_an_equal_body_has_another() {
    for keys in ["payload: record", "payload: record, pack: { max_bytes: 1 }"] {
        let server = web_server(in_turn([WebReply::status(204), WebReply::status(502)]));
        let mut sink = Fixture::http(&server, "/", keys);
        let mut batch = sink.batch(&readings([7, 7, 7]));
        sink.write(&mut batch).unwrap_err();
        // As after a restart.
        assert_eq!(Fixture::http(&server, "/", keys).write(&mut batch), Ok(vec![]));
        let requests = server.requests();
        let sent = Vec::from_iter(requests.iter().map(|it| it.header("idempotency-key").unwrap()));
        assert_eq!((sent.len(), sent[1]), (4, sent[2]));
        assert_eq!(HashSet::<_>::from_iter(sent).len(), 3);
    }
}

#[test]
fn preview_shows_the_request_without_its_secrets() {
    let keys = "url: 'https://hooks.example/${file:token}/{robot}', payload: record, \
                headers: { X-Key: abcdefgh }";
    let preview = Fixture::new(IMU, "http", keys).preview(r#"{"robot":"a b"}"#).unwrap();
    let shown = Vec::from_iter(preview.attributes.iter().map(|(_, value)| value.as_str()));
    let headers = "x-key: ***, content-type: application/json";
    assert_eq!(shown, ["POST", "https://hooks.example/***/a%20b", headers]);
    assert_eq!(preview.body, br#"{"robot":"a b"}"#);
}
