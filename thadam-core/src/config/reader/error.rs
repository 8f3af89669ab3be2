//! Serde's errors, in the manual's words. None repeats the value, which may be a secret.

use std::fmt::Display;

use serde::de::{self, Expected, Unexpected};
use thadam_data::suggest;

use crate::config::node::{Node, Value};

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(super) struct Error {
    pub cause: Cause,
    /// The index of each child on the way to the node that failed, innermost first.
    pub steps: Vec<usize>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("{0}")]
    Message(String),
    #[error("expected {0}")]
    WrongType(String),
    #[error("expected {}", suggest::alternatives(.0))]
    UnknownValue(&'static [&'static str]),
    /// Of the mapping that has it.
    #[error("expected {}", suggest::alternatives(.0))]
    UnknownKey(Vec<&'static str>),
    #[error("the key `{0}` is missing")]
    Missing(&'static str),
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self { cause, steps: Vec::new() }
    }
}

impl Cause {
    pub fn about(&self, node: &Node) -> String {
        let expected = match self {
            Self::WrongType(expected) => expected,
            Self::UnknownValue(known) if node.is_scalar() => {
                return suggest::unknown("value", node.written(), known);
            }
            _ => return self.to_string(),
        };
        let found = match node.value {
            Value::Null => "no value",
            Value::List => "a list",
            Value::Mapping if node.children.len() == 1 && expected == "text" => {
                "a mapping; if the value starts with `{`, put it in quotes"
            }
            Value::Mapping => "a mapping",
            _ if expected == "a list" => "one value; put it in `[` and `]`",
            Value::Text if Value::parse(node.written()) != Value::Text => {
                "text; write it without quotes or leading zeros"
            }
            Value::Text if node.reference.is_none() => "text",
            Value::Float(_) => "a decimal number",
            _ => return self.to_string(),
        };
        format!("expected {expected}, but found {found}")
    }
}

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Cause::Message(message.to_string()).into()
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Cause::WrongType(in_plain_words(expected)).into()
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format!("expected {}", in_plain_words(expected)))
    }

    fn unknown_variant(_: &str, known: &'static [&'static str]) -> Self {
        Cause::UnknownValue(known).into()
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        // A struct with a flattened part does not list its keys.
        match known {
            [] => Self::custom(suggest::unknown("key", key, known)),
            _ => Cause::UnknownKey(known.to_vec()).into(),
        }
    }

    fn missing_field(key: &'static str) -> Self {
        Cause::Missing(key).into()
    }
}

/// Serde describes the standard types by their names in Rust.
fn in_plain_words(expected: &dyn Expected) -> String {
    let expected = expected.to_string();
    let (least, number) = match expected.strip_prefix("a nonzero ") {
        Some(number) => (1, number),
        None => (0, expected.as_str()),
    };
    match number {
        "u8" => format!("a whole number from {least} to {}", u8::MAX),
        "u16" => format!("a whole number from {least} to {}", u16::MAX),
        "u32" => format!("a whole number from {least} to {}", u32::MAX),
        "u64" | "usize" => format!("a whole number, {least} or more"),
        "i8" | "i16" | "i32" | "i64" => "a whole number".to_owned(),
        "f32" | "f64" | "a JSON number" => "a number".to_owned(),
        "a boolean" => "`true` or `false`".to_owned(),
        "a string" | "path string" => "text".to_owned(),
        "a sequence" => "a list".to_owned(),
        "a map" => "a mapping".to_owned(),
        _ => expected,
    }
}
