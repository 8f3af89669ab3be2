//! Declared fields, once compiled: where each is read, and what it must be.

use std::ops::RangeInclusive;

use super::config::Encoding;
use super::map::ValueMap;
use super::schema::{FieldSchema, FieldType};
use super::time::TimeFormat;
use crate::expr::Expression;
use crate::json::decimal::Scale;
use crate::json::number::Number;
use crate::json::paths::{Node, Pointer};
use crate::json::value::{Kind, Prefix, Value};
use crate::quality::Quality;

/// An `f32` keeps any number of this many digits.
const F32_DIGITS: usize = f32::DIGITS as usize;
/// A number that takes no more bytes than this, and has no exponent, is in range for both floats.
const SHORT_FLOAT: usize = 38;

/// The `fields` of a dataset, or of a `record`.
#[derive(Debug)]
pub(crate) struct RecordRule {
    pub fields: Vec<FieldRule>,
    /// A field reads the value itself, so it need not be an object.
    pub takes_any: bool,
    /// A field reads an element by its index.
    pub takes_array: bool,
}

impl RecordRule {
    /// Whether it has fields, and the value that was scanned last holds none of them.
    #[inline]
    pub fn finds_nothing(&self, found: &[Value]) -> bool {
        let is_missing = |field: &FieldRule| match (&field.conversion, found[field.from.node].kind)
        {
            (_, Kind::Missing) => true,
            (Conversion::Record(record), Kind::Object | Kind::Array | Kind::String) => {
                record.finds_nothing(found)
            }
            _ => false,
        };
        self.fields.iter().all(is_missing) && self.fields.iter().any(|field| field.expr.is_none())
    }

    /// Leaves out the fields whose names the envelope has another use for.
    pub fn schema(&self) -> Vec<FieldSchema> {
        let shown = self.fields.iter().filter(|field| field.hidden_by.is_none());
        let schema = |field: &FieldRule| FieldSchema {
            name: field.name.clone(),
            field_type: field.conversion.field_type(),
        };
        shown.map(schema).collect()
    }
}

#[derive(Debug)]
pub(crate) struct FieldRule {
    pub name: String,
    pub prefix: Prefix,
    /// With `expr`, it leads where no value ever is.
    pub from: Pointer,
    pub expr: Option<Expression>,
    pub conversion: Conversion,
    pub verbatim: Verbatim,
    pub required: bool,
    /// Already of the field's type.
    pub default: Option<Vec<u8>>,
    pub rules: ValueRules,
    /// The level, or other member of the envelope, that has the same name.
    pub hidden_by: Option<HiddenBy>,
    /// Where its value in the record is noted, if an expression reads it.
    pub noted_at: Option<Node>,
}

/// What is done to a field's value, or to each element of its list, beside giving it its type.
#[derive(Debug)]
pub(crate) struct ValueRules {
    /// Gives what is written in the end, with the quality that it has.
    pub map: ValueMap<(Vec<u8>, Quality)>,
    pub scale: Option<Scale>,
    pub limits: Option<Limits>,
    /// Of the type within any lists.
    pub verbatim: Verbatim,
}

impl ValueRules {
    /// The values of `conversion` that need nothing but to be copied.
    pub fn untouched(&self, conversion: &Conversion) -> Verbatim {
        let has_none = self.map.is_empty() && self.scale.is_none() && self.limits.is_none();
        if has_none { Verbatim::of(conversion) } else { Verbatim::default() }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum HiddenBy {
    BuiltIn,
    Level(usize),
}

/// A field's type, with all that is needed to read it.
#[derive(Debug)]
pub(crate) enum Conversion {
    Bool,
    Integer(RangeInclusive<i128>),
    F32,
    F64,
    Str,
    Bytes(Encoding),
    Time(TimeFormat),
    /// Each element is scanned as the value at the node.
    List(Box<Conversion>, Node),
    Record(RecordRule),
    Json,
}

impl Conversion {
    pub fn integer(signed: bool, bits: u32) -> Self {
        let max = (1_i128 << (bits - u32::from(signed))) - 1;
        Self::Integer(if signed { -max - 1 } else { 0 }..=max)
    }

    /// The type within any lists.
    pub fn innermost(&self) -> &Self {
        if let Self::List(element, _) = self { element.innermost() } else { self }
    }

    pub fn field_type(&self) -> FieldType {
        match self {
            Self::Bool => FieldType::Bool,
            Self::Integer(range) => FieldType::Integer {
                signed: *range.start() < 0,
                bits: (range.end() - range.start() + 1).ilog2(),
            },
            Self::F32 => FieldType::F32,
            Self::F64 => FieldType::F64,
            Self::Str => FieldType::Str,
            Self::Bytes(_) => FieldType::Bytes,
            Self::Time(_) => FieldType::Time,
            Self::List(element, _) => FieldType::List(Box::new(element.field_type())),
            Self::Record(record) => FieldType::Record(record.schema()),
            Self::Json => FieldType::Json,
        }
    }
}

/// For each kind of value, the length up to which it is of a type as it stands, and is copied.
#[derive(Debug, Default)]
pub(crate) struct Verbatim([usize; Kind::COUNT]);

impl Verbatim {
    pub fn of(conversion: &Conversion) -> Self {
        let floats = |decimal| {
            [(Kind::Natural, SHORT_FLOAT), (Kind::Negative, SHORT_FLOAT), (Kind::Decimal, decimal)]
        };
        let lengths: &[(Kind, usize)] = match conversion {
            Conversion::Bool => &[(Kind::Bool, usize::MAX)],
            Conversion::Str => &[(Kind::String, usize::MAX)],
            Conversion::F32 => &floats(F32_DIGITS + ".".len()),
            Conversion::F64 => &floats(SHORT_FLOAT),
            Conversion::Integer(range) => {
                let digits = range.end().ilog10() as usize;
                let negative = if *range.start() < 0 { digits + "-".len() } else { 0 };
                &[(Kind::Natural, digits), (Kind::Negative, negative)]
            }
            _ => &[],
        };
        let mut verbatim = Self::default();
        lengths.iter().for_each(|&(kind, length)| verbatim.0[kind as usize] = length);
        verbatim
    }

    #[inline(always)]
    pub fn takes(&self, value: Value) -> bool {
        // The range of a missing value may be empty, and must not be taken for that.
        (value.end - value.start).wrapping_sub(1) < self.0[value.kind as usize]
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub min: Option<Number>,
    pub max: Option<Number>,
}

impl Limits {
    /// `written` is a number, or the `null` of one that is not finite.
    pub fn admit(self, written: &[u8]) -> bool {
        std::str::from_utf8(written).ok().and_then(Number::parse).is_some_and(|number| {
            !self.min.is_some_and(|min| number.is_below(min))
                && !self.max.is_some_and(|max| max.is_below(number))
        })
    }
}
