//! Takes one request to the WAL.

use std::cell::RefCell;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use thadam_data::compression::{Compression, Inflater};
use thadam_plugin::attribute::{Attribute, AttributeWriter};
use thadam_plugin::listen::{Budget, QuietLog, Sender, SharedCapture};
use thadam_plugin::message::Message;
use tokio::time::{Instant, sleep};

use super::access::Access;
use super::body::Body;
use super::head::Head;
use super::refusal::Refusal;

/// How long a request waits for its turn while others fill frame after frame.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(2);

/// A larger buffer for inflating is not kept for the next request.
const KEPT_BYTES: usize = 1 << 20;

/// What all of a listener's connections share.
pub struct Handler {
    pub capture: SharedCapture,
    pub log: QuietLog,
    access: RefCell<Access>,
    budget: Budget,
    max_message_bytes: usize,
    success: StatusCode,
    buffers: RefCell<Buffers>,
}

/// A body is inflated only as it is pushed, so one of each serves all connections.
#[derive(Default)]
struct Buffers {
    inflater: Inflater,
    inflated: Vec<u8>,
    attributes: AttributeWriter,
}

impl Handler {
    pub fn new(
        capture: SharedCapture,
        log: QuietLog,
        access: Access,
        max_message_bytes: usize,
        success: StatusCode,
    ) -> Self {
        Self {
            capture,
            log,
            access: RefCell::new(access),
            budget: Budget::new(max_message_bytes),
            max_message_bytes,
            success,
            buffers: RefCell::default(),
        }
    }

    /// Resolves once the request is on disk. After a refusal, nothing of it is or will be.
    pub async fn store(
        &self,
        request: Request<Incoming>,
        sender: &RefCell<Sender>,
    ) -> Result<Response<String>, Refusal> {
        let (parts, incoming) = request.into_parts();
        self.access.borrow_mut().check(&parts.headers, Instant::now())?;
        let head = Head::read(&parts)?;
        let body =
            Body::read(incoming, head.compression, self.max_message_bytes, &self.budget).await?;
        if !self.capture.has_room() {
            tokio::select! {
                biased;
                () = self.capture.room() => {}
                () = body.lost() => return Err(Refusal::OutOfMemory),
                () = sleep(WAIT_FOR_ROOM) => return Err(Refusal::WalFull),
            }
        }

        let now = Instant::now();
        self.push(&head, &body.bytes, now)?;
        drop(body);
        let is_stored = self.capture.is_stored(&mut sender.borrow_mut(), now);
        if !is_stored.await {
            return Err(Refusal::WalFull);
        }
        let mut response = Response::default();
        *response.status_mut() = self.success;
        Ok(response)
    }

    fn push(&self, head: &Head<'_>, body: &[u8], now: Instant) -> Result<(), Refusal> {
        let Buffers { inflater, inflated, attributes } = &mut *self.buffers.borrow_mut();
        let limit = self.max_message_bytes;
        let payload = match head.compression {
            Compression::None => Ok(body),
            how => match inflater.inflate_within(limit, how, body, inflated) {
                Ok(true) => Ok(&inflated[..]),
                Ok(false) => Err(Refusal::TooLarge { limit }),
                Err(problem) => Err(Refusal::BadBody(problem)),
            },
        };
        let pushed = payload.map(|payload| {
            attributes.clear();
            if let Some(id) = head.message_id(payload) {
                attributes.push(Attribute::EventId(id));
            }
            let message = Message::new(&head.topic, payload);
            self.capture.push(now, message.with_attributes(attributes.attributes()));
        });
        if inflated.capacity() > KEPT_BYTES {
            *inflated = Vec::new();
        }
        pushed
    }
}
