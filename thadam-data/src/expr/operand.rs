//! The values that an expression works on, and its arithmetic.

use std::cmp::Ordering;
use std::fmt;

use super::term::Operator;
use crate::json::number::{Number, natural};
use crate::json::value::{Kind, Value, write_string};

#[derive(Clone, Copy)]
pub(super) enum Operand<'a> {
    Null,
    Bool(bool),
    Integer(i128),
    /// Always finite.
    Float(f64),
    Text(&'a [u8]),
    /// A JSON string that has escapes, with its quotes.
    Escaped(&'a [u8]),
    /// A JSON array or object.
    Container(&'a [u8]),
}

/// An operand's type, as a reason names it.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Class {
    #[error("null")]
    Null,
    #[error("true or false")]
    Bool,
    #[error("a number")]
    Number,
    #[error("text")]
    Text,
    #[error("an array or object")]
    Container,
}

/// Why an expression has no value. `&&` and `||` may drop one, so it holds no text.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    WrongType(Operator, Class),
    WrongTypes(Operator, Class, Class),
    NotACondition(Class),
    OutOfRange(Operator),
    Unreadable,
}

pub(super) type Evaluated<'a> = Result<Operand<'a>, Fault>;

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WrongType(operator, class) => {
                write!(f, "applies `{}` to {class}", operator.name())
            }
            Self::WrongTypes(operator, left, right) => {
                write!(f, "applies `{}` to {left} and {right}", operator.name())
            }
            Self::NotACondition(class) => write!(f, "has {class} where it needs true or false"),
            Self::OutOfRange(operator) => {
                write!(f, "gives `{}` a number that is out of its range", operator.name())
            }
            Self::Unreadable => f.write_str("reads what is not JSON"),
        }
    }
}

impl<'a> Operand<'a> {
    #[inline]
    pub fn of(value: Value, json: &'a [u8]) -> Self {
        // The range of a missing value is that of an earlier message.
        if value.is_absent() {
            return Self::Null;
        }
        let bytes = value.bytes(json);
        match (value.kind, bytes) {
            (Kind::Bool, _) => Self::Bool(bytes == b"true"),
            (Kind::Natural, _) if bytes.len() <= 19 => Self::Integer(natural(bytes).into()),
            (Kind::String, [_, text @ .., _]) if !text.contains(&b'\\') => Self::Text(text),
            (Kind::String, _) => Self::Escaped(bytes),
            (Kind::Array | Kind::Object, _) => Self::Container(bytes),
            _ => match str::from_utf8(bytes).ok().and_then(Number::parse) {
                Some(Number::Integer(integer)) => Self::Integer(integer),
                Some(Number::Float(float)) => Self::Float(float),
                None => Self::Null,
            },
        }
    }

    /// What is not finite is null, as in a payload.
    fn finite(float: f64) -> Self {
        if float.is_finite() { Self::Float(float) } else { Self::Null }
    }

    pub fn class(self) -> Class {
        match self {
            Self::Null => Class::Null,
            Self::Bool(_) => Class::Bool,
            Self::Integer(_) | Self::Float(_) => Class::Number,
            Self::Text(_) | Self::Escaped(_) => Class::Text,
            Self::Container(_) => Class::Container,
        }
    }

