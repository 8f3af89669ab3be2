//! A server or a link in trouble.

use std::io::Write;

use conformance::{Mounted, Postgres, Process, Relay, Scratch, assert_has, wait_until};

use crate::support::{NUMBERED, Writer, numbered};

const TEXT: &str = "fields: [{ name: text, type: str }]";

/// Readings of 1.5 KB, which the server does not compress.
fn large_readings(count: usize) -> Vec<String> {
    vec![format!(r#"{{"text":"{}"}}"#, "x".repeat(1500)); count]
}

#[test]
#[ignore = "needs postgresql"]
fn a_role_needs_only_rights_on_the_rows_and_loses_nothing_while_one_is_revoked() {
    let server = Postgres::start();
    Writer::new(&server, NUMBERED).send(&numbered(0..1));
    server.administer("CREATE ROLE edge LOGIN; GRANT SELECT, INSERT, UPDATE ON imu TO edge");
    let url = format!("url: 'postgres://edge@{}/thadam'", server.address());
    let mut writer = Writer::with(&url, &[NUMBERED]);
    writer.send(&numbered(1..2));

    server.query("REVOKE INSERT ON imu FROM edge");
    let mut batch = writer.batch(&numbered(2..50));
    assert_has(&writer.fatal(&mut batch), "permission denied for table imu");
    server.query("GRANT INSERT ON imu TO edge");
    writer.deliver(&mut batch);
    assert_eq!(server.count("imu"), 50);
}

#[test]
#[ignore = "needs postgresql, and root to mount a tmpfs"]
fn a_full_disk_loses_nothing() {
    let folder = Scratch::default();
    let disk = Mounted::at(folder.path("disk"));
    let server = Postgres::start();
    server.add_tablespace("small", &folder.path("disk"));
    server.administer("ALTER ROLE thadam SET default_tablespace = small");
    let mut writer = Writer::new(&server, TEXT);
    let mut batch = writer.batch(&large_readings(7000));
    for _ in 0..2 {
        let failure = writer.attempt(&mut batch).unwrap_err();
        assert!(!failure.is_fatal());
        assert_has(&failure.message, "No space left on device");
    }
    disk.remount("size=64M");
    writer.deliver(&mut batch);
    assert_eq!(server.count("imu"), 7000);
}

#[test]
#[ignore = "needs postgresql"]
fn a_server_that_is_read_only_for_a_while_is_waited_for() {
    let server = Postgres::start();
    server.administer("ALTER ROLE thadam SET default_transaction_read_only = on");
    let mut writer = Writer::new(&server, NUMBERED);
    let mut batch = writer.batch(&numbered(0..5));
    assert!(!writer.attempt(&mut batch).unwrap_err().is_fatal());
    server.administer("ALTER ROLE thadam RESET ALL");
    writer.deliver(&mut batch);
    assert_eq!(server.count("imu"), 5);
}

#[test]
#[ignore = "needs postgresql"]
fn what_was_delivered_survives_a_crash_of_a_server_with_synchronous_commit_off() {
    let mut server = Postgres::start();
    server.write("postgresql.auto.conf", "synchronous_commit = off\nwal_writer_delay = 10s\n");
    server.restart();
    let mut writer = Writer::new(&server, NUMBERED);
    (0..20).for_each(|n| writer.send(&numbered(n..n + 1)));
    server.crash();
    server.restart();
    assert_eq!(server.count("imu"), 20);
}

#[test]
#[ignore = "needs postgresql"]
fn a_statement_may_take_longer_than_the_timeout_while_its_bytes_move() {
    let server = Postgres::start();
    let relay = Relay::start(server.address()).unwrap();
    relay.throttle(300_000);
    let keys = format!("url: 'postgres://thadam@{}', request_timeout: 3s", relay.address());
    Writer::with(&keys, &[TEXT]).send(&large_readings(1000));
    assert_eq!(server.query("SELECT count(*), count(DISTINCT xmin::text) FROM imu"), "1000|1");
}

#[test]
#[ignore = "needs postgresql"]
fn a_server_too_slow_for_a_whole_batch_gets_smaller_statements() {
    let server = Postgres::start();
    server.query(
        "CREATE TABLE imu (_event_id uuid UNIQUE, slow text DEFAULT pg_sleep(0.005)::text);
         ALTER ROLE thadam SET statement_timeout = '1s'",
    );
    let mut writer = Writer::new(&server, NUMBERED);
    let mut batch = writer.batch(&numbered(0..240));
    assert_has(&writer.attempt(&mut batch).unwrap_err().message, "statement timeout");
    wait_until("the batch is delivered", || writer.attempt(&mut batch) == Ok(Vec::new()));
    assert_eq!(server.count("imu"), 240);
}

#[test]
#[ignore = "needs postgresql"]
fn a_statement_that_is_given_up_does_not_stay_waiting_for_its_lock() {
    let server = Postgres::start();
    let mut writer =
        Writer::with(&format!("url: '{}', request_timeout: 2s", server.url()), &[NUMBERED]);
    writer.send(&numbered(0..1));
    let locks = |granted: bool| {
        server.query(&format!(
            "SELECT count(*) FROM pg_locks WHERE relation = 'imu'::regclass AND granted = {granted}"
        ))
    };
    let mut holder = Process::spawn(&mut server.psql());
    let mut input = holder.stdin();
    writeln!(input, "BEGIN; LOCK imu;").unwrap();
    wait_until("the table is locked", || locks(true) == "1");

    let mut batch = writer.batch(&numbered(1..5));
    assert_has(&writer.attempt(&mut batch).unwrap_err().message, "nothing moved for 2s");
    wait_until("nothing waits for the lock", || locks(false) == "0");
    drop(input);
    holder.wait();
    writer.deliver(&mut batch);
    assert_eq!(server.count("imu"), 5);
}
