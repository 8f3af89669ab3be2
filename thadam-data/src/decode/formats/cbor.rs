//! CBOR (RFC 8949).

use minicbor::Decoder;
use minicbor::data::Type;
use minicbor::decode::Error;

use super::tree::{self, CUT_SHORT, Item, Items};
use crate::json::value::write_string;
use crate::json::write::{write_bytes, write_float, write_integer};

const BIG_POSITIVE: u64 = 2;
const BIG_NEGATIVE: u64 = 3;
const DECIMAL_FRACTION: u64 = 4;
/// These hold the index of an earlier value, which must not be taken for a reading.
const REFERENCES: [u64; 2] = [25, 29];

pub(super) fn write_json(payload: &[u8], json: &mut Vec<u8>) -> Result<(), String> {
    tree::write_json(Cbor(Decoder::new(payload)), json)
}

struct Cbor<'a>(Decoder<'a>);

struct Problem(&'static str);

const MALFORMED: Problem = Problem("it is malformed, or has text that is not UTF-8");

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        if error.is_end_of_input() { Self(CUT_SHORT) } else { MALFORMED }
    }
}

impl Items for Cbor<'_> {
    const NAME: &'static str = "CBOR";

    #[inline]
    fn next(&mut self, json: &mut Vec<u8>) -> Result<Item, &'static str> {
        self.item(json).map_err(|Problem(problem)| problem)
    }

    fn unread(&self) -> usize {
        self.0.input().len().saturating_sub(self.0.position())
    }
}

impl<'a> Cbor<'a> {
    #[inline]
    fn item(&mut self, json: &mut Vec<u8>) -> Result<Item, Problem> {
        let mut kind = self.0.datatype()?;
        while kind == Type::Tag {
            if self.tag(json)? {
                return Ok(Item::Scalar);
            }
            kind = self.0.datatype()?;
        }
        match kind {
            Type::Array | Type::ArrayIndef => return Ok(Item::Array(self.0.array()?)),
            Type::Map | Type::MapIndef => return Ok(Item::Map(self.0.map()?)),
            Type::Break => return self.take::<1>().map(|_| Item::End),
            Type::Bool => json.extend_from_slice(if self.0.bool()? { b"true" } else { b"false" }),
            Type::Null | Type::Undefined => {
                self.take::<1>()?;
                json.extend_from_slice(b"null");
            }
            Type::U8 | Type::U16 | Type::U32 | Type::U64 => write_integer(self.0.u64()?, json),
            Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::Int => {
                write_integer(i128::from(self.0.int()?), json);
            }
            Type::F16 => {
                let [_, bits @ ..] = *self.take::<3>()?;
                write_float(from_half(u16::from_be_bytes(bits)), json);
            }
            Type::F32 => write_float(self.0.f32()?, json),
            Type::F64 => write_float(self.0.f64()?, json),
            Type::String => write_string(self.0.str()?, json),
            Type::StringIndef => {
                write_string(&self.0.str_iter()?.collect::<Result<String, _>>()?, json);
            }
            Type::Bytes => write_bytes(self.0.bytes()?, json),
            Type::BytesIndef => {
                let mut bytes = Vec::new();
                for chunk in self.0.bytes_iter()? {
                    bytes.extend_from_slice(chunk?);
                }
                write_bytes(&bytes, json);
            }
            Type::Simple => return Err(Problem("it has a simple value that JSON lacks")),
            Type::Tag | Type::Unknown(_) => return Err(MALFORMED),
        }
        Ok(Item::Scalar)
    }

    /// Whether the tag made a number, which is then written. Any other leaves its value as it is.
    #[cold]
    fn tag(&mut self, json: &mut Vec<u8>) -> Result<bool, Problem> {
        let start = self.0.position();
        match self.0.tag()?.as_u64() {
            BIG_POSITIVE | BIG_NEGATIVE => {
                self.0.set_position(start);
                write_integer(self.integer()?, json);
            }
            DECIMAL_FRACTION => {
                if self.0.array()? != Some(2) {
                    return Err(MALFORMED);
                }
                let exponent = self.0.i64()?;
                write_integer(self.integer()?, json);
                json.push(b'e');
                write_integer(exponent, json);
            }
            tag if REFERENCES.contains(&tag) => {
                return Err(Problem("it refers to shared values; have its sender write them out"));
            }
            _ if self.0.datatype()? == Type::Break => return Err(MALFORMED),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// An integer, plain or big.
    fn integer(&mut self) -> Result<i128, Problem> {
        if self.0.datatype()? != Type::Tag {
            return Ok(self.0.int()?.into());
        }
        let tag = self.0.tag()?.as_u64();
        let add = |sum: i128, &byte: &u8| sum.checked_mul(256)?.checked_add(byte.into());
        let magnitude = self.0.bytes()?.iter().try_fold(0, add);
        let magnitude = magnitude.ok_or(Problem("it has an integer of over 128 bits"))?;
        match tag {
            BIG_POSITIVE => Ok(magnitude),
            BIG_NEGATIVE => Ok(-1 - magnitude),
            _ => Err(MALFORMED),
        }
    }

    fn take<const N: usize>(&mut self) -> Result<&'a [u8; N], Problem> {
        let at = self.0.position();
        let bytes = self.0.input().get(at..).and_then(<[u8]>::first_chunk);
        self.0.set_position(at + N);
        bytes.ok_or(Problem(CUT_SHORT))
    }
}

/// Half precision has a sign, five bits of exponent and ten of fraction.
fn from_half(bits: u16) -> f64 {
    let (exponent, fraction) = (i32::from(bits >> 10 & 31), f64::from(bits & 1023));
    let magnitude = match exponent {
        0 => fraction * 2f64.powi(-24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (fraction + 1024.0) * 2f64.powi(exponent - 25),
    };
    if bits >> 15 == 0 { magnitude } else { -magnitude }
}
