//! One HTTP request, after whose answer the connection carries another protocol.

use std::fmt;
use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const LONGEST_HEAD: usize = 32 << 10;
const MOST_HEADERS: usize = 100;

/// The head of a response. It displays as its status, in none of the server's own words, since
/// those might repeat a login.
pub(super) struct ResponseHead {
    pub status: u16,
    headers: Vec<(String, String)>,
}

impl ResponseHead {
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// Whether the same request may do better later.
    pub fn is_passing(&self) -> bool {
        matches!(self.status, 408 | 429 | 500..)
    }
}

impl fmt::Display for ResponseHead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = tungstenite::http::StatusCode::from_u16(self.status).ok();
        match status.and_then(|status| status.canonical_reason()) {
            Some(reason) => write!(f, "{} {reason}", self.status),
            None => write!(f, "{}", self.status),
        }
    }
}

/// Sends `request`, and reads the head of its answer and not a byte more.
pub(super) async fn ask(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    request: &str,
) -> io::Result<ResponseHead> {
    stream.write_all(request.as_bytes()).await?;
    stream.flush().await?;
    let mut head = Vec::new();
    while head.len() < LONGEST_HEAD {
        head.push(stream.read_u8().await.map_err(explain_end)?);
        // The first byte gives away another protocol, which may never end a line.
        if (head.len() == 1 || head.ends_with(b"\n"))
            && let Some(answer) = parse(&head)?
        {
            return Ok(answer);
        }
    }
    Err(io::Error::other("the head of its answer is over 32 KiB"))
}

fn explain_end(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => {
            io::Error::other("it closed the connection without an answer")
        }
        _ => error,
    }
}

fn parse(head: &[u8]) -> io::Result<Option<ResponseHead>> {
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    let parsed = response.parse(head).map_err(|_| io::Error::other("its answer is not HTTP"))?;
    Ok(response.code.filter(|_| parsed.is_complete()).map(|status| {
        let owned = |header: &httparse::Header<'_>| {
            (header.name.to_owned(), String::from_utf8_lossy(header.value).into_owned())
        };
        ResponseHead { status, headers: response.headers.iter().map(owned).collect() }
    }))
}
