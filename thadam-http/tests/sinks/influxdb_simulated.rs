//! The `influxdb` sink against imitations of InfluxDB 2 and 3, and of what is no database at all.

use std::collections::HashSet;

use conformance::{WebReply, WebServer};
use flate2::read::GzDecoder;

use crate::support::*;

/// It refuses an empty body, and answers `refusal` to a request with a text in `n`.
fn version_2_or_3(refusal: WebReply) -> WebServer {
    web_server(move |request| match request.header("authorization") {
        Some("Token s3cr3t-t0ken") if request.body.is_empty() => WebReply::status(400),
        Some("Token s3cr3t-t0ken") if request.text().contains("n=\"") => refusal.clone(),
        Some("Token s3cr3t-t0ken") => WebReply::status(204),
        _ => WebReply::status(401),
    })
}

fn sink(server: &WebServer, rest: &str) -> Fixture {
    let url = server.url();
    let keys = format!("url: '{url}{rest}', org: 'A & B', bucket: plant/raw, token_file: token");
    Fixture::new(IMU, "influxdb", &keys)
}

#[test]
fn a_write_names_the_bucket_and_the_precision_after_the_urls_own_path() {
    let server = version_2_or_3(WebReply::status(400));
    assert_eq!(sink(&server, "/influx/?site=2").send(&readings(0..3)), []);
    let [request] = server.accepted().try_into().unwrap();
    let query = "org=A%20%26%20B&bucket=plant%2Fraw&precision=ns&site=2";
    assert_eq!(request.target, format!("/influx/api/v2/write?{query}"));
    assert_eq!(request.text().lines().count(), 3);
}

