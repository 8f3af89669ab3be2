//! Reads a record's fields as typed values.
//!
//! The record is JSON that the decoder has checked and written, with no white space and with each
//! value in the form of its type. So a field is a slice of it, and is parsed only when asked for.

use std::borrow::Cow;

use crate::dataset::{FieldSchema, FieldType};
use crate::json::checked::value_at;
use crate::time::Time;

/// The fields of a record, in order.
#[derive(Clone, Debug)]
pub struct Fields<'a> {
    rest: &'a str,
    /// Those still to come, if the fields are declared.
    declared: Option<&'a [FieldSchema]>,
}

/// One field of a record.
#[derive(Clone, Debug)]
pub struct Field<'a> {
    name: Cow<'a, str>,
    json: &'a str,
    field_type: &'a FieldType,
}

/// The elements of a list, in order.
#[derive(Clone, Debug)]
pub struct Elements<'a> {
    rest: &'a str,
    element_type: &'a FieldType,
}

/// A field's value. A declared field gives the variant of its type, or `Null`. A `json` field, and
/// one that is not declared, gives the variant of what it holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum FieldValue<'a> {
    /// Missing, null, or a number that was not finite.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// Of an integer type, and within its range. Without a type: digits alone, if they fit.
    Integer(i128),
    /// The `f64` nearest to the digits that [`Field::json`] has. It is finite, but for a number
    /// that has no type and is beyond the range of an `f64`.
    Float(f64),
    /// Text, which is copied only if it had escapes.
    Str(Cow<'a, str>),
    /// Bytes, as lowercase hex.
    Bytes(&'a str),
    /// A `ts`.
    Time(Time),
    /// A list, or a JSON array.
    List(Elements<'a>),
    /// A record, or a JSON object.
    Record(Fields<'a>),
}

impl<'a> Fields<'a> {
    pub(super) fn new(record: &'a str, declared: Option<&'a [FieldSchema]>) -> Self {
        Self { rest: record, declared }
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        loop {
            let name = unquote(take_value(&mut self.rest)?);
            let json = take_value(&mut self.rest)?;
            let Some(declared) = self.declared else {
                return Some(Field { name, json, field_type: &FieldType::Json });
            };
            let (next, later) = declared.split_first()?;
            // Any other has a level's name, and so is not in the schema.
            if next.name == name {
                self.declared = Some(later);
                return Some(Field { name, json, field_type: &next.field_type });
            }
        }
    }
}

impl<'a> Iterator for Elements<'a> {
    type Item = FieldValue<'a>;

    #[inline]
    fn next(&mut self) -> Option<FieldValue<'a>> {
        take_value(&mut self.rest).map(|json| parse(json, self.element_type))
    }
}

impl<'a> Field<'a> {
    /// Its key in the record.
    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its value, parsed.
    #[inline]
    pub fn value(&self) -> FieldValue<'a> {
        parse(self.json, self.field_type)
    }

    /// Its value as the envelope has it, with every digit. A sink that writes text can copy a
    /// number from here, and need not parse it.
    #[inline]
    pub fn json(&self) -> &'a str {
        self.json
    }
}

fn parse<'a>(json: &'a str, field_type: &'a FieldType) -> FieldValue<'a> {
    let float = || json.parse().map_or(FieldValue::Null, FieldValue::Float);
    match (json.as_bytes(), field_type) {
        (b"null", _) => FieldValue::Null,
        (b"true", _) => FieldValue::Bool(true),
        (b"false", _) => FieldValue::Bool(false),
        ([b'"', ..], FieldType::Bytes) => FieldValue::Bytes(json.trim_matches('"')),
        ([b'"', ..], FieldType::Time) => {
            Time::parse(json.trim_matches('"')).map_or(FieldValue::Null, FieldValue::Time)
        }
        ([b'"', ..], _) => FieldValue::Str(unquote(json)),
        ([b'[', ..], FieldType::List(element_type)) => {
            FieldValue::List(Elements { rest: json, element_type })
        }
        ([b'[', ..], _) => {
            FieldValue::List(Elements { rest: json, element_type: &FieldType::Json })
        }
        ([b'{', ..], FieldType::Record(fields)) => {
            FieldValue::Record(Fields::new(json, Some(fields)))
        }
        ([b'{', ..], _) => FieldValue::Record(Fields::new(json, None)),
        (_, FieldType::F32 | FieldType::F64) => float(),
        _ => json.parse().map_or_else(|_| float(), FieldValue::Integer),
    }
}

#[inline]
fn unquote(string: &str) -> Cow<'_, str> {
    if string.as_bytes().contains(&b'\\') {
        return Cow::Owned(serde_json::from_str(string).unwrap_or_default());
    }
    Cow::Borrowed(string.trim_matches('"'))
}

/// Takes the key or value that follows the bracket, comma or colon at the start of `rest`.
#[inline]
fn take_value<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let after = rest.get(1..).filter(|after| !matches!(after.as_bytes(), [] | [b'}' | b']']))?;
    let (value, later) = after.split_at_checked(value_at(after.as_bytes(), 0).end)?;
    *rest = later;
    Some(value)
}
