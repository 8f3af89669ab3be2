//! A read request, and what can come of it.

use std::fmt;
use std::ops::Range;

use crate::address::Block;

/// Set in the function of a reply that is an exception.
pub const EXCEPTION: u8 = 0x80;

/// Reads one block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// Who is asked.
    pub unit: u8,
    /// For what.
    pub block: Block,
}

/// Where the values are among the bytes that were received, or why there are none.
pub type Reply = Result<Range<usize>, NoData>;

/// Why a request gave no values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoData {
    /// Nothing came in time.
    Timeout,
    /// What came was short, corrupt, or meant for another request.
    Garbled,
    /// What came may be the reply to an earlier request of the same length.
    Ambiguous,
    /// Each connection ended before the reply.
    Closed,
    /// The unit or its gateway refused, with this code.
    Exception(u8),
}

impl NoData {
    /// Whether the unit itself was not heard.
    pub(crate) fn is_silence(self) -> bool {
        matches!(self, Self::Timeout | Self::Garbled | Self::Closed | Self::Exception(10 | 11))
    }

    /// Whether a part of the same request might be answered. A unit that takes fewer registers at
    /// once than it was asked for gives code 3.
    pub(crate) fn blames_addresses(self) -> bool {
        matches!(self, Self::Exception(2 | 3))
    }
}

impl fmt::Display for NoData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let code = match *self {
            Self::Timeout => return f.write_str("no reply in time"),
            Self::Garbled => return f.write_str("a short, corrupt or foreign reply"),
            Self::Ambiguous => return f.write_str("a reply that may be a late one"),
            Self::Closed => return f.write_str("the device closes the connection"),
            Self::Exception(code) => code,
        };
        let meaning = match code {
            1 => "illegal function",
            2 => "illegal address",
            3 => "illegal value",
            4 => "device failure",
            5 | 6 => "busy",
            8 => "memory parity error",
            10 => "the gateway has no path to the unit",
            11 => "the unit does not answer its gateway",
            _ => return write!(f, "exception {code}"),
        };
        write!(f, "exception {code}, {meaning}")
    }
}

impl Request {
    pub(super) fn write(self, out: &mut Vec<u8>) {
        out.push(self.unit);
        out.extend(self.block.to_bytes());
    }

    /// How a reply with values starts: unit, function, and the count of bytes that follow.
    pub(super) fn reply_head(self) -> [u8; 3] {
        [self.unit, self.block.table as u8, self.block.data_bytes() as u8]
    }

    /// Reads `bytes[frame]`, which is a reply from its unit to its last value.
    pub(super) fn read_reply(self, bytes: &[u8], frame: Range<usize>) -> Reply {
        let head @ [unit, function, length] = self.reply_head();
        match bytes[frame.clone()].split_first_chunk() {
            Some((start, data)) if *start == head && data.len() == usize::from(length) => {
                Ok(frame.start + head.len()..frame.end)
            }
            Some((&[from, flagged, code], []))
                if [from, flagged] == [unit, function | EXCEPTION] =>
            {
                Err(NoData::Exception(code))
            }
            _ => Err(NoData::Garbled),
        }
    }
}