#[test]
fn each_form_of_refusal_costs_only_its_event() {
    for (status, body) in [
        (422, r#"{"code":"unprocessable entity","message":"partial write: field type conflict"}"#),
        (500, r#"{"code":"internal error","message":"partial write: field type conflict"}"#),
        (400, r#"{"error":"partial write","data":[{"line_number":1,"error_message":"conflict"}]}"#),
    ] {
        let server = version_2_or_3(WebReply::status(status).body(body));
        let mut payloads = readings(0..100);
        payloads[41] = r#"{"n":"text"}"#.to_owned();
        assert_rejected(&sink(&server, "").send(&payloads), &[(41, "conflict")]);
        let lines = server.accepted().iter().map(|it| it.text().lines().count()).sum::<usize>();
        assert_eq!(lines, 99);
    }
}

#[test]
fn a_web_page_a_redirect_or_a_full_disk_is_no_delivery() {
    let page = WebReply::status(200).header("Content-Type", "text/html").body("<h1>Sign in</h1>");
    let redirect = WebReply::status(302).header("Location", "https://login.example/?next=a");
    let full = WebReply::status(500).body(r#"{"error":"engine: no space left on device"}"#);
    for (reply, words, is_fatal) in [
        (page, "a web page", true),
        (redirect, "to https://login.example;", true),
        (full, "no space left", false),
    ] {
        let server = web_server(in_turn([WebReply::status(204), reply]));
        let mut sink = sink(&server, "");
        let mut batch = sink.batch(&readings(0..3));
        let failure = sink.write(&mut batch).unwrap_err();
        assert!(failure.is_fatal() == is_fatal && failure.message.contains(words), "{failure}");
        assert_eq!(sink.write(&mut batch), Ok(vec![]));
        assert_eq!(server.requests().last().unwrap().text().lines().count(), 3);
    }
}

#[test]
fn no_two_events_of_one_instant_have_the_same_time_however_they_are_grouped() {
    let dataset = "{ id: imu, match: { source: in }, explode: { path: '' } }";
    for (messages, elements) in [(2, 10_000), (30, 700), (150, 150), (1500, 15), (10_000, 2)] {
        let server = web_server(always(204));
        let keys = format!("url: '{}', database: plant", server.url());
        let array = format!("[{}]", vec!["1"; elements].join(","));
        assert_eq!(Fixture::new(dataset, "influxdb", &keys).send(&vec![array; messages]), []);
        let text: String = server.requests().iter().map(|request| request.text()).collect();
        assert_eq!(HashSet::<_>::from_iter(text.lines()).len(), messages * elements);
    }
}

#[test]
fn messages_of_one_instant_keep_their_order_whatever_their_ids() {
    let server = web_server(always(204));
    let mut sink = Fixture::new(IMU, "influxdb", &format!("url: '{}', database: a", server.url()));
    let (counted, mut batch) = (sink.batch(&readings(0..1000)), sink.pipeline.batch_for(0));
    let mut random = fastrand::Rng::with_seed(3);
    for mut captured in counted.messages() {
        captured.id = random.u128(..);
        batch.push(&captured, None);
    }
    assert_eq!(sink.write(&mut batch), Ok(vec![]));
    let text: String = server.requests().iter().map(|request| request.text()).collect();
    let times = Vec::from_iter(text.lines().map(|line| line.rsplit(' ').next()));
    assert!(times.len() == 1000 && times.is_sorted_by(|first, second| first < second));
}

#[test]
fn preview_shows_the_line() {
    let dataset = "{ id: imu, match: { source: in }, identity: { robot: '{/robot}' }, \
                   time: { field: /t, unit: s }, \
                   fields: [{ name: n, type: i32 }, { name: x, type: f64 }, { name: s, type: str }] }";
    let mut sink = Fixture::new(dataset, "influxdb", "url: 'http://db:8086', database: plant");
    let preview = sink.preview(r#"{"robot":"r 1","t":1700000000,"n":1,"x":1,"s":"a\"b"}"#).unwrap();
    assert_eq!(preview.attributes, [("url", "http://db:8086/write?db=plant&precision=ns".into())]);
    let line = r#"imu,robot=r\ 1 n=1i,x=1,s="a\"b",quality_code=0i 1700000000000000000"#;
    assert_eq!(String::from_utf8(preview.body).unwrap(), line);
    assert!(sink.preview(r#"{"robot":"a\nb"}"#).unwrap_err().contains("line break"));
}

#[test]
fn a_json_field_has_a_field_for_each_kind_of_value() {
    let dataset = "{ id: imu, match: { source: in }, fields: [{ name: value, type: json }] }";
    let mut sink = Fixture::new(dataset, "influxdb", "url: 'http://db:8086', database: plant");
    for (value, fields) in [
        ("1", "value=1"),
        ("true", "value_bool=true"),
        (r#""on""#, r#"value_text="on""#),
        (r#"[1,"a",{"b":false}]"#, r#"value.0=1,value.1_text="a",value.2.b_bool=false"#),
    ] {
        let line = sink.preview(&format!(r#"{{"value":{value}}}"#)).unwrap().body;
        let line = String::from_utf8(line).unwrap();
        assert!(line.starts_with(&format!("imu {fields},quality_code=0i ")), "{line}");
    }
    let clash = sink.preview(r#"{"value":{"a":"x","a_text":1}}"#).unwrap_err();
    assert!(clash.contains("`value.a_text`"), "{clash}");
}

#[test]
fn a_request_is_gzipped_where_that_pays_and_not_by_default_on_loopback() {
    for (keys, count, is_gzipped) in
        [("", 500, false), ("gzip: true", 1, false), ("gzip: true", 500, true)]
    {
        let server = web_server(always(204));
        let keys = format!("url: '{}', database: a, {keys}", server.url());
        assert_eq!(Fixture::new(IMU, "influxdb", &keys).send(&readings(0..count)), []);
        let request = server.requests().pop().unwrap();
        assert_eq!(request.header("content-encoding"), is_gzipped.then_some("gzip"));
        let text = match is_gzipped {
            true => std::io::read_to_string(GzDecoder::new(&request.body[..])).unwrap(),
            false => request.text(),
        };
        assert_eq!(text.lines().count(), count);
    }
}
