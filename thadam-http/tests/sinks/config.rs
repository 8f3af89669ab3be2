//! What `validate` refuses and warns of. Nothing here connects.

use crate::support::*;

#[track_caller]
fn assert_refused(datasets: &str, kind: &str, keys: &str, words: &str) {
    let Err(problems) = parse(&folder(), &pipeline(datasets, kind, keys)) else {
        panic!("accepted: {datasets} with {keys}");
    };
    assert!(problems.contains(words) && !problems.contains("hidden"), "{problems}");
}

#[test]
fn mistakes_of_an_http_sink_are_named_and_no_secret_is() {
    for (keys, words) in [
        ("url: 'a.example/hidden'", "not a URL"),
        ("url: 'ftp://a/hidden'", "unsupported"),
        ("url: 'http://u:hidden@a/'", "cannot hold a login"),
        ("url: 'http://{robot}.example/'", "one server"),
        ("url: 'http://a{robot}'", "one server"),
        ("url: 'http://a/{robto}'", "did you mean `robot`"),
        ("url: 'http://a/hidden#b'", "fragment"),
        ("url: 'http://a/../hidden'", "`..`"),
        ("url: 'http://a', tls: {}", "https://"),
        ("url: 'http://a', payload: raw, pack: {}", "not raw bytes"),
        ("url: 'http://a', headers: { X-Key: \"hidden\\r\\nEvil: 1\" }", "line break"),
        ("url: 'http://a', headers: { 'X Key': hidden }", "header's name"),
        ("url: 'http://a', headers: { Content-Length: '1' }", "for the sink to set"),
        ("url: 'http://a', headers: { a: hidden, A: hidden }", "set already"),
        ("url: 'http://a', token_file: token, headers: { Authorization: hidden }", "only one"),
        ("url: 'http://a', token_file: token, username: a", "not both"),
        ("url: 'http://a', token_file: absent", "cannot read"),
        ("url: 'http://a', username: a", "requires `password_file`"),
        ("url: 'http://a', username: 'a:b', password_file: password", "no `:`"),
        ("url: 'http://a', proxy: 'socks5://u:hidden@b'", "kind of proxy"),
        ("url: 'http://a', request_timeout: 0", "from 100ms"),
    ] {
        assert_refused(IMU, "http", keys, words);
    }
}

#[test]
fn mistakes_of_an_influxdb_sink_are_named() {
    for (keys, words) in [
        ("url: 'http://a'", "give `database`"),
        ("url: 'http://a', bucket: b", "both `org` and `bucket`"),
        ("url: 'http://a', database: d, org: o, bucket: b", "or else"),
        ("url: 'http://a', database: ''", "cannot be empty"),
        ("url: 'http://a/api/v2/write', database: d", "adds `/write`"),
        ("url: 'http://a?precision=s', database: d", "adds `precision`"),
    ] {
        assert_refused(IMU, "influxdb", keys, words);
    }
}

#[test]
fn names_that_the_server_would_drop_or_confuse_are_refused() {
    let (one, two) = ("database: d", "org: o, bucket: b");
    let victoria = "database: d, server: victoriametrics";
    for (dataset, keys, words) in [
        ("fields: [{ name: time, type: f64 }]", one, "keeps for itself"),
        ("identity: { time: '{topic.0}' }", one, "keeps for itself"),
        ("fields: [{ name: quality_code, type: f64 }]", one, "each event's quality"),
        ("fields: [{ name: 'a\\', type: f64 }]", one, "an escape"),
        ("fields: [{ name: _raw, type: f64 }]", two, "InfluxDB 2 reserves"),
        ("fields: [{ name: 'a\"b', type: f64 }]", victoria, "would misread"),
        (
            "fields: [{ name: a.b, type: f64 }, \
             { name: a, type: record, fields: [{ name: b, type: f64 }] }]",
            one,
            "nested field",
        ),
        (
            "fields: [{ name: a_b, type: f64 }] }, \
             { id: imu_a, match: { source: in }, fields: [{ name: b, type: f64 }]",
            victoria,
            "both write the metric `imu_a_b`",
        ),
    ] {
        let datasets = format!("{{ id: imu, match: {{ source: in }}, {dataset} }}");
        assert_refused(&datasets, "influxdb", &format!("url: 'http://a', {keys}"), words);
    }
}

#[test]
fn what_would_not_arrive_is_warned_of() {
    let blobs = "{ id: blobs, match: { source: in }, decode: raw }";
    let text = "{ id: imu, match: { source: in }, fields: [{ name: state, type: str }] }";
    for (dataset, kind, keys, words) in [
        (blobs, "http", "", "`payload: raw`"),
        (blobs, "influxdb", "database: d", "does not decode to records"),
        (text, "influxdb", "database: d, server: victoriametrics", "`state` is left out"),
    ] {
        let config = pipeline(dataset, kind, &format!("url: 'http://a', {keys}"));
        let warnings = format!("{:?}", parse(&folder(), &config).unwrap().warnings);
        assert!(warnings.contains(words), "{warnings}");
    }
}
