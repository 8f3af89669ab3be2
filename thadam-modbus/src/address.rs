//! The four tables, and runs of addresses in them.

use schemars::JsonSchema;
use serde::Deserialize;

/// The most registers that one reply holds.
pub const MOST_REGISTERS: u16 = 125;

/// One of a unit's tables. Its number is that of the function that reads it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ModbusTable")]
pub enum Table {
    /// Coils, whose references start with 0.
    Coil = 1,
    /// Discrete inputs, whose references start with 1.
    Discrete = 2,
    /// Holding registers, whose references start with 4.
    Holding = 3,
    /// Input registers, whose references start with 3.
    Input = 4,
}

impl Table {
    const ALL: [Self; 4] = [Self::Coil, Self::Discrete, Self::Holding, Self::Input];

    pub(crate) fn of_function(function: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|table| *table as u8 == function)
    }

    pub(crate) fn holds_bits(self) -> bool {
        matches!(self, Self::Coil | Self::Discrete)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Coil => "coil",
            Self::Discrete => "discrete",
            Self::Holding => "holding",
            Self::Input => "input",
        }
    }

    /// The first digit of its references.
    fn prefix(self) -> char {
        match self {
            Self::Coil => '0',
            Self::Discrete => '1',
            Self::Holding => '4',
            Self::Input => '3',
        }
    }
}

/// A run of registers or bits, which lies within its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block {
    /// Where it is.
    pub table: Table,
    /// Of the first, from 0.
    pub address: u16,
    /// How many there are.
    pub count: u16,
}

impl Block {
    /// The one register or bit that a user means by a reference, or by a table and an address.
    pub(crate) fn locate(
        reference: Option<&str>,
        table: Option<Table>,
        address: Option<u16>,
    ) -> Result<Self, String> {
        match (reference, table, address) {
            (Some(reference), None, None) => Self::of_reference(reference),
            (None, Some(table), Some(address)) => Ok(Self { table, address, count: 1 }),
            _ => {
                Err("give either a `reference` such as 40001, or a `table` and an `address` from 0"
                    .to_owned())
            }
        }
    }

    pub(crate) fn of_reference(text: &str) -> Result<Self, String> {
        // A coil's leading zeros may be left out.
        let padded = format!("{text:0>5}");
        let parse = || {
            let is_number = padded.len() <= 6 && padded.bytes().all(|it| it.is_ascii_digit());
            let table = Table::ALL.into_iter().find(|it| padded.starts_with(it.prefix()));
            let table = table.filter(|_| is_number)?;
            let address = padded[1..].parse::<u32>().ok()?.checked_sub(1)?.try_into().ok()?;
            Some(Self { table, address, count: 1 })
        };
        parse().ok_or_else(|| {
            "a reference is 0 (coil), 1 (discrete), 3 (input) or 4 (holding), and then four or \
             five digits that count from 1, as in 40001; for a number that counts from 0, give \
             `table` and `address`"
                .to_owned()
        })
    }

    pub(crate) fn reference(self) -> String {
        format!("{}{:04}", self.table.prefix(), u32::from(self.address) + 1)
    }

    /// `None` if that runs beyond the table.
    pub(crate) fn with_count(self, count: u16) -> Option<Self> {
        Some(Self { count, ..self }).filter(|block| block.end() <= 1 << 16)
    }

    /// The address after its last, which may be 65,536.
    pub(crate) fn end(self) -> u32 {
        u32::from(self.address) + u32::from(self.count)
    }

    pub(crate) fn contains(self, other: Self) -> bool {
        self.table == other.table && self.address <= other.address && other.end() <= self.end()
    }

    /// What its values take in a reply.
    pub fn data_bytes(self) -> usize {
        let count = usize::from(self.count);
        if self.table.holds_bits() { count.div_ceil(8) } else { 2 * count }
    }

    /// As a request has it: function, address, count.
    pub(crate) fn to_bytes(self) -> [u8; 5] {
        let ([a, b], [c, d]) = (self.address.to_be_bytes(), self.count.to_be_bytes());
        [self.table as u8, a, b, c, d]
    }

    pub(crate) fn from_bytes([function, a, b, c, d]: [u8; 5]) -> Option<Self> {
        let (address, count) = (u16::from_be_bytes([a, b]), u16::from_be_bytes([c, d]));
        Some(Self { table: Table::of_function(function)?, address, count })
    }
}
