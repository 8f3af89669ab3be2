//! A client that writes MQTT's bytes by hand.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use conformance::PATIENCE;

pub const PINGREQ: [u8; 2] = [0xc0, 0];
pub const PINGRESP: [u8; 2] = [0xd0, 0];

#[derive(Clone, Copy)]
pub struct Hello<'a> {
    pub level: u8,
    pub id: &'a str,
    pub clean: bool,
    pub keep_alive: u8,
    pub login: Option<(&'a str, &'a str)>,
    /// A topic, for the payload `gone`.
    pub will: Option<&'a str>,
    pub properties: &'a [u8],
}

pub fn v5(id: &str) -> Hello<'_> {
    Hello { level: 5, id, clean: true, keep_alive: 0, login: None, will: None, properties: &[] }
}

pub fn v311(id: &str) -> Hello<'_> {
    Hello { level: 4, ..v5(id) }
}

pub fn packet(first: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    let (mut bytes, mut length) = (vec![first], body.len());
    while length > 127 {
        bytes.push(length as u8 | 128);
        length /= 128;
    }
    [bytes, vec![length as u8], body].concat()
}

pub fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

impl Hello<'_> {
    pub fn bytes(&self) -> Vec<u8> {
        let sized = |properties: &[u8]| match self.level {
            5 => [&[properties.len() as u8], properties].concat(),
            _ => Vec::new(),
        };
        let will = self.will.map(|topic| [sized(&[]), text(topic), text("gone")].concat());
        let login = self.login.map(|(name, password)| [text(name), text(password)].concat());
        let flags = (2 * u8::from(self.clean))
            | (4 * u8::from(will.is_some()))
            | (0xc0 * u8::from(login.is_some()));
        let head = [text("MQTT"), vec![self.level, flags, 0, self.keep_alive]].concat();
        let (will, login) = (will.unwrap_or_default(), login.unwrap_or_default());
        packet(0x10, &[&head, &sized(self.properties), &text(self.id), &will, &login])
    }
}

pub struct Device {
    pub socket: TcpStream,
    no_properties: &'static [u8],
}

impl Device {
    pub fn open(address: SocketAddr, level: u8) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Self { socket, no_properties: if level == 5 { &[0] } else { &[] } }
    }

    /// Also returns the CONNACK's code.
    #[track_caller]
    pub fn connect(address: SocketAddr, hello: Hello<'_>) -> (Self, u8) {
        let mut device = Self::open(address, hello.level);
        let connack = device.ask(&hello.bytes());
        assert_eq!((connack[0], connack[2]), (0x20, 0));
        (device, connack[3])
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.socket.write_all(bytes).unwrap();
    }

    /// The next packet, which is empty once the connection is closed.
    #[track_caller]
    pub fn receive(&mut self) -> Vec<u8> {
        let (mut bytes, mut length) = (Vec::new(), 0);
        while bytes.len() < 2 || bytes[bytes.len() - 1] > 127 {
            let mut byte = [0];
            if self.socket.read(&mut byte).unwrap() == 0 {
                return Vec::new();
            }
            if let Some(place) = bytes.len().checked_sub(1) {
                length += u64::from(byte[0] & 127) << (7 * place);
            }
            bytes.extend(byte);
        }
        (&self.socket).take(length).read_to_end(&mut bytes).unwrap();
        bytes
    }

    #[track_caller]
    pub fn ask(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.send(bytes);
        self.receive()
    }

    /// A PUBLISH whose first byte is `first`. Its id is 1.
    pub fn message(&self, first: u8, topic: &str, payload: &[u8]) -> Vec<u8> {
        let id: &[u8] = if first & 6 == 0 { &[] } else { &[0, 1] };
        packet(first, &[&text(topic), id, self.no_properties, payload])
    }

    /// At QoS 1, and waits for the acknowledgement.
    #[track_caller]
    pub fn publish(&mut self, topic: &str, payload: &[u8]) {
        assert_eq!(self.ask(&self.message(0x32, topic, payload)), [0x40, 2, 0, 1]);
    }

    #[track_caller]
    pub fn retain(&mut self, topic: &str, payload: &[u8]) {
        assert_eq!(self.ask(&self.message(0x33, topic, payload)), [0x40, 2, 0, 1]);
    }

    /// Returns the SUBACK's code.
    #[track_caller]
    pub fn subscribe(&mut self, filter: &str, options: u8) -> u8 {
        let suback =
            self.ask(&packet(0x82, &[&[0, 1], self.no_properties, &text(filter), &[options]]));
        assert_eq!(suback[0], 0x90);
        suback[suback.len() - 1]
    }

    #[track_caller]
    pub fn expect_message(&mut self, first: u8, topic: &str, payload: &[u8]) {
        assert_eq!(self.receive(), self.message(first, topic, payload));
    }

    /// The connection works, and nothing waits to be read.
    #[track_caller]
    pub fn expect_nothing(&mut self) {
        // An answer goes before messages that wait, so only the second shows that there are none.
        assert_eq!([self.ask(&PINGREQ), self.ask(&PINGREQ)], [PINGRESP; 2]);
    }

    #[track_caller]
    pub fn expect_disconnect(&mut self, reason: u8) {
        assert_eq!([self.receive(), self.receive()], [vec![0xe0, 2, reason, 0], vec![]]);
    }
}
