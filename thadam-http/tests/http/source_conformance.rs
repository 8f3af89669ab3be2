//! `http_listen` passes the conformance suite.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::Duration;

use conformance::Port;
use conformance::suite::Result;
use conformance::suite::source::{Suite, Target};
use thadam_core::plugin::Registry;
use thadam_http::HttpListenConfig;

use crate::support::{Client, request};

/// Posts each message until it is taken, and then the next.
struct Device {
    port: Port,
    queue: mpsc::Sender<String>,
    taken: Arc<AtomicUsize>,
}

impl Device {
    fn start() -> Self {
        let (port, taken) = (Port::reserve().unwrap(), Arc::new(AtomicUsize::new(0)));
        let (queue, queued) = mpsc::channel::<String>();
        let (address, counter) = (port.address(), Arc::downgrade(&taken));
        std::thread::spawn(move || {
            let mut client = None;
            for payload in queued {
                while let Some(taken) = counter.upgrade() {
                    if post(&mut client, address, &payload) == Some(204) {
                        taken.fetch_add(1, SeqCst);
                        break;
                    }
                    drop(taken);
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
        });
        Self { port, queue, taken }
    }
}

fn post(kept: &mut Option<Client>, address: SocketAddr, payload: &str) -> Option<u16> {
    let mut client = kept.take().or_else(|| Client::connect(address).ok())?;
    let answer = client.ask(&request("POST /a/1", "", payload)).ok()?;
    *kept = Some(client);
    Some(answer.status)
}

impl Target for Device {
    fn registry(&self) -> Registry {
        Registry::default().source::<HttpListenConfig>()
    }

    fn source(&self) -> String {
        format!("kind: http_listen, config: {{ listen: '{}' }}", self.port.address())
    }

    fn send(&mut self, payloads: &[String]) -> Result<()> {
        Ok(payloads.iter().try_for_each(|payload| self.queue.send(payload.clone()))?)
    }

    fn acknowledged(&mut self) -> Option<usize> {
        Some(self.taken.load(SeqCst))
    }
}

#[test]
fn it_conforms() {
    Suite::new(Device::start).run();
}
