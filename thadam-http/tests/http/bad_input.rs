//! What a client does wrong costs that client alone.

use std::net::Shutdown;

use conformance::{Scratch, wait_until};

use crate::support::*;

const GZIP: &str = "Content-Encoding: gzip\r\n";
const ZSTD: &str = "Content-Encoding: zstd\r\n";

#[test]
fn a_bad_request_is_told_why_and_counted_and_stores_nothing() {
    let listening = Listening::start("max_message_bytes: 10000");
    let post = |headers: &str, body: &[u8]| request("POST /robots/r1", headers, body);
    let to = |start| request(start, "", "{}");
    let (whole, large) = (gzip(padded(1, 1000)), padded(1, 10_001));
    let chunked = "POST /a/b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    let cases = [
        (to("GET /robots/r1"), 405, "POST and PUT"),
        (to("POST /robots/%FF"), 400, "UTF-8"),
        (to("POST /robots/%00"), 400, "control character"),
        (to("POST *"), 400, "path"),
        (to("POST /%24thadam/events/x"), 403, "Thadam's own"),
        (post("Content-Encoding: br\r\n", b"{}"), 415, "gzip or zstd"),
        (post(&GZIP.repeat(2), &gzip(&whole)), 415, "gzip or zstd"),
        (post(GZIP, b"this is not compressed"), 400, "not valid gzip"),
        (post(GZIP, &whole[..whole.len() - 4]), 400, "cut short"),
        (post("", large.as_bytes()), 413, "over 10000 bytes"),
        (post(GZIP, &gzip(&large)), 413, "over 10000 bytes"),
        (post(ZSTD, &zstd(vec![0; 100 << 20])), 413, "over 10000 bytes"),
        (format!("{chunked}2711\r\n{large}\r\n0\r\n\r\n").into(), 413, "over 10000 bytes"),
        (format!("{chunked}2\r\n{{}}\r\nnonsense\r\n").into(), 400, "malformed"),
        (post(&format!("A: {}\r\n", "a".repeat(20_000)), b"{}"), 431, ""),
        (b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x3c\x00\x00".into(), 400, ""),
    ];
    for (request, status, words) in &cases {
        let answer = listening.connect().ask(request).unwrap();
        assert!(answer.status == *status && answer.body.contains(words), "{words}: {answer:?}");
    }
    wait_until("each is counted", || {
        let counts = ["requests_invalid", "requests_too_large"].map(|name| listening.counter(name));
        counts == [cases.len() as u64 - 4, 4]
    });
    listening.assert_stored_nothing("");
}

#[test]
fn a_body_that_is_cut_short_is_not_stored() {
    let listening = Listening::start("");
    let (mut client, whole) = (listening.connect(), request("POST /a/b", "", "{}  "));
    client.send(&whole[..whole.len() - 1]).unwrap();
    client.socket().shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.answer().unwrap().status, 400);
    listening.assert_stored_nothing("");
}

#[test]
fn a_client_that_sends_all_of_a_refused_body_first_still_gets_its_answer() {
    let listening = Listening::start("max_message_bytes: 100");
    assert_eq!(listening.post("", vec![b' '; 8 << 20]).status, 413);
}

#[test]
fn a_wrong_token_is_refused() {
    let folder = Scratch::default();
    folder.write("token", "secret\n");
    let listening = Listening::start_in(folder, "token_file: token");
    let wrong = ["Bearer", "Bearer secre", "Bearer secrets", "Basic secret", "secret"];
    let wrong = wrong.map(|value| format!("Authorization: {value}\r\n"));
    for headers in wrong.iter().map(String::as_str).chain(["", "Origin: null\r\n"]) {
        let answer = listening.post(headers, reading(1));
        assert!(answer.status == 401 && answer.head.contains("www-authenticate: bearer"));
    }
    assert_eq!(listening.counter("logins_refused"), 7);
    listening.assert_stored_nothing("Authorization: Bearer secret\r\nOrigin: null\r\n");
}

#[test]
fn a_web_page_cannot_post_to_a_listener_that_has_no_token() {
    let listening = Listening::start("");
    let own = format!("http://{}", listening.port.address());
    for origin in ["https://site.example", "null", &own] {
        assert_eq!(listening.post(&format!("Origin: {origin}\r\n"), reading(1)).status, 403);
    }
    listening.assert_stored_nothing("");
}

#[test]
fn one_client_past_the_limit_is_deferred_until_another_leaves() {
    let listening = Listening::start("max_connections: 2");
    let [mut first, _second] = [(); 2].map(|()| listening.connect());
    let answer = listening.post("", reading(1));
    assert!(answer.status == 503 && answer.head.contains("retry-after"), "{answer:?}");
    assert_eq!(first.ask(&request("POST /a/b", "", reading(2))).unwrap().status, 204);
    drop(first);
    wait_until("there is a place", || listening.post("", reading(3)).status == 204);
    assert_eq!(listening.delivered(2, "n"), ["2", "3"]);
}

#[test]
fn stalled_bodies_give_their_memory_up_to_one_that_arrives() {
    let listening = Listening::start("max_message_bytes: 1MiB");
    let whole = request("POST /a/b", "", padded(1, 1 << 20));
    let mut stalled = [(); 6].map(|()| listening.connect());
    for client in &mut stalled {
        client.send(&whole[..whole.len() - 1]).unwrap();
    }
    wait_until("only four are kept", || listening.counter("requests_deferred") >= 2);
    assert_eq!(listening.post("", padded(2, 1 << 20)).status, 204);
    assert_eq!(listening.delivered(1, "n"), ["2"]);
}

#[test]
fn clients_that_stall_or_never_read_hold_up_neither_another_nor_a_stop() {
    let listening = Listening::start("");
    let whole = request("POST /a/b", "", reading(1));
    let [mut in_head, mut in_body, mut deaf] = [(); 3].map(|()| listening.connect());
    in_head.send(&whole[..10]).unwrap();
    in_body.send(&whole[..whole.len() - 1]).unwrap();
    deaf.send(&whole.repeat(200)).unwrap();
    assert_eq!(listening.post("", reading(2)).status, 204);
    assert!(listening.delivered(201, "n").contains(&"2".to_owned()));
    listening.running.stop();
    assert!(in_head.answer().is_err() && in_body.answer().is_err());
}

#[test]
#[ignore = "waits 30 s"]
fn a_client_that_stalls_is_closed_and_one_that_is_only_idle_is_not() {
    let listening = Listening::start("");
    let whole = request("POST /a/b", "", reading(1));
    let [mut in_head, mut in_body, mut idle] = [(); 3].map(|()| listening.connect());
    assert_eq!(idle.ask(&whole).unwrap().status, 204);
    in_head.send(&whole[..1]).unwrap();
    in_body.send(&whole[..whole.len() - 1]).unwrap();
    assert_eq!(in_head.answer().unwrap_err().kind(), std::io::ErrorKind::UnexpectedEof);
    assert_eq!(in_body.answer().unwrap().status, 408);
    assert_eq!(listening.counter("requests_timed_out"), 2);
    assert_eq!(idle.ask(&whole).unwrap().status, 204);
}
