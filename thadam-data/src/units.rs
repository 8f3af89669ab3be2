//! Durations and sizes as a config writes them.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserializer, Error, Visitor};
use serde::{Deserialize, Serialize, Serializer};

/// Longer than any timer needs, and short enough to add to any clock.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Whole seconds (`30`), or text such as `20ms`, `30s`, `5m`, `1h` or `7d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

/// A number of bytes, or text such as `64KiB`, `10MB` or `1GiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl Span {
    /// For a default.
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberOrText {
            expected: "whole seconds, or a duration such as 20ms, 30s, 5m, 1h or 7d",
            parse: |text| {
                let seconds = text.parse().map(Duration::from_secs);
                let duration = seconds.or_else(|_| humantime::parse_duration(text)).ok()?;
                // `5M` would be months, where minutes are most likely meant.
                (duration <= LONGEST && !text.contains('M')).then_some(Self(duration))
            },
        })
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberOrText {
            expected: "a number of bytes, or a size such as 64KiB, 10MB or 1GiB",
            parse: |text| text.parse().ok().map(|size: bytesize::ByteSize| Self(size.as_u64())),
        })
    }
}

struct NumberOrText<T> {
    expected: &'static str,
    parse: fn(&str) -> Option<T>,
}

impl<T> Visitor<'_> for NumberOrText<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        (self.parse)(text).ok_or_else(|| E::custom(format!("expected {}", self.expected)))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SECOND: u128 = 1_000_000_000;
        let units = [
            ("d", 86_400 * SECOND),
            ("h", 3_600 * SECOND),
            ("m", 60 * SECOND),
            ("s", SECOND),
            ("ms", 1_000_000),
            ("us", 1_000),
            ("ns", 1),
        ];
        write_exactly(f, self.0.as_nanos(), &units)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10), ("B", 1)];
        write_exactly(f, self.0.into(), &units)
    }
}

/// Uses the largest unit that divides `amount`, so that a limit or a default can be copied into a
/// config as it is shown.
fn write_exactly(f: &mut fmt::Formatter<'_>, amount: u128, units: &[(&str, u128)]) -> fmt::Result {
    match units.iter().find(|(_, unit)| amount >= *unit && amount.is_multiple_of(*unit)) {
        Some((name, unit)) => write!(f, "{}{name}", amount / unit),
        None => f.write_str("0"),
    }
}

/// Serializing gives the schema its defaults.
macro_rules! written_as_number_or_text {
    ($unit:ident, $description:literal) => {
        impl Serialize for $unit {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl JsonSchema for $unit {
            fn schema_name() -> Cow<'static, str> {
                stringify!($unit).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "description": $description, "type": ["integer", "string"], "minimum": 0 })
            }
        }
    };
}

written_as_number_or_text!(Span, "Whole seconds, or text such as 20ms, 30s, 5m, 1h or 7d.");
written_as_number_or_text!(Size, "A number of bytes, or text such as 64KiB, 10MB or 1GiB.");
