//! The sections that belong to no plugin.

use std::path::Path;
use std::time::Duration;

use thadam_core::config::{QuarantineOnFull, Strictness};
use thadam_wal::OnFull;

use crate::{GOOD, assert_errors, assert_problems, edited, parse, valid, with_sink_keys};

#[test]
fn the_defaults_lose_nothing_and_open_no_port() {
    let pipeline = valid(GOOD);
    let storage = &pipeline.storage;
    assert_eq!(storage.data_dir.as_os_str(), Path::new("/tmp/plant/data").as_os_str());
    assert_eq!((storage.wal.max_disk, storage.wal.on_full), (1 << 30, OnFull::Block));
    assert_eq!((storage.linger, storage.wal.retain_for), (Duration::from_millis(20), None));
    assert_eq!(
        (storage.quarantine.max_disk, storage.quarantine.on_full),
        (256 << 20, QuarantineOnFull::KeepGoing)
    );
    assert!(pipeline.admin.is_none() && pipeline.warnings.is_empty());
}

#[test]
fn budgets_are_read() {
    let storage = valid(&format!(
        "{GOOD}wal: {{ max_disk: 4MiB, on_full: drop_oldest, linger: 0, retain_for: 7d }}\n\
         quarantine: {{ max_disk: 1000000, on_full: drop_oldest }}"
    ))
    .storage;
    assert_eq!((storage.wal.max_disk, storage.wal.on_full), (4 << 20, OnFull::DropOldest));
    assert_eq!(storage.wal.retain_for, Some(Duration::from_secs(7 * 86_400)));
    assert_eq!((storage.linger, storage.quarantine.max_disk), (Duration::ZERO, 1_000_000));
    assert_eq!(storage.quarantine.on_full, QuarantineOnFull::DropOldest);
}

#[test]
fn budgets_have_bounds() {
    assert_errors(
        &format!(
            "{GOOD}wal: {{ max_disk: 4MB, on_full: drop, linger: 500 }}\nquarantine: {{ max_disk: 0 }}"
        ),
        &[
            ("4MB", "at least 4MiB"),
            ("drop", "did you mean `drop_oldest`?"),
            ("500", "at most 60s"),
            ("0 }", "at least 64KiB"),
        ],
    );
}

#[test]
fn a_section_with_its_keys_commented_out_has_its_defaults() {
    let pipeline = valid(&format!("{GOOD}wal:\nquarantine:\nadmin:\n"));
    assert_eq!(pipeline.storage.wal.max_disk, 1 << 30);
    assert!(pipeline.admin.is_none());
}

#[test]
fn every_missing_section_is_named() {
    let missing = ["`pipeline`", "`sources`"];
    let message = crate::errors("version: 1").to_string();
    assert!(missing.iter().all(|key| message.contains(key)), "{message}");
    assert_errors(&edited(&[("version: 1", "version: 2")]), &[("2", "expected `1`")]);
}

#[test]
fn a_data_directory_cannot_be_a_file() {
    assert_errors(&edited(&[("./data", "/dev/null/data")]), &[("/dev", "not a directory")]);
}

#[test]
fn validate_warns_of_a_data_directory_that_this_user_cannot_make() {
    // Not even root may write there.
    let text = edited(&[("./data", "/proc/sys/data")]);
    assert_problems(&text, &valid(&text).warnings, &[("/proc", "cannot write to /proc/sys")]);
}

#[test]
fn a_token_file_that_the_port_would_refuse_fails_validate() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().display();
    let text = format!("{GOOD}admin: {{ listen: '127.0.0.1:9464', token_file: '{path}' }}");
    for (token, fault) in [
        (&b"one\ntwo\n"[..], "more than one line"),
        ("\u{feff}\r\n".as_bytes(), "empty"),
        (b"\xff\xfet\0", "not UTF-8"),
        (&[b't'; 8193], "8 KiB"),
    ] {
        std::fs::write(&file, token).unwrap();
        assert_errors(&text, &[("'/", fault)]);
    }
}

#[test]
fn only_loopback_is_served_without_a_token() {
    let admin = |keys: &str| format!("{GOOD}admin: {{ {keys} }}");
    for address in ["127.0.0.1:9464", "[::1]:9464"] {
        let listen = valid(&admin(&format!("listen: '{address}'"))).admin.unwrap().listen;
        assert_eq!(listen.to_string(), address);
    }
    for address in ["0.0.0.0:9464", "[::]:9464", "192.0.2.1:9464"] {
        assert_errors(&admin(&format!("listen: '{address}'")), &[("'", "needs a `token_file`")]);
    }
    assert_errors(&admin("listen: '0.0.0.0:1', token_file: "), &[("'0", "needs a `token_file`")]);
    assert_errors(&admin("listen: 9464"), &[("9464", "an IP address and a port")]);
    assert_errors(&admin("listen: '0.0.0.0:1', token_file: /dev/null"), &[("/dev", "empty")]);
}

#[test]
fn an_unusable_credential_fails_validate_but_not_run() {
    let text = with_sink_keys(&["password_file: secret"]);
    let expected = [("secret", "cannot read /tmp/plant/secret")];
    assert_errors(&text, &expected);
    let warnings = parse(&text, Strictness::Run).unwrap().warnings;
    assert_problems(&text, &warnings, &expected);
    assert!(warnings[0].to_string().starts_with("/tmp/plant/line.yaml:17:22: warning: sinks.0."));
}

#[test]
fn ids_are_safe_as_file_names() {
    for id in ["../up", "a/b", ".hidden", "-x", "a b", "", "ü", &"x".repeat(65)] {
        let text = edited(&[("id: out", &format!("id: '{id}'"))]);
        assert_errors(&text, &[("'", "an id is 1 to 64")]);
    }
}

#[test]
fn ids_are_unique_in_their_section_whatever_their_case() {
    let sink = "  - { id: OUT, kind: drain_pipe, config: { broker: far, topic: t } }\n";
    assert_errors(&format!("{GOOD}{sink}"), &[("OUT", "taken on line 12")]);
    let text = edited(&[("sinks:", "  - { id: imu, match: { source: fleet } }\nsinks:")]);
    assert_errors(&text, &[("imu, match", "taken on line 8")]);
    valid(&edited(&[("id: out", "id: fleet")]));
}
