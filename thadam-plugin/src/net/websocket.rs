//! A stream of bytes, carried in a WebSocket's binary frames.
//!
//! A frame's payload is passed on as it arrives, which tungstenite's own socket cannot do. So a
//! frame of any size takes no memory here, and one that crosses a slow link shows progress.

use std::io::{self, Cursor};
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tungstenite::Bytes;
use tungstenite::handshake::client::generate_key;
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};
use tungstenite::protocol::frame::{Frame, FrameHeader};
use url::{Position, Url};

use super::address::Address;
use super::stream::{Stream, Transport};
use super::tls_errors::explain_tls_error;
use super::upgrade::ask;
use crate::failure::Failure;

/// The most that is read at once, and the largest frame that is sent.
const BUFFER_BYTES: usize = 64 << 10;

const LONGEST_CONTROL_PAYLOAD: u64 = 125;

/// Turns `stream`, which leads to `server`, into a WebSocket at `url` that carries `subprotocol`.
/// No error repeats the URL, whose query may hold a token.
pub async fn open_websocket(
    mut stream: Stream,
    server: &Address,
    url: &Url,
    subprotocol: &str,
) -> Result<Stream, Failure> {
    let key = generate_key();
    let request = format!(
        "GET {} HTTP/1.1\r\nHost: {}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {key}\r\n\
         Sec-WebSocket-Protocol: {subprotocol}\r\n\r\n",
        &url[Position::BeforePath..Position::AfterQuery],
        &url[Position::BeforeHost..Position::AfterPort],
    );
    let said = |problem: &str| format!("cannot open a WebSocket to {server}: {problem}");
    let answer = ask(&mut stream, &request).await.map_err(|error| {
        explain_tls_error(&error, server).unwrap_or_else(|| {
            let advice = "check that `url` names a WebSocket port, with wss:// for TLS";
            Failure::transient(said(&format!("{error}; {advice}")))
        })
    })?;
    let answered = |advice: &str| said(&format!("it answered {answer}; {advice}"));
    let is_accepted = answer.header("Sec-WebSocket-Accept")
        == Some(&derive_accept_key(key.as_bytes()))
        && answer.header("Sec-WebSocket-Protocol").is_none_or(|chosen| chosen == subprotocol)
        && answer.header("Sec-WebSocket-Extensions").is_none_or(str::is_empty);
    Err(match answer.status {
        101 if is_accepted => return Ok(Stream::new(WebSocket::new(stream))),
        101 => Failure::fatal(answered(&format!("but not as a WebSocket for {subprotocol}"))),
        401 | 403 => Failure::fatal(answered(
            "check the path of `url`, any token in it, and the client certificate",
        )),
        // A gateway also answers 404 while the server behind it restarts.
        _ => Failure::transient(answered(&format!(
            "check that the server is up, and the path of `url`, which is often /{subprotocol}"
        ))),
    })
}

struct WebSocket {
    stream: Stream,
    input: Box<[u8]>,
    /// The part of `input` that has been read and not yet used.
    unread: Range<usize>,
    /// How much of the current data frame's payload is still to be passed on.
    payload_left: u64,
    /// The server has sent its Close.
    has_ended: bool,
    /// At most one frame, of which `written` bytes have gone.
    output: Vec<u8>,
    written: usize,
    /// A Pong or a Close that waits for `output`. Only the latest Ping needs an answer.
    reply: Option<(Control, Bytes)>,
}

impl WebSocket {
    fn new(stream: Stream) -> Self {
        Self {
            stream,
            input: vec![0; BUFFER_BYTES].into(),
            unread: 0..0,
            payload_left: 0,
            has_ended: false,
            output: Vec::new(),
            written: 0,
            reply: None,
        }
    }

    /// Moves the payloads that have been read into `space`.
    fn unpack(&mut self, space: &mut ReadBuf<'_>) -> io::Result<()> {
        while !self.has_ended && space.remaining() > 0 && !self.unread.is_empty() {
            if self.payload_left > 0 {
                let most = self.unread.len().min(space.remaining());
                let count = self.payload_left.min(most as u64) as usize;
                space.put_slice(&self.input[self.unread.start..][..count]);
                self.unread.start += count;
                self.payload_left -= count as u64;
            } else if !self.start_frame()? {
                break;
            }
        }
        Ok(())
    }

