//! Modbus TCP, where a reply names its request by a transaction id.

use super::request::{NoData, Reply, Request};

/// The transaction, the protocol, and the length of the rest.
const HEADER: usize = 6;

#[derive(Default)]
pub struct Tcp {
    transaction: u16,
}

impl Tcp {
    pub fn write(&mut self, request: Request, out: &mut Vec<u8>) {
        self.transaction = self.transaction.wrapping_add(1);
        out.extend(self.transaction.to_be_bytes());
        out.extend([0, 0, 0, 6]);
        request.write(out);
    }

    /// Looks for the reply from `at` on, and moves that past the replies to other requests.
    pub fn find(&self, request: Request, bytes: &[u8], at: &mut usize) -> Option<Reply> {
        loop {
            let &[a, b, 0, 0, 0, length @ 3..=254] = bytes[*at..].first_chunk::<HEADER>()? else {
                return Some(Err(NoData::Garbled));
            };
            let frame = *at + HEADER..*at + HEADER + usize::from(length);
            *at = Some(frame.end).filter(|end| *end <= bytes.len())?;
            if u16::from_be_bytes([a, b]) == self.transaction {
                return Some(request.read_reply(bytes, frame));
            }
        }
    }
}