    /// `buffer` is for undoing escapes.
    #[inline]
    pub fn text<'b>(self, buffer: &'b mut Vec<u8>) -> Option<&'b [u8]>
    where
        'a: 'b,
    {
        match self {
            Self::Text(text) => Some(text),
            Self::Escaped(json) => Some(
                Value { kind: Kind::String, start: 0, end: json.len() }.text_bytes(json, buffer),
            ),
            _ => None,
        }
    }

    #[inline]
    fn float(self) -> Option<f64> {
        match self {
            // The processor converts 64 bits itself, and calls a function for 128.
            Self::Integer(wide) => {
                Some(i64::try_from(wide).map_or_else(|_| wide as f64, |it| it as f64))
            }
            Self::Float(float) => Some(float),
            _ => None,
        }
    }

    fn whole(self) -> Option<i128> {
        match self {
            Self::Integer(integer) => Some(integer),
            Self::Float(float) if float.fract() == 0.0 && float.abs() < 1e38 => Some(float as i128),
            _ => None,
        }
    }

    /// `None` unless both are numbers. An integer is compared exactly, also with a float.
    #[inline]
    pub fn compare_numbers(self, other: Self) -> Option<Ordering> {
        if let (Self::Integer(left), Self::Integer(right)) = (self, other) {
            return Some(left.cmp(&right));
        }
        let rounded = self.float()?.partial_cmp(&other.float()?)?;
        Some(rounded.then_with(|| self.whole().cmp(&other.whole())))
    }

    pub fn unary(self, operator: Operator) -> Evaluated<'a> {
        let checked = |it: Option<i128>| it.map(Self::Integer).ok_or(Fault::OutOfRange(operator));
        match (operator, self) {
            (_, Self::Null) | (Operator::Round, Self::Integer(_)) => Ok(self),
            (Operator::Not, Self::Bool(value)) => Ok(Self::Bool(!value)),
            (Operator::Subtract, Self::Integer(integer)) => checked(integer.checked_neg()),
            (Operator::Subtract, Self::Float(float)) => Ok(Self::Float(-float)),
            (Operator::Abs, Self::Integer(integer)) => checked(integer.checked_abs()),
            (Operator::Abs, Self::Float(float)) => Ok(Self::Float(float.abs())),
            (Operator::Round, Self::Float(float)) => {
                Ok(Self::Float(float.round()).whole().map_or(self, Self::Integer))
            }
            _ => Err(Fault::WrongType(operator, self.class())),
        }
    }

    /// For the operators and functions that take two numbers.
    #[inline]
    pub fn arithmetic(self, operator: Operator, other: Self) -> Evaluated<'a> {
        let out_of_range = Fault::OutOfRange(operator);
        let checked = |it: Option<i128>| it.map(Self::Integer).ok_or(out_of_range);
        let Some((left, right)) = self.float().zip(other.float()) else {
            return Err(Fault::WrongTypes(operator, self.class(), other.class()));
        };
        let integers = match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => Some((left, right)),
            _ => None,
        };
        let is_below = || self.compare_numbers(other) == Some(Ordering::Less);
        let count = |most| other.whole().filter(|it| (0..=most).contains(it)).ok_or(out_of_range);
        Ok(match (operator, integers) {
            (Operator::Add, Some((left, right))) => checked(left.checked_add(right))?,
            (Operator::Subtract, Some((left, right))) => checked(left.checked_sub(right))?,
            (Operator::Multiply, Some((left, right))) => checked(left.checked_mul(right))?,
            (Operator::Divide, Some((left, right))) if left.checked_rem(right) == Some(0) => {
                Self::Integer(left / right)
            }
            (Operator::Remainder, Some((left, right))) => {
                left.checked_rem(right).map_or(Self::Null, Self::Integer)
            }
            (Operator::Add, _) => Self::finite(left + right),
            (Operator::Subtract, _) => Self::finite(left - right),
            (Operator::Multiply, _) => Self::finite(left * right),
            (Operator::Divide, _) => Self::finite(left / right),
            (Operator::Remainder, _) => Self::finite(left % right),
            (Operator::Min, _) if is_below() => self,
            (Operator::Max, _) if !is_below() => self,
            (Operator::Min | Operator::Max, _) => other,
            (Operator::Bit, _) => {
                Self::Bool((self.whole().ok_or(out_of_range)? >> count(63)?) & 1 == 1)
            }
            (Operator::Round, _) => {
                let factor = 10_u64.pow(count(15)? as u32) as f64;
                // From here on a float has no fraction to round.
                let has_fraction = (left * factor).abs() < 2_f64.powi(52);
                match self {
                    Self::Float(_) if has_fraction => Self::Float((left * factor).round() / factor),
                    _ => self,
                }
            }
            _ => return Err(Fault::WrongTypes(operator, self.class(), other.class())),
        })
    }

    /// Appends it as JSON.
    pub fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.extend_from_slice(b"null"),
            Self::Bool(true) => out.extend_from_slice(b"true"),
            Self::Bool(false) => out.extend_from_slice(b"false"),
            Self::Integer(integer) => {
                out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes())
            }
            Self::Float(float) => {
                out.extend_from_slice(zmij::Buffer::new().format_finite(float).as_bytes())
            }
            Self::Text(text) => write_string(&String::from_utf8_lossy(text), out),
            Self::Escaped(json) | Self::Container(json) => out.extend_from_slice(json),
        }
    }
}
