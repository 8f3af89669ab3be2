//! What a well-behaved client gets.

use std::collections::HashSet;
use std::net::Shutdown;

use conformance::{Scratch, wait_until};
use thadam_core::runtime::status::State;

use crate::support::*;

#[test]
fn the_path_is_the_topic_of_a_post_or_a_put() {
    let listening = Listening::start("");
    let mut client = listening.connect();
    for start in ["POST /robots/r1", "PUT /robots/r2/imu?precision=s", "POST /robots/caf%C3%A9%201"]
    {
        assert_eq!(client.ask(&request(start, "", reading(1))).unwrap().status, 204);
    }
    assert_eq!(listening.delivered(3, "robot"), ["r1", "r2", "café 1"]);
}

#[test]
fn a_body_may_be_compressed_or_in_chunks_and_of_exactly_the_limit() {
    let listening = Listening::start("max_message_bytes: 1MiB, success_status: 200");
    let body = |n| padded(n, 1 << 20);
    assert_eq!(listening.post("", body(0)).status, 200);
    assert_eq!(listening.post("Content-Encoding: GZIP\r\n", gzip(body(1))).status, 200);
    assert_eq!(listening.post("Content-Encoding: zstd\r\n", zstd(body(2))).status, 200);
    let chunked = b"POST /robots/r1 HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n\
                    3\r\n{\"n\r\n4\r\n\":3}\r\n0\r\nTrailer: ignored\r\n\r\n";
    assert_eq!(listening.connect().ask(chunked).unwrap().status, 200);
    assert_eq!(listening.delivered(4, "n"), ["0", "1", "2", "3"]);
}

#[test]
fn a_body_that_does_not_decode_is_taken_and_goes_to_quarantine() {
    let listening = Listening::start("");
    assert_eq!(listening.post("", "not JSON").status, 204);
    wait_until("it is in quarantine", || listening.running.quarantined().len() == 1);
}

#[test]
fn a_client_that_has_closed_its_half_gets_every_answer() {
    let listening = Listening::start("");
    let mut client = listening.connect();
    let requests = [0, 1, 2].map(|n| request("POST /robots/r1", "", reading(n)));
    client.send(&requests.concat()).unwrap();
    client.socket().shutdown(Shutdown::Write).unwrap();
    assert_eq!([(); 3].map(|()| client.answer().unwrap().status), [204; 3]);
    assert_eq!(listening.delivered(3, "n"), ["0", "1", "2"]);
}

#[test]
fn many_clients_post_at_once() {
    let listening = Listening::start("");
    let mut clients: Vec<_> = (0..100).map(|_| listening.connect()).collect();
    for round in 0..5 {
        for (n, client) in clients.iter_mut().enumerate() {
            client.send(&request("POST /robots/r1", "", padded(round * 100 + n, 10_000))).unwrap();
        }
        assert!(clients.iter_mut().all(|client| client.answer().unwrap().status == 204));
    }
    let numbers = listening.delivered(500, "n");
    assert_eq!((numbers.len(), HashSet::<_>::from_iter(&numbers).len()), (500, 500));
}

#[test]
fn the_same_key_path_and_body_give_the_same_id() {
    let listening = Listening::start("");
    let (key, compressed) = ("Idempotency-Key: a\r\n", "Content-Encoding: gzip\r\n");
    let requests = [
        request("POST /robots/r1", key, reading(1)),
        request("PUT /robots/r1", &format!("{key}{compressed}"), gzip(reading(1))),
        request("POST /robots/r1", "Idempotency-Key: b\r\n", reading(1)),
        request("POST /robots/r2", key, reading(1)),
        request("POST /robots/r1", key, reading(2)),
        request("POST /robots/r1", "", reading(1)),
        request("POST /robots/r1", "", reading(1)),
    ];
    for request in &requests {
        assert_eq!(listening.connect().ask(request).unwrap().status, 204);
    }
    let ids = listening.delivered(requests.len(), "_event_id");
    assert_eq!(ids[0], ids[1]);
    assert_eq!(HashSet::<_>::from_iter(&ids).len(), requests.len() - 1);
}

#[test]
fn a_changed_token_counts_on_a_connection_that_is_open() {
    let folder = Scratch::default();
    folder.write("token", "first\n");
    let listening = Listening::start_in(folder, "token_file: token");
    let with = |token| request("POST /a/b", &format!("Authorization: bearer {token}\r\n"), "{}");
    let mut client = listening.connect();
    assert_eq!(client.ask(&with("first")).unwrap().status, 204);
    listening.folder.write("token", "the second\n");
    wait_until("the new token is taken", || {
        listening.connect().ask(&with("the second")).unwrap().status == 204
    });
    assert_eq!(client.ask(&with("first")).unwrap().status, 401);
}

/// A listener whose WAL is full, what holds its sink up, and how many requests it has taken.
fn with_a_full_wal() -> (Listening, std::path::PathBuf, i32) {
    // The sink cannot make its file while this is where its folder should be.
    let folder = Scratch::default();
    let obstacle = folder.write("out", "");
    let listening = Listening::start_with(folder, "", "wal: { max_disk: 4MiB }\n");
    let mut random = fastrand::Rng::with_seed(1);
    let mut client = listening.connect();
    let mut post = |n| {
        let noise: String = (0..100_000).map(|_| random.alphanumeric()).collect();
        let body = format!(r#"{{"n":{n},"noise":"{noise}"}}"#);
        client.ask(&request("POST /robots/r1", "", body)).unwrap()
    };
    let mut answers = (0..200).map(|n| (n, post(n)));
    let (taken, deferred) = answers.find(|(_, answer)| answer.status != 204).unwrap();
    assert_eq!(deferred.status, 503);
    assert!(deferred.head.contains("retry-after: 5"), "{deferred:?}");
    assert_eq!(listening.counter("requests_deferred"), 1);
    (listening, obstacle, taken)
}

#[test]
fn it_is_no_longer_blocked_once_there_is_room_though_no_request_has_come() {
    let (Listening { running, folder: _folder, .. }, ..) = with_a_full_wal();
    running.wait_status(|status| status.sources[0].plugin.state == State::Blocked);
    running.operator().skip("out", None).unwrap();
    running.wait_status(|status| status.sources[0].plugin.state == State::Running);
}

#[test]
fn a_full_wal_defers_a_request_and_stores_nothing_of_it() {
    let (Listening { running, folder, .. }, obstacle, taken) = with_a_full_wal();
    std::fs::remove_file(obstacle).unwrap();
    // A stop stores whatever is pending, whether or not there is room.
    running.stop();
    let listening = Listening::start_in(folder, "");
    assert_eq!(listening.post("", reading(999)).status, 204);
    let expected: Vec<_> = (0..taken).chain([999]).map(|n| n.to_string()).collect();
    assert_eq!(listening.delivered(expected.len(), "n"), expected);
}
