//! The source passes the conformance suite.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use conformance::suite::Result;
use conformance::suite::source::{Case, Suite, Target};
use thadam_core::plugin::Registry;

use crate::support::registry;

type Queue = Mutex<VecDeque<String>>;

/// A device whose four registers hold the number of each message in turn, for one poll. While it
/// has no message it keeps the request waiting.
struct Counter {
    address: SocketAddr,
    queue: Arc<Queue>,
}

impl Counter {
    fn start() -> Self {
        let (listener, queue) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::default());
        let (address, queued) = (listener.local_addr().unwrap(), Arc::downgrade(&queue));
        thread::spawn(move || {
            listener.incoming().flatten().for_each(|socket| drop(serve(socket, &queued)));
        });
        Self { address, queue }
    }
}

fn serve(mut socket: TcpStream, queue: &Weak<Queue>) -> io::Result<()> {
    let mut request = [0; 12];
    loop {
        socket.set_nonblocking(false)?;
        socket.read_exact(&mut request)?;
        socket.set_nonblocking(true)?;
        let digits = loop {
            let queue = queue.upgrade().ok_or(ErrorKind::Other)?;
            let mut queue = queue.lock().unwrap();
            // Under the lock, so that what is sent after a stop never goes to the old connection.
            if !socket.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                return Ok(());
            }
            if let Some(digits) = queue.pop_front() {
                break digits;
            }
            drop(queue);
            thread::sleep(Duration::from_millis(2));
        };
        socket.write_all(&[&request[..4], &[0, 11, 1, 3, 8], digits.as_bytes()].concat())?;
    }
}

fn digits(payload: &str) -> String {
    format!("{:08}", conformance::json(payload)["n"].as_u64().unwrap())
}

impl Target for Counter {
    fn registry(&self) -> Registry {
        registry()
    }

    fn source(&self) -> String {
        let units = "[{ unit: 1, points: [{ name: n, reference: 40001, type: str, length: 4 }] }]";
        let url = format!("tcp://{}", self.address);
        format!("kind: modbus, config: {{ url: '{url}', every: 1ms, timeout: 1m, units: {units} }}")
    }

    fn send(&mut self, payloads: &[String]) -> Result<()> {
        self.queue.lock().unwrap().extend(payloads.iter().map(|payload| digits(payload)));
        Ok(())
    }

    fn captured_as(&self, payload: &str) -> String {
        format!("\x01\x01\x03\0\0\0\x04{}", digits(payload))
    }

    fn acknowledged(&mut self) -> Option<usize> {
        None
    }
}

#[test]
fn it_conforms() {
    Suite::new(Counter::start)
        .skip(Case::AcknowledgeAfterSync, "a poll is not acknowledged, and cannot be read again")
        .run();
}
