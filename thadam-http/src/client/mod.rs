//! The HTTP client of both sinks. It sends one request at a time, and follows no redirect.
//!
//! Each module uses only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | `redaction` | Keeps secrets out of what a server says |
//! | `target` | Writes a request's path and query |
//! | `connection` | One connection, and its timeout |
//! | `answer` | What a status means for a request's events |
//! | `dialler` | Checks the keys of a connection, and makes one |

mod answer;
mod connection;
mod dialler;
mod redaction;
pub mod target;

use std::error::Error as _;
use std::io::Read;
use std::time::Duration;

use flate2::bufread::GzEncoder;
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{AUTHORIZATION, HOST, HeaderMap, HeaderValue, USER_AGENT};
use hyper::{Method, Request, StatusCode, Uri};
use thadam_plugin::net::{Address, explain_tls_error};
use thadam_plugin::units::Span;
use thadam_plugin::{Failure, Monitor, Progress, Search, Setup, Severity, Throttle};
use tokio::time::{Instant, sleep_until};

pub use self::answer::{Answer, Outcome, denied};
use self::connection::{BodyLimit, Unanswered};
use self::dialler::{Dialler, Session};
pub use self::dialler::{DiallerKeys, Endpoint, split_origin};
pub use self::redaction::{Redaction, without_references};

/// Enough for any reason. A connection is closed on an answer that has more.
const REASON: BodyLimit = BodyLimit { bytes: 64 << 10, time: Duration::from_secs(2) };

const DOCUMENT_BYTES: usize = 1 << 20;

/// A server that throttles gets a request again on the same connection, so often and after a pause
/// of this range. Beyond either the write fails, so that `status` shows the cause.
const THROTTLED_TRIES: u32 = 5;
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_QUIET_PAUSE: Duration = Duration::from_secs(10);

/// How many times `request_timeout` an answer is awaited at most.
const MOST_PATIENCE: u32 = 16;

/// A server that finds less too large is refusing something else.
const LEAST_BODY_LIMIT: usize = 1 << 10;

/// A link that cannot carry this much is down.
const LEAST_LINK_LIMIT: usize = 8 << 10;

/// About what a request's head takes, besides its URL and its headers.
const HEAD_BYTES: usize = 64;

/// So many writes in a row end at a 500 before the sink looks for an event that causes it.
const PLAIN_RETRIES: u32 = 3;

/// A smaller body saves less than gzip's own header and `Content-Encoding` take.
const LEAST_GZIPPED: usize = 256;

/// Higher levels take far longer, and save little more.
const GZIP_LEVEL: flate2::Compression = flate2::Compression::new(3);

pub fn default_request_timeout() -> Span {
    Span::seconds(30)
}

/// What one POST carries.
pub struct Post {
    pub uri: Uri,
    pub body: Bytes,
    /// Whether to compress the body, if that pays.
    pub gzip: bool,
    /// Lets the server tell a request that is sent again from a new one.
    pub idempotency_key: Option<u128>,
    /// What it counts as under `max_messages_per_second`.
    pub messages: usize,
}

pub struct Client {
    dialler: Dialler,
    headers: HeaderMap,
    redaction: Redaction,
    request_timeout: Duration,
    monitor: Monitor,
    /// Taken while a request is under way, so that a write that is dropped leaves none behind.
    session: Option<Session>,
    /// The multiple of `request_timeout` that applies now.
    patience: u32,
    /// The end of a pause that the server asked for. It outlasts the connection.
    not_before: Option<Instant>,
    body_limit: usize,
    /// As `body_limit`, for a link that breaks before a large request is through.
    link_limit: usize,
    /// The last request that had a body got no answer.
    was_unanswered: bool,
    /// How many writes in a row have met a 500 before this one, and whether this one has.
    failed_writes: u32,
    has_failed: bool,
    pub throttle: Option<Throttle>,
}

impl Client {
    /// `headers` go with every request, and may replace the client's own.
    pub fn new(
        dialler: Option<Dialler>,
        mut headers: HeaderMap,
        redaction: Redaction,
        Span(request_timeout): Span,
        setup: &mut Setup<'_>,
    ) -> Option<Self> {
        if !(Duration::from_millis(100)..=Duration::from_secs(86_400)).contains(&request_timeout) {
            setup.error("request_timeout", "`request_timeout` is from 100ms to 1d");
            return None;
        }
        let dialler = dialler?;
        let host = setup.checked("url", HeaderValue::try_from(&dialler.endpoint.host))?;
        let agent = HeaderValue::from_static(concat!("thadam/", env!("CARGO_PKG_VERSION")));
        headers.entry(HOST).or_insert(host);
        headers.entry(USER_AGENT).or_insert(agent);
        Some(Self {
            dialler,
            headers,
            redaction,
            request_timeout,
            monitor: setup.monitor(),
            session: None,
            patience: 1,
            not_before: None,
            body_limit: usize::MAX,
            link_limit: usize::MAX,
            was_unanswered: false,
            failed_writes: 0,
            has_failed: false,
            throttle: None,
        })
    }

