//! Sparkplug's datatypes.

use super::payload::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scalar {
    /// With its bits.
    Signed(u32),
    Unsigned(u32),
    Float,
    Double,
    Bool,
    Text,
    Time,
}

/// How a datatype's values are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Scalar(Scalar),
    Array(Scalar),
    Bytes,
    DataSet,
    Template,
    PropertySet,
    PropertySetList,
}

/// The name and shape of each, from the number 1 on.
const ALL: [(&str, Shape); 34] = [
    ("Int8", Shape::Scalar(Scalar::Signed(8))),
    ("Int16", Shape::Scalar(Scalar::Signed(16))),
    ("Int32", Shape::Scalar(Scalar::Signed(32))),
    ("Int64", Shape::Scalar(Scalar::Signed(64))),
    ("UInt8", Shape::Scalar(Scalar::Unsigned(8))),
    ("UInt16", Shape::Scalar(Scalar::Unsigned(16))),
    ("UInt32", Shape::Scalar(Scalar::Unsigned(32))),
    ("UInt64", Shape::Scalar(Scalar::Unsigned(64))),
    ("Float", Shape::Scalar(Scalar::Float)),
    ("Double", Shape::Scalar(Scalar::Double)),
    ("Boolean", Shape::Scalar(Scalar::Bool)),
    ("String", Shape::Scalar(Scalar::Text)),
    ("DateTime", Shape::Scalar(Scalar::Time)),
    ("Text", Shape::Scalar(Scalar::Text)),
    ("UUID", Shape::Scalar(Scalar::Text)),
    ("DataSet", Shape::DataSet),
    ("Bytes", Shape::Bytes),
    ("File", Shape::Bytes),
    ("Template", Shape::Template),
    ("PropertySet", Shape::PropertySet),
    ("PropertySetList", Shape::PropertySetList),
    ("Int8Array", Shape::Array(Scalar::Signed(8))),
    ("Int16Array", Shape::Array(Scalar::Signed(16))),
    ("Int32Array", Shape::Array(Scalar::Signed(32))),
    ("Int64Array", Shape::Array(Scalar::Signed(64))),
    ("UInt8Array", Shape::Array(Scalar::Unsigned(8))),
    ("UInt16Array", Shape::Array(Scalar::Unsigned(16))),
    ("UInt32Array", Shape::Array(Scalar::Unsigned(32))),
    ("UInt64Array", Shape::Array(Scalar::Unsigned(64))),
    ("FloatArray", Shape::Array(Scalar::Float)),
    ("DoubleArray", Shape::Array(Scalar::Double)),
    ("BooleanArray", Shape::Array(Scalar::Bool)),
    ("StringArray", Shape::Array(Scalar::Text)),
    ("DateTimeArray", Shape::Array(Scalar::Time)),
];

/// The name and shape of the datatype with this number.
#[inline]
pub(super) fn lookup(number: u64) -> Option<(&'static str, Shape)> {
    ALL.get(usize::try_from(number).ok()?.checked_sub(1)?).copied()
}

/// The datatype that a value's field implies, or 0. An integer's does not tell whether it is signed.
pub(super) fn implied_by(value: Value<'_>) -> u64 {
    match value {
        Value::Float(_) => 9,
        Value::Double(_) => 10,
        Value::Bool(_) => 11,
        Value::Text(_) => 12,
        Value::DataSet(_) => 16,
        Value::Template(_) => 19,
        Value::PropertySet(_) => 20,
        Value::PropertySetList(_) => 21,
        Value::Absent | Value::Null | Value::Integer(_) | Value::Bytes(_) => 0,
    }
}
