//! Serves one client, and ends it when it falls silent.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use thadam_plugin::listen::{Accepted, LOGIN_WITHIN, Permit, Sender};
use thadam_plugin::net::Stream;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep_until, timeout};

use super::handler::Handler;
use super::refusal::Refusal;

/// How long a client has, after an answer, to read it and to send the head of its next request.
const IDLE_FOR: Duration = Duration::from_secs(120);

/// How long a request that has begun may take once the source stops, which has a second in all.
const FINISH_WITHIN: Duration = Duration::from_millis(700);

/// How long a client may go on sending what has been refused.
const DISCARD_FOR: Duration = Duration::from_secs(2);

const LONGEST_HEAD: usize = 16 << 10;
const BUFFER_BYTES: usize = 256 << 10;

struct Client<'a> {
    handler: &'a Handler,
    permit: Permit,
    sender: RefCell<Sender>,
    state: Cell<State>,
}

#[derive(Clone, Copy)]
enum State {
    /// It has yet to send a request's whole head.
    New,
    /// A request is being handled, which has time limits of its own.
    Busy,
    Idle {
        since: Instant,
    },
}

pub async fn serve(accepted: Accepted, handler: &Handler) {
    let capture = &handler.capture;
    let Some(Ok((mut stream, permit))) = capture.until_stopping(accepted.secure()).await else {
        return;
    };
    let client =
        Client { handler, permit, sender: RefCell::default(), state: Cell::new(State::New) };
    if client.answer_all(&mut stream).await {
        capture.until_stopping(timeout(DISCARD_FOR, discard_input(&mut stream))).await;
    }
}

/// Closing a socket with unread input resets it, and the client might then miss its answer.
async fn discard_input(stream: &mut Stream) {
    stream.shutdown().await.ok();
    tokio::io::copy(stream, &mut tokio::io::sink()).await.ok();
}

impl Client<'_> {
    /// Returns whether the client may still be sending, with an answer on its way.
    async fn answer_all(&self, stream: &mut Stream) -> bool {
        let service = service_fn(|request| self.answer(request));
        let connection = http1::Builder::new()
            .half_close(true)
            // Hyper's date panics on a clock that reads before 1970.
            .auto_date_header(false)
            .max_header_size(LONGEST_HEAD)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection = pin!(connection);
        let served = async {
            tokio::select! {
                biased;
                ending = connection.as_mut() => {
                    ending.inspect_err(|error| self.log_error(error)).ok();
                    true
                }
                () = self.silence() => false,
            }
        };
        if let Some(may_be_sending) = self.handler.capture.until_stopping(served).await {
            return may_be_sending;
        }
        connection.as_mut().graceful_shutdown();
        timeout(FINISH_WITHIN, connection).await.ok();
        false
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response<String>, Infallible> {
        self.state.set(State::Busy);
        let stored = match self.permit.is_over_limit() {
            true => Err(Refusal::TooManyClients),
            false => self.handler.store(request, &self.sender).await,
        };
        self.state.set(State::Idle { since: Instant::now() });
        Ok(stored.unwrap_or_else(|refusal| {
            if let Some(counter) = refusal.counter() {
                let peer = self.permit.peer();
                self.handler
                    .log
                    .warn(counter, format_args!("refused a request of {peer}: {refusal}"));
            }
            refusal.response()
        }))
    }

    /// Resolves when the client has taken too long. No request has to move the timer.
    async fn silence(&self) {
        let mut deadline = Instant::now() + LOGIN_WITHIN;
        loop {
            sleep_until(deadline).await;
            deadline = match self.state.get() {
                State::New => break,
                State::Busy => deadline + IDLE_FOR,
                State::Idle { since } if since + IDLE_FOR > deadline => since + IDLE_FOR,
                // It is usual to leave a connection open.
                State::Idle { .. } => return,
            };
        }
        let peer = self.permit.peer();
        let line = format_args!("closed {peer}: it sent no request within {LOGIN_WITHIN:?}");
        self.handler.log.warn("requests_timed_out", line);
    }

    /// Hyper has answered what it could not parse. Any other error is a client that has left.
    fn log_error(&self, error: &hyper::Error) {
        if error.is_parse() {
            let peer = self.permit.peer();
            let line = format_args!(
                "refused a request of {peer}: {error}; it must speak HTTP/1.1, with TLS only if \
                 the listener has `tls`"
            );
            self.handler.log.warn("requests_invalid", line);
        }
    }
}