    pub fn address(&self) -> &Address {
        &self.dialler.endpoint.address
    }

    /// How large a body of several events should be at most, going by what has not got through.
    pub fn body_limit(&self) -> usize {
        self.body_limit.min(self.link_limit)
    }

    /// After a 500. Most pass by themselves, so at first it only ends the write.
    pub fn failed(
        &mut self,
        search: &mut Search,
        progress: &mut Progress,
        reason: String,
    ) -> Result<(), Failure> {
        self.has_failed = true;
        if self.failed_writes < PLAIN_RETRIES {
            return Err(Failure::transient(reason));
        }
        search.failed(progress, reason).inspect_err(|_| self.failed_writes = 0)
    }

    /// Takes note of how a write ended, and passes that on.
    pub fn end_write<T>(&mut self, ending: Result<T, Failure>) -> Result<T, Failure> {
        // A server that refuses everything has said nothing about sizes.
        if ending.as_ref().is_err_and(|failure| failure.severity == Severity::Refused) {
            self.body_limit = usize::MAX;
        }
        let has_failed = std::mem::take(&mut self.has_failed);
        self.failed_writes = if has_failed { self.failed_writes.saturating_add(1) } else { 0 };
        ending
    }

    pub async fn open(&mut self) -> Result<(), Failure> {
        self.wait_out_pause().await;
        self.session = Some(self.connect().await?);
        Ok(())
    }

    pub fn close(&mut self) {
        self.session = None;
    }

