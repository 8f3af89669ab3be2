//! A pipeline with a listener, and a client that sends whatever bytes it is given.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use conformance::{InProcess, PATIENCE, Port, Scratch, wait_until};
use thadam_core::file::FileSinkConfig;
use thadam_core::plugin::Registry;
use thadam_http::HttpListenConfig;

pub fn registry() -> Registry {
    Registry::default().source::<HttpListenConfig>().sink::<FileSinkConfig>()
}

/// The listener `devices`, whose events go to `out/events.jsonl` with their `robot`.
pub fn pipeline(keys: &str) -> String {
    format!(
        "version: 1
pipeline: {{ name: test, data_dir: data }}
sources: [{{ id: devices, kind: http_listen, config: {{ {keys} }} }}]
datasets: [{{ id: imu, match: {{ source: devices }}, identity: {{ robot: '{{topic.1}}' }} }}]
sinks: [{{ id: out, kind: file, config: {{ path: out/events.jsonl }} }}]
"
    )
}

pub struct Listening {
    pub running: InProcess,
    pub port: Port,
    pub folder: Scratch,
}

impl Listening {
    pub fn start(keys: &str) -> Self {
        Self::start_in(Scratch::default(), keys)
    }

    pub fn start_in(folder: Scratch, keys: &str) -> Self {
        folder.write("out/events.jsonl", "");
        let listening = Self::start_with(folder, keys, "");
        listening.running.wait_ready();
        listening
    }

    /// It waits only for the listener.
    pub fn start_with(folder: Scratch, keys: &str, sections: &str) -> Self {
        let port = Port::reserve().unwrap();
        let config = pipeline(&format!("listen: '{}', {keys}", port.address())) + sections;
        let running = InProcess::start(&folder, &config, &registry());
        running.wait_status(|status| {
            status.sources[0].plugin.report.details.contains_key("listening")
        });
        Self { running, port, folder }
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.port.address()).unwrap()
    }

    /// On a connection of its own, to `/robots/r1`.
    pub fn post(&self, headers: &str, body: impl AsRef<[u8]>) -> Answer {
        self.connect().ask(&request("POST /robots/r1", headers, body)).unwrap()
    }

    /// One member of every event, as text, once there are `count` events.
    #[track_caller]
    pub fn delivered(&self, count: usize, member: &str) -> Vec<String> {
        let events = || self.folder.json_lines("out/events.jsonl");
        wait_until(&format!("{count} events are delivered"), || events().len() >= count);
        events().iter().map(|event| event[member].to_string().replace('"', "")).collect()
    }

    /// A good request is taken now, and is the first to be stored.
    #[track_caller]
    pub fn assert_stored_nothing(&self, headers: &str) {
        assert_eq!(self.post(headers, reading(777)).status, 204);
        assert_eq!(self.delivered(1, "n"), ["777"]);
        assert_eq!(self.running.quarantined().len(), 0);
    }

    pub fn counter(&self, name: &str) -> u64 {
        self.running.status().sources[0].plugin.report.counters.get(name).copied().unwrap_or(0)
    }
}

pub fn reading(n: usize) -> String {
    format!(r#"{{"n":{n}}}"#)
}

/// A reading of exactly `size` bytes.
pub fn padded(n: usize, size: usize) -> String {
    let reading = reading(n);
    " ".repeat(size - reading.len()) + &reading
}

/// Each of `headers` ends with CRLF.
pub fn request(start: &str, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    let length = body.len();
    let head = format!("{start} HTTP/1.1\r\nHost: a\r\n{headers}Content-Length: {length}\r\n\r\n");
    [head.as_bytes(), body].concat()
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(bytes.as_ref(), 1).unwrap()
}

pub struct Client(BufReader<TcpStream>);

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

impl Client {
    pub fn connect(address: SocketAddr) -> io::Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(socket)))
    }

    pub fn socket(&self) -> &TcpStream {
        self.0.get_ref()
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)
    }

    pub fn ask(&mut self, request: &[u8]) -> io::Result<Answer> {
        self.send(request)?;
        self.answer()
    }

    pub fn answer(&mut self) -> io::Result<Answer> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if self.0.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let head = head.to_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = String::new();
        let length = length.map_or(0, |length| length.parse().unwrap());
        self.0.by_ref().take(length).read_to_string(&mut body)?;
        Ok(Answer { status: head[9..12].parse().unwrap(), head, body })
    }
}
