//! Follows `seq`, with which a node numbers its messages and its devices' from 0 to 255.

use serde::{Deserialize, Serialize};

/// After a birth that was lost, the next number is any of 256. So each that passes for a short gap
/// lets one more in 256 of those go unnoticed.
const FEW: u8 = 3;

/// What a number says of the messages before it.
pub(super) enum Gap {
    /// A few were lost, and the count goes on.
    Short { after: u8 },
    /// The count may have started over, as it does with a birth.
    Long { after: u8 },
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Seq {
    last: Option<u8>,
    /// Bit n is set if the number n + 1 before the last is of a short gap, and has yet to come.
    awaited: u8,
}

impl Seq {
    /// Forgets the numbers before.
    pub fn start(&mut self, seq: Option<u8>) {
        *self = Self { last: seq, awaited: 0 };
    }

    pub fn follow(&mut self, seq: Option<u8>) -> Option<Gap> {
        let Some((after, seq)) = self.last.zip(seq) else {
            self.last = self.last.or(seq);
            return None;
        };
        // The same number again is a message that was sent twice.
        let skipped = seq.wrapping_sub(after).checked_sub(1)?;
        let behind = after.wrapping_sub(seq).wrapping_sub(1);
        let overtaken = self.awaited & 1u8.checked_shl(behind.into()).unwrap_or(0);
        if overtaken != 0 {
            self.awaited &= !overtaken;
            return None;
        }
        if skipped > FEW {
            self.start(Some(seq));
            return Some(Gap::Long { after });
        }
        self.last = Some(seq);
        self.awaited = self.awaited << (skipped + 1) | ((1 << skipped) - 1);
        (skipped > 0).then_some(Gap::Short { after })
    }
}
