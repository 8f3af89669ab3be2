//! What `validate` accepts and refuses. Nothing here listens.

use conformance::Scratch;
use thadam_core::config::{Pipeline, Strictness};

use crate::support::*;

fn problems(keys: &str) -> Option<String> {
    let folder = Scratch::default();
    folder.write("token", "secret\n");
    folder.write("empty", "\n");
    let path = folder.path("thadam.yaml");
    let parsed = Pipeline::parse(&pipeline(keys), &path, &registry(), Strictness::Validate);
    parsed.err().map(|problems| problems.to_string())
}

#[test]
fn only_loopback_is_open_to_anyone_unless_that_is_asked_for() {
    assert!(problems("listen: '0.0.0.0:8080'").unwrap().contains("`token_file`"));
    for keys in [
        "listen: '127.0.0.1:8080'",
        "listen: '0.0.0.0:8080', token_file: token",
        "listen: '0.0.0.0:8080', allow_anonymous: true",
    ] {
        assert_eq!(problems(keys), None);
    }
}

#[test]
fn mistakes_are_named() {
    for (keys, words) in [
        ("success_status: 302", "200 to 299"),
        ("max_message_bytes: 0", "from 1 byte"),
        ("max_message_bytes: 4GiB", "from 1 byte"),
        ("max_connections: 0", "at least 1"),
        ("token_file: absent", "cannot read"),
        ("token_file: empty", "it is empty"),
        ("token: secret", "token_file"),
    ] {
        let problems = problems(&format!("listen: '127.0.0.1:8080', {keys}")).unwrap();
        assert!(problems.contains(words), "{problems}");
    }
}
