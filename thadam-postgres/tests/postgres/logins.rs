//! TLS, passwords and client certificates.

use conformance::{Authority, Postgres, Scratch, assert_has};

use crate::support::{NUMBERED, PASSWORD, Writer, numbered, secure};

#[track_caller]
fn refusal(url: &str, keys: &str) -> String {
    let mut writer = Writer::with(&format!("url: '{url}', {keys}"), &[NUMBERED]);
    writer.fatal(&mut writer.batch(&numbered(0..1)))
}

#[test]
#[ignore = "needs postgresql"]
fn a_login_that_cannot_work_is_fatal_and_says_why() {
    let (mut server, folder) = (Postgres::start(), Scratch::default());
    let (url, authority) = (server.url(), Authority::default());
    let ca = format!("tls: {{ ca: {} }}", folder.write("ca.pem", authority.pem()).display());
    assert_has(&refusal(&url, &ca), "offers no TLS");
    assert_has(&refusal(&format!("{url}?sslmode=require"), ""), "offers no TLS");
    assert_has(&refusal(&format!("{url}2"), ""), "database \"thadam2\" does not exist");
    assert_has(&refusal(&url, "table: absent.t"), "schema \"absent\" does not exist");

    secure(&mut server, &authority, &folder);
    let other = folder.write("other.pem", Authority::default().pem());
    assert_has(&refusal(&url, &format!("tls: {{ ca: {} }}", other.display())), "set `tls.ca`");
    assert_has(&refusal(&url, ""), "no encryption");
    assert_has(&refusal(&url, &ca), "password missing");
    let wrong = format!("{ca}, password_file: {}", folder.write("wrong", "hunter2").display());
    let message = refusal(&url, &wrong);
    assert_has(&message, "password authentication failed");
    assert!(!message.contains("hunter2"), "{message}");
}

#[test]
#[ignore = "needs postgresql"]
fn a_client_certificate_logs_in() {
    let (mut server, folder) = (Postgres::start(), Scratch::default());
    let authority = Authority::default();
    secure(&mut server, &authority, &folder);
    server.write("pg_hba.conf", "local all all trust\nhostssl all all 127.0.0.1/32 cert\n");
    server.restart();
    let client = authority.client("thadam");
    let (cert, key) = (folder.write("cert", client.certificate), folder.write("key", client.key));
    let [ca, cert, key] = [folder.path("ca.pem"), cert, key].map(|it| it.display().to_string());
    let keys = format!("url: '{}', tls: {{ ca: {ca}, cert: {cert}, key: {key} }}", server.url());
    Writer::with(&keys, &[NUMBERED]).send(&numbered(0..3));
    assert_eq!(server.count("imu"), 3);
}

#[test]
#[ignore = "needs postgresql"]
fn md5_and_plain_passwords_log_in() {
    let (mut server, folder) = (Postgres::start(), Scratch::default());
    server.administer(&format!(
        "SET password_encryption = md5; ALTER ROLE thadam PASSWORD $${PASSWORD}$$"
    ));
    let [right, wrong] = [("right", PASSWORD), ("wrong", "hunter2")]
        .map(|(name, text)| format!("password_file: {}", folder.write(name, text).display()));
    for method in ["md5", "password"] {
        let rules = format!("local all all trust\nhost all all 127.0.0.1/32 {method}\n");
        server.write("pg_hba.conf", &rules);
        server.restart();
        assert_has(&refusal(&server.url(), &wrong), "password authentication failed");
        let keys = format!("url: '{}', {right}", server.url());
        Writer::with(&keys, &[NUMBERED]).send(&numbered(0..3));
    }
    assert_eq!(server.count("imu"), 6);
}
