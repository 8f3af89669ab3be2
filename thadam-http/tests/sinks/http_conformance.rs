//! The conformance suite for the `http` sink, on a scripted server and on `http_listen`.

use std::net::SocketAddr;

use conformance::suite::{Flaw, Outage, Result, Suite, Target};
use conformance::{Direction, InProcess, Port, Relay, Scratch, WebReply, WebServer};
use thadam_core::plugin::Registry;

use crate::support::*;

/// The way to a server, and the secret that it takes: both can fail.
pub struct Access {
    relay: Relay,
    folder: Scratch,
    secret: &'static str,
}

impl Access {
    pub fn new(server: SocketAddr, secret: &'static str) -> Self {
        let folder = Scratch::default();
        folder.write("secret", secret);
        Self { relay: Relay::start(server).unwrap(), folder, secret }
    }

    /// `secret_key` is the key that names the secret's file.
    pub fn keys(&self, path: &str, secret_key: &str) -> String {
        let (address, file) = (self.relay.address(), self.folder.path("secret"));
        format!("url: 'http://{address}{path}', {secret_key}: '{}'", file.display())
    }

    pub fn cause(&self, outage: Outage) -> Result<()> {
        match outage {
            Outage::Down => self.relay.cut(),
            Outage::Silent => self.relay.withhold(Direction::ToClient),
            Outage::CutAfter(bytes) => self.relay.cut_after(bytes),
            Outage::Fatal => drop(self.folder.write("secret", "wrong")),
        }
        Ok(())
    }

    pub fn restore(&self) -> Result<()> {
        self.folder.write("secret", self.secret);
        Ok(self.relay.restore()?)
    }
}

enum Receiver {
    /// It takes raw bytes, with the event's id in the URL.
    Scripted(WebServer),
    /// Another pipeline, which restores the events and writes them to a file.
    Thadam { _running: Box<InProcess>, _port: Port, folder: Scratch },
}

struct Posts {
    receiver: Receiver,
    access: Access,
    is_packed: bool,
}

impl Posts {
    fn raw() -> Self {
        let server = web_server(|request| match request.header("authorization") {
            Some("Bearer right") => WebReply::status(201),
            _ => WebReply::status(401),
        });
        let access = Access::new(server.address(), "right");
        Self { receiver: Receiver::Scripted(server), access, is_packed: false }
    }

    fn to_thadam(is_packed: bool) -> Self {
        let (folder, port) = (Scratch::default(), Port::reserve().unwrap());
        folder.write("token", "right");
        // The listener inflates what `Content-Encoding` names, so the dataset does not.
        let config = format!(
            "version: 1
pipeline: {{ name: far, data_dir: data }}
sources: [{{ id: in, kind: http_listen, config: {{ listen: '{}', token_file: token }} }}]
datasets: [{{ id: imu, match: {{ source: in }}, decode: envelope }}]
sinks: [{{ id: out, kind: file, config: {{ path: out }} }}]
",
            port.address()
        );
        let running = InProcess::start(&folder, &config, &registry());
        running.wait_ready();
        let access = Access::new(port.address(), "right");
        let receiver = Receiver::Thadam { _running: Box::new(running), _port: port, folder };
        Self { receiver, access, is_packed }
    }
}

impl Target for Posts {
    fn registry(&self) -> Registry {
        Registry::default().sink::<thadam_http::HttpConfig>()
    }

    fn sink(&self) -> String {
        let (path, keys) = match self.receiver {
            Receiver::Scripted(_) => ("/{robot}/{_event_id}", "payload: raw"),
            _ if self.is_packed => ("/{robot}", "pack: { compression: gzip, max_bytes: 4KiB }"),
            _ => ("/{robot}", "payload: json"),
        };
        format!("kind: http, config: {{ {}, {keys} }}", self.access.keys(path, "token_file"))
    }

    fn read_back(&mut self) -> Vec<Vec<u8>> {
        match &self.receiver {
            Receiver::Scripted(server) => Vec::from_iter(server.accepted().iter().map(|request| {
                [request.target.rsplit('/').next().unwrap().as_bytes(), &request.body].concat()
            })),
            Receiver::Thadam { folder, .. } => {
                folder.json_lines("out").iter().map(|event| event.to_string().into()).collect()
            }
        }
    }

    fn sends_raw(&self) -> bool {
        matches!(self.receiver, Receiver::Scripted(_))
    }

    fn flaw(&self) -> Flaw {
        Flaw::Robot("..")
    }

    fn cause(&mut self, outage: Outage) -> Result<()> {
        match outage {
            // Packs of those readings are far smaller than the readings.
            Outage::CutAfter(_) if self.is_packed => self.access.cause(Outage::CutAfter(3000)),
            _ => self.access.cause(outage),
        }
    }

    fn restore(&mut self) -> Result<()> {
        self.access.restore()
    }

    fn has_one_order(&self) -> bool {
        !self.is_packed
    }

    /// Each request to a listener waits for a sync.
    fn large_batch(&self) -> usize {
        if self.is_packed || self.sends_raw() { 10_000 } else { 500 }
    }
}

#[test]
fn raw_posts_conform() {
    Suite::new(Posts::raw).run();
}

#[test]
fn envelopes_conform_into_another_thadam() {
    Suite::new(|| Posts::to_thadam(false)).run();
}

#[test]
fn compressed_packs_conform_into_another_thadam() {
    Suite::new(|| Posts::to_thadam(true)).run();
}
