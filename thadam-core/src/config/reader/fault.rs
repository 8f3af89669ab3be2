//! Serde's errors, in the manual's words.

use std::fmt::Display;

use serde::de::{Error, Expected, Unexpected};

use crate::config::document::{Literal, Node, Value};
use crate::config::suggest;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0}")]
    Message(String),
    #[error("expected {0}")]
    WrongType(String),
    /// `within` names the struct.
    #[error("the key `{key}` is missing")]
    Missing { key: &'static str, within: Option<&'static str> },
    #[error("expected {}", suggest::alternatives(.0))]
    UnknownKey(&'static [&'static str]),
    /// The value is bad, and all that is wrong with it has been reported.
    #[error("a value is bad")]
    Finished,
    /// Something within the value failed, and the rest is still to be read.
    #[error("a value within is bad")]
    Unfinished,
}

impl Fault {
    /// Never shows the value, which may be a secret.
    pub fn about(&self, node: &Node) -> String {
        let Self::WrongType(expected) = self else { return self.to_string() };
        let found = match &node.value {
            Value::Null => "no value",
            Value::List(_) => "a list",
            Value::Mapping(members) if members.len() == 1 && expected == "text" => {
                "a mapping; if the value starts with `{`, put it in quotes"
            }
            Value::Mapping(_) => "a mapping",
            Value::Scalar(_) if expected == "a list" => "one value; put it in `[` and `]`",
            Value::Scalar(scalar) => match (scalar.literal, Literal::parse(&scalar.text)) {
                (None, None) => "text",
                (None, Some(_)) => "text; write it without quotes or leading zeros",
                (Some(Literal::Float(_)), _) => "a decimal number",
                (Some(_), _) => return self.to_string(),
            },
        };
        format!("expected {expected}, but found {found}")
    }
}

impl Error for Fault {
    fn custom<T: Display>(message: T) -> Self {
        Self::Message(message.to_string())
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::WrongType(in_plain_words(expected))
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::Message(format!("expected {}", in_plain_words(expected)))
    }

    fn unknown_variant(written: &str, known: &'static [&'static str]) -> Self {
        Self::Message(suggest::unknown("value", written, known))
    }

    fn unknown_field(_: &str, known: &'static [&'static str]) -> Self {
        Self::UnknownKey(known)
    }

    fn missing_field(key: &'static str) -> Self {
        Self::Missing { key, within: None }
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
