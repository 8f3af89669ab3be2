//! The message that a poll becomes. `docs/storage.md` gives its layout, which every later release
//! must read.

use std::collections::BTreeMap;

use crate::address::Block;

const VERSION: u8 = 1;

/// Starts a message.
pub fn begin(unit: u8, message: &mut Vec<u8>) {
    message.clear();
    message.extend([VERSION, unit]);
}

/// Adds a block that was read, with the values as its reply had them.
pub fn add(block: Block, data: &[u8], message: &mut Vec<u8>) {
    message.extend(block.to_bytes());
    message.extend_from_slice(data);
}

/// Makes a message of values by their references, as in `{"40001": [17142, 59769]}`.
pub fn from_json(json: &[u8]) -> Result<Vec<u8>, String> {
    let runs: BTreeMap<String, Vec<u16>> = serde_json::from_slice(json).map_err(|error| {
        format!("{error}; give registers by their first reference, as in {{\"40001\": [0, 17]}}")
    })?;
    let mut message = Vec::new();
    begin(0, &mut message);
    for (reference, values) in runs {
        let first = Block::of_reference(&reference)?;
        let block = values.len().try_into().ok().and_then(|count| first.with_count(count));
        let block =
            block.ok_or_else(|| format!("the values from {reference} overrun the table"))?;
        let byte = |bits: &[u16]| bits.iter().rfold(0, |byte, bit| byte << 1 | u8::from(*bit != 0));
        let data: Vec<u8> = match block.table.holds_bits() {
            true => values.chunks(8).map(byte).collect(),
            false => values.iter().flat_map(|value| value.to_be_bytes()).collect(),
        };
        add(block, &data, &mut message);
    }
    Ok(message)
}

/// The blocks of a message that is whole.
pub struct Blocks<'a> {
    all: &'a [u8],
    /// From the block that was found last. The next point is most likely there, or just after it.
    recent: &'a [u8],
}

impl<'a> Blocks<'a> {
    pub fn of(message: &'a [u8]) -> Result<Self, String> {
        let [VERSION, _unit, all @ ..] = message else {
            return Err("it is not a Modbus poll in a layout that this version reads".to_owned());
        };
        let mut rest = all;
        while !rest.is_empty() {
            take_block(&mut rest).ok_or("this Modbus poll is cut short, or damaged")?;
        }
        Ok(Self { all, recent: all })
    }

    /// The values of a block that holds all of `wanted`, and how many come before those. Values from
    /// two replies are never put together, since they were read at different times.
    pub fn find(&mut self, wanted: Block) -> Option<(&'a [u8], usize)> {
        for mut from in [self.recent, self.all] {
            let mut rest = from;
            while let Some((block, data)) = take_block(&mut rest) {
                if block.contains(wanted) {
                    self.recent = from;
                    return Some((data, usize::from(wanted.address - block.address)));
                }
                from = rest;
            }
        }
        None
    }
}

fn take_block<'a>(rest: &mut &'a [u8]) -> Option<(Block, &'a [u8])> {
    let (head, after) = rest.split_first_chunk()?;
    let block = Block::from_bytes(*head)?;
    let (data, later) = after.split_at_checked(block.data_bytes())?;
    *rest = later;
    Some((block, data))
}
