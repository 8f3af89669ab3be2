//! One HTTP/1.1 connection, whose timeout runs only while a request makes no progress.

use std::io;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use thadam_plugin::net::{Stream, unconfirmed_bytes};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

/// How often a request that has no answer yet is looked at.
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// A router may have forgotten a connection that was quiet for longer, and would not say so.
const LONGEST_IDLE: Duration = Duration::from_secs(60);

/// Why a request has no answer.
pub enum Unanswered {
    /// The connection ended, or what came was not HTTP.
    Broken(hyper::Error),
    /// Nothing moved for the whole timeout.
    Stalled {
        /// TCP has confirmed every byte. The other end may be a proxy that still holds them.
        has_left: bool,
    },
}

/// How much of an answer's body is waited for. Its status counts even if the rest never comes.
#[derive(Clone, Copy)]
pub struct BodyLimit {
    pub bytes: usize,
    pub time: Duration,
}

pub struct Connection {
    sender: SendRequest<Full<Bytes>>,
    task: JoinHandle<()>,
    /// Gone once hyper is done with it, so that a socket that the server closed is not kept.
    socket: Weak<Mutex<Socket>>,
    last_answer: Option<Instant>,
    has_unread_body: bool,
}

impl Connection {
    pub async fn new(stream: Stream) -> hyper::Result<Self> {
        let shared = SharedSocket(Arc::new(Mutex::new(Socket { stream, written: 0 })));
        let socket = Arc::downgrade(&shared.0);
        let mut builder = http1::Builder::new();
        let (sender, driver) =
            builder.title_case_headers(true).handshake(TokioIo::new(shared)).await?;
        // An error here also reaches the request that it concerns.
        let task = tokio::spawn(async { drop(driver.await) });
        Ok(Self { sender, task, socket, last_answer: None, has_unread_body: false })
    }

    pub fn has_answered(&self) -> bool {
        self.last_answer.is_some()
    }

    pub fn is_usable(&self) -> bool {
        let is_stale = self.last_answer.is_some_and(|last| last.elapsed() > LONGEST_IDLE);
        !(is_stale || self.has_unread_body || self.sender.is_closed())
    }

    /// Bytes that come back are no progress until they make a whole head, so that a server cannot
    /// hold a request for ever.
    pub async fn exchange(
        &mut self,
        request: Request<Full<Bytes>>,
        patience: Duration,
        limit: BodyLimit,
    ) -> Result<Response<Vec<u8>>, Unanswered> {
        let sender = &mut self.sender;
        let mut head = pin!(async {
            sender.ready().await?;
            sender.send_request(request).await
        });
        let (mut seen, mut moved) = (None, Instant::now());
        let response = loop {
            if let Ok(head) = timeout(LOOK_EVERY.min(patience), &mut head).await {
                break head.map_err(Unanswered::Broken)?;
            }
            let outflow = self.socket.upgrade().map(|socket| {
                let socket = lock(&socket);
                (socket.written, unconfirmed_bytes(socket.stream.socket()))
            });
            if std::mem::replace(&mut seen, outflow) != outflow {
                moved = Instant::now();
            } else if moved.elapsed() >= patience {
                return Err(Unanswered::Stalled { has_left: matches!(outflow, Some((_, 0))) });
            }
        };
        let ((head, incoming), mut body) = (response.into_parts(), Vec::new());
        let read = timeout(limit.time, read_body(incoming, limit.bytes, &mut body)).await;
        self.has_unread_body = read != Ok(true);
        self.last_answer = Some(Instant::now());
        Ok(Response::from_parts(head, body))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Returns whether it came to its end.
async fn read_body(mut incoming: Incoming, most: usize, body: &mut Vec<u8>) -> bool {
    while let Some(frame) = incoming.frame().await {
        let Ok(frame) = frame else { return false };
        body.extend_from_slice(&frame.into_data().unwrap_or_default());
        if body.len() > most {
            return false;
        }
    }
    true
}

struct Socket {
    stream: Stream,
    written: u64,
}

/// hyper's handle on a socket that the timeout looks at too.
struct SharedSocket(Arc<Mutex<Socket>>);

fn lock(socket: &Mutex<Socket>) -> MutexGuard<'_, Socket> {
    socket.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A server may refuse a request early, and hang up on the rest of its body. hyper would give up
/// at the failed write and leave that answer unread, so the end is left for its read to find.
fn unless_hung_up<T>(written: io::Result<T>) -> Poll<io::Result<T>> {
    match written.as_ref().map_err(io::Error::kind) {
        Err(io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) => Poll::Pending,
        _ => Poll::Ready(written),
    }
}

impl AsyncRead for SharedSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        space: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut lock(&self.0).stream).poll_read(cx, space)
    }
}

impl AsyncWrite for SharedSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut socket = lock(&self.0);
        let written = ready!(Pin::new(&mut socket.stream).poll_write(cx, bytes));
        unless_hung_up(written.inspect(|&count| socket.written += count as u64))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        unless_hung_up(ready!(Pin::new(&mut lock(&self.0).stream).poll_flush(cx)))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut lock(&self.0).stream).poll_shutdown(cx)
    }
}
