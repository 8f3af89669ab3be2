//! The way to a bus: a TCP connection, or a serial port.

use std::fmt;
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serial2_tokio::{SerialPort, Settings, StopBits};
use thadam_plugin::Failure;
use thadam_plugin::net::{Address, dial};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::protocol::Framing;

const PORT: u16 = 502;
const CONNECT_WITHIN: Duration = Duration::from_secs(5);

/// The least silence between two RTU frames, at any speed.
const SHORTEST_GAP: Duration = Duration::from_micros(1750);

/// A serial port, with eight data bits.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SerialConfig {
    /// Such as `/dev/ttyUSB0`. A name under `/dev/serial/by-id` stays the same after a replug.
    pub path: PathBuf,
    /// Bits a second.
    #[serde(default = "default_baud")]
    #[schemars(range(min = 600))]
    pub baud: u32,
    /// The parity bit.
    #[serde(default)]
    pub parity: Parity,
    /// 1 or 2.
    #[serde(default = "default_stop_bits")]
    #[schemars(range(min = 1, max = 2))]
    pub stop_bits: u8,
}

pub fn default_baud() -> u32 {
    9600
}

pub fn default_stop_bits() -> u8 {
    1
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Parity {
    #[default]
    None,
    Even,
    Odd,
}

/// Where a bus is.
#[derive(Clone)]
pub enum Endpoint {
    Network(Address, Framing),
    Serial(SerialConfig),
}

impl Endpoint {
    pub fn of_url(text: &str) -> Result<Self, String> {
        let expected = "expected tcp://HOST[:PORT], or rtu+tcp://HOST[:PORT] for a converter";
        let url = url::Url::parse(text).map_err(|_| expected)?;
        let is_bare = matches!(url.path(), "" | "/") && !url.authority().contains('@');
        let framing = match url.scheme() {
            _ if !is_bare || url.query().is_some() => return Err(expected.to_owned()),
            "tcp" => Framing::Tcp,
            "rtu+tcp" => Framing::Rtu,
            _ => return Err(expected.to_owned()),
        };
        Ok(Self::Network(Address::of(&url, PORT)?, framing))
    }

    pub fn of_serial(serial: SerialConfig) -> Result<Self, &'static str> {
        match serial {
            SerialConfig { baud: ..600, .. } => Err("`baud` is at least 600"),
            SerialConfig { stop_bits: 0 | 3.., .. } => Err("there are 1 or 2 stop bits"),
            _ => Ok(Self::Serial(serial)),
        }
    }

    pub fn framing(&self) -> Framing {
        match self {
            Self::Network(_, framing) => *framing,
            Self::Serial(_) => Framing::Rtu,
        }
    }

    /// The silence that comes before an RTU request: three and a half characters of eleven bits.
    pub fn gap(&self) -> Duration {
        match self {
            Self::Network(..) => SHORTEST_GAP,
            Self::Serial(serial) => (Duration::from_millis(38_500) / serial.baud).max(SHORTEST_GAP),
        }
    }

    pub fn check_unit(&self, unit: u8) -> Result<(), &'static str> {
        match (self.framing(), unit) {
            (Framing::Rtu, 0) => Err("on an RTU bus 0 is the broadcast, which no unit answers"),
            _ => Ok(()),
        }
    }

    pub async fn open(&self) -> Result<Link, Failure> {
        let opened = match self {
            Self::Network(address, _) => match timeout(CONNECT_WITHIN, dial(address)).await {
                Ok(dialled) => dialled.map(Link::Network),
                Err(elapsed) => Err(elapsed.into()),
            },
            Self::Serial(serial) => open_serial(serial),
        };
        opened.map_err(|error| {
            let advice = match (self, error.kind()) {
                (Self::Network(..), _) => {
                    "check the address, and that the device has a connection to spare"
                }
                (_, io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
                    "check the path and the group `dialout`; the packaged service needs \
                     serial.conf, as docs/modbus.md says"
                }
                (_, io::ErrorKind::ResourceBusy) => "a bus has one client, so stop the other",
                _ => "check that it is a serial port, and takes this baud and parity",
            };
            Failure::transient(format!("cannot open {self}: {error}; {advice}"))
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network(address, _) => address.fmt(f),
            Self::Serial(serial) => serial.path.display().fmt(f),
        }
    }
}

/// It is locked before it is set up, since two clients on one port would read each other's replies.
fn open_serial(serial: &SerialConfig) -> io::Result<Link> {
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let lock = File::options().read(true).custom_flags(flags).open(&serial.path)?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => {
            io::Error::new(io::ErrorKind::ResourceBusy, "another program has the port")
        }
        TryLockError::Error(error) => error,
    })?;
    let port = SerialPort::open(&serial.path, |mut settings: Settings| {
        settings.set_raw();
        settings.set_baud_rate(serial.baud)?;
        settings.set_stop_bits(if serial.stop_bits == 2 { StopBits::Two } else { StopBits::One });
        settings.set_parity(match serial.parity {
            Parity::None => serial2_tokio::Parity::None,
            Parity::Even => serial2_tokio::Parity::Even,
            Parity::Odd => serial2_tokio::Parity::Odd,
        });
        Ok(settings)
    })?;
    Ok(Link::Serial { port, _lock: lock })
}

pub enum Link {
    Network(TcpStream),
    Serial { port: SerialPort, _lock: File },
}

impl Link {
    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Network(socket) => socket.write_all(bytes).await,
            Self::Serial { port, .. } => SerialPort::write_all(port, bytes).await,
        }
    }

    /// Gives at least one byte. Cancel-safe.
    pub async fn read<'a>(&mut self, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let count = match self {
            Self::Network(socket) => socket.read(buffer).await?,
            Self::Serial { port, .. } => SerialPort::read(port, buffer).await?,
        };
        match count {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the other end has closed it")),
            _ => Ok(&buffer[..count]),
        }
    }
}
