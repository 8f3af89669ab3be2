//! What the events of a dataset hold, for a sink that makes columns or tags of them.

use std::fmt;

use serde_json::{Value, json};

/// The names and types that every event of a dataset has.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Schema {
    /// The names of the identity levels, in order. An event may lack any of them.
    pub levels: Vec<String>,
    /// The declared fields, in order, or `None` if the dataset declares none. Each may be null. One
    /// that has the name of a level or of a built-in member is left out, so no name comes twice.
    pub fields: Option<Vec<FieldSchema>>,
}

/// A declared field.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FieldSchema {
    /// Its key in the record.
    pub name: String,
    /// What its value is, unless that is null.
    pub field_type: FieldType,
}

impl FieldSchema {
    /// For a [`SourceFormat`](super::SourceFormat) to describe its records with.
    pub fn new(name: impl Into<String>, field_type: FieldType) -> Self {
        Self { name: name.into(), field_type }
    }
}

/// A field's `type`. Displays as a config writes it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FieldType {
    /// `bool`.
    Bool,
    /// `i8` to `i64`, and `u8` to `u64`.
    Integer {
        /// Whether it may be below zero.
        signed: bool,
        /// 8, 16, 32 or 64.
        bits: u32,
    },
    /// `f32`. A whole number is never rounded, so it may need more than single precision.
    F32,
    /// `f64`.
    F64,
    /// `str`.
    Str,
    /// `bytes`.
    Bytes,
    /// `ts`.
    Time,
    /// `list<T>`, whose elements may be null.
    List(Box<FieldType>),
    /// `record`, with its fields.
    Record(Vec<FieldSchema>),
    /// `json`: any value.
    Json,
}

impl fmt::Display for FieldType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("bool"),
            Self::Integer { signed: true, bits } => write!(f, "i{bits}"),
            Self::Integer { signed: false, bits } => write!(f, "u{bits}"),
            Self::F32 => f.write_str("f32"),
            Self::F64 => f.write_str("f64"),
            Self::Str => f.write_str("str"),
            Self::Bytes => f.write_str("bytes"),
            Self::Time => f.write_str("ts"),
            Self::List(element) => write!(f, "list<{element}>"),
            Self::Record(_) => f.write_str("record"),
            Self::Json => f.write_str("json"),
        }
    }
}

pub(crate) fn fields_config(fields: &[FieldSchema]) -> Vec<Value> {
    fields.iter().map(|field| field_config(&field.name, &field.field_type)).collect()
}

/// Reads a field as an envelope has it.
pub(crate) fn field_config(name: &str, field_type: &FieldType) -> Value {
    let mut config = json!({ "name": name, "type": field_type.to_string() });
    let mut innermost = field_type;
    while let FieldType::List(element) = innermost {
        innermost = element;
    }
    match innermost {
        FieldType::Bytes => config["encoding"] = "hex".into(),
        FieldType::Time => config["unit"] = "rfc3339".into(),
        FieldType::Record(fields) => config["fields"] = fields_config(fields).into(),
        _ => {}
    }
    config
}
