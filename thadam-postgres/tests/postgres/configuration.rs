//! What `validate` finds.

use std::net::TcpListener;

use conformance::{Scratch, assert_has};
use thadam_core::config::Strictness;

use crate::support::{NUMBERED, load};

const URL: &str = "url: 'postgres://me@127.0.0.1/plant'";

#[track_caller]
fn problems(sink: &str, datasets: &[&str]) -> String {
    match load(&Scratch::default(), sink, datasets, Strictness::Validate) {
        Ok(_) => panic!("`{sink}` passed with {datasets:?}"),
        Err(problems) => problems.to_string(),
    }
}

fn fields<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let field = |name: T| format!(r#"{{ name: "{}", type: f64, from: /v }}"#, name.as_ref());
    format!("fields: [{}]", names.into_iter().map(field).collect::<Vec<_>>().join(", "))
}

#[test]
fn a_wrong_url_is_explained_and_its_password_never_repeated() {
    for (url, expected) in [
        ("postgres://me:hunter2@127.0.0.1/plant", "set `password_file`"),
        ("postgres://me@127.0.0.1/plant?password=hunter2", "set `password_file`"),
        ("postgres://me:hunter2/@127.0.0.1", "postgres://USER@HOST"),
        ("host=127.0.0.1 password=hunter2", "postgres://USER@HOST"),
        ("mysql://me@127.0.0.1/plant", "postgres://USER@HOST"),
        ("postgres://127.0.0.1/plant", "postgres://USER@HOST"),
        ("postgres://me@127.0.0.1/plant?sslmode=prefer", "`sslmode` must be"),
        ("postgres://me@127.0.0.1/plant?sslrootcert=ca.pem", "certificates go in `tls`"),
        ("postgres:///plant?host=/run/postgresql", "no Unix socket"),
        ("postgres://me:hunter2@%2Frun%2Fpostgresql/plant", "no Unix socket"),
        ("postgres://m%00e@127.0.0.1/plant", "has a NUL"),
    ] {
        let problems = problems(&format!("url: '{url}'"), &[NUMBERED]);
        assert_has(&problems, expected);
        assert!(!problems.contains("hunter2"), "{problems}");
    }
}

#[test]
fn each_mistake_in_a_key_is_named() {
    let long = format!("table: '{}{{dataset}}'", "t".repeat(61));
    for (keys, expected) in [
        ("table: 'a.b.c'", "`SCHEMA.TABLE`"),
        ("table: 'plant.'", "is empty"),
        ("table: '\"Readings\"'", "without quotes"),
        ("table: 'by_{_topic}'", "no placeholder but `{dataset}`"),
        ("table: pg_class", "starts with `pg_`"),
        (&long, "cut it short"),
        ("request_timeout: 0s", "from 100ms to 1h"),
        ("password_file: absent", "cannot read"),
        ("tls: { ca: absent.pem }", "absent.pem"),
    ] {
        assert_has(&problems(&format!("{URL}, {keys}"), &[NUMBERED]), expected);
    }
    let both = "url: 'postgres://me@127.0.0.1?sslmode=disable', tls: {}";
    assert_has(&problems(both, &[NUMBERED]), "sslmode=disable");
}

#[test]
fn names_that_the_server_would_cut_short_confuse_or_refuse_are_found() {
    for (dataset, expected) in [
        (fields(["é".repeat(32)]), "cut it short"),
        (fields(["xmin"]), "gives every table"),
        (fields(["_time"]), "the sink's own"),
        (fields([r"a\0b"]), "has a NUL"),
        (fields((0..1596).map(|n| format!("f{n}"))), "needs 1601 columns"),
        ("identity: { record: '{/id}' }".to_owned(), "the sink's own"),
    ] {
        assert_has(&problems(URL, &[&dataset]), expected);
    }
    let shared = problems(&format!("{URL}, table: all"), &[NUMBERED, &fields(["n"])]);
    assert_has(&shared, "is integer for dataset `imu` and double precision for `imu2`");
}

#[test]
fn what_is_only_doubtful_passes_with_a_warning_and_nothing_is_connected_to() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("url: 'postgresql://me@{}'", listener.local_addr().unwrap());
    let datasets = [&fields(["Temp", "temp", &"x".repeat(63)]), "decode: raw"];
    let pipeline = load(&Scratch::default(), &url, &datasets, Strictness::Validate).unwrap();
    let warnings = format!("{:?}", pipeline.warnings);
    assert_has(&warnings, "`Temp` and `temp`");
    assert_has(&warnings, "`imu2` does not decode to records");

    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}
