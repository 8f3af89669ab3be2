//! `time`, in each unit.

use jiff::Timestamp;
use proptest::prelude::*;

use crate::{assert_has, decode_all, member, member_of, oracle, reason};

const BERLIN: &str = "rfc3339, timezone: Europe/Berlin";

fn keys(unit: &str) -> String {
    format!("time: {{ field: /t, unit: {unit} }}")
}

#[track_caller]
fn time(unit: &str, value: &str) -> serde_json::Value {
    member(&keys(unit), format!(r#"{{"t":{value}}}"#), "_event_time")
}

#[track_caller]
fn refuses(unit: &str, value: &str, problem: &str) {
    let reason = reason(&keys(unit), format!(r#"{{"t":{value}}}"#));
    assert_has(&reason, &format!("time `/t` is {value}, which {problem}"));
}

#[test]
fn numbers_count_their_unit_and_fractions_are_exact() {
    for (unit, value) in [
        ("s", "1768478400.123456789"),
        ("s", r#""1768478400.1234567899""#),
        ("s", "1.768478400123456789e9"),
        ("ms", "1768478400123.456789"),
        ("us", "1768478400123456.789"),
        ("ns", "1768478400123456789"),
    ] {
        assert_eq!(time(unit, value), "2026-01-15T12:00:00.123456789Z", "{value}");
    }
    assert_eq!(time("s", "-0.25"), "1969-12-31T23:59:59.750000000Z");
    assert_eq!(time("s", "32503680000"), "3000-01-01T00:00:00.000000000Z");
    assert_eq!(time("ns", "9999999999999999999"), "2286-11-20T17:46:39.999999999Z");
}

#[test]
fn text_without_an_offset_is_in_the_zone() {
    assert_eq!(time(BERLIN, r#""2026-01-15T12:00:00""#), "2026-01-15T11:00:00.000000000Z");
    assert_eq!(time(BERLIN, r#""2026-07-15 12:00:00""#), "2026-07-15T10:00:00.000000000Z");
    assert_eq!(time(BERLIN, r#""2026-01-15T12:00:00+0800""#), "2026-01-15T04:00:00.000000000Z");
    assert_eq!(time("rfc3339", r#""2026-01-15t12:00:00.5z""#), "2026-01-15T12:00:00.500000000Z");
}

#[test]
fn a_time_that_occurs_twice_is_the_one_nearer_its_capture() {
    assert_eq!(time(BERLIN, r#""2020-10-25T02:30:00""#), "2020-10-25T01:30:00.000000000Z");
    assert_eq!(time(BERLIN, r#""2099-10-25T02:30:00""#), "2099-10-25T00:30:00.000000000Z");
    let between: Timestamp = "2026-10-25T01:00:00Z".parse().unwrap();
    let hour = if Timestamp::now() < between { "00" } else { "01" };
    let expected = format!("2026-10-25T{hour}:30:00.000000000Z");
    assert_eq!(time(BERLIN, r#""2026-10-25T02:30:00""#), expected);
}

#[test]
fn no_time_is_invented() {
    assert!(member(&keys("s"), "{}", "_event_time").is_null());
    assert!(time("s", "null").is_null());
    refuses("rfc3339", r#""2026-01-15T12:00:00""#, "has no offset");
    refuses(BERLIN, r#""2026-03-29T02:30:00""#, "never occurs");
    refuses(BERLIN, r#""2026-01-15""#, "is not a date and time");
    refuses(BERLIN, r#""2026-02-30T00:00:00Z""#, "is not a date and time");
    refuses(BERLIN, "1768478400", "is not text");
    refuses("s", "1768478400000", "is outside the years 0 to 9999; check the `unit`");
    refuses("s", "1e99", "is outside");
    refuses("s", r#""2026-01-15T12:00:00Z""#, "is not a number");
    refuses("s", "nan", "is not a number");
}

proptest! {
    #![proptest_config(oracle::seeded())]

    #[test]
    fn a_run_of_times_prints_as_jiff_does(
        seconds in prop::collection::vec(prop_oneof![-2..2_i64, -62_167_219_199..253_402_207_200_i64], 1..8),
        nanoseconds in prop::collection::vec(prop_oneof![0..2_i64, 0..1_000_000_000_i64], 8),
    ) {
        let times = seconds.iter().zip(nanoseconds);
        let times: Vec<_> = times.map(|(&s, ns)| i128::from(s) * 1_000_000_000 + i128::from(ns)).collect();
        let payloads: Vec<_> = times.iter().map(|time| format!(r#"{{"t":{time}}}"#)).collect();
        for (time, envelope) in times.into_iter().zip(decode_all(&keys("ns"), &payloads)) {
            let expected = format!("{:.9}", Timestamp::from_nanosecond(time).unwrap());
            prop_assert_eq!(member_of(&envelope.unwrap(), "_event_time"), expected);
        }
    }
}

#[test]
fn a_zone_in_the_text_wins_over_the_configured_one() {
    let tokyo = r#""2026-01-15T12:00:00[Asia/Tokyo]""#;
    assert_eq!(time(BERLIN, tokyo), "2026-01-15T03:00:00.000000000Z");
    refuses(BERLIN, r#""2026-01-15T12:00:00[Mars/Gale]""#, "names an unknown time zone");
}

#[test]
fn numbers_with_nothing_between_them_need_every_digit() {
    for (format, value) in [("%Y%m%d%H%M%S", "2027010208065"), ("%Y%m%d %H%M%S", "2027112 080656")]
    {
        let keys = format!("time: {{ field: /t, format: '{format}', timezone: UTC }}");
        assert_has(&reason(&keys, format!(r#"{{"t":"{value}"}}"#)), "does not fit the `format`");
    }
}

#[test]
fn a_format_reads_other_layouts_in_a_zone_or_at_an_offset() {
    for (format, value, fraction) in [
        ("%Y-%b-%d %H:%M:%S%.f", r#""2027-Jan-02 08:06:56.976""#, "976000000"),
        ("%d.%m.%Y %H:%M:%S", r#""02.01.2027 08:06:56""#, "000000000"),
        ("%Y%m%d%H%M%S", r#""20270102080656""#, "000000000"),
        ("%Y%m%d%H%M%S", "20270102080656", "000000000"),
        ("%d.%m.%Y %T%.f", r#""02.01.2027 08:06:56.123456789912345""#, "123456789"),
        ("%F %T %z", r#""2027-01-02 15:06:56 +0800""#, "000000000"),
    ] {
        for zone in ["Europe/Berlin", "+01:00"] {
            let keys = format!("time: {{ field: /t, format: '{format}', timezone: '{zone}' }}");
            let read = member(&keys, format!(r#"{{"t":{value}}}"#), "_event_time");
            assert_eq!(read, format!("2027-01-02T07:06:56.{fraction}Z"), "{value}");
        }
    }
    let field = "fields: [{ name: t, type: ts, format: '%d.%m.%Y', timezone: '-05:30' }]";
    assert_eq!(member(field, r#"{"t":"02.01.2027"}"#, "t"), "2027-01-02T05:30:00.000000000Z");
    assert_has(&reason(field, r#"{"t":"31.02.2027"}"#), "does not fit the `format`");
    assert_has(&reason(&keys(BERLIN), r#"{"t":"02.01.2027 08:06:56"}"#), "set `format`");
}

#[test]
fn decimals_beyond_the_ninth_are_cut() {
    let fine = r#""2027-01-02T08:06:56.123456789999999+01:00""#;
    assert_eq!(time("rfc3339", fine), "2027-01-02T07:06:56.123456789Z");
}