    /// Takes a data frame's header, or a whole control frame. `false` if more must be read first.
    fn start_frame(&mut self) -> io::Result<bool> {
        let invalid = || io::Error::other("the server sent an invalid WebSocket frame");
        let unread = &self.input[self.unread.clone()];
        let mut cursor = Cursor::new(unread);
        let Some((header, length)) = FrameHeader::parse(&mut cursor).map_err(|_| invalid())? else {
            return Ok(false);
        };
        if header.mask.is_some() || header.rsv1 || header.rsv2 || header.rsv3 {
            return Err(invalid());
        }
        let mut used = cursor.position() as usize;
        match header.opcode {
            OpCode::Data(Data::Binary | Data::Continue) => self.payload_left = length,
            OpCode::Control(control) if header.is_final && length <= LONGEST_CONTROL_PAYLOAD => {
                let Some(payload) = unread[used..].get(..length as usize) else { return Ok(false) };
                used += payload.len();
                match control {
                    Control::Ping => self.reply = Some((Control::Pong, payload.to_vec().into())),
                    Control::Close => {
                        self.has_ended = true;
                        self.reply = Some((Control::Close, Bytes::new()));
                    }
                    _ => {}
                }
            }
            _ => return Err(invalid()),
        }
        self.unread.start += used;
        Ok(true)
    }

    /// Reads more, behind any part of a header that is left. Gives how much.
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        self.input.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        let mut space = ReadBuf::new(&mut self.input[self.unread.end..]);
        ready!(Pin::new(&mut self.stream).poll_read(cx, &mut space))?;
        self.unread.end += space.filled().len();
        Poll::Ready(Ok(space.filled().len()))
    }

    fn queue(&mut self, opcode: OpCode, payload: Bytes) -> io::Result<()> {
        let mask = getrandom::u32().map_err(|error| io::Error::other(error.to_string()))?;
        let header =
            FrameHeader { opcode, mask: Some(mask.to_ne_bytes()), ..FrameHeader::default() };
        Frame::from_payload(header, payload).format(&mut self.output).map_err(io::Error::other)
    }

    /// Writes the frame that has been begun, and then any reply.
    fn poll_drain(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            while self.written < self.output.len() {
                let rest = &self.output[self.written..];
                match ready!(Pin::new(&mut self.stream).poll_write(cx, rest))? {
                    0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                    count => self.written += count,
                }
            }
            self.output.clear();
            self.written = 0;
            match self.reply.take() {
                Some((control, payload)) => self.queue(OpCode::Control(control), payload)?,
                None => return Poll::Ready(Ok(())),
            }
        }
    }
}

impl Transport for WebSocket {
    fn socket(&self) -> &TcpStream {
        self.stream.socket()
    }
}

impl AsyncRead for WebSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        space: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = space.remaining();
        loop {
            let unpacked = self.unpack(space);
            // A Ping is answered even if nobody writes. A failed write fails again for the writer.
            if self.reply.is_some() || !self.output.is_empty() {
                let _ = self.as_mut().poll_flush(cx);
            }
            // What came before an invalid frame is good, and that frame is met again.
            if space.remaining() < before || before == 0 {
                return Poll::Ready(Ok(()));
            }
            unpacked?;
            if self.has_ended || ready!(self.poll_fill(cx))? == 0 {
                return Poll::Ready(Ok(()));
            }
        }
    }
}

impl AsyncWrite for WebSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.has_ended {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        ready!(self.poll_drain(cx))?;
        let taken = &bytes[..bytes.len().min(BUFFER_BYTES)];
        self.queue(OpCode::Data(Data::Binary), Bytes::copy_from_slice(taken))?;
        Poll::Ready(Ok(taken.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_drain(cx))?;
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_drain(cx))?;
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
