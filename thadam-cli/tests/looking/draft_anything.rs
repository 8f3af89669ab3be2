//! Whatever a device sends, the pipeline takes it through the draft.

use fastrand::Rng;

use crate::fixture::{Fixture, assert_harmless};

const KEYS: [&str; 14] = [
    "ts",
    "time",
    "q",
    "temp",
    "Temp",
    "a",
    "values",
    "*",
    "",
    "a/b",
    "0",
    "_event_id",
    "\\u001b${x}",
    "2026-01-15T12:00:00Z",
];

/// The values of one kind are mostly found together, as one member has them.
const KINDS: [&[&str]; 9] = [
    &["0", "-3", "18446744073709551615", "123456789012345678901234567890"],
    &["1", "2.5", "1e3", "nan", "-inf", "1e999"],
    &["true", "false"],
    &["1768478400", "1768478400.5", "0", "1e30"],
    &["1768478400000", "\"1768478400000\"", "1768478400"],
    &["\"2026-01-15T12:00:00Z\"", "\"2026-01-15 12:00:00\"", "\"-000001-01-01T00:00:00Z\""],
    &["\"on\"", "\"OFF\"", "\"good\"", "\"bad\""],
    &["\"1.5\"", "\"unknown\"", "\"\"", "\"007\"", "7", "\"NaN\""],
    &[r#""{\"a\":1}""#, r#""{broken""#, r#""[1]""#],
];

/// `layout` is the same for each message of a device, and `chance` is not.
fn value(layout: &mut Rng, chance: &mut Rng, depth: u32) -> String {
    let mut own = layout.fork();
    match chance.u8(..40) {
        0 => return "null".to_owned(),
        1 => own = chance.fork(),
        _ => {}
    }
    match own.u32(..4 + 4 * depth * depth) {
        0 if depth < 4 => {
            let elements = (0..chance.u8(..4)).map(|_| value(&mut own.clone(), chance, depth + 1));
            format!("[{}]", Vec::from_iter(elements).join(","))
        }
        1..4 if depth < 4 => {
            let members = (0..own.u8(1..6)).filter_map(|_| {
                let (key, value) = (own.choice(KEYS)?, value(&mut own, chance, depth + 1));
                (chance.u8(..12) > 0).then(|| format!("\"{key}\":{value}"))
            });
            format!("{{{}}}", Vec::from_iter(members).join(","))
        }
        _ => (*chance.choice(own.choice(KINDS).unwrap()).unwrap()).to_owned(),
    }
}

#[test]
fn a_draft_is_valid_and_accepts_every_message_that_it_was_drawn_from() {
    let mut typed = 0;
    for seed in 0..10 {
        let (mut fixture, mut chance) = (Fixture::new(), Rng::with_seed(seed));
        let mut items = String::new();
        for device in 0..12 {
            let layout = chance.fork();
            let messages = (0..chance.u8(1..9)).map(|_| {
                let rest = chance.choice(["a", "b", "a/1", "", "\u{1b}"]).unwrap();
                (format!("d{device}/{rest}"), value(&mut layout.clone(), &mut chance, 0))
            });
            fixture.capture(0, messages);
            let item = fixture.ask("draft", &["--topic", &format!("d{device}/#")], 0).stdout;
            typed += u32::from(item.contains("fields:"));
            items += &item;
        }
        assert_harmless(&items);
        let (events, quarantined) = fixture.deliver(&items);
        assert!(quarantined == 0 && events >= 12, "seed {seed}:\n{items}");
    }
    assert!(typed > 80, "only {typed} of 120 drafts have fields");
}
