//! Tables that the sink makes, and those that it finds.

use std::sync::Barrier;

use conformance::{Postgres, assert_has};
use thadam_core::plugin::Severity;

use crate::support::{NUMBERED, Writer, numbered};

const TIMED: &str = "time: { field: /t, unit: s }, fields: [{ name: n, type: i32 }]";

/// The SQL that a failure says to run.
#[track_caller]
fn advice(message: &str) -> &str {
    message.split_once("run `").unwrap_or_else(|| panic!("{message}")).1.trim_end_matches('`')
}

#[test]
#[ignore = "needs postgresql"]
fn a_new_field_gets_a_column_and_a_removed_one_keeps_its_values() {
    let server = Postgres::start();
    Writer::new(&server, NUMBERED).send(&numbered(1..2));
    Writer::new(&server, "fields: [{ name: m, from: /n, type: u8 }]").send(&numbered(2..3));
    assert_eq!(server.query("SELECT n, m FROM imu ORDER BY n"), "1|\n|2");
}

#[test]
#[ignore = "needs postgresql"]
fn datasets_share_a_table() {
    let server = Postgres::start();
    let datasets = [NUMBERED, "fields: [{ name: n, type: i32 }, { name: m, from: /n, type: str }]"];
    Writer::with(&format!("url: '{}', table: both", server.url()), &datasets).send(&numbered(1..2));
    assert_eq!(server.query(r#"SELECT n, m FROM "both" ORDER BY m"#), "1|1\n1|");
    assert!(!server.log().contains("ERROR"), "{}", server.log());
}

#[test]
#[ignore = "needs postgresql"]
fn a_table_that_could_lose_or_repeat_data_is_refused_with_the_sql_that_mends_it() {
    let server = Postgres::start();
    let keyed = |column| format!("TABLE imu (_event_id uuid UNIQUE, {column})");
    for (field, table) in [
        ("i32", keyed("n smallint")),
        ("u32", keyed("n integer")),
        ("u64", keyed("n bigint")),
        ("u64", keyed("n numeric(21, 2)")),
        ("i32", keyed("n numeric(20, -1)")),
        ("i64", keyed("n double precision")),
        ("f32", keyed("n real")),
        ("f64", keyed("n integer")),
        ("f64", keyed("n numeric(30, 10)")),
        ("str", keyed("n varchar(10)")),
        ("json", keyed("n integer")),
        ("i32", keyed("_time timestamp")),
        ("i32", keyed("_time timestamptz(0)")),
        ("i32", keyed("other text NOT NULL")),
        ("i32", format!("UNLOGGED {}", keyed("n integer"))),
        ("i32", "TABLE imu (n integer)".to_owned()),
        ("i32", "TABLE imu (_event_id uuid, n integer UNIQUE)".to_owned()),
        ("i32", "TABLE imu (_event_id uuid, id serial, UNIQUE (id, _event_id))".to_owned()),
        ("i32", "TABLE imu (_event_id uuid, n integer, UNIQUE (n) INCLUDE (_event_id))".to_owned()),
        ("i32", "TABLE imu (_event_id uuid, n integer); CREATE UNIQUE INDEX ON imu (_event_id) WHERE n > 9".to_owned()),
    ] {
        server.query(&format!("DROP TABLE IF EXISTS imu; CREATE {table}"));
        let mut writer = Writer::new(&server, &format!("fields: [{{ name: n, type: {field} }}]"));
        let mut batch = writer.batch(&numbered(7..8));
        let message = writer.fatal(&mut batch);
        assert!(server.try_query("SELECT _quality_status FROM imu").is_err(), "{table} changed");
        server.query(advice(&message));
        writer.deliver(&mut batch);
        writer.deliver(&mut batch);
        assert_eq!(server.query("SELECT n FROM imu"), "7", "{table}");
    }
}

#[test]
#[ignore = "needs postgresql"]
fn a_deferrable_key_is_fatal_also_beside_a_plain_one() {
    let server = Postgres::start();
    server.query("CREATE TABLE imu (_event_id uuid UNIQUE DEFERRABLE)");
    let mut writer = Writer::new(&server, NUMBERED);
    let mut batch = writer.batch(&numbered(0..1));
    server.query(advice(&writer.fatal(&mut batch)));
    assert_has(&writer.fatal(&mut batch), "does not support deferrable");
}

#[test]
#[ignore = "needs postgresql"]
fn a_column_of_another_type_that_holds_its_field_is_used() {
    let server = Postgres::start();
    server.query("CREATE DOMAIN reading AS bigint");
    for (field, column, value) in [
        ("u8", "bigint", "255"),
        ("u32", "double precision", "4294967295"),
        ("u32", "reading", "4294967295"),
        ("i64", "numeric(19)", "-9223372036854775808"),
        ("f64", "numeric", "0.30000000000000004"),
        ("str", "varchar", "7"),
        ("json", "json", r#"{"b":1,"a":2}"#),
    ] {
        server.query(&format!(
            "DROP TABLE IF EXISTS imu; CREATE TABLE imu (_event_id text, n {column},
                 site text DEFAULT 'north', PRIMARY KEY (site, _event_id))"
        ));
        let mut writer = Writer::new(&server, &format!("fields: [{{ name: n, type: {field} }}]"));
        let mut batch = writer.batch(&[format!(r#"{{"n":{value}}}"#)]);
        writer.deliver(&mut batch);
        writer.deliver(&mut batch);
        assert_eq!(server.query("SELECT n FROM imu"), value);
    }
}

#[test]
#[ignore = "needs postgresql"]
fn a_column_that_is_narrowed_while_the_sink_runs_rounds_nothing() {
    let server = Postgres::start();
    let mut writer = Writer::new(&server, "fields: [{ name: n, type: f64 }]");
    writer.send(&numbered(1..2));
    server.query("ALTER TABLE imu ALTER n TYPE integer");
    let mut batch = writer.batch(&[r#"{"n":2.5}"#]);
    server.query(advice(&writer.fatal(&mut batch)));
    writer.deliver(&mut batch);
    assert_eq!(server.query("SELECT n FROM imu ORDER BY n"), "1\n2.5");
}

#[test]
#[ignore = "needs postgresql"]
fn a_dropped_table_or_column_is_made_again_within_the_write() {
    let server = Postgres::start();
    let mut writer = Writer::new(&server, NUMBERED);
    writer.send(&numbered(1..2));
    server.query("DROP TABLE imu");
    writer.send(&numbered(2..3));
    server.query("ALTER TABLE imu DROP n");
    writer.send(&numbered(3..4));
    assert_eq!(server.query("SELECT n FROM imu ORDER BY n"), "3\n");
}

#[test]
#[ignore = "needs postgresql"]
fn sinks_that_create_and_extend_one_table_at_once_all_succeed() {
    const SINKS: usize = 6;
    let (server, together) = (Postgres::start(), Barrier::new(SINKS));
    // This holds each change open for long enough that the others run into it.
    server.administer(
        "CREATE FUNCTION linger() RETURNS event_trigger LANGUAGE plpgsql
         AS 'BEGIN PERFORM pg_sleep(0.2); END';
         CREATE EVENT TRIGGER linger ON ddl_command_end EXECUTE FUNCTION linger()",
    );
    std::thread::scope(|scope| {
        for sink in 0..SINKS {
            let fields = format!("fields: [{{ name: n{}, from: /n, type: i32 }}]", sink % 2);
            let (mut writer, together) = (Writer::new(&server, &fields), &together);
            scope.spawn(move || {
                together.wait();
                writer.send(&numbered(0..10));
            });
        }
    });
    assert_eq!(server.query("SELECT count(n0), count(n1) FROM imu"), "30|30");
}

#[test]
#[ignore = "needs postgresql"]
fn a_partitioned_table_is_upserted_on_its_key_and_waits_for_a_missing_partition() {
    let server = Postgres::start();
    server.query("CREATE TABLE imu (_time timestamptz NOT NULL) PARTITION BY RANGE (_time)");
    let mut writer = Writer::new(&server, TIMED);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let mut batch = writer.batch(&[format!(r#"{{"n":1,"t":{now}}}"#), r#"{"n":2}"#.to_owned()]);
    server.query(advice(&writer.fatal(&mut batch)));
    assert_has(&writer.fatal(&mut batch), "create that partition");

    server.query("CREATE TABLE now PARTITION OF imu FOR VALUES FROM ('2020-01-01') TO (MAXVALUE)");
    writer.deliver(&mut batch);
    server.query("UPDATE imu SET n = 0");
    writer.deliver(&mut batch);
    assert_eq!(server.query("SELECT n FROM imu ORDER BY n"), "1\n2");

    // A device with a wrong clock holds up no other.
    let [reason] = writer.rejections(&[r#"{"n":3,"t":5}"#, r#"{"n":4}"#]).try_into().unwrap();
    assert_has(&reason, "no partition");
    assert_eq!(server.count("imu"), 3);
}

#[test]
#[ignore = "needs postgresql"]
fn an_event_with_a_null_in_the_key_is_rejected_unless_the_index_takes_nulls_for_equal() {
    let server = Postgres::start();
    for (nulls, rejected, kept) in [("", 1, "1"), ("NULLS NOT DISTINCT", 0, "1\n2")] {
        server.query(&format!(
            "DROP TABLE IF EXISTS imu; CREATE TABLE imu (_event_id uuid, _event_time timestamptz,
                 UNIQUE {nulls} (_event_time, _event_id))"
        ));
        let mut writer = Writer::new(&server, TIMED);
        let mut batch = writer.batch(&[r#"{"n":1,"t":1750000000}"#, r#"{"n":2}"#]);
        for _ in 0..2 {
            assert_eq!(writer.attempt(&mut batch).unwrap().len(), rejected);
        }
        assert_eq!(server.query("SELECT n FROM imu ORDER BY n"), kept);
    }
}

#[test]
#[ignore = "needs postgresql"]
fn a_batch_that_is_refused_whole_waits() {
    let server = Postgres::start();
    server.query("CREATE TABLE imu (_event_id uuid UNIQUE, n int CONSTRAINT never CHECK (n < 0))");
    let mut writer = Writer::new(&server, NUMBERED);
    let mut batch = writer.batch(&numbered(0..2000));
    let failure = writer.attempt(&mut batch).unwrap_err();
    assert_eq!(failure.severity, Severity::Refused);
    assert_has(&failure.message, "violates check constraint \"never\"");
    server.query("ALTER TABLE imu DROP CONSTRAINT never");
    writer.deliver(&mut batch);
    assert_eq!(server.count("imu"), 2000);
}

#[test]
#[ignore = "needs postgresql"]
fn a_row_that_a_trigger_refuses_holds_up_no_other_whatever_the_code() {
    let server = Postgres::start();
    server.query("CREATE TABLE imu (_event_id uuid UNIQUE, n int)");
    let on_five = |action: &str| {
        server.query(&format!(
            "TRUNCATE imu;
             CREATE OR REPLACE FUNCTION judge() RETURNS trigger LANGUAGE plpgsql AS
                 $$ BEGIN IF new.n = 5 THEN {action}; END IF; RETURN new; END $$;
             CREATE OR REPLACE TRIGGER judge BEFORE INSERT ON imu
                 FOR EACH ROW EXECUTE FUNCTION judge()"
        ))
    };
    let mut writer = Writer::new(&server, NUMBERED);
    for (action, code) in [
        ("RAISE 'too hot'", "P0001"),
        ("RAISE 'too hot' USING errcode = 'U0001'", "U0001"),
        ("RAISE check_violation", "23514"),
        ("RAISE insufficient_privilege", "42501"),
        ("ASSERT false", "P0004"),
        ("SELECT 1 INTO STRICT new.n WHERE false", "P0002"),
    ] {
        on_five(action);
        let [reason] = writer.rejections(&numbered(0..20)).try_into().unwrap();
        assert_has(&reason, code);
        assert_eq!(server.count("imu"), 19, "{action}");
    }

    on_five("RAISE serialization_failure");
    let failure = writer.attempt(&mut writer.batch(&numbered(0..20))).unwrap_err();
    assert_eq!(failure.severity, Severity::Transient);
}

#[test]
#[ignore = "needs postgresql"]
fn a_policy_that_refuses_one_row_rejects_it_and_one_that_refuses_all_is_waited_for() {
    let server = Postgres::start();
    server.query(
        "CREATE TABLE imu (_event_id uuid UNIQUE, n int);
         ALTER TABLE imu ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
    );
    let mut writer = Writer::new(&server, NUMBERED);
    let mut batch = writer.batch(&numbered(0..200));
    assert_eq!(writer.attempt(&mut batch).unwrap_err().severity, Severity::Refused);

    server.query("CREATE POLICY all_but_five ON imu USING (n <> 5)");
    let [rejection] = writer.attempt(&mut batch).unwrap().try_into().unwrap();
    assert_has(&rejection.reason, "row-level security");
    assert_eq!(server.count("imu"), 199);
}

#[test]
#[ignore = "needs postgresql"]
fn a_view_is_refused_as_a_view() {
    let server = Postgres::start();
    server.query("CREATE TABLE base (_event_id uuid UNIQUE); CREATE VIEW imu AS TABLE base");
    let mut writer = Writer::new(&server, NUMBERED);
    assert_has(&writer.fatal(&mut writer.batch(&numbered(0..1))), "it is a view");
}
