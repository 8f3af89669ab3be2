//! The kinds of value, the column that each is given, and the columns that hold it exactly.

use thadam_plugin::dataset::FieldType;
use tokio_postgres::types::Type;

/// What a type modifier counts from.
const MODIFIER_BASE: i32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Id,
    Bool,
    Integer { signed: bool, bits: u32 },
    Float,
    Text,
    Bytes,
    Time,
    Json,
}

/// The form in which a column's values are sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wire {
    Uuid,
    Bool,
    Int8,
    Float8,
    Text,
    Bytea,
    Timestamptz,
    /// JSON text, which the server reads as the type of this name. Digits stay exact so.
    Json(&'static str),
}

impl Kind {
    pub fn of(field_type: &FieldType) -> Self {
        match *field_type {
            FieldType::Bool => Self::Bool,
            FieldType::Integer { signed, bits } => Self::Integer { signed, bits },
            // An `f32` that is a whole number may need more than a `real` has.
            FieldType::F32 | FieldType::F64 => Self::Float,
            FieldType::Str => Self::Text,
            FieldType::Bytes => Self::Bytes,
            FieldType::Time => Self::Time,
            _ => Self::Json,
        }
    }

    /// The type of a column that the sink makes.
    pub fn sql(self) -> &'static str {
        match self {
            Self::Id => "uuid",
            Self::Bool => "boolean",
            Self::Integer { signed, bits } => match bits - u32::from(signed) {
                ..=15 => "smallint",
                16..=31 => "integer",
                32..=63 => "bigint",
                _ => "numeric(20)",
            },
            Self::Float => "double precision",
            Self::Text => "text",
            Self::Bytes => "bytea",
            Self::Time => "timestamptz",
            Self::Json => "jsonb",
        }
    }

    /// How to send it to a column of this type, or `None` if that would round, cut or refuse some
    /// value. A `modifier` is such as a length, and below zero if there is none.
    pub fn wire(self, column: &Type, modifier: i32) -> Option<Wire> {
        let is_text = matches!(*column, Type::TEXT | Type::VARCHAR) && modifier < 0;
        match (self, column) {
            (Self::Id, _) if *column == Type::UUID || is_text => Some(Wire::Uuid),
            (Self::Bool, &Type::BOOL) => Some(Wire::Bool),
            (Self::Integer { signed, bits }, _) => {
                let bits = bits - u32::from(signed);
                let wire = if bits < 64 { Wire::Int8 } else { Wire::Json("numeric") };
                holds_integers(column, modifier, bits).then_some(wire)
            }
            (Self::Float, &Type::FLOAT8) => Some(Wire::Float8),
            (Self::Float, &Type::NUMERIC) if modifier < 0 => Some(Wire::Json("numeric")),
            (Self::Text, _) if is_text => Some(Wire::Text),
            (Self::Bytes, &Type::BYTEA) => Some(Wire::Bytea),
            (Self::Time, &Type::TIMESTAMPTZ) if matches!(modifier, ..0 | 6) => {
                Some(Wire::Timestamptz)
            }
            (Self::Json, &Type::JSONB) => Some(Wire::Json("jsonb")),
            (Self::Json, &Type::JSON) => Some(Wire::Json("json")),
            _ => None,
        }
    }
}

/// Whether it holds every whole number that has so many `bits` beside its sign.
fn holds_integers(column: &Type, modifier: i32, bits: u32) -> bool {
    match *column {
        Type::INT2 => bits < i16::BITS,
        Type::INT4 => bits < i32::BITS,
        Type::INT8 => bits < i64::BITS,
        Type::FLOAT4 => bits <= f32::MANTISSA_DIGITS,
        Type::FLOAT8 => bits <= f64::MANTISSA_DIGITS,
        Type::NUMERIC if modifier < 0 => true,
        Type::NUMERIC => {
            // A scale below zero reads as over 1,000 here, which is more than any precision.
            let packed = modifier - MODIFIER_BASE;
            let (precision, scale) = (packed >> 16, packed & 0x7ff);
            precision - scale > (1_u128 << bits).ilog10() as i32
        }
        _ => false,
    }
}

impl Wire {
    /// The type of one value, and that of an array of them.
    pub fn types(self) -> (Type, Type) {
        match self {
            Self::Uuid => (Type::UUID, Type::UUID_ARRAY),
            Self::Bool => (Type::BOOL, Type::BOOL_ARRAY),
            Self::Int8 => (Type::INT8, Type::INT8_ARRAY),
            Self::Float8 => (Type::FLOAT8, Type::FLOAT8_ARRAY),
            Self::Text | Self::Json(_) => (Type::TEXT, Type::TEXT_ARRAY),
            Self::Bytea => (Type::BYTEA, Type::BYTEA_ARRAY),
            Self::Timestamptz => (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY),
        }
    }
}
