//! What the cases need of a broker.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use conformance::scripted::ScriptedBroker;
use conformance::{Broker, Container, PATIENCE, Relay};

pub trait Server: Send {
    fn address(&self) -> SocketAddr;

    /// Ends every connection, and brings the broker back without the session of `client_id`.
    fn restart(&mut self, client_id: &str);

    /// The rules of MQTT that it saw broken, if it keeps a record.
    fn violations(&self) -> Vec<String> {
        Vec::new()
    }

    /// Leaves nothing of a client behind on a broker that outlives the test.
    fn forget(&self, _client_id: &str) {}
}

/// A name for topics and client ids that no other test on the same broker has.
pub fn unique_name() -> String {
    format!("thadam-test-{:08x}", fastrand::u32(..))
}

/// The broker at `THADAM_TEST_MQTT_URL` if that is set, or else a new container.
pub fn container_or_running(launch: fn() -> Container) -> Box<dyn Server> {
    match std::env::var("THADAM_TEST_MQTT_URL") {
        Ok(url) => Box::new(AlreadyRunning::at(&url)),
        Err(_) => Box::new(launch()),
    }
}

impl Server for Container {
    fn address(&self) -> SocketAddr {
        self.address()
    }

    fn restart(&mut self, _: &str) {
        self.kill();
        Container::restart(self);
    }
}

impl Server for Broker {
    fn address(&self) -> SocketAddr {
        self.address()
    }

    fn restart(&mut self, _: &str) {
        Broker::restart(self).unwrap();
    }
}

impl Server for ScriptedBroker {
    fn address(&self) -> SocketAddr {
        self.address()
    }

    fn restart(&mut self, _: &str) {
        ScriptedBroker::restart(self);
    }

    fn violations(&self) -> Vec<String> {
        self.violations()
    }
}

/// Somebody else's broker. It cannot be restarted, so a relay in front of it is cut instead.
struct AlreadyRunning {
    broker: SocketAddr,
    front: Relay,
}

impl AlreadyRunning {
    fn at(url: &str) -> Self {
        let plain = url::Url::parse(url).ok();
        let plain = plain.filter(|url| url.scheme() == "mqtt" && url.username().is_empty());
        let url = plain.expect("THADAM_TEST_MQTT_URL is mqtt://HOST[:PORT], with no login");
        let addresses = url.socket_addrs(|| Some(1883)).expect("the broker's name resolves");
        let listening = addresses.into_iter().find(|address| TcpStream::connect(address).is_ok());
        let broker = listening.unwrap_or_else(|| panic!("no broker listens at {url}"));
        Self { broker, front: Relay::start(broker).unwrap() }
    }
}

impl Server for AlreadyRunning {
    fn address(&self) -> SocketAddr {
        self.front.address()
    }

    fn restart(&mut self, client_id: &str) {
        self.front.cut();
        self.forget(client_id);
        self.front.restore().unwrap();
    }

    /// A CONNECT that asks for a clean session ends the one that the broker kept.
    fn forget(&self, client_id: &str) {
        let (id, length) = (client_id.as_bytes(), u8::try_from(client_id.len()).unwrap());
        let connect = [&[0x10, 12 + length][..], b"\0\x04MQTT\x04\x02\0\0\0", &[length], id];
        let mut stream = TcpStream::connect(self.broker).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(&connect.concat()).unwrap();
        stream.read_exact(&mut [0; 4]).unwrap();
        stream.write_all(b"\xe0\0").unwrap();
    }
}
