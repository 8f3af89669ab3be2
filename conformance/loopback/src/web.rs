//! An HTTP server that answers as it is told, and records what it is asked.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::spawn;
use std::time::Instant;

use crate::lock::lock;

type Script = Box<dyn FnMut(&WebRequest) -> WebReply + Send>;

/// It speaks HTTP/1.1 with its own code, on a loopback port, until it is dropped.
///
/// ```
/// # use thadam_loopback::{WebReply, WebServer};
/// let server = WebServer::start(|request| match request.target.as_str() {
///     "/events" => WebReply::status(204),
///     _ => WebReply::status(404).body("no such page"),
/// })?;
/// assert!(server.requests().is_empty());
/// # std::io::Result::Ok(())
/// ```
pub struct WebServer {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    script: Mutex<Script>,
    requests: Mutex<Vec<WebRequest>>,
    is_stopped: AtomicBool,
}

/// A request that came whole.
#[derive(Clone, Debug)]
pub struct WebRequest {
    pub method: String,
    /// The path and the query, as they were sent.
    pub target: String,
    /// The names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// Which connection it came on, from 0.
    pub connection: usize,
    pub time: Instant,
    /// What it was answered, once it has been: 0 for no answer.
    pub status: u16,
}

/// What is done about a request.
#[derive(Clone, Default)]
pub struct WebReply {
    status: u16,
    headers: String,
    body: String,
    is_endless: bool,
}

impl WebReply {
    pub fn status(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    /// Closes the connection, with no answer.
    pub fn hang_up() -> Self {
        Self::default()
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn body(self, body: impl Into<String>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Repeats the body until the client leaves. An empty one just never ends.
    pub fn endless(self) -> Self {
        Self { is_endless: true, ..self }
    }
}

impl WebRequest {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

impl WebServer {
    pub fn start(script: impl FnMut(&WebRequest) -> WebReply + Send + 'static) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let (script, requests, is_stopped) =
            (Mutex::new(Box::new(script) as Script), Mutex::default(), AtomicBool::new(false));
        let shared = Arc::new(Shared { script, requests, is_stopped });
        let server = Self { address: listener.local_addr()?, shared: Arc::clone(&shared) };
        spawn(move || {
            let sockets = listener.incoming().take_while(|_| !shared.is_stopped.load(SeqCst));
            for (connection, socket) in sockets.flatten().enumerate() {
                let shared = Arc::clone(&shared);
                spawn(move || shared.serve(socket, connection));
            }
        });
        Ok(server)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Answers the next requests in another way.
    pub fn answer(&self, script: impl FnMut(&WebRequest) -> WebReply + Send + 'static) {
        *lock(&self.shared.script) = Box::new(script);
    }

    /// Every request so far, in order.
    pub fn requests(&self) -> Vec<WebRequest> {
        lock(&self.shared.requests).clone()
    }

    /// Those that were answered with a success.
    pub fn accepted(&self) -> Vec<WebRequest> {
        let mut requests = self.requests();
        requests.retain(|request| (200..300).contains(&request.status));
        requests
    }
}

impl Drop for WebServer {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, SeqCst);
        // That wakes the listener.
        TcpStream::connect(self.address).ok();
    }
}

impl Shared {
    fn serve(&self, socket: TcpStream, connection: usize) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let mut reader = BufReader::new(&socket);
        loop {
            let request = read_request(&mut reader, connection)?;
            let WebReply { status, headers, body, is_endless } = lock(&self.script)(&request);
            lock(&self.requests).push(WebRequest { status, ..request });
            if status == 0 {
                return Ok(());
            }
            let length = if is_endless { usize::MAX / 2 } else { body.len() };
            let answer =
                format!("HTTP/1.1 {status} -\r\n{headers}Content-Length: {length}\r\n\r\n{body}");
            (&socket).write_all(answer.as_bytes())?;
            if is_endless && !body.is_empty() {
                loop {
                    (&socket).write_all(body.as_bytes())?;
                }
            }
        }
    }
}

fn read_request(reader: &mut impl BufRead, connection: usize) -> io::Result<WebRequest> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut words = head.split(' ').map(str::to_owned);
    let headers = head.lines().skip(1).filter_map(|line| line.split_once(": "));
    let mut request = WebRequest {
        method: words.next().unwrap_or_default(),
        target: words.next().unwrap_or_default(),
        headers: headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect(),
        body: Vec::new(),
        connection,
        time: Instant::now(),
        status: 0,
    };
    let length = request.header("content-length").and_then(|length| length.parse().ok());
    request.body.resize(length.unwrap_or(0), 0);
    Read::read_exact(reader, &mut request.body)?;
    Ok(request)
}
