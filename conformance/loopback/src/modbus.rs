//! A Modbus device on loopback, with a codec of its own. A script can make it misbehave.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::background::Background;
use crate::lock::lock;

/// The units of one bus. A unit that has no value is silent, and an address that has none is illegal.
///
/// ```
/// let meter = thadam_loopback::modbus::Device::tcp()?;
/// meter.set_f32(1, 40001, 230.5);
/// let source = format!("kind: modbus, config: {{ url: '{}' }}", meter.url());
/// # std::io::Result::Ok(())
/// ```
pub struct Device {
    address: SocketAddr,
    is_rtu: bool,
    state: Arc<Mutex<State>>,
    _server: Background,
}

/// A read request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub unit: u8,
    pub function: u8,
    pub address: u16,
    pub count: u16,
}

/// What the device is about to do. It answers the requests of a connection in order.
#[derive(Default)]
pub struct Reply {
    /// The unit, the function and the rest. Empty for no reply.
    pub body: Vec<u8>,
    /// Alters the bytes once they have their header or their checksum.
    pub alter: Option<fn(&mut Vec<u8>)>,
    pub delay: Duration,
    /// Whether it closes the connection afterwards.
    pub closes: bool,
}

type Script = Box<dyn FnMut(Request, &mut Reply) + Send>;

#[derive(Default)]
struct State {
    /// By unit, and then by function and address.
    units: HashMap<u8, BTreeMap<(u8, u32), u16>>,
    script: Option<Script>,
}

impl Device {
    /// Speaks Modbus TCP.
    pub fn tcp() -> io::Result<Self> {
        Self::start(false)
    }

    /// Speaks RTU over TCP, as a converter does.
    pub fn rtu() -> io::Result<Self> {
        Self::start(true)
    }

    fn start(is_rtu: bool) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let (address, state) = (listener.local_addr()?, Arc::default());
        let server = Background::spawn("modbus", accept(listener, is_rtu, Arc::clone(&state)))?;
        Ok(Self { address, is_rtu, state, _server: server })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// As the `modbus` source takes it.
    pub fn url(&self) -> String {
        format!("{}tcp://{}", if self.is_rtu { "rtu+" } else { "" }, self.address)
    }

    /// Sets registers, or bits, from a reference of five digits such as 40001, or of six. Coils have
    /// the references 1 to 9999.
    pub fn set(&self, unit: u8, reference: u32, values: &[u16]) {
        let table = if reference < 100_000 { 10_000 } else { 100_000 };
        let function = match reference / table {
            0 => 1,
            1 => 2,
            3 => 4,
            _ => 3,
        };
        let places = (reference % table - 1..).map(|address| (function, address));
        lock(&self.state).units.entry(unit).or_default().extend(places.zip(values.iter().copied()));
    }

    /// In the order ABCD.
    pub fn set_f32(&self, unit: u8, reference: u32, value: f32) {
        self.set(unit, reference, &[(value.to_bits() >> 16) as u16, value.to_bits() as u16]);
    }

    /// From now on `script` sees each request, and may change the reply.
    pub fn script(&self, script: impl FnMut(Request, &mut Reply) + Send + 'static) {
        lock(&self.state).script = Some(Box::new(script));
    }
}

async fn accept(
    listener: std::net::TcpListener,
    is_rtu: bool,
    state: Arc<Mutex<State>>,
) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        tokio::spawn(serve(listener.accept().await?.0, is_rtu, Arc::clone(&state)));
    }
}

async fn serve(mut socket: TcpStream, is_rtu: bool, state: Arc<Mutex<State>>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut asked = vec![0; if is_rtu { 8 } else { 12 }];
    loop {
        socket.read_exact(&mut asked).await?;
        let body = if is_rtu { &asked[..6] } else { &asked[6..] };
        if is_rtu && asked != with_checksum(body) {
            return Ok(());
        }
        let word = |at: usize| u16::from_be_bytes([body[at], body[at + 1]]);
        let request =
            Request { unit: body[0], function: body[1], address: word(2), count: word(4) };
        let reply = lock(&state).answer(request);
        let mut bytes = match &reply.body[..] {
            [] => Vec::new(),
            body if is_rtu => with_checksum(body),
            body => [&asked[..4], &(body.len() as u16).to_be_bytes(), body].concat(),
        };
        if let Some(alter) = reply.alter {
            alter(&mut bytes);
        }
        if !reply.delay.is_zero() {
            tokio::time::sleep(reply.delay).await;
        }
        socket.write_all(&bytes).await?;
        if reply.closes {
            return Ok(());
        }
    }
}

impl State {
    fn answer(&mut self, request: Request) -> Reply {
        let body = self.units.get(&request.unit).map(|values| body_of(request, values));
        let mut reply = Reply { body: body.unwrap_or_default(), ..Reply::default() };
        if let Some(script) = &mut self.script {
            script(request, &mut reply);
        }
        reply
    }
}

fn body_of(request: Request, values: &BTreeMap<(u8, u32), u16>) -> Vec<u8> {
    let Request { unit, function, address, count } = request;
    let (start, end) = (u32::from(address), u32::from(address) + u32::from(count));
    let found = Vec::from_iter(values.range((function, start)..(function, end)).map(|it| *it.1));
    let pack = |bits: &[u16]| bits.iter().zip(0..).map(|(bit, at)| u8::from(*bit > 0) << at).sum();
    let data: Vec<u8> = match (function, count) {
        (0 | 5.., _) => return vec![unit, function | 0x80, 1],
        (_, 0) | (1 | 2, 2001..) | (3 | 4, 126..) => return vec![unit, function | 0x80, 3],
        _ if found.len() < count.into() => return vec![unit, function | 0x80, 2],
        (1 | 2, _) => found.chunks(8).map(pack).collect(),
        _ => found.iter().flat_map(|value| value.to_be_bytes()).collect(),
    };
    [vec![unit, function, data.len() as u8], data].concat()
}

/// An RTU frame of this unit, function and rest.
pub fn with_checksum(body: &[u8]) -> Vec<u8> {
    let shift = |sum: u16, _| sum >> 1 ^ if sum & 1 == 1 { 0xA001 } else { 0 };
    let sum = body.iter().fold(0xFFFF, |sum, &byte| (0..8).fold(sum ^ u16::from(byte), shift));
    [body, &sum.to_le_bytes()].concat()
}