    /// Sends it once the caps allow, and again while the server asks only for a short pause.
    pub async fn post(&mut self, post: Post) -> Result<Answer, Failure> {
        let Post { uri, body, gzip, idempotency_key, messages } = post;
        let plain_bytes = body.len();
        let gzip = gzip && plain_bytes >= LEAST_GZIPPED;
        let body = if gzip { gzipped(&body)? } else { body };
        let mut request = self.request(Method::POST, uri, body.clone());
        let headers = request.headers_mut();
        if let Some(Ok(key)) = idempotency_key.map(|key| format!("{key:032x}").try_into()) {
            headers.insert("idempotency-key", key);
        }
        if gzip {
            headers.insert(hyper::header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        // hyper leaves it out for an empty body, and some servers insist on it.
        headers.insert(hyper::header::CONTENT_LENGTH, body.len().into());
        let mut tries = 0;
        loop {
            self.wait_out_pause().await;
            self.keep_to_caps(&request, body.len(), messages).await;
            let answer = self.exchange(&request, REASON).await;
            self.fit_to_link(plain_bytes, answer.is_ok());
            let answer = answer?;
            if answer.status() == StatusCode::PAYLOAD_TOO_LARGE && !body.is_empty() {
                self.body_limit = self.body_limit.min(plain_bytes / 2).max(LEAST_BODY_LIMIT);
            }
            tries += 1;
            let is_throttled = answer.status() == StatusCode::TOO_MANY_REQUESTS;
            let own_pause = is_throttled.then(|| SHORTEST_PAUSE * 2_u32.pow(tries));
            let Some(pause) = answer.retry_after().or(own_pause) else { return Ok(answer) };
            self.monitor.count("requests_throttled", 1);
            self.not_before = Some(Instant::now() + pause.max(SHORTEST_PAUSE));
            if tries == THROTTLED_TRIES || pause > LONGEST_QUIET_PAUSE {
                let (said, seconds) = (answer.said(), pause.as_secs());
                return Err(Failure::transient(format!("{said}; the sink waits {seconds} s")));
            }
        }
    }

    /// Fetches a document, or the first mebibyte of it.
    pub async fn get(&mut self, uri: Uri) -> Result<Answer, Failure> {
        let limit = BodyLimit { bytes: DOCUMENT_BYTES, time: self.request_timeout * self.patience };
        self.exchange(&self.request(Method::GET, uri, Bytes::new()), limit).await
    }

    /// A request is sent once more as it was, so that the server can know it for a repeat.
    fn fit_to_link(&mut self, bytes: usize, is_answered: bool) {
        if bytes == 0 {
            return;
        }
        if is_answered {
            self.link_limit = self.link_limit.saturating_add(bytes / 16);
        } else if self.was_unanswered {
            self.link_limit = self.link_limit.min(bytes / 2).max(LEAST_LINK_LIMIT);
        }
        self.was_unanswered = !is_answered;
    }

    fn request(&self, method: Method, uri: Uri, body: Bytes) -> Request<Full<Bytes>> {
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = method;
        *request.uri_mut() = uri;
        *request.headers_mut() = self.headers.clone();
        request
    }

    async fn connect(&mut self) -> Result<Session, Failure> {
        self.dialler.connect(self.request_timeout, self.redaction.clone()).await
    }

    async fn wait_out_pause(&mut self) {
        if let Some(end) = self.not_before {
            sleep_until(end).await;
            self.not_before = None;
        }
    }

    async fn keep_to_caps(&self, request: &Request<Full<Bytes>>, body: usize, messages: usize) {
        let Some(throttle) = &self.throttle else { return };
        if throttle.ready_at() > Instant::now() {
            sleep_until(throttle.ready_at()).await;
        }
        let login = self.session.as_ref().and_then(|session| session.authorization.as_ref());
        let headers = request.headers().iter().chain(login.map(|value| (&AUTHORIZATION, value)));
        let headers =
            headers.map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len());
        let target = request.uri().path_and_query().map_or(0, |target| target.as_str().len());
        let bytes = HEAD_BYTES + target + headers.sum::<usize>() + body;
        throttle.spend(bytes as u64, messages as u64, Instant::now());
    }

    /// A connection that has answered before gets a second chance on a new one. The server may
    /// have closed it as the request set out, or the login's file may have been replaced.
    async fn exchange(
        &mut self,
        request: &Request<Full<Bytes>>,
        limit: BodyLimit,
    ) -> Result<Answer, Failure> {
        loop {
            let mut session = match self.session.take().filter(|it| it.connection.is_usable()) {
                Some(session) => session,
                None => self.connect().await?,
            };
            let mut request = request.clone();
            request
                .headers_mut()
                .extend(session.authorization.clone().map(|it| (AUTHORIZATION, it)));
            let (is_old, began) = (session.connection.has_answered(), Instant::now());
            let patience = self.request_timeout * self.patience;
            match session.connection.exchange(request, patience, limit).await {
                Ok(response) if is_old && response.status() == StatusCode::UNAUTHORIZED => {}
                Err(Unanswered::Broken(_)) if is_old => {}
                Err(unanswered) => return Err(self.explain(unanswered, patience)),
                Ok(response) => {
                    if began.elapsed() < self.request_timeout / 2 {
                        self.patience = (self.patience / 2).max(1);
                    }
                    let answer = Answer::new(response, self.address(), &session.redaction);
                    self.session = Some(session);
                    return Ok(answer);
                }
            }
        }
    }

    fn explain(&mut self, unanswered: Unanswered, waited: Duration) -> Failure {
        let server = &self.dialler.endpoint.address;
        Failure::transient(match unanswered {
            Unanswered::Stalled { has_left } => {
                // The bytes may be draining from a buffer on the way, where nothing shows it.
                self.patience = (self.patience * 2).min(MOST_PATIENCE);
                let what = if has_left { "did not answer" } else { "took no more of a request" };
                format!("{server} {what} for {waited:?}; check the link and the server")
            }
            Unanswered::Broken(error) if error.is_parse() => format!(
                "{server} did not answer in HTTP/1.1 ({error}); check the port in `url`, and \
                 whether it needs https://"
            ),
            Unanswered::Broken(error) => {
                let cause = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
                // TLS 1.3 tells a client only now that its certificate was refused.
                if let Some(failure) = cause.and_then(|cause| explain_tls_error(cause, server)) {
                    return failure;
                }
                let cause = cause.map_or_else(|| error.to_string(), ToString::to_string);
                format!("the connection to {server} ended before its answer: {cause}")
            }
        })
    }
}

fn gzipped(body: &[u8]) -> Result<Bytes, Failure> {
    let mut gzipped = Vec::new();
    let read = GzEncoder::new(body, GZIP_LEVEL).read_to_end(&mut gzipped);
    read.map_err(|error| Failure::transient(format!("cannot compress a request: {error}")))?;
    Ok(gzipped.into())
}

/// Warns of each dataset that a sink of records can do nothing with.
pub fn warn_of_datasets_without_records(setup: &mut Setup<'_>, otherwise: &str) {
    for dataset in setup.datasets().to_vec().iter().filter(|dataset| !dataset.has_records()) {
        let id = dataset.id();
        setup.warn(
            "datasets",
            format!(
                "dataset `{id}` does not decode to records, so all its events will go to \
                 quarantine; set its `decode` to json or text, or {otherwise}"
            ),
        );
    }
}
