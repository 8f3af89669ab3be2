//! Logins, the ACL file, and who may connect at all.

use std::net::Shutdown;

use conformance::{Scratch, wait_until};
use thadam_core::config::{Pipeline, Strictness};

use crate::device::{Device, Hello, v5, v311};
use crate::fixture::{Listener, config, registry};

/// As `mosquitto_passwd` wrote them, for the password `secret`.
const ANN: &str = "ann:$7$101$tDbNQiqQBX0h+xBR$6rgd/mmEypl5JKFmrGpaspzv7NKomoLBMRHQanVJmZ+rG232GUolEtejBJEetpSTKP4znF1i13jqgW/WFFpvDw==\n";
const BOB: &str = "bob:$6$C8zlAhtkS5yQT7o3$ADX8TM7kSo3TSuGlvEB/kJoSXdxY70ZhzUcD4B2ucm5dDViZSan0PimXXE+A3aHPDrsBaG8D2O8Te5vNdIR0uQ==\n";

fn guarded(keys: &str) -> Listener {
    let folder = Scratch::default();
    folder.write("passwords", [ANN, BOB].concat());
    folder.write("acl", "pattern readwrite plant/%u/#\nuser bob\ntopic read #\n");
    Listener::start_in(folder, &format!("password_file: passwords, acl_file: acl, {keys}"))
}

fn login<'a>(hello: Hello<'a>) -> Hello<'a> {
    Hello { login: Some((hello.id, "secret")), ..hello }
}

#[test]
fn a_wrong_or_missing_login_is_refused_by_its_code_and_takes_no_session_over() {
    let listener = guarded("");
    let mut ann = listener.connect(login(v5("ann")));
    for (hello, codes) in [(v5("ann"), [0x86, 0x86, 0x87]), (v311("ann"), [4, 4, 5])] {
        let code = |login| Device::connect(listener.address(), Hello { login, ..hello }).1;
        assert_eq!([Some(("ann", "wrong")), Some(("eve", "secret")), None].map(code), codes);
    }
    listener.connect(login(v311("bob")));
    ann.publish("plant/ann/a", b"1");
    assert!(listener.captured(1)[0].attributes.contains(r#"Login("ann")"#));
    listener.wait_for_count("logins_refused", 6);
}

#[test]
fn no_password_is_checked_for_a_client_that_hung_up_in_the_queue_with_nothing_sent() {
    let folder = Scratch::default();
    folder.write("passwords", [ANN.replace("$101$", "$1000000$"), BOB.to_owned()].concat());
    let listener = Listener::start_in(folder, "password_file: passwords");
    let send_and_hang_up = |id, rest: &[u8]| {
        let mut device = Device::open(listener.address(), 4);
        device.send(&login(v311(id)).bytes());
        device.send(rest);
        device.socket.shutdown(Shutdown::Write).unwrap();
        device
    };
    let mut slow = send_and_hang_up("ann", &[]);
    let mut gone = send_and_hang_up("bob", &[]);
    let _hasty = send_and_hang_up("bob", &gone.message(0x30, "a", b"before its CONNACK"));
    assert_eq!([gone.receive()[3], slow.receive()[3]], [3, 4]);
    assert_eq!(listener.captured(1)[0].payload, b"before its CONNACK");
}

#[test]
fn allow_anonymous_admits_no_login_but_still_no_wrong_one() {
    let listener = guarded("allow_anonymous: true");
    listener.connect(v5("guest"));
    let wrong = Hello { login: Some(("ann", "wrong")), ..v5("ann") };
    assert_eq!(Device::connect(listener.address(), wrong).1, 0x86);
}

#[test]
fn a_denied_publish_reaches_nobody_and_is_refused_or_quarantined() {
    let listener = guarded("");
    let mut bob = listener.connect(login(v5("bob")));
    bob.subscribe("#", 0);
    let mut ann = listener.connect(login(v5("ann")));
    assert_eq!(ann.ask(&ann.message(0x33, "plant/bob/a", b"1")), [0x40, 3, 0, 1, 0x87]);
    assert_eq!(ann.ask(&ann.message(0x34, "plant/bob/a", b"2")), [0x50, 3, 0, 1, 0x87]);
    let mut ann = listener.connect(Hello { will: Some("plant/bob/a"), ..login(v311("ann")) });
    ann.send(&ann.message(0x30, "plant/bob/a", b"3"));
    ann.retain("plant/bob/a", b"4");
    drop(ann);
    listener.wait_for_count("publishes_denied", 5);
    bob.subscribe("plant/#", 0);
    bob.expect_nothing();

    listener.expect(&mut listener.connect(login(v5("ann"))), "plant/ann/a", &[]);
    listener.pipeline.wait_status(|status| status.sinks[0].waiting == 0);
    let quarantined = listener.pipeline.quarantined();
    assert_eq!(quarantined.len(), 1);
    assert!(quarantined[0].reason.contains("the login `ann`"), "{}", quarantined[0].reason);
}

#[test]
fn a_subscriber_gets_only_what_it_may_read() {
    let listener = guarded("");
    let (mut ann, mut bob) =
        (listener.connect(login(v5("ann"))), listener.connect(login(v5("bob"))));
    bob.retain("plant/bob/a", b"retained");
    ann.subscribe("#", 0);
    bob.publish("plant/bob/a", b"live");
    ann.expect_nothing();
}

#[test]
fn no_client_may_publish_thadams_own_topics() {
    let listener = Listener::start("");
    let mut client = listener.connect(v5("eve"));
    let forged = client.message(0x32, "$thadam/events/started", b"{}");
    assert_eq!(client.ask(&forged), [0x40, 3, 0, 1, 0x87]);
}

#[test]
fn changed_files_apply_to_connected_clients_and_a_broken_one_changes_nothing() {
    let listener = guarded("");
    let (mut ann, mut bob) =
        (listener.connect(login(v5("ann"))), listener.connect(login(v5("bob"))));
    let replace = |name, text| {
        let new = listener.folder.write("new", text);
        std::fs::rename(new, listener.folder.path(name)).unwrap();
    };
    replace("passwords", "ann:not hashed\n");
    listener.connect(Hello { id: "second", ..login(v5("bob")) });

    replace("passwords", ANN);
    bob.expect_disconnect(0x87);
    replace("acl", "user ann\ntopic new\n");
    wait_until("it is allowed", || ann.ask(&ann.message(0x32, "new", b"")) == [0x40, 2, 0, 1]);
}

#[test]
fn an_address_beyond_loopback_needs_a_guard_and_bad_files_are_named() {
    // The config is only checked: nothing listens.
    let folder = Scratch::default();
    folder.write("passwords", ANN);
    folder.write("argon", "ann:$argon2id$v=19$m=1$c2FsdA$aGFzaA\n");
    folder.write("acl", "topic a\ntopic writ b\n");
    let check = |keys: &str| {
        let path = folder.write("thadam.yaml", config(keys));
        Pipeline::load(&path, &registry(), Strictness::Validate)
            .err()
            .map(|errors| errors.to_string())
            .unwrap_or_default()
    };
    assert!(check("listen: '0.0.0.0:1883'").contains("allow_anonymous"));
    assert_eq!(check("listen: '0.0.0.0:1883', allow_anonymous: true"), "");
    assert!(check("tls: ").contains("tls"), "a bare `tls:` must not serve plain text");
    assert_eq!(check("listen: '0.0.0.0:1883', password_file: passwords"), "");
    assert!(check("password_file: argon").contains("line 1 is hashed with Argon2"));
    assert!(check("acl_file: acl").contains("line 2"));
}
