//! Just enough MQTT to stand at either end of a pipeline, at far less cost than a real broker.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

pub const PUBLISH: u8 = 3;
pub const PUBACK: u8 = 4;
pub const SUBSCRIBE: u8 = 8;
const PINGREQ: u8 = 12;

trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

pub struct Packet<'a> {
    pub kind: u8,
    pub qos: u8,
    pub body: &'a [u8],
}

pub struct Link {
    pub socket: TcpStream,
    stream: Box<dyn Stream>,
    pub v5: bool,
    input: Vec<u8>,
    filled: usize,
    pub output: Vec<u8>,
}

impl Link {
    fn new(socket: TcpStream, stream: Box<dyn Stream>) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        Ok(Self {
            socket,
            stream,
            v5: true,
            input: vec![0; 3 << 20],
            filled: 0,
            output: Vec::new(),
        })
    }

    /// Plays the broker to a client that has just connected.
    pub fn accept(
        socket: TcpStream,
        tls: Option<&Arc<rustls::ServerConfig>>,
        session: bool,
    ) -> io::Result<Self> {
        let plain = socket.try_clone()?;
        let stream: Box<dyn Stream> = match tls {
            Some(config) => {
                let server =
                    rustls::ServerConnection::new(Arc::clone(config)).map_err(io::Error::other)?;
                Box::new(rustls::StreamOwned::new(server, plain))
            }
            None => Box::new(plain),
        };
        let mut link = Self::new(socket, stream)?;
        let connect = link.one_packet()?;
        link.v5 = connect.get(6) == Some(&5);
        let properties: &[u8] = if link.v5 { &[0] } else { &[] };
        frame(&mut link.output, 0x20, &[&[session.into(), 0], properties]);
        link.flush()?;
        Ok(link)
    }

    /// Connects to a real broker under MQTT 5, with the largest Receive Maximum.
    pub fn dial(port: u16, client_id: &str, filter: Option<&str>) -> io::Result<Self> {
        let socket = TcpStream::connect(("127.0.0.1", port))?;
        let mut link = Self::new(socket.try_clone()?, Box::new(socket))?;
        let header = [5, 2, 0, 0, 3, 0x21, 0xff, 0xff];
        frame(&mut link.output, 0x10, &[&text("MQTT"), &header, &text(client_id)]);
        link.one_packet()?;
        if let Some(filter) = filter {
            frame(&mut link.output, 0x82, &[&[0, 1, 0], &text(filter), &[1]]);
            link.one_packet()?;
        }
        Ok(link)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all(&self.output)?;
        self.output.clear();
        self.stream.flush()
    }

    /// Reads once, answers pings and subscriptions, and shows `handle` each whole packet.
    pub fn receive(&mut self, mut handle: impl FnMut(Packet<'_>, &mut Vec<u8>)) -> io::Result<()> {
        match self.stream.read(&mut self.input[self.filled..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            read => self.filled += read,
        }
        let mut rest = &self.input[..self.filled];
        while let Some((packet, after)) = split_packet(rest) {
            match packet.kind {
                PINGREQ => frame(&mut self.output, 0xd0, &[]),
                SUBSCRIBE => {
                    let granted = [0, packet.body[packet.body.len() - 1] & 3];
                    frame(
                        &mut self.output,
                        0x90,
                        &[&packet.body[..2], &granted[usize::from(!self.v5)..]],
                    );
                }
                _ => {}
            }
            handle(packet, &mut self.output);
            rest = after;
        }
        let left = rest.len();
        self.input.copy_within(self.filled - left..self.filled, 0);
        self.filled = left;
        Ok(())
    }

    fn one_packet(&mut self) -> io::Result<Vec<u8>> {
        self.flush()?;
        let mut body = None;
        while body.is_none() {
            self.receive(|packet, _| body = Some(packet.body.to_vec()))?;
        }
        Ok(body.unwrap_or_default())
    }
}

impl<'a> Packet<'a> {
    /// The topic, the packet id, which is empty at QoS 0, and the payload of a PUBLISH.
    pub fn published(&self, v5: bool) -> Option<[&'a [u8]; 3]> {
        let (length, rest) = self.body.split_first_chunk()?;
        let (topic, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
        let (id, rest) = rest.split_at_checked(if self.qos > 0 { 2 } else { 0 })?;
        Some([topic, id, if v5 { split_counted(rest)?.1 } else { rest }])
    }
}

pub fn frame(output: &mut Vec<u8>, first_byte: u8, parts: &[&[u8]]) {
    output.push(first_byte);
    let length: usize = parts.iter().map(|part| part.len()).sum();
    let digits = length.max(1).ilog2() / 7 + 1;
    output.extend(
        (0..digits)
            .map(|digit| (length >> (7 * digit)) as u8 & 0x7f | u8::from(digit + 1 < digits) << 7),
    );
    parts.iter().for_each(|part| output.extend_from_slice(part));
}

/// A device's CONNECT under MQTT 3.1.1. Its keep-alive is longer than any scenario is silent.
pub fn connect(client_id: &str) -> Vec<u8> {
    let mut packet = Vec::new();
    frame(&mut packet, 0x10, &[&text("MQTT"), &[4, 2, 0, 120], &text(client_id)]);
    packet
}

pub fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

/// The id of a connection's message, counted from 0.
pub fn packet_id(number: u64) -> [u8; 2] {
    ((number % 65_535) as u16 + 1).to_be_bytes()
}

fn split_packet(bytes: &[u8]) -> Option<(Packet<'_>, &[u8])> {
    let (first, rest) = bytes.split_first()?;
    let (body, after) = split_counted(rest)?;
    Some((Packet { kind: first >> 4, qos: first >> 1 & 3, body }, after))
}

/// Splits off the bytes that a variable-length integer counts.
fn split_counted(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (digits, rest) = bytes.split_at(bytes.iter().position(|byte| *byte < 0x80)? + 1);
    rest.split_at_checked(
        digits.iter().rev().fold(0, |length, digit| length << 7 | usize::from(digit & 0x7f)),
    )
}
