//! Why a request is not stored, and what it is told.

use std::fmt;

use hyper::header::{
    ACCEPT_ENCODING, ALLOW, CONNECTION, CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE,
};
use hyper::{Response, StatusCode};

/// Common senders discard a batch on a 4xx, so whatever may pass is a 503.
pub enum Refusal {
    TooManyClients,
    WrongToken,
    FromBrowser,
    WrongMethod,
    BadPath,
    ReservedTopic,
    UnknownEncoding,
    TooLarge {
        limit: usize,
    },
    /// With what is wrong with it.
    BadBody(String),
    Stalled,
    OutOfMemory,
    WalFull,
}

impl Refusal {
    fn status(&self) -> StatusCode {
        match self {
            Self::WrongToken => StatusCode::UNAUTHORIZED,
            Self::FromBrowser | Self::ReservedTopic => StatusCode::FORBIDDEN,
            Self::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            Self::BadPath | Self::BadBody(_) => StatusCode::BAD_REQUEST,
            Self::UnknownEncoding => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Stalled => StatusCode::REQUEST_TIMEOUT,
            Self::TooManyClients | Self::OutOfMemory | Self::WalFull => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        }
    }

    /// The counter in `status`. `None` if the listener has counted it already.
    pub fn counter(&self) -> Option<&'static str> {
        Some(match self {
            Self::TooManyClients => return None,
            Self::WrongToken | Self::FromBrowser => "logins_refused",
            Self::TooLarge { .. } => "requests_too_large",
            Self::Stalled => "requests_timed_out",
            Self::OutOfMemory | Self::WalFull => "requests_deferred",
            _ => "requests_invalid",
        })
    }

    pub fn response(&self) -> Response<String> {
        let mut response = Response::new(format!("{self}\n"));
        *response.status_mut() = self.status();
        let mut set = |name, value| {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        };
        set(CONTENT_TYPE, "text/plain; charset=utf-8");
        match self {
            Self::WrongToken => set(WWW_AUTHENTICATE, "Bearer"),
            Self::WrongMethod => set(ALLOW, "POST, PUT"),
            Self::UnknownEncoding => set(ACCEPT_ENCODING, "gzip, zstd"),
            Self::TooManyClients | Self::OutOfMemory | Self::WalFull => set(RETRY_AFTER, "5"),
            _ => {}
        }
        // Only a client that has done nothing wrong keeps its place.
        if !matches!(self, Self::WalFull) {
            set(CONNECTION, "close");
        }
        response
    }
}

/// It is for both the client and the log, and quotes nothing of the request.
impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TooManyClients => "there are too many clients; send it again later",
            Self::WrongToken => {
                "the token is missing or wrong; send the header `Authorization: Bearer TOKEN`"
            }
            Self::FromBrowser => {
                "the request has an `Origin`, as a web page's does; a listener takes those only \
                 if it has a `token_file`"
            }
            Self::WrongMethod => "only POST and PUT are taken",
            Self::BadPath => {
                "the path is the topic, so it must be UTF-8 text with no control character"
            }
            Self::ReservedTopic => "topics under `$thadam/` are Thadam's own; use another path",
            Self::UnknownEncoding => "`Content-Encoding` must be gzip or zstd, or be left out",
            Self::TooLarge { limit } => {
                return write!(
                    f,
                    "the body has over {limit} bytes; send less at a time, or raise \
                     `max_message_bytes`"
                );
            }
            Self::BadBody(problem) => problem,
            Self::Stalled => "the body stopped coming before its end; send it again",
            Self::OutOfMemory => {
                "too many large bodies are arriving at once, and this was the slowest; send it \
                 again later"
            }
            Self::WalFull => {
                "the WAL takes nothing now, so this is not stored; send it again later"
            }
        })
    }
}
