//! One request at a time, and its reply, in either framing.

use std::time::Instant;

use super::request::{NoData, Reply, Request};
use super::rtu::Rtu;
use super::tcp::Tcp;

/// This many bytes without the reply among them are noise.
const MOST_RECEIVED: usize = 8 << 10;

/// A TCP connection on which this many requests in a row brought no byte may be dead unnoticed.
const MOST_SILENCES: u32 = 3;

/// How requests and replies are wrapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// With a transaction id and a length.
    Tcp,
    /// With a checksum.
    Rtu,
}

enum Framer {
    Tcp(Tcp),
    Rtu(Rtu),
}

/// The exchanges on one bus. It outlives a connection, as a late reply through a converter does.
pub struct Exchanges {
    framer: Framer,
    sent: Vec<u8>,
    received: Vec<u8>,
    /// How much of `received` has been dealt with.
    at: usize,
    silences: u32,
    is_out_of_step: bool,
}

impl Exchanges {
    /// With no request sent yet.
    pub fn new(framing: Framing) -> Self {
        let framer = match framing {
            Framing::Tcp => Framer::Tcp(Tcp::default()),
            Framing::Rtu => Framer::Rtu(Rtu::default()),
        };
        let (sent, received) = Default::default();
        Self { framer, sent, received, at: 0, silences: 0, is_out_of_step: false }
    }

    /// A request to exchange before `request`, whose values mean nothing. Ask until there is none.
    pub fn probe_before(&mut self, request: Request, now: Instant) -> Option<Request> {
        match &mut self.framer {
            Framer::Tcp(_) => None,
            Framer::Rtu(rtu) => rtu.probe_before(request, now),
        }
    }

    /// Begins an exchange that is given up at `deadline`, and gives the bytes to send.
    pub fn begin(&mut self, request: Request, deadline: Instant) -> &[u8] {
        self.sent.clear();
        self.received.clear();
        self.at = 0;
        match &mut self.framer {
            Framer::Tcp(tcp) => tcp.write(request, &mut self.sent),
            Framer::Rtu(rtu) => rtu.write(request, deadline, &mut self.sent),
        }
        &self.sent
    }

    /// Takes more bytes, and ends the exchange if they settle it.
    pub fn receive(&mut self, request: Request, bytes: &[u8]) -> Option<Reply> {
        self.silences = 0;
        self.received.extend_from_slice(bytes);
        let found = match &mut self.framer {
            Framer::Tcp(tcp) => tcp.find(request, &self.received, &mut self.at),
            Framer::Rtu(rtu) => rtu.find(request, &self.received, &mut self.at),
        };
        let reply =
            found.or((self.received.len() > MOST_RECEIVED).then_some(Err(NoData::Garbled)))?;
        self.note_end(reply == Err(NoData::Garbled));
        Some(reply)
    }

    /// Ends an exchange whose time is up.
    pub fn time_out(&mut self) -> NoData {
        self.note_end(false);
        self.silences += u32::from(self.received.is_empty());
        if self.at == self.received.len() { NoData::Timeout } else { NoData::Garbled }
    }

    /// All that this exchange has received, which its reply's range is of.
    pub fn received(&self) -> &[u8] {
        &self.received
    }

    /// Whether the next exchange needs a new TCP connection. It says so once.
    pub fn take_need_to_reconnect(&mut self) -> bool {
        let needs = std::mem::take(&mut self.is_out_of_step) || self.silences >= MOST_SILENCES;
        if needs {
            self.silences = 0;
        }
        needs
    }

    /// Modbus TCP has no checksum, so after part of a frame the next frame cannot be found.
    fn note_end(&mut self, is_garbled: bool) {
        let is_tcp = matches!(self.framer, Framer::Tcp(_));
        self.is_out_of_step = is_tcp && (is_garbled || self.at < self.received.len());
    }
}
