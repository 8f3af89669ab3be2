//! What each answer of a server does to the events.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use conformance::{InProcess, WebReply, WebRequest};
use thadam_core::plugin::{Batch, Severity};

use crate::support::*;

const PACKED_OR_NOT: [&str; 2] = ["", "pack: {}"];

fn of_robots(robots: &[&str]) -> Vec<String> {
    (0..).zip(robots).map(|(n, robot)| format!(r#"{{"robot":"{robot}","n":{n}}}"#)).collect()
}

fn knows_no(robot: &'static str) -> impl FnMut(&WebRequest) -> WebReply + Send {
    move |request| WebReply::status(if request.target.ends_with(robot) { 404 } else { 204 })
}

#[test]
fn an_answer_that_is_not_about_the_events_keeps_them() {
    let fatal = [301, 302, 303, 307, 308, 401, 403, 404, 405, 407, 410, 415];
    for status in fatal.into_iter().chain([408, 500, 502, 503]) {
        let server = web_server(in_turn([WebReply::status(status).header("Location", "/login")]));
        let mut sink = Fixture::http(&server, "/in", "");
        let mut batch = sink.batch(&readings(0..2));
        let failure = sink.write(&mut batch).unwrap_err();
        assert_eq!(failure.is_fatal(), fatal.contains(&status), "{failure}");
        assert!(failure.message.contains(&format!("answered {status}")), "{failure}");
        assert_eq!(sink.write(&mut batch), Ok(vec![]));
        assert_eq!(numbers(&server), [0, 1]);
        assert!(server.requests().iter().all(|request| request.target == "/in"));
    }
}

#[test]
fn the_one_refused_event_of_a_pack_is_found_in_few_requests_and_has_the_servers_reason() {
    let server = web_server(|request| match request.text().contains(r#""n":333}"#) {
        true => WebReply::status(422).body(r#"{"error":"n is\nunlucky"}"#),
        false => WebReply::status(204),
    });
    let rejected = Fixture::http(&server, "/", "pack: {}").send(&readings(0..500));
    assert_rejected(&rejected, &[(333, "422 Unprocessable Entity: n is unlucky")]);
    assert_eq!(numbers(&server), Vec::from_iter((0..500).filter(|&n| n != 333)));
    assert!(server.requests().len() <= 12, "{}", server.requests().len());
}

#[test]
fn a_server_that_refuses_everything_gets_few_requests_and_the_batch_waits() {
    for keys in PACKED_OR_NOT {
        let server = web_server(always(400));
        let mut sink = Fixture::http(&server, "/", keys);
        let mut batch = sink.batch(&readings(0..500));
        assert_eq!(sink.write(&mut batch).unwrap_err().severity, Severity::Refused);
        assert!(server.requests().len() <= 40, "{}", server.requests().len());
        server.answer(always(204));
        assert_eq!(sink.write(&mut batch), Ok(vec![]));
        assert_eq!(numbers(&server), Vec::from_iter(0..500));
    }
}

#[test]
fn packs_shrink_to_what_the_server_takes_and_only_an_event_that_is_too_large_is_rejected() {
    let server =
        web_server(|request| WebReply::status(if request.body.len() > 5000 { 413 } else { 204 }));
    let mut sink = Fixture::http(&server, "/", "pack: {}");
    let mut payloads = readings(0..200);
    payloads.push(format!(r#"{{"robot":"r1","text":"{}"}}"#, "x".repeat(6000)));
    assert_rejected(&sink.send(&payloads), &[(200, "413")]);
    let too_large = || server.requests().iter().filter(|request| request.status == 413).count();
    let before = too_large();
    assert_eq!(sink.send(&readings(200..400)), []);
    assert_eq!((numbers(&server), too_large()), (Vec::from_iter(0..400), before));
}

#[test]
fn a_refusal_is_heard_although_the_server_hangs_up_on_the_rest_of_the_body() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let keys = format!("url: 'http://{}', payload: raw", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        socket.read_exact(&mut [0; 1000]).unwrap();
        socket.write_all(b"HTTP/1.1 413 -\r\nContent-Length: 0\r\n\r\n").unwrap();
    });
    let mut sink = Fixture::new("{ id: blobs, match: { source: in }, decode: raw }", "http", &keys);
    assert_rejected(&sink.send(&["x".repeat(12 << 20)]), &[(0, "413")]);
    server.join().unwrap();
}

#[test]
fn retry_after_is_waited_out_on_the_same_connection_also_as_a_date_of_the_servers_clock() {
    let server = web_server(in_turn([
        WebReply::status(429).header("Retry-After", "1"),
        WebReply::status(503)
            .header("Date", "Sun, 06 Nov 1994 08:49:37 GMT")
            .header("Retry-After", "Sun, 06 Nov 1994 08:49:38 GMT"),
        WebReply::status(429).header("Retry-After", "soon"),
    ]));
    assert_eq!(Fixture::http(&server, "/", "").send(&readings(0..1)), []);
    let requests = server.requests();
    assert_eq!(Vec::from_iter(requests.iter().map(|it| it.connection)), [0; 4]);
    for pair in requests[..3].windows(2) {
        assert!(pair[1].time - pair[0].time >= Duration::from_secs(1));
    }
}

#[test]
fn a_long_retry_after_is_shown_and_capped_and_outlasts_the_connection() {
    let server = web_server(|_| WebReply::status(429).header("Retry-After", "31536000"));
    let folder = folder();
    folder.write("in", readings(0..1).join("\n") + "\n");
    let config = pipeline(IMU, "http", &format!("url: '{}'", server.url()));
    let running = InProcess::start(&folder, &config, &registry());
    let status = running.wait_status(|status| status.sinks[0].plugin.last_error.is_some());
    assert!(status.sinks[0].plugin.last_error.as_ref().unwrap().contains("waits 900 s"));
    conformance::holds_for(Duration::from_secs(1), "it waits", || server.requests().len() == 1);
}

#[test]
fn an_answer_that_never_ends_still_counts() {
    let server = web_server(in_turn([
        WebReply::status(200).body("ok ".repeat(1000)).endless(),
        WebReply::status(400).body("no ".repeat(1000)).endless(),
        WebReply::status(200).endless(),
    ]));
    let rejected = Fixture::http(&server, "/", "").send(&readings(0..4));
    assert_rejected(&rejected, &[(1, "no no")]);
    assert!(rejected[0].1.len() < 400, "{rejected:?}");
    assert_eq!(numbers(&server), [0, 2, 3]);
}

#[test]
fn no_secret_is_repeated_even_if_the_server_does() {
    for (status, login) in
        [(400, "token_file: token"), (401, "username: operator, password_file: password")]
    {
        let server = web_server(move |request| {
            let echo = format!("{} {:?}", request.target, request.headers);
            WebReply::status(status).body(echo.replace("content-type", "").replace('"', ""))
        });
        let keys = format!("{login}, headers: {{ X-Key: Key hidden-in-header }}");
        let mut sink = Fixture::http(&server, "/hook/hidden-in-path?key=hidden%2Bin-query", &keys);
        let said = format!("{:?}", sink.write(&mut sink.batch(&readings(0..1))));
        let login = server.requests()[0].header("authorization").unwrap().to_owned();
        assert!(said.contains("/hook/***?key=***") && said.contains("Key ***"), "{said}");
        assert!(!said.contains("hidden") && !said.contains(&login[7..]), "{said}");
    }
}

#[test]
fn a_token_that_was_replaced_is_used_as_soon_as_the_old_one_is_refused() {
    let server = web_server(always(204));
    let mut sink = Fixture::http(&server, "/", "token_file: token");
    assert_eq!(sink.send(&readings(0..1)), []);
    sink.folder.write("token", "fresh");
    server.answer(|request| match request.header("authorization") {
        Some("Bearer fresh") => WebReply::status(204),
        _ => WebReply::status(401),
    });
    assert_eq!(sink.send(&readings(1..2)), []);
    assert_eq!(numbers(&server), [0, 1]);
}

#[test]
fn a_device_whose_own_url_is_denied_holds_up_no_other() {
    for keys in PACKED_OR_NOT {
        let server = web_server(knows_no("stray"));
        let mut sink = Fixture::http(&server, "/{robot}", keys);
        let rejected = sink.send(&of_robots(&["stray", "r1", "stray", "r1"]));
        assert_rejected(&rejected, &[(0, "404"), (2, "404")]);
        assert_eq!(numbers(&server), [1, 3]);
    }
}

#[test]
fn nothing_is_rejected_when_a_server_starts_or_stops_denying_every_url() {
    for keys in PACKED_OR_NOT {
        let mut replies = [204].into_iter();
        let server = web_server(move |_| WebReply::status(replies.next().unwrap_or(403)));
        let mut sink = Fixture::http(&server, "/{robot}", keys);
        let mut batch = sink.batch(&of_robots(&["a", "b", "c", "d"]));
        assert_eq!(sink.write(&mut batch).unwrap_err().severity, Severity::Refused);
        server.answer(in_turn([WebReply::status(403)]));
        assert_eq!(sink.write(&mut batch), Ok(vec![]));
        let mut numbers = numbers(&server);
        numbers.sort_unstable();
        assert_eq!(numbers, [0, 1, 2, 3]);
    }
}

#[test]
fn a_server_that_denies_every_url_is_not_asked_about_each() {
    let server = web_server(always(404));
    let robots = Vec::from_iter((0..500).map(|n| format!(r#"{{"robot":"r{n}"}}"#)));
    assert_eq!(Fixture::http(&server, "/{robot}", "").fail(&robots).severity, Severity::Refused);
    assert_eq!(server.requests().len(), 64);
}

/// Writes as the runtime would, until the sink gives a result or has had ten attempts.
fn rejected_after_retries(sink: &mut Fixture, batch: &mut Batch) -> Option<Vec<u32>> {
    let rejections = (0..10).find_map(|_| sink.write(batch).ok())?;
    Some(rejections.iter().map(|it| it.event.message).collect())
}

fn fails_on(bad: Vec<u32>) -> impl FnMut(&WebRequest) -> WebReply + Send {
    move |request| {
        let text = request.text();
        let has = |n| text.contains(&format!(r#""n":{n}}}"#)) || text.contains(&format!("n={n},"));
        WebReply::status(if bad.iter().any(has) { 500 } else { 204 })
    }
}

#[test]
fn events_that_always_cause_a_500_are_rejected_and_the_others_keep_their_order() {
    for keys in PACKED_OR_NOT {
        for bad in [vec![0], vec![7, 8, 50]] {
            let server = web_server(fails_on(bad.clone()));
            let mut sink = Fixture::http(&server, "/", keys);
            let mut batch = sink.batch(&readings(0..60));
            assert_eq!(rejected_after_retries(&mut sink, &mut batch).as_ref(), Some(&bad));
            let good = (0..60).filter(|&n| !bad.contains(&(n as u32)));
            assert_eq!(numbers(&server), Vec::from_iter(good));
        }
    }
}

#[test]
fn a_long_run_of_points_that_cause_a_500_is_rejected() {
    let bad = Vec::from_iter(5..35);
    let server = web_server(fails_on(bad.clone()));
    let mut sink = Fixture::new(IMU, "influxdb", &format!("url: '{}', database: a", server.url()));
    let mut batch = sink.batch(&readings(0..100));
    assert_eq!(rejected_after_retries(&mut sink, &mut batch), Some(bad));
}

#[test]
fn a_newest_event_that_causes_a_500_holds_up_none_that_come_later() {
    let server = web_server(fails_on(vec![2]));
    let folder = folder();
    folder.write("in", readings(0..3).join("\n") + "\n");
    let config = pipeline(IMU, "http", &format!("url: '{}'", server.url()));
    let config = config.replace("topic: plant/a", "topic: plant/a, follow: true");
    let running = InProcess::start(&folder, &config, &registry());
    running.wait_status(|status| status.sinks[0].plugin.last_error.is_some());
    let mut file = std::fs::File::options().append(true).open(folder.path("in")).unwrap();
    writeln!(file, "{}", readings(3..5).join("\n")).unwrap();
    running.wait_status(|status| status.sinks[0].quarantined == 1 && status.sinks[0].waiting == 0);
    assert_eq!(BTreeSet::from_iter(numbers(&server)), BTreeSet::from([0, 1, 3, 4]));
}

#[test]
fn an_outage_that_answers_500_rejects_nothing_whenever_it_ends() {
    for keys in PACKED_OR_NOT {
        for length in (1..60).step_by(3) {
            let mut statuses = std::iter::repeat_n(500, length);
            let server = web_server(move |_| WebReply::status(statuses.next().unwrap_or(204)));
            let mut sink = Fixture::http(&server, "/", keys);
            let mut batch = sink.batch(&readings(0..40));
            assert_eq!(rejected_after_retries(&mut sink, &mut batch), Some(vec![]), "{length}");
            let mut numbers = numbers(&server);
            numbers.sort_unstable();
            assert_eq!(numbers, Vec::from_iter(0..40));
        }
    }
}

#[test]
fn a_server_that_answers_500_at_random_has_nothing_rejected() {
    let mut random = fastrand::Rng::with_seed(1);
    let server = web_server(move |_| WebReply::status(if random.bool() { 500 } else { 204 }));
    let mut sink = Fixture::http(&server, "/", "");
    let mut batch = sink.batch(&readings(0..300));
    assert_eq!((0..1000).find_map(|_| sink.write(&mut batch).ok()), Some(vec![]));
    assert_eq!(numbers(&server).len(), 300);
}
