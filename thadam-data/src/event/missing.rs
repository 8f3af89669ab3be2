//! The declared fields that a message does not hold.

use crate::dataset::fields::{Conversion, RecordRule};
use crate::json::value::{Kind, Value};

/// A declared field whose pointer led nowhere, so that it is null or has its default.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MissingField {
    /// Its name, after those of the records that it is in, as in `gps.lat`.
    pub name: String,
    /// Its pointer, from the record that it is in.
    pub from: String,
}

pub(super) fn missing_fields(record: &RecordRule, found: &[Value]) -> Vec<MissingField> {
    let mut missing = Vec::new();
    for field in record.fields.iter().filter(|field| field.expr.is_none()) {
        match (&field.conversion, found[field.from.node].kind) {
            (_, Kind::Missing) => {
                missing
                    .push(MissingField { name: field.name.clone(), from: field.from.text.clone() });
            }
            (Conversion::Record(inner), Kind::Object | Kind::Array | Kind::String) => {
                for MissingField { name, from } in missing_fields(inner, found) {
                    missing.push(MissingField { name: format!("{}.{name}", field.name), from });
                }
            }
            _ => {}
        }
    }
    missing
}
