//! Where a server listens.

use std::fmt;
use std::io;
use std::net::{IpAddr, SocketAddr};

use url::{Host, Url};

/// A host, by name or by IP address, and a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    host: String,
    port: u16,
}

impl Address {
    /// The host and port of a URL. An error never quotes the URL, which may hold a password.
    pub fn of(url: &Url, default_port: u16) -> Result<Self, String> {
        let host = match Host::parse(url.host_str().unwrap_or_default()) {
            Ok(Host::Ipv6(address)) => address.to_string(),
            Ok(host) => host.to_string(),
            Err(error) => return Err(format!("the URL has no usable host ({error})")),
        };
        match url.port().unwrap_or(default_port) {
            0 => Err("a port is a number from 1 to 65535".into()),
            port => Ok(Self { host, port }),
        }
    }

    /// An IPv6 address has no brackets here.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The same for the usual spellings of one address. It is for [`Setup::reads`](crate::Setup::reads)
    /// and [`Setup::writes`](crate::Setup::writes).
    pub fn endpoint(&self) -> String {
        match self.host.as_str() {
            "127.0.0.1" | "::1" => format!("localhost:{}", self.port),
            _ => self.to_string(),
        }
    }

    /// Looks the name up, and gives its addresses in the system's order of preference.
    pub async fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        Ok(tokio::net::lookup_host((self.host.as_str(), self.port)).await?.collect())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.parse() {
            Ok(IpAddr::V6(_)) => write!(f, "[{}]:{}", self.host, self.port),
            _ => write!(f, "{}:{}", self.host, self.port),
        }
    }
}
