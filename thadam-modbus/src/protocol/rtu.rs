//! Modbus RTU, where nothing in a reply says which request it answers.
//!
//! A late reply therefore looks just like the answer to the next request of the same length. But a
//! unit answers in order, if at all. So the requests that may still be answered are kept, and a reply
//! counts only if it fits no earlier one. Before a request whose reply would fit one, a probe of
//! another length is sent: once that is answered, nothing older can come.
//!
//! Frames are found by their start and their checksum, since adapters blur the gaps between them.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use crc::{CRC_16_MODBUS, Crc};

use super::request::{EXCEPTION, NoData, Reply, Request};
use crate::address::Block;

const CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_MODBUS);

/// The unit, the function, and a count of bytes or an exception's code.
const HEAD: usize = 3;

/// A request is taken to be lost once this long has passed beyond its timeout, or once its unit has
/// been sent this many more.
const LATEST_REPLY: Duration = Duration::from_secs(30);
const MOST_UNANSWERED: usize = 16;

#[derive(Default)]
pub struct Rtu {
    /// For each unit, oldest first. The last is the present request.
    unanswered: HashMap<u8, VecDeque<Unanswered>>,
}

struct Unanswered {
    head: [u8; HEAD],
    lost_at: Instant,
}

impl Rtu {
    /// The probe to send first, if the reply to `request` could be taken for an earlier one's.
    pub fn probe_before(&mut self, request: Request, now: Instant) -> Option<Request> {
        let unanswered = self.unanswered.get_mut(&request.unit)?;
        unanswered.retain(|earlier| now < earlier.lost_at);
        unanswered.iter().find(|earlier| earlier.head == request.reply_head())?;
        let block = request.block;
        // A part of the block is most likely legal, and many meters refuse half of a float.
        let count = match (block.table.holds_bits(), block.count) {
            (true, ..=8) => 9,
            (true, _) | (false, 2) => 1,
            (false, _) => 2,
        };
        let address = block.address.min(u16::MAX - (count - 1));
        Some(Request { block: Block { address, count, ..block }, ..request })
    }

    pub fn write(&mut self, request: Request, deadline: Instant, out: &mut Vec<u8>) {
        let unanswered = self.unanswered.entry(request.unit).or_default();
        if unanswered.len() == MOST_UNANSWERED {
            unanswered.pop_front();
        }
        let (head, lost_at) = (request.reply_head(), deadline + LATEST_REPLY);
        unanswered.push_back(Unanswered { head, lost_at });
        request.write(out);
        out.extend(CRC.checksum(out).to_le_bytes());
    }

    /// Looks for the reply from `at` on, and moves that past noise and other frames.
    pub fn find(&mut self, request: Request, bytes: &[u8], at: &mut usize) -> Option<Reply> {
        let unanswered = self.unanswered.get_mut(&request.unit)?;
        loop {
            let head @ [unit, function, count] = *bytes[*at..].first_chunk()?;
            let is_exception = function & EXCEPTION != 0;
            let fits = |asked: [u8; HEAD]| match is_exception {
                true => asked[..2] == [unit, function & !EXCEPTION],
                false => asked == head,
            };
            let Some(oldest) = unanswered.iter().position(|asked| fits(asked.head)) else {
                *at += 1;
                continue;
            };
            let frame = *at..*at + HEAD + if is_exception { 0 } else { usize::from(count) };
            let checksum = *bytes.get(frame.end..)?.first_chunk()?;
            // Some adapters echo a request, and that can look like a reply of three bytes.
            let is_echo = bytes[frame.clone()][1..] == request.block.to_bytes();
            if is_echo || u16::from_le_bytes(checksum) != CRC.checksum(&bytes[frame.clone()]) {
                *at += 1;
                continue;
            }
            *at = frame.end + checksum.len();
            unanswered.drain(..=oldest);
            if fits(request.reply_head()) {
                // An exception may be an earlier request's too, but it becomes no value.
                let is_certain = is_exception || unanswered.is_empty();
                let reply = request.read_reply(bytes, frame);
                return Some(if is_certain { reply } else { Err(NoData::Ambiguous) });
            }
        }
    }
}
