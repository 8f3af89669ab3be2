//! `mqtt_listen` passes the conformance suite, with a device that sends again what was not acknowledged.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use conformance::Port;
use conformance::suite::Result;
use conformance::suite::source::{Suite, Target};
use thadam_core::plugin::Registry;

use crate::device::{packet, text, v311};
use crate::fixture::registry;

#[derive(Default)]
struct Queue {
    packets: Vec<Vec<u8>>,
    acknowledged: usize,
}

struct Publisher {
    port: Port,
    queue: Arc<Mutex<Queue>>,
}

impl Publisher {
    fn start() -> Self {
        let publisher = Self { port: Port::reserve().unwrap(), queue: Arc::default() };
        let (address, queue) = (publisher.port.address(), Arc::downgrade(&publisher.queue));
        thread::spawn(move || {
            while queue.strong_count() > 0 {
                publish(address, &queue).ok();
                thread::sleep(Duration::from_millis(10));
            }
        });
        publisher
    }
}

/// Returns when the connection is lost.
fn publish(address: SocketAddr, queue: &Weak<Mutex<Queue>>) -> io::Result<()> {
    let mut socket = TcpStream::connect(address)?;
    socket.write_all(&v311("device").bytes())?;
    socket.read_exact(&mut [0; 4])?;
    let Some(queue) = queue.upgrade() else { return Ok(()) };
    let mut next = queue.lock().unwrap().acknowledged;
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            while (&socket).read_exact(&mut [0; 4]).is_ok() {
                queue.lock().unwrap().acknowledged += 1;
            }
        });
        while !reader.is_finished() {
            let unsent = queue.lock().unwrap().packets[next..].to_vec();
            next += unsent.len();
            (&socket).write_all(&unsent.concat()).ok();
            thread::sleep(Duration::from_millis(2));
        }
    });
    socket.shutdown(Shutdown::Both)
}

impl Target for Publisher {
    fn registry(&self) -> Registry {
        registry()
    }

    fn source(&self) -> String {
        format!("kind: mqtt_listen, config: {{ listen: '{}' }}", self.port.address())
    }

    fn send(&mut self, payloads: &[String]) -> Result<()> {
        let packets = &mut self.queue.lock().unwrap().packets;
        for payload in payloads {
            let id = (packets.len() as u16 + 1).to_be_bytes();
            packets.push(packet(0x32, &[&text("a"), &id, payload.as_bytes()]));
        }
        Ok(())
    }

    fn acknowledged(&mut self) -> Option<usize> {
        Some(self.queue.lock().unwrap().acknowledged)
    }
}

#[test]
fn it_conforms() {
    Suite::new(Publisher::start).run();
}
