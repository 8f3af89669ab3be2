//! Finds, at connect, a sink that would feed its own source through one server under two names.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::net::{TcpSocket, lookup_host};
use tokio::time::timeout;

use crate::failure::Failure;

/// A source's name that does not resolve must not keep a sink from connecting.
const LOOK_UP_WITHIN: Duration = Duration::from_secs(2);

/// A loopback address that no server is set up to listen on by itself.
const UNUSED_LOOPBACK: Ipv4Addr = Ipv4Addr::new(127, 84, 72, 68);

/// The sources that would read a sink's output back, if their endpoints turned out to be the
/// sink's own server. [`Setup::writes`](crate::Setup::writes) gives one, and the config fills it.
#[derive(Clone, Default)]
pub struct LoopGuard(Arc<Mutex<Vec<Reader>>>);

#[derive(Clone)]
struct Reader {
    source: String,
    /// `HOST:PORT`
    endpoint: String,
    filter: String,
}

impl LoopGuard {
    #[doc(hidden)]
    pub fn add(&self, source: &str, endpoint: &str, filter: &str) {
        let mut readers = self.readers();
        if readers.iter().all(|reader| reader.endpoint != endpoint) {
            let [source, endpoint, filter] = [source, endpoint, filter].map(str::to_owned);
            readers.push(Reader { source, endpoint, filter });
        }
    }

    /// Fails if one of those sources reaches `peer`, which the sink has just connected to.
    ///
    /// Set `is_chosen_by_name` if the sink tells the server which name it wants, as TLS does. A
    /// cloud serves many brokers at one address that way, so another name there proves nothing.
    pub async fn check(&self, peer: SocketAddr, is_chosen_by_name: bool) -> Result<(), Failure> {
        let readers = self.readers().clone();
        for Reader { source, endpoint, filter } in readers {
            let is_name = endpoint.parse::<SocketAddr>().is_err();
            if is_chosen_by_name && is_name && !is_local(peer.ip()) {
                continue;
            }
            let Ok(Ok(mut theirs)) = timeout(LOOK_UP_WITHIN, lookup_host(endpoint)).await else {
                continue;
            };
            if theirs.any(|address| is_one_server(address, peer)) {
                return Err(Failure::fatal(format!(
                    "the source `{source}` reaches this same server by another name, and would \
                     read this sink's messages back through `{filter}`, so the pipeline would feed \
                     itself; change the topic, or narrow that filter"
                )));
            }
        }
        Ok(())
    }

    fn readers(&self) -> MutexGuard<'_, Vec<Reader>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_one_server(one: SocketAddr, other: SocketAddr) -> bool {
    let ips = [one.ip().to_canonical(), other.ip().to_canonical()];
    one.port() == other.port()
        && (ips[0] == ips[1] || ips.into_iter().all(is_local) && is_taken_everywhere(one.port()))
}

/// Whether it is one of this machine's own. Connecting a UDP socket sends nothing: it only asks for
/// the route, and the route to one's own address starts there.
fn is_local(ip: IpAddr) -> bool {
    let ip = ip.to_canonical();
    let route_start = || {
        let any: IpAddr = if ip.is_ipv4() { [0u8; 4].into() } else { [0u8; 16].into() };
        let socket = UdpSocket::bind((any, 0))?;
        socket.connect((ip, 9))?;
        socket.local_addr()
    };
    ip.is_loopback() || ip.is_unspecified() || route_start().is_ok_and(|start| start.ip() == ip)
}

/// Whether one server listens at `port` on all of this machine's addresses.
fn is_taken_everywhere(port: u16) -> bool {
    let bound = TcpSocket::new_v4().and_then(|socket| socket.bind((UNUSED_LOOPBACK, port).into()));
    bound.is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
}
