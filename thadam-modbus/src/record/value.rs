//! Reads registers as a value of some type and byte order.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use thadam_data::dataset::FieldType;

use crate::address::MOST_REGISTERS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ModbusType")]
pub enum ValueType {
    Bool,
    U16,
    I16,
    U32,
    I32,
    F32,
    U64,
    I64,
    F64,
    Str,
}

/// Where the bytes of a value are on the wire, with A as the most significant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[schemars(rename = "ModbusOrder")]
pub enum Order {
    /// Big-endian.
    #[default]
    Abcd,
    /// The registers are in reverse.
    Cdab,
    /// The two bytes of each register are swapped.
    Badc,
    /// Both: little-endian.
    Dcba,
}

impl ValueType {
    /// How many registers it takes, unless its point says.
    pub fn registers(self) -> u16 {
        match self {
            Self::Bool | Self::U16 | Self::I16 | Self::Str => 1,
            Self::U32 | Self::I32 | Self::F32 => 2,
            Self::U64 | Self::I64 | Self::F64 => 4,
        }
    }

    pub fn field_type(self) -> FieldType {
        let bits = 16 * u32::from(self.registers());
        match self {
            Self::Bool => FieldType::Bool,
            Self::U16 | Self::U32 | Self::U64 => FieldType::Integer { signed: false, bits },
            Self::I16 | Self::I32 | Self::I64 => FieldType::Integer { signed: true, bits },
            Self::F32 => FieldType::F32,
            Self::F64 => FieldType::F64,
            Self::Str => FieldType::Str,
        }
    }
}

/// How to read some registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ValueLayout {
    pub value_type: ValueType,
    pub order: Order,
    /// The one bit that a `bool` is. Without it, any bit will do.
    pub bit: Option<u8>,
}

impl ValueLayout {
    /// Appends the value as JSON. `None`, with nothing appended, if the registers hold no value of
    /// this type: a float that is not finite, or text that is not UTF-8.
    pub fn write(self, registers: &[u8], json: &mut Vec<u8>) -> Option<()> {
        let swaps_bytes = matches!(self.order, Order::Badc | Order::Dcba);
        let words = registers.as_chunks().0.iter().map(|&word| match swaps_bytes {
            true => u16::from_le_bytes(word),
            false => u16::from_be_bytes(word),
        });
        if self.value_type == ValueType::Str {
            return write_text(words, json);
        }
        let join = |high: u64, low: u16| high << 16 | u64::from(low);
        let bits = match self.order {
            Order::Abcd | Order::Badc => words.fold(0, join),
            Order::Cdab | Order::Dcba => words.rfold(0, join),
        };
        match self.value_type {
            ValueType::Bool => write(self.bit.map_or(bits, |bit| bits >> bit & 1) != 0, json),
            ValueType::I16 => write(bits as i16, json),
            ValueType::I32 => write(bits as i32, json),
            ValueType::I64 => write(bits as i64, json),
            ValueType::F32 => {
                write(Some(f32::from_bits(bits as u32)).filter(|it| it.is_finite())?, json)
            }
            ValueType::F64 => write(Some(f64::from_bits(bits)).filter(|it| it.is_finite())?, json),
            _ => write(bits, json),
        }
    }
}

/// Text ends at a NUL, and the spaces that pad it are no part of it.
fn write_text(words: impl Iterator<Item = u16>, json: &mut Vec<u8>) -> Option<()> {
    let mut bytes = [0; 2 * MOST_REGISTERS as usize];
    bytes.iter_mut().zip(words.flat_map(u16::to_be_bytes)).for_each(|(to, byte)| *to = byte);
    let text = str::from_utf8(bytes.split(|byte| *byte == 0).next()?).ok()?;
    write(text.trim_end_matches(' '), json)
}

fn write(value: impl Serialize, json: &mut Vec<u8>) -> Option<()> {
    serde_json::to_writer(json, &value).ok()
}
